"""Circuits of Pauli rotations that end in a measurement: class probabilities, loss and exact gradients.

States are panels (see :mod:`states`) with a real and an imaginary value for each amplitude. ``wiring``
has the columns KIND, QUBIT and PARTNER. ``readout[outcome, k]`` is the share of an outcome that counts
for class ``k``, and the panels ``targets`` hold each row's weight under its own class.

The loss of a row is ``-log(t[own class] / sum(t))`` with ``t = (probabilities + smoothing) ** sharpness``.
At sharpness 1 that is the cross entropy. The smoothing must be positive, since padding rows have no class.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from qiskit_autoqml.circuits.circuit import KIND, PARTNER, QUBIT
from qiskit_autoqml.circuits.gates import GATES
from qiskit_autoqml.engine.simd import full_like, if_greater, lanes, load, parity, store
from qiskit_autoqml.engine.states import cos_sin, load_complex, store_complex
from qiskit_autoqml.support.compiling import compiled, inner

# This many SIMD registers fit in the first-level cache.
_CACHED_VALUES = 255
# For each kind of gate, the Pauli operator on its qubit and on its partner. Only rotations have any.
_I, _X, _Y, _Z = range(4)
_AXES = np.array([["IXYZ".index(axis) for axis in gate.axes.ljust(2, "I")] for gate in GATES])


class Objective(NamedTuple):
    """A loss as a function of a *point*: one value for each term, then the readout's square roots.

    Term ``t`` adds ``point[t] * columns[term_columns[t]]`` to the angle of rotation ``term_rotations[t]``,
    and ``precision[t] * point[t] ** 2 / 2`` to the loss. Each evaluation leaves every row's class
    probabilities in ``probabilities``, and the derivative of its loss by each angle in ``angle_gradients``.
    """

    num_qubits: int
    wiring: np.ndarray
    term_rotations: np.ndarray
    term_columns: np.ndarray
    precision: np.ndarray
    columns: np.ndarray
    targets: np.ndarray
    sharpness: int
    smoothing: float
    probabilities: np.ndarray
    angle_gradients: np.ndarray


@inner
def pauli_masks(kind: int, qubit: int, partner: int) -> tuple[int, int]:
    """A rotation's Pauli string as bit masks: the qubits with X or Y, and those with Z or Y."""
    if not 0 <= kind < len(_AXES) or _AXES[kind, 0] == _I:
        raise ValueError("The variational engine runs only the gate table's rotations.")
    x = z = 0
    for side in range(2):
        axis = _AXES[kind, side]
        if axis != _I:
            bit = 1 << (partner if side else qubit)
            x, z = x | bit * (axis != _Z), z | bit * (axis != _X)
    return x, z


@inner
def _sign(x: int, z: int) -> float:
    """The sign of the entry of ``-i P`` in row 0. Unless ``P`` has one Y, it also has a factor -i."""
    y = x & z
    return 1.0 - 2.0 * (parity(y) ^ (y & (y - 1) != 0))


@inner
def _rotate(state: np.ndarray, size: int, x: int, z: int, cos: Any, sin: Any) -> None:
    """Apply ``cos - i sin P`` to the first ``size`` amplitudes."""
    if not x:
        for index in range(size):
            ur, ui = load_complex(state, index)
            signed = sin * (1 - 2 * parity(index & z))
            store_complex(state, index, cos * ur + signed * ui, cos * ui - signed * ur)
        return
    lowest, is_real, flipped = -(x & -x), parity(x & z), sin * -1.0
    even, odd = (sin, flipped) if _sign(x, z) > 0 else (flipped, sin)
    for count in range(size >> 1):
        low = count + (count & lowest)
        ur, ui = load_complex(state, low)
        vr, vi = load_complex(state, low ^ x)
        signed = odd if parity(low & z) else even
        if is_real:
            store_complex(state, low, cos * ur + signed * vr, cos * ui + signed * vi)
            store_complex(state, low ^ x, cos * vr - signed * ur, cos * vi - signed * ui)
        else:
            store_complex(state, low, cos * ur + signed * vi, cos * ui - signed * vr)
            store_complex(state, low ^ x, cos * vr + signed * ui, cos * vi - signed * ur)


@inner
def _angle_gradient(state: np.ndarray, adjoint: np.ndarray, size: int, x: int, z: int) -> Any:
    """``Im <adjoint| P |state>`` over the first ``size`` amplitudes."""
    total, is_real = full_like(load(state, 0), 0.0), parity(x & z)
    for index in range(size):
        ar, ai = load_complex(adjoint, index)
        ur, ui = load_complex(state, index ^ x)
        total += (ar * ur + ai * ui if is_real else ar * ui - ai * ur) * (1 - 2 * parity(index & z))
    return total * _sign(x, z)


@inner
def _measure(state: np.ndarray, first: int, readout: np.ndarray, out: np.ndarray, at: int) -> None:
    """Write the class probabilities of the amplitudes from ``first`` on to the registers from ``at`` on."""
    for k in range(0, readout.shape[1], 3):
        # Three classes share each pass over the state. Spare ones repeat the last.
        second, third = min(k + 1, readout.shape[1] - 1), min(k + 2, readout.shape[1] - 1)
        a = b = c = full_like(load(state, 0), 0.0)
        for outcome in range(len(readout)):
            ur, ui = load_complex(state, first + outcome)
            probability = ur * ur + ui * ui
            a += probability * readout[outcome, k]
            b += probability * readout[outcome, second]
            c += probability * readout[outcome, third]
        store(out, (at + k) * lanes(out), a)
        store(out, (at + second) * lanes(out), b)
        store(out, (at + third) * lanes(out), c)


@inner
def _half_angles(gates: np.ndarray) -> np.ndarray:
    half_angles = np.empty((len(gates), 2))
    for g in range(len(gates)):
        half_angles[g, 0], half_angles[g, 1] = math.cos(0.5 * gates[g, -1]), math.sin(0.5 * gates[g, -1])
    return half_angles


@inner
def _rotate_blocks(
    states: np.ndarray, first: int, gates: np.ndarray, half_angles: np.ndarray, out: np.ndarray
) -> None:
    """Fill ``out`` from the blocks at ``first``. Treating them as one wider state lengthens the loops."""
    values, step = len(out) * out.shape[1], lanes(out)
    for value in range(values):
        store(out, value * step, load(states, (first * out.shape[1] + value) * step))
    for g in range(len(gates)):
        x, z = pauli_masks(int(gates[g, KIND]), int(gates[g, QUBIT]), int(gates[g, PARTNER]))
        _rotate(out, values >> 1, x, z, half_angles[g, 0], half_angles[g, 1])


@inner
def _overlaps(state: np.ndarray, first: int, bras: np.ndarray, out: np.ndarray) -> None:
    """The amplitudes from ``first`` on in the basis ``bras``: a matrix product that replaces many gates."""
    size, step = bras.shape[1] >> 1, lanes(state)
    for row in range(0, size, 2):
        panel, lane = row // step, row % step
        # Two rows at once, in eight independent sums, to keep the multipliers busy.
        a = b = c = d = e = f = g = h = full_like(load(state, 0), 0.0)
        for index in range(size):
            ur, ui = load_complex(state, first + index)
            br, bi = bras[panel, 2 * index, lane], bras[panel, 2 * index + 1, lane]
            a, b, c, d = a + ur * br, b + ui * bi, c + ui * br, d + ur * bi
            br, bi = bras[panel, 2 * index, lane + 1], bras[panel, 2 * index + 1, lane + 1]
            e, f, g, h = e + ur * br, f + ui * bi, g + ui * br, h + ur * bi
        store_complex(out, row, a + b, c - d)
        store_complex(out, row + 1, e + f, g - h)


@compiled
def evolved(states: np.ndarray, gates: np.ndarray) -> np.ndarray:
    """``states`` after fixed rotations. A row of ``gates`` holds a row of ``wiring`` and then the angle."""
    out = np.empty(states.shape)
    half_angles = _half_angles(gates)
    batch = _CACHED_VALUES // states.shape[1] + 1
    for first in range(0, len(states), batch):
        _rotate_blocks(states, first, gates, half_angles, out[first : first + batch])
    return out


@compiled
def summed_angle_gradients(states: np.ndarray, adjoints: np.ndarray, gates: np.ndarray) -> np.ndarray:
    """A loss's derivative by each angle of ``gates``, by the adjoint method. Both panels are overwritten.

    ``states`` have been through the gates. ``adjoints`` are their amplitudes times the loss's derivatives by
    the outcome probabilities.
    """
    size, step, half_angles = states.shape[1] >> 1, lanes(states), _half_angles(gates)
    gradients, lane_sums = np.zeros(len(gates)), np.empty(step)
    for block in range(len(states)):
        state, adjoint = states[block], adjoints[block]
        for g in range(len(gates) - 1, -1, -1):
            x, z = pauli_masks(int(gates[g, KIND]), int(gates[g, QUBIT]), int(gates[g, PARTNER]))
            store(lane_sums, 0, _angle_gradient(state, adjoint, size, x, z))
            for lane in range(step):
                gradients[g] += lane_sums[lane]
            _rotate(state, size, x, z, half_angles[g, 0], -half_angles[g, 1])
            _rotate(adjoint, size, x, z, half_angles[g, 0], -half_angles[g, 1])
    return gradients


@compiled
def cross_entropy(
    states: np.ndarray,
    gates: np.ndarray,
    bras: np.ndarray,
    readout: np.ndarray,
    targets: np.ndarray,
    smoothing: float,
) -> tuple[float, float]:
    """The weighted sum of the rows' cross entropies, and the weight of those classified correctly.

    ``states`` first go through ``gates`` and then, unless it is empty, into the basis ``bras``.
    """
    (size, classes), step = readout.shape, lanes(states)
    half_angles, batch = _half_angles(gates), _CACHED_VALUES // states.shape[1] + 1
    part, work = np.empty((batch, 2 * size, step)), np.empty((2 * size + classes, step))
    loss = correct = 0.0
    for first in range(0, len(states), batch):
        count = min(batch, len(states) - first)
        _rotate_blocks(states, first, gates, half_angles, part[:count])
        for block in range(count):
            if len(bras):
                _overlaps(part, block * size, bras, work)
                _measure(work, 0, readout, work, 2 * size)
            else:
                _measure(part, block * size, readout, work, 2 * size)
            own = weight = best = right = full_like(load(part, 0), 0.0)
            for k in range(classes):
                probability = load(work, (2 * size + k) * step)
                target = load(targets, ((first + block) * classes + k) * step)
                own, weight = if_greater(target, 0.0, probability, own), weight + target
                right = if_greater(probability, best, target, right)
                best = if_greater(probability, best, probability, best)
            store(work, 0, own + smoothing)
            store(work, step, weight)
            store(work, 2 * step, right)
            for lane in range(step):
                loss -= work[1, lane] * math.log(work[0, lane])
                correct += work[2, lane]
    return loss, correct


@inner
def _block_loss(objective: Objective, block: int, class_gradients: np.ndarray) -> float:
    """The loss of a block's rows. Its derivatives by the class probabilities go into ``class_gradients``."""
    classes, step = objective.targets.shape[1], lanes(class_gradients)
    total = own = weight = full_like(load(class_gradients, 0), 0.0)
    for k in range(classes):
        raised = smoothed = load(objective.probabilities, (block * classes + k) * step) + objective.smoothing
        for _ in range(objective.sharpness - 1):
            raised *= smoothed
        target = load(objective.targets, (block * classes + k) * step)
        total, weight, own = total + raised, weight + target, if_greater(target, 0.0, raised, own)
        store(class_gradients, k * step, raised)
    for k in range(classes):
        smoothed = load(objective.probabilities, (block * classes + k) * step) + objective.smoothing
        target = load(objective.targets, (block * classes + k) * step)
        derivative = (
            (weight * load(class_gradients, k * step) - target * total)
            * objective.sharpness
            / (total * smoothed)
        )
        store(class_gradients, k * step, derivative)
    store(class_gradients, classes * step, if_greater(weight, 0.0, own / total, 1.0))
    store(class_gradients, (classes + 1) * step, weight)
    loss = 0.0
    for lane in range(step):
        loss -= class_gradients[classes + 1, lane] * math.log(class_gradients[classes, lane])
    return loss


@compiled
def loss_and_gradient(objective: Objective, point: np.ndarray, gradient: np.ndarray) -> float:
    """The loss at ``point``, and its exact gradient by the adjoint method: one pass forward, one back."""
    wiring = objective.wiring
    term_rotations = objective.term_rotations
    term_columns = objective.term_columns
    columns = objective.columns
    size, classes, terms = 1 << objective.num_qubits, objective.targets.shape[1], len(term_rotations)
    step, angle_gradients = lanes(columns), objective.angle_gradients
    state, adjoint = np.empty((2 * size, step)), np.empty((2 * size, step))
    class_gradients, paulis = np.empty((classes + 2, step)), np.empty((len(wiring), 3), np.int64)
    # Until a gate touches a higher qubit, the amplitudes at which it is 1 are zero and can be skipped.
    touched = 2
    for g in range(len(wiring)):
        x, z = pauli_masks(wiring[g, KIND], wiring[g, QUBIT], wiring[g, PARTNER])
        while touched <= x | z:
            touched *= 2
        paulis[g, 0], paulis[g, 1], paulis[g, 2] = touched, x, z
    half_angles, sums = np.empty((2 * len(wiring), step)), np.empty((len(point), step))
    readout, norms = np.empty((size, classes)), np.empty((size, 1))
    zero = full_like(load(state, 0), 0.0)
    for index in range(len(point)):
        store(sums, index * step, zero)
    for outcome in range(size):
        norms[outcome, 0] = 0.0
        for k in range(classes):
            norms[outcome, 0] += point[terms + outcome * classes + k] ** 2
        for k in range(classes):
            readout[outcome, k] = point[terms + outcome * classes + k] ** 2 / norms[outcome, 0]

    loss = 0.0
    for block in range(len(columns)):
        first_column, first_rotation, t = block * columns.shape[1], block * len(wiring), 0
        for g in range(len(wiring)):
            angle = zero
            while t < terms and term_rotations[t] == g:
                angle += load(columns, (first_column + term_columns[t]) * step) * point[t]
                t += 1
            cos, sin = cos_sin(angle * 0.5)
            store_complex(half_angles, g, cos, sin)
        for index in range(size):
            store_complex(state, index, zero + (index == 0) * 1.0, zero)
        for g in range(len(wiring)):
            cos, sin = load_complex(half_angles, g)
            _rotate(state, paulis[g, 0], paulis[g, 1], paulis[g, 2], cos, sin)
        _measure(state, 0, readout, objective.probabilities, block * classes)
        loss += _block_loss(objective, block, class_gradients)

        for outcome in range(size):
            ur, ui = load_complex(state, outcome)
            probability, derivative = ur * ur + ui * ui, zero
            for k in range(classes):
                at = (terms + outcome * classes + k) * step
                store(sums, at, load(sums, at) + probability * load(class_gradients, k * step))
                derivative += load(class_gradients, k * step) * readout[outcome, k]
            store_complex(adjoint, outcome, derivative * ur, derivative * ui)
        for g in range(len(wiring) - 1, -1, -1):
            touched, x, z = paulis[g, 0], paulis[g, 1], paulis[g, 2]
            store(
                angle_gradients, (first_rotation + g) * step, _angle_gradient(state, adjoint, touched, x, z)
            )
            cos, sin = load_complex(half_angles, g)
            _rotate(state, touched, x, z, cos, sin * -1.0)
            _rotate(adjoint, touched, x, z, cos, sin * -1.0)
        for t in range(terms):
            slope = load(angle_gradients, (first_rotation + term_rotations[t]) * step)
            store(
                sums,
                t * step,
                load(sums, t * step) + slope * load(columns, (first_column + term_columns[t]) * step),
            )

    for index in range(len(point)):
        gradient[index] = 0.0
        for lane in range(step):
            gradient[index] += sums[index, lane]
    for t in range(terms):
        loss += 0.5 * objective.precision[t] * point[t] ** 2
        gradient[t] += objective.precision[t] * point[t]
    for outcome in range(size):
        at, mean = terms + outcome * classes, 0.0
        for k in range(classes):
            mean += gradient[at + k] * readout[outcome, k]
        for k in range(classes):
            gradient[at + k] = 2.0 * point[at + k] * (gradient[at + k] - mean) / norms[outcome, 0]
    return loss
