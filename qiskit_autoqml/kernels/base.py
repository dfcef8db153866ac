"""What the kernels share: a feature map with parameters to train, and input checks."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit_machine_learning.kernels import TrainableKernel


class CircuitKernel(TrainableKernel):
    """A kernel whose rows bind, in order, to the feature map's parameters that are not trained.

    The trained values become further columns, so new ones need no new circuit.
    """

    def __init__(
        self,
        feature_map: QuantumCircuit,
        training_parameters: Sequence[Parameter] | None,
        enforce_psd: bool,
    ) -> None:
        super().__init__(
            feature_map=feature_map.copy(), training_parameters=training_parameters, enforce_psd=enforce_psd
        )
        column_of = {parameter: column for column, parameter in enumerate(feature_map.parameters)}
        if unknown := [one for one in self.training_parameters if one not in column_of]:
            raise ValueError(f"The training parameter {unknown[0]} is not in the feature map.")
        self._trained_columns = [column_of[one] for one in self.training_parameters]
        if len(set(self._trained_columns)) < len(self._trained_columns):
            raise ValueError("training_parameters names a parameter twice.")
        self._data_columns = np.setdiff1d(np.arange(len(column_of)), self._trained_columns)
        self._num_features = len(self._data_columns)

    @property
    def feature_map(self) -> QuantumCircuit:
        """A copy of the circuit, so that it cannot drift from what is run."""
        return self._feature_map.copy()

    @property
    def bound_feature_map(self) -> QuantumCircuit:
        """The circuit with the training parameters at their present values."""
        return self._feature_map.assign_parameters(
            dict(zip(self.training_parameters, self._trained_values(), strict=True))
        )

    @abstractmethod
    def bloch_vectors(self, x_vec: Any) -> np.ndarray:
        """The expectations of X, Y and Z on each qubit for each row: shape (rows, qubits, 3)."""

    def _trained_values(self) -> np.ndarray:
        self._check_trainable_parameters()
        values = self.parameter_values.astype(np.float64)
        if not np.isfinite(values).all():
            raise ValueError(f"The training parameters must be finite, and are {values}.")
        return values

    def _all_parameters(self, X: np.ndarray) -> np.ndarray:
        """For checked rows, the values of all the feature map's parameters."""
        if not self._trained_columns:
            return X
        values = np.empty((len(X), self._feature_map.num_parameters), X.dtype)
        values[:, self._data_columns], values[:, self._trained_columns] = X, self._trained_values()
        return values


def check_gamma(gamma: float) -> None:
    """Refuse a rate at which the projected kernel is not one."""
    if not 0 < gamma < np.inf:
        raise ValueError(f"gamma must be a positive number, got {gamma!r}.")


def checked_rows(
    values: Any, num_parameters: int, name: str = "x_vec", *, allow_complex: bool = False
) -> np.ndarray:
    """``values`` as a finite matrix with one column for each parameter of the feature map."""
    rows = np.asarray(values)
    if np.iscomplexobj(rows) and not allow_complex:
        raise ValueError(f"{name} is complex, and gate angles are real. Pass real numbers.")
    rows = rows.astype(np.complex128 if np.iscomplexobj(rows) else np.float64, copy=False)
    if rows.ndim == 1:
        rows = rows[None]
    if rows.ndim != 2 or rows.shape[1] != num_parameters:
        raise ValueError(
            f"{name} has shape {rows.shape}, but the feature map has {num_parameters} parameters, so it "
            f"must have shape (rows, {num_parameters}). For an evolved feature map, pass model.encode(X)."
        )
    if not np.isfinite(rows).all():
        row = np.flatnonzero(~np.isfinite(rows).all(axis=1))[0]
        raise ValueError(f"{name} contains NaN or infinity, first in row {row}. Impute or drop those rows.")
    return rows


def checked_pair(
    x_vec: Any, y_vec: Any, num_parameters: int, *, allow_complex: bool = False
) -> tuple[np.ndarray, np.ndarray | None]:
    """Both sides, checked. The second is ``None`` if it equals the first, as when ``QSVC`` trains."""
    X = checked_rows(x_vec, num_parameters, allow_complex=allow_complex)
    Y = None if y_vec is None else checked_rows(y_vec, num_parameters, "y_vec", allow_complex=allow_complex)
    return X, None if Y is None or np.array_equal(X, Y) else Y
