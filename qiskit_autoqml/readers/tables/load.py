"""`load_table`: a CSV, TSV, xlsx or Parquet file as features and a target."""

from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from qiskit_autoqml.readers.notes import counted, listed
from qiskit_autoqml.readers.tables.columns import (
    FEATURE_KINDS,
    note_spellings,
    read_column,
    read_groups,
    read_labels,
)
from qiskit_autoqml.readers.tables.ids import identifier_reason
from qiskit_autoqml.readers.tables.layout import Table, is_positional, positional_name, read_table
from qiskit_autoqml.readers.tables.values import MISSING, read_text
from qiskit_autoqml.support.files import PathLike

Column = str | int
Columns = Column | Iterable[Column]


def load_table(
    path: PathLike,
    target: Column | None = None,
    *,
    groups: Column | None = None,
    keep: Columns = (),
    drop: Columns = (),
    text: Columns = (),
    columns: Iterable[str] | Mapping[str, str] | None = None,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    missing: str | Iterable[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
) -> Bunch:
    """Read a table as people save it.

    Parameters
    ----------
    path : path
        A CSV, TSV or other delimited text file, an xlsx workbook or a Parquet file.
    target : str or int, optional
        The label column, by name or by position from 0; the last one by default. Rows without a label are
        left out. Without a header, the columns are called ``column_1``, ``column_2`` and so on.
    groups : str or int, optional
        A column whose equal values (a patient, say) must stay on one side of every split.
    keep, drop, text : column or list of columns
        Columns to use although they look like ids, to leave out, and to read as text.
    columns : list of str, or dict, optional
        Read for prediction: exactly these features, in this order, and every row. Give the model's feature
        names or, better, the ``columns`` of the training table, which also fix each one's kind and place.
    header, separator, decimal, day_first, encoding, sheet : optional
        What is otherwise worked out from the file.
    missing : str or list of str
        Further cell texts that mean "no value", such as ``"-999"``.

    Returns
    -------
    Bunch
        ``data``: a DataFrame of float, text and datetime columns. ``target`` and ``groups``: arrays, or
        ``None``. ``target_name``. ``columns``: a dict from each of the file's columns to ``"number"``,
        ``"text"``, ``"date"``, ``"date_dmy"``, ``"date_mdy"``, ``"target"`` or ``"ignored"``.
        ``notes``: sentences on what was left out or assumed.

    Raises
    ------
    ValueError
        If the file is ambiguous or faulty. The message names the line or column, and the remedy.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "plants.csv")
    ...     _ = file.write_text("id;height;kind\\n1;1,5;fern\\n2;?;moss\\n3;0,25;moss\\n")
    ...     table = load_table(file)
    >>> table.data["height"].tolist(), table.target.tolist()
    ([1.5, nan, 0.25], ['fern', 'moss', 'moss'])
    >>> table.notes[-1]
    "Left out column 'id': its name marks it as an id. To use it, name it in keep."
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', got {decimal!r}.")
    wanted: dict[str, str | None] | None = None
    if columns is not None:
        wanted = dict(columns) if isinstance(columns, Mapping) else dict.fromkeys(map(str, _several(columns)))
    table = read_table(
        Path(path),
        expected=wanted or ([target] if isinstance(target, str) else []),
        header=header,
        separator=separator,
        encoding=encoding,
        sheet=sheet,
    )
    table.decimal, table.day_first = decimal or table.decimal, day_first
    if extra := {str(word) for word in _several(missing)}:
        table.missing = MISSING | extra
    if wanted is not None:
        return _for_prediction(table, wanted | dict.fromkeys(_several(text), "text"))
    kept, dropped, texts = ({table.find(name) for name in _several(names)} for names in (keep, drop, text))
    return _for_fitting(table, target, None if groups is None else table.find(groups), kept, dropped, texts)


def _several(items: Any) -> list[Any]:
    return (
        []
        if items is None
        else list(items)
        if isinstance(items, Iterable) and not isinstance(items, str)
        else [items]
    )


def _for_fitting(
    table: Table, target: Column | None, groups: str | None, keep: set[str], drop: set[str], text: set[str]
) -> Bunch:
    candidates = [name for name in table.cells if name != groups and name not in drop]
    if len(candidates) < 2:
        raise ValueError(
            f"{table.path} needs a target and at least one other column, but has only: "
            f"{listed(candidates) or 'none'}. Check the separator."
        )
    target_name = _default_target(table, candidates[-1]) if target is None else table.find(target)
    labels = read_labels(table, target_name, as_text=target_name in text)
    codes = pd.factorize(labels)[0]
    kinds = dict.fromkeys(table.cells, "ignored") | {target_name: "target"}
    first = next(iter(table.cells))
    features = {}
    for name in candidates:
        if name == target_name:
            continue
        values, kind = _read_feature(table, name, codes, name == first, name in keep, name in text)
        if values is not None:
            features[name], kinds[name] = values, kind
    if not features:
        raise ValueError(f"{table.path} has no column to learn from. {' '.join(table.notes)}")
    return Bunch(
        data=pd.DataFrame(features),
        target=labels,
        target_name=target_name,
        groups=None if groups is None else read_groups(table, groups),
        columns=kinds,
        notes=table.notes,
    )


def _default_target(table: Table, name: str) -> str:
    if pd.isna(read_text(table.cells[name], table.missing)).mean() > 0.5:
        raise ValueError(
            f"The last column of {table.path}, {name!r}, is mostly empty, so it is hardly the target. "
            f"Name the target among: {listed(table.cells, 30)}."
        )
    table.notes.append(f"The target is the last column, {name!r}.")
    return name


def _read_feature(
    table: Table, name: str, labels: np.ndarray, is_first: bool, keep: bool, as_text: bool
) -> tuple[np.ndarray | None, str]:
    """A column's values and kind. The values are ``None`` if it is left out."""
    values, kind = read_column(table, name, "text" if as_text else None)
    if not keep:
        reason = "it is empty" if pd.isna(values).all() else identifier_reason(name, values, labels, is_first)
        if reason is not None:
            table.notes.append(f"Left out column {name!r}: {reason}. To use it, name it in keep.")
            return None, kind
    if kind == "text":
        note_spellings(table, name, values)
    if len(labels) >= 10 * (labels.max() + 1) > 10 and np.array_equal(pd.factorize(values)[0], labels):
        table.notes.append(
            f"Column {name!r} gives the label away. If it restates the label, name it in drop."
        )
    return values, kind


def _for_prediction(table: Table, wanted: dict[str, str | None]) -> Bunch:
    if unknown := set(wanted.values()) - {None, "target", "ignored", *FEATURE_KINDS}:
        raise ValueError(f"A column's kind must be one of {FEATURE_KINDS}, got {listed(unknown)}.")
    features = [name for name, kind in wanted.items() if kind not in ("target", "ignored")]
    sources = (
        {name: table.match(name) for name in features} if table.has_header else _by_position(table, wanted)
    )
    if absent := [name for name in features if sources[name] is None]:
        raise ValueError(
            f"{table.path} lacks {counted(len(absent), 'column')} that the model needs: "
            f"{listed(map(repr, absent), 10)}. It has: {listed(table.cells, 30)}."
        )
    values = {name: read_column(table, str(sources[name]), wanted[name]) for name in features}
    return Bunch(
        data=pd.DataFrame({name: column for name, (column, _) in values.items()}),
        target=None,
        target_name=None,
        groups=None,
        columns={name: kind for name, (_, kind) in values.items()},
        notes=table.notes,
    )


def _by_position(table: Table, wanted: dict[str, str | None]) -> dict[str, str | None]:
    """Match a file without a header: laid out like the training file, less its target, or features only."""
    features = [name for name, kind in wanted.items() if kind not in ("target", "ignored")]
    layouts = [list(wanted), [name for name, kind in wanted.items() if kind != "target"], features]
    if "target" not in wanted.values() and all(map(is_positional, wanted)):
        # The names alone give the places, with any target after the last feature.
        places = max(int(name.removeprefix("column_")) for name in wanted)
        layouts += [[positional_name(place) for place in range(width)] for width in (places, places + 1)]
    widths = (len(table.cells) + table.blank_tail, len(table.cells))
    for width, layout in product(widths, layouts):
        if len(layout) == width:
            for place in range(len(table.cells), width):
                table.cells[positional_name(place)] = np.full(len(table.lines), "", dtype=object)
            sources: dict[str, str | None] = dict(zip(layout, table.cells, strict=True))
            if any(sources[name] != name for name in features):
                table.notes.append(f"Took the columns to be, in order: {listed(layout, 10)}.")
            return sources
    raise ValueError(
        f"{table.path} has no header and {counted(len(table.cells), 'column')}, but the model needs "
        f"{len(features)}: {listed(features, 30)}. Give exactly those, or add a header with their names."
    )
