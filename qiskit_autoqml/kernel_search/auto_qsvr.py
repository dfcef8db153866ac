"""A regressor that evolves its own quantum feature map."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import check_scalar

from qiskit_autoqml.kernel_search.estimator import KernelEstimator


class AutoQSVR(RegressorMixin, KernelEstimator):
    """A ``QSVR`` whose feature map is evolved by :class:`AutoQSVC`'s default search, on squared error.

    The other parameters and attributes are :class:`AutoQSVC`'s. ``search_score`` is R^2 by default.

    Parameters
    ----------
    epsilon : float
        Errors below this many standard deviations of the target cost the SVM nothing.

    Examples
    --------
    >>> X = np.linspace(-3, 3, 120)[:, None]
    >>> model = AutoQSVR(generations=3, random_state=0).fit(X[::2], np.sin(X[::2, 0]))
    >>> model.score(X[1::2], np.sin(X[1::2, 0])) > 0.95
    True
    """

    protocol = "default"

    def __init__(
        self,
        *,
        epsilon: float = 0.05,
        generations: int | None = None,
        patience: int | None = None,
        max_time: float | None = None,
        num_qubits: int | None = None,
        num_layers: int | None = None,
        max_cluster: int | None = None,
        initial_circuits: Any = None,
        gates: Any = None,
        cost: Any = "gates",
        families: Any = None,
        algorithm: Any = None,
        kernel: str = "auto",
        reducer: Any = "auto",
        loss: str | None = None,
        scoring: Any = None,
        population: int | None = None,
        children: int | None = None,
        crossover: float | None = None,
        backend: Any = None,
        design_for: Any = None,
        shots: int = 1024,
        budget: Any = None,
        abandon_jobs: Any = None,
        backend_options: dict[str, Any] | None = None,
        checkpoint: Any = None,
        warm_start: bool = False,
        callback: Any = None,
        n_jobs: int | None = None,
        executor: Any = None,
        device: Any = "cpu",
        verbose: bool | None = None,
        random_state: Any = None,
    ) -> None:
        self._keep_settings(locals())

    @property
    def qsvr_(self) -> Any:
        """The ``QSVR`` that predicts, from encoded rows."""
        return self.model_.stock_model

    def predict(self, X: Any) -> np.ndarray:
        """The target of each row."""
        return self._answer(self.model_.predict, X)

    def to_qsvr(self) -> Pipeline:
        """A fitted pipeline of :meth:`encode` and a stock ``QSVR``, which predicts as this model does."""
        return self._pipeline("qsvr")

    def _check_settings(self) -> None:
        super()._check_settings()
        check_scalar(self.epsilon, "epsilon", Real, min_val=0)  # type: ignore[attr-defined]
