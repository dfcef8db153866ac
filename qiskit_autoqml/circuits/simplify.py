"""Which gates a kernel depends on, and which qubits they join."""

import numpy as np

from qiskit_autoqml.circuits.circuit import FEATURE, KIND, PARTNER, QUBIT, Circuit, Gate
from qiskit_autoqml.circuits.gates import CX, CZ, NONE, RZ, RZZ, gate_type
from qiskit_autoqml.support.compiling import compiled

KERNELS = ("fidelity", "overlap", "projected")
FIDELITY, OVERLAP, PROJECTED = range(3)


def kernel_index(name: str) -> int:
    """The number by which compiled code knows a kernel."""
    if name not in KERNELS:
        raise ValueError(f"The kernel must be one of {', '.join(map(repr, KERNELS))}; got {name!r}.")
    return KERNELS.index(name)


@compiled
def cluster_roots(gates: np.ndarray, live: np.ndarray, num_qubits: int) -> np.ndarray:
    """For each qubit, the lowest qubit that the live gates join it to."""
    roots = np.empty(num_qubits, np.int64)
    for qubit in range(num_qubits):
        roots[qubit] = qubit
    for g in range(len(gates)):
        if live[g] and gates[g, PARTNER] != NONE:
            low, high = roots[gates[g, QUBIT]], roots[gates[g, PARTNER]]
            if low > high:
                low, high = high, low
            for qubit in range(high, num_qubits):
                if roots[qubit] == high:
                    roots[qubit] = low
    return roots


@compiled
def live_gates(gates: np.ndarray, num_qubits: int, kernel_kind: int) -> np.ndarray:
    """1 for each gate whose removal could change the kernel, otherwise 0."""
    live = np.empty(len(gates), np.int64)
    marked = np.empty(num_qubits, np.int64)

    # On a qubit still in |0>, a control does nothing and RZ is a global phase.
    marked[:] = 0
    for g in range(len(gates)):
        kind, qubit, partner = gates[g, KIND], gates[g, QUBIT], gates[g, PARTNER]
        live[g] = kind != NONE
        if live[g] and not marked[qubit] and (kind == CX or kind == RZ):  # noqa: SIM109
            live[g] = kernel_kind == OVERLAP and gates[g, FEATURE] != NONE
        elif live[g]:
            marked[qubit] = marked[qubit if partner == NONE else partner] = 1

    # Fixed gates after the last data gate cancel in <a|b>. Only local ones cancel in reduced states.
    marked[:] = 0
    for g in range(len(gates) - 1, -1, -1):
        if live[g]:
            qubit, partner = gates[g, QUBIT], gates[g, PARTNER]
            other = qubit if partner == NONE else partner
            matters = gates[g, FEATURE] != NONE or (kernel_kind == PROJECTED and partner != NONE)
            if matters or marked[qubit] or marked[other]:
                marked[qubit] = marked[other] = 1
            else:
                live[g] = 0

    # A cluster that reads no data is in the same state for every row.
    roots = cluster_roots(gates, live, num_qubits)
    marked[:] = 0
    for g in range(len(gates)):
        if live[g] and gates[g, FEATURE] != NONE:
            marked[roots[gates[g, QUBIT]]] = 1
    for g in range(len(gates)):
        if live[g]:
            live[g] = marked[roots[gates[g, QUBIT]]]
    return live


def without_dead_gates(circuit: Circuit, kernel_kind: int) -> Circuit:
    """A circuit on the same qubits with the same kernel, less the gates that cannot affect it."""
    return circuit.keep(live_gates(circuit.gates, circuit.num_qubits, kernel_kind) == 1)


def merged_rotations(circuit: Circuit) -> Circuit:
    """The same circuit with one gate wherever two rotations about one axis by one feature can meet.

    A one-qubit rotation also moves ahead of the two-qubit gates that it commutes with, which saves depth.
    """
    gates: list[Gate] = []
    for gate in circuit:
        axes, place = _axes(gate), len(gates)
        for index in range(len(gates) - 1, -1, -1) if gate_type(gate.kind).axes else ():
            before = gates[index]
            if not (shared := axes.keys() & before.qubits):
                continue
            if before[:4] == gate[:4]:
                gates[index] = gate._replace(
                    scale=before.scale + gate.scale, offset=before.offset + gate.offset
                )
                place = NONE
            if place == NONE or any(_axes(before).get(qubit) != axes[qubit] for qubit in shared):
                break
            if gate.partner == NONE and before.partner != NONE:
                place = index
        if place != NONE:
            gates.insert(place, gate)
    return Circuit.from_gates(circuit.num_qubits, gates, circuit.formulas)


def _axes(gate: Gate) -> dict[int, str]:
    """On each of its qubits, the Pauli operator that a gate commutes with."""
    return dict(
        zip(gate.qubits, {CX: "ZX", CZ: "ZZ"}.get(gate.kind, gate_type(gate.kind).axes), strict=False)
    )


def with_pair_rotations(circuit: Circuit) -> Circuit:
    """The same circuit with one RZZ for each CX, RZ, CX in a row that makes one."""
    gates: list[Gate] = []
    for gate in circuit:
        if gate.kind == CX and len(gates) > 1 and gates[-2] == gate and gates[-1][:2] == (RZ, gate.partner):
            gates[-2:] = [gates[-1]._replace(kind=RZZ, qubit=gate.qubit, partner=gate.partner)]
        else:
            gates.append(gate)
    return Circuit.from_gates(circuit.num_qubits, gates, circuit.formulas)


def clusters(circuit: Circuit) -> list[np.ndarray]:
    """The sets of qubits that no gate connects, each ascending. Idle qubits are in none."""
    roots = cluster_roots(circuit.gates, np.ones(len(circuit), np.int64), circuit.num_qubits)
    return [np.flatnonzero(roots == root) for root in np.unique(roots[circuit.gates[:, QUBIT]])]
