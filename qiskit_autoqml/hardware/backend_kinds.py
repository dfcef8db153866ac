"""Telling simulators, fake backends and devices apart, without importing their packages."""

import sys
from typing import Any


def is_instance(thing: Any, module: str, name: str) -> bool:
    """``isinstance`` that does not import ``module``: nothing is an instance of a class not yet loaded."""
    return module in sys.modules and isinstance(thing, getattr(sys.modules[module], name))


def check_backend(backend: Any, setting: str, hint: str = "") -> None:
    """Raise unless ``backend``, the value of ``setting``, is a ``BackendV2`` or ``None``."""
    if backend is None or is_instance(backend, "qiskit.providers", "BackendV2"):
        return
    if isinstance(backend, type):
        raise ValueError(
            f"{setting} is the class {backend.__name__}; pass an instance, {backend.__name__}()."
        )
    raise ValueError(
        f"{setting} must be a BackendV2, such as AerSimulator() or service.backend(name); "
        f"got {type(backend).__name__}.{hint}"
    )


def is_aer(backend: Any) -> bool:
    return is_instance(backend, "qiskit_aer.backends.aerbackend", "AerBackend")


def is_fake(backend: Any) -> bool:
    """Whether ``backend`` is a description of a device, to be simulated with the noise that it states."""
    return is_instance(backend, "qiskit.providers.fake_provider", "GenericBackendV2") or is_instance(
        backend, "qiskit_ibm_runtime.fake_provider.fake_backend", "FakeBackendV2"
    )


def is_local(backend: Any) -> bool:
    """Whether ``backend`` is known to simulate on this machine. Anything else counts as billed.

    ``None`` stands for the built-in noiseless simulator.
    """
    basic = is_instance(backend, "qiskit.providers.basic_provider", "BasicSimulator")
    return backend is None or basic or is_aer(backend) or is_fake(backend)
