"""The same kernels from other simulators, each used the fastest way that we know."""

import numpy as np


def rotations(circuit, X):
    """``(name, qubits, angles)`` for each gate, with angles worked out for all rows outside the timing."""
    bound = [circuit.assign_parameters(row).data for row in X]
    return [
        (
            gate.name,
            [circuit.find_bit(qubit).index for qubit in gate.qubits],
            np.array([float(rows[index].params[0]) for rows in bound]) if gate.params else None,
        )
        for index, gate in enumerate(circuit.data)
    ]


def fidelity(states):
    overlap = states.conj() @ states.T
    return overlap.real**2 + overlap.imag**2


def qulacs_kernel(gates, qubits, rows):
    """One parametric circuit, with only the angles that differ between rows set for each."""
    import qulacs

    circuit, varying = qulacs.ParametricQuantumCircuit(qubits), []
    for name, wires, angles in gates:
        axis = "Z" if name == "p" else name[-1].upper()
        if angles is None:
            {"cx": circuit.add_CNOT_gate, "h": circuit.add_H_gate}[name](*wires)
        elif np.ptp(angles) == 0:
            getattr(circuit, f"add_R{axis}_gate")(wires[0], -angles[0])
        else:
            getattr(circuit, f"add_parametric_R{axis}_gate")(wires[0], 0.0)
            varying.append(-angles)
    table, state = np.transpose(varying).tolist(), qulacs.QuantumState(qubits)

    def evaluate():
        states = np.empty((rows, 2**qubits), complex)
        for row, angles in enumerate(table):
            for index, angle in enumerate(angles):
                circuit.set_parameter(index, angle)
            state.set_zero_state()
            circuit.update_quantum_state(state)
            states[row] = state.get_vector()
        return fidelity(states)

    return evaluate


def pennylane_kernel(gates, qubits, rows):
    """``default.qubit`` with all rows broadcast through one call."""
    import pennylane as qml

    kinds = {"rx": qml.RX, "ry": qml.RY, "rz": qml.RZ, "p": qml.RZ, "cx": qml.CNOT, "h": qml.Hadamard}

    @qml.qnode(qml.device("default.qubit", wires=qubits), diff_method=None)
    def states():
        for name, wires, angles in gates:
            kinds[name](*([] if angles is None else [angles if np.ptp(angles) else angles[0]]), wires=wires)
        return qml.state()

    return lambda: fidelity(states())


def squlearn_kernel(circuit, kind, X):
    """sQUlearn's own kernel classes on Qulacs, with the caches of results off."""
    from squlearn import Executor
    from squlearn.encoding_circuit import QiskitEncodingCircuit
    from squlearn.kernel import FidelityKernel, ProjectedQuantumKernel

    parts = QiskitEncodingCircuit(circuit, mode="features"), Executor("qulacs", caching=False)
    if kind == "fidelity":
        kernel = FidelityKernel(*parts, caching=False)
    else:
        # Its distance is between Bloch vectors, which is twice that between reduced states when squared.
        kernel = ProjectedQuantumKernel(*parts, gamma=0.5, caching=False)
    return lambda: kernel.evaluate(X)


def numpy_states(circuit, X):
    """A plain batched simulator for the engine's array form: one vectorised update for each gate."""
    state = np.zeros((len(X), 2**circuit.num_qubits), complex)
    state[:, 0] = 1
    index = np.arange(2**circuit.num_qubits)
    for gate in circuit:
        if gate.partner >= 0:
            state = state[:, index ^ ((index >> gate.qubit & 1) << gate.partner)]
            continue
        half = (gate.scale * X[:, gate.feature, None, None] if gate.feature >= 0 else gate.offset) / 2
        cos, sin = np.cos(half), np.sin(half)
        state = state.reshape(len(X), -1, 2, 2**gate.qubit)
        low, high = state[:, :, 0], state[:, :, 1]
        if gate.kind == 0:
            pair = cos * low - 1j * sin * high, cos * high - 1j * sin * low
        elif gate.kind == 1:
            pair = cos * low - sin * high, cos * high + sin * low
        else:
            pair = (cos - 1j * sin) * low, (cos + 1j * sin) * high
        state = np.stack(pair, axis=2).reshape(len(X), -1)
    return np.ascontiguousarray(state)
