"""Circuits of Pauli rotations that end in a measurement: class probabilities, loss and exact gradients.

States are panels (see :mod:`states`) with a real and an imaginary value for each amplitude. ``wiring``
has the columns KIND, QUBIT and PARTNER. ``readout[outcome, k]`` is the share of an outcome that counts
for class ``k``, and the panels ``targets`` hold each row's weight under its own class.

The loss of a row is ``-log(t[own class] / sum(t))`` with ``t = (probabilities + floor) ** sharpness``.
At sharpness 1 that is the cross entropy. The floor must be positive, since padding rows have no class.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from qiskit_autoqml.circuits.circuit import KIND, PARTNER, QUBIT
from qiskit_autoqml.circuits.gates import NONE, RY, RYY, RZ, RZZ
from qiskit_autoqml.engine.simd import full_like, if_greater, lanes, load, parity, store
from qiskit_autoqml.engine.states import cos_sin, load_complex, store_complex
from qiskit_autoqml.support.compiling import compiled, inner

# So many registers of a state stay in the first-level cache.
_CACHED_VALUES = 255


class Objective(NamedTuple):
    """A loss as a function of a *point*: one value for each term, then the readout's square roots.

    Term ``t`` adds ``point[t] * columns[reads[t]]`` to the angle of rotation ``turns[t]``, and
    ``stiffness[t] * point[t] ** 2 / 2`` to the loss. Each evaluation leaves every row's class
    probabilities in ``probabilities``, and the derivative of its loss by each angle in ``slopes``.
    """

    num_qubits: int
    wiring: np.ndarray
    turns: np.ndarray
    reads: np.ndarray
    stiffness: np.ndarray
    columns: np.ndarray
    targets: np.ndarray
    sharpness: int
    floor: float
    probabilities: np.ndarray
    slopes: np.ndarray


@inner
def _mask(qubit: int, partner: int) -> int:
    return (1 << qubit) | (0 if partner == NONE else 1 << partner)


@inner
def _turn(state: np.ndarray, size: int, kind: int, mask: int, cos: Any, sin: Any) -> None:
    """Apply ``cos - i sin P`` to the first ``size`` amplitudes."""
    if kind == RZ or kind == RZZ:  # noqa: SIM109
        for index in range(size):
            ur, ui = load_complex(state, index)
            signed = sin * (1 - 2 * parity(index & mask))
            store_complex(state, index, cos * ur + signed * ui, cos * ui - signed * ur)
        return
    lowest = -(mask & -mask)
    if kind == RY:
        for count in range(size >> 1):
            low = count + (count & lowest)
            ur, ui = load_complex(state, low)
            vr, vi = load_complex(state, low ^ mask)
            store_complex(state, low, cos * ur - sin * vr, cos * ui - sin * vi)
            store_complex(state, low ^ mask, cos * vr + sin * ur, cos * vi + sin * ui)
        return
    if_equal = sin * -1.0 if kind == RYY else sin
    for count in range(size >> 1):
        low = count + (count & lowest)
        ur, ui = load_complex(state, low)
        vr, vi = load_complex(state, low ^ mask)
        signed = sin if low & mask else if_equal
        store_complex(state, low, cos * ur + signed * vi, cos * ui - signed * vr)
        store_complex(state, low ^ mask, cos * vr + signed * ui, cos * vi - signed * ur)


@inner
def _slope(state: np.ndarray, adjoint: np.ndarray, size: int, kind: int, mask: int) -> Any:
    """``Im <adjoint| P |state>`` over the first ``size`` amplitudes."""
    total = full_like(load(state, 0), 0.0)
    flip = 0 if kind == RZ or kind == RZZ else mask  # noqa: SIM109
    for index in range(size):
        ar, ai = load_complex(adjoint, index)
        ur, ui = load_complex(state, index ^ flip)
        sign = 1.0 - 2.0 * parity(index & mask)
        if kind == RY:
            total -= (ar * ur + ai * ui) * sign
        else:
            total += (ar * ui - ai * ur) * (sign if not flip else -sign if kind == RYY else 1.0)
    return total


@inner
def _measure(state: np.ndarray, first: int, readout: np.ndarray, out: np.ndarray, at: int) -> None:
    """Write the class probabilities of the amplitudes from ``first`` on to the registers from ``at`` on."""
    for k in range(0, readout.shape[1], 3):
        # Three classes share each pass over the state. Spare ones repeat the last.
        second, third = min(k + 1, readout.shape[1] - 1), min(k + 2, readout.shape[1] - 1)
        a = b = c = full_like(load(state, 0), 0.0)
        for outcome in range(len(readout)):
            ur, ui = load_complex(state, first + outcome)
            chance = ur * ur + ui * ui
            a += chance * readout[outcome, k]
            b += chance * readout[outcome, second]
            c += chance * readout[outcome, third]
        store(out, (at + k) * lanes(out), a)
        store(out, (at + second) * lanes(out), b)
        store(out, (at + third) * lanes(out), c)


@inner
def _halves(gates: np.ndarray) -> np.ndarray:
    halves = np.empty((len(gates), 2))
    for g in range(len(gates)):
        halves[g, 0], halves[g, 1] = math.cos(0.5 * gates[g, -1]), math.sin(0.5 * gates[g, -1])
    return halves


@inner
def _turn_blocks(
    states: np.ndarray, first: int, gates: np.ndarray, halves: np.ndarray, out: np.ndarray
) -> None:
    """Fill ``out`` from the blocks at ``first``. Together they act as one wider state, so loops are long."""
    values, step = len(out) * out.shape[1], lanes(out)
    for value in range(values):
        store(out, value * step, load(states, (first * out.shape[1] + value) * step))
    for g in range(len(gates)):
        mask = _mask(int(gates[g, QUBIT]), int(gates[g, PARTNER]))
        _turn(out, values >> 1, int(gates[g, KIND]), mask, halves[g, 0], halves[g, 1])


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
def turned(states: np.ndarray, gates: np.ndarray) -> np.ndarray:
    """``states`` after fixed rotations. A row of ``gates`` holds a row of ``wiring`` and then the angle."""
    out, halves, together = np.empty(states.shape), _halves(gates), _CACHED_VALUES // states.shape[1] + 1
    for first in range(0, len(states), together):
        _turn_blocks(states, first, gates, halves, out[first : first + together])
    return out


@compiled
def cross_entropy(
    states: np.ndarray,
    gates: np.ndarray,
    bras: np.ndarray,
    readout: np.ndarray,
    targets: np.ndarray,
    floor: float,
) -> tuple[float, float]:
    """The weighted sum of the rows' cross entropies, and the weight of those classified correctly.

    ``states`` first go through ``gates`` and then, unless it is empty, into the basis ``bras``.
    """
    (size, classes), step = readout.shape, lanes(states)
    halves, together = _halves(gates), _CACHED_VALUES // states.shape[1] + 1
    part, work = np.empty((together, 2 * size, step)), np.empty((2 * size + classes, step))
    loss = correct = 0.0
    for first in range(0, len(states), together):
        count = min(together, len(states) - first)
        _turn_blocks(states, first, gates, halves, part[:count])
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
                right, best = (
                    if_greater(probability, best, target, right),
                    if_greater(probability, best, probability, best),
                )
            store(work, 0, own + floor)
            store(work, step, weight)
            store(work, 2 * step, right)
            for lane in range(step):
                loss -= work[1, lane] * math.log(work[0, lane])
                correct += work[2, lane]
    return loss, correct


@inner
def _block_loss(objective: Objective, block: int, pulls: np.ndarray) -> float:
    """The loss of a block's rows. Its derivatives by the class probabilities go into ``pulls``."""
    classes, step = objective.targets.shape[1], lanes(pulls)
    total = own = weight = full_like(load(pulls, 0), 0.0)
    for k in range(classes):
        raised = lifted = load(objective.probabilities, (block * classes + k) * step) + objective.floor
        for _ in range(objective.sharpness - 1):
            raised *= lifted
        target = load(objective.targets, (block * classes + k) * step)
        total, weight, own = total + raised, weight + target, if_greater(target, 0.0, raised, own)
        store(pulls, k * step, raised)
    for k in range(classes):
        lifted = load(objective.probabilities, (block * classes + k) * step) + objective.floor
        target = load(objective.targets, (block * classes + k) * step)
        pull = (weight * load(pulls, k * step) - target * total) * objective.sharpness / (total * lifted)
        store(pulls, k * step, pull)
    store(pulls, classes * step, if_greater(weight, 0.0, own / total, 1.0))
    store(pulls, (classes + 1) * step, weight)
    loss = 0.0
    for lane in range(step):
        loss -= pulls[classes + 1, lane] * math.log(pulls[classes, lane])
    return loss


@compiled
def loss_and_gradient(objective: Objective, point: np.ndarray, gradient: np.ndarray) -> float:
    """The loss at ``point``, and its exact gradient by the adjoint method: one pass forward, one back."""
    wiring, turns, reads, columns = objective.wiring, objective.turns, objective.reads, objective.columns
    size, classes, terms = 1 << objective.num_qubits, objective.targets.shape[1], len(turns)
    step, slopes = lanes(columns), objective.slopes
    state, adjoint = np.empty((2 * size, step)), np.empty((2 * size, step))
    pulls, reach = np.empty((classes + 2, step)), np.empty((len(wiring), 2), np.int64)
    # Until a gate touches a higher qubit, the amplitudes at which it is 1 are zero and can be skipped.
    touched = 2
    for g in range(len(wiring)):
        mask = _mask(wiring[g, QUBIT], wiring[g, PARTNER])
        while touched <= mask:
            touched *= 2
        reach[g, 0], reach[g, 1] = touched, mask
    halves, sums = np.empty((2 * len(wiring), step)), np.empty((len(point), step))
    readout, norms = np.empty((size, classes)), np.empty((size, 1))
    nothing = full_like(load(state, 0), 0.0)
    for index in range(len(point)):
        store(sums, index * step, nothing)
    for outcome in range(size):
        norms[outcome, 0] = 0.0
        for k in range(classes):
            norms[outcome, 0] += point[terms + outcome * classes + k] ** 2
        for k in range(classes):
            readout[outcome, k] = point[terms + outcome * classes + k] ** 2 / norms[outcome, 0]

    loss = 0.0
    for block in range(len(columns)):
        first_column, first_slope, t = block * columns.shape[1], block * len(wiring), 0
        for g in range(len(wiring)):
            angle = nothing
            while t < terms and turns[t] == g:
                angle += load(columns, (first_column + reads[t]) * step) * point[t]
                t += 1
            cos, sin = cos_sin(angle * 0.5)
            store_complex(halves, g, cos, sin)
        for index in range(size):
            store_complex(state, index, nothing + (index == 0) * 1.0, nothing)
        for g in range(len(wiring)):
            cos, sin = load_complex(halves, g)
            _turn(state, reach[g, 0], wiring[g, KIND], reach[g, 1], cos, sin)
        _measure(state, 0, readout, objective.probabilities, block * classes)
        loss += _block_loss(objective, block, pulls)

        for outcome in range(size):
            ur, ui = load_complex(state, outcome)
            chance, pull = ur * ur + ui * ui, nothing
            for k in range(classes):
                at = (terms + outcome * classes + k) * step
                store(sums, at, load(sums, at) + chance * load(pulls, k * step))
                pull += load(pulls, k * step) * readout[outcome, k]
            store_complex(adjoint, outcome, pull * ur, pull * ui)
        for g in range(len(wiring) - 1, -1, -1):
            kind, touched, mask = wiring[g, KIND], reach[g, 0], reach[g, 1]
            store(slopes, (first_slope + g) * step, _slope(state, adjoint, touched, kind, mask))
            cos, sin = load_complex(halves, g)
            _turn(state, touched, kind, mask, cos, sin * -1.0)
            _turn(adjoint, touched, kind, mask, cos, sin * -1.0)
        for t in range(terms):
            slope = load(slopes, (first_slope + turns[t]) * step)
            store(
                sums, t * step, load(sums, t * step) + slope * load(columns, (first_column + reads[t]) * step)
            )

    for index in range(len(point)):
        gradient[index] = 0.0
        for lane in range(step):
            gradient[index] += sums[index, lane]
    for t in range(terms):
        loss += 0.5 * objective.stiffness[t] * point[t] ** 2
        gradient[t] += objective.stiffness[t] * point[t]
    for outcome in range(size):
        at, mean = terms + outcome * classes, 0.0
        for k in range(classes):
            mean += gradient[at + k] * readout[outcome, k]
        for k in range(classes):
            gradient[at + k] = 2.0 * point[at + k] * (gradient[at + k] - mean) / norms[outcome, 0]
    return loss
