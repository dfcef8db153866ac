"""Complex arrays, ``Statevector``s and ``QuantumCircuit``s as checked :class:`QuantumRows`."""

from typing import Any

import numpy as np
import pandas as pd
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import DensityMatrix, StabilizerState, Statevector

from qiskit_autoqml.engine.dense_states import prepared_state
from qiskit_autoqml.features.quantum_rows import QuantumRows
from qiskit_autoqml.support.memory import require_memory
from qiskit_autoqml.support.messages import counted

_QUANTUM_TYPES = (QuantumCircuit, Statevector, DensityMatrix, StabilizerState)
# Wide enough for single precision, and for amplitudes that were printed with five decimals.
_NORM_TOLERANCE = 1e-4
# An irrational share, so that no state of simple amplitudes lies on the boundary.
_LARGE_SHARE = 1 / np.e


def is_quantum(X: Any) -> bool:
    """Whether the rows are quantum states. A real array is a table, even if its rows have length 1."""
    if isinstance(X, (QuantumRows, *_QUANTUM_TYPES)):
        return True
    if isinstance(X, pd.DataFrame):
        return any(dtype.kind == "c" for dtype in X.dtypes.tolist())
    if isinstance(X, np.ndarray) and (X.dtype != object or X.ndim != 1):
        return X.dtype.kind == "c" or (X.dtype == object and X.size > 0 and isinstance(X.flat[0], complex))
    return isinstance(X, list | tuple | np.ndarray | pd.Series) and any(map(_is_quantum_row, X))


def quantum_rows(X: Any, num_qubits: int | None = None) -> QuantumRows:
    """The checked rows, in which a state has the same amplitudes whatever global phase it was given."""
    if isinstance(X, _QUANTUM_TYPES):
        raise ValueError(f"X is one {type(X).__name__}. Pass a list with one for each row, such as [X].")
    if not isinstance(X, QuantumRows):
        X = X.to_numpy() if isinstance(X, pd.DataFrame | pd.Series) else X
        is_stack = isinstance(X, np.ndarray) and X.dtype != object
        X = QuantumRows(_standardised(X)) if is_stack else _from_objects(list(X))
    if num_qubits not in (None, X.num_qubits):
        raise ValueError(f"X holds states of {X.num_qubits} qubits, but this model takes {num_qubits}.")
    return X


def _is_quantum_row(row: Any) -> bool:
    if isinstance(row, list | tuple):
        return complex in map(type, row) or np.complex128 in map(type, row)
    return isinstance(row, _QUANTUM_TYPES) or (isinstance(row, np.ndarray) and row.dtype.kind == "c")


def _from_objects(rows: list[Any]) -> QuantumRows:
    if not rows:
        raise ValueError("X has no rows.")
    sizes = [_size(row, place) for place, row in enumerate(rows)]
    if odd := next((place for place, size in enumerate(sizes) if size != sizes[0]), None):
        raise ValueError(
            f"The rows have different widths: row 0 has {_width(sizes[0])}, and row {odd} has "
            f"{_width(sizes[odd])}. Give every row the same number of qubits."
        )
    require_memory(
        32.0 * len(rows) * min(sizes[0], 2**200),
        f"Holding {len(rows):,} states of {_width(sizes[0])}",
        "Use fewer qubits or rows, and circuits that are not transpiled to a device's width.",
    )
    states = np.empty((len(rows), sizes[0]), complex)
    for place, row in enumerate(rows):
        try:
            states[place] = prepared_state(row) if isinstance(row, QuantumCircuit) else np.ravel(row)
        except ValueError as error:
            raise ValueError(f"Row {place} cannot be used as a quantum state: {error}.") from error
    has_circuits = all(isinstance(row, QuantumCircuit) for row in rows)
    return QuantumRows(_standardised(states), list(map(_own_copy, rows)) if has_circuits else None)


def _size(row: Any, place: int) -> int:
    """The number of amplitudes."""
    if isinstance(row, QuantumCircuit):
        return 2**row.num_qubits
    if isinstance(row, DensityMatrix | StabilizerState) or np.squeeze(row).ndim > 1:
        raise ValueError(
            f"Row {place} is a {type(row).__name__}, and not a state vector. Quantum rows are pure states: "
            "vectors of amplitudes, Statevectors or QuantumCircuits."
        )
    if isinstance(row, Statevector) and row.num_qubits is None:
        raise ValueError(f"Row {place} has the dimensions {row.dims()}. Quantum rows are states of qubits.")
    return np.asarray(row).size


def _width(size: int) -> str:
    qubits = size.bit_length() - 1
    return f"{size} amplitudes" if size & (size - 1) else counted(qubits, "qubit")


def _own_copy(circuit: QuantumCircuit) -> QuantumCircuit:
    """A copy that later edits cannot reach, without the metadata, which a model file should not carry."""
    copy = circuit.copy()
    copy.metadata = {}
    return copy


def _standardised(amplitudes: np.ndarray) -> np.ndarray:
    """A copy whose rows have norm 1, and whose first large amplitude is positive."""
    # Some generators return each state as a column.
    shape = amplitudes.shape[:2] if amplitudes.shape[2:] == (1,) else amplitudes.shape
    if len(shape) != 2 or not shape[0] or shape[1] < 2 or shape[1] & (shape[1] - 1):
        raise ValueError(
            "Complex data not supported, other than quantum states: a row for each state, with 2, 4, 8 or "
            f"another power of two of amplitudes. X has shape {amplitudes.shape}."
            + " Pass a single state as [X]."
            * (len(shape) == 1)
        )
    states = np.array(amplitudes.reshape(shape), complex, order="C")
    sizes = np.abs(states)
    norms = np.sqrt(np.einsum("ij,ij->i", sizes, sizes))
    if not (is_unit := np.abs(norms - 1) < _NORM_TOLERANCE).all():
        row = int(is_unit.argmin())
        if not np.isfinite(norms[row]):
            raise ValueError(f"Input X contains NaN or infinity, first in row {row}.")
        raise ValueError(
            f"Quantum states must be normalised, and row {row} has norm {norms[row]:.6g}. Divide each row by "
            "its norm. If the numbers are not amplitudes, pass their real and imaginary parts as columns."
        )
    first = np.arange(len(states)), (sizes > _LARGE_SHARE * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    states *= (states[first].conj() / sizes[first] / norms)[:, None]
    return states
