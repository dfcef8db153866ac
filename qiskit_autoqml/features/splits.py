"""Stratified splits that keep copies and groups on one side."""

from typing import Any

import numpy as np
import pandas as pd

from qiskit_autoqml.features.duplicates import duplicate_groups, merge_groups, repeats_are_chance
from qiskit_autoqml.features.quantum_rows import QuantumRows
from qiskit_autoqml.features.table_groups import table_groups
from qiskit_autoqml.features.tables import TableEncoder
from qiskit_autoqml.support.messages import counted

_TARGET_BINS = 5
# More folds lose less of what a fit to all rows learns, and are cheap on few rows.
_FEW_ROWS, _FOLDS_OF_FEW = 1000, 10


def row_groups(X: Any, groups: Any = None, *, copies: bool = True) -> np.ndarray:
    """An id for each row, shared by rows that no split may separate: copies, and members of a group."""
    ids = np.arange(len(X))
    if copies and isinstance(X, QuantumRows):
        ids = X.copy_groups()
    elif copies:
        numbers = TableEncoder.fit(X).ordinal(X) if isinstance(X, pd.DataFrame) else X
        if numbers.ndim > 2 or not repeats_are_chance(numbers):
            ids = duplicate_groups(numbers)
    if groups is None and (groups := table_groups(X)[0]) is None:
        return ids
    if np.shape(groups) != (len(X),):
        raise ValueError(
            f"groups must have one value for each of the {len(X)} rows, got shape {np.shape(groups)}."
        )
    given, _ = pd.factorize(np.asarray(groups, dtype=object))
    if (given < 0).any():
        raise ValueError(f"groups is missing in row {np.argmin(given)}. Give such a row a value of its own.")
    return merge_groups(ids, given)


def target_strata(values: np.ndarray) -> np.ndarray:
    """Quantile bins of a regression target, to stratify by."""
    bins = max(1, min(_TARGET_BINS, len(values) // 10))
    return np.argsort(np.argsort(values, kind="stable")) * bins // len(values)


def check_splittable(codes: np.ndarray, classes: np.ndarray, groups: np.ndarray, least: int = 2) -> None:
    """Refuse a class that cannot be on both sides of a split."""
    independent = np.bincount(np.unique(groups * len(classes) + codes) % len(classes), minlength=len(classes))
    if independent.min() < least:
        code = int(independent.argmin())
        rows = int(np.count_nonzero(codes == code))
        merged = f", which count as {independent[code]} since copies and groups stay together"
        raise ValueError(
            f"Class {classes.tolist()[code]!r} is too small to split: it has {counted(rows, 'row')}"
            f"{merged if rows > independent[code] else ''}, and at least {least} are needed. "
            "Add rows of that class, merge it with another, or drop it."
        )


def _shuffled_groups(
    strata: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each row's group, each group's size and stratum, and the groups by stratum in random order."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    # A group with several strata is filed under its rarest, so that rare strata reach every fold.
    commonest_first = np.argsort(-np.bincount(strata)[strata], kind="stable")
    stratum = np.empty(len(sizes), np.int64)
    stratum[group[commonest_first]] = strata[commonest_first]
    return group, sizes, stratum, np.lexsort((rng.random(len(sizes)), stratum))


def assign_folds(
    strata: np.ndarray, groups: np.ndarray, rng: np.random.Generator, folds: int = 5, repeats: int = 1
) -> np.ndarray:
    """The fold of each row, (repeats, rows). Each stratum's groups are dealt round the folds."""
    assigned = np.empty((repeats, len(strata)), np.int32)
    for repeat in range(repeats):
        group, sizes, _, order = _shuffled_groups(strata, groups, rng)
        fold = np.empty(len(sizes), np.int32)
        fold[order] = np.arange(len(sizes)) % folds
        assigned[repeat] = fold[group]
    return assigned


def cross_fitting_folds(y: np.ndarray, groups: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """The fold of each row, for features that learn from ``y``: class indices, or floats in regression."""
    strata = target_strata(y) if y.dtype.kind == "f" else y
    if groups is None or np.ptp(groups) == 0:
        groups = np.arange(len(y))
    return assign_folds(strata, groups, rng, _FOLDS_OF_FEW if len(y) <= _FEW_ROWS else 5)[0]


def hold_out(
    strata: np.ndarray, groups: np.ndarray, rng: np.random.Generator, fraction: float = 0.25
) -> np.ndarray:
    """A mask of about ``fraction`` of each stratum. One with two groups or more is on both sides."""
    group, sizes, stratum, order = _shuffled_groups(strata, groups, rng)
    held = np.zeros(len(sizes), bool)
    by_stratum = np.split(order, np.flatnonzero(np.diff(stratum[order])) + 1)
    totals = np.bincount(strata)
    # Start with the rarest stratum: its groups may hold rows of other strata, which then need fewer.
    for members in sorted(by_stratum, key=lambda members: totals[stratum[members[0]]]):
        own = np.bincount(group[strata == stratum[members[0]]], minlength=len(sizes))
        taken = own[held].sum() + np.r_[0, np.cumsum(own[members[:-1]])]
        misses = np.where(taken > 0, np.abs(taken - fraction * own.sum()), np.inf)
        held[members[: misses.argmin()]] = True
    return held[group]


def stratified_subset(strata: np.ndarray, size: int, rng: np.random.Generator, least: int = 10) -> np.ndarray:
    """The ascending indices of about ``size`` rows, with ``least`` of each stratum that has so many."""
    if len(strata) <= size:
        return np.arange(len(strata))
    members = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    chosen = [rng.permutation(rows)[: max(least, round(len(rows) * size / len(strata)))] for rows in members]
    return np.sort(np.concatenate(chosen))
