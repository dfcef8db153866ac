"""Any scikit-learn scorer, applied to out-of-fold decision values."""

from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_expit, log_softmax, softmax
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer
from sklearn.utils.metaestimators import available_if

from qiskit_autoqml.engine.losses import class_scores


def probabilities(scores: np.ndarray, slope: float) -> np.ndarray:
    """Calibrated class probabilities from :func:`class_scores`, both (rows, classes)."""
    return softmax(log_expit(slope * scores), axis=1)


def refined_slope(decisions: np.ndarray, truth: np.ndarray, weights: np.ndarray, start: float) -> float:
    """The calibration slope with the least log loss over all classes, from decisions (repeats, pairs, rows).

    ``start`` was fitted to each row's own margin, which is the same thing only for two classes.
    """
    classes = truth.max() + 1
    scores = np.concatenate([class_scores(repeat, classes) for repeat in decisions[:2]], axis=1).T
    truth, weights = np.resize(truth, len(scores)), np.resize(weights, len(scores))
    # Platt's softened targets keep the answer finite when every row is right.
    doubt = 1 / (decisions.shape[2] + 2)
    targets = weights[:, None] * np.where(truth[:, None] == range(classes), 1 - doubt, doubt / (classes - 1))

    def loss(octaves: float) -> float:
        return -np.vdot(targets, log_softmax(log_expit(start * 2**octaves * scores), axis=1))

    return start * 2 ** minimize_scalar(loss, bounds=(-2, 6), options={"xatol": 0.1}).x


def decision_values(scores: np.ndarray) -> np.ndarray:
    """Scores as ``decision_function`` returns them: one column stands for two classes."""
    return scores[:, 1] if scores.shape[1] == 2 else scores


def _replay(method: str) -> Any:
    def answer(self: "_Recording", rows: np.ndarray) -> np.ndarray:
        return self.outputs[method][rows[:, 0]]

    answer.__name__ = method
    return available_if(lambda self: method in self.outputs)(answer)


class _Recording(BaseEstimator):
    """Stands in for a fitted model, answering with stored outputs; its ``X`` holds row numbers."""

    predict, predict_proba = _replay("predict"), _replay("predict_proba")
    decision_function = _replay("decision_function")

    def __init__(self, outputs: dict[str, np.ndarray], classes: np.ndarray | None) -> None:
        self.outputs, self.classes, self.classes_ = outputs, classes, classes

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor" if self.classes is None else "classifier"
        return tags


def score_outputs(
    scorer: Any, outputs: dict[str, np.ndarray], classes: np.ndarray | None, truth: np.ndarray, **options: Any
) -> float:
    """What ``scorer`` gives a model whose methods, the keys of ``outputs``, returned those values."""
    return float(scorer(_Recording(outputs, classes), np.arange(len(truth))[:, None], truth, **options))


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
        # The shortfall from a perfect score is a loss, whatever the scorer's sign and scale.
        if classes is None:
            ideal = {"predict": truth}
        else:
            ideal = self._outputs(np.where(truth[:, None] == classes, 1.0, -1.0), slope=50.0)
        self.perfect = self._score(ideal, np.arange(len(truth)))

    def __call__(self, decisions: np.ndarray, slope: float, rows: np.ndarray) -> float:
        """The score on ``rows`` of decisions (repeats, pairs, all rows), pooled over the repeats."""
        pooled = np.concatenate(list(decisions[:, :, rows]), axis=1)
        if self.classes is None:
            outputs = {"predict": self.units[0] + self.units[1] * pooled[0]}
        else:
            outputs = self._outputs(class_scores(np.ascontiguousarray(pooled), len(self.classes)).T, slope)
        return self._score(outputs, np.tile(rows, len(decisions)))

    def _outputs(self, scores: np.ndarray, slope: float) -> dict[str, np.ndarray]:
        assert self.classes is not None
        return {
            "predict": self.classes[scores.argmax(axis=1)],
            "decision_function": decision_values(scores),
            "predict_proba": probabilities(scores, slope),
        }

    def _score(self, outputs: dict[str, np.ndarray], rows: np.ndarray) -> float:
        options = {} if self.weights is None else {"sample_weight": self.weights[rows]}
        return score_outputs(self.scorer, outputs, self.classes, self.truth[rows], **options)
