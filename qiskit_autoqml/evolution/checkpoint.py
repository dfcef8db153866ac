"""A search's progress, in a form that can be saved and continued."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qiskit_autoqml.support.archive import read_archive, write_archive
from qiskit_autoqml.support.files import PathLike

FORMAT = 2


@dataclass
class Progress:
    """Everything that the rest of a search depends on. It holds only JSON values and arrays.

    ``identity`` describes the data and each setting that shapes the search. ``history`` has a list for
    each column, and ``state`` is the strategy's own. Only the method can convert an older
    ``state``, so ``state_format`` says which format wrote it.
    """

    identity: dict[str, str]
    seed: int
    history: dict[str, list[float]] = field(default_factory=dict)
    state: dict[str, Any] | None = None
    state_format: int = FORMAT

    @property
    def generations(self) -> int:
        return len(self.history.get("generation", ()))

    def check_matches(self, identity: dict[str, str], source: str, remedy: str) -> None:
        """Refuse to continue a search that was of other data or settings."""
        differing = sorted({name for name, _ in self.identity.items() ^ identity.items()})
        if differing:
            raise ValueError(f"{source} comes from a search with different {', '.join(differing)}. {remedy}")


def migrated_progress(fields: dict[str, Any], version: int) -> dict[str, Any]:
    """The fields of a :class:`Progress` that was saved in format ``version``, in today's format."""
    return {"state_format": version, **fields}


def save_checkpoint(path: PathLike, progress: Progress) -> None:
    write_archive(path, "checkpoint", FORMAT, vars(progress))


def load_checkpoint(path: PathLike, identity: dict[str, str]) -> Progress | None:
    """The saved progress of the search that ``identity`` describes, or ``None`` if there is no file."""
    if not Path(path).exists():
        return None
    progress = Progress(**migrated_progress(*read_archive(path, "checkpoint", FORMAT)))
    remedy = "Repeat the original call to resume it, or use another checkpoint path to start again."
    progress.check_matches(identity, f"The checkpoint {path}", remedy)
    return progress
