"""The outer splits of an evaluation: checking them, and fitting a model and its baselines on each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils import check_consistent_length
from tqdm import tqdm

from qiskit_autoqml.evaluation.baselines import fit_baselines
from qiskit_autoqml.evaluation.outer_splits import Split, outer_splits
from qiskit_autoqml.evaluation.outputs import METHODS, can_score, outputs_of
from qiskit_autoqml.evolution.workers import Workers
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.features.quantum_rows import QuantumRows, StateFeatures
from qiskit_autoqml.features.splits import row_groups, target_strata
from qiskit_autoqml.features.table_groups import table_groups
from qiskit_autoqml.features.targets import winsorised_targets
from qiskit_autoqml.model.estimator import EvolvedEstimator
from qiskit_autoqml.model.inputs import TrainingData, checked_features
from qiskit_autoqml.model.labels import checked_target
from qiskit_autoqml.support.seeds import seeded_clone
from qiskit_autoqml.support.threads import thread_count


def last_step(model: Any) -> Any:
    return last_step(model[-1]) if isinstance(model, Pipeline) else model


def input_of_last_step(model: Any, X: Any) -> Any:
    if not isinstance(model, Pipeline):
        return X
    return input_of_last_step(model[-1], model[:-1].transform(X) if len(model) > 1 else X)


@dataclass
class OuterFolds:
    """What a worker needs to run any of the ``splits``. ``methods`` are the outputs that scoring may read."""

    model: Any
    data: TrainingData
    splits: list[Split]
    scoring: Any
    methods: tuple[str, ...]
    seed: int
    has_groups: bool

    @property
    def truth(self) -> np.ndarray:
        return self.data.y if self.data.classes is None else self.data.classes[self.data.y]

    @property
    def metric(self) -> Any:
        return self.scoring or ("r2" if self.data.classes is None else "accuracy")

    @property
    def metric_name(self) -> str:
        return self.metric if isinstance(self.metric, str) else "score"

    def run(self, fold: int) -> tuple[Any, dict[str, dict[str, np.ndarray]]]:
        """The fitted model, and its and each baseline's outputs on the split's test rows."""
        model = self.fit(seeded_clone(self.model, self.seed), fold)
        outputs = outputs_of(model, self.data.rows(self.splits[fold].test), self.methods, self.data.classes)
        return model, {type(last_step(model)).__name__: outputs} | self.baseline_outputs(model, fold)

    def fit(self, model: Any, fold: int) -> Any:
        data, train = self.data, self.splits[fold].train
        return model.fit(
            data.rows(train), self.truth[train], **self._groups_argument(model, data.groups[train])
        )

    def baseline_outputs(
        self, model: Any, fold: int, svm_only: bool = False
    ) -> dict[str, dict[str, np.ndarray]]:
        """The outputs of baselines that are trained on the fitted ``model``'s features."""
        data, (train, test), final = self.data, self.splits[fold], last_step(model)
        X, y = data.rows(train), self.truth[train]
        known, unseen = (checked_features(input_of_last_step(model, rows)) for rows in (X, data.rows(test)))
        if takes_states := isinstance(known, QuantumRows):
            known, unseen = map(StateFeatures(known.num_qubits).classical, (known, unseen))
        y = winsorised_targets(known, y)[0] if data.classes is None else y
        if not takes_states:
            known, unseen = self._classical_features(final, known, y, data.groups[train], unseen)
        options = {"scoring": self.scoring, "class_weight": getattr(final, "class_weight", None)}
        options["threads"] = thread_count(getattr(final, "n_jobs", None))
        rows = (known, y, data.strata[train], data.groups[train])
        baselines = fit_baselines(
            *rows, self.seed, classify=data.classes is not None, svm_only=svm_only, **options
        )
        return {
            name: outputs_of(baseline, unseen, self.methods, data.classes)
            for name, baseline in baselines.items()
        }

    def _classical_features(
        self, final: Any, known: Any, y: np.ndarray, groups: np.ndarray, unseen: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """The model's features of the training and the test rows, for the baselines."""
        is_evolved = isinstance(final, EvolvedEstimator)
        if is_evolved and not final.features_.is_cross_fitted:
            features, pool = final.features_, final.features_.transform(known)
        else:
            # Features that have seen a row's own label would mislead the baselines, and flatter the model.
            own = {"reducer": final.reducer, "device": final.device} if is_evolved else {}
            y = y if self.data.classes is None else np.unique(y, return_inverse=True)[1]
            features, pool = FeatureExtractor.fit(known, y, groups=groups, seed=self.seed, **own)
        return features.classical(pool), features.classical(features.transform(unseen))

    def _groups_argument(self, model: Any, groups: np.ndarray) -> dict[str, np.ndarray]:
        if not self.has_groups or not isinstance(last_step(model), EvolvedEstimator):
            return {}
        prefix = ""
        while isinstance(model, Pipeline):
            prefix, model = f"{prefix}{model.steps[-1][0]}__", model[-1]
        return {f"{prefix}groups": groups}


def prepared_folds(
    model: Any, X: Any, y: Any, groups: Any, random_state: int | None, scoring: Any, executor: Any, **how: Any
) -> tuple[OuterFolds, Any, np.random.Generator, list[str]]:
    """The splits that ``how`` asks of :func:`outer_splits`, their executor, a generator and notes."""
    model, seed = clone(model), int(np.random.default_rng(random_state).integers(2**31))
    final, rng = last_step(model), np.random.default_rng(seed)
    scoring = getattr(final, "scoring", None) if scoring is None else scoring
    if isinstance(final, EvolvedEstimator):
        executor = executor or final.executor
        if how["test"] is None:
            # Each split is another search, so none may resume from another's file.
            final.set_params(checkpoint=None, warm_start=False, executor=None)
        else:
            # One split would use only one worker, so its search gets the executor instead.
            final.set_params(warm_start=False, executor=executor)
            executor = None
        if getattr(final, "backend", None) is not None:
            # All splits draw on one budget, in this process.
            executor = None

    data = _checked_data(model, X, y, groups)
    chosen, notes = outer_splits(data, rng, **how)
    methods = METHODS[:1] if scoring is None else METHODS
    groups, grouping = table_groups(data.X) if groups is None else (groups, [])
    notes, has_groups = grouping + notes, groups is not None
    work = OuterFolds(model, data, chosen, scoring, methods, seed, has_groups)
    # Before any search, so that a scorer which does not suit the model or the target costs nothing.
    offered = [method for method in methods if hasattr(model, method)]
    if not can_score(get_scorer(work.metric), offered, work.truth, data.classes):
        raise ValueError(f"{work.metric!r} needs more than {type(final).__name__}'s {' and '.join(offered)}.")
    return work, executor, rng, notes


def _checked_data(model: Any, X: Any, y: Any, groups: Any) -> TrainingData:
    # A pipeline may begin with an imputer.
    has_gaps = (
        model is not last_step(model) and isinstance(X, np.ndarray) and X.ndim == 2 and pd.isna(X).any()
    )
    X = X if has_gaps else checked_features(X)
    y, classes = checked_target(y, is_classifier(model), "evaluate")
    check_consistent_length(X, y)
    groups = row_groups(pd.DataFrame(X) if has_gaps else X, groups)
    return TrainingData(X, y, classes, np.ones(len(y)), groups, target_strata(y) if classes is None else y)


def run_folds(work: OuterFolds, executor: Any) -> list[Any]:
    folds = range(len(work.splits))
    if executor is not None:
        return Workers(executor, work).map("run", folds)
    verbose = getattr(last_step(work.model), "verbose", False)
    silent = len(folds) == 1 or (None if verbose is None else not verbose)
    return [work.run(fold) for fold in tqdm(folds, unit="split", disable=silent)]
