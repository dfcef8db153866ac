"""Fitting a model and its baselines on one outer split."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import check_scalar

from qiskit_autoqml.evaluation.baselines import fit_baselines
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.features.splits import assign_folds, check_splittable, hold_out
from qiskit_autoqml.model.estimator import EvolvedEstimator
from qiskit_autoqml.model.inputs import TrainingData, checked_features
from qiskit_autoqml.support.seeds import seeded_clone
from qiskit_autoqml.support.threads import thread_count


def last_step(model: Any) -> Any:
    return last_step(model[-1]) if isinstance(model, Pipeline) else model


def input_of_last_step(model: Any, X: Any) -> Any:
    if not isinstance(model, Pipeline):
        return X
    return input_of_last_step(model[-1], model[:-1].transform(X) if len(model) > 1 else X)


def assign_outer_folds(
    data: TrainingData, splits: int, test: Any, rng: np.random.Generator
) -> tuple[np.ndarray, list[str]]:
    """The ``folds`` of :class:`OuterFolds`, and notes on what was kept together or left out."""
    independent = len(np.unique(data.groups))
    notes = []
    if independent < len(data.groups):
        notes.append(
            f"The {len(data.groups)} rows count as {independent}: copies and groups were kept together."
        )
    if test is not None and np.ndim(test):
        test = np.asarray(test)
        if test.dtype != bool or test.shape != data.y.shape:
            raise ValueError(f"test must be a share, or {len(data.y)} booleans that mark the test rows.")
        leaked = test & np.isin(data.groups, data.groups[~test])
        if leaked.any():
            notes.append(
                f"{leaked.sum()} test rows were not scored: a copy or group mate is in the training rows."
            )
        folds = np.where(leaked, -2, np.where(test, 0, -1))
    else:
        if data.classes is not None:
            check_splittable(data.y, data.classes, data.groups, least=3)
        if test is None:
            check_scalar(splits, "splits", Integral, min_val=2, max_val=independent)
            return assign_folds(data.strata, data.groups, rng, splits)[0], notes
        check_scalar(test, "test", float, min_val=0, max_val=1, include_boundaries="neither")
        folds = np.where(hold_out(data.strata, data.groups, rng, test), 0, -1)
    if len(np.unique(data.groups[folds == 0])) < 2 or not (folds == -1).any():
        raise ValueError(
            "The split leaves too few independent rows to train on or to test. Hold out another share."
        )
    return folds, notes


@dataclass
class OuterFolds:
    """``folds`` gives the split that tests each row; -1 is only trained on, and -2 never used."""

    model: Any
    data: TrainingData
    folds: np.ndarray
    scoring: Any
    seed: int
    has_groups: bool

    @property
    def truth(self) -> np.ndarray:
        return self.data.y if self.data.classes is None else self.data.classes[self.data.y]

    def run(self, fold: int) -> tuple[Any, dict[str, dict[str, np.ndarray]]]:
        """The fitted model, and its and each baseline's outputs on the split's test rows."""
        data, test, train = self.data, self.folds == fold, (self.folds != fold) & (self.folds != -2)
        X, y, model = data.rows(train), self.truth[train], seeded_clone(self.model, self.seed)
        final = last_step(model)
        model.fit(X, y, **self._groups_argument(model, data.groups[train]))

        known, unseen = (checked_features(input_of_last_step(model, rows)) for rows in (X, data.rows(test)))
        features = (
            final.features_ if isinstance(final, EvolvedEstimator) else FeatureExtractor.fit(known, y)[0]
        )
        known, unseen = (features.classical(features.transform(rows)) for rows in (known, unseen))
        options = {"scoring": self.scoring, "class_weight": getattr(final, "class_weight", None)}
        options["threads"] = thread_count(getattr(final, "n_jobs", None))
        rows = (known, y, data.strata[train], data.groups[train])
        baselines = fit_baselines(*rows, self.seed, classify=data.classes is not None, **options)
        outputs = {type(final).__name__: self._outputs(model, data.rows(test))}
        return model, outputs | {
            name: self._outputs(baseline, unseen) for name, baseline in baselines.items()
        }

    def _groups_argument(self, model: Any, groups: np.ndarray) -> dict[str, np.ndarray]:
        if not self.has_groups or not isinstance(last_step(model), EvolvedEstimator):
            return {}
        prefix = ""
        while isinstance(model, Pipeline):
            prefix, model = f"{prefix}{model.steps[-1][0]}__", model[-1]
        return {f"{prefix}groups": groups}

    def _outputs(self, model: Any, X: Any) -> dict[str, np.ndarray]:
        methods = ["predict"] if self.scoring is None else ["predict", "decision_function", "predict_proba"]
        return {method: getattr(model, method)(X) for method in methods if hasattr(model, method)}
