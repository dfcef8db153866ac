"""Two quick measures of how well a map's fidelity kernel fits the targets, for screening children.

Neither forms a Gram matrix. The fidelity kernel is linear in the rows' density matrices, and on a few
qubits those have fewer entries than there are rows. Rows lie along the last axis of every array, in
single precision, padded to a multiple of ``LANES``. Padding has zero for its state and its targets.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from qiskit_autoqml.engine.simd import full_like, parity, store, total
from qiskit_autoqml.engine.simd import load_wide as load
from qiskit_autoqml.engine.states import cos_sin
from qiskit_autoqml.support.compiling import inner, without_allocation
from qiskit_autoqml.term_maps.genes import (
    COLUMN,
    COUNT,
    CX_TERM,
    CZ_TERM,
    EACH_BLOCK,
    FIRST_PAIR,
    FORM,
    HADAMARDS,
    KIND,
    LOG_C,
    MAX_READS,
    MAX_TERMS,
    MAX_WIDTH,
    OFFSET,
    OFFSET_STEPS,
    PARTNER,
    QUBIT,
    RAW,
    REPEATS,
    SHIFTED_PRODUCT,
    SUM,
    UNIT,
    WEIGHT,
    WIDTH,
    blank,
)

LANES, MAX_TARGETS = 16, 4
_X, _Y, _Z = range(3)
# Four registers of a row of the Cholesky factor are worked on at once.
_CHUNK = 4 * LANES


class Workspace(NamedTuple):
    """``maps`` has room for three maps. ``state`` has each amplitude's real and then imaginary part."""

    rows: int
    maps: np.ndarray
    is_row: np.ndarray
    halves: np.ndarray
    state: np.ndarray
    features: np.ndarray
    products: np.ndarray


def aligned(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line. A register that straddles two takes twice as long to load."""
    spare = np.zeros(math.prod(shape) + LANES, np.float32)
    return spare[-spare.ctypes.data // 4 % LANES :][: math.prod(shape)].reshape(shape)


def padded(values: np.ndarray) -> np.ndarray:
    out = aligned(*values.shape[:-1], -(-values.shape[-1] // LANES) * LANES)
    out[..., : values.shape[-1]] = values
    return out


def workspace(rows: int) -> Workspace:
    features, is_row = 4**MAX_WIDTH + MAX_TARGETS, padded(np.ones(rows))
    halves, state, density = (aligned(n, len(is_row)) for n in (2 * MAX_TERMS + 2, 2 << MAX_WIDTH, features))
    products = aligned(features, 4**MAX_WIDTH + 2 * _CHUNK)
    return Workspace(rows, np.array([blank()] * 3), is_row, halves, state, density, products)


@inner
def _half_angles(genes: np.ndarray, columns: np.ndarray, halves: np.ndarray) -> None:
    """The cosine and sine of half of each term's angle. ``columns`` is (units, columns, rows)."""
    rows, first = columns.shape[2], genes[0, RAW] * columns.shape[1]
    for t in range(1, genes[0, COUNT] + 1):
        if genes[t, KIND] >= CZ_TERM:
            continue
        at, offset = 2 * t * rows, np.float32(genes[t, OFFSET] * (math.pi / OFFSET_STEPS))
        for i in range(at, at + rows, LANES):
            store(halves, i, full_like(load(halves, 0), offset))
        shift = np.float32(math.pi * (genes[t, FORM] == SHIFTED_PRODUCT))
        for k in range(MAX_READS if genes[t, FORM] == SUM else 1):
            weight = np.float32(genes[t, WEIGHT + k] * (0.5 / UNIT))
            x, y = (first + genes[t, COLUMN + k]) * rows, (first + genes[t, COLUMN + 1]) * rows
            for i in range(0, rows if weight else 0, LANES):
                value = load(columns, x + i) - shift
                if genes[t, FORM] != SUM:
                    value *= load(columns, y + i) - shift
                store(halves, at + i, load(halves, at + i) + value * weight)
        for i in range(at, at + rows, LANES):
            cos, sin = cos_sin(load(halves, i))
            store(halves, i, cos)
            store(halves, i + rows, sin)


@inner
def _rotate(state: np.ndarray, size: int, term: np.ndarray, halves: np.ndarray, at: int) -> None:
    """Apply ``cos - i sin P``, where ``P`` flips the bits ``flips`` and takes a sign from ``signs``."""
    rows, kind = state.shape[1], term[KIND]
    first = kind if kind < FIRST_PAIR else kind // 3 - 1
    flips, signs, ys = np.int64(first != _Z) << term[QUBIT], np.int64(first != _X) << term[QUBIT], 0
    ys += first == _Y
    if kind >= FIRST_PAIR:
        flips |= np.int64(kind % 3 != _Z) << term[PARTNER]
        signs |= np.int64(kind % 3 != _X) << term[PARTNER]
        ys += kind % 3 == _Y
    for low in range(size):
        if low ^ flips < low:
            continue
        u, v = 2 * low * rows, 2 * (low ^ flips) * rows
        sign = np.float32((1 - 2 * parity((low ^ flips) & signs)) * (-1 if ys == 2 else 1))
        for i in range(0, 0 if flips else rows, LANES):
            cos, sin = load(halves, at + i), load(halves, at + rows + i) * sign
            ur, ui = load(state, u + i), load(state, u + rows + i)
            store(state, u + i, cos * ur + sin * ui)
            store(state, u + rows + i, cos * ui - sin * ur)
        for i in range(0, rows if flips else 0, LANES):
            cos, sin = load(halves, at + i), load(halves, at + rows + i) * sign
            ur, ui = load(state, u + i), load(state, u + rows + i)
            vr, vi = load(state, v + i), load(state, v + rows + i)
            if ys == 1:
                ur, ui, vr, vi = (
                    cos * ur + sin * vr,
                    cos * ui + sin * vi,
                    cos * vr - sin * ur,
                    cos * vi - sin * ui,
                )
            else:
                ur, ui, vr, vi = (
                    cos * ur + sin * vi,
                    cos * ui - sin * vr,
                    cos * vr + sin * ui,
                    cos * vi - sin * ur,
                )
            store(state, u + i, ur)
            store(state, u + rows + i, ui)
            store(state, v + i, vr)
            store(state, v + rows + i, vi)


@without_allocation
def _mix(state: np.ndarray, size: int, control: int, target: int, a: float, b: float, d: float) -> None:
    """Apply the real matrix [[a, b], [b, d]] to the bit ``target`` wherever the bits ``control`` are set."""
    length = 2 * state.shape[1]
    for low in range(size):
        if low & (control | target) == control:
            for i in range(low * length, (low + 1) * length, LANES):
                u, v = load(state, i), load(state, i + target * length)
                store(state, i, u * a + v * b)
                store(state, i + target * length, u * b + v * d)


@without_allocation
def simulate(genes: np.ndarray, columns: np.ndarray, work: Workspace) -> None:
    """Leave each row's state in ``work.state``."""
    state, size, root = work.state, 1 << genes[0, WIDTH], 0.5**0.5
    _half_angles(genes, columns, work.halves)
    for index in range(2 * size):
        is_set = index % 2 == 0 if genes[0, HADAMARDS] else index == 0
        amplitude = is_set / math.sqrt(size if genes[0, HADAMARDS] else 1.0)
        for i in range(0, state.shape[1], LANES):
            store(state, index * state.shape[1] + i, load(work.is_row, i) * amplitude)
    for repeat in range(genes[0, REPEATS]):
        for qubit in range(genes[0, WIDTH] if repeat and genes[0, HADAMARDS] == EACH_BLOCK else 0):
            # No control. A literal 0 would make numba compile the callee again.
            _mix(state, size, size - size, 1 << qubit, root, root, -root)
        for t in range(1, genes[0, COUNT] + 1):
            if genes[t, KIND] < CZ_TERM:
                _rotate(state, size, genes[t], work.halves, 2 * t * state.shape[1])
            else:
                flip = 1.0 * (genes[t, KIND] == CX_TERM)
                _mix(state, size, 1 << genes[t, QUBIT], 1 << genes[t, PARTNER], 1 - flip, flip, flip - 1)


@inner
def _fidelities(state: np.ndarray, size: int, i: int, j: int) -> Any:
    rows = state.shape[1]
    real = imag = full_like(load(state, 0), 0.0)
    for at in range(0, 2 * size * rows, 2 * rows):
        ur, ui = load(state, at + i), load(state, at + rows + i)
        vr, vi = load(state, at + j), load(state, at + rows + j)
        real, imag = real + (ur * vr + ui * vi), imag + (ur * vi - ui * vr)
    return real * real + imag * imag


@without_allocation
def alignment(width: int, target: np.ndarray, work: Workspace) -> float:
    """The evidence, in nats, that the kernel's alignment with a standardised ``target`` is no accident.

    ``target' K target`` is the squared norm of the density matrices' sum, weighted by the target. By
    chance it follows a chi-squared law, whose scale and degrees of freedom a sample of pairs gives.
    """
    state, weighted, rows, size = work.state, work.features, len(target), 1 << width
    zero, total_alignment = full_like(load(state, 0), 0.0), 0.0
    for j in range(size):
        for i in range(0, rows, LANES):
            store(weighted, i, load(state, 2 * j * rows + i) * load(target, i))
            store(weighted, rows + i, load(state, (2 * j + 1) * rows + i) * load(target, i))
        for k in range(j & ~1, size, 2):
            a = b = c = d = zero
            for i in range(0, rows, LANES):
                ur, ui, at = load(weighted, i), load(weighted, rows + i), 2 * k * rows + i
                vr, vi = load(state, at), load(state, at + rows)
                a, b = a + (ur * vr + ui * vi), b + (ur * vi - ui * vr)
                vr, vi = load(state, at + 2 * rows), load(state, at + 3 * rows)
                c, d = c + (ur * vr + ui * vi), d + (ur * vi - ui * vr)
            squares = total(a) ** 2 + total(b) ** 2 + total(c) ** 2 + total(d) ** 2
            total_alignment += squares if k <= j else 2 * squares

    sums = squares_sum = crossed = zero
    compared = (work.rows - 7) // LANES * LANES
    for i in range(0, compared, LANES):
        before = _fidelities(state, size, i, i + 7)
        for step in range(1, 4, 2):
            value = _fidelities(state, size, i, i + step)
            sums, squares_sum, crossed = sums + value, squares_sum + value * value, crossed + value * before
            before = value
    pairs = 2 * compared
    mean = total(sums) / pairs
    variance, shared = total(squares_sum) / pairs - mean * mean, total(crossed) / pairs - mean * mean
    # What pairs with a row in common share is lost when the kernel is centred.
    variance = max(variance - 2 * max(shared, 0.0), 0.3 * variance) + 1e-9
    ratio = total_alignment / (work.rows * (1 - mean))
    if mean > 0.98 or ratio < 1:
        return 0.0
    return 0.5 * min(max((1 - mean) ** 2 / variance, 1.0), size * size - 1.0) * (ratio - 1 - math.log(ratio))


@inner
def _density_features(state: np.ndarray, size: int, features: np.ndarray) -> None:
    """The entries of each row's density matrix, scaled so that their inner product is the fidelity."""
    rows = state.shape[1]
    for j in range(size):
        for k in range(j, size):
            scale = 1.0 if j == k else 2**0.5
            for i in range(0, rows, LANES):
                ur, ui = load(state, 2 * j * rows + i) * scale, load(state, (2 * j + 1) * rows + i) * scale
                vr, vi = load(state, 2 * k * rows + i), load(state, (2 * k + 1) * rows + i)
                # On the diagonal the real part overwrites the imaginary one, which is zero.
                store(features, (k * size + j) * rows + i, ur * vi - ui * vr)
                store(features, (j * size + k) * rows + i, ur * vr + ui * vi)


@inner
def _upper_products(features: np.ndarray, count: int, out: np.ndarray) -> None:
    """The inner products of the first ``count`` features, a multiple of 4, on and above the diagonal."""
    rows, zero = features.shape[1], full_like(load(features, 0), 0.0)
    for j in range(0, count, 2):
        for k in range(j & ~3, count, 4):
            a = b = c = d = e = f = g = h = zero
            for i in range(0, rows, LANES):
                u, v = load(features, j * rows + i), load(features, (j + 1) * rows + i)
                w, x = load(features, k * rows + i), load(features, (k + 1) * rows + i)
                y, z = load(features, (k + 2) * rows + i), load(features, (k + 3) * rows + i)
                a, b, c, d = a + u * w, b + u * x, c + u * y, d + u * z
                e, f, g, h = e + v * w, f + v * x, g + v * y, h + v * z
            for place, value in enumerate((a, b, c, d, e, f, g, h)):
                out[np.uint64(j + place // 4), np.uint64(k + place % 4)] = total(value)


@without_allocation
def evidence(genes: np.ndarray, targets: np.ndarray, work: Workspace) -> float:
    """The log marginal likelihood of standardised ``targets`` under a Gaussian process, over that of noise.

    The covariance is ``K + 1 / C`` of the simulated map, at its likeliest scale. ``targets`` is
    (at most MAX_TARGETS, rows).
    """
    width, noise = genes[0, WIDTH], 2.0 ** (4 - 0.5 * genes[0, LOG_C])
    features, factor, (outputs, rows), known = work.features, work.products, targets.shape, 1 << 2 * width
    count, stride = known + MAX_TARGETS, factor.shape[1]
    _density_features(work.state, 1 << width, features)
    for k in range(MAX_TARGETS):
        for i in range(0, rows, LANES):
            store(features, (known + k) * rows + i, load(targets, k % outputs * rows + i))
    _upper_products(features, count, factor)

    # A Cholesky factorisation. The targets' columns end as their coordinates in the whitened features.
    log_determinant, unexplained = 0.0, 1.0 * work.rows * outputs
    for j in range(known):
        factor[j, j] += noise
        scale = 0.0
        for start in range(j - j % LANES, count, _CHUNK):
            at = j * stride + start
            a, b = load(factor, at), load(factor, at + LANES)
            c, d = load(factor, at + 2 * LANES), load(factor, at + 3 * LANES)
            for k in range(j):
                above, weight = k * stride + start, factor[np.uint64(k), np.uint64(j)]
                a, b = a - weight * load(factor, above), b - weight * load(factor, above + LANES)
                c = c - weight * load(factor, above + 2 * LANES)
                d = d - weight * load(factor, above + 3 * LANES)
            if start <= j:
                store(factor, at, a)
                pivot = max(factor[j, j], 0.5 * noise)
                log_determinant, scale = log_determinant + math.log(pivot / noise), pivot**-0.5
            for place, value in enumerate((a, b, c, d)):
                store(factor, at + place * LANES, value * scale)
        for k in range(outputs):
            unexplained -= factor[j, known + k] ** 2
    share = max(unexplained / (work.rows * outputs), 1e-4)
    return -0.5 * outputs * (work.rows * math.log(share) + log_determinant)


def fitted_target(genes: np.ndarray, target: np.ndarray, columns: np.ndarray, work: Workspace) -> np.ndarray:
    """The mean of a map's Gaussian process at each row."""
    simulate(genes, columns, work)
    evidence(genes, target[None], work)
    known = 4 ** genes[0, WIDTH]
    factor, coordinates = work.products[:known, :known], work.products[:known, known]
    return solve_triangular(factor, coordinates, check_finite=False) @ work.features[:known]
