"""All that was sent to a backend for one result and all that came back, as a file to publish."""

import io
from typing import Any, NamedTuple

import numpy as np
from qiskit import qpy
from qiskit.circuit import QuantumCircuit

from qiskit_autoqml.hardware.counts import Counts
from qiskit_autoqml.hardware.jobs import decode
from qiskit_autoqml.hardware.journal import Journal
from qiskit_autoqml.hardware.outcomes import joint_distribution
from qiskit_autoqml.hardware.provenance import Provenance
from qiskit_autoqml.hardware.row_circuits import in_order
from qiskit_autoqml.kernels.backend_matrix import kernel_matrix
from qiskit_autoqml.support.archive import read_archive, write_archive
from qiskit_autoqml.support.files import PathLike, check_writable

_KIND, _FORMAT = "device record", 1


class RecordedPub(NamedTuple):
    """A submitted ``circuit``, its rows of ``parameter_values``, and the raw ``counts`` for each row.

    ``layouts`` holds, for each tile, the device's qubits on which its own start. ``purpose`` is
    "experiment", whose last ``idle_circuits`` rows are calibration, or "readout calibration".
    """

    purpose: str
    circuit: QuantumCircuit
    parameter_values: np.ndarray
    layouts: list[list[int]]
    idle_circuits: int
    counts: Counts


class RecordedJob(NamedTuple):
    """A job, with its dates in UTC. One from a journal of release 0.1 has only its id."""

    job_id: str
    backend: str | None
    shots: int | None
    submitted: str | None
    collected: str | None
    reported_seconds: float | None
    reused: bool
    pubs: list[RecordedPub]


def _counts(job: dict[str, Any]) -> list[Counts]:
    return [Counts(tuple(shape.tolist()), *arrays) for shape, *arrays in job["counts"]]


def _pubs(job: dict[str, Any]) -> list[RecordedPub]:
    if "counts" not in job:
        return []
    roles = []
    for pub in job["manifest"]:
        roles.append(("experiment", pub["layouts"], pub["idle_circuits"]))
        if pub["calibrated"]:
            roles.append(("readout calibration", [[qubit] for tile in pub["qubits"] for qubit in tile], 0))
    sent = zip(
        roles, qpy.load(io.BytesIO(job["circuits"].tobytes())), job["angles"], _counts(job), strict=True
    )
    return [
        RecordedPub(role[0], circuit, angles, *role[1:], counts) for role, circuit, angles, counts in sent
    ]


class DeviceRecord:
    """The circuits, layouts, job ids and raw counts behind one result, and the matrices made of them.

    Get one from ``record()`` of a :class:`BackendKernel` or of a model on a backend. It holds no credential,
    but it does hold the rows' parameter values, so share it only as you would the data.

    Attributes
    ----------
    provenance : str
        What was measured, simulated, corrected and reused, and from when.
    corrected : ndarray
        The result as it was returned: a kernel matrix or, for EQC, each row's outcome probabilities.
    raw : ndarray or None
        The same without any correction; ``None`` if some of the counts were not kept, as in release 0.1.
    psd_repair : float
        The Frobenius norm of the change that made ``corrected`` positive semidefinite.
    x, y : ndarray
        The parameter values of the matrix's rows and columns; ``y`` is ``None`` if there is only ``x``.
    """

    def __init__(self, content: dict[str, Any]) -> None:
        self._content = content
        self.provenance: str = content["provenance"]
        self.corrected: np.ndarray = content["corrected"]
        self.raw: np.ndarray | None = content["raw"]
        self.psd_repair: float = content["psd_repair"]
        self.x, self.y = content["recipe"]["x"], content["recipe"].get("y")

    @classmethod
    def of(cls, run: Provenance | None, journal: Journal) -> "DeviceRecord":
        if run is None:
            raise ValueError(
                "Nothing has been measured for this yet, so there is no record. Evaluate or predict first; "
                "a model measures its training kernel only with refit=True."
            )
        jobs = [job | journal.contents(job["tag"]) for job in run.usage.jobs]
        sources = [{"parts": one.parts, "rows": one.rows} for one in run.usage.sources]
        content = {"provenance": str(run), "recipe": run.recipe, "jobs": jobs, "sources": sources}
        corrected, repair = _recompute(content, raw=False)
        raw = _recompute(content, raw=True)[0] if all("counts" in job for job in jobs) else None
        return cls(content | {"corrected": corrected, "raw": raw, "psd_repair": repair})

    @classmethod
    def load(cls, path: PathLike) -> "DeviceRecord":
        """Read a file that :meth:`save` wrote."""
        return cls(read_archive(path, _KIND, _FORMAT)[0])

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a zip of JSON and NumPy arrays, with the circuits in QPY."""
        check_writable(path, overwrite=overwrite)
        write_archive(path, _KIND, _FORMAT, self._content)

    @property
    def job_ids(self) -> list[str]:
        return [job["job_id"] for job in self._content["jobs"]]

    @property
    def jobs(self) -> list[RecordedJob]:
        """Each job behind the result, with its PUBs: circuits, parameter values, layouts and counts."""
        fields = RecordedJob._fields[:-1]
        return [RecordedJob._make([*map(job.get, fields), _pubs(job)]) for job in self._content["jobs"]]

    def recompute(self) -> np.ndarray:
        """``corrected``, worked out again from the raw counts. No device is needed."""
        return _recompute(self._content, raw=False)[0]

    def __repr__(self) -> str:
        return f"DeviceRecord({self.provenance})"


def _recompute(content: dict[str, Any], *, raw: bool) -> tuple[np.ndarray, float]:
    recipe = content["recipe"]
    parts = {
        job["tag"]: decode(_counts(job), job["manifest"], corrected=not raw)
        if "counts" in job
        else job["readings"]
        for job in content["jobs"]
    }
    readings = []
    for cluster, sources in zip(
        recipe.get("experiments", recipe["clusters"]), content["sources"], strict=True
    ):
        values = np.concatenate([parts[tag][position] for tag, position in sources["parts"]])[sources["rows"]]
        readings.append(values.reshape(len(values), cluster["settings"], -1))
    if "order" in recipe:
        readings = in_order(recipe, readings)
    if recipe["kind"] == "outcomes":
        return joint_distribution(recipe, readings), 0.0
    return kernel_matrix(recipe, readings, raw=raw)
