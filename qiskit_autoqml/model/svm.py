"""A trained SVM as plain arrays, and as a stock ``QSVC`` or ``QSVR``.

Only this module touches scikit-learn's private attributes. They are why its version has an upper bound.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import comb
from typing import Any

import numpy as np
from qiskit_machine_learning.algorithms import QSVC, QSVR


@dataclass(frozen=True, eq=False)
class SVM:
    """The support vectors ``rows`` are sorted by class, with ``counts`` of each.

    The coefficients, ``C`` and ``epsilon`` are as in ``SVC`` and ``SVR``; a classifier has no ``epsilon``.
    A margin times ``calibration_slope`` is the log odds of its class.
    """

    rows: np.ndarray
    counts: np.ndarray
    dual_coef: np.ndarray
    intercept: np.ndarray
    C: float
    epsilon: float | None
    calibration_slope: float = 1.0

    @classmethod
    def from_stock_model(cls, model: Any, encode: Callable[[Any], Any]) -> "SVM":
        """The solution in a fitted ``QSVC`` or ``QSVR``. Its margins are not calibrated."""
        # With a precomputed kernel, a row is known only by its place.
        rows = model.support_[:, None]
        if not isinstance(model.quantum_kernel, str):
            rows = encode(np.asarray(model._BaseLibSVM__Xfit)[model.support_])
        is_classifier = hasattr(model, "classes_")
        counts = model.n_support_ if is_classifier else np.full(2, len(rows))
        epsilon = None if is_classifier else model.epsilon
        return cls(rows, counts, model.dual_coef_, model.intercept_, model.C, epsilon)

    def check_shapes(self, classes: np.ndarray | None) -> None:
        """libsvm trusts its arrays to agree with each other, and a file's might not."""
        rows, count = len(self.rows), 2 if classes is None else len(classes)
        shapes = self.counts.shape, self.dual_coef.shape, self.intercept.shape
        is_counted = self.counts.min() >= 0 and (classes is None or self.counts.sum() == rows)
        if not is_counted or shapes != ((count,), (count - 1, rows), (comb(count, 2),)):
            raise ValueError("the support vectors do not match their coefficients")

    def as_stock_model(self, kernel: Any, classes: np.ndarray | None, decision_shape: str) -> Any:
        """A fitted ``QSVC`` or ``QSVR`` that evaluates ``kernel`` against the support vectors alone.

        Its own ``fit`` would keep, and later measure against, every training row. So it is fitted to a
        dummy problem, which sets up its internals, and then given this solution.
        """
        # Both take this name, though their annotations allow only a kernel.
        precomputed: Any = "precomputed"
        if classes is None:
            model, labels = QSVR(quantum_kernel=precomputed, epsilon=self.epsilon), np.arange(2.0)
        else:
            model = QSVC(quantum_kernel=precomputed, decision_function_shape=decision_shape)
            labels = np.repeat(classes, 2)
        model.C, model.random_state = self.C, 0
        model.fit(np.eye(len(labels)), labels)
        del model.n_features_in_
        model.quantum_kernel = kernel
        model._BaseLibSVM__Xfit, model.shape_fit_ = self.rows, self.rows.shape
        model.support_ = np.arange(len(self.rows), dtype=np.int32)
        model._n_support = self.counts.astype(np.int32)
        model.dual_coef_, model.intercept_ = self.dual_coef, self.intercept
        # For two classes, libsvm's signs are the opposite of scikit-learn's.
        sign = -1.0 if classes is not None and len(classes) == 2 else 1.0
        model._dual_coef_ = np.ascontiguousarray(sign * self.dual_coef)
        model._intercept_ = sign * self.intercept
        return model
