"""What has been submitted and what has been measured, in memory or on disk.

Measurements are filed one by one under a hash of their content, not by job. So a rerun finds them even
if it asks for other rows, or if the device was recalibrated and its qubits are now chosen differently.
"""

import hashlib
import io
import json
import sqlite3
import threading
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path
from qiskit import qpy

from qiskit_autoqml.hardware.counts import Counts
from qiskit_autoqml.support.files import PathLike
from qiskit_autoqml.support.messages import Message, Setting

KEY = np.dtype("S16")
# The file's name changes with the meaning of what it holds.
_FILE = "journal-1.sqlite"
_TABLES = """
CREATE TABLE IF NOT EXISTS jobs (tag TEXT PRIMARY KEY, job_id TEXT, manifest TEXT);
CREATE TABLE IF NOT EXISTS parts (
    tag TEXT, position INTEGER, name BLOB, keys BLOB, results BLOB, PRIMARY KEY (tag, position)
);
CREATE TABLE IF NOT EXISTS details (
    tag TEXT PRIMARY KEY, facts TEXT, circuits BLOB, angles BLOB, counts BLOB
);
CREATE INDEX IF NOT EXISTS parts_by_name ON parts (name);
"""


def default_folder() -> Path:
    return user_cache_path("qiskit-autoqml", appauthor=False) / "jobs"


def row_keys(X: np.ndarray) -> np.ndarray:
    """A hash of each row."""
    rows = np.ascontiguousarray(X + 0.0, dtype="<f8")  # Adding 0 turns -0.0 into 0.0.
    return np.frombuffer(b"".join(hashlib.blake2b(row, digest_size=16).digest() for row in rows), KEY)


def _as_bytes(arrays: list[np.ndarray]) -> bytes:
    np.savez(file := io.BytesIO(), *arrays)
    return file.getvalue()


def _as_arrays(contents: bytes) -> list[np.ndarray]:
    return list(np.load(io.BytesIO(contents)).values())


class Sources(NamedTuple):
    """Where an experiment's items were measured: item ``i`` is row ``rows[i]`` of these parts, stacked."""

    parts: list[tuple[str, int]]
    sizes: list[int]
    rows: np.ndarray

    def items_by_tag(self) -> list[tuple[str, int]]:
        """For each part, its job's tag and how many of the items it gives."""
        items = np.bincount(np.searchsorted(np.cumsum(self.sizes), self.rows, "right"))
        return [(tag, count) for (tag, _), count in zip(self.parts, items.tolist(), strict=True)]


class Journal:
    """Jobs and their results, in ``folder`` or, if that is ``None``, in memory.

    A job has a tag of ours, the service's id and a manifest that says how to read its shots. Its parts
    each hold the keys of one experiment's items and, once the job is collected, their results. Its
    details are its cost and dates, its circuits and its raw counts; jobs of release 0.1 have none.
    """

    def __init__(self, folder: PathLike | None) -> None:
        self.folder = None if folder is None else Path(folder).expanduser().resolve()
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                if self._connection is None:
                    if self.folder is not None:
                        self.folder.mkdir(parents=True, exist_ok=True)
                    path = ":memory:" if self.folder is None else self.folder / _FILE
                    connection = sqlite3.connect(path, timeout=60, check_same_thread=False)
                    connection.executescript(_TABLES)
                    self._connection = connection
                with self._connection:
                    yield self._connection
            except (sqlite3.Error, OSError) as error:
                problem = f"Cannot use the job journal in {self.folder}: {error}. Repair it, or set "
                raise OSError(
                    Message(problem, Setting("journal"), " to a folder that can be written.")
                ) from error

    def _select(self, query: str, *values: Any) -> list[Any]:
        # Reading creates nothing, so that an estimate leaves no trace.
        if self._connection is None and (self.folder is None or not (self.folder / _FILE).exists()):
            return []
        with self._transaction() as connection:
            return connection.execute(query, values).fetchall()

    def exclusive(self) -> AbstractContextManager:
        """Held from planning to submitting, so that two processes do not both pay for the same thing."""
        with self._transaction():
            return nullcontext() if self.folder is None else FileLock(self.folder / "journal.lock")

    def keys(self, name: bytes, given_up: Collection[str] = ()) -> np.ndarray:
        """The items of an experiment that are measured, or under way in a job that is not ``given_up``."""
        query = "SELECT keys, results IS NULL, tag, job_id FROM parts JOIN jobs USING (tag) WHERE name = ?"
        found = self._select(query, name)
        kept = [keys for keys, is_open, *names in found if not (is_open and set(names) & set(given_up))]
        return np.frombuffer(b"".join(kept), KEY)

    def results(self, name: bytes, wanted: np.ndarray) -> tuple[np.ndarray, Sources]:
        """The results for ``wanted`` keys, a row each, and where they come from."""
        query = "SELECT keys, results, tag, position FROM parts WHERE name = ? AND results IS NOT NULL"
        found = self._select(f"{query} ORDER BY rowid", name)
        by_part = [np.frombuffer(keys, KEY) for keys, *_ in found]
        keys, sizes = np.concatenate([np.empty(0, KEY), *by_part]), np.array([*map(len, by_part)])
        if not np.isin(wanted, keys).all():
            raise OSError(f"The job journal in {self.folder} changed during the run. Run it again.")
        values = np.frombuffer(b"".join(part[1] for part in found), "<f8").reshape(len(keys), -1)
        order = np.argsort(keys, kind="stable")
        rows = order[np.searchsorted(keys, wanted, sorter=order)]
        part_of = np.repeat(np.arange(len(found)), sizes)[rows]
        is_used = np.bincount(part_of, minlength=len(found)) > 0
        skipped = np.cumsum(sizes * ~is_used)[part_of]
        parts = [found[part][2:] for part in np.flatnonzero(is_used)]
        return values[rows], Sources(parts, sizes[is_used].tolist(), rows - skipped)

    def open_jobs(self, name: bytes, wanted: np.ndarray) -> dict[str, str | None]:
        """The tag and id of each uncollected job that holds any of the ``wanted`` keys."""
        query = "SELECT tag, job_id, keys FROM parts JOIN jobs USING (tag) WHERE name = ? AND results IS NULL"
        found = self._select(query, name)
        return {tag: job_id for tag, job_id, keys in found if np.isin(np.frombuffer(keys, KEY), wanted).any()}

    def is_open(self, tag: str) -> bool:
        return bool(self._select("SELECT 1 FROM parts WHERE tag = ? AND results IS NULL", tag))

    def rename(self, old: bytes, new: bytes) -> None:
        if self._select("SELECT 1 FROM parts WHERE name = ? LIMIT 1", old):
            with self._transaction() as connection:
                connection.execute("UPDATE parts SET name = ? WHERE name = ?", (new, old))

    def facts(self, tag: str) -> dict[str, Any]:
        """A job's ``job_id`` and ``manifest``, with the facts that :meth:`begin` and :meth:`finish` got."""
        query = "SELECT job_id, manifest, facts FROM jobs LEFT JOIN details USING (tag) WHERE tag = ?"
        job_id, manifest, facts = self._select(query, tag)[0]
        return {**json.loads(facts or "{}"), "job_id": job_id, "manifest": json.loads(manifest)}

    def contents(self, tag: str) -> dict[str, Any]:
        """A collected job's QPY ``circuits``, ``angles`` and ``counts`` or else its ``readings``."""
        found = self._select("SELECT circuits, angles, counts FROM details WHERE tag = ?", tag)
        if not found:
            parts = self._select("SELECT keys, results FROM parts WHERE tag = ? ORDER BY position", tag)
            readings = [np.frombuffer(v, "<f8").reshape(len(keys) // KEY.itemsize, -1) for keys, v in parts]
            return {"readings": readings}
        circuits, angles, counts = found[0]
        arrays = _as_arrays(counts)
        return {
            "circuits": np.frombuffer(circuits, np.uint8),
            "angles": _as_arrays(angles),
            "counts": [arrays[start : start + 4] for start in range(0, len(arrays), 4)],
        }

    def begin(
        self,
        tag: str,
        pubs: list,
        manifest: Any,
        parts: list[tuple[bytes, np.ndarray]],
        facts: dict[str, Any],
    ) -> None:
        """Record a job that is about to be submitted."""
        qpy.dump([circuit for circuit, _ in pubs], circuits := io.BytesIO())
        details = tag, json.dumps(facts), circuits.getvalue(), _as_bytes([angles for _, angles in pubs])
        with self._transaction() as connection:
            connection.execute("INSERT INTO jobs VALUES (?, NULL, ?)", (tag, json.dumps(manifest)))
            connection.execute("INSERT INTO details VALUES (?, ?, ?, ?, NULL)", details)
            rows = [(tag, position, name, keys.tobytes()) for position, (name, keys) in enumerate(parts)]
            connection.executemany("INSERT INTO parts VALUES (?, ?, ?, ?, NULL)", rows)

    def submitted(self, tag: str, job_id: str) -> None:
        with self._transaction() as connection:
            connection.execute("UPDATE jobs SET job_id = ? WHERE tag = ?", (job_id, tag))

    def finish(
        self, tag: str, results: list[np.ndarray], counts: list[Counts], facts: dict[str, Any]
    ) -> None:
        raw = _as_bytes([np.asarray(field) for pub in counts for field in pub])
        with self._transaction() as connection:
            rows = [(values.astype("<f8").tobytes(), tag, i) for i, values in enumerate(results)]
            connection.executemany("UPDATE parts SET results = ? WHERE tag = ? AND position = ?", rows)
            for (known,) in connection.execute("SELECT facts FROM details WHERE tag = ?", (tag,)).fetchall():
                details = json.dumps(json.loads(known) | facts), raw, tag
                connection.execute("UPDATE details SET facts = ?, counts = ? WHERE tag = ?", details)

    def abandon(self, tag: str) -> None:
        """Forget that a job's items are under way, so that they are submitted again."""
        with self._transaction() as connection:
            connection.execute("DELETE FROM parts WHERE tag = ? AND results IS NULL", (tag,))

    def job_ids(self) -> list[str]:
        return [job_id for (job_id,) in self._select("SELECT job_id FROM jobs ORDER BY rowid") if job_id]

    def __getstate__(self) -> tuple[Path | None, bytes | None]:
        with self._lock:
            in_memory = self._connection if self.folder is None else None
            return self.folder, in_memory.serialize() if in_memory else None

    def __setstate__(self, state: tuple[Path | None, bytes | None]) -> None:
        self.folder, contents = state
        self._connection, self._lock = None, threading.RLock()
        if contents is not None:
            with self._transaction() as connection:
                connection.deserialize(contents)

    def __del__(self) -> None:
        if connection := getattr(self, "_connection", None):
            connection.close()
