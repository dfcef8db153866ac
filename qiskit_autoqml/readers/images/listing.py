"""Which image files to read, and what is known of each."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from qiskit_autoqml.readers.images.pixels import holds_image
from qiskit_autoqml.support.messages import counted, listed

_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx", "dicomdir", "@eadir"}


@dataclass
class Listing:
    paths: list[Path]
    target: np.ndarray | None = None
    split: np.ndarray | None = None
    groups: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)

    def keep(self, rows: Sequence[int]) -> None:
        self.paths = [self.paths[row] for row in rows]
        for name in ("target", "split", "groups"):
            if (values := getattr(self, name)) is not None:
                setattr(self, name, values[list(rows)])


def list_paths(sources: list[Path]) -> Listing:
    """The files among ``sources``, which must be images, and the images in the folders."""
    paths: list[Path] = []
    clutter: list[Path] = []
    for source in sources:
        if not source.exists():
            raise FileNotFoundError(f"There is no file or folder {source}.")
        for path in files_under(source) if source.is_dir() else [source]:
            (paths if path is source or holds_image(path) else clutter).append(path)
    if not paths:
        others = f", only other files: {listed(clutter)}" if clutter else ""
        raise ValueError(f"Found no images in {listed(sources) or 'an empty list'}{others}.")
    notes = [f"Skipped {counted(len(clutter), 'file')} with no image: {listed(clutter)}."] if clutter else []
    return Listing(paths, notes=notes)


def files_under(folder: Path) -> list[Path]:
    """Every file at any depth, in name order, without hidden and system files."""

    def walk(current: Path, above: frozenset[str]) -> list[Path]:
        real = os.path.realpath(current)
        if real in above:
            return []
        found = []
        with os.scandir(current) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_FILES:
                    continue
                if entry.is_dir():
                    found += walk(current / entry.name, above | {real})
                elif entry.is_file() or not os.path.exists(entry):
                    # A broken link stays, so that reading it names it.
                    found.append(current / entry.name)
        return found

    return walk(folder, frozenset())
