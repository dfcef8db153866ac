"""Kernel values of wide clusters, whose states outgrow the cache, through BLAS."""

import numpy as np

from qiskit_autoqml.circuits.simplify import OVERLAP, PROJECTED
from qiskit_autoqml.engine.plan import Plan
from qiskit_autoqml.engine.simd import lanes, load, store
from qiskit_autoqml.engine.states import from_panels
from qiskit_autoqml.support.compiling import compiled
from qiskit_autoqml.support.threads import map_threads, row_blocks, single_threaded_blas

_LEAST_QUBITS, _LEAST_ROWS = 10, 128
# Fixed, so that rounding does not depend on the number of threads.
_SIDE, _DEPTH = 256, 512


def blas_is_faster(plan: Plan, shape: tuple[int, ...]) -> bool:
    is_large = min(shape) >= _LEAST_ROWS and plan.widths.max(initial=0) >= _LEAST_QUBITS
    return is_large and plan.kernel_kind != PROJECTED


def fill_with_blas(
    plan: Plan, left: np.ndarray, right: np.ndarray, symmetric: bool, out: np.ndarray, threads: int
) -> None:
    """What :func:`fill_gram` does, for the fidelity and overlap kernels."""
    step = left.shape[2]

    def fill(square: tuple[slice, slice]) -> None:
        rows, columns = square
        a, b = (
            side[part.start // step : -(-part.stop // step)]
            for side, part in ((left, rows), (right, columns))
        )
        values = _kernel(plan, a, a if symmetric and rows == columns else b)[
            : rows.stop - rows.start, : columns.stop - columns.start
        ]
        if symmetric and rows == columns:
            values = np.tril(values, -1) + np.tril(values, -1).T + np.eye(len(values))
        out[rows, columns] = values
        if symmetric:
            out[columns, rows] = values.T

    squares = [
        (rows, columns)
        for rows in row_blocks(len(out), _SIDE)
        for columns in row_blocks(rows.stop if symmetric else out.shape[1], _SIDE)
    ]
    with single_threaded_blas():
        map_threads(fill, squares, threads)


def _kernel(plan: Plan, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    product = np.ones(())
    for start, stop, width in zip(plan.offsets[:-1], plan.offsets[1:], plan.widths, strict=True):
        if plan.kernel_kind == OVERLAP:
            real, imag = _overlaps(left, right, start, stop)
            product = product * (real + 1j * imag)
        elif width == 1:
            product = (
                product * (1 + from_panels(left[:, start:stop]) @ from_panels(right[:, start:stop]).T) / 2
            )
        else:
            real, imag = _overlaps(left, right, start, stop)
            product = product * (real * real + imag * imag)
    return product.real


@compiled
def _planes(panels: np.ndarray, start: int, stop: int, sign: float, out: np.ndarray) -> None:
    """Write values ``start:stop`` as (amplitudes, rows) planes: real, imaginary, real + sign * imaginary."""
    step, plane = lanes(panels), out.shape[1] * out.shape[2]
    for block in range(len(panels)):
        for amplitude in range((stop - start) // 2):
            source = (block * panels.shape[1] + start + 2 * amplitude) * step
            target = amplitude * out.shape[2] + block * step
            real, imag = load(panels, source), load(panels, source + step)
            store(out, target, real)
            store(out, target + plane, imag)
            store(out, target + 2 * plane, real + sign * imag)


def _overlaps(left: np.ndarray, right: np.ndarray, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    """Inner products from three real matrix products instead of four, by Gauss's trick."""
    depth = min(_DEPTH, (stop - start) // 2)
    # The spare columns keep a row's length from being a power of two, which would thrash the cache.
    a, b = (np.empty((3, depth, len(side) * side.shape[2] + 8)) for side in (left, right))
    sums = np.zeros((3, a.shape[2] - 8, b.shape[2] - 8))
    for at in range(start, stop, 2 * depth):
        _planes(left, at, at + 2 * depth, -1.0, a)
        _planes(right, at, at + 2 * depth, 1.0, b)
        for plane, total in enumerate(sums):
            # NumPy does half the work for a matrix times its own transpose.
            other = a if left is right and plane < 2 else b
            total += a[plane, :, :-8].T @ other[plane, :, :-8]
    reals, imags, mixed = sums
    return reals + imags, mixed - reals + imags
