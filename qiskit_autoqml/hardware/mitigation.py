"""From raw counts to probabilities, corrected for readout error and depolarising noise."""

import warnings
from typing import Literal

import numpy as np

from qiskit_autoqml.hardware.counts import Counts

# What is kept of a circuit's shots: every outcome's probability, that of all zeros, or each bit's of 0.
Reading = Literal["distribution", "zeros", "marginals"]
# Dividing by a smaller surviving signal would return only amplified noise.
_WEAKEST_SIGNAL = 0.1


def reading_size(reading: Reading, bits: int) -> int:
    return {"distribution": 2**bits, "zeros": 1, "marginals": bits}[reading]


def readout_inverses(counts: Counts) -> np.ndarray:
    """The matrices that undo readout error, from each qubit's counts after preparing 0 and then 1."""
    confusion = counts.histogram().swapaxes(1, 2)
    # A qubit that tells 0 from 1 no better than chance has no inverse worth applying.
    informative = np.trace(confusion, axis1=1, axis2=2) - 1 > _WEAKEST_SIGNAL
    return np.linalg.inv(np.where(informative[:, None, None], confusion, np.eye(2)))


def read(counts: Counts, reading: Reading, inverses: np.ndarray | None = None) -> np.ndarray:
    """Readings of shape (tiles, circuits, values). They are unbiased, so some may leave [0, 1].

    ``inverses`` holds a matrix for each bit of each tile in turn. Without it, nothing is corrected.
    """
    tiles, circuits, bits = counts.shape
    inverses = np.tile(np.eye(2), (tiles * bits, 1, 1)) if inverses is None else inverses
    by_bit = inverses.reshape(tiles, bits, 2, 2).swapaxes(0, 1)
    if reading == "distribution":
        values = counts.histogram()
        for bit, inverse in enumerate(by_bit):
            values = np.einsum("tab,thbl->thal", inverse, values.reshape(tiles, -1, 2, 2**bit))
        return values.reshape(tiles, circuits, -1)
    weights, tile = counts.frequencies(), counts.runs // circuits
    as_zero = (inverse[tile, 0, counts.bit(bit)] for bit, inverse in enumerate(by_bit))
    if reading == "marginals":
        return np.stack([counts.totals(weights * share) for share in as_zero], axis=-1)
    for share in as_zero:
        weights = weights * share
    return counts.totals(weights)[..., None]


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
