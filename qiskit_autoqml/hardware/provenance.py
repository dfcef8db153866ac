"""Where a result came from: the jobs behind it, and one sentence that says so."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from qiskit_autoqml.hardware.journal import Journal, Sources
from qiskit_autoqml.support.messages import counted

_MOST_IDS = 3


def on_clusters(count: int) -> str:
    return f", on {count} separate clusters of qubits" if count > 1 else ""


def _dates(jobs: list[dict[str, Any]]) -> str:
    times = sorted(
        {f"{datetime.fromisoformat(job['submitted']):%Y-%m-%d %H:%M}" for job in jobs if "submitted" in job}
    )
    known = [f"sent {' to '.join(dict.fromkeys([times[0], times[-1]]))} UTC"] if times else []
    undated = ["sent by release 0.1, which kept no date"] * any("submitted" not in job for job in jobs)
    return " or ".join(known + undated)


def _named(jobs: list[dict[str, Any]]) -> str:
    """How many jobs, which ones and from when. A simulation's jobs have no id but our tag."""
    ids = [task for job in jobs if job["job_id"] != job["tag"] for task in job["job_id"].split(",")]
    listed = ", ".join(ids[:_MOST_IDS] + ["..."] * (len(ids) > _MOST_IDS))
    return f"{counted(len(jobs), 'job')}{f' ({listed})' if ids else ''} {_dates(jobs)}"


@dataclass(frozen=True)
class Usage:
    """The measurements behind one result: each experiment's ``sources``, and the facts of their ``jobs``.

    A job's facts include how many ``items`` of the result it gives, and whether it was ``reused``.
    """

    place: str
    sources: list[Sources]
    jobs: list[dict[str, Any]]

    @classmethod
    def of(cls, place: str, sources: list[Sources], sent: Collection[str], journal: Journal) -> "Usage":
        items = Counter[str]()
        for one in sources:
            for tag, count in one.items_by_tag():
                items[tag] += count
        jobs = [
            journal.facts(tag) | {"tag": tag, "items": n, "reused": tag not in sent}
            for tag, n in items.items()
        ]
        return cls(place, sources, jobs)

    @property
    def job_ids(self) -> list[str]:
        return [job["job_id"] for job in self.jobs]

    def _pubs(self) -> list[dict[str, Any]]:
        """The manifest's entry for each PUB that the result draws on."""
        used = {part for sources in self.sources for part in sources.parts}
        pubs = []
        for job in self.jobs:
            by_position = [pub for pub in job["manifest"] for _ in pub["items"]]
            pubs += [pub for position, pub in enumerate(by_position) if (job["tag"], position) in used]
        return pubs

    def calibrations(self) -> list[str]:
        """The errors that the jobs' own calibration circuits corrected."""
        pubs = self._pubs()
        readout, idle = (any(pub.get(key) for pub in pubs) for key in ("calibrated", "idle_circuits"))
        return ["readout error"] * readout + ["depolarising noise (by rescaling)"] * idle

    def circuits(self) -> str:
        gates = [pub["two_qubit_gates"] for pub in self._pubs() if "two_qubit_gates" in pub]
        if not gates:
            return "circuits that were not recorded"
        most = (
            f"up to {counted(max(gates), 'two-qubit gate')} a circuit" if max(gates) else "no two-qubit gate"
        )
        return f"{max(job.get('shots', 0) for job in self.jobs):,} shots and {most}"

    def new_jobs(self) -> str:
        new = [job for job in self.jobs if not job["reused"]]
        return _named(new) if new else "no new job"

    def reuse(self) -> str:
        old = [job for job in self.jobs if job["reused"]]
        if not old:
            return "nothing"
        share = sum(job["items"] for job in old) / sum(job["items"] for job in self.jobs)
        amount = "all" if share == 1 else f"{min(max(share, 0.01), 0.99):.0%}"
        return f"{amount} of the measurements, from {_named(old)}"


@dataclass(frozen=True)
class Provenance:
    """What was done for one result. ``recipe`` holds the plain data that turns its readings into it."""

    usage: Usage
    recipe: dict[str, Any]
    measured: str
    simulated: tuple[str, ...] = ()
    corrected: tuple[str, ...] = ()

    def __str__(self) -> str:
        usage = self.usage
        measured = "nothing, since the result does not depend on the circuit"
        if usage.jobs:
            measured = f"{self.measured}, with {usage.circuits()}, in {usage.new_jobs()}"
        simulated = ", and ".join(self.simulated) or "nothing"
        corrected = ", ".join([*usage.calibrations(), *self.corrected]) or "nothing"
        return (
            f"Measured on {usage.place}: {measured}; simulated exactly: {simulated}; corrected: {corrected}; "
            f"reused: {usage.reuse()}."
        )
