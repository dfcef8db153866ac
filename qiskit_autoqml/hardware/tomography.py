"""States from measurements in product bases: a pure one fitted to a few, or a density matrix from all."""

from functools import cache, reduce
from itertools import product

import numpy as np

from qiskit_autoqml.hardware.program import PAULIS, towards_zero

# The bases, by qubits, that give a kernel about the shot noise of compute-uncompute at equal shots, or less.
# A pure state has so few unknowns that these are far fewer than the 3^k bases of full tomography.
SETTINGS = {1: 6, 2: 10, 3: 12, 4: 14, 5: 16, 6: 18}
# Reading each axis both ways cancels a readout that favours 0.
AXES = np.concatenate([np.eye(3), -np.eye(3)])
_DESIGN_TRIES = 64
_MAX_STEPS = 400
_BLOCK_AMPLITUDES = 2**16
# The estimate of a fit's error is to first order, and means little beyond this.
_MOST_INFIDELITY = 0.1


@cache
def bases(num_qubits: int) -> np.ndarray:
    """The unitaries to apply before measuring, of shape (settings, qubits, 2, 2)."""
    if num_qubits == 1:
        return towards_zero(AXES[:, None])
    count = SETTINGS[num_qubits]
    # Every qubit reads along the same spiral of evenly spread directions, in its own order.
    z = 1 - (2 * np.arange(count) + 1) / count
    around = np.arange(count) * np.pi * (3 - np.sqrt(5))
    spiral = np.column_stack([np.sqrt(1 - z**2) * np.cos(around), np.sqrt(1 - z**2) * np.sin(around), z])
    # Journals hold results in these bases, and RandomState is the generator whose stream never changes.
    orders = np.random.RandomState(0).rand(_DESIGN_TRIES, num_qubits, count).argsort()
    designs = spiral[orders]
    likeness = (1 + (designs @ designs.swapaxes(-1, -2)) ** 2).prod(axis=1).sum(axis=(1, 2))
    return towards_zero(designs[likeness.argmin()].swapaxes(0, 1))


@cache
def _design(num_qubits: int) -> tuple[np.ndarray, np.ndarray]:
    """The map from a state to every outcome's amplitude, and the solver for a least-squares density."""
    analysis = np.concatenate([reduce(np.kron, setting[::-1]) for setting in bases(num_qubits)])
    overlaps = abs(analysis @ analysis.conj().T) ** 2
    return analysis, np.linalg.inv(overlaps + 1e-3 * np.eye(len(overlaps)))


@cache
def pauli_bases(num_qubits: int) -> np.ndarray:
    """Like :func:`bases`, but enough to give a density matrix without any fit."""
    if num_qubits == 1:
        return bases(1)
    return towards_zero(np.array(list(product(np.eye(3), repeat=num_qubits))))


def density_matrices(probabilities: np.ndarray) -> np.ndarray:
    """The density matrices whose outcomes in ``pauli_bases`` are ``probabilities``, noise and all."""
    _, settings, outcomes = probabilities.shape
    unitaries = pauli_bases(outcomes.bit_length() - 1)
    # Averaged over the three axes, 3 |outcome><outcome| - 1 is a qubit's density matrix.
    duals = 3 * np.einsum("sqoa,sqob->sqoab", unitaries.conj(), unitaries) - np.eye(2)
    operators = np.array([reduce(np.kron, setting[::-1]) for setting in duals])
    return np.tensordot(probabilities, operators, 2) / settings


def _explained(probabilities: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's share of its pure state, and the outcomes' probabilities with uniform noise for the rest."""
    outcomes = probabilities.shape[2]
    ideal = abs(states @ _design(outcomes.bit_length() - 1)[0].T) ** 2 - 1 / outcomes
    shares = (ideal * probabilities.reshape(ideal.shape)).sum(axis=1) / (ideal**2).sum(axis=1)
    return shares, (shares[:, None] * ideal + 1 / outcomes).reshape(probabilities.shape)


def pure_shares(probabilities: np.ndarray, states: np.ndarray) -> np.ndarray:
    """For each row, the weight of its pure state, against uniform noise, that best explains its outcomes."""
    return _explained(probabilities, states)[0]


def infidelities(probabilities: np.ndarray, states: np.ndarray, shots: int) -> np.ndarray:
    """About how far each fitted state is from the true one, going by the scatter that the fit leaves.

    With ideal shots this is ``(outcomes - 1) / (settings * shots)``, the least that such measurements allow.
    """
    (shares, expected), settings = _explained(probabilities, states), probabilities.shape[1]
    scatter = ((probabilities - expected) ** 2 / (np.maximum(expected, 0) + 2 / shots)).sum(axis=(1, 2))
    # The state's unknowns absorb the scatter of two settings.
    return np.minimum(scatter / np.maximum(shares**2 * settings * (settings - 2), 1e-12), _MOST_INFIDELITY)


def bloch_vectors(zeros: np.ndarray) -> np.ndarray:
    """Bloch vectors from the probabilities of 0 along ``AXES``, on the last axis."""
    return zeros[..., :3] - zeros[..., 3:]


def squared_errors(zeros: np.ndarray, *, on_sphere: bool) -> np.ndarray:
    """Estimates of the squared error of :func:`bloch_vectors`, or of their directions if ``on_sphere``.

    The readings along an axis and against it would sum to 1, but for the same noise as their difference has.
    """
    by_axis = (zeros[..., :3] + zeros[..., 3:] - 1) ** 2
    if on_sphere:
        by_axis = by_axis * (1 - np.minimum(bloch_vectors(zeros) ** 2, 1))
    return by_axis.sum(axis=-1)


def pure_states(probabilities: np.ndarray, shots: int) -> np.ndarray:
    """Unit state vectors from ``probabilities`` of shape (rows, settings, outcomes), measured in ``bases``.

    The fit allows for a uniform background, so depolarising noise does not move the result.
    """
    rows, settings, outcomes = probabilities.shape
    if outcomes == 2:
        return np.linalg.eigh(np.tensordot(bloch_vectors(probabilities[..., 0]), PAULIS, 1))[1][..., -1]
    flat = probabilities.reshape(rows, settings * outcomes)
    block = _BLOCK_AMPLITUDES // (settings * outcomes)
    states = np.empty((rows, outcomes), complex)
    for start in range(0, rows, block):
        states[start : start + block] = _fit(flat[start : start + block], outcomes.bit_length() - 1, shots)
    return states


def _fit(probabilities: np.ndarray, num_qubits: int, shots: int) -> np.ndarray:
    analysis, solver = _design(num_qubits)
    weights = (probabilities - 0.5**num_qubits) @ solver
    vectors = np.linalg.eigh((analysis.conj().T * weights[:, None]) @ analysis)[1]
    # A mixture of several states has fewer false optima than one state, so the fit narrows in stages.
    mixture = vectors[..., -4:].swapaxes(1, 2) / 2
    for rank, tolerance in ((4, 1e-2), (1, 3e-4)):
        strongest = np.linalg.svd(mixture, full_matrices=False)[0][..., :rank]
        mixture = _refine(
            strongest.conj().swapaxes(1, 2) @ mixture, probabilities, analysis, shots, tolerance
        )
    return mixture[:, 0] / np.linalg.norm(mixture[:, 0], axis=1, keepdims=True)


def _refine(
    mixture: np.ndarray, probabilities: np.ndarray, analysis: np.ndarray, shots: int, tolerance: float
) -> np.ndarray:
    """Rescale amplitudes to the measured sizes and project back onto states, with momentum, until still."""
    outcomes = analysis.shape[1]
    forward = analysis.T.astype(np.complex64)
    back = (analysis.conj() * outcomes / len(analysis)).astype(np.complex64)
    # Outcomes seen once or never say little about the size of their amplitudes.
    floor = np.float32(2 / shots)
    seen = np.maximum(probabilities + floor, 0).astype(np.float32)
    mixture = mixture.astype(np.complex64)
    ahead, moving = mixture, np.arange(len(mixture))
    for _ in range(_MAX_STEPS):
        amplitudes = (ahead.reshape(-1, outcomes) @ forward).reshape(*ahead.shape[:2], -1)
        expected = (amplitudes.real**2 + amplitudes.imag**2).sum(axis=1)
        expected += np.maximum(1 / outcomes - expected.mean(axis=1, keepdims=True), 0) + floor
        amplitudes *= np.sqrt(seen[moving] / expected)[:, None]
        better = (amplitudes.reshape(-1, len(back)) @ back).reshape(ahead.shape)
        change = better - mixture[moving]
        mixture[moving] = better
        unsettled = np.linalg.norm(change, axis=(1, 2)) > tolerance
        ahead, moving = (better + np.float32(0.8) * change)[unsettled], moving[unsettled]
        if not len(moving):
            break
    return mixture.astype(complex)
