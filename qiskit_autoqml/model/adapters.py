"""The way from whatever estimator a user passes to the fitted model inside it."""

from typing import Any

from qiskit_machine_learning.algorithms import QSVC, QSVR
from sklearn.pipeline import Pipeline

from qiskit_autoqml.model.estimator import EvolvedEstimator
from qiskit_autoqml.model.fitted import FittedModel
from qiskit_autoqml.model.stock_svm import StockSVM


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
