"""What a fitted kernel estimator can do: predict, choose another circuit, export, move to a backend."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from qiskit_autoqml.kernel_search.estimator import KernelSearchEstimator
from qiskit_autoqml.kernel_search.problem import target_units
from qiskit_autoqml.kernel_search.support_vectors import MAX_EXACT_ROWS, solve_exactly, solve_low_rank
from qiskit_autoqml.kernels.exact import ExactKernel
from qiskit_autoqml.support.devices import uses_torch
from qiskit_autoqml.support.threads import map_threads, row_blocks, single_threaded_blas, thread_count

# Kernel entries in a block of predictions: few enough to stay in cache.
_BLOCK_ENTRIES = 250_000
_LOW_RANK_NOTE = (
    f"With more than {MAX_EXACT_ROWS:,} rows, the final model is a low-rank (Nyström) one: landmark rows "
    "stand in for support vectors, and logistic or ridge regression for the SVM's loss."
)


class KernelEstimator(KernelSearchEstimator):
    """The fitted half of ``AutoQSVC`` and ``AutoQSVR``."""

    _SAVED = (*KernelSearchEstimator._SAVED, "_support", "_sharpness", "_epsilon")
    # Set while the model predicts on a backend.
    _measured_kernel: Any = None

    def select(self, index: int) -> Self:
        """A fitted copy, on the exact engine, that uses row ``index`` of ``pareto_front_``."""
        other = self._choosing(index)
        with single_threaded_blas():
            other._train(None)
        other._build()
        return other

    def on_backend(
        self, backend: Any = None, shots: int = 1024, *, refit: bool = False, **options: Any
    ) -> Self:
        """A fitted copy that measures its kernel on ``backend``.

        Parameters
        ----------
        backend : BackendV2
        shots : int
        refit : bool
            Measure the training kernel now and solve the SVM on it. By default the trained weights are
            kept, and nothing runs until the copy predicts.
        **options
            Passed to :class:`BackendKernel`, for example ``budget`` or ``seed``.
        """
        from qiskit_autoqml.kernels.backend import BackendKernel

        self._check_fitted()
        other = self._choosing(self.chosen_)
        if not refit:
            # Kept weights belong to the support vectors' exact states, so only new rows need measuring.
            options = {"known_rows": self._support.rows, **options}
        kernel = BackendKernel(
            feature_map=self.feature_map_, backend=backend, shots=shots, kind=self._kind, **options
        )
        other._measured_kernel = kernel
        if refit:
            other._train(kernel)
        other._build()
        return other

    def estimate(self, X: Any) -> Any:
        """The executions, jobs and seconds that predicting ``X`` would take on the model's backend."""
        if self._measured_kernel is None:
            raise ValueError(
                "This model runs on the exact engine. Call model.on_backend(backend).estimate(X)."
            )
        return self._measured_kernel.estimate(self.encode(X), self._support.rows)

    @property
    def kernel_(self) -> Any:
        """The ``ExactKernel`` or ``BackendKernel`` that predictions use."""
        self._check_fitted()
        return self._svm.quantum_kernel

    def _train(self, measured_kernel: Any) -> None:
        self._measured_kernel, training = measured_kernel, self._training
        finalist = self._finalists[self.chosen_]
        X = training["values"][:, np.searchsorted(training["features"], self._read_features())]
        self._epsilon = None
        if not hasattr(self, "classes_"):
            self._epsilon = getattr(self, "epsilon", 0.0) * self._target_spread
        is_exact = len(X) <= MAX_EXACT_ROWS
        solve = solve_exactly if is_exact else solve_low_rank
        kernel = measured_kernel or self._exact_kernel(self._circuit.to_qiskit())
        self._support = solve(kernel, X, training["y"], training["weights"], self._penalty, self._epsilon)
        # Logistic regression's decision values are log odds already.
        self._sharpness = finalist.sharpness if is_exact else 1.0
        self.notes_ = [] if is_exact else [_LOW_RANK_NOTE]

    @property
    def _target_spread(self) -> float:
        return (
            1.0
            if hasattr(self, "classes_")
            else target_units(self._training["y"], self._training["weights"])[1]
        )

    @property
    def _penalty(self) -> float:
        """C in the target's own units; the search worked with standardised ones."""
        return self._finalists[self.chosen_].penalty * self._target_spread

    def _exact_kernel(self, feature_map: Any) -> ExactKernel:
        return ExactKernel(feature_map=feature_map, kind=self._kind, n_jobs=self.n_jobs, device=self.device)

    def _build(self) -> None:
        self.feature_map_ = self._circuit.to_qiskit()
        self._svm = self._stock_model(self._measured_kernel or self._exact_kernel(self.feature_map_), "ovo")
        self.pareto_front_ = pd.DataFrame(
            {
                **finalist.figures,
                "qubits": finalist.circuit.num_qubits,
                "gates": len(finalist.circuit),
                "cx": finalist.circuit.num_entanglers,
                "features": len(finalist.circuit.features),
                "C": finalist.penalty,
                "chosen": index == self.chosen_,
            }
            for index, finalist in enumerate(self._finalists)
        )

    def _stock_model(self, kernel: Any, decision_shape: str) -> Any:
        classes = getattr(self, "classes_", None)
        settings = (
            {"epsilon": self._epsilon} if classes is None else {"decision_function_shape": decision_shape}
        )
        return self._support.as_stock_model(kernel, classes, C=self._penalty, **settings)

    def _pipeline(self, name: str) -> Pipeline:
        model = self._stock_model(self.kernel_, "ovr")
        return Pipeline([("encode", FunctionTransformer(self._choosing(self.chosen_).encode)), (name, model)])

    def _in_blocks(self, X: Any, answer: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """``answer(encode(X))``, in constant memory beyond the result."""
        X, features = self._checked(X), self._read_features()
        size = max(64, _BLOCK_ENTRIES // len(self._support.rows))
        # A backend gets all rows in one request, so that its budget is checked before the first job.
        if self._measured_kernel is not None or len(X) <= size:
            return answer(self.features_.transform(X, features))
        threads = 1 if uses_torch(self.device) else thread_count(self.n_jobs)
        out = None
        with single_threaded_blas():
            for part in row_blocks(len(X), 16 * size):
                rows = self.features_.transform(X[part], features)
                blocks = [rows[block] for block in row_blocks(len(rows), size)]
                answers = np.concatenate(map_threads(answer, blocks, threads))
                if out is None:
                    out = np.empty((len(X), *answers.shape[1:]), answers.dtype)
                out[part] = answers
        assert out is not None
        return out
