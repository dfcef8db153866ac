"""The order of work for a circuit: its live gates, cluster by cluster."""

from typing import NamedTuple

import numpy as np

from qiskit_autoqml.circuits.circuit import FEATURE, KIND, PARTNER, QUBIT, Circuit
from qiskit_autoqml.circuits.gates import CX, NONE
from qiskit_autoqml.circuits.simplify import FIDELITY, PROJECTED, cluster_roots, live_gates
from qiskit_autoqml.support.compiling import compiled, inner


class Plan(NamedTuple):
    """Cluster ``c`` has ``widths[c]`` qubits, numbered from 0, and the gates ``starts[c]:starts[c + 1]``.

    A row is embedded as ``offsets[-1]`` numbers, of which ``offsets[c]:offsets[c + 1]`` describe cluster
    ``c``: Bloch vectors where they suffice, otherwise amplitudes as (real, imaginary) pairs.
    """

    gates: np.ndarray
    angles: np.ndarray
    starts: np.ndarray
    widths: np.ndarray
    offsets: np.ndarray
    kernel_kind: int


@inner
def uses_bloch_vectors(kernel_kind: int, width: int) -> bool:
    return kernel_kind == PROJECTED or (kernel_kind == FIDELITY and width == 1)


@compiled
def plan_gates(gates: np.ndarray, angles: np.ndarray, num_qubits: int, kernel_kind: int) -> Plan:
    """The plan for RX, RY, RZ and CX gates. Rows of kind ``NONE`` are skipped."""
    for g in range(len(gates)):
        if not NONE <= gates[g, KIND] <= CX:
            raise ValueError("The engine runs RX, RY, RZ and CX. Expand other gates with elementary().")
    live = live_gates(gates, num_qubits, kernel_kind)
    roots = cluster_roots(gates, live, num_qubits)
    sorted_gates = np.empty((len(gates), 4), np.int32)
    sorted_angles = np.empty((len(gates), 2), np.float64)
    starts = np.empty(num_qubits + 1, np.int64)
    offsets = np.empty(num_qubits + 1, np.int64)
    widths = np.empty(num_qubits, np.int64)
    place = np.empty(num_qubits, np.int64)
    starts[0] = offsets[0] = count = cluster = 0
    for root in range(num_qubits):
        width = 0
        for qubit in range(root, num_qubits):
            if roots[qubit] == root:
                place[qubit] = width
                width += 1
        for g in range(len(gates) if width else 0):
            if live[g] and roots[gates[g, QUBIT]] == root:
                sorted_gates[count, KIND] = gates[g, KIND]
                sorted_gates[count, QUBIT] = place[gates[g, QUBIT]]
                sorted_gates[count, PARTNER] = place[gates[g, PARTNER]] if gates[g, KIND] == CX else NONE
                sorted_gates[count, FEATURE] = gates[g, FEATURE]
                sorted_angles[count, 0], sorted_angles[count, 1] = angles[g, 0], angles[g, 1]
                count += 1
        if count > starts[cluster]:
            # Past 40 qubits the size only has to be too large, not to overflow.
            depth = 3 * width if uses_bloch_vectors(kernel_kind, width) else 2 << min(width, 40)
            widths[cluster] = width
            cluster += 1
            starts[cluster], offsets[cluster] = count, offsets[cluster - 1] + depth
    end = cluster + 1
    kept_gates, kept_angles = sorted_gates[:count], sorted_angles[:count]
    return Plan(kept_gates, kept_angles, starts[:end], widths[:cluster], offsets[:end], kernel_kind)


def plan_circuit(circuit: Circuit, kernel_kind: int) -> Plan:
    """The plan of any circuit. It reads ``circuit.columns(X)``."""
    circuit = circuit.elementary()
    return plan_gates(circuit.gates, circuit.angles, circuit.num_qubits, kernel_kind)
