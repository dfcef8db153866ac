"""`load_images`: folders, lists and arrays of images as one stack."""

import os
from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import numpy as np
from sklearn.utils import Bunch

from qiskit_autoqml.features.duplicates import duplicate_groups
from qiskit_autoqml.readers.images.arrays import allocate_images, read_archive
from qiskit_autoqml.readers.images.colour_check import Colour, choose_colour
from qiskit_autoqml.readers.images.folders import label_by_folder
from qiskit_autoqml.readers.images.listing import Listing, list_paths
from qiskit_autoqml.readers.images.lists import list_images
from qiskit_autoqml.readers.images.pixels import MAX_PIXELS, Shape, read_pixels, write_unit_range
from qiskit_autoqml.readers.tables.files import TABLE_SUFFIXES
from qiskit_autoqml.readers.tables.layout import read_table
from qiskit_autoqml.support.files import PathLike
from qiskit_autoqml.support.messages import Message, Setting, counted, listed
from qiskit_autoqml.support.threads import map_threads, thread_count

DEFAULT_SIDE = 250
# Each thread holds one decoded image, so this also bounds the memory.
_MAX_THREADS = 8
_THUMBNAIL = (64, 64)

Size = int | tuple[int, ...] | Literal["auto"] | None


def load_images(
    path: PathLike | Sequence[PathLike],
    *,
    size: Size = "auto",
    colour: Colour | None = None,
    labelled: bool = True,
    target: str | int | None = None,
    groups: str | int | None = None,
    class_folder: str | None = None,
    encoding: str | None = None,
    skip_unreadable: bool = False,
    n_jobs: int | None = None,
) -> Bunch:
    """Read images, with their labels.

    Parameters
    ----------
    path : path or list of paths
        A folder of class folders, with or without ``train``, ``val`` and ``test`` folders; a table of
        file names and labels; an ``.npz`` file; or, without labels, a folder, a file or a list of either.
    size : int, (height, width), "auto" or None
        ``"auto"`` is 250 x 250, except that smaller arrays in an ``.npz`` file keep their size.
        ``None`` resizes nothing, and needs all images to have one size. A colour model's ``image_size_``,
        (height, width, 3), also asks for colour.
    colour : bool or "auto", optional
        ``"auto"`` keeps colour if the images have it. The default reads grey, and notes if colour is lost.
    labelled : bool
        ``False`` reads for prediction: every image at any depth, with no labels and no duplicate check.
    target, groups : str or int, optional
        In a table of file names, the columns with the label and the group (a patient, say).
    class_folder : str, optional
        The name of one folder that is a class, for folders whose layout leaves that in doubt.
    encoding : str, optional
        Of a table of file names. Needed unless its text is Unicode.
    skip_unreadable : bool
        Name damaged and multi-frame images in ``notes`` and go on, instead of raising.
    n_jobs : int, optional
        Threads; every core by default.

    Returns
    -------
    Bunch
        ``data``: float32 in [0, 1], of shape (n, height, width) or in colour (n, height, width, 3).
        ``filenames``: shape (n,). ``target``, ``split`` (``"train"``, ``"val"`` or ``"test"``) and
        ``groups``: shape (n,), or ``None``. ``notes``: sentences on what was skipped and on duplicates.

    Raises
    ------
    ValueError
        If there is no image, some cannot be read, or the classes are in doubt. The message names them.
    MemoryError
        If the result cannot fit.
    """
    shape, colour = size_as_shape(size, colour)
    has_groups = groups is not None and groups is not False
    if labelled and _suffix(path) not in TABLE_SUFFIXES and (target is not None or has_groups):
        rest = f" name columns in a table of file names, which {path} is not."
        raise ValueError(Message(Setting("target"), " and ", Setting("groups"), rest))
    if is_archive(path):
        shape, longest_side = (None, DEFAULT_SIDE) if isinstance(size, str) else (shape, None)
        data, listing = read_archive(Path(path), shape, longest_side, colour, labelled)  # type: ignore[arg-type]
    else:
        listing = list_source(path, labelled, target, groups, class_folder, encoding)
        data = read_files(listing, shape, colour, skip_unreadable, n_jobs)
    if groups is False:
        listing.groups = None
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


def size_as_shape(size: Any, colour: Any) -> tuple[Shape | None, Any]:
    """The height and width that ``size`` asks for, and ``colour`` as ``size`` may imply it."""
    if colour not in (None, True, False, "auto"):
        raise ValueError(Message(Setting("colour"), f" must be True, False or 'auto', got {colour!r}."))
    if size is None:
        return None, colour
    if isinstance(size, str) and size == "auto":
        return (DEFAULT_SIDE, DEFAULT_SIDE), colour
    sides: Any = tuple(size) if isinstance(size, tuple | list | np.ndarray) else (size, size)
    if sides[2:] == (3,):
        sides, colour = sides[:2], True
    if len(sides) != 2 or not all(isinstance(side, Integral) and int(side) > 0 for side in sides):
        rest = f" must be a positive integer, (height, width), 'auto' or None, got {size!r}."
        raise ValueError(Message(Setting("size"), rest))
    if int(sides[0]) * int(sides[1]) > MAX_PIXELS:
        rest = f" is over the limit of {MAX_PIXELS:,} pixels. Ask for a smaller one."
        raise ValueError(Message(Setting("size", size), rest))
    return (int(sides[0]), int(sides[1])), colour


def _suffix(path: Any) -> str:
    return Path(path).suffix.lower() if isinstance(path, str | os.PathLike) and Path(path).is_file() else ""


def is_archive(path: Any) -> bool:
    return _suffix(path) == ".npz"


def list_source(
    path: Any,
    labelled: bool,
    target: Any = None,
    groups: Any = None,
    class_folder: str | None = None,
    encoding: str | None = None,
) -> Listing:
    """The images that a table, a folder, a file or a list of folders and files stands for."""
    if _suffix(path) in TABLE_SUFFIXES:
        return list_images(read_table(path, encoding=encoding), target, groups, labelled)
    if not isinstance(path, str | os.PathLike):
        return list_paths([Path(item) for item in path])
    found = list_paths([Path(path)])
    return label_by_folder(Path(path), found, class_folder) if labelled and Path(path).is_dir() else found


def read_files(
    listing: Listing, shape: Shape | None, colour: Colour | None, skip_unreadable: bool, n_jobs: int | None
) -> np.ndarray:
    """Read the listed files, and narrow ``listing`` to those that could be read."""
    paths = listing.paths
    in_colour = choose_colour(
        colour, lambda k: _thumbnail(paths[k]), len(paths), listing.target, listing.notes
    )
    data = allocate_images(len(paths), shape or _first_shape(paths), in_colour)

    def read(index: int) -> str | None:
        try:
            pixels = read_pixels(paths[index], shape, in_colour)
        except (ValueError, OSError) as error:
            return f"{paths[index]}: {error}"
        if pixels.shape != data.shape[1:]:
            raise ValueError(
                f"{paths[index]} is {pixels.shape[1]} x {pixels.shape[0]} pixels, and the first image is "
                f"{data.shape[2]} x {data.shape[1]}. Give a size, so that all are resized to it."
            )
        write_unit_range(pixels, data[index])
        return None

    outcomes = map_threads(read, range(len(paths)), min(thread_count(n_jobs), _MAX_THREADS))
    kept = [index for index, problem in enumerate(outcomes) if problem is None]
    problems = [problem for problem in outcomes if problem is not None]
    if problems and not (skip_unreadable and kept):
        details = listed(problems, 20, "\n  ")
        remedy: Any = (
            ("\nRepair or remove them, or pass ", Setting("skip_unreadable", True), ".") if kept else ()
        )
        raise ValueError(Message(f"Cannot read {counted(len(problems), 'image')}:\n  {details}", *remedy))
    listing.notes += [f"Skipped {problem}." for problem in problems]
    listing.keep(kept)
    return _compact(data, kept)


def _thumbnail(path: Path) -> np.ndarray | None:
    try:
        pixels = read_pixels(path, _THUMBNAIL, colour=True)
    except (ValueError, OSError):
        # The full pass reports it.
        return None
    return pixels / 255 if pixels.dtype == np.uint8 else pixels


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
