"""A search's progress, in a form that can be saved and continued."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qiskit_autoqml.support.archive import read_archive, write_archive
from qiskit_autoqml.support.files import PathLike
from qiskit_autoqml.support.incidents import report_incident
from qiskit_autoqml.support.messages import Message, Setting

FORMAT = 2
# An identity tells a setting's functions apart under its name with this ending. Format 1 did not.
DEFINITION = " (definition)"
# These were defaults, and so not listed, when format 1 was written.
_FORMAT_1_DEFAULTS = {"max_cluster": "4", "kernel": "'fidelity'"}
_NOT_SETTINGS = ("estimator", "data")


@dataclass
class Progress:
    """Everything that the rest of a search depends on. It holds only JSON values and arrays.

    ``identity`` describes the data and each setting that shapes the search. ``history`` has a list for
    each column, and ``state`` is the strategy's own. Only the method can convert an older
    ``state``, so ``state_format`` says which format wrote it. ``trainings`` has the fitted attributes of each
    autoencoder that made the search's features.
    """

    identity: dict[str, str]
    seed: int
    history: dict[str, list[float]] = field(default_factory=dict)
    state: dict[str, Any] | None = None
    state_format: int = FORMAT
    trainings: list[dict[str, Any]] = field(default_factory=list)

    @property
    def generations(self) -> int:
        return len(self.history.get("generation", ()))

    @property
    def settings(self) -> dict[str, str]:
        """The settings that shape the search and are not at their defaults, as text."""
        return {
            k: text
            for k, text in self.identity.items()
            if k not in _NOT_SETTINGS and not k.endswith(DEFINITION)
        }

    def check_matches(self, identity: dict[str, str], source: str, remedy: str) -> None:
        """Refuse to continue a search that was of other data or settings."""
        if self.state_format == 1:
            identity = {
                name: value
                for name, value in identity.items()
                if not name.endswith(DEFINITION) and value != _FORMAT_1_DEFAULTS.get(name)
            }
        differing = sorted(
            {name.removesuffix(DEFINITION) for name, _ in self.identity.items() ^ identity.items()}
        )
        if differing:
            names = [name if name in _NOT_SETTINGS else Setting(name) for name in differing]
            listed = [part for name in names for part in (", ", name)][1:]
            raise ValueError(Message(f"{source} comes from a search with different ", *listed, ". ", remedy))


def migrated_progress(fields: dict[str, Any], version: int) -> dict[str, Any]:
    """The fields of a :class:`Progress` that was saved in format ``version``, in today's format."""
    return {"state_format": version, **fields}


def save_checkpoint(path: PathLike, progress: Progress) -> None:
    """A failed write leaves the last checkpoint whole, and is no reason to lose the search."""
    try:
        write_archive(path, "checkpoint", FORMAT, vars(progress))
    except OSError as error:
        report_incident(
            f"The checkpoint {path} could not be written ({error.strerror or error}), so it may be behind. "
            "The search goes on, and tries again."
        )


def load_checkpoint(path: PathLike, identity: dict[str, str]) -> Progress | None:
    """The saved progress of the search that ``identity`` describes, or ``None`` if there is no file."""
    if not Path(path).exists():
        return None
    progress = Progress(**migrated_progress(*read_archive(path, "checkpoint", FORMAT)))
    remedy = "Repeat the original call to resume it, or use another checkpoint path to start again."
    progress.check_matches(identity, f"The checkpoint {path}", remedy)
    return progress
