"""Leading principal components, from a block of the data at a time."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from qiskit_autoqml.support.threads import row_blocks

# Up to this many rows or columns, the small side's product matrix is diagonalised exactly.
_EXACT_SIDE = 1500
_BLOCK_VALUES = 2_000_000
_POWER_ITERATIONS = 4


def block_rows(columns: int) -> int:
    """How many rows to work on at a time."""
    return max(16, _BLOCK_VALUES // max(1, columns))


def principal_components(
    X: np.ndarray, mean: np.ndarray, scale: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Up to ``count`` axes of ``(X - mean) * scale`` as rows, and the standard deviation along each.

    Axes beyond the data's rank are left out. Single-precision data is worked on in single precision.
    """
    dtype = np.float32 if X.dtype == np.float32 else np.float64
    mean, scale = mean.astype(dtype), scale.astype(dtype)
    rows, columns = X.shape

    def by_rows() -> Iterator[np.ndarray]:
        return ((X[part] - mean) * scale for part in row_blocks(rows, block_rows(columns)))

    def by_columns() -> Iterator[np.ndarray]:
        return ((X[:, part] - mean[part]) * scale[part] for part in row_blocks(columns, block_rows(rows)))

    if columns <= min(rows, _EXACT_SIDE):
        variances, axes = _leading(_summed_products(block.T for block in by_rows()), count, dtype)
    elif rows <= _EXACT_SIDE:
        variances, loadings = _leading(_summed_products(by_columns()), count, dtype)
        weights = (loadings / np.sqrt(variances)[:, None]).astype(dtype)
        axes = np.concatenate([weights @ block for block in by_columns()], axis=1)
    else:
        basis = np.random.default_rng(0).standard_normal((columns, 2 * count)).astype(dtype)
        for _ in range(_POWER_ITERATIONS):
            product = np.asarray(sum(block.T @ (block @ basis) for block in by_rows()), np.float64)
            # Orthonormal again through the small product matrix, which is far quicker than QR.
            lengths, turn = np.linalg.eigh(product.T @ product)
            kept = lengths > 1e-14 * lengths.max(initial=0)
            basis = (product @ (turn[:, kept] / np.sqrt(lengths[kept]))).astype(dtype)
        if not basis.size:
            return basis.T, np.empty(0)
        variances, turn = _leading(_summed_products((block @ basis).T for block in by_rows()), count, dtype)
        axes = turn @ basis.T
    # An axis and its opposite are equally right, so fix the sign.
    signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])
    return (axes * signs[:, None]).astype(dtype), np.sqrt(variances / max(1, rows - 1))


def lasting_components(deviations: np.ndarray, total_variance: float, rows: int) -> int:
    """How many leading components keep about half of their spread, or more, on rows that did not shape them.

    With far more columns than rows, an axis of noise points at the training rows and misses every new one.
    A model that was cross-validated on such components is then sure of itself, and wrong.
    """
    variances = np.square(deviations)
    # What a row's own noise adds to a component's variance.
    own = (total_variance - np.cumsum(variances)) / np.maximum(rows - 2 - np.arange(len(variances)), 1)
    lasts = (variances > 2 * own) & (np.arange(len(variances)) < rows - 2)
    return int(np.argmin(np.r_[lasts, False]))


def _summed_products(blocks: Iterator[np.ndarray]) -> np.ndarray:
    return np.asarray(sum((block @ block.T).astype(np.float64) for block in blocks))


def _leading(matrix: np.ndarray, count: int, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = linalg.eigh(matrix, subset_by_index=(max(0, len(matrix) - count), len(matrix) - 1))
    real = values > values[-1] * (1e-6 if dtype == np.float32 else 1e-12)
    return values[real][::-1], vectors.T[real][::-1]
