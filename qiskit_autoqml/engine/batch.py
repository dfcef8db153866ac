"""Circuits from gates to cross-validated losses, without returning to Python."""

from typing import NamedTuple

import numpy as np

from qiskit_autoqml.engine.losses import SCORE, class_scores, judge
from qiskit_autoqml.engine.plan import plan_gates
from qiskit_autoqml.engine.simd import empty_like, take_ticket
from qiskit_autoqml.engine.smo import LANES, Splits, solve_folds
from qiskit_autoqml.engine.states import embed_panels
from qiskit_autoqml.engine.tiles import fill_gram
from qiskit_autoqml.support.compiling import compiled, inner


class Outcomes(NamedTuple):
    """Results with one entry for each circuit.

    ``margins`` and ``decisions`` are as in :func:`solve_folds`. The first starts as ``UNOPPOSED``, and the
    second has no repeats unless it is wanted.
    """

    verdicts: np.ndarray
    row_losses: np.ndarray
    margins: np.ndarray
    decisions: np.ndarray


def gram_room(rows: int) -> np.ndarray:
    """Zeros for a Gram matrix, padded to whole registers and aligned to one.

    NumPy asks for huge pages, which numba does not, and they speed up the solver on thousands of rows.
    """
    side = -(-rows // LANES) * LANES
    spare = np.zeros(side * side + LANES, np.float32)
    return spare[-spare.ctypes.data // 4 % LANES :][: side * side].reshape(side, side)


@inner
def _one_fold(splits: Splits, repeat: int, fold: int) -> Splits:
    folds = np.empty((1, len(splits.weights)), np.int32)
    for row in range(len(splits.weights)):
        folds[0, row] = 0 if splits.folds[repeat, row] == fold else -1
    targets, weights, starts, _, epsilon, huber, tolerance = splits
    return Splits(targets, weights, starts, folds, epsilon, huber, tolerance)


@compiled
def cross_validate_gram(
    K: np.ndarray, C: float, splits: Splits, outcomes: Outcomes, index: int, part: int, parts: int
) -> None:
    """Fill entry ``index`` of ``outcomes`` from a float32 Gram matrix padded to whole registers.

    Features that were learned inside the folds give each fold of each repeat a matrix of its own. Such
    ``parts`` come in order, and the last completes the entry. The diagonal is overwritten.
    """
    for row in range(len(splits.weights)):
        K[row, row] = 1 + splits.huber / (C * splits.weights[row])
    margins, decisions = outcomes.margins[index], outcomes.decisions[index]
    repeats, rows, classes = margins.shape
    start, stop, held = 0, repeats, splits
    if parts > 1:
        start, fold = divmod(part, parts // repeats)
        stop, held = start + 1, _one_fold(splits, start, fold)
    solve_folds(K, C, held, margins[start:stop], decisions[start:stop])
    if part < parts - 1:
        return
    judge(margins, splits, outcomes.row_losses[index], outcomes.verdicts[index])
    if len(decisions) and classes > 2:
        # A class can win libsvm's vote without beating every other.
        right = total = 0.0
        for repeat in range(repeats):
            scores = class_scores(decisions[repeat], classes)
            for row in range(rows):
                weight, is_top = splits.weights[row] * (splits.folds[repeat, row] >= 0), True
                for other in range(classes):
                    is_top &= scores[other, row] <= scores[int(splits.targets[row]), row]
                right, total = right + weight * is_top, total + weight
        outcomes.verdicts[index, SCORE] = right / total


@compiled
def cross_validate_queue(
    queue: np.ndarray,
    counter: np.ndarray,
    gates: np.ndarray,
    angles: np.ndarray,
    Cs: np.ndarray,
    num_qubits: int,
    kernel_kind: int,
    columns: np.ndarray,
    splits: Splits,
    outcomes: Outcomes,
    K: np.ndarray,
) -> None:
    """Score the circuits whose indices are in ``queue``. Threads share the work through ``counter``.

    ``columns`` has the features as panels for each part of :func:`cross_validate_gram`, and ``K`` is
    this thread's :func:`gram_room`.
    """
    parts, blocks = columns.shape[:2]
    stride = blocks * LANES
    # Computed, because numba would compile the callee again for literal arguments.
    first_row, symmetric = stride - stride, stride > 0
    while True:
        ticket = take_ticket(counter)
        if ticket >= len(queue):
            return
        index = queue[ticket]
        plan = plan_gates(gates[index], angles[index], num_qubits, kernel_kind)
        embedded = empty_like(columns, (blocks, plan.offsets[len(plan.widths)], LANES))
        for part in range(parts):
            embed_panels(plan, columns[part], embedded)
            fill_gram(plan, 1.0, embedded, embedded, symmetric, first_row, stride, K)
            cross_validate_gram(K, Cs[index], splits, outcomes, index, part, parts)
