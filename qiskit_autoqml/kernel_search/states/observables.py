"""Extending a basis so that an observable of several qubits shows on one, where the kernel sees it."""

import heapq
from collections.abc import Iterable
from functools import cache
from itertools import product

import numpy as np
from qiskit.quantum_info import Pauli

from qiskit_autoqml.circuits.gates import GATES, NONE, RY, RZ
from qiskit_autoqml.kernel_search.states.genome import FULL_TURN, QUARTER_TURN, Basis, BasisGate
from qiskit_autoqml.kernel_search.states.screening import PauliString

_LETTERS = "IXYZ"


def with_string(basis: Basis, string: PauliString, kinds: tuple[int, ...]) -> Basis:
    """``basis``, with gates of ``kinds`` that bring ``string`` to one more measured qubit, if any can."""
    seen = _after(string, basis.steps)
    free = [qubit for qubit, letter in enumerate(seen or ()) if letter and qubit not in basis.measured]
    if seen is None or not free:
        return basis
    keeper, steps = free[len(free) // 2], list(basis.steps)
    # From the ends inwards, so that gates join neighbours and run side by side.
    others = sorted((q for q, letter in enumerate(seen) if letter), key=lambda q: -abs(q - keeper))[:-1]
    for qubit in others:
        towards = [q for q in free if min(qubit, keeper) <= q <= max(qubit, keeper) and q != qubit]
        pair = qubit, min(towards, key=lambda q: abs(q - qubit))
        merge = _merge((seen[pair[0]], seen[pair[1]]), qubit in basis.measured, kinds)
        if merge is None:
            return basis
        moved = [
            BasisGate(s.kind, pair[s.qubit], NONE if s.partner == NONE else pair[s.partner], s.angle)
            for s in merge
        ]
        seen, steps = _after(seen, moved) or seen, steps + moved
    return basis._replace(steps=tuple(steps), measured=basis.measured | {keeper})


def tilted_basis(axes: dict[int, np.ndarray], num_qubits: int, kinds: tuple[int, ...]) -> Basis:
    """The basis that shows a product of one-qubit axes. It needs RY and RZ."""
    steps = []
    for qubit, (x, y, z) in axes.items():
        for kind, angle in ((RZ, -np.arctan2(y, x)), (RY, -np.arccos(np.clip(z, -1, 1)))):
            steps.append(BasisGate(kind, qubit, NONE, round(angle / (2 * np.pi) * FULL_TURN) % FULL_TURN))
    product_of_z = tuple(3 * (qubit in axes) for qubit in range(num_qubits))
    rest = with_string(Basis(), product_of_z, kinds)
    return rest._replace(steps=(*steps, *rest.steps))


def _after(string: PauliString, steps: Iterable[BasisGate]) -> PauliString | None:
    """The string that, measured after ``steps``, gives ``string`` up to its sign; ``None`` if none does."""
    letters = list(string)
    for step in steps:
        if any(own := tuple(letters[qubit] for qubit in step.qubits)):
            if step.angle % QUARTER_TURN:
                return None
            for qubit, letter in zip(step.qubits, _image(step.kind, step.angle, own), strict=True):
                letters[qubit] = letter
    return tuple(letters)


@cache
def _image(kind: int, angle: int, letters: PauliString) -> PauliString:
    gate = Basis((BasisGate(kind, 0, 1 if len(letters) == 2 else NONE, angle),)).circuit(len(letters))
    image = Pauli("".join(_LETTERS[letter] for letter in reversed(letters))).evolve(
        gate.to_qiskit(), frame="s"
    )
    return tuple(map(_LETTERS.index, image.to_label()[::-1][: len(letters)]))


@cache
def _merge(letters: PauliString, protected: bool, kinds: tuple[int, ...]) -> tuple[BasisGate, ...] | None:
    """The cheapest gates on qubits 0 and 1 after which ``letters`` acts on qubit 1 alone.

    If qubit 0 is ``protected``, its own letter must stay on it, since another observable shows there.
    """
    moves = []
    for kind, qubit in product(kinds, range(2)):
        gate = GATES[kind]
        moves.append(
            BasisGate(
                kind, qubit, 1 - qubit if gate.num_qubits == 2 else NONE, QUARTER_TURN * bool(gate.axes)
            )
        )
    queue: list = [(0, (), (letters, (letters[0] * protected, 0)))]
    seen = set()
    while queue:
        cost, steps, strings = heapq.heappop(queue)
        if strings[0][0] == strings[1][1] == 0:
            return steps
        if strings not in seen:
            seen.add(strings)
            for move in moves:
                moved = tuple(_after(string, [move]) for string in strings)
                heapq.heappush(queue, (cost + 1 + 2 * GATES[move.kind].cost, (*steps, move), moved))
    return None
