"""One pass along a matrix product state, which applies a stage's gates and compresses each bond.

A state is a flat array of elements, one row in each lane, and its bond dimensions. Site ``i`` is a tensor
of shape (bonds[i], 2, bonds[i + 1]), and the sites follow each other.
"""

from typing import Any

import numpy as np

from qiskit_autoqml.circuits.gates import NONE
from qiskit_autoqml.engine.simd import full_like, if_greater, largest, sqrt
from qiskit_autoqml.engine.states import cos_sin
from qiskit_autoqml.engine.wide.chain import CLOSE, OPEN, PROJECT, Stage
from qiskit_autoqml.engine.wide.products import ELEMENT, LANES, empty_elements, multiply, read, write
from qiskit_autoqml.support.compiling import compiled, inner

# A squared norm below this is rounding error.
_NOISE = 1e-29


@inner
def _run_steps(
    stage: Stage, site: int, columns: np.ndarray, tensor: np.ndarray, block: int, rank: int
) -> None:
    """Run the site's steps on ``tensor``: for each value of the bits, ``block`` of shape (any, 2, rank)."""
    blocks, zero = 1 << stage.bits[site], full_like(read(tensor, 0)[0], 0.0)
    for step in range(stage.starts[site], stage.starts[site + 1]):
        kind, feature = stage.steps[step, 0], stage.steps[step, 2]
        bit = 0 if stage.steps[step, 1] == NONE else 1 << stage.steps[step, 1]
        if kind == OPEN:
            for at in range(blocks * block):
                real, imag = read(tensor, at)
                write(tensor, at + blocks * block, real, imag)
            blocks *= 2
        elif kind == CLOSE:
            blocks //= 2
            for index in range(blocks):
                source = (index + (index & -bit)) * block
                for at in range(block):
                    ur, ui = read(tensor, source + at)
                    vr, vi = read(tensor, source + bit * block + at)
                    write(tensor, index * block + at, ur + vr, ui + vi)
        else:
            # The gate is keep + or - mix * P, where P is the spin along the axis.
            keep, mix_real, mix_imag = zero + 0.5, zero + 0.5, zero
            if kind != PROJECT:
                value = zero if feature == NONE else read(columns, feature)[0]
                keep, sine = cos_sin(value * (0.5 * stage.values[step, 0]) + 0.5 * stage.values[step, 1])
                mix_real, mix_imag = zero, zero - sine
            x, y, z = stage.values[step, 2], stage.values[step, 3], stage.values[step, 4]
            for index in range(blocks):
                sign = -1.0 if index & bit else 1.0
                mr, mi = sign * mix_real, sign * mix_imag
                low = index * block
                while low < (index + 1) * block:
                    for at in range(low, low + rank):
                        ur, ui = read(tensor, at)
                        vr, vi = read(tensor, at + rank)
                        pr, pi = z * ur + x * vr + y * vi, z * ui + x * vi - y * vr
                        qr, qi = x * ur - y * ui - z * vr, x * ui + y * ur - z * vi
                        write(tensor, at, keep * ur + mr * pr - mi * pi, keep * ui + mr * pi + mi * pr)
                        write(tensor, at + rank, keep * vr + mr * qr - mi * qi, keep * vi + mr * qi + mi * qr)
                    low += 2 * rank


@inner
def _write_bloch(tensor: np.ndarray, width: int, rank: int, out: np.ndarray, site: int) -> None:
    x = y = z = zero = full_like(read(tensor, 0)[0], 0.0)
    for column in range(width):
        for at in range(2 * rank * column, 2 * rank * column + rank):
            ur, ui = read(tensor, at)
            vr, vi = read(tensor, at + rank)
            x += ur * vr + ui * vi
            y += ur * vi - ui * vr
            z += ur * ur + ui * ui - vr * vr - vi * vi
    write(out, 2 * site, 2.0 * x, 2.0 * y)
    write(out, 2 * site + 1, z, zero)


@inner
def _remove(unit: np.ndarray, first: int, vector: np.ndarray, start: int, length: int) -> tuple[Any, ...]:
    """Subtract the vector's part along ``unit``. Return that coefficient and the squared norm of the rest."""
    rr = ri = ir = ii = real_norm = imag_norm = full_like(read(unit, first)[0], 0.0)
    for at in range(length):
        qr, qi = read(unit, first + at)
        vr, vi = read(vector, start + at)
        rr, ri, ir, ii = rr + qr * vr, ri + qr * vi, ir + qi * vr, ii + qi * vi
    real, imag = rr + ii, ri - ir
    for at in range(length):
        qr, qi = read(unit, first + at)
        vr, vi = read(vector, start + at)
        vr, vi = vr - real * qr + imag * qi, vi - real * qi - imag * qr
        write(vector, start + at, vr, vi)
        real_norm, imag_norm = real_norm + vr * vr, imag_norm + vi * vi
    return real, imag, real_norm + imag_norm


@inner
def _squared_norm(vector: np.ndarray, start: int, length: int) -> Any:
    total = full_like(read(vector, start)[0], 0.0)
    for at in range(start, start + length):
        real, imag = read(vector, at)
        total += real * real + imag * imag
    return total


@inner
def _factorise(
    matrix: np.ndarray, height: int, width: int, allowed: Any, basis: np.ndarray, weights: np.ndarray
) -> tuple[int, Any]:
    """``matrix = basis @ weights``, by Gram-Schmidt with each lane's longest remaining column next.

    A lane stops when the squared norm of what is left is ``allowed``, and its later vectors are zero.
    Returns the rank and that squared norm. ``matrix`` and ``basis`` are stored by columns.
    """
    zero = full_like(allowed, 0.0)
    left = longest = pivot = zero
    for column in range(width):
        norm = _squared_norm(matrix, column * height, height)
        left, pivot = left + norm, if_greater(norm, longest, zero + column, pivot)
        longest = if_greater(norm, longest, norm, longest)
    rank = 0
    while rank < height and rank < width and largest(left - allowed) > 0:
        first = rank * height
        # Each lane has its own pivot, so the column is gathered number by number.
        write(weights, rank * width, pivot, zero)
        for lane in range(LANES):
            source = np.uint64(int(weights[rank * width * ELEMENT + lane]) * height * ELEMENT + lane)
            target = np.uint64(first * ELEMENT + lane)
            for at in range(np.uint64(2 * height)):
                basis[target + at * np.uint64(LANES)] = matrix[source + at * np.uint64(LANES)]
        # A second projection keeps the basis orthogonal where the column has nearly cancelled.
        for earlier in range(rank):
            longest = _remove(basis, earlier * height, basis, first, height)[2]
        scale = if_greater(left, allowed, 1.0 / sqrt(longest + 1e-300), zero)
        for at in range(first, first + height):
            real, imag = read(basis, at)
            write(basis, at, scale * real, scale * imag)
        left = longest = pivot = zero
        for column in range(width):
            real, imag, norm = _remove(basis, first, matrix, column * height, height)
            write(weights, rank * width + column, real, imag)
            left, pivot = left + norm, if_greater(norm, longest, zero + column, pivot)
            longest = if_greater(norm, longest, norm, longest)
        rank += 1
    return rank, left


@compiled
def sweep(
    state: np.ndarray,
    bonds: np.ndarray,
    stage: Stage,
    columns: np.ndarray,
    error: float,
    limit: int,
    bloch: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The right-canonical ``state`` after ``stage``, to within ``error`` in norm, with its sites reversed.

    The result is right-canonical too. If the stage has no gates, ``bloch`` gets each site's Bloch vector
    as two elements, (x, y) and (z, 0). The real parts of ``columns`` are what the gates read. At the first
    bond over ``limit`` the sweep stops, and returns that bond among others that mean nothing.
    """
    sites, rank, room, unfolded = len(bonds) - 1, 1, 0, 2
    for site in range(sites):
        most = min(2 * rank, bonds[site + 1] << stage.bits[site + 1], limit)
        unfolded = max(unfolded, 2 * rank * bonds[site + 1] << stage.peaks[site])
        room, rank = room + 2 * rank * most, most
    out, new_bonds = empty_elements(room), bonds.copy()
    tensor, basis, carry = empty_elements(unfolded), empty_elements(unfolded), empty_elements(unfolded)

    zero = full_like(read(state, 0)[0], 0.0)
    write(carry, 0, zero + 1.0, zero)
    budget, start = zero + error * error, 0
    rank = np.int64(1)  # type: ignore[assignment]
    for site in range(sites):
        # The carry has shape (rank, bits, before), and the tensor (bits, after, 2, rank).
        before, after, blocks = bonds[site], bonds[site + 1], 1 << stage.bits[site]
        for index in range(2 * blocks):
            block, spin = index >> 1, index & 1
            multiply(
                (tensor, (2 * block * after + spin) * rank, 2 * rank, 1),
                (state, start + spin * after, 1, 2 * after),
                (carry, block * before, 1, blocks * before),
                (after, before, rank),
                None,
            )
        start += 2 * before * after
        _run_steps(stage, site, columns, tensor, 2 * after * rank, rank)
        blocks, height = 1 << stage.bits[site + 1], 2 * rank
        _write_bloch(tensor, after, rank, bloch, site)

        # What the sites drop is mutually orthogonal, so the squares add. The gates to the right can
        # magnify a square by the number of values that the open bits take.
        allowed = budget / (blocks * (sites - site))
        allowed = if_greater(allowed, _NOISE, allowed, _NOISE)
        rank, dropped = _factorise(tensor, height, blocks * after, allowed, basis, carry)
        new_bonds[sites - 1 - site] = rank
        if rank > limit:
            break
        budget -= blocks * dropped
        room -= rank * height
        for at in range(rank * height):
            real, imag = read(basis, at)
            write(out, room + at, real, imag)
    return out[room * ELEMENT :], new_bonds
