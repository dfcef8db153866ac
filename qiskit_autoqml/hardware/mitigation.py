"""From a tile's shots to probabilities, corrected for readout error and depolarising noise."""

import warnings
from typing import Any, Literal

import numpy as np
from qiskit.primitives import BitArray

# What is kept of a circuit's shots: every outcome's probability, that of all zeros, or each bit's of 0.
Reading = Literal["distribution", "zeros", "marginals"]
# Dividing by a smaller surviving signal would return only amplified noise.
_WEAKEST_SIGNAL = 0.1
_HISTOGRAM_BITS = 8


def reading_size(reading: Reading, bits: int) -> int:
    return {"distribution": 2**bits, "zeros": 1, "marginals": bits}[reading]


def _histogram(data: Any) -> np.ndarray:
    outcomes = 2**data.num_bits
    if not isinstance(data, BitArray):
        # Qiskit Machine Learning's default sampler returns exact probabilities instead of shots.
        exact = np.zeros((data.shape[0], outcomes))
        for row, probabilities in enumerate(exact):
            for bits, probability in data.get_probabilities(row).items():
                probabilities[int(bits, 2)] = probability
        return exact
    rows = len(data.array)
    codes = np.arange(rows)[:, None] * outcomes + data.array[..., -1]
    for byte in range(1, data.array.shape[-1]):
        codes += data.array[..., -1 - byte].astype(np.int64) << 8 * byte
    return np.bincount(codes.ravel(), minlength=rows * outcomes).reshape(rows, outcomes) / data.num_shots


def readout_inverse(data: Any) -> np.ndarray:
    """The matrix that undoes a qubit's readout error, from its shots after preparing 0 and then 1."""
    confusion = _histogram(data).T
    # A qubit that tells 0 from 1 no better than chance has no inverse worth applying.
    return np.linalg.inv(confusion) if np.trace(confusion) - 1 > _WEAKEST_SIGNAL else np.eye(2)


def read(data: Any, reading: Reading, inverses: list[np.ndarray]) -> np.ndarray:
    """A row for each circuit in a register's ``data``. Values are unbiased, so some may leave [0, 1]."""
    width = data.num_bits
    if reading == "distribution":
        values = _histogram(data)
        for bit, inverse in enumerate(inverses):
            values = np.einsum("ab,hbl->hal", inverse, values.reshape(-1, 2, 2**bit))
        return values.reshape(-1, 2**width)
    if width <= _HISTOGRAM_BITS or not isinstance(data, BitArray):
        weights = _histogram(data)
        bits = [np.arange(2**width) >> bit & 1 for bit in range(width)]
    else:
        weights = np.full(data.array.shape[:2], 1 / data.num_shots)
        bits = [data.array[..., -1 - bit // 8] >> bit % 8 & 1 for bit in range(width)]
    as_zero = (inverse[0, column] for inverse, column in zip(inverses, bits, strict=True))
    if reading == "marginals":
        return np.column_stack([(weights * share).sum(axis=1) for share in as_zero])
    for share in as_zero:
        weights = weights * share
    return weights.sum(axis=1, keepdims=True)


def undo_depolarising(values: np.ndarray, idle: np.ndarray, reading: Reading, bits: int) -> np.ndarray:
    """Stretch ``values`` away from pure noise by as much as the ``idle`` rows, ideally all zeros, shrank."""
    noise = 0.5 if reading == "marginals" else 0.5**bits
    signal = (idle.mean(axis=0)[: bits if reading == "marginals" else 1] - noise) / (1 - noise)
    if signal.min() < _WEAKEST_SIGNAL:
        warnings.warn(
            "Less than a tenth of a circuit's signal survives the device's noise, so its results mean "
            "little. Use a circuit with fewer two-qubit gates, or a better device.",
            RuntimeWarning,
            stacklevel=2,
        )
    return noise + (values - noise) / np.maximum(signal, _WEAKEST_SIGNAL)


def nearest_distribution(values: np.ndarray) -> np.ndarray:
    """The probability vectors closest to the rows of ``values``."""
    descending = np.sort(values, axis=-1)[..., ::-1]
    excess = (np.cumsum(descending, axis=-1) - 1) / np.arange(1, values.shape[-1] + 1)
    return np.maximum(values - excess.max(axis=-1, keepdims=True), 0)


def nearest_kernel_matrix(matrix: np.ndarray) -> np.ndarray:
    """Project a symmetric matrix onto the positive semidefinite ones, then restore its unit diagonal."""
    eigenvalues, vectors = np.linalg.eigh(matrix)
    if eigenvalues.min(initial=0) > -1e-12:
        return matrix
    factors = vectors * np.sqrt(np.maximum(eigenvalues, 0))
    factors /= np.linalg.norm(factors, axis=1, keepdims=True)
    return factors @ factors.T
