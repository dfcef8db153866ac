"""Many circuits from gates to held-out SVM decisions, without returning to Python."""

import numpy as np

from qiskit_autoqml.engine.plan import plan_gates
from qiskit_autoqml.engine.simd import take_ticket
from qiskit_autoqml.engine.smo import LANES, held_out_decisions
from qiskit_autoqml.engine.states import embed_panels
from qiskit_autoqml.engine.tiles import fill_gram
from qiskit_autoqml.support.compiling import compiled


@compiled
def cross_validate_queue(
    queue: np.ndarray,
    gates: np.ndarray,
    angles: np.ndarray,
    penalties: np.ndarray,
    num_qubits: int,
    code: int,
    columns: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    class_starts: np.ndarray,
    folds: np.ndarray,
    epsilon: float,
    tolerance: float,
    out: np.ndarray,
) -> None:
    """Take circuits off ``queue``, a counter that threads share, until none is left.

    ``columns`` are float32 panels; the other arguments are those of :func:`held_out_decisions`.
    """
    stride, first_row, symmetric = len(columns) * LANES, np.int64(0), len(weights) > 0
    K = np.empty((stride, stride), np.float32)
    while (index := take_ticket(queue)) < len(gates):
        plan = plan_gates(gates[index], angles[index], num_qubits, code)
        embedded = np.empty((len(columns), plan.offsets[len(plan.widths)], LANES), np.float32)
        embed_panels(plan, columns, embedded)
        fill_gram(plan, 1.0, embedded, embedded, symmetric, first_row, stride, K)
        held_out_decisions(
            K.reshape(stride * stride),
            targets,
            weights,
            class_starts,
            folds,
            penalties[index],
            epsilon,
            tolerance,
            out[index],
        )
