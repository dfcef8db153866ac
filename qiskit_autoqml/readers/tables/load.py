"""`load_table`: a table file as features and a target."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils import Bunch

from qiskit_autoqml.features.table_groups import attach_groups
from qiskit_autoqml.readers.tables import columns as typed
from qiskit_autoqml.readers.tables.ids import identifier_reason, named_ids, shared_ids
from qiskit_autoqml.readers.tables.layout import read_table
from qiskit_autoqml.readers.tables.table import Table, is_positional
from qiskit_autoqml.readers.tables.target import default_target
from qiskit_autoqml.readers.tables.values import read_categories
from qiskit_autoqml.support.files import PathLike
from qiskit_autoqml.support.messages import Message, Setting, counted, listed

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
    labelled: bool = False,
    header: bool | None = None,
    separator: str | None = None,
    quote: str | None = None,
    decimal: str | None = None,
    usual_decimal: str | None = None,
    day_first: bool | None = None,
    missing: str | Iterable[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
) -> Bunch:
    """Read a table as people save it.

    Parameters
    ----------
    path : path
        A CSV, TSV or other delimited text file, or an xlsx, Parquet, ARFF, KEEL or libsvm file.
    target : str or int, optional
        The label column, by name or by position from 0. By default it is the one that the file declares or
        calls ``target`` or ``label``, or else the last. Rows without a label are left out.
    groups : str, int or False, optional
        A column whose equal values (a patient, say) must stay on one side of every split. By default it is
        any id that repeats; ``False`` means none. ``data`` carries the groups to ``fit`` and ``evaluate``.
    keep, drop, text : column or list of columns
        Columns to use although they look like ids, to leave out, and to read as text.
    columns : list of str, or dict, optional
        Read for prediction: exactly these features, in this order, and every row. Give the model's feature
        names or, better, the ``columns`` of the training table, which also fix each one's kind and place.
    labelled : bool
        With ``columns``, read the target too, to score a model.
    header, separator, quote, decimal, day_first, sheet : optional
        What is otherwise worked out from the file.
    usual_decimal : {".", ","}, optional
        The decimal mark to assume if the file does not show its own.
    encoding : str, optional
        Needed unless the text is Unicode.
    missing : str or list of str
        Further cell texts that mean "no value", such as ``"-999"``.

    Returns
    -------
    Bunch
        ``data``: a DataFrame of float, text and datetime columns. ``target`` and ``groups``: arrays, or
        ``None``. ``target_name`` and ``group_names``. ``columns``: a dict from each of the file's columns to
        ``"number"``, ``"text"``, ``"date"``, ``"date_dmy"``, ``"date_mdy"``, ``"target"`` or ``"ignored"``;
        or to ``"number_point"`` or ``"number_comma"`` if its decimal mark is not the file's.
        ``options``: keywords that read a new file in the same way. ``empty``: a mask of the empty rows,
        which only reading for prediction keeps. ``notes``: sentences on what was left out or assumed.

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
    if not {decimal, usual_decimal} <= {None, ".", ","}:
        raise ValueError(f"A decimal mark must be '.' or ',', got {decimal or usual_decimal!r}.")
    wanted = dict(columns) if isinstance(columns, Mapping) else dict.fromkeys(map(str, _several(columns)))
    options: dict[str, Any] = {
        "header": header,
        "separator": separator,
        "quote": quote,
        "encoding": encoding,
        "sheet": sheet,
    }
    expected = wanted or ([target] if isinstance(target, str) else [])
    table = read_table(path, expected=expected, every_row=bool(wanted) and not labelled, **options)
    shown, missing = typed.shown_decimal(table), list(map(str, _several(missing)))
    table.decimal = decimal or shown or ("." if table.is_typed else usual_decimal)
    table.day_first, table.missing = day_first, table.missing.union(missing)
    if usual_decimal not in (None, table.decimal) and not (decimal or table.is_typed):
        table.notes.append(f"This file's decimal mark is {shown!r}, unlike the training file's.")
    if columns is not None:
        result = _for_model(table, wanted | dict.fromkeys(_several(text), "text"), labelled, target)
    else:
        result = _for_fitting(
            table, target, groups, *(set(map(table.find, _several(c))) for c in (keep, drop, text))
        )
    # Another file may show its own decimal mark, unless this one's was overruled.
    options |= {"decimal": decimal if shown not in (None, decimal) else None, "day_first": day_first}
    options |= {"usual_decimal": decimal if table.is_typed else table.decimal, "missing": missing or None}
    options = {name: value for name, value in options.items() if value is not None}
    return Bunch(**result, options=options, empty=np.isin(table.lines, table.empty_lines), notes=table.notes)


def _several(items: Any) -> list[Any]:
    return [] if items is None else list(items) if pd.api.types.is_list_like(items) else [items]


def _frame(features: dict[str, Any]) -> pd.DataFrame:
    texts = {
        n: v.categories.array.take(v.codes, allow_fill=True)
        for n, v in features.items()
        if isinstance(v, pd.Categorical)
    }
    return pd.DataFrame(features | texts, copy=False)


def _for_fitting(
    table: Table, target: Column | None, group: Column | None, keep: set[str], drop: set[str], text: set[str]
) -> dict[str, Any]:
    group_names = [] if group is None or group is False else [table.find(group)]
    names = [name for name in table.cells if name not in drop and name not in group_names]
    if len(names) < 2:
        found = listed(names) or "none"
        raise ValueError(
            f"{table.path} needs a target and another column, but has only: {found}. Check the separator."
        )
    if table.has_header and sum(map(str.isdigit, names)) > 1 and names[-1].rpartition(".")[0] in names:
        table.notes.append(
            "The numbered headings suggest that samples are columns. If so, transpose the table."
        )
    target_name = default_target(table, names) if target is None else table.find(target)
    labels = typed.read_labels(table, target_name, as_text=target_name in text)
    # NumPy's strings are slow to factorise, and Arrow's quick.
    quick = read_categories(table.cells[target_name]) if labels.dtype.kind == "U" else labels
    codes = pd.factorize(quick, use_na_sentinel=False)[0]
    kinds, first = dict.fromkeys(table.cells, "ignored") | {target_name: "target"}, next(iter(table.cells))
    features, ids = {}, named_ids(table, [name for name in table.cells if name in drop], codes)
    for name in (name for name in names if name != target_name):
        declared = table.declared.get(name)
        if declared == "target":
            table.notes.append(f"Left out column {name!r}: the file declares it an output.")
            continue
        values, kind = typed.read_column(table, name, "text" if name in text else declared)
        if name not in keep:
            is_empty = pd.isna(values).all()
            if reason := "it is empty" if is_empty else identifier_reason(name, values, codes, name == first):
                advice = "To use it, name it in ", Setting("keep"), "."
                table.notes.append(Message(f"Left out column {name!r}: {reason}. ", *advice))
                ids |= {} if is_empty else {name: values}
                continue
        features[name], kinds[name] = values, kind
        if kind == "text":
            typed.note_spellings(table, name, values)
        if _restates(values, codes):
            leak = f"Column {name!r} gives the label away. If it restates the label, name it in "
            table.notes.append(Message(leak, Setting("drop"), "."))
    if not features:
        raise ValueError(
            Message(f"{table.path} has no column to learn from.", *(Message(" ", n) for n in table.notes))
        )
    groups = typed.read_groups(table, group_names[0]) if group_names else None
    if group is None:
        groups, group_names = shared_ids(table, ids, codes)
    data = _frame(features)
    attach_groups(data, groups)
    grouping = {"groups": groups, "group_names": group_names}
    return {"data": data, "target": labels, "target_name": target_name, **grouping, "columns": kinds}


def _restates(values: Any, codes: np.ndarray) -> bool:
    """Whether a column sorts the rows into just their classes, with too many rows for that to be chance."""
    if not len(codes) >= 10 * (codes.max() + 1) > 10:
        return False
    # The first rows settle most columns.
    return all(np.array_equal(pd.factorize(values[:end])[0], codes[:end]) for end in (100, None))


def _for_model(table: Table, wanted: dict[str, Any], labelled: bool, target: Column | None) -> dict[str, Any]:
    if unknown := set(wanted.values()) - {None, "target", "ignored", *typed.FEATURE_KINDS}:
        raise ValueError(f"A column's kind must be one of {typed.FEATURE_KINDS}, got {listed(unknown)}.")
    features = [name for name, kind in wanted.items() if kind not in ("target", "ignored")]
    if table.omits_zeros:
        zeros = pa.array(np.zeros(len(table.lines)))
        table.cells |= {
            name: zeros for name in features if name not in table.cells and name.startswith("feature_")
        }
    by_name = table.has_header and not (table.declared and all(map(is_positional, wanted)))
    sources: dict[str, Any] = (
        {name: table.match(name) for name in wanted} if by_name else _by_position(table, wanted, features)
    )
    if absent := [name for name in features if sources[name] is None]:
        raise ValueError(
            f"{table.path} lacks {counted(len(absent), 'column')} that the model needs: "
            f"{listed(map(repr, absent), 10)}. It has: {listed(table.cells, 30)}."
        )
    labels = target_name = None
    if labelled:
        trained = next((sources.get(name) or name for name in wanted if wanted[name] == "target"), None)
        if not (others := [name for name in table.cells if name not in {sources[n] for n in features}]):
            raise ValueError(f"{table.path} holds only the model's features. Add a column with the labels.")
        target = trained if target is None else target
        target_name = default_target(table, others) if target is None else table.find(target)
        labels = typed.read_labels(table, target_name)
    read = {name: typed.read_column(table, sources[name], wanted[name]) for name in features}
    data, kinds = ({name: pair[part] for name, pair in read.items()} for part in (0, 1))
    return Bunch(
        data=_frame(data), target=labels, target_name=target_name, groups=None, group_names=[], columns=kinds
    )


def _by_position(table: Table, wanted: dict[str, Any], features: list[str]) -> dict[str, str]:
    """Match a file without a header: laid out like the training file, less its target, or features only."""
    layouts = [list(wanted), [name for name, kind in wanted.items() if kind != "target"], features]
    if "target" not in wanted.values() and all(map(is_positional, wanted)):
        # The names alone give the places, with any target after the last feature.
        places = max(int(name.removeprefix("column_")) for name in wanted)
        layouts += [[f"column_{place + 1}" for place in range(width)] for width in (places, places + 1)]
    names = list(table.cells)
    # Empty columns at the end are gaps in the rows or, failing that, stray separators.
    while not (layout := next((each for each in layouts if len(each) == len(names)), None)):
        if len(names) == 1 or len(read_categories(table.cells[names.pop()]).categories):
            raise ValueError(
                f"{table.path} has no header and {counted(len(table.cells), 'column')}, but the model needs "
                f"{len(features)}: {listed(features, 30)}. Give exactly those, or add a header."
            )
    if layout != names:
        table.notes.append(f"Took the columns to be, in order: {listed(layout, 10)}.")
    return dict(zip(layout, names, strict=True))
