"""Overlaps of matrix product states: one left row against a register of right rows at a time."""

from functools import partial

import numpy as np

from qiskit_autoqml.engine.simd import full_like
from qiskit_autoqml.engine.wide.chain import Chain
from qiskit_autoqml.engine.wide.mps import Batch, Preparer
from qiskit_autoqml.engine.wide.products import LANES, empty_elements, multiply, read, write
from qiskit_autoqml.support.compiling import compiled
from qiskit_autoqml.support.threads import map_threads, row_blocks


@compiled
def contract(left: Batch, right: Batch, lower_half: bool, largest_bond: int, out: np.ndarray) -> None:
    """Fill ``out[i, p]`` with an element: the overlaps of left row ``i`` with the right panel ``p``."""
    square = largest_bond * largest_bond
    environments, halfway = empty_elements(LANES * square), empty_elements(2 * square)
    zero = full_like(read(right.states, 0)[0], 0.0)
    for q in range(len(right.bonds)):
        for p in range(q if lower_half else 0, len(left.bonds)):
            rows, a_start, b_start = min(LANES, left.rows - p * LANES), left.starts[p], right.starts[q]
            for lane in range(rows):
                write(environments, lane * square, zero + 1.0, zero)
            # All the left panel's rows pass a site together, while its tensors are in the cache.
            for site in range(left.bonds.shape[1] - 1):
                a, next_a = left.bonds[p, site], left.bonds[p, site + 1]
                b, next_b = right.bonds[q, site], right.bonds[q, site + 1]
                for lane in range(rows):
                    multiply(
                        (halfway, 0, 2 * next_b, 1),
                        (environments, lane * square, b, 1),
                        (right.states, b_start, 2 * next_b, 1),
                        (a, b, 2 * next_b),
                        None,
                    )
                    multiply(
                        (environments, lane * square, next_b, 1),
                        (left.states, a_start, 1, next_a),
                        (halfway, 0, next_b, 1),
                        (next_a, 2 * a, next_b),
                        lane,
                    )
                a_start, b_start = a_start + 2 * a * next_a, b_start + 2 * b * next_b
            for lane in range(rows):
                real, imag = read(environments, lane * square)
                write(out, (p * LANES + lane) * len(right.bonds) + q, real, imag)


def multiply_by_overlaps(
    chain: Chain, X: np.ndarray, Y: np.ndarray | None, out: np.ndarray, error: float, threads: int
) -> None:
    """Multiply ``out[i, j]`` by ``<X[i]|Y[j]>`` or, if ``out`` is real, by its squared magnitude.

    Each state is within ``error`` in norm. The shorter side's states are held, in parts if they would
    take over half of the free memory. The other side's are prepared a batch at a time.
    """
    if Y is not None and len(Y) < len(X):
        np.conjugate(out, out=out)
        multiply_by_overlaps(chain, Y, X, out.T, error, threads)
        np.conjugate(out, out=out)
        return
    preparer = Preparer(chain, X, error, threads)

    def fill(rows: slice, left: Batch, columns: slice, right: Batch) -> None:
        parts = np.zeros((left.rows, len(right.bonds), 2, LANES))
        contract(left, right, left is right, max(left.bonds.max(), right.bonds.max()), parts)
        real, imag = (parts[:, :, part].reshape(left.rows, -1)[:, : right.rows] for part in range(2))
        values = real + 1j * imag if np.iscomplexobj(out) else real * real + imag * imag
        if left is right:
            values = np.tril(values, -1) + np.tril(values, -1).conj().T + np.eye(left.rows)
        out[rows, columns] *= values
        if Y is None and left is not right:
            out[columns, rows] *= values.conj().T

    def fill_columns(held: list[tuple[slice, Batch]], columns: slice) -> None:
        right = preparer.batch((X if Y is None else Y)[columns])
        for left in held:
            fill(*left, columns, right)

    waiting = row_blocks(len(X), preparer.batch_rows)
    while waiting:
        held = _hold(preparer, X, waiting)
        waiting = waiting[len(held) :]
        if Y is None:
            pairs = [(*left, *right) for index, right in enumerate(held) for left in held[index:]]
            map_threads(lambda pair: fill(*pair), pairs, preparer.threads)
        others = waiting if Y is None else row_blocks(len(Y), preparer.batch_rows)
        map_threads(partial(fill_columns, held), others, preparer.threads)
        held = pairs = []


def _hold(preparer: Preparer, X: np.ndarray, blocks: list[slice]) -> list[tuple[slice, Batch]]:
    """The first blocks with their states: as many as fit in half of the free memory."""
    held: list[tuple[slice, Batch]] = []
    room = preparer.free_bytes / 2
    while len(held) < len(blocks) and (room > 0 or not held):
        chosen = blocks[len(held) :][: max(preparer.threads, int(room // preparer.thread_bytes))]
        batches = map_threads(lambda rows: preparer.batch(X[rows]), chosen, preparer.threads)
        held += zip(chosen, batches, strict=True)
        room -= sum(batch.states.nbytes for batch in batches)
    return held
