"""`load_images`: folders, lists and arrays of images as one stack of grey levels."""

import os
from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import numpy as np
from sklearn.utils import Bunch

from qiskit_autoqml.features.duplicates import duplicate_groups
from qiskit_autoqml.readers.images.arrays import allocate_images, read_archive
from qiskit_autoqml.readers.images.folders import Listing, files_under, label_by_folder
from qiskit_autoqml.readers.images.lists import list_images
from qiskit_autoqml.readers.images.pixels import (
    MAX_PIXELS,
    NotAnImageError,
    Shape,
    has_image_suffix,
    read_pixels,
    write_unit_range,
)
from qiskit_autoqml.readers.notes import counted, listed
from qiskit_autoqml.readers.tables.files import TABLE_SUFFIXES
from qiskit_autoqml.readers.tables.layout import read_table
from qiskit_autoqml.support.files import PathLike
from qiskit_autoqml.support.threads import map_threads, thread_count

DEFAULT_SIDE = 250
# Each thread holds one decoded image, so this also bounds the memory.
_MAX_THREADS = 8

Size = int | tuple[int, int] | Literal["auto"] | None


def load_images(
    path: PathLike | Sequence[PathLike],
    *,
    size: Size = "auto",
    labelled: bool = True,
    target: str | int | None = None,
    groups: str | int | None = None,
    skip_unreadable: bool = False,
    n_jobs: int | None = None,
) -> Bunch:
    """Read images as grey levels, with their labels.

    Parameters
    ----------
    path : path or list of paths
        A folder of class folders, with or without ``train``, ``val`` and ``test`` folders; a table of
        file names and labels; an ``.npz`` file; or, without labels, a folder, a file or a list of either.
    size : int, (height, width), "auto" or None
        ``"auto"`` is 250 x 250, except that smaller arrays in an ``.npz`` file keep their size.
        ``None`` resizes nothing, and needs all images to have one size.
    labelled : bool
        ``False`` reads for prediction: every image at any depth, with no labels and no duplicate check.
    target, groups : str or int, optional
        In a table of file names, the columns with the label and the group (a patient, say).
    skip_unreadable : bool
        Name damaged and multi-frame images in ``notes`` and go on, instead of raising.
    n_jobs : int, optional
        Threads; every core by default.

    Returns
    -------
    Bunch
        ``data``: float32 of shape (n, height, width) in [0, 1]. ``filenames``: shape (n,). ``target``,
        ``split`` (``"train"``, ``"val"`` or ``"test"``) and ``groups``: shape (n,), or ``None``.
        ``notes``: sentences on what was skipped and on duplicates.

    Raises
    ------
    ValueError
        If there is no image, or some cannot be read. The message names them.
    MemoryError
        If the result cannot fit.
    """
    shape = _shape(size)
    source = Path(path) if isinstance(path, str | os.PathLike) else None
    suffix = source.suffix.lower() if source is not None and source.is_file() else ""
    if labelled and suffix not in TABLE_SUFFIXES and (target is not None or groups is not None):
        raise ValueError(f"target and groups name columns in a table of file names, which {path} is not.")
    if source is not None and suffix == ".npz":
        automatic = isinstance(size, str)
        data, listing = read_archive(
            source, None if automatic else shape, DEFAULT_SIDE if automatic else None, labelled
        )
    else:
        if source is not None and suffix in TABLE_SUFFIXES:
            listing = list_images(read_table(source), target, groups, labelled)
        else:
            listing = _list_paths([source] if source else [Path(item) for item in path])  # type: ignore[union-attr]
        data = _read_files(listing, shape, skip_unreadable, min(thread_count(n_jobs), _MAX_THREADS))
        if labelled and source is not None and source.is_dir():
            notes = listing.notes
            kept, listing = label_by_folder(source, listing.paths)
            data, listing.notes = _compact(data, kept), notes + listing.notes
    filenames = np.array([str(file) for file in listing.paths])
    if labelled:
        listing.notes += _duplicate_notes(data, filenames, listing)
    return Bunch(
        data=data,
        target=listing.target,
        filenames=filenames,
        split=listing.split,
        groups=listing.groups,
        notes=listing.notes,
    )


def _shape(size: Any) -> Shape | None:
    if size is None:
        return None
    if isinstance(size, str) and size == "auto":
        return DEFAULT_SIDE, DEFAULT_SIDE
    sides: Any = size if isinstance(size, tuple | list | np.ndarray) else (size, size)
    if len(sides) != 2 or not all(isinstance(side, Integral) and int(side) > 0 for side in sides):
        raise ValueError(f"size must be a positive integer, (height, width), 'auto' or None, got {size!r}.")
    if int(sides[0]) * int(sides[1]) > MAX_PIXELS:
        raise ValueError(f"size={size!r} is over the limit of {MAX_PIXELS:,} pixels. Ask for a smaller one.")
    return int(sides[0]), int(sides[1])


def _list_paths(sources: list[Path]) -> Listing:
    paths = []
    for source in sources:
        if not source.exists():
            raise FileNotFoundError(f"There is no file or folder {source}.")
        paths += files_under(source) if source.is_dir() else [source]
    if not paths:
        raise ValueError(f"Found no images in {listed(sources) or 'an empty list'}.")
    return Listing(paths, named=not any(source.is_dir() for source in sources))


def _read_files(listing: Listing, shape: Shape | None, skip_unreadable: bool, threads: int) -> np.ndarray:
    """Read the listed files, and narrow ``listing`` to those that are images."""
    paths = listing.paths
    data = allocate_images(len(paths), shape or _first_shape(paths))

    def read(index: int) -> Exception | None:
        try:
            pixels = read_pixels(paths[index], shape)
        except (ValueError, OSError) as error:
            # A copy, because the traceback would keep the decoded image alive.
            return (NotAnImageError if isinstance(error, NotAnImageError) else ValueError)(str(error))
        if pixels.shape != data.shape[1:]:
            raise ValueError(
                f"{paths[index]} is {pixels.shape[1]} x {pixels.shape[0]} pixels, and the first image is "
                f"{data.shape[2]} x {data.shape[1]}. Give a size, so that all are resized to it."
            )
        write_unit_range(pixels, data[index])
        return None

    errors = map_threads(read, range(len(paths)), threads)
    kept, clutter, problems = [], [], []
    for index, (path, error) in enumerate(zip(paths, errors, strict=True)):
        if error is None:
            kept.append(index)
        elif isinstance(error, NotAnImageError) and not listing.named and not has_image_suffix(path.name):
            clutter.append(path)
        else:
            problems.append(f"{path}: {error}")
    if problems and not (skip_unreadable and kept):
        details = listed(problems, 20, "\n  ")
        remedy = "\nRepair or remove them, or pass skip_unreadable=True." if kept else ""
        raise ValueError(f"Cannot read {counted(len(problems), 'image')}:\n  {details}{remedy}")
    if not kept:
        raise ValueError(f"Found no images, only other files: {listed(clutter)}.")
    listing.notes += [f"Skipped {problem}." for problem in problems]
    if clutter:
        listing.notes.append(f"Skipped {counted(len(clutter), 'file')} with no image: {listed(clutter)}.")
    listing.paths = [paths[index] for index in kept]
    for name in ("target", "split", "groups"):
        if (values := getattr(listing, name)) is not None:
            setattr(listing, name, values[kept])
    return _compact(data, kept)


def _first_shape(paths: list[Path]) -> Shape:
    for path in paths:
        try:
            height, width = read_pixels(path, None).shape
        except (ValueError, OSError):
            # The full pass reports it.
            continue
        return height, width
    return 1, 1


def _compact(data: np.ndarray, kept: list[int]) -> np.ndarray:
    """``data[kept]`` for ascending ``kept``, without a second copy of the stack."""
    for position, index in enumerate(kept):
        if position != index:
            data[position] = data[index]
    return data[: len(kept)]


def _duplicate_notes(data: np.ndarray, filenames: np.ndarray, listing: Listing) -> list[str]:
    copies: dict[int, list[int]] = {}
    for index, group in enumerate(duplicate_groups(data).tolist()):
        copies.setdefault(group, []).append(index)
    sets = [members for members in copies.values() if len(members) > 1]
    if not sets:
        return []

    def examples(chosen: list[list[int]]) -> str:
        return listed((listed(filenames[members], 4, " = ") for members in chosen), 3, "; ")

    notes = [
        f"Found {counted(len(data) - len(copies), 'duplicate')} (exact or near) among {len(data):,} images, "
        f"so {len(copies):,} are distinct: {examples(sets)}."
    ]
    for values, what in ((listing.split, "across splits"), (listing.target, "with conflicting labels")):
        if values is not None and (mixed := [members for members in sets if len(set(values[members])) > 1]):
            notes.append(f"Found {counted(len(mixed), 'set')} of duplicates {what}: {examples(mixed)}.")
    return notes
