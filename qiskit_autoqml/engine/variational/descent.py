"""L-BFGS around the compiled gradient.

SciPy's would cost more for each step than the gradient does, and would hold the GIL.
"""

from typing import Any

import numpy as np
from numba.extending import overload

from qiskit_autoqml.engine.variational.rotations import loss_and_gradient
from qiskit_autoqml.support.compiling import compiled

_MEMORY = 12
_SUFFICIENT_DECREASE = 1e-4
# The length of the first step, before anything is known about curvature.
_FIRST_STEP = 0.05


def _evaluate(objective: Any, point: np.ndarray, gradient: np.ndarray) -> float:
    """Uncompiled, ``descend.py_func`` takes any function as its objective, such as torch's."""
    return objective(point, gradient)


@overload(_evaluate)
def _compiled_evaluate(objective, point, gradient):  # type: ignore[no-untyped-def]
    return lambda objective, point, gradient: loss_and_gradient(objective, point, gradient)


@compiled
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    even = odd = 0.0
    for i in range(1, len(a), 2):
        even += a[i - 1] * b[i - 1]
        odd += a[i] * b[i]
    return even + odd + (a[-1] * b[-1] if len(a) & 1 else 0.0)


@compiled
def _add(out: np.ndarray, a: np.ndarray, factor: float, b: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = a[i] + factor * b[i]


@compiled
def descend(objective: Any, point: np.ndarray, evaluations: int, tolerance: float) -> float:
    """Move ``point`` downhill in place and return its loss. Three gains under ``tolerance`` end it."""
    work = np.empty((2 * _MEMORY + 4, len(point)))
    steps, gradient_changes = work[:_MEMORY], work[_MEMORY : 2 * _MEMORY]
    gradient, trial, trial_gradient, direction = work[-1], work[-2], work[-3], work[-4]
    curvatures, alphas = np.empty(_MEMORY), np.empty(_MEMORY)
    loss = _evaluate(objective, point, gradient)
    scale = _FIRST_STEP / (_dot(gradient, gradient) + 1e-12) ** 0.5
    known = small_gains = 0
    while evaluations > 0 and small_gains < 3:
        oldest = known - _MEMORY if known > _MEMORY else 0
        _add(direction, gradient, -2.0, gradient)
        for age in range(known - 1, oldest - 1, -1):
            slot = age % _MEMORY
            alphas[slot] = _dot(steps[slot], direction) / curvatures[slot]
            _add(direction, direction, -alphas[slot], gradient_changes[slot])
        _add(direction, direction, scale - 1.0, direction)
        for age in range(oldest, known):
            slot = age % _MEMORY
            _add(
                direction,
                direction,
                alphas[slot] - _dot(gradient_changes[slot], direction) / curvatures[slot],
                steps[slot],
            )

        length, slope = 1.0, _dot(gradient, direction)
        while True:
            _add(trial, point, length, direction)
            trial_loss = _evaluate(objective, trial, trial_gradient)
            evaluations -= 1
            if trial_loss <= loss + _SUFFICIENT_DECREASE * length * slope:
                break
            if evaluations <= 0:
                return loss
            length *= 0.3

        curvature = length * (_dot(trial_gradient, direction) - slope)
        if curvature > 1e-12:
            slot = known % _MEMORY
            _add(steps[slot], trial, -1.0, point)
            _add(gradient_changes[slot], trial_gradient, -1.0, gradient)
            curvatures[slot], scale = (
                curvature,
                curvature / _dot(gradient_changes[slot], gradient_changes[slot]),
            )
            known += 1
        else:
            scale *= 2.0
        small_gains = small_gains + 1 if loss - trial_loss < tolerance else 0
        _add(point, point, length, direction)
        loss, gradient, trial_gradient = trial_loss, trial_gradient, gradient
    return loss
