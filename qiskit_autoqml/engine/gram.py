"""Gram matrices of a circuit's kernel, in blocks that bound the memory."""

import numpy as np

from qiskit_autoqml.engine.blas_gram import blas_is_faster, fill_with_blas
from qiskit_autoqml.engine.plan import Plan
from qiskit_autoqml.engine.simd import lanes_of
from qiskit_autoqml.engine.states import embed_panels, to_panels
from qiskit_autoqml.engine.tiles import SQUARE, fill_gram
from qiskit_autoqml.support.memory import GIB, require_memory
from qiskit_autoqml.support.threads import map_threads, row_blocks

_LANES = lanes_of(np.float64)
# The most that the states of one side may take. With more rows than that, states are prepared again.
STATE_BYTES = GIB // 2
# Waking a thread costs about as much as this many multiplications.
_WORK_PER_THREAD = 1_000_000


def rows_at_once(plan: Plan, rows: int, columns: int, threads: int) -> int:
    """How many rows' states to hold at a time, after checking that the work fits in memory."""
    row_bytes = 8 * max(1, int(plan.offsets[-1]))
    held = max(_LANES, STATE_BYTES // row_bytes // _LANES * _LANES)
    widest = int(plan.widths.max(initial=0))
    state_bytes = (min(held, rows) + min(held, columns)) * row_bytes + threads * 16.0 * _LANES * 2.0**widest
    require_memory(
        state_bytes + 8.0 * rows * columns,
        f"A {rows} x {columns} kernel matrix of a circuit that entangles {widest} qubits",
        "Entangle fewer qubits with each other, or pass fewer rows at a time.",
    )
    return held


def gram_matrix(
    plan: Plan, X: np.ndarray, Y: np.ndarray | None = None, *, gamma: float = 1.0, threads: int = 1
) -> np.ndarray:
    """The kernel between the rows of ``X`` and of ``Y``, or of ``X`` again."""
    others = X if Y is None else Y
    held = rows_at_once(plan, len(X), len(others), threads)
    out = np.empty((len(X), len(others)))
    for rows in row_blocks(len(X), held):
        left = embed_rows(plan, X[rows], threads)
        for columns in row_blocks(len(others) if Y is not None else rows.stop, held):
            symmetric = Y is None and columns == rows
            right = left if symmetric else embed_rows(plan, others[columns], threads)
            block = np.ascontiguousarray(out[rows, columns])
            fill_block(plan, float(gamma), left, right, symmetric, block, threads)
            if block.base is not out:
                out[rows, columns] = block
            if Y is None and not symmetric:
                out[columns, rows] = block.T
            # Freed before the next block is prepared, as the memory check assumes.
            del right
        del left
    return out


def embed_rows(plan: Plan, X: np.ndarray, threads: int) -> np.ndarray:
    """The embedding of each row, as panels."""
    columns = to_panels(X)
    out = np.empty((len(columns), plan.offsets[-1], _LANES))
    if threads == 1 or len(columns) == 1:
        embed_panels(plan, columns, out)
        return out
    work = len(X) * len(plan.gates) * (20 + 2 ** int(plan.widths.max(initial=0)))
    threads = min(threads, 1 + work // _WORK_PER_THREAD)
    parts = row_blocks(len(columns), -(-len(columns) // threads))
    map_threads(lambda part: embed_panels(plan, columns[part], out[part]), parts, threads)
    return out


def fill_block(
    plan: Plan,
    gamma: float,
    left: np.ndarray,
    right: np.ndarray,
    symmetric: bool,
    out: np.ndarray,
    threads: int,
) -> None:
    """Fill ``out`` with the kernel between two sides' embeddings."""
    if blas_is_faster(plan, out.shape):
        return fill_with_blas(plan, left, right, symmetric, out, threads)
    threads = min(threads, 1 + out.size * (4 + left.shape[1]) // _WORK_PER_THREAD)
    # Several strips a thread, longest first, even out the triangle.
    strips = 1 if threads == 1 else 2 * threads
    parts = row_blocks(len(out), SQUARE * -(-len(out) // (SQUARE * strips)))[::-1]
    map_threads(
        lambda s: fill_gram(plan, gamma, left, right, symmetric, s.start, s.stop, out), parts, threads
    )
