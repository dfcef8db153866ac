"""A kernel between states as a string of bits."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import pi
from typing import NamedTuple

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit, Gate
from qiskit_autoqml.circuits.gates import GATES, NONE

# Angles are whole numbers of steps, so that one fits in a byte.
FULL_TURN, QUARTER_TURN = 256, 64
CS = 2.0 ** np.arange(-2, 13)
# The projected kernel's rate, times the mean squared distance between two rows' reduced states.
RATES = 2.0 ** np.arange(-6, 5)
_HEADER, _MOST_GATES = 3, 48


class BasisGate(NamedTuple):
    """A gate of the table, with its angle in steps."""

    kind: int
    qubit: int
    partner: int = NONE
    angle: int = 0

    @property
    def qubits(self) -> tuple[int, ...]:
        return (self.qubit,) if self.partner == NONE else (self.qubit, self.partner)


class Basis(NamedTuple):
    """The projected kernel of the ``measured`` qubits after ``steps``; with none measured, the fidelity.

    ``C`` and ``rate`` are places in ``CS`` and ``RATES``.
    """

    steps: tuple[BasisGate, ...] = ()
    measured: frozenset[int] = frozenset()
    C: int = 4
    rate: int = 5

    @property
    def num_entanglers(self) -> int:
        return sum(step.partner != NONE for step in self.steps)

    def circuit(self, num_qubits: int) -> Circuit:
        def radians(angle: int) -> float:
            return (angle - FULL_TURN * (angle > FULL_TURN // 2)) * 2 * pi / FULL_TURN

        return Circuit.from_gates(num_qubits, (Gate(*s[:3], offset=radians(s.angle)) for s in self.steps))


def live_steps(steps: Iterable[BasisGate], measured: Iterable[int]) -> tuple[BasisGate, ...]:
    """The steps that can change the kernel. A qubit's last turns only rotate every row's Bloch vector."""
    reached, entangled, live = set(measured), set[int](), []
    for step in reversed(list(steps)):
        if step.qubit in entangled if step.partner == NONE else reached.intersection(step.qubits):
            reached.update(step.qubits)
            entangled.update(step.qubits)
            live.append(step)
    return tuple(reversed(live))


@dataclass(frozen=True)
class BasisGenome:
    """A byte each for the kernel, C and the rate; one for each qubit; and four for each step.

    Every string decodes to an allowed basis: of ``kinds``, with at most ``num_layers`` gates on a qubit,
    joining at most ``max_cluster`` qubits, and of the user's ``kernel`` unless that is "auto".
    """

    num_qubits: int
    num_layers: int
    max_cluster: int
    kinds: tuple[int, ...]
    kernel: str

    @property
    def num_steps(self) -> int:
        return min(_MOST_GATES, self.num_layers * self.num_qubits)

    @property
    def num_bits(self) -> int:
        return 8 * (_HEADER + self.num_qubits + 4 * self.num_steps)

    def encode(self, bases: Iterable[Basis]) -> np.ndarray:
        rows = []
        for basis in bases:
            row = [bool(basis.measured), basis.C, basis.rate]
            row += [qubit in basis.measured for qubit in range(self.num_qubits)]
            for step in self._allowed(basis.steps, basis.measured)[: self.num_steps]:
                row += [self.kinds.index(step.kind) + 1, step.qubit, max(0, step.partner), step.angle]
            rows.append(row + [0] * (self.num_bits // 8 - len(row)))
        return np.unpackbits(np.array(rows, np.uint8).reshape(-1, self.num_bits // 8), axis=1).astype(bool)

    def decode(self, genomes: np.ndarray) -> list[Basis]:
        return list(map(self._basis, np.packbits(genomes, axis=1).tolist()))

    def _basis(self, row: list[int]) -> Basis:
        width, C = self.num_qubits, row[1] % len(CS)
        if self.kernel == "fidelity" or (self.kernel == "auto" and not row[0] % 2):
            return Basis(C=C)
        measured = frozenset(q for q in range(width) if row[_HEADER + q] % 2) or frozenset(range(width))
        steps = []
        for start in range(_HEADER + width, len(row), 4):
            place, qubit, partner, angle = row[start : start + 4]
            if place % (len(self.kinds) + 1):
                gate = GATES[kind := self.kinds[place % (len(self.kinds) + 1) - 1]]
                partner = partner % width if gate.num_qubits == 2 else NONE
                steps.append(BasisGate(kind, qubit % width, partner, angle * bool(gate.axes)))
        return Basis(self._allowed(steps, measured), measured, C, row[2] % len(RATES))

    def _allowed(self, steps: Iterable[BasisGate], measured: frozenset[int]) -> tuple[BasisGate, ...]:
        counts, kept = [0] * self.num_qubits, []
        clusters = [{qubit} for qubit in range(self.num_qubits)]
        for step in steps:
            is_idle = step.qubit == step.partner or (GATES[step.kind].axes and not step.angle)
            joined = clusters[step.qubit] | clusters[step.qubits[-1]]
            has_room = all(counts[qubit] < self.num_layers for qubit in step.qubits)
            if has_room and len(joined) <= self.max_cluster and not is_idle:
                kept.append(step)
                for qubit in step.qubits:
                    counts[qubit] += 1
                for qubit in joined:
                    clusters[qubit] = joined
        return live_steps(kept, measured)
