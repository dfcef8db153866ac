"""Where jobs go: a simulator in this process, a sampler of the user's, or any backend's own ``run``."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from qiskit_autoqml.hardware.counts import Counts
from qiskit_autoqml.hardware.jobs import Manifest, pub_shapes
from qiskit_autoqml.hardware.options import option, shots_taken
from qiskit_autoqml.hardware.simulation import TileSimulator

# Ends the id of a job of several tasks while some of them are unsent.
_MORE_TO_COME = "..."


class Order(NamedTuple):
    """A job to send. The service may stop it after ``time_limit`` seconds. Ids go to ``accepted``."""

    pubs: list
    manifest: Manifest
    tag: str
    time_limit: int
    accepted: Callable[[str], None]


Submit = Callable[[Order], Any]


@dataclass(repr=False)
class Service(ABC):
    """Submits jobs and finds earlier ones again. ``backend`` is the one that runs them, if that is known."""

    backend: Any
    sampler: Any
    shots: int
    seed: int | None = None
    sampler_options: dict = field(default_factory=dict)
    retrieve: Callable[[str], Any] | None = None

    # Whether a job is computed as it is submitted.
    is_immediate: ClassVar[bool] = False
    # Only IBM's service finds a job by our tag, stops it at a time limit, and reports its usage.
    is_ibm: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self._random = np.random.default_rng(self.seed)

    @property
    def options(self) -> Any:
        return self.sampler_options if self.sampler is None else getattr(self.sampler, "options", None)

    @contextmanager
    def submitting(self, jobs: int) -> Iterator[Submit]:
        yield self._submit

    @abstractmethod
    def _submit(self, order: Order) -> Any: ...

    def counts(self, job: Any, manifest: Manifest) -> list[Counts] | None:
        """Wait for ``job``, and return the counts of each of its PUBs."""
        result = job.result()
        return None if result is None else [Counts.from_sampler(pub.data) for pub in result]

    def find(self, tag: str, job_id: str | None) -> Any:
        """The job that an earlier run submitted, or ``None`` if there is no way to ask for it."""
        service = getattr(self.sampler, "service", None) or getattr(self.backend, "service", None)
        ways = [
            self.retrieve,
            getattr(service, "job", None),
            getattr(self.backend, "retrieve_job", None),
            getattr(getattr(self.backend, "provider", None), "retrieve_job", None),
        ]
        fetch = next(filter(None, ways), None)
        return None if fetch is None or job_id is None else fetch(job_id)


@dataclass
class _Simulated:
    """A job that was over as soon as it was submitted."""

    tag: str
    outcome: Any

    def job_id(self) -> str:
        return self.tag

    def result(self) -> Any:
        return self.outcome


class SimulatorService(Service):
    """Aer, a fake backend, or no backend at all."""

    is_immediate = True

    def __post_init__(self) -> None:
        self._simulator = TileSimulator(self.backend, self.seed)

    def _submit(self, order: Order) -> Any:
        shots = shots_taken(self.options, self.shots)
        marginals_only = all(pub["reading"] == "marginals" for pub in order.manifest)
        try:
            result = self._simulator.sample(order.pubs, shots, marginals_only=marginals_only)
        except MemoryError as error:
            if not (added := max(pub["routing_gates"] for pub in order.manifest)):
                raise
            raise MemoryError(
                f"{error} Here the cause may be routing: the map does not fit the couplers of "
                f"{self.backend.name}, and SWAPs add {added:,} two-qubit gates, which spread entanglement. "
                "A real device has no such limit. To simulate its noise, use a chain, or "
                "AutoQSVC(design_for=backend) for a map along its couplers"
                + ("." if marginals_only else ", or kind='projected', which needs no joint outcomes.")
            ) from error
        return _Simulated(order.tag, result)


class SamplerService(Service):
    """A sampler of the user's that is not IBM's."""

    def _submit(self, order: Order) -> Any:
        return self.sampler.run(order.pubs, shots=self.shots)


def status_name(job: Any) -> str:
    status = job.status()
    return getattr(status, "name", status)


@dataclass
class _Tasks:
    """A provider's own jobs that together make one of ours."""

    tasks: list[Any]

    def job_id(self) -> str:
        return ",".join(str(task.job_id()) for task in self.tasks)

    def status(self) -> str:
        """The status that all tasks share. A mixture is neither failed nor queued: part may be paid for."""
        statuses = {status_name(task) for task in self.tasks}
        return statuses.pop() if len(statuses) == 1 else "RUNNING"

    def cancel(self) -> None:
        for task in self.tasks:
            task.cancel()


class ProviderService(Service):
    """Any other backend, through its own ``run``.

    Qiskit's ``BackendSamplerV2`` would hide the provider's job ids, without which paid work cannot be
    collected after a crash, and it reads all zeros from a provider that returns counts but not shots.
    """

    def _submit(self, order: Order) -> Any:
        circuits = [circuit.assign_parameters(row) for circuit, values in order.pubs for row in values]
        options = dict(option(self.options, "run_options", {}))
        size, job = self.backend.max_circuits or len(circuits), _Tasks([])
        for start in range(0, len(circuits), size):
            if hasattr(self.backend.options, "seed_simulator"):
                options["seed_simulator"] = option(
                    self.options, "seed_simulator", self._random.integers(2**31)
                )
            job.tasks.append(self.backend.run(circuits[start : start + size], shots=self.shots, **options))
            order.accepted(f"{job.job_id()},{_MORE_TO_COME}")
        return job

    def counts(self, job: Any, manifest: Manifest) -> list[Counts]:
        results = [task.result() for task in job.tasks]
        found = (result.get_counts(index) for result in results for index in range(len(result.results)))
        return [
            Counts.from_backend([next(found) for _ in range(circuits)], tiles, bits)
            for tiles, circuits, bits in pub_shapes(manifest)
        ]

    def find(self, tag: str, job_id: str | None) -> Any:
        if job_id is None or job_id.endswith(_MORE_TO_COME):
            return None
        tasks = [Service.find(self, tag, task_id) for task_id in job_id.split(",")]
        return None if any(task is None for task in tasks) else _Tasks(tasks)
