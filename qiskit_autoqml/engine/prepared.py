"""Rows that many kernel matrices share, such as a model's support vectors, with their states at hand."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.engine.gram import embed_rows, fill_block
from qiskit_autoqml.engine.plan import Plan, plan_circuit
from qiskit_autoqml.engine.wide.choice import NARROW
from qiskit_autoqml.support.threads import row_blocks

# The most that the states of either side may take. A model keeps its side for as long as it lives.
_MOST_BYTES = 32 * 2**20


@dataclass(frozen=True, eq=False)
class PreparedRows:
    circuit: Circuit
    plan: Plan
    count: int
    panels: np.ndarray

    @classmethod
    def of(cls, circuit: Circuit, kernel_kind: int, Y: np.ndarray) -> Self | None:
        """``None`` if the circuit is too wide, or the states are too large to keep."""
        plan = plan_circuit(circuit, kernel_kind)
        if plan.widths.max(initial=0) > NARROW or len(Y) > _rows_that_fit(plan):
            return None
        return cls(circuit, plan, len(Y), embed_rows(plan, circuit.columns(Y), 1))

    def gram(self, X: np.ndarray, gamma: float, threads: int) -> np.ndarray:
        """The kernel between the rows of ``X`` and these."""
        X, out = self.circuit.columns(X), np.empty((len(X), self.count))
        for rows in row_blocks(len(X), _rows_that_fit(self.plan)):
            left = embed_rows(self.plan, X[rows], threads)
            fill_block(self.plan, float(gamma), left, self.panels, False, out[rows], threads)
        return out


def _rows_that_fit(plan: Plan) -> int:
    return _MOST_BYTES // (8 * max(1, int(plan.offsets[-1])))
