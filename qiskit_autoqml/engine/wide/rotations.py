"""A circuit as rotations of one or two qubits about any axes, a form that shows which gates commute.

Fixed one-qubit gates are moved to the end, which turns the axes of the gates that they pass. Two
rotations commute if they have the same axis on every qubit that they share.
"""

from collections.abc import Iterator, Sequence
from math import atan2, cos, hypot, pi, sin
from typing import NamedTuple

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit, Gate
from qiskit_autoqml.circuits.gates import CX, NONE, RX, RY, RZ

Axis = tuple[float, ...]
_X, _Y, _Z = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
# Axes that agree to this many decimals differ by rounding alone.
_AXIS_DECIMALS = 12


class Rotation(NamedTuple):
    """``exp(-i t P / 2)``, where ``P`` is the product of each qubit's spin along its axis.

    The angle is that of a :class:`Gate`: ``t = scale * x[feature] + offset``.
    """

    qubits: tuple[int, ...]
    axes: tuple[Axis, ...]
    feature: int = NONE
    scale: float = 0.0
    offset: float = 0.0


class Cluster(NamedTuple):
    """Qubits, ascending, that no rotation joins to any other, and the rotations on them."""

    qubits: list[int]
    rotations: list[Rotation]


def rotations_of(circuit: Circuit) -> tuple[list[Rotation], np.ndarray]:
    """Rotations that prepare the circuit's state, but for a fixed phase and fixed one-qubit gates.

    The second result, of shape (qubits, 3, 3), is what those last gates do to each Bloch vector.
    """
    frames = [[_X, _Y, _Z] for _ in range(circuit.num_qubits)]
    known = {axis: axis for axis in (_X, _Y, _Z)}
    rotations: list[Rotation] = []
    left_zero: set[int] = set()
    for qubits, paulis, feature, scale, offset in _pauli_rotations(circuit):
        if feature == NONE and len(qubits) == 1:
            _turn(frames[qubits[0]], paulis[0], offset)
            continue
        axes = {}
        for qubit, pauli in zip(qubits, paulis, strict=True):
            axes[qubit], sign = _canonical(frames[qubit][pauli], known)
            scale, offset = sign * scale, sign * offset
        for qubit in qubits:
            # A qubit that is still in |0> has Z = 1, so it entangles nothing.
            if len(axes) == 2 and axes[qubit] == _Z and qubit not in left_zero:
                del axes[qubit]
        left_zero.update(qubit for qubit, axis in axes.items() if axis != _Z)
        rotations.append(Rotation(tuple(axes), tuple(axes.values()), feature, scale, offset))
    return rotations, np.array(frames)


def _pauli_rotations(circuit: Circuit) -> Iterator[tuple]:
    """The qubits, Paulis and angle of each rotation. A Pauli is named by its gate's kind, such as ``RX``."""
    gates = list(circuit.elementary())
    paired, enclosing = _enclosed_rotations(gates)
    for index, (kind, qubit, target, *angle) in enumerate(gates):
        if index in enclosing:
            cx = enclosing[index]
            yield cx.qubits, (kind, RX) if qubit == cx.qubit else (RZ, kind), *angle
        elif kind != CX:
            yield (qubit,), (kind,), *angle
        elif index not in paired:
            yield (qubit, target), (RZ, RX), NONE, 0.0, -pi / 2
            yield (qubit,), (RZ,), NONE, 0.0, pi / 2
            yield (target,), (RX,), NONE, 0.0, pi / 2


def _enclosed_rotations(gates: list[Gate]) -> tuple[set[int], dict[int, Gate]]:
    """Find two-qubit rotations that are written as two CX around a rotation, as RZZ and RXX are.

    Such a gate has operator rank 2, where two CX would count as 4. Returns the indices of those CX,
    and for the index of each rotation that they spread over both qubits, the CX.
    """
    paired: set[int] = set()
    enclosing: dict[int, Gate] = {}
    last_cx: dict[int, int] = {}
    since_cx: dict[int, list[int]] = {}
    for index, gate in enumerate(gates):
        if gate.kind != CX:
            since_cx.setdefault(gate.qubit, []).append(index)
            continue
        control, target = gate.qubits
        spread = [g for g in since_cx.pop(control, []) if gates[g].kind != RZ]
        spread += [g for g in since_cx.pop(target, []) if gates[g].kind != RX]
        opening = last_cx.get(control, NONE)
        is_repeat = opening != NONE and last_cx.get(target) == opening and gates[opening].qubit == control
        if is_repeat and opening not in paired and len({gates[g][:2] for g in spread}) <= 1:
            paired |= {opening, index}
            enclosing |= dict.fromkeys(spread, gate)
        last_cx[control] = last_cx[target] = index
    return paired, enclosing


def _turn(frame: list, pauli: int, angle: float) -> None:
    """Update a qubit's X, Y and Z as they look from before its fixed gates, for one more such gate."""
    i, j, c, s = (pauli + 1) % 3, (pauli + 2) % 3, cos(angle), sin(angle)
    (a, b, d), (e, f, g) = frame[i], frame[j]
    frame[i] = c * a - s * e, c * b - s * f, c * d - s * g
    frame[j] = c * e + s * a, c * f + s * b, c * g + s * d


def _canonical(axis: Axis, known: dict) -> tuple[Axis, float]:
    """The first axis met along this one's line, so that ``==`` finds parallel axes, and the relative sign."""
    rounded = tuple(round(part, _AXIS_DECIMALS) for part in axis)
    if rounded > (0, 0, 0):
        return known.setdefault(rounded, axis), 1.0
    return known.setdefault(tuple(-part for part in rounded), tuple(-part for part in axis)), -1.0


def light_cone(rotations: Sequence[Rotation], qubit: int | None) -> list[Rotation]:
    """The rotations that can affect the qubit's reduced state or, for ``None``, two rows' overlap.

    Every other rotation commutes with all that matters after it, so it cancels against its inverse.
    """
    # The axis of the later rotations that matter on each qubit, or None if they have several.
    later: dict[int, Axis | None] = {} if qubit is None else {qubit: None}
    kept = []
    for rotation in reversed(rotations):
        qubits, axes = rotation.qubits, rotation.axes
        if (
            later.get(qubits[0], axes[0]) != axes[0]
            or later.get(qubits[-1], axes[-1]) != axes[-1]
            or (qubit is None and rotation.feature != NONE)
        ):
            kept.append(rotation)
            for wire, axis in zip(qubits, axes, strict=True):
                later[wire] = axis if later.get(wire, axis) == axis else None
    return kept[::-1]


def clusters_of(rotations: Sequence[Rotation]) -> list[Cluster]:
    # Narrow circuits never come here, and the import is a twentieth of a one-row prediction.
    from scipy.cluster.hierarchy import DisjointSet

    joined = DisjointSet(qubit for rotation in rotations for qubit in rotation.qubits)
    for rotation in rotations:
        joined.merge(rotation.qubits[0], rotation.qubits[-1])
    members: dict[int, list[Rotation]] = {}
    for rotation in rotations:
        members.setdefault(joined[rotation.qubits[0]], []).append(rotation)
    return [Cluster(sorted(joined.subset(root)), group) for root, group in members.items()]


def circuit_of(qubits: Sequence[int], rotations: Sequence[Rotation]) -> Circuit:
    """The rotations as RY, RZ and CX gates, on ``qubits`` renumbered from 0."""
    place = {qubit: index for index, qubit in enumerate(qubits)}
    on_z: list[Axis] = [_Z] * len(qubits)
    gates: list[Gate] = []

    def turn_onto_z(wire: int, axis: Axis) -> None:
        if axis != on_z[wire]:
            (old_polar, old_azimuth), (polar, azimuth) = _spherical(on_z[wire]), _spherical(axis)
            turns = (RY, old_polar), (RZ, old_azimuth - azimuth), (RY, -polar)
            gates.extend(Gate(kind, wire, offset=angle) for kind, angle in turns if angle)
            on_z[wire] = axis

    for rotation in rotations:
        wires = [place[qubit] for qubit in rotation.qubits]
        for wire, axis in zip(wires, rotation.axes, strict=True):
            turn_onto_z(wire, axis)
        parity = [Gate(CX, *wires)] if len(wires) == 2 else []
        gates += [*parity, Gate(RZ, wires[-1], NONE, *rotation[2:]), *parity]
    for wire in range(len(qubits)):
        turn_onto_z(wire, _Z)
    return Circuit.from_gates(len(qubits), gates)


def _spherical(axis: Axis) -> tuple[float, float]:
    x, y, z = axis
    return atan2(hypot(x, y), z), atan2(y, x)
