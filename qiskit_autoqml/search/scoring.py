"""Any scikit-learn scorer, applied to out-of-fold decision values."""

from typing import Any

import numpy as np
from scipy.special import log_expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from qiskit_autoqml.engine.losses import class_scores


def probabilities(scores: np.ndarray, sharpness: float) -> np.ndarray:
    """Calibrated class probabilities from :func:`class_scores`, both (rows, classes)."""
    return softmax(log_expit(sharpness * scores), axis=1)


def decision_values(scores: np.ndarray) -> np.ndarray:
    """Scores as ``decision_function`` returns them: one column stands for two classes."""
    return scores[:, 1] if scores.shape[1] == 2 else scores


class _ReplayedClassifier(ClassifierMixin, BaseEstimator):
    """Answers with stored predictions; its ``X`` holds row numbers."""

    def __init__(self, scores: np.ndarray, sharpness: float, classes: np.ndarray) -> None:
        self.scores, self.sharpness, self.classes = scores, sharpness, classes
        self.classes_ = classes

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.scores[X[:, 0]].argmax(axis=1)]

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return decision_values(self.scores[X[:, 0]])

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return probabilities(self.scores[X[:, 0]], self.sharpness)


class _ReplayedRegressor(RegressorMixin, BaseEstimator):
    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.values[X[:, 0]]


class OutOfFoldScorer:
    """``truth`` is in the user's labels or units; regression decisions are ``(value - mean) / spread``."""

    def __init__(
        self,
        scoring: Any,
        truth: np.ndarray,
        weights: np.ndarray,
        classes: np.ndarray | None,
        units: tuple[float, float],
    ) -> None:
        self.scorer, self.truth, self.classes, self.units = get_scorer(scoring), truth, classes, units
        self.weights = weights if np.ptp(weights) else None

    def __call__(self, decisions: np.ndarray, sharpness: float, rows: np.ndarray) -> float:
        """The score on ``rows`` of decisions (repeats, pairs, all rows), pooled over the repeats."""
        pooled = np.concatenate(list(decisions[:, :, rows]), axis=1)
        rows = np.tile(rows, len(decisions))
        model: Any
        if self.classes is None:
            model = _ReplayedRegressor(self.units[0] + self.units[1] * pooled[0])
        else:
            scores = class_scores(np.ascontiguousarray(pooled), len(self.classes))
            model = _ReplayedClassifier(scores.T, sharpness, self.classes)
        options = {} if self.weights is None else {"sample_weight": self.weights[rows]}
        return float(self.scorer(model, np.arange(len(rows))[:, None], self.truth[rows], **options))
