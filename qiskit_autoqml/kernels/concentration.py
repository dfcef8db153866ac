"""Whether a kernel is so near the identity, or so flat, that an SVM or a number of shots cannot use it."""

from typing import Any

import numpy as np

from qiskit_autoqml.kernels.base import CircuitKernel

# Below this value with its nearest neighbour, a new row's decision is mostly the SVM's intercept.
_LEAST_NEAREST = 0.05
# An SVM's decision values vary by at most about C * rows * (1 - mean), and must reach 1 to fit anything.
_LEAST_REACH, _FLAT = 5.0, 0.9
# The median entry to scale towards, and the rows that are enough to find that scale.
_TYPICAL, _TRIAL_ROWS, _MOST_OCTAVES = 0.4, 32, 24


def shots_needed(K: np.ndarray, kind: str, gamma: float = 1.0) -> float:
    """The shots at which an entry's noise is half the spread of the exact entries off the diagonal."""
    values = K[np.triu_indices(len(K), 1)].clip(-1, 1)
    if kind == "projected":
        # Each component of a Bloch vector is measured along an axis and against it.
        variances = -2 * gamma * values**2 * np.log(values.clip(1e-300))
    else:
        variances = 1 - values**2 if kind == "overlap" else values * (1 - values)
    return float(np.ceil(4 * variances.mean() / values.var())) if len(values) > 1 and values.var() else np.inf


def concentration_warning(
    kernel: Any, X: Any, K: np.ndarray, reach: float, shots: int | None = None
) -> str | None:
    """What is wrong with the exact ``kernel``, whose matrix on ``X`` is ``K``, and what to scale.

    ``reach`` is the SVM's C times its number of training rows.
    """
    if len(K) < 10:
        return None
    others = np.abs(K[~np.eye(len(K), dtype=bool)]).reshape(len(K), -1)
    typical, nearest = np.median(others), np.median(others.max(axis=1))
    needed = shots_needed(K, kernel.kind, kernel.gamma)
    if others.min() > 1 - 1e-12:
        return "The kernel is constant on these rows, so the model predicts alike for all of them."
    if nearest < _LEAST_NEAREST:
        finding = (
            f"The kernel is near the identity: a row's nearest neighbour typically scores {nearest:.2g}, so "
            "the model can memorise its training rows and may not generalise."
        )
    elif others.mean() > _FLAT and reach * (1 - others.mean()) < _LEAST_REACH:
        finding = (
            f"The kernel is nearly flat: its entries are on average {1 - others.mean():.2g} below 1, which "
            "is too little for the SVM to fit with this C."
        )
    elif shots is not None and needed > shots and len(np.unique(others.round(12))) > 1:
        finding = f"The kernel's entries differ by only about {others.std():.2g}."
    else:
        return None
    if shots is not None and shots < needed < np.inf:
        finding += f" Resolving its entries takes about {needed:,.2g} shots, and there are {shots:,}."
    return f"{finding} {_remedy(kernel, X, typical)}"


def _remedy(kernel: Any, X: Any, typical: float) -> str:
    changes = []
    if isinstance(kernel, CircuitKernel) and (factor := _input_factor(kernel, X[:_TRIAL_ROWS], typical)):
        changes.append(f"multiply the circuit's inputs by about {factor:.2g}")
    if kernel.kind == "projected" and 1e-17 < typical < 1:
        changes.append(f"set gamma to about {kernel.gamma * np.log(_TYPICAL) / np.log(typical):.2g}")
    if not changes:
        return "Try the projected kernel, or another circuit: scaling the inputs does not change this."
    return f"To bring a typical entry to {_TYPICAL}, {', or '.join(changes)}."


def _input_factor(kernel: CircuitKernel, X: np.ndarray, typical: float) -> float | None:
    """The nearest factor that takes the median entry past the aim, by trial, since kernels saturate."""

    def is_past(octaves: float) -> bool:
        entries = kernel.evaluate(X * 2.0**octaves)[np.triu_indices(len(X), 1)]
        return bool(np.median(entries) > _TYPICAL) != (typical > _TYPICAL)

    step = 1 if typical > _TYPICAL else -1
    try:
        octaves = next((at for at in range(step, step * _MOST_OCTAVES, step) if is_past(at)), None)
        if octaves is None:
            return None
        finer = [octaves - step * quarter / 4 for quarter in (3, 2, 1)]
        return 2.0 ** next(filter(is_past, finer), octaves)
    except (ValueError, MemoryError):
        # The scaled rows left the domain of a formula, or entangle too strongly to simulate.
        return None
