"""A model's outputs on test rows, and what any scorer makes of them."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from qiskit_autoqml.model.scoring import decision_values, score_outputs

METHODS = ("predict", "decision_function", "predict_proba")


def outputs_of(model: Any, X: Any, methods: tuple[str, ...], classes: np.ndarray | None) -> dict[str, Any]:
    """What those of ``methods`` that the model has return, with a column even for a class it never saw."""
    outputs = {method: getattr(model, method)(X) for method in methods if hasattr(model, method)}
    if classes is not None and len(model.classes_) < len(classes):
        for method in outputs.keys() - {"predict"}:
            values = outputs[method]
            values = np.c_[-values, values] if values.ndim == 1 else values
            outputs[method] = np.full(
                (len(X), len(classes)), 0.0 if method == "predict_proba" else values.min()
            )
            outputs[method][:, np.searchsorted(classes, model.classes_)] = values
    return outputs


def can_score(scorer: Any, methods: Any, truth: np.ndarray, classes: np.ndarray | None) -> bool:
    """Whether ``methods`` are enough for the scorer. One that does not suit the target raises its error."""
    perfect = {"predict": truth}
    if classes is not None:
        flags = (truth[:, None] == classes).astype(float)
        perfect |= {"decision_function": decision_values(2 * flags - 1), "predict_proba": flags}
    try:
        score_outputs(scorer, {name: perfect[name] for name in perfect if name in methods}, classes, truth)
    except AttributeError:
        return False
    return True


def score_or_nan(
    scorer: Any, outputs: dict[str, Any], classes: np.ndarray | None, truth: np.ndarray
) -> float:
    """The score, or NaN where it is undefined, as AUC is on rows that lack a class."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UndefinedMetricWarning)
        try:
            return score_outputs(scorer, outputs, classes, truth)
        except ValueError:
            if classes is None or np.isin(classes, truth).all():
                raise
            return np.nan
