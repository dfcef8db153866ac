"""The rows of the default search: four cross-validation folds, and all rows for the final tuning."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from qiskit_autoqml.eqc.calibration import Validation, validate
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.features.splits import assign_folds, hold_out, stratified_subset

FOLDS = 4


class Dataset(NamedTuple):
    """Labelled rows. ``columns`` is what a family reads of each row, and ``weights`` average 1."""

    columns: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    classes: int

    @property
    def targets(self) -> np.ndarray:
        """Each row's weight under its own class, (rows, classes)."""
        return np.eye(self.classes)[self.y] * self.weights[:, None]

    def most_relevant(self, among: np.ndarray, count: int) -> np.ndarray:
        """The ``count`` of these columns whose class means differ most, ascending."""
        totals, columns = self.targets.sum(axis=0)[:, None], self.columns[:, among]
        means = self.targets.T @ columns / totals
        relevance = (totals * np.square(means - self.weights @ columns / totals.sum())).sum(axis=0)
        return np.sort(among[np.argsort(-relevance, kind="stable")[:count]])


class Folds(NamedTuple):
    """Each fold's ``training`` and ``validation`` rows, and ``all_rows``."""

    training: list[Dataset]
    validation: list[Dataset]
    all_rows: Dataset

    @classmethod
    def split(
        cls,
        y: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray,
        search_rows: int,
        final_rows: int,
        rng: np.random.Generator,
    ) -> "Folds":
        """Folds of about ``search_rows`` rows at most, whose ``columns`` are the rows' positions."""
        classes = int(y.max()) + 1

        def dataset(mask: Any, most: int) -> Dataset:
            among = np.flatnonzero(mask)
            which = among[stratified_subset(y[among], most, rng)]
            # The subset over-represents rare classes, so restore each class's total weight.
            kept = weights[which] * np.bincount(y[among])[y[which]] / np.bincount(y[which])[y[which]]
            return Dataset(which, y[which], kept / kept.mean(), classes)

        masks = assign_folds(y, groups, rng, FOLDS) == np.arange(FOLDS)[:, None]
        for held in masks:
            # Tiny classes can leave a fold empty, or put a whole class in it.
            if not held.any() or len(np.unique(y[~held])) < classes:
                held[:] = hold_out(y, groups, rng, 1 / FOLDS)
        training = [dataset(~held, search_rows) for held in masks]
        validation = [dataset(held, search_rows // 2) for held in masks]
        return cls(training, validation, dataset(np.ones(len(y)), final_rows))

    def reading(self, read: Callable[[np.ndarray], np.ndarray]) -> "Folds":
        """The same rows, with ``read(columns)`` as their columns."""
        *parts, all_rows = (
            rows._replace(columns=read(rows.columns))
            for rows in (*self.training, *self.validation, self.all_rows)
        )
        return Folds(parts[:FOLDS], parts[FOLDS:], all_rows)

    def validate(self, held_out: dict[int, np.ndarray]) -> Validation:
        """Score the logits of some folds' validation rows, pooled."""
        parts = [(logits, *self.validation[fold][1:3]) for fold, logits in held_out.items()]
        return validate(*map(np.concatenate, zip(*parts, strict=True)))


class LinearInputs(NamedTuple):
    """What angles are weighted sums of: a column of ones, then the pool's first features times ``scales``.

    The first ``num_columns`` features are a table's columns, and the others principal components.
    """

    scales: np.ndarray
    num_columns: int

    @classmethod
    def of(cls, features: FeatureExtractor) -> "LinearInputs":
        """Scale low-variance components down, so that the shared prior penalises their weights more."""
        scales, spreads = np.ones(len(features.spreads)), features.spreads[features.num_columns :]
        if len(spreads):
            # Without standardised columns to set the unit, the first component has a spread of 3.
            unit = 1.0 if features.num_columns and features.image_shape is None else spreads[0] / 3
            scales[features.num_columns :] = np.sqrt(spreads / unit)
        return cls(scales, features.num_columns)

    def columns(self, pool: np.ndarray) -> np.ndarray:
        return np.column_stack([np.ones(len(pool)), pool[:, : len(self.scales)] * self.scales])
