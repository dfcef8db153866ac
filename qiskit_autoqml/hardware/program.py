"""Circuits for many rows at once, as one fixed template and an array of angles.

Between two-qubit gates, all that a circuit does to a qubit is one rotation. Fusing these leaves a
template that depends on the wiring alone, so it is transpiled once for every row, measurement basis
and calibration, and for every cluster that is wired alike.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.circuits.gates import CX, NONE, RX, RY, RZ

PAULIS = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
HADAMARD = (PAULIS[RX] + PAULIS[RZ]) / np.sqrt(2)


class Turn(NamedTuple):
    """A unitary on one qubit. Leading axes of ``matrix``, if any, broadcast over rows and settings."""

    qubit: int
    matrix: np.ndarray


class Cnot(NamedTuple):
    """A CX."""

    control: int
    target: int


Steps = list[Turn | Cnot]


def rotation(axis: int, angle: np.ndarray | float) -> np.ndarray:
    half = np.asarray(angle)[..., None, None] / 2
    return np.cos(half) * np.eye(2) - 1j * np.sin(half) * PAULIS[axis]


def dagger(matrix: np.ndarray) -> np.ndarray:
    return matrix.conj().swapaxes(-1, -2)


def towards_zero(directions: np.ndarray) -> np.ndarray:
    """The unitaries that take unit Bloch vectors to |0>, so that a measurement reads along them."""
    x, y, z = np.moveaxis(directions, -1, 0)
    return rotation(RY, -np.arccos(z)) @ rotation(RZ, -np.arctan2(y, x))


def bind(circuit: Circuit, X: np.ndarray) -> Steps:
    """The steps of ``circuit``, with the leading axes of ``X``."""
    steps: Steps = []
    X = circuit.columns(X)
    for gate in circuit.elementary():
        angle = gate.offset if gate.feature == NONE else gate.scale * X[..., gate.feature] + gate.offset
        steps.append(Cnot(*gate.qubits) if gate.kind == CX else Turn(gate.qubit, rotation(gate.kind, angle)))
    return steps


def inverse(steps: Steps) -> Steps:
    return [Turn(s.qubit, dagger(s.matrix)) if isinstance(s, Turn) else s for s in reversed(steps)]


def _merged(steps: Steps) -> Steps:
    """The same circuit with each run of turns on a qubit multiplied into one."""
    merged: Steps = []
    waiting: dict[int, np.ndarray] = {}
    for step in steps:
        if isinstance(step, Turn):
            before = waiting.get(step.qubit)
            waiting[step.qubit] = step.matrix if before is None else step.matrix @ before
        else:
            merged += [*(Turn(qubit, waiting.pop(qubit)) for qubit in step if qubit in waiting), step]
    return merged + [Turn(*turn) for turn in waiting.items()]


def _euler(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The angles of ``RZ(phi) RY(theta) RZ(lam)``, which equals ``matrix`` if its determinant is 1."""
    determinant = matrix[..., 0, 0] * matrix[..., 1, 1] - matrix[..., 0, 1] * matrix[..., 1, 0]
    sine, cosine = np.moveaxis(matrix[..., 1, :], -1, 0) / np.sqrt(determinant + 0j)
    theta = 2 * np.arctan2(abs(sine), abs(cosine))
    return theta, np.angle(cosine) + np.angle(sine), np.angle(cosine) - np.angle(sine)


def controlled(steps: Steps, control: int) -> Steps:
    """Steps that prepare the state of ``steps`` if ``control`` is 1, and leave all zeros if it is 0.

    Every turn must have determinant 1. A CX needs no control, since it leaves all zeros as they are.
    """
    result: Steps = []
    for step in _merged(steps):
        if isinstance(step, Cnot):
            result.append(step)
            continue
        theta, phi, lam = _euler(step.matrix)
        result += [
            Turn(step.qubit, rotation(RZ, (lam - phi) / 2)),
            Cnot(control, step.qubit),
            Turn(step.qubit, rotation(RY, -theta / 2) @ rotation(RZ, -(lam + phi) / 2)),
            Cnot(control, step.qubit),
            Turn(step.qubit, rotation(RZ, phi) @ rotation(RY, theta / 2)),
        ]
    return result


class Template(NamedTuple):
    """CZ gates on ``cnots``, with a free rotation on each qubit before each CZ and at the end."""

    num_qubits: int
    cnots: tuple[Cnot, ...]
    measured: tuple[int, ...]

    @classmethod
    def of(cls, steps: Steps, num_qubits: int, measured: Sequence[int]) -> "Template":
        return cls(num_qubits, tuple(step for step in steps if isinstance(step, Cnot)), tuple(measured))

    @property
    def num_angles(self) -> int:
        return 4 * len(self.cnots) + self.num_qubits

    def to_qiskit(self) -> QuantumCircuit:
        """The circuit whose parameters are the columns of :meth:`angles`; bit ``i`` is ``measured[i]``."""
        circuit = QuantumCircuit(self.num_qubits, len(self.measured))
        angles = iter(ParameterVector("angle", self.num_angles))
        started: set[int] = set()

        def free_rotation(qubit: int) -> None:
            if qubit in started:
                circuit.rz(next(angles), qubit)
            started.add(qubit)
            circuit.sx(qubit)
            circuit.rz(next(angles), qubit)
            circuit.sx(qubit)

        for cnot in self.cnots:
            free_rotation(cnot.control)
            free_rotation(cnot.target)
            circuit.cz(*cnot)
        for qubit in range(self.num_qubits):
            free_rotation(qubit)
        circuit.measure(self.measured, circuit.clbits)
        return circuit

    def angles(self, steps: Steps, shape: tuple[int, ...]) -> np.ndarray:
        """The parameter values, of shape ``(*shape, num_angles)``, for steps with these cnots."""
        columns: list[np.ndarray] = []
        waiting = [np.eye(2)] * self.num_qubits
        # A rotation's last RZ passes through CZ into the next one; on |0> or before a measurement it is idle.
        carried: dict[int, np.ndarray] = {}

        def free_rotation(qubit: int, matrix: np.ndarray) -> None:
            theta, phi, lam = _euler(matrix)
            if qubit in carried:
                columns.append(lam + carried[qubit])
            columns.append(theta + np.pi)
            carried[qubit] = phi + np.pi

        for step in steps:
            if isinstance(step, Turn):
                waiting[step.qubit] = step.matrix @ waiting[step.qubit]
            else:
                free_rotation(step.control, waiting[step.control])
                free_rotation(step.target, HADAMARD @ waiting[step.target])
                waiting[step.control], waiting[step.target] = np.eye(2), HADAMARD
        for qubit, matrix in enumerate(waiting):
            free_rotation(qubit, matrix)
        return np.stack([np.broadcast_to(column, shape) for column in columns], axis=-1) % (2 * np.pi)

    def idle_angles(self, rows: int) -> np.ndarray:
        """Values for which a perfect device reads all zeros, though its qubits pass through varied states."""
        random = np.random.default_rng(0)
        steps: Steps = []
        for turn, cnot in enumerate(self.cnots):
            directions = random.normal(size=(rows, 3))
            anywhere = dagger(towards_zero(directions / np.linalg.norm(directions, axis=1, keepdims=True)))
            # A CX changes nothing if its control is in |0> or its target in |+>.
            by_control = ((np.arange(rows) + turn) % 2 == 0)[:, None, None]
            prepare: Steps = [
                Turn(cnot.control, np.where(by_control, np.eye(2), anywhere)),
                Turn(cnot.target, np.where(by_control, anywhere, HADAMARD)),
            ]
            steps += [*prepare, cnot, *inverse(prepare)]
        return self.angles(steps, (rows,))


LONE_QUBIT = Template(1, (), (0,))


def digest(*parts: object) -> bytes:
    """A name for circuits, numbers and text that is the same in every process."""
    plain = [(part.num_qubits, [*map(tuple, part)]) if isinstance(part, Circuit) else part for part in parts]
    return hashlib.blake2b(repr(plain).encode(), digest_size=16).digest()
