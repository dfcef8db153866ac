"""Where a search's Gram matrices come from when not from the compiled engine or a backend."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.circuits.simplify import without_dead_gates
from qiskit_autoqml.engine.gram import gram_matrix
from qiskit_autoqml.engine.plan import plan_circuit
from qiskit_autoqml.engine.torch_gram import torch_gram_matrix


@dataclass
class TorchSource:
    kernel_kind: int
    device: Any

    def __call__(self, circuit: Circuit, pool: np.ndarray) -> np.ndarray:
        return torch_gram_matrix(
            plan_circuit(circuit, self.kernel_kind),
            circuit.columns(pool),
            None,
            gamma=1.0,
            device=self.device,
        )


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

    def __call__(self, circuit: Circuit, pool: np.ndarray) -> np.ndarray:
        if len(pool) not in self.draws:
            upper = np.triu(np.random.default_rng(self.seed).standard_normal((len(pool),) * 2), 1)
            self.draws[len(pool)] = upper + upper.T
        exact = gram_matrix(plan_circuit(circuit, self.kernel_kind), circuit.columns(pool))
        survival = (1 - self.two_qubit_error) ** (
            2 * without_dead_gates(circuit, self.kernel_kind).num_entanglers
        )
        chance = survival * np.abs(exact)
        return exact + self.draws[len(pool)] * np.sqrt(np.abs(chance * (1 - chance)) / self.shots) / survival
