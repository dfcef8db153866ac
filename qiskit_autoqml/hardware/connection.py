"""What a ``backend`` and a ``sampler`` amount to: which service, whether it bills, and what noise it has."""

from collections.abc import Callable
from typing import Any

from qiskit.primitives import BackendSamplerV2, StatevectorSampler
from qiskit.providers import BackendV2

from qiskit_autoqml.hardware.backend_kinds import check_backend, is_aer, is_fake, is_instance, is_local
from qiskit_autoqml.hardware.ibm import IBMService
from qiskit_autoqml.hardware.options import option, physical_options
from qiskit_autoqml.hardware.program import digest
from qiskit_autoqml.hardware.services import ProviderService, SamplerService, Service, SimulatorService
from qiskit_autoqml.hardware.tariff import default_rep_delay

# Aer's options that change what a simulation gives, beside the noise model.
_AER_APPROXIMATIONS = (
    "method",
    "matrix_product_state_max_bond_dimension",
    "matrix_product_state_truncation_threshold",
)


def _backend_of(sampler: Any) -> Any:
    """IBM's samplers have a method for it, Qiskit's a property, and Aer's only a private attribute."""
    backend = getattr(sampler, "backend", None) or getattr(sampler, "_backend", None)
    backend = backend() if callable(backend) else backend
    return backend if isinstance(backend, BackendV2) else None


def _check(backend: Any, sampler: Any, sampler_options: dict) -> None:
    check_backend(backend, "backend", " A sampler goes in sampler=.")
    if sampler is not None and (isinstance(sampler, BackendV2) or not hasattr(sampler, "run")):
        raise ValueError(
            f"sampler must be a SamplerV2, got {type(sampler).__name__}. A backend goes in backend=."
        )
    if sampler is not None and sampler_options:
        raise ValueError("sampler_options are for the sampler made from a backend. Set them on your own.")


class Connection:
    """Circuits are transpiled for ``backend``, and run on ``runs_on``, which a sampler may keep to itself."""

    def __init__(
        self,
        backend: Any,
        sampler: Any,
        shots: int = 1024,
        seed: int | None = None,
        sampler_options: dict | None = None,
        retrieve: Callable[[str], Any] | None = None,
    ) -> None:
        sampler_options = dict(sampler_options or {})
        _check(backend, sampler, sampler_options)
        # A sampler may simulate a real backend's target, or wrap anything at all.
        runs_on = backend if sampler is None else _backend_of(sampler)
        is_opaque = sampler is not None and runs_on is None
        self.billed = not isinstance(sampler, StatevectorSampler) if is_opaque else not is_local(runs_on)
        self.backend = runs_on if backend is None else backend
        self.runs_on = self.backend if is_opaque and self.billed else runs_on
        self._is_ibm = is_instance(self.runs_on, "qiskit_ibm_runtime", "IBMBackend")
        arguments = self.runs_on, sampler, shots, seed, sampler_options, retrieve
        self.service: Service = self._service_class(sampler)(*arguments)
        self._described_noise: tuple[Any, bytes] | None = None

    def _service_class(self, sampler: Any) -> type[Service]:
        if self._is_ibm and (sampler is None or option(sampler, "options.environment") is not None):
            return IBMService
        if sampler is None and (self.backend is None or is_aer(self.backend) or is_fake(self.backend)):
            return SimulatorService
        is_plain = sampler is None or (self.billed and type(sampler) is BackendSamplerV2)
        return ProviderService if is_plain else SamplerService

    @property
    def bills_by_shot(self) -> bool:
        """Only IBM is known to bill by the second."""
        return self.billed and not self._is_ibm

    @property
    def place(self) -> str:
        """Where circuits run, in words that do not pass a simulation off as a device."""
        name = getattr(self.runs_on, "name", None)
        if self.billed:
            is_opaque = self.service.sampler is not None and (name is None or is_local(self.runs_on))
            return f"your {type(self.service.sampler).__name__}" if is_opaque else str(name)
        if self.is_noiseless:
            return f"{name or 'the built-in simulator'} (a noiseless simulation, not a device)"
        return f"{name} (a noisy simulation, not a device)"

    @property
    def _noise_model(self) -> Any:
        of_backend = option(self.runs_on, "options.noise_model") if is_aer(self.runs_on) else None
        return option(self.service.options, "run_options.noise_model", of_backend)

    @property
    def is_noiseless(self) -> bool:
        return not self.billed and not is_fake(self.runs_on) and self._noise_model is None

    @property
    def uses_tensor_networks(self) -> bool:
        return is_aer(self.runs_on) and self.runs_on.options.get("method") == "matrix_product_state"

    @property
    def runs_wide_circuits(self) -> bool:
        """Whether tiles side by side will run. Someone else's simulator needs tensor networks for that."""
        return self.billed or self.service.is_immediate or self.uses_tensor_networks

    def identity(self, *, lasting: bool) -> tuple:
        """All that decides whether an earlier measurement can stand in for a new one.

        A name does not tell simulators apart, so a ``lasting`` journal also needs their noise.
        """
        service, device = self.service, getattr(self.runs_on, "name", None)
        if self.billed:
            physical = physical_options(service.options, default_rep_delay(self.runs_on))
            # The last item keeps the names that release 0.1 gave to measurements without options.
            return device, True, service.shots, None, physical, ["", ""]
        physical = [item for item in physical_options(service.options, 0.0) if item[0] != "run_options"]
        noise = self._noise_digest() if lasting or self._noise_model is not None else None
        return device, False, service.shots, service.seed, physical, noise

    def former_identity(self) -> tuple:
        """The identity that release 0.1 gave a billed backend, which held every option."""
        service = self.service
        own = getattr(service.sampler, "options", None)
        suppression = [str(getattr(own, name, "")) for name in ("twirling", "dynamical_decoupling")]
        options = sorted(service.sampler_options.items())
        return getattr(self.runs_on, "name", None), True, service.shots, None, options, suppression

    def _noise_digest(self) -> bytes:
        model = self._noise_model
        if self._described_noise is None or self._described_noise[0] is not model:
            self._described_noise = model, digest(*self._noise_description(model))
        return self._described_noise[1]

    def _noise_description(self, model: Any) -> list[Any]:
        if is_fake(self.runs_on):
            target = self.runs_on.target
            return [sorted((name, repr(target[name])) for name in target), repr(target.qubit_properties)]
        errors = [] if model is None else model.to_dict(serializable=True)["errors"]
        # An error's id is random, and so differs between equal models.
        described = sorted(repr({**error, "id": None}) for error in errors)
        return [described, [option(self.runs_on, f"options.{name}") for name in _AER_APPROXIMATIONS]]
