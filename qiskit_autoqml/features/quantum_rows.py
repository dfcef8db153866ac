"""Rows that are quantum states, and what stands in for a feature extractor when rows are."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import Pauli
from scipy.spatial import KDTree

_FINGERPRINT_SIZE, _SAME_FINGERPRINT = 8, 1e-5
# So few distinct states, each repeated so often, are an alphabet such as the Bell states, not copies.
_LARGEST_ALPHABET, _LEAST_REPEATS = 16, 4


@dataclass(frozen=True, eq=False)
class QuantumRows:
    """Normalised ``states`` of shape (rows, 2**qubits), and the ``circuits`` that prepare them, if given.

    It is indexed by rows as an array is, and ``np.asarray`` gives the states.
    """

    states: np.ndarray
    circuits: list[QuantumCircuit] | None = None

    ndim = 2

    def __post_init__(self) -> None:
        if self.states.ndim != 2 or self.states.shape[1] != 2**self.num_qubits:
            raise ValueError(f"states cannot have the shape {self.states.shape}")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.states.shape

    @property
    def num_qubits(self) -> int:
        return self.states.shape[1].bit_length() - 1

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, which: Any) -> Any:
        states = self.states[which]
        rows = np.arange(len(self))[which[0] if isinstance(which, tuple) else which]
        if states.shape != (rows.size, self.states.shape[1]):
            return states
        return QuantumRows(states, self.circuits and [self.circuits[row] for row in rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.states, dtype, copy=copy)

    def __repr__(self) -> str:
        return (
            f"QuantumRows({len(self)} {'circuits' if self.circuits else 'states'}, {self.num_qubits} qubits)"
        )

    def check_runs_on_backend(self) -> None:
        if self.circuits is None:
            raise ValueError(
                "Only rows that are QuantumCircuits run on a backend, and these are amplitudes. A device "
                "needs the gates that prepare a state, and for an arbitrary one their number doubles with "
                "each qubit. Pass the circuits, or use the model on the exact engine."
            )

    def fingerprints(self) -> np.ndarray:
        """A few numbers near 1 for each row, which tell states apart and ignore their global phase."""
        # NumPy promises to keep this generator's stream, and checkpoints rely on it.
        probes = np.random.RandomState(0).randn(self.shape[1], 2 * _FINGERPRINT_SIZE).view(complex)
        return np.abs(self.states @ probes)

    def copy_groups(self) -> np.ndarray:
        """An id for each row, shared by rows that are the same state."""
        points, ids = self.fingerprints(), np.full(len(self), -1)
        tree, count = KDTree(points), 0
        for row, point in enumerate(points):
            if ids[row] < 0:
                ids[tree.query_ball_point(point, _SAME_FINGERPRINT)] = count
                count += 1
        return np.arange(len(self)) if count <= min(_LARGEST_ALPHABET, len(self) / _LEAST_REPEATS) else ids


@dataclass
class StateFeatures:
    """The ``features_`` of a model of quantum rows. Its circuits read no numbers, so the pool is empty."""

    num_qubits: int
    notes: list[str] = field(default_factory=list)

    size = num_features = 0
    image_shape = None
    is_cross_fitted = False

    def transform(self, X: QuantumRows, features: np.ndarray | None = None) -> QuantumRows:
        return X

    def reading(self, inputs: np.ndarray) -> "StateFeatures":
        return self

    def names(self) -> list[str]:
        return []

    pool_names = names

    def classical(self, rows: QuantumRows) -> np.ndarray:
        """What a classical model could be given: every Pauli expectation of one qubit or two neighbours."""
        width, parts = min(2, self.num_qubits), []
        labels = [a + b for a in "IXYZ" for b in "IXYZ"][1:] if width == 2 else list("XYZ")
        paulis = np.array([Pauli(label).to_matrix() for label in labels])
        for low in range(self.num_qubits - width + 1):
            pair_first = rows.states.reshape(len(rows), -1, 2**width, 2**low).swapaxes(1, 2)
            split = pair_first.reshape(len(rows), 2**width, -1)
            values = np.einsum("nab,pba->np", split @ split.conj().swapaxes(1, 2), paulis).real
            # The previous pair already gave X, Y and Z of the lower qubit.
            parts.append(values[:, 3 * (low > 0) :])
        return np.hstack(parts)
