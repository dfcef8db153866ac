"""Finding the Pauli strings, and products of tilted axes, whose expectations differ between classes.

The mean expectation of every string in a class is one transform of the class's mean density matrix. So all
``4**qubits`` strings are screened at once, which no search gate by gate could do.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

# A string has 0, 1, 2 or 3 for I, X, Y or Z on each qubit.
PauliString = tuple[int, ...]

# The most expectations, over all classes, to hold at once: ten qubits for up to eight classes.
_MOST_EXPECTATIONS = 2**23
# Wider states make each window slower, so they get fewer and shorter ones.
_WIDEST_COVERED = 12
_MOST_STRINGS, _MOST_TILTED, _POWER_STEPS = 24, 4, 8
# Row 2 * a + b holds entry (b, a) of each Pauli matrix.
_TRACES = np.array([[1, 0, 0, 1], [0, 1, 1j, 0], [0, 1, -1j, 0], [1, 0, 0, -1]], np.complex64)


class Observables(NamedTuple):
    """The most telling first. Each of ``tilted`` has a unit vector for each qubit that it acts on."""

    strings: list[PauliString]
    tilted: list[dict[int, np.ndarray]]


def telling_observables(states: np.ndarray, strata: np.ndarray, weights: np.ndarray) -> Observables:
    """The observables whose means vary most between ``strata``: classes, or bins of a target."""
    width, strata = states.shape[1].bit_length() - 1, np.unique(strata, return_inverse=True)[1]
    masses = np.bincount(strata, weights)
    scaled = (states * np.sqrt(weights / masses[strata])[:, None]).astype(np.complex64)
    members, shares = [scaled[strata == k] for k in range(len(masses))], masses / masses.sum()
    scores: dict[PauliString, float] = {}
    for window in _windows(width, len(members)):
        spread = np.square(_contrasts(members, shares, window)).sum(axis=0)
        best = np.argpartition(-spread, min(_MOST_STRINGS, spread.size - 1), axis=None)[:_MOST_STRINGS]
        for letters in zip(*np.unravel_index(best, spread.shape), strict=True):
            on_qubit = dict(zip(window, map(int, letters), strict=True))
            # Rounded, so that strings which tie by symmetry are ordered by their length.
            scores[tuple(on_qubit.get(q, 0) for q in range(width))] = float(f"{spread[letters]:.3g}")
    scores.pop((0,) * width, None)
    strings = sorted(scores, key=lambda string: (-scores[string], -string.count(0), string))[:_MOST_STRINGS]
    by_support = {_support(string): string for string in reversed(strings)}
    leaders = [string for string in strings if by_support[_support(string)] == string]
    leaders = [string for string in leaders if len(_support(string)) > 1][:_MOST_TILTED]
    return Observables(strings, [_tilted(members, shares, string) for string in leaders])


def _support(string: PauliString) -> tuple[int, ...]:
    return tuple(qubit for qubit, letter in enumerate(string) if letter)


def _windows(width: int, classes: int) -> list[tuple[int, ...]]:
    """All qubits if they are few. Else runs of neighbours, and sets of six that cover any three qubits."""
    size = 10 if width <= _WIDEST_COVERED else 8 if width <= 16 else 6
    while size > 6 and classes * 4**size > _MOST_EXPECTATIONS:
        size -= 1
    if width <= size:
        return [tuple(range(width))]
    runs = [tuple(range(start, start + size)) for start in [*range(0, width - size, 2), width - size]]
    pairs = [tuple(range(start, min(start + 2, width))) for start in range(0, width, 2)]
    return runs + [a + b + c for a, b, c in combinations(pairs, 3) if width <= _WIDEST_COVERED]


def _contrasts(members: list[np.ndarray], shares: np.ndarray, window: tuple[int, ...]) -> np.ndarray:
    """How far each class's expectation of each string lies from the mean, (classes, 4, ..., 4)."""
    means = np.array([_expectations(states, window) for states in members])
    centred = means - np.tensordot(shares.astype(np.float32), means, 1)
    return centred * np.sqrt(shares, dtype=np.float32).reshape(-1, *[1] * len(window))


def _expectations(states: np.ndarray, window: tuple[int, ...]) -> np.ndarray:
    """The sum over ``states`` of each string's expectation, with an axis for each qubit of ``window``."""
    width, size = states.shape[1].bit_length() - 1, len(window)
    amplitudes = np.moveaxis(states.T.reshape(*[2] * width, -1), [width - 1 - q for q in window], range(size))
    amplitudes = amplitudes.reshape(2**size, -1)
    density = (amplitudes @ amplitudes.conj().T).reshape([2] * 2 * size)
    values = density.transpose([axis for k in range(size) for axis in (k, size + k)])
    for _ in window:
        # The leading qubit is traced against each Pauli matrix, and goes to the back.
        values = values.reshape(4, -1).T @ _TRACES
    return values.real.reshape([4] * size)


def _tilted(members: list[np.ndarray], shares: np.ndarray, string: PauliString) -> dict[int, np.ndarray]:
    """The most telling product of axes on the string's qubits, by power iteration from the string."""
    support = _support(string)
    tensor = _contrasts(members, shares, support)[:, *[slice(1, 4)] * len(support)]
    axes = [np.eye(3)[string[qubit] - 1] for qubit in support]
    for free in [*range(len(support))] * _POWER_STEPS:
        rest = np.moveaxis(tensor, 1 + free, 1)
        for axis in reversed(axes[:free] + axes[free + 1 :]):
            rest = rest @ axis
        axes[free] = np.linalg.svd(rest, full_matrices=False)[2][0]
    return dict(zip(support, axes, strict=True))
