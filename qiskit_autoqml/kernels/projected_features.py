"""A circuit's one-qubit expectation values, as a scikit-learn transformer."""

import copy
from typing import Any, Self

import numpy as np
from qiskit.circuit import QuantumCircuit
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from qiskit_autoqml.kernels.base import CircuitKernel, checked_rows
from qiskit_autoqml.kernels.exact import ExactKernel


class ProjectedFeatures(TransformerMixin, BaseEstimator):
    """The expectations of X, Y and Z on each qubit, as columns for any classical model.

    The columns are ``X0, X1, ..., Y0, Y1, ..., Z0, Z1, ...``. An RBF kernel on them with ``gamma / 2`` is
    the projected kernel. Fitting learns nothing and measures nothing.

    Parameters
    ----------
    feature_map : QuantumCircuit, ExactKernel or BackendKernel
        A circuit runs on the exact engine; column ``i`` of the data binds to ``feature_map.parameters[i]``.
        A kernel lends its circuit, its trained parameters, and its backend and budget. To list several
        circuits in a grid search, wrap each in an ``ExactKernel``: scikit-learn cannot tabulate circuits.
    n_jobs : int, optional
        Threads, for a circuit. The default is every core.

    Attributes
    ----------
    kernel_ : ExactKernel or BackendKernel
        What computes or measures the values.

    Examples
    --------
    >>> from qiskit.circuit.library import z_feature_map
    >>> ProjectedFeatures(z_feature_map(1, reps=1)).fit_transform([[np.pi / 6]]).round(3) + 0
    array([[0.5  , 0.866, 0.   ]])
    """

    def __init__(self, feature_map: QuantumCircuit | CircuitKernel, *, n_jobs: int | None = None) -> None:
        self.feature_map, self.n_jobs = feature_map, n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        kernel = self._kernel()
        checked_rows(X, kernel.num_features, "X", allow_complex=True)
        validate_data(self, X, skip_check_array=True)
        # Training the kernel again must not change the columns that a later step was fitted on.
        self.kernel_ = copy.deepcopy(kernel) if kernel.num_training_parameters else kernel
        return self

    def transform(self, X: Any) -> np.ndarray:
        """An array of shape (rows, 3 * qubits). On a backend, no row is measured twice."""
        check_is_fitted(self)
        vectors = self.kernel_.bloch_vectors(validate_data(self, X, reset=False, skip_check_array=True))
        return vectors.swapaxes(1, 2).reshape(len(vectors), 3 * vectors.shape[1])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        qubits = range(self.kernel_.feature_map.num_qubits)
        return np.array([f"{pauli}{qubit}" for pauli in "XYZ" for qubit in qubits], object)

    def on_backend(self, backend: Any = None, shots: int = 1024, **options: Any) -> Self:
        """A copy, fitted if this is, that measures on ``backend``. ``options`` go to :class:`BackendKernel`.

        Its clones share the budget and all that was measured.
        """
        from qiskit_autoqml.kernels.backend import BackendKernel

        circuit = self._current_kernel().bound_feature_map
        kernel = BackendKernel(feature_map=circuit, kind="projected", backend=backend, shots=shots, **options)
        twin = copy.copy(self)
        twin.feature_map = kernel
        if hasattr(self, "kernel_"):
            twin.kernel_ = kernel
        return twin

    def estimate(self, X: Any) -> Any:
        """What transforming ``X`` would cost on the backend now. Nothing is submitted."""
        if isinstance(kernel := self._current_kernel(), ExactKernel):
            raise ValueError("The exact engine takes no device time. Call on_backend(backend) first.")
        return kernel.estimate_bloch_vectors(X)

    def _current_kernel(self) -> Any:
        return self.kernel_ if hasattr(self, "kernel_") else self._kernel()

    def _kernel(self) -> Any:
        if isinstance(self.feature_map, CircuitKernel):
            return self.feature_map
        return ExactKernel(feature_map=self.feature_map, kind="projected", n_jobs=self.n_jobs)
