"""A table of image file names and labels."""

import glob
import re
from collections import defaultdict
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from qiskit_autoqml.readers.images.listing import Listing, files_under
from qiskit_autoqml.readers.images.masks import find_masks, names_a_mask
from qiskit_autoqml.readers.images.names import names_only_a_split, split_of, words
from qiskit_autoqml.readers.images.pixels import has_image_suffix
from qiskit_autoqml.readers.tables.columns import read_groups, read_labels
from qiskit_autoqml.readers.tables.ids import named_ids, shared_ids
from qiskit_autoqml.readers.tables.table import Table
from qiskit_autoqml.readers.tables.values import read_text
from qiskit_autoqml.support.messages import counted, listed

_PROBED_ROWS = 3
_LABEL_WORDS = {"label", "class", "target"}
_IMAGE_WORDS = {"image", "img", "file", "filename", "photo", "picture", "scan"}


def _first_cells(table: Table, name: str) -> list[str]:
    return [cell.replace("\\", "/") for cell in read_text(table.cells[name][:_PROBED_ROWS]) if cell == cell]


def _is_nearby(folder: Path, name: str) -> bool:
    """Whether ``name`` is an image in ``folder`` or just below it; its extension may be left out."""
    if not name.strip("./") or len(name) > 250 or not name.isprintable():
        return False
    if has_image_suffix(name):
        patterns = [name, f"*/{Path(name).name}", f"*/*/{Path(name).name}"]
    else:
        patterns = [f"{name}.*", f"*/{name}.*"]
    # Only the stars added here are wildcards.
    escaped = [glob.escape(pattern).replace("[*]", "*") for pattern in patterns]
    return any(has_image_suffix(hit) for pattern in escaped for hit in glob.iglob(pattern, root_dir=folder))


def file_column(table: Table, *, certain: bool) -> str | None:
    """The column that names image files. ``certain`` says that the table is known to be such a list."""
    # Beside measurements, file names are only ids unless the files are there.
    narrow = len(table.cells) <= 4
    # A column of masks is the last resort.
    names = sorted(list(table.cells)[:20], key=lambda name: _lists_masks(table, name))
    for name in names:
        cells = _first_cells(table, name)
        if cells and all(map(has_image_suffix, cells)):
            if certain or narrow or _is_nearby(table.path.parent, cells[0]):
                return name
            return None
    for name in names if certain else names[:2]:
        cells = _first_cells(table, name)
        worded = not any(re.fullmatch(r"[-+\d.,eE]+", cell) for cell in cells)
        if len(set(cells)) > 1 and worded and all(_is_nearby(table.path.parent, c) for c in cells):
            return name
    if certain or narrow:
        return next((name for name in names if _numbers_images(table, name, certain)), None)
    return None


def _lists_masks(table: Table, name: str) -> bool:
    cells = _first_cells(table, name)
    return all(map(has_image_suffix, cells)) and any(map(names_a_mask, [name, *cells]))


def _number_in(path: Path) -> int | None:
    """7 for ``007.png`` or ``img_7.png``."""
    numbers = re.findall("[0-9]+", path.stem)
    return int(numbers[0]) if len(numbers) == 1 and has_image_suffix(path.name) else None


def _numbers_images(table: Table, name: str, certain: bool) -> bool:
    """Whether a column of ids numbers the images near the table, and not merely its rows."""
    says_image = not _IMAGE_WORDS.isdisjoint(words(name))
    if not (certain or says_image or name == next(iter(table.cells))):
        return False
    if not all(re.fullmatch("[0-9]+", cell) for cell in _first_cells(table, name)):
        return False
    # Measurements make it a table of data, whatever lies beside it.
    middle = [cell for other in list(table.cells)[:-1] for cell in _first_cells(table, other)]
    if not certain and any(re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in middle):
        return False
    cells = read_text(table.cells[name])
    ids = {int(cell) for cell in cells if re.fullmatch("[0-9]+", str(cell))}
    if len(ids) < 0.9 * len(cells):
        return False
    # The table may lie in a home folder, which is not worth searching whole.
    nearby = (table.path.parent.glob(pattern) for pattern in ("*", "*/*", "*/*/*"))
    files = files_under(table.path.parent) if certain else islice(chain(*nearby), 4 * len(ids) + 10_000)
    numbers = set(map(_number_in, files)) - {None}
    # With `image_id` and a label only, ids that match nothing are an error that names them.
    only_labels = says_image and len(table.cells) == 2 and bool(numbers)
    return only_labels or len(ids & numbers) > (0.5 if certain else 0.9) * len(ids)


def list_images(table: Table, target: Any, groups: Any, labelled: bool) -> Listing:
    """The files that ``table`` names, with their labels, splits and groups."""
    files = file_column(table, certain=True)
    if files is None:
        raise ValueError(
            f"No column of {table.path} names image files. Add one, with paths from the table's folder."
        )
    listing = Listing([], notes=table.notes)
    if labelled:
        by_ids, groups = groups is None, None if groups is None or groups is False else table.find(groups)
        split = _split_column(table, besides=None if target is None else table.find(target))
        others = [name for name in table.cells if name not in (files, groups, split)]
        if target is None:
            listing.target = _one_hot_labels(table, others)
        if target is None and listing.target is None:
            target = _label_column(table, others)
        if target is not None:
            target = table.find(target)
            listing.target = read_labels(table, target)
            if ignored := [name for name in others if name != target]:
                table.notes.append(f"The labels are in column {target!r}. Ignored: {listed(ignored)}.")
        if split is not None:
            listing.split = np.array([split_of(cell) for cell in read_text(table.cells[split])])
        if groups is not None:
            listing.groups = read_groups(table, groups)
        elif by_ids and listing.target is not None:
            codes = np.unique(listing.target, return_inverse=True)[1]
            ids = named_ids(table, [name for name in others if name != target], codes)
            listing.groups = shared_ids(table, ids, codes)[0]
    listing.paths = _locate(table, files)
    return listing


def _label_column(table: Table, names: list[str]) -> str | None:
    """The column that is called a label, else one whose name says so among other words, else the last."""
    names = [name for name in names if not any(map(has_image_suffix, _first_cells(table, name)))]
    exact = [name for name in names if name.lower() in _LABEL_WORDS]
    worded = [name for name in names if not _LABEL_WORDS.isdisjoint(words(name))]
    return next(iter(exact + worded[::-1] + names[::-1]), None)


def _one_hot_labels(table: Table, names: list[str]) -> np.ndarray | None:
    """The name of each row's column with a 1, if ``names`` are one column for each class."""
    if len(names) < 2 or any(name.lower() in _LABEL_WORDS for name in names):
        return None
    cells = np.column_stack([read_text(table.cells[name]) for name in names]).astype(str)
    ones = np.isin(cells, ["1", "1.0"])
    if not (ones | np.isin(cells, ["0", "0.0"])).all() or (ones.sum(axis=1) != 1).any():
        return None
    table.notes.append(f"Each of these columns marks a class: {listed(names)}.")
    return np.array(names)[ones.argmax(axis=1)]


def _split_column(table: Table, besides: str | None) -> str | None:
    for name, cells in table.cells.items():
        if name != besides and all(names_only_a_split(str(cell)) for cell in read_text(cells)):
            return name
    if named := [name for name in table.cells if name.lower() == "split" and name != besides]:
        raise ValueError(f"Column {named[0]!r} of {table.path} must say train, val or test in every row.")
    return None


def _index(folder: Path) -> dict[str | int | None, list[Path]]:
    """The files below ``folder`` by name, and the images also by stem and by number."""
    by_name: dict[str | int | None, list[Path]] = defaultdict(list)
    for path in files_under(folder):
        for key in (path.name, path.stem, _number_in(path)) if has_image_suffix(path.name) else [path.name]:
            by_name[key].append(path)
    return by_name


def _locate(table: Table, column: str) -> list[Path]:
    """Each name as a path from the table's folder, or else as the one file of that name below it."""
    folder = table.path.parent
    by_name: dict[str | int | None, list[Path]] = {}
    paths, problems, masks = [], [], None
    # File names are used as typed: "NA" may be one, and normalising accents would name another file.
    for line, cell in zip(
        table.lines, table.cells[column].cast("string").fill_null("").to_pylist(), strict=True
    ):
        name = Path(cell.strip().replace("\\", "/"))
        if (folder / name).is_file():
            paths.append(folder / name)
            continue
        if not by_name:
            by_name = _index(folder)
        found = by_name[name.name] or (by_name[int(name.name)] if name.name.isdecimal() else [])
        if len(name.parts) > 1 and not name.is_absolute():
            # The file's folders must end with those that the name gives.
            found = [path for path in found if path.parts[-len(name.parts) : -1] == name.parts[:-1]]
        if len(found) > 1:
            if masks is None:
                masks = find_masks(
                    folder, [path for path in files_under(folder) if has_image_suffix(path.name)]
                )
            found = [path for path in found if path not in masks] or found
        if len(found) == 1:
            paths.append(found[0])
        else:
            problems.append(
                f"{cell!r} (line {line}) " + (f"matches {len(found)} files" if found else "is not there")
            )
    if problems:
        raise FileNotFoundError(
            f"{table.path} names {counted(len(problems), 'image')} that cannot be found: {listed(problems)}. "
            f"Give each one's path from {folder.resolve()}."
        )
    return paths
