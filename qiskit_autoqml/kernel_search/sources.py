"""Where a search's Gram matrices come from when not from the compiled engine."""

import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.circuits.simplify import KERNELS, without_dead_gates
from qiskit_autoqml.engine.gram import gram_matrix
from qiskit_autoqml.engine.plan import plan_circuit
from qiskit_autoqml.engine.torch_gram import torch_gram_matrix
from qiskit_autoqml.kernel_search.designs import Designs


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


@dataclass
class BackendSource:
    """Kernels measured on a backend, all under one ``budget``."""

    kernel_kind: int
    backend: Any
    shots: int
    budget: Any
    seed: int
    stays_local = True

    def __call__(self, circuit: Circuit, pool: np.ndarray) -> np.ndarray:
        return self.kernel(circuit).evaluate(pool[:, circuit.features])

    def kernel(self, circuit: Circuit) -> Any:
        from qiskit_autoqml.kernels.backend import BackendKernel

        # Seeded by the circuit, so that a resumed search draws the same shots.
        seed = zlib.crc32(circuit.gates.tobytes() + circuit.angles.tobytes(), self.seed % 2**32)
        options = {
            "shots": self.shots,
            "kind": KERNELS[self.kernel_kind],
            "seed": seed,
            "budget": self.budget,
        }
        return BackendKernel(feature_map=circuit.to_qiskit(), backend=self.backend, **options)

    def check_affordable(self, typical: Designs, pool: np.ndarray, circuits: int) -> None:
        """Refuse, before any job, a search of ``circuits`` like ``typical`` that would exceed the budget."""
        examples = [typical.circuit(index) for index in range(len(typical))]
        costs = [self.kernel(circuit).estimate(pool[:, circuit.features]) for circuit in examples]
        self.budget.check(sum(costs) * -(-circuits // len(costs)))
