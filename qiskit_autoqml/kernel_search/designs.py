"""A batch of decoded genomes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qiskit_autoqml.circuits.circuit import FEATURE, KIND, OFFSET, PARTNER, QUBIT, SCALE, Circuit
from qiskit_autoqml.circuits.gates import NONE


@dataclass(frozen=True, eq=False)
class Designs:
    """Circuits padded to one length with gates of kind ``NONE``, each with its C and component count."""

    num_qubits: int
    gates: np.ndarray
    angles: np.ndarray
    Cs: np.ndarray
    components: np.ndarray

    @classmethod
    def from_fields(
        cls,
        num_qubits: int,
        *,
        kinds: np.ndarray,
        qubits: np.ndarray,
        partners: np.ndarray,
        features: np.ndarray,
        angles: np.ndarray,
        Cs: np.ndarray,
        components: np.ndarray,
    ) -> "Designs":
        """From (circuits, genes) arrays. An angle multiplies the gate's feature, if it has one."""
        gates = np.empty((*kinds.shape, 4), np.int32)
        gates[..., KIND], gates[..., QUBIT] = kinds, qubits
        gates[..., PARTNER], gates[..., FEATURE] = partners, features
        parts = np.empty((*kinds.shape, 2))
        parts[..., SCALE] = np.where(features != NONE, angles, 0.0)
        parts[..., OFFSET] = angles - parts[..., SCALE]
        return cls(num_qubits, gates, parts, Cs, components)

    def __len__(self) -> int:
        return len(self.gates)

    def take(self, which: np.ndarray | list[int] | slice) -> "Designs":
        return Designs(
            self.num_qubits,
            self.gates[which],
            self.angles[which],
            self.Cs[which],
            self.components[which],
        )

    def circuit(self, index: int) -> Circuit:
        present = self.gates[index, :, KIND] != NONE
        return Circuit(self.num_qubits, self.gates[index, present], self.angles[index, present])

    def keys(self) -> list[int]:
        """A hash of each circuit and its C, equal where two genomes decode alike."""
        return [
            hash((gates.tobytes(), angles.tobytes(), C))
            for gates, angles, C in zip(self.gates, self.angles, self.Cs.tolist(), strict=True)
        ]

    @cached_property
    def entanglers(self) -> np.ndarray:
        return (self.gates[..., PARTNER] != NONE).sum(axis=1)

    def sizes(self, entangler_weight: float) -> np.ndarray:
        """Each circuit's local gates plus ``entangler_weight`` for each CX."""
        return (self.gates[..., KIND] != NONE).sum(axis=1) + (entangler_weight - 1) * self.entanglers
