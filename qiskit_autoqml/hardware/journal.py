"""What has been submitted and what has been measured, in memory or on disk.

Measurements are filed one by one under a hash of their content, not by job. So a rerun finds them even
if it asks for other rows, or if the device was recalibrated and its qubits are now chosen differently.
"""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from qiskit_autoqml.support.files import PathLike

KEY = np.dtype("S16")
# The file's name changes with the meaning of what it holds.
_FILE = "journal-1.sqlite"
_TABLES = """
CREATE TABLE IF NOT EXISTS jobs (tag TEXT PRIMARY KEY, job_id TEXT, manifest TEXT);
CREATE TABLE IF NOT EXISTS parts (
    tag TEXT, position INTEGER, name BLOB, keys BLOB, results BLOB, PRIMARY KEY (tag, position)
);
CREATE INDEX IF NOT EXISTS parts_by_name ON parts (name);
"""


def default_folder() -> Path:
    return user_cache_path("qiskit-autoqml", appauthor=False) / "jobs"


def row_keys(X: np.ndarray) -> np.ndarray:
    """A hash of each row."""
    rows = np.ascontiguousarray(X + 0.0, dtype="<f8")  # Adding 0 turns -0.0 into 0.0.
    return np.frombuffer(b"".join(hashlib.blake2b(row, digest_size=16).digest() for row in rows), KEY)


class Journal:
    """Jobs and their results, in ``folder`` or, if that is ``None``, in memory.

    A job has a tag of ours, the service's id and a manifest that says how to read its shots. Its parts
    each hold the keys of one experiment's items and, once the job is collected, their results.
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
                raise OSError(
                    f"Cannot use the job journal in {self.folder}: {error}. "
                    "Repair it, or pass journal= a folder that can be written."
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

    def keys(self, name: bytes) -> np.ndarray:
        """The items of an experiment that are measured or under way."""
        found = self._select("SELECT keys FROM parts WHERE name = ?", name)
        return np.frombuffer(b"".join(keys for (keys,) in found), KEY)

    def results(self, name: bytes, wanted: np.ndarray) -> np.ndarray:
        """The results for ``wanted`` keys, a row each."""
        query = "SELECT keys, results FROM parts WHERE name = ? AND results IS NOT NULL ORDER BY rowid"
        found = self._select(query, name)
        keys = np.frombuffer(b"".join(keys for keys, _ in found), KEY)
        if not np.isin(wanted, keys).all():
            raise OSError(f"The job journal in {self.folder} changed during the run. Run it again.")
        values = np.frombuffer(b"".join(values for _, values in found), "<f8").reshape(len(keys), -1)
        order = np.argsort(keys, kind="stable")
        return values[order[np.searchsorted(keys, wanted, sorter=order)]]

    def open_jobs(self, name: bytes, wanted: np.ndarray) -> dict[str, str | None]:
        """The tag and id of each uncollected job that holds any of the ``wanted`` keys."""
        query = "SELECT tag, job_id, keys FROM parts JOIN jobs USING (tag) WHERE name = ? AND results IS NULL"
        found = self._select(query, name)
        return {tag: job_id for tag, job_id, keys in found if np.isin(np.frombuffer(keys, KEY), wanted).any()}

    def manifest(self, tag: str) -> Any:
        return json.loads(self._select("SELECT manifest FROM jobs WHERE tag = ?", tag)[0][0])

    def begin(self, tag: str, manifest: Any, parts: list[tuple[bytes, np.ndarray]]) -> None:
        """Record a job that is about to be submitted."""
        with self._transaction() as connection:
            connection.execute("INSERT INTO jobs VALUES (?, NULL, ?)", (tag, json.dumps(manifest)))
            rows = [(tag, position, name, keys.tobytes()) for position, (name, keys) in enumerate(parts)]
            connection.executemany("INSERT INTO parts VALUES (?, ?, ?, ?, NULL)", rows)

    def submitted(self, tag: str, job_id: str) -> None:
        with self._transaction() as connection:
            connection.execute("UPDATE jobs SET job_id = ? WHERE tag = ?", (job_id, tag))

    def finish(self, tag: str, results: list[np.ndarray]) -> None:
        with self._transaction() as connection:
            rows = [(values.astype("<f8").tobytes(), tag, i) for i, values in enumerate(results)]
            connection.executemany("UPDATE parts SET results = ? WHERE tag = ? AND position = ?", rows)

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
