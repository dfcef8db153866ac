"""Where a search's Gram matrices come from, outside the compiled loop and off a backend."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qiskit_autoqml.circuits.circuit import KIND, PARTNER, QUBIT, Circuit
from qiskit_autoqml.circuits.gates import NONE, two_qubit_costs
from qiskit_autoqml.circuits.simplify import PROJECTED, without_dead_gates
from qiskit_autoqml.engine.bloch import projected_gram
from qiskit_autoqml.engine.paths import bloch_vectors, circuit_gram


@dataclass
class ExactSource:
    kernel_kind: int
    device: Any = "cpu"

    def __call__(self, circuit: Circuit, pool: np.ndarray, gamma: float) -> np.ndarray:
        return circuit_gram(circuit, self.kernel_kind, pool, gamma=gamma, device=self.device)


@dataclass
class ShotNoiseSource:
    """The exact kernel plus the error that ``shots`` would leave, as mitigating the CX errors amplifies it.

    Every circuit gets the same draws, so that comparisons between circuits are not down to luck.
    """

    kernel_kind: int
    shots: int
    two_qubit_error: float
    seed: int
    draws: dict[int, np.ndarray] = field(default_factory=dict)

    def __call__(self, circuit: Circuit, pool: np.ndarray, gamma: float) -> np.ndarray:
        circuit = without_dead_gates(circuit, self.kernel_kind)
        if self.kernel_kind == PROJECTED:
            return projected_gram(self._measured_bloch_vectors(circuit, pool), None, gamma, 1)
        return self.measured_gram(circuit_gram(circuit, self.kernel_kind, pool), circuit.two_qubit_cost)

    def measured_gram(self, exact: np.ndarray, two_qubit_gates: int) -> np.ndarray:
        """Fidelities or overlaps with the error of their shots."""
        if len(exact) not in self.draws:
            upper = np.triu(np.random.default_rng(self.seed).standard_normal(exact.shape), 1)
            self.draws[len(exact)] = upper + upper.T
        survival = max((1 - self.two_qubit_error) ** (2 * two_qubit_gates), 1e-12)
        chance = survival * np.abs(exact)
        return exact + self.draws[len(exact)] * np.sqrt(np.abs(chance * (1 - chance)) / self.shots) / survival

    def _measured_bloch_vectors(self, circuit: Circuit, pool: np.ndarray) -> np.ndarray:
        """A qubit suffers only from the gates near it, so a wide map is no noisier than a narrow one."""
        circuit = circuit.without_idle_qubits()
        wires, costs = circuit.gates[:, QUBIT : PARTNER + 1], two_qubit_costs(circuit.gates[:, KIND])
        is_pair = wires[:, 1] != NONE
        own_gates = np.bincount(wires[is_pair].ravel(), np.repeat(costs[is_pair], 2), circuit.num_qubits)
        draws = np.random.default_rng(self.seed).standard_normal((circuit.num_qubits, len(pool), 3))
        return self.measured(bloch_vectors(circuit, pool), own_gates[:, None], draws.swapaxes(0, 1))

    def measured(self, vectors: np.ndarray, two_qubit_gates: Any, draws: np.ndarray) -> np.ndarray:
        """Bloch vectors with the error of their shots, from standard normal ``draws``."""
        # Each axis is read both ways, and mitigating the gates' errors magnifies the shots' error.
        survival = (1 - self.two_qubit_error) ** two_qubit_gates
        return (
            vectors + draws * np.sqrt((1 - (survival * vectors) ** 2).clip(0) / (2 * self.shots)) / survival
        )
