"""Overlaps of matrix product states: one left row against a register of right rows at a time."""

from functools import partial

import numpy as np

from qiskit_autoqml.engine.simd import full_like
from qiskit_autoqml.engine.wide.chain import Chain
from qiskit_autoqml.engine.wide.last_layer import Merges
from qiskit_autoqml.engine.wide.mps import Batch, Preparer
from qiskit_autoqml.engine.wide.products import ELEMENT, LANES, empty_elements, multiply, read, write
from qiskit_autoqml.support.compiling import compiled, inner
from qiskit_autoqml.support.threads import map_threads, row_blocks


def overlap_products(chain: Chain, bonds: np.ndarray) -> float:
    """The complex multiplications in one overlap of states with these bonds."""
    left, right, (kept, merged, phases) = bonds[:-1], bonds[1:], chain.last_layer.merges.sizes.T
    return float((kept * left * (2 * right * (left + right) + merged * left) + phases).sum())


@inner
def _pass_site(
    left: Batch, right: Batch, moves: np.ndarray, room: tuple, rows: int, starts: tuple, sizes: tuple
) -> None:
    """Move each of the left panel's ``rows`` one site on, against all the right panel's.

    A row's environments have shape (left bond, open spins, right bond). The site's spin becomes the highest.
    """
    environments, mixed, halfway, weights, stride = room
    a_start, b_start, a_phase, b_phase, first_move = starts
    a, b, next_a, next_b, kept, merged, phases = sizes
    zero = full_like(read(weights, 0)[0], 0.0)
    for lane in range(rows):
        for k in range(phases):
            at = np.uint64((a_phase + k) * ELEMENT + lane)
            ar, ai = left.phases[at], left.phases[at + np.uint64(LANES)]
            br, bi = read(right.phases, b_phase + k)
            write(weights, k, ar * br + ai * bi, ar * bi - ai * br)
        for i in range(a):
            for spins in range(kept):
                for j in range(b):
                    pr = pi = qr = qi = zero
                    for part in range(merged):
                        move = np.uint64(first_move + spins * merged + part)
                        er, ei = read(
                            environments, lane * stride + (i * kept * merged + moves[move, 0]) * b + j
                        )
                        cos, sin = read(weights, moves[move, 1])
                        pr, pi, qr, qi = pr + cos * er, pi + cos * ei, qr + sin * er, qi + sin * ei
                    # Where the site's spin is down, each phase is its conjugate.
                    write(mixed, (i * kept + spins) * b + j, pr - qi, pi + qr)
                    write(mixed, ((a + i) * kept + spins) * b + j, pr + qi, pi - qr)
        for spin in range(2):
            multiply(
                (halfway, 0, next_b, 1),
                (mixed, spin * a * kept * b, b, 1),
                (right.states, b_start + spin * next_b, 2 * next_b, 1),
                (a * kept, b, next_b),
                None,
            )
            multiply(
                (environments, lane * stride + spin * kept * next_b, 2 * kept * next_b, 1),
                (left.states, a_start + spin * next_a, 1, 2 * next_a),
                (halfway, 0, kept * next_b, 1),
                (next_a, a, kept * next_b),
                lane,
            )


@compiled
def contract(
    left: Batch, right: Batch, merges: Merges, lower_half: bool, stride: int, out: np.ndarray
) -> None:
    """Fill ``out[i, p]`` with an element: the overlaps of left row ``i`` with the right panel ``p``.

    No row's environments take more than ``stride`` elements.
    """
    environments = empty_elements(LANES * stride)
    room = environments, empty_elements(stride), empty_elements(stride), empty_elements(stride), stride
    zero, one, two = full_like(read(right.states, 0)[0], 0.0), np.int64(1), np.int64(2)
    all_phases = len(left.phases) // (ELEMENT * len(left.bonds))
    for q in range(len(right.bonds)):
        for p in range(q if lower_half else 0, len(left.bonds)):
            rows, a_start, b_start = min(LANES, left.rows - p * LANES), left.starts[p], right.starts[q]
            a_phase, b_phase, move = p * all_phases, q * all_phases, np.int64(0)
            for lane in range(rows):
                write(environments, lane * stride, zero + 1.0, zero)
            # All the left panel's rows pass a site together, while its tensors are in the cache.
            for site in range(len(merges.sizes)):
                a, next_a = left.bonds[p, site], left.bonds[p, site + 1]
                b, next_b = right.bonds[q, site], right.bonds[q, site + 1]
                kept, merged, phases = merges.sizes[site, 0], merges.sizes[site, 1], merges.sizes[site, 2]
                arguments = left, right, merges.moves, room, rows, (a_start, b_start, a_phase, b_phase, move)
                # For the commonest sizes, constants let LLVM unroll loops that are mostly overhead.
                is_square = a == b == next_a == next_b and merged == 2
                if is_square and a == 2 and kept == 1:
                    _pass_site(*arguments, (two, two, two, two, one, two, phases))
                elif is_square and a == 4:
                    _pass_site(*arguments, (2 * two, 2 * two, 2 * two, 2 * two, kept, two, phases))
                else:
                    _pass_site(*arguments, (a, b, next_a, next_b, kept, merged, phases))
                a_start, b_start = a_start + 2 * a * next_a, b_start + 2 * b * next_b
                a_phase, b_phase, move = a_phase + phases, b_phase + phases, move + kept * merged
            for lane in range(rows):
                ur, ui = read(environments, lane * stride)
                vr, vi = read(environments, lane * stride + 1)
                write(out, (p * LANES + lane) * len(right.bonds) + q, ur + vr, ui + vi)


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
    preparer, merges = Preparer(chain, X, error, threads), chain.last_layer.merges

    def fill(rows: slice, left: Batch, columns: slice, right: Batch) -> None:
        parts = np.zeros((left.rows, len(right.bonds), 2, LANES))
        bonds = np.vstack([left.bonds, right.bonds]).max(axis=0)
        stride = (2 * merges.sizes[:, 0] * np.maximum(bonds[:-1], bonds[1:]) ** 2).max()
        contract(left, right, merges, left is right, max(stride, merges.sizes[:, 2].max()), parts)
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
        held, pairs = [], []


def _hold(preparer: Preparer, X: np.ndarray, blocks: list[slice]) -> list[tuple[slice, Batch]]:
    """The first blocks with their states: as many as fit in half of the free memory."""
    held: list[tuple[slice, Batch]] = []
    room = preparer.free_bytes / 2
    while len(held) < len(blocks) and (room > 0 or not held):
        chosen = blocks[len(held) :][: max(preparer.threads, int(room // preparer.thread_bytes))]
        batches = map_threads(lambda rows: preparer.batch(X[rows]), chosen, preparer.threads)
        held += zip(chosen, batches, strict=True)
        room -= sum(batch.states.nbytes + batch.phases.nbytes for batch in batches)
    return held
