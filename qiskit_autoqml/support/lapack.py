"""LAPACK's Cholesky routines without the GIL, which SciPy's wrappers hold, so that threads can share them."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address


@cache
def _routine(name: str) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(address)


def _in_place(name: str, matrix: np.ndarray) -> bool:
    assert matrix.dtype == np.float32
    assert matrix.flags.c_contiguous
    size, failure = ctypes.byref(ctypes.c_int(len(matrix))), ctypes.c_int()
    # The lower triangle in Fortran's order is the upper one in C's.
    _routine(name)(b"L", size, matrix.ctypes.data, size, ctypes.byref(failure))
    return not failure.value


def factorise(matrix: np.ndarray) -> bool:
    """Overwrite a float32 matrix's upper triangle with its Cholesky factor. False if it has none."""
    return _in_place("spotrf", matrix)


def invert_factorised(factor: np.ndarray) -> None:
    """Overwrite the upper triangle with the inverse of the matrix that :func:`factorise` was given."""
    _in_place("spotri", factor)
