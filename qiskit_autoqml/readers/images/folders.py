"""Which files a folder holds, and the class and split that their places give them."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from qiskit_autoqml.readers.notes import counted, listed

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx", "dicomdir", "@eadir"}


@dataclass
class Listing:
    """Files to read, with what is known of each."""

    paths: list[Path]
    target: np.ndarray | None = None
    split: np.ndarray | None = None
    groups: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)
    # A file that the user named must be an image; one that was found may be clutter.
    named: bool = False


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


def label_by_folder(root: Path, paths: list[Path]) -> tuple[list[int], Listing]:
    """The positions in ``paths`` of the images that have a class, and their listing."""
    places = [path.parts[len(root.parts) : -1] for path in paths]
    if not any(places):
        return list(range(len(paths))), Listing(paths)
    notes = []
    # An unpacked archive often wraps the classes in one more folder.
    while len(tops := _names(places, 0)) == 1 and _names(places, 1) and not _all_splits(tops):
        root /= tops.pop()
        places = [place[1:] for place in places]
        notes.append(f"Read the classes from {root}, the only folder with images.")
    split_level, class_level = _levels(places)
    kept, classes, splits = [], [], []
    for index, place in enumerate(places):
        if len(place) <= max(class_level, split_level or 0):
            continue
        if split_level is not None:
            if place[split_level].lower() not in SPLITS:
                continue
            splits.append(SPLITS[place[split_level].lower()])
        kept.append(index)
        classes.append(place[class_level])
    if not kept:
        notes.append("The split folders hold no class folders, so the images have no labels.")
        return list(range(len(paths))), Listing(paths, notes=notes)
    if outside := sorted(set(range(len(paths))) - set(kept)):
        notes.append(
            f"Skipped {counted(len(outside), 'image')} outside the class folders: "
            f"{listed(paths[index] for index in outside)}."
        )
    if split_level is None:
        folders = {entry.name for entry in root.iterdir() if entry.is_dir() and entry.name[0] not in "._"}
        if empty := sorted(folders - set(classes)):
            notes.append(f"Skipped {counted(len(empty), 'folder')} without images: {listed(empty)}.")
    split = np.array(splits) if splits else None
    return kept, Listing([paths[index] for index in kept], np.array(classes), split, notes=notes)


def _names(places: list[tuple[str, ...]], level: int) -> set[str]:
    return {place[level] for place in places if len(place) > level}


def _all_splits(names: set[str]) -> bool:
    return bool(names) and all(name.lower() in SPLITS for name in names)


def _levels(places: list[tuple[str, ...]]) -> tuple[int | None, int]:
    """The depth of the split folders, if any, and of the class folders."""
    # A class may be called "train" too, but then it holds no class folders.
    has_classes = any(len(place) > 1 and SPLITS.get(place[0].lower()) == "train" for place in places)
    if has_classes or _all_splits(_names(places, 0)):
        return 0, 1
    if _all_splits(_names(places, 1)) and all(len(place) != 1 for place in places):
        return 1, 0
    return None, 0
