"""Simulating a noisy circuit with few qubits in play at a time.

A qubit joins the state at its first gate and leaves at its last, and the gates run in an order that
finishes qubits early. A shallow chain of any length then needs about as many qubits as it has layers.
The state is its expectation value on every Pauli string, with one axis of 4 for each qubit in play.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# The qubits of each gate, in the circuit's order. A qubit's measurement is a gate of its own.
Wiring = Sequence[tuple[int, ...]]
_ZERO = np.array([1.0, 0, 0, 1])


class Sweep(NamedTuple):
    """The ``gates`` to run in turn, each qubit's ``last`` one, and the qubits in play at each."""

    gates: list[int]
    last: dict[int, int]
    widths: list[int]

    @property
    def cost(self) -> float:
        return sum(4.0**width for width in self.widths)


def plan_sweep(wiring: Wiring, wanted: Sequence[int]) -> Sweep:
    """A sweep through the gates that can affect the ``wanted`` qubits."""
    reached, cone, last = set(wanted), [], dict[int, int]()
    for gate in reversed(range(len(wiring))):
        if reached.intersection(wiring[gate]):
            reached.update(wiring[gate])
            cone.append(gate)
            last = dict.fromkeys(wiring[gate], gate) | last
    # For each qubit, the gates and the qubits that its last gate depends on.
    past: dict[int, tuple[set[int], set[int]]] = {qubit: (set(), {qubit}) for qubit in last}
    for gate in reversed(cone):
        first, second = past[wiring[gate][0]], past[wiring[gate][-1]]
        past |= dict.fromkeys(wiring[gate], ({gate} | first[0] | second[0], first[1] | second[1]))
    order, widths = dict[int, None](), []
    started, in_play = set[int](), set[int]()
    while past:
        # Going on from the qubits in play keeps to one front; a second would double the width.
        qubit = min(past, key=lambda q: (in_play.isdisjoint(past[q][1]), len(past[q][1] - started), q))
        for gate in sorted(past.pop(qubit)[0].difference(order)):
            started.update(wiring[gate])
            in_play.update(wiring[gate])
            widths.append(len(in_play))
            in_play -= {one for one in wiring[gate] if last[one] == gate}
            order[gate] = None
    return Sweep(list(order), last, widths)


def plan_marginals(wiring: Wiring, measured: Sequence[int]) -> list[Sweep]:
    """One sweep for all ``measured`` qubits, as suits a chain, or one for each, as suits a lattice."""
    together, apart = [plan_sweep(wiring, measured)], []
    for qubit in measured:
        apart.append(plan_sweep(wiring, [qubit]))
        if sum(sweep.cost for sweep in apart) > together[0].cost:
            return together
    return apart


def run_sweep(
    sweep: Sweep, wiring: Wiring, matrices: list[np.ndarray], rows: int, *, joint: bool
) -> tuple[np.ndarray, list[int]]:
    """The outcomes' probabilities, and the measured qubits in their order there.

    A gate's matrix has its first qubit as the most significant, and a measurement's is 2 x 4. If ``joint``,
    each qubit has an axis of 2 after the rows. Otherwise a column holds its probability of 1.
    """
    state, axes, marginals = np.ones(rows), list[int](), {}
    for gate in sweep.gates:
        state, axes = _after_gate(state, axes, sweep, wiring, gate, matrices[gate])
        if len(wiring[gate]) == 1 and not joint:
            marginals[axes.pop(0)] = state.reshape(rows, 2, -1)[:, 1, 0]
            state = state.sum(axis=1)
    return (state, axes) if joint else (np.column_stack([*marginals.values()]), [*marginals])


def draw_shots(
    sweep: Sweep, wiring: Wiring, matrices: list[np.ndarray], shots: int, random: np.random.Generator
) -> dict[int, np.ndarray]:
    """Each measured qubit's bit in each shot of one circuit, drawn given the shot's earlier bits.

    Shots share a state for as long as their bits agree.
    """
    states, axes, state_of, bits = np.ones(1), list[int](), np.zeros(shots, np.int64), {}
    for gate in sweep.gates:
        states, axes = _after_gate(states, axes, sweep, wiring, gate, matrices[gate])
        if len(wiring[gate]) == 1:
            branches = states.reshape(2 * len(states), -1)
            bits[axes.pop(0)] = ones = random.random(shots) < branches[2 * state_of + 1, 0]
            taken, state_of = np.unique(2 * state_of + ones, return_inverse=True)
            states = (branches[taken] / branches[taken, :1]).reshape(len(taken), *states.shape[2:])
    return bits


def _after_gate(
    state: np.ndarray, axes: list[int], sweep: Sweep, wiring: Wiring, gate: int, matrix: np.ndarray
) -> tuple[np.ndarray, list[int]]:
    """The state and the qubit on each of its axes. A measured qubit comes first, with its two outcomes."""
    rows, qubits = len(state), list(wiring[gate])
    for qubit in qubits:
        if qubit not in axes:
            state, axes = state[..., None] * _ZERO, [*axes, qubit]
    others = [qubit for qubit in axes if qubit not in qubits]
    state = state.transpose(0, *(1 + axes.index(qubit) for qubit in qubits + others))
    shape, axes = state.shape[1 + len(qubits) :], qubits + others
    state = matrix @ state.reshape(rows, 4 ** len(qubits), -1)
    if len(qubits) == 1:
        return state.reshape(rows, 2, *shape), axes
    state = state.reshape(rows, 4, 4, *shape)
    # A qubit that is not read is traced out, which leaves its part along the identity.
    for qubit in (qubit for qubit in qubits if sweep.last[qubit] == gate):
        state = state.take(0, axis=1 + axes.index(qubit))
        axes.remove(qubit)
    return state, axes
