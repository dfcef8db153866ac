"""The fitted model inside an estimator, for the functions that take one."""

from typing import Any

from qiskit_autoqml.model.estimator import EvolvedEstimator
from qiskit_autoqml.model.fitted import FittedModel


def fitted_model(estimator: Any) -> FittedModel:
    if not isinstance(estimator, EvolvedEstimator):
        raise TypeError(f"Expected a fitted AutoQSVC, AutoQSVR or EQC, got {type(estimator).__name__}.")
    return estimator.model_


def checked_input(estimator: Any, X: Any) -> Any:
    """``X`` as the model's ``encoding`` takes it, if it is like the rows that the estimator was fitted on."""
    fitted_model(estimator)
    return estimator._checked(X)
