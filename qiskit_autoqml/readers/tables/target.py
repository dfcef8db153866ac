"""Which column is the target, when the user has not said."""

import re

import pandas as pd

from qiskit_autoqml.readers.tables.table import Table, name_key
from qiskit_autoqml.readers.tables.values import is_number, read_categories, trimmed
from qiskit_autoqml.support.messages import Message, Setting, listed

_CLEAR_NAME = re.compile("target|labels?")
# These are usually the target, but also name features: a passenger's class, a fish's species.
_LIKELY_NAME = re.compile("class(es|label|name|ification)?|diagnosis|outcome|survived|species|target|labels?")
_FEW_CLASSES = 10


def default_target(table: Table, names: list[str]) -> str:
    """The declared or the last of ``names``, unless the table points to another column."""
    declared = [name for name in names if table.declared.get(name) == "target"]
    last = read_categories(table.cells[names[-1]][:: max(1, len(table.lines) // 5000)], table.missing)
    likely = [name for name in names[:-1] if _LIKELY_NAME.fullmatch(name_key(name))]
    likely = [name for name in likely if name_key(name) != "species" or name in names[:3]]
    if _LIKELY_NAME.search(name_key(names[-1])) or name_key(names[-1]) == "y":
        likely = []
    if len(declared) == 1 or (not declared and len(likely) == 1 and _is_clearly_target(table, likely[0])):
        table.notes.append(f"The target is column {(declared or likely)[0]!r}.")
        return (declared or likely)[0]
    if declared:
        doubt = f"it declares several outputs, {listed(declared)}"
    elif pd.isna(last).mean() > 0.5:
        doubt = f"its last column, {names[-1]!r}, is mostly empty"
    elif likely := likely or ([] if table.has_header else _leading_classes(table, names)):
        doubt = f"it may be {likely[0]!r}, or the last column, {names[-1]!r}"
    else:
        table.notes.append(f"The target is the last column, {names[-1]!r}.")
        return names[-1]
    advice = Setting("target", (declared or likely or names)[0])
    problem = f"Cannot tell the target of {table.path}: {doubt}. Name it, as in "
    raise ValueError(Message(problem, advice, f". The columns are: {listed(table.cells, 30)}."))


def _is_clearly_target(table: Table, name: str) -> bool:
    if table.declared and name_key(name) == "class":
        return True
    # A "label" may also be each row's name.
    repeats = 2 * len(table.cells[name].unique()) <= len(table.lines)
    return bool(_CLEAR_NAME.fullmatch(name_key(name))) and (repeats or name_key(name) == "target")


def _leading_classes(table: Table, names: list[str]) -> list[str]:
    """The first or second column, if it looks like classes and neither the last nor the next few do."""

    def has_classes(name: str) -> bool:
        distinct = trimmed(table.cells[name].unique(), table.missing).drop_null()
        most = _FEW_CLASSES if is_number(distinct[:50]).any() else 10 * _FEW_CLASSES
        return 1 < len(distinct) <= min(most, len(table.lines) / 4)

    found = [] if has_classes(names[-1]) else [name for name in names[:6] if has_classes(name)]
    return found if len(found) == 1 and found[0] in names[:2] else []
