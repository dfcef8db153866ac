"""Which rows each split of an evaluation trains on, and which it tests."""

from collections.abc import Sized
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils import check_scalar
from sklearn.utils.metadata_routing import get_routing_for_object

from qiskit_autoqml.features.splits import assign_folds, check_splittable, hold_out
from qiskit_autoqml.model.inputs import TrainingData


class Split(NamedTuple):
    """The ascending positions of the rows on each side."""

    train: np.ndarray
    test: np.ndarray


def outer_splits(
    data: TrainingData, rng: np.random.Generator, *, splits: int, test: Any, cv: Any
) -> tuple[list[Split], list[str]]:
    """The splits that ``evaluate``'s arguments ask for, and notes on what was kept together or left out."""
    if test is not None and cv is not None:
        raise ValueError("test and cv each say how to split the rows. Give one of them.")
    independent, notes = len(np.unique(data.groups)), []
    if independent < len(data.groups):
        notes.append(
            f"The {len(data.groups)} rows count as {independent}: copies and groups were kept together."
        )
    if isinstance(cv, Integral):
        splits, cv = int(cv), None
    given = _own_splits(data, rng, splits, test) if cv is None else _splits_of(cv, data)

    kept = [Split(train, rows[~np.isin(data.groups[rows], data.groups[train])]) for train, rows in given]
    leaked = sum(len(split.test) for split in given) - sum(len(split.test) for split in kept)
    if leaked:
        notes.append(f"{leaked} test rows were not scored: a copy or group mate is in the training rows.")
    tested = np.concatenate([split.test for split in kept])
    if len(np.unique(data.groups[tested])) < 2 or not all(len(split.train) for split in kept):
        remedy = f"{notes[-1]} Split by group, or set no groups." if leaked else "Hold out another share."
        raise ValueError(f"The split leaves too few independent rows to train on or to test. {remedy}")
    return [split for split in kept if len(split.test)], notes


def are_in_time_order(splits: list[Split]) -> bool:
    """Whether there are several splits, and each tests only rows that follow its training rows."""
    return len(splits) > 1 and all(split.train[-1] < split.test[0] for split in splits)


def _own_splits(data: TrainingData, rng: np.random.Generator, folds: int, test: Any) -> list[Split]:
    if isinstance(test, Sized):
        # A pair such as (X_test, y_test) is no array.
        masks = [np.asarray(test if len(test) == len(data.y) else [])]
        if masks[0].dtype != bool or masks[0].shape != data.y.shape:
            raise ValueError(f"test must be a share, or {len(data.y)} booleans that mark the test rows.")
    else:
        if data.classes is not None:
            check_splittable(data.y, data.classes, data.groups, least=3)
        if test is None:
            check_scalar(folds, "splits", Integral, min_val=2, max_val=len(np.unique(data.groups)))
            masks = list(assign_folds(data.strata, data.groups, rng, folds) == np.arange(folds)[:, None])
        else:
            check_scalar(test, "test", float, min_val=0, max_val=1, include_boundaries="neither")
            masks = [hold_out(data.strata, data.groups, rng, test)]
    return [Split(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks]


def _splits_of(cv: Any, data: TrainingData) -> list[Split]:
    splitter, rows = check_cv(cv), np.arange(len(data.y))
    # The other splitters warn if they get groups.
    takes_groups = get_routing_for_object(splitter).consumes("split", ["groups"])
    if takes_groups and len(np.unique(data.groups)) == len(rows):
        raise ValueError(f"{type(cv).__name__} splits by group, and no two rows share one. Pass groups.")
    pairs = splitter.split(data.X, data.y, data.groups if takes_groups else None)
    if not (splits := [Split(np.unique(rows[train]), np.unique(rows[test])) for train, test in pairs]):
        raise ValueError("cv gave no splits. A generator serves only once; pass the splitter or a list.")
    return splits
