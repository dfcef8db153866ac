"""Where jobs go: a local simulator, IBM's service or any other sampler."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from qiskit.primitives import BackendSamplerV2, StatevectorSampler
from qiskit.providers import BackendV2

from qiskit_autoqml.hardware.budget import is_aer, is_fake, is_instance, is_local
from qiskit_autoqml.hardware.simulation import TileSimulator
from qiskit_autoqml.support.extras import import_extra

# Sends a job's PUBs, given our tag for the job and its estimated seconds, and returns the job.
Submit = Callable[[list, str, float], Any]
# qiskit-ibm-runtime's errors for a job that will never have a result.
_FINAL_ERRORS = {"RuntimeJobFailureError", "RuntimeJobMaxTimeoutError", "RuntimeInvalidStateError"}


def _is_ibm(backend: Any) -> bool:
    return is_instance(backend, "qiskit_ibm_runtime", "IBMBackend")


def _backend_of(sampler: Any) -> Any:
    """IBM's samplers have a method for it, Qiskit's a property, and Aer's only a private attribute."""
    backend = getattr(sampler, "backend", None) or getattr(sampler, "_backend", None)
    backend = backend() if callable(backend) else backend
    return backend if isinstance(backend, BackendV2) else None


def has_failed(job: Any, error: BaseException | None = None) -> bool:
    """Whether ``job`` is known to be over with no result. If in doubt it is kept: it may be paid for."""
    if error is not None and _FINAL_ERRORS & {kind.__name__ for kind in type(error).__mro__}:
        return True
    if not hasattr(job, "status"):
        return error is not None
    try:
        status = job.status()
    except Exception:
        return False
    return getattr(status, "name", status) in ("ERROR", "CANCELLED")


@dataclass
class _Simulated:
    """A job that was over as soon as it was submitted."""

    tag: str
    outcome: Any

    def job_id(self) -> str:
        return self.tag

    def result(self) -> Any:
        return self.outcome


@dataclass(repr=False)
class Service:
    """Submits jobs to ``sampler`` or, without one, to ``backend``, and finds earlier ones again."""

    backend: Any
    sampler: Any
    shots: int
    seed: int | None = None
    sampler_options: dict = field(default_factory=dict)
    retrieve: Callable[[str], Any] | None = None

    def __post_init__(self) -> None:
        if self.backend is not None and not isinstance(self.backend, BackendV2):
            raise ValueError(
                f"backend must be a BackendV2, such as AerSimulator() or service.backend(name); got "
                f"{type(self.backend).__name__}. A sampler goes in sampler=."
            )
        if self.sampler is not None and (
            isinstance(self.sampler, BackendV2) or not hasattr(self.sampler, "run")
        ):
            raise ValueError(
                f"sampler must be a SamplerV2, got {type(self.sampler).__name__}. A backend goes in backend=."
            )
        if self.sampler is not None and self.sampler_options:
            raise ValueError("sampler_options are for the sampler made from a backend. Set them on your own.")
        # A sampler may simulate a real backend's target, or wrap anything at all.
        self.runs_on: Any = self.backend if self.sampler is None else _backend_of(self.sampler)
        unknown = self.sampler is not None and self.runs_on is None
        self.billed = (
            not isinstance(self.sampler, StatevectorSampler) if unknown else not is_local(self.runs_on)
        )
        if self.backend is None:
            self.backend = self.runs_on
        elif unknown and self.billed:
            self.runs_on = self.backend
        own = self.sampler is None and (self.backend is None or is_aer(self.backend) or is_fake(self.backend))
        self._random = np.random.default_rng(self.seed)
        self._simulator = TileSimulator(self.backend, self.seed) if own else None

    @property
    def is_immediate(self) -> bool:
        """Whether a job is computed as it is submitted."""
        return self._simulator is not None

    @property
    def is_noiseless(self) -> bool:
        if self.billed or is_fake(self.runs_on) or not (self.sampler is None or self.runs_on is None):
            return False
        return self.runs_on is None or self.runs_on.options.get("noise_model") is None

    @property
    def runs_wide_circuits(self) -> bool:
        """Whether tiles side by side will run. Someone else's simulator needs tensor networks for that."""
        if self.billed or self.is_immediate:
            return True
        method = self.runs_on.options.get("method") if is_aer(self.runs_on) else None
        return method == "matrix_product_state"

    @property
    def identity(self) -> tuple:
        """All that decides whether an earlier measurement can stand in for a new one."""
        options = getattr(self.sampler, "options", None)
        suppression = [str(getattr(options, name, "")) for name in ("twirling", "dynamical_decoupling")]
        device = getattr(self.runs_on, "name", None)
        seed = None if self.billed else self.seed
        return device, self.billed, self.shots, seed, sorted(self.sampler_options.items()), suppression

    @property
    def tags_jobs(self) -> bool:
        return self.sampler is None and _is_ibm(self.backend)

    @contextmanager
    def submitting(self, jobs: int) -> Iterator[Submit]:
        if self._simulator is not None:
            simulator = self._simulator
            yield lambda pubs, tag, seconds: _Simulated(tag, simulator.sample(pubs, self.shots))
        elif self.tags_jobs:
            with self._submitting_to_ibm(jobs) as submit:
                yield submit
        else:
            yield lambda pubs, tag, seconds: self._other_sampler().run(pubs, shots=self.shots)

    def _other_sampler(self) -> Any:
        if self.sampler is not None:
            return self.sampler
        seed = {} if self.billed else {"seed_simulator": int(self._random.integers(2**31))}
        return BackendSamplerV2(backend=self.backend, options={**seed, **self.sampler_options})

    @contextmanager
    def _submitting_to_ibm(self, jobs: int) -> Iterator[Submit]:
        sampler_class = import_extra("qiskit_ibm_runtime.executor_sampler", "ibm").Sampler
        # Entering the batch as a context would displace a session that the caller has open.
        batch = import_extra("qiskit_ibm_runtime", "ibm").Batch(self.backend) if jobs > 1 else None

        def submit(pubs: list, tag: str, seconds: float) -> Any:
            # The service stops a runaway job. The limit is loose, since a stopped job is still billed.
            options = {"max_execution_time": math.ceil(3 * seconds + 60), **self.sampler_options}
            sampler = sampler_class(mode=batch or self.backend, options=options)
            sampler.options.environment.job_tags = [*sampler.options.environment.job_tags, tag]
            return sampler.run(pubs, shots=self.shots)

        try:
            yield submit
        finally:
            if batch is not None:
                batch.close()

    def find(self, tag: str, job_id: str | None) -> Any:
        """The job that an earlier run submitted, or ``None`` if it cannot be had."""
        if job_id is None:
            # The run ended between sending the job and hearing its id.
            found = self.backend.service.jobs(job_tags=[tag], limit=1) if self.tags_jobs else []
            return found[0] if found else None
        service = getattr(self.sampler, "service", None) or getattr(self.runs_on, "service", None)
        fetch = self.retrieve or getattr(service, "job", None) or getattr(self.runs_on, "retrieve_job", None)
        try:
            return fetch(job_id) if fetch else None
        except Exception as error:
            if isinstance(error, LookupError) or type(error).__name__ == "RuntimeJobNotFound":
                return None
            raise
