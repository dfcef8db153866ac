"""A table of image file names and labels."""

import glob
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from qiskit_autoqml.readers.images.folders import SPLITS, Listing, files_under
from qiskit_autoqml.readers.images.pixels import has_image_suffix
from qiskit_autoqml.readers.notes import counted, listed
from qiskit_autoqml.readers.tables.columns import read_groups, read_labels
from qiskit_autoqml.readers.tables.layout import Table
from qiskit_autoqml.readers.tables.values import read_text

_PROBED_ROWS = 3
_LABEL_NAME = re.compile("label|class|target", re.IGNORECASE)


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
    names = list(table.cells)[:20]
    for name in names:
        cells = _first_cells(table, name)
        if cells and all(map(has_image_suffix, cells)):
            if certain or narrow or _is_nearby(table.path.parent, cells[0]):
                return name
            return None
    for name in names if certain else names[:2]:
        cells = _first_cells(table, name)
        worded = not any(re.fullmatch(r"[-+\d.,eE]+", cell) for cell in cells)
        if (
            len(set(cells)) > 1
            and (certain or worded)
            and all(_is_nearby(table.path.parent, c) for c in cells)
        ):
            return name
    return None


def list_images(table: Table, target: Any, groups: Any, labelled: bool) -> Listing:
    """The files that ``table`` names, with their labels, splits and groups."""
    files = file_column(table, certain=True)
    if files is None:
        raise ValueError(
            f"No column of {table.path} names image files. Add one, with paths from the table's folder, "
            "or read the file as a table with load_table."
        )
    listing = Listing([], notes=table.notes, named=True)
    if labelled:
        groups = None if groups is None else table.find(groups)
        split = _split_column(table, besides=None if target is None else table.find(target))
        others = [name for name in table.cells if name not in (files, groups, split)]
        if target is None and others:
            target = next((name for name in others if _LABEL_NAME.fullmatch(name)), others[-1])
        if target is not None:
            target = table.find(target)
            listing.target = read_labels(table, target)
            if ignored := [name for name in others if name != target]:
                table.notes.append(f"The labels are in column {target!r}. Ignored: {listed(ignored)}.")
        if split is not None:
            listing.split = np.array([SPLITS[cell.lower()] for cell in read_text(table.cells[split])])
        if groups is not None:
            listing.groups = read_groups(table, groups)
    listing.paths = _locate(table, files)
    return listing


def _split_column(table: Table, besides: str | None) -> str | None:
    for name, cells in table.cells.items():
        if name != besides and all(str(cell).lower() in SPLITS for cell in read_text(cells)):
            return name
    if named := [name for name in table.cells if name.lower() == "split" and name != besides]:
        raise ValueError(f"Column {named[0]!r} of {table.path} must say train, val or test in every row.")
    return None


def _locate(table: Table, column: str) -> list[Path]:
    """Each name as a path from the table's folder, or else as the one file of that name below it."""
    folder = table.path.parent
    by_name: dict[str, list[Path]] = defaultdict(list)
    paths, problems = [], []
    # File names are used as typed: "NA" may be one, and normalising accents would name another file.
    for line, cell in zip(table.lines, table.cells[column], strict=True):
        name = Path(str(cell).strip().replace("\\", "/"))
        if (folder / name).is_file():
            paths.append(folder / name)
            continue
        if not by_name:
            for path in files_under(folder):
                by_name[path.name].append(path)
                if has_image_suffix(path.name):
                    by_name[path.stem].append(path)
        found = by_name[name.name]
        if not name.is_absolute():
            found = [
                path
                for path in found
                if path.parent.parts[::-1][: len(name.parent.parts)] == name.parent.parts[::-1]
            ]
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
