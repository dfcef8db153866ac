"""Kernel values from embedded rows, with all clusters multiplied together while in registers."""

from math import factorial
from typing import Any

import numpy as np

from qiskit_autoqml.circuits.simplify import FIDELITY, OVERLAP
from qiskit_autoqml.engine.plan import Plan
from qiskit_autoqml.engine.simd import (
    TILE,
    empty_like,
    full_like,
    if_greater,
    lanes,
    load,
    load_columns,
    load_rows,
    store,
    store_tile,
    transpose,
)
from qiskit_autoqml.support.compiling import compiled, inner

# The side of the squares in which a matrix is filled; one stays in the first-level cache.
SQUARE = 32
_EXPONENTIAL = tuple(1 / factorial(k) for k in range(15, -1, -1))


@inner
def _inner_product(left: np.ndarray, a: int, right: np.ndarray, b: int, start: int, stop: int) -> Any:
    step = lanes(left)
    real = imag = full_like(load_columns(right, b), 0.0)
    for at in range(start, stop, 2 * step):
        ar, br, bi = load_rows(left, a + at), load_columns(right, b + at), load_columns(right, b + at + step)
        real, imag = real + ar * br, imag + ar * bi
        ai = load_rows(left, a + at + step)
        real, imag = real + ai * bi, imag - ai * br
    return real, imag


@inner
def _fidelity(plan: Plan, left: np.ndarray, a: int, right: np.ndarray, b: int, one: Any) -> Any:
    step, product = lanes(left), one
    for cluster in range(len(plan.widths)):
        start, stop = plan.offsets[cluster] * step, plan.offsets[cluster + 1] * step
        if plan.widths[cluster] == 1:
            twice = one
            for axis in range(3):
                twice += load_rows(left, a + start + axis * step) * load_columns(
                    right, b + start + axis * step
                )
            product *= 0.5 * twice
        else:
            real, imag = _inner_product(left, a, right, b, start, stop)
            product *= real * real + imag * imag
    return product


@inner
def _overlap(plan: Plan, left: np.ndarray, a: int, right: np.ndarray, b: int, one: Any) -> Any:
    step = lanes(left)
    real = imag = full_like(one, 0.0)
    if len(plan.widths) == 1:
        # The imaginary part is not needed, so its registers take half of the sum.
        for at in range(0, plan.offsets[1] * step, 2 * step):
            real += load_rows(left, a + at) * load_columns(right, b + at)
            imag += load_rows(left, a + at + step) * load_columns(right, b + at + step)
        return real + imag
    real = one
    for cluster in range(len(plan.widths)):
        x, y = _inner_product(
            left, a, right, b, plan.offsets[cluster] * step, plan.offsets[cluster + 1] * step
        )
        real, imag = real * x - imag * y, real * y + imag * x
    return real


@inner
def _projected(plan: Plan, left: np.ndarray, a: int, right: np.ndarray, b: int, gamma: Any) -> Any:
    step = lanes(left)
    distance = full_like(gamma, 0.0)
    for at in range(0, plan.offsets[len(plan.widths)] * step, step):
        difference = load_rows(left, a + at) - load_columns(right, b + at)
        distance += difference * difference
    # exp(x) = exp(x / 64) ** 64. Below -40 it is lost beside the unit diagonal.
    exponent = distance * gamma * -0.5
    exponent = if_greater(exponent, -40.0, exponent, -40.0) * (1 / 64)
    value = full_like(gamma, 0.0)
    for k in range(len(_EXPONENTIAL)):
        value = value * exponent + _EXPONENTIAL[k]
    for _ in range(6):
        value *= value
    return value


@inner
def _copy_out(square: np.ndarray, height: int, width: int, out: np.ndarray, top: int, side: int) -> None:
    whole = width - width % lanes(out)
    for i in range(height):
        for j in range(0, whole, lanes(out)):
            store(out, (top + i) * out.shape[1] + side + j, load(square, i * SQUARE + j))
        for j in range(whole, width):
            out[top + i, side + j] = square[i, j]


@compiled
def fill_gram(
    plan: Plan,
    gamma: float,
    left: np.ndarray,
    right: np.ndarray,
    symmetric: bool,
    first_row: int,
    last_row: int,
    out: np.ndarray,
) -> None:
    """Fill ``out[first_row:last_row]``, where ``first_row`` is a multiple of ``SQUARE``.

    If ``symmetric``, only the part up to the diagonal is computed, and it is mirrored.
    """
    step, panel, columns = lanes(left), left.shape[1] * lanes(left), out.shape[1]
    square, mirror = empty_like(out, (SQUARE, SQUARE)), empty_like(out, (SQUARE, SQUARE))
    one = full_like(load_columns(square, 0), 1.0)
    for top in range(first_row, last_row, SQUARE):
        height = SQUARE if top + SQUARE < last_row else last_row - top
        for side in range(0, top + 1 if symmetric else columns, SQUARE):
            width = SQUARE if side + SQUARE < columns else columns - side
            on_diagonal = symmetric and side == top
            for i in range(0, height, TILE):
                a = (top + i) // step * panel + i % step
                for j in range(0, i + TILE if on_diagonal else width, step):
                    b = (side + j) // step * panel
                    if plan.kernel_kind == FIDELITY:
                        tile = _fidelity(plan, left, a, right, b, one)
                    elif plan.kernel_kind == OVERLAP:
                        tile = _overlap(plan, left, a, right, b, one)
                    else:
                        tile = _projected(plan, left, a, right, b, one * gamma)
                    store_tile(square, i * SQUARE + j, tile, SQUARE)

            if on_diagonal:
                for i in range(height):
                    square[i, i] = 1.0
                    for j in range(i):
                        square[j, i] = square[i, j]
            elif symmetric:
                for i in range(0, SQUARE, step):
                    for j in range(0, SQUARE, step):
                        transpose(square, i * SQUARE + j, mirror, j * SQUARE + i)
                _copy_out(mirror, width, height, out, side, top)
            _copy_out(square, height, width, out, top, side)
