"""Circuits from gates to cross-validated losses, without returning to Python."""

from typing import NamedTuple

import numpy as np

from qiskit_autoqml.engine.losses import judge
from qiskit_autoqml.engine.plan import plan_gates
from qiskit_autoqml.engine.simd import take_ticket
from qiskit_autoqml.engine.smo import LANES, held_out_decisions
from qiskit_autoqml.engine.states import embed_panels
from qiskit_autoqml.engine.tiles import fill_gram
from qiskit_autoqml.support.compiling import compiled


class Splits(NamedTuple):
    """The rows' side of a cross-validation, as :func:`held_out_decisions` describes it."""

    targets: np.ndarray
    weights: np.ndarray
    class_starts: np.ndarray
    folds: np.ndarray
    epsilon: float
    tolerance: float


class Outcomes(NamedTuple):
    """Results with one entry for each circuit. ``decisions`` is empty unless they are wanted."""

    verdicts: np.ndarray
    row_losses: np.ndarray
    decisions: np.ndarray


@compiled
def cross_validate_gram(K: np.ndarray, C: float, splits: Splits, outcomes: Outcomes, index: int) -> None:
    """Fill entry ``index`` of ``outcomes`` from a float32 Gram matrix padded to whole registers."""
    targets, weights, class_starts, folds, epsilon, tolerance = splits
    decisions = (
        np.empty(outcomes.decisions.shape[1:]) if not len(outcomes.decisions) else outcomes.decisions[index]
    )
    held_out_decisions(K, targets, weights, class_starts, folds, C, epsilon, tolerance, decisions)
    classes = len(class_starts) - 1
    judge(decisions, targets, weights, classes, folds, outcomes.row_losses[index], outcomes.verdicts[index])


@compiled
def cross_validate_queue(
    queue: np.ndarray,
    gates: np.ndarray,
    angles: np.ndarray,
    Cs: np.ndarray,
    num_qubits: int,
    code: int,
    columns: np.ndarray,
    splits: Splits,
    outcomes: Outcomes,
) -> None:
    """Take circuits off ``queue``, a counter that threads share, until none is left."""
    stride = len(columns) * LANES
    # Computed, because numba would compile the callee again for literal arguments.
    first_row, symmetric = stride - stride, stride > 0
    K = np.empty((stride, stride), np.float32)
    while True:
        index = take_ticket(queue)
        if index >= len(gates):
            return
        plan = plan_gates(gates[index], angles[index], num_qubits, code)
        embedded = np.empty((len(columns), plan.offsets[len(plan.widths)], LANES), np.float32)
        embed_panels(plan, columns, embedded)
        fill_gram(plan, 1.0, embedded, embedded, symmetric, first_row, stride, K)
        cross_validate_gram(K, Cs[index], splits, outcomes, index)
