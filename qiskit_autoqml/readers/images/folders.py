"""The class, split and group that its folders give each image."""

import filecmp
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path

import numpy as np

from qiskit_autoqml.readers.images.listing import Listing
from qiskit_autoqml.readers.images.masks import find_masks
from qiskit_autoqml.readers.images.names import (
    names_only_a_split,
    names_only_storage,
    split_of,
    subject_of,
    words,
)
from qiskit_autoqml.support.messages import Message, Setting, counted, listed

# The folders between the root and each image, as far as they are not yet explained.
Places = dict[Path, tuple[str, ...]]

_PERSON = re.compile(r"(patient|subject|participant)[-_ ]?(id)?[-_ ]?\w*\d\w*", re.IGNORECASE)
_SAMPLE = re.compile(r"(p|s|case|study|series|slide|session|scan|video)[-_ ]?\d+", re.IGNORECASE)
_UNKNOWN = re.compile(r"unknown|unlabell?ed|all([-_ ]?classes)?|none|dummy|no[-_ ]?labels?", re.IGNORECASE)
_TO_PREDICT = re.compile(r"(to[-_ ]?)?pred(ict(ions?)?)?|inference|unlabell?ed", re.IGNORECASE)
_PORTION = re.compile(r"(.*[-_ ])?(part|batch|fold|split|subset|images|chunk)[-_ ]?\d+", re.IGNORECASE)


def label_by_folder(root: Path, found: Listing, class_folder: str | None) -> Listing:
    """The images of ``found`` that have a class, or all of them without labels if none has."""
    layout = _FolderLayout(root, found)
    layout.drop_masks()
    layout.drop_nested_copy()
    images = list(layout.places)
    if class_folder is not None:
        layout.read_classes_beside(class_folder)
    else:
        layout.read_classes()
    if not layout.places:
        return Listing(images, notes=found.notes)
    if outside := [path for path in images if path not in layout.places]:
        found.notes.append(
            f"Skipped {counted(len(outside), 'image')} outside the class folders: {listed(outside)}."
        )
    return layout.listing()


class _FolderLayout:
    """Peels folders off each image's place, until the first one that is left is its class."""

    def __init__(self, root: Path, found: Listing) -> None:
        self.root, self.notes = root, found.notes
        self.places: Places = {path: path.parts[len(root.parts) : -1] for path in found.paths}
        self.splits: dict[Path, str] = {}

    def drop_masks(self) -> None:
        if masks := find_masks(self.root, list(self.places)):
            self.notes.append(
                f"Left out {counted(len(masks), 'segmentation mask')}: {listed(sorted(masks))}."
            )
            self._keep(path for path in self.places if path not in masks)

    def drop_nested_copy(self) -> None:
        """Archives often hold the whole set a second time, in a folder beside the classes or splits."""
        tree = _subfolders(self.places)
        for parent, names in tree.items():
            for name in sorted(names):
                inner = tree.get((*parent, name), set())
                if len(inner) < 2 or not inner <= names - {name}:
                    continue
                folder = self.root.joinpath(*parent, name)
                copies = {path for path in self.places if path.is_relative_to(folder)}
                twins = ((path, folder.parent / path.relative_to(folder)) for path in copies)
                if copies and all(twin in self.places and filecmp.cmp(path, twin) for path, twin in twins):
                    self.notes.append(f"Skipped {folder}, a second copy of the folders beside it.")
                    self._keep(path for path in self.places if path not in copies)

    def read_classes(self) -> None:
        self.places = _without_wrappers(self.places)
        if wrappers := self._unwrap():
            self.notes.append(f"Read the classes from {Path(*wrappers)}, the only folder with images.")
        self._read_splits()
        classes = {name for name in self._names(0) if self.splits or not _TO_PREDICT.fullmatch(name)}
        self._keep(path for path, place in self.places.items() if place and place[0] in classes)
        if self.splits:
            self._match_classes_across_splits()
            self._unwrap()
        self._refuse_doubtful_classes()

    def read_classes_beside(self, name: str) -> None:
        tree = _subfolders(self.places)
        holders = [parent for parent, names in tree.items() if name in names]
        if not holders:
            raise ValueError(
                Message(Setting("class_folder", name), f" is not a folder with images under {self.root}.")
            )
        depth = min(map(len, holders))
        self._keep(path for path, place in self.places.items() if len(place) > depth)
        for path, place in self.places.items():
            if splits := [split for part in place[:depth] + place[depth + 1 :] if (split := split_of(part))]:
                self.splits[path] = splits[-1]
            self.places[path] = place[depth:]
        if self.splits:
            self._keep(self.splits)

    def listing(self) -> Listing:
        paths = list(self.places)
        listing = Listing(paths, np.array([place[0] for place in self.places.values()]), notes=self.notes)
        if self.splits:
            listing.split = np.array([self.splits[path] for path in paths])
        else:
            self._note_empty_folders(paths[0])
        people = [next(filter(_PERSON.fullmatch, place[1:]), None) for place in self.places.values()]
        if all(people):
            listing.groups = np.array(people)
            self.notes.append(f"Each person's images are one group: {listed(dict.fromkeys(people), 3)}.")
        return listing

    def _keep(self, paths: Iterable[Path]) -> None:
        self.places = {path: self.places[path] for path in paths}

    def _names(self, level: int) -> set[str]:
        return {place[level] for place in self.places.values() if len(place) > level}

    def _unwrap(self) -> list[str]:
        """Step into a folder that is the only one and holds others, as an unpacked archive's is."""
        wrappers: list[str] = []
        while len(tops := self._names(0)) == 1 and self._names(1) and not names_only_a_split(*tops):
            wrappers += tops
            self.places = {path: place[1:] for path, place in self.places.items()}
        return wrappers

    def _read_splits(self) -> None:
        tops, tree = self._names(0), _subfolders(self.places)
        splits = {name for name in tops if split_of(name)}
        # A class may be called "train" or "test_tube" too, but then it holds no class folders.
        nested = {name for name in splits if (name,) in tree}
        if _are_splits(tops) and not nested and self._read_classes_from_split_names(tops):
            return
        prevail = 2 * len(splits) >= len(tops) or all(map(names_only_a_split, splits))
        if _are_splits(tops) or (nested and len(splits) > 1 and _are_splits(splits) and prevail):
            self._peel_splits(0)
        elif trains := {name for name in nested if names_only_a_split(name) and split_of(name) == "train"}:
            sizes = Counter(place[0] in trains for place in self.places.values() if place)
            if 2 * sizes[False] > sizes[True]:
                raise self._doubt(
                    f"{listed(sorted(trains))} may be a split, or a class beside", tops - trains
                )
            self._peel_splits(0)
        elif _are_splits(self._names(1)) and all((name,) in tree for name in tops):
            self._peel_splits(1)

    def _read_classes_from_split_names(self, folders: set[str]) -> bool:
        """Read ``train_cats``, ``train_dogs``, ``test_cats`` and so on, if that is what they are."""
        subjects = {subject_of(name) for name in folders}
        trained = {subject_of(name) for name in folders if split_of(name) == "train"}
        if len(trained) < 2 or subjects != trained or not all(subjects):
            return False
        self.splits = {path: str(split_of(place[0])) for path, place in self.places.items() if place}
        self.places = {path: (subject_of(self.places[path][0]),) for path in self.splits}
        return True

    def _peel_splits(self, level: int) -> None:
        read = {name: split for name in sorted(self._names(level)) if (split := split_of(name))}
        self._keep(path for path, place in self.places.items() if place[level:] and place[level] in read)
        self.splits = {path: read[place[level]] for path, place in self.places.items()}
        self.places = {path: place[:level] + place[level + 1 :] for path, place in self.places.items()}
        if not self._names(0):
            self.notes.append("The split folders hold no class folders, so the images have no labels.")
        elif not all(map(names_only_a_split, read)):
            self.notes.append(f"Read {listed(f'{name} as {split}' for name, split in read.items())}.")

    def _match_classes_across_splits(self) -> None:
        """Give a class one name in every split, and drop a split that holds one folder of unknowns."""
        by_split: dict[str, set[str]] = defaultdict(set)
        for path, place in self.places.items():
            by_split[self.splits[path]].add(place[0])
        known = by_split.pop("train", set())
        for split, names in by_split.items() if known else ():
            same = {name: _namesake(name, known) for name in names}
            if not any(same.values()) and len(names) > 1:
                raise ValueError(
                    f"In {self.root}, the {split} folders ({listed(sorted(names))}) match none of the "
                    f"training classes ({listed(sorted(known))}). Name each class alike in every split."
                )
            if renamed := [
                f"{name} as {new}" for name, new in sorted(same.items()) if new not in (name, None)
            ]:
                self.notes.append(f"In the {split} split, read {listed(renamed)}.")
            is_labelled = any(same.values()) or not all(map(_UNKNOWN.fullmatch, names))
            for path in [path for path in self.places if self.splits[path] == split]:
                name, *rest = self.places[path]
                self.places[path] = (same[name] or name, *rest) if is_labelled else ()
        self._keep(path for path, place in self.places.items() if place)

    def _refuse_doubtful_classes(self) -> None:
        tops, tree = self._names(0), _subfolders(self.places)
        inner = {name: tree.get((name,), set()) for name in sorted(tops)}
        if len(tops) < 2:
            return
        if all(map(_PORTION.fullmatch, tops)):
            raise self._doubt("these folders look like portions of one set, not like classes:", tops)
        for name, names in inner.items():
            if len(tops) > 2 and not self.splits and names_only_a_split(name) and split_of(name) != "train":
                raise self._doubt(f"{name} may be a split without labels, or a class beside", tops - {name})
            if len(names & (tops - {name})) > 1:
                raise self._doubt(f"{name} is not a copy of the classes beside it, yet it too holds", names)
            if len(names) > 1 and _are_splits(names):
                raise self._doubt(f"{name} is divided into splits, unlike", tops - {name})
        # Where a folder holds images of its own, it is a class.
        holders = [name for name in inner if len(inner[name]) > 1][:100]
        own_images = {place[0] for place in self.places.values() if len(place) == 1}
        for first, second in combinations([name for name in holders if name not in own_images], 2):
            if _repeat_as_classes_would(inner[first], inner[second]):
                shared = inner[first] & inner[second]
                raise self._doubt(
                    f"{first} and {second} may be classes, but hold the same subfolders:", shared
                )

    def _doubt(self, finding: str, names: set[str]) -> ValueError:
        return ValueError(
            Message(
                f"Cannot tell which folders of {self.root} are the classes: {finding} ",
                f"{listed(sorted(names))}. Name one folder that is a class with ",
                Setting("class_folder"),
                ", or give the folder that holds just the classes, or a table of file names and labels.",
            )
        )

    def _note_empty_folders(self, image: Path) -> None:
        parent = next(folder.parent for folder in image.parents if folder.name == self.places[image][0])
        folders = {entry.name for entry in parent.iterdir() if entry.is_dir() and entry.name[0] not in "._"}
        if empty := sorted(name for name in folders - self._names(0) if not any((parent / name).iterdir())):
            self.notes.append(f"Skipped {counted(len(empty), 'folder')} without images: {listed(empty)}.")


def _subfolders(places: Places) -> dict[tuple[str, ...], set[str]]:
    """The names in each folder that holds other folders."""
    tree: dict[tuple[str, ...], set[str]] = {}
    for place in dict.fromkeys(places.values()):
        for level, name in enumerate(place):
            tree.setdefault(place[:level], set()).add(name)
    return tree


def _without_wrappers(places: Places) -> Places:
    """Remove each folder that is alone in its parent and says nothing new: ``images``, or ``train/train``."""
    tree = _subfolders(places)

    def is_wrapper(above: tuple[str, ...], name: str) -> bool:
        parent = above[-1] if above else ""
        repeats = words(name) == words(parent) or (split_of(name) and split_of(name) == split_of(parent))
        return len(tree[above]) == 1 and bool(repeats or names_only_storage(name))

    short = {
        place: tuple(name for level, name in enumerate(place) if not is_wrapper(place[:level], name))
        for place in set(places.values())
    }
    return {path: short[place] for path, place in places.items()}


def _are_splits(names: set[str]) -> bool:
    """Whether all are splits. ``negative_test`` and ``positive_test``, which name one split, are classes."""
    splits = {split_of(name) for name in names}
    plain = all(map(names_only_a_split, names))
    return bool(names) and None not in splits and (plain or ("train" in splits and len(splits) > 1))


def _namesake(name: str, known: set[str]) -> str | None:
    """The one of ``known`` that ``name`` is, allowing for ``Cats`` and ``cats_test``."""
    if name in known:
        return name
    matches = [other for other in known if subject_of(other) == subject_of(name) != ""]
    return matches[0] if len(matches) == 1 else None


def _repeat_as_classes_would(first: set[str], second: set[str]) -> bool:
    """Whether two folders' subfolders agree, other than by numbering their patients or scans from 1."""
    shared = first & second
    if all(_PERSON.fullmatch(name) or _SAMPLE.fullmatch(name) or _PORTION.fullmatch(name) for name in shared):
        return False
    if all(name.isdigit() for name in shared):
        return first == second
    return len(shared) > 1 and 2 * len(shared) > min(len(first), len(second))
