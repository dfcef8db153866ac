"""Which of a table's first rows are titles, the header, and units."""

import numpy as np
import pyarrow as pa

from qiskit_autoqml.readers.images.pixels import has_image_suffix
from qiskit_autoqml.readers.tables.table import is_positional, name_key
from qiskit_autoqml.readers.tables.values import DATE, is_gap, is_number, matches, read_numbers


def is_value(texts: list[str]) -> np.ndarray:
    """Whether each cell is a number, a date or an image's file name, none of which is a usual heading."""
    cells = pa.array(texts, pa.string())
    return is_number(cells) | matches(cells, DATE) | np.fromiter(map(has_image_suffix, texts), bool)


def find_header(rows: list[list[str]], expected: list[str], header: bool | None) -> tuple[int | None, int]:
    """The header's row, if there is one, and the first row of data. ``expected`` names mark the header."""
    lengths, half = np.array(list(map(len, rows))), len(rows) // 2
    cells = np.array([row + [""] * (lengths.max() - len(row)) for row in rows], dtype=object)
    values = is_value(cells.ravel().tolist()).reshape(cells.shape)
    words = ~values & ~is_gap(pa.array(cells.ravel())).reshape(cells.shape)
    # In a column of values, a word cannot be data.
    valued = values[half:].sum(axis=0) > words[half:].sum(axis=0)
    captions, data, filled = (mask.sum(axis=1) for mask in (words & valued, values & valued, cells != ""))

    # A title has fewer cells than the rows of data, begins with a word, and is not a row with gaps.
    usual = np.median(filled[half:])
    is_short = lengths < min(lengths[half : half + 3].min() - 1, usual)
    is_title = (filled < usual) & ((2 * filled <= usual) | (filled == 1) | is_short)
    is_title &= ~values[np.arange(len(rows)), (cells != "").argmax(axis=1)]
    is_title &= ~((filled > 2) & (data > 0) & (lengths == lengths.max()))
    top = int(np.argmin([*is_title[:-1], False]))
    if header is False:
        return None, top

    # One odd word in a full row, or in a short file, is more likely data than a unit.
    is_units = (len(rows) > 5) & (data == 0) & ((captions > 1) | (captions == filled))
    start = top + int(captions[top] > data[top])
    start += int(np.argmin([*is_units[start : min(len(rows) - 1, top + 8)], False]))
    keys = set(map(name_key, expected))
    hits = [
        (len(keys.intersection(map(name_key, rows[k]))), filled[k])
        for k in range(len(rows))[: max(start, top + 3)]
    ]
    if max(hits)[0] > 0 and (hits[top][0] == len(keys) or not is_value(expected).all()):
        heading = hits.index(max(hits))
    elif start > top:
        # Rows of group names and of units repeat themselves or have gaps.
        heading = max(range(top, start), key=lambda index: len(set(rows[index]) - {""}))
    elif header or (
        not (expected and all(map(is_positional, expected)))
        and _are_names(cells[top], cells[top + 1 :], words[top], valued)
    ):
        heading = top
    else:
        return None, top
    return heading, max(start, heading + 1)


def _are_names(row: np.ndarray, below: np.ndarray, is_word: np.ndarray, valued: np.ndarray) -> bool:
    """Whether ``row`` is a header, although it has no words over most columns of values."""
    worded = np.flatnonzero(is_word & ~valued)
    recurring = sum(row[k] in below[:, k] for k in worded)
    if not valued.any():
        return 2 * recurring < len(worded) and len(set(row[worded])) == len(worded)
    numbers = read_numbers(pa.array(row[valued & ~is_word], pa.string()), ".")
    steps = np.diff(numbers := numbers[~np.isnan(numbers)])
    if recurring or len(set(numbers)) < len(numbers):
        return False
    if (is_word & valued).any():
        # A word among years or wavelengths is a name; among other numbers it is a slip in the data.
        return bool((steps > 0).all())
    if len(steps) and (steps == 1).all() and len(below):
        # Numbered columns, unless the data counts up too. A short run needs more evidence.
        following = read_numbers(pa.array(below[0, valued], pa.string()), ".")
        evidence = len(steps) + (numbers[0] == 0) + 2 * (numbers[0] <= 1 and (following % 1 > 0).any())
        if evidence > 3 and (np.diff(following) != 1).any():
            return True
    # Words that are none of the few categories below them, beside years, wavelengths or sample numbers.
    foreign = sum(0 < 4 * len(set(below[:, k])) <= len(below) for k in worded)
    return len(numbers) > 1 and foreign >= (1 if len(steps) > 1 and (steps > 0).all() else 2)
