"""The way from whatever estimator a user passes to the fitted model inside it."""

from typing import Any

import numpy as np
from qiskit_machine_learning.algorithms import QSVC, QSVR
from sklearn.pipeline import Pipeline

from qiskit_autoqml.model.estimator import EvolvedEstimator
from qiskit_autoqml.model.fitted import FittedModel
from qiskit_autoqml.model.inputs import rows_of
from qiskit_autoqml.model.labels import plain_labels
from qiskit_autoqml.model.stock_svm import StockSVM

_SAMPLED_ROWS = 400


def adapted(estimator: Any) -> Any:
    """An evolved estimator as it is; a ``QSVC`` or ``QSVR``, even at a pipeline's end, as a ``StockSVM``."""
    # A fitted GridSearchCV stands for its best model.
    estimator = getattr(estimator, "best_estimator_", estimator)
    if isinstance(estimator, EvolvedEstimator | StockSVM):
        return estimator
    if isinstance(estimator[-1] if isinstance(estimator, Pipeline) else estimator, QSVC | QSVR):
        return StockSVM(estimator)
    raise TypeError(
        f"Expected a fitted AutoQSVC, AutoQSVR, EQC, QSVC or QSVR, got {type(estimator).__name__}."
    )


def is_evolved(estimator: Any) -> bool:
    """Whether a search made the estimator, so that it has a front and a history."""
    return isinstance(estimator, EvolvedEstimator)


def evolved(estimator: Any) -> EvolvedEstimator:
    if not is_evolved(estimator):
        raise TypeError(f"Expected a fitted AutoQSVC, AutoQSVR or EQC, got {type(estimator).__name__}.")
    return estimator


def fitted_model(estimator: Any) -> FittedModel:
    return adapted(estimator).model_


def model_with_circuit(estimator: Any) -> FittedModel:
    if not (model := fitted_model(estimator)).quantum_circuit.num_qubits:
        raise ValueError("This SVM has no circuit to show: its kernel has no feature map over its columns.")
    return model


def checked_input(estimator: Any, X: Any) -> Any:
    """``X`` as the model's ``encoding`` takes it, if it is like the rows that the estimator was fitted on."""
    return adapted(estimator)._checked(X)


def sampled_rows(estimator: Any, X: Any, y: Any = None) -> tuple[Any, Any]:
    """Up to 400 checked rows of ``X``, and their ``y``."""
    X = checked_input(estimator, X)
    y = None if y is None else plain_labels(y)
    if y is not None and len(y) != len(X):
        raise ValueError(f"X has {len(X)} rows and y has {len(y)}. Give one label for each row.")
    rows = np.sort(np.random.default_rng(0).permutation(len(X))[:_SAMPLED_ROWS])
    return rows_of(X, rows), None if y is None else y[rows]
