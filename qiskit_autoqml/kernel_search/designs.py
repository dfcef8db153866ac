"""A batch of decoded genomes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np

from qiskit_autoqml.circuits.circuit import FEATURE, KIND, OFFSET, PARTNER, QUBIT, SCALE, Circuit
from qiskit_autoqml.circuits.gates import CX, NONE
from qiskit_autoqml.evolution.problem import bytes_of_each


@dataclass(frozen=True, eq=False)
class Designs:
    """Circuits padded to one length with gates of kind ``NONE``, each with its C and component count.

    ``formulas`` has each circuit's own, and is ``None`` if no circuit has any. ``gammas`` are the
    projected kernel's rates, and ``None`` if all are 1.
    """

    num_qubits: int
    gates: np.ndarray
    angles: np.ndarray
    Cs: np.ndarray
    components: np.ndarray
    formulas: tuple[tuple[str, ...], ...] | None = None
    gammas: np.ndarray | None = None

    @classmethod
    def from_circuits(
        cls, circuits: list[Circuit], Cs: np.ndarray, gammas: np.ndarray | None = None
    ) -> "Designs":
        shape = len(circuits), max(1, *map(len, circuits))
        gates, angles = np.full((*shape, 4), NONE, np.int32), np.zeros((*shape, 2))
        for index, circuit in enumerate(circuits):
            gates[index, : len(circuit)], angles[index, : len(circuit)] = circuit.gates, circuit.angles
        width, formulas = max(c.num_qubits for c in circuits), tuple(c.formulas for c in circuits)
        return cls(width, gates, angles, Cs, np.zeros(len(circuits), int), formulas, gammas)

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
            self.formulas and tuple(self.formulas[k] for k in np.arange(len(self))[which]),
            None if self.gammas is None else self.gammas[which],
        )

    def circuit(self, index: int) -> Circuit:
        present = self.gates[index, :, KIND] != NONE
        formulas = self.formulas[index] if self.formulas else ()
        return Circuit(self.num_qubits, self.gates[index, present], self.angles[index, present], formulas)

    def gamma(self, index: int) -> float:
        return 1.0 if self.gammas is None else float(self.gammas[index])

    def keys(self, with_C: bool = True) -> list[int]:
        """A hash of each circuit, its gamma and its C, equal where two genomes decode alike."""
        parts: Iterable[tuple[bytes, bytes, tuple[str, ...]]]
        if self.formulas is None:
            parts = zip(bytes_of_each(self.gates), bytes_of_each(self.angles), repeat(()))
        else:
            circuits = map(self.circuit, range(len(self)))
            parts = ((c.gates.tobytes(), c.angles.tobytes(), c.formulas) for c in circuits)
        gammas = repeat(1.0) if self.gammas is None else self.gammas.tolist()
        return list(map(hash, zip(parts, self.Cs.tolist() if with_C else repeat(0), gammas, strict=False)))

    @property
    def is_elementary(self) -> bool:
        """Whether the engine can run the arrays as they are."""
        return self.formulas is None and self.gates[..., KIND].max(initial=CX) <= CX

    @property
    def qubits_in_use(self) -> np.ndarray:
        # The last place collects the gates that are absent or have no partner.
        used = np.zeros((len(self), self.num_qubits + 1), bool)
        wires = np.where(self.gates[..., KIND, None] == NONE, NONE, self.gates[..., QUBIT : PARTNER + 1])
        used[np.arange(len(self))[:, None, None], wires] = True
        return used[:, :-1].sum(axis=1)

    @cached_property
    def entanglers(self) -> np.ndarray:
        return (self.gates[..., PARTNER] != NONE).sum(axis=1)

    def sizes(self, entangler_weight: float) -> np.ndarray:
        """Each circuit's local gates plus ``entangler_weight`` for each CX."""
        return (self.gates[..., KIND] != NONE).sum(axis=1) + (entangler_weight - 1) * self.entanglers
