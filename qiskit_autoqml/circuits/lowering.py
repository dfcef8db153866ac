"""Any unitary Qiskit circuit as a :class:`Circuit` of RX, RY, RZ and CX."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from qiskit import transpile
from qiskit.circuit import Gate as QiskitGate
from qiskit.circuit import Instruction, ParameterExpression, QuantumCircuit
from qiskit.circuit.library import Isometry, PauliEvolutionGate, UnitaryGate
from qiskit.quantum_info import SparsePauliOp
from qiskit.synthesis import OneQubitEulerDecomposer

from qiskit_autoqml.circuits.circuit import Circuit, Gate
from qiskit_autoqml.circuits.formulas import formula_of
from qiskit_autoqml.circuits.gates import CX, KINDS, NONE, RX, RY, RZ

# The instruction that raw_feature_vector consists of.
AMPLITUDES = "ParameterizedInitialize"


def lower(feature_map: QuantumCircuit, keep_phase: bool = False, keep_gates: bool = False) -> Circuit:
    """Rewrite ``feature_map``, whose ``i``-th parameter becomes feature ``i``, up to a global phase.

    With ``keep_phase``, a global phase that depends on the data is kept, as RZ gates on one more qubit.
    With ``keep_gates``, the gate table's other gates stay whole.
    """
    if not isinstance(feature_map, QuantumCircuit):
        raise TypeError(f"feature_map must be a QuantumCircuit, got {type(feature_map).__name__}.")
    writer = _Writer(feature_map, keep_phase, keep_gates)
    writer.circuit(feature_map, range(feature_map.num_qubits))
    width = max(1, feature_map.num_qubits + writer.has_phase)
    is_linear = len(writer.formulas) == feature_map.num_parameters
    return Circuit.from_gates(width, writer.gates, () if is_linear else writer.formulas)


def is_symbolic(angle: Any) -> bool:
    return isinstance(angle, ParameterExpression) and bool(angle.parameters)


class _Writer:
    def __init__(self, feature_map: QuantumCircuit, keep_phase: bool, keep_gates: bool) -> None:
        self.kinds = {name: kind for name, kind in KINDS.items() if keep_gates or kind <= CX}
        self.column_of = {parameter: column for column, parameter in enumerate(feature_map.parameters)}
        self.phase_qubit = feature_map.num_qubits if keep_phase else None
        self.has_phase = False
        self.gates: list[Gate] = []
        # The column of each formula. The parameters themselves come first.
        self.formulas = {f"x{column}": column for column in range(len(self.column_of))}

    def circuit(self, circuit: QuantumCircuit, qubits: Sequence[int]) -> None:
        place = dict(zip(circuit.qubits, qubits, strict=True))
        self.phase(circuit.global_phase)
        for instruction in circuit.data:
            targets = [place[qubit] for qubit in instruction.qubits]
            # A user's gate may borrow a standard name.
            name = instruction.name if instruction.is_standard_gate() else ""
            if name in self.kinds and instruction.params:
                self.rotation(self.kinds[name], targets[0], instruction.params[0], *targets[1:])
            elif name in self.kinds:
                self.gates.append(Gate(self.kinds[name], *targets))
            elif name == "global_phase":
                self.phase(instruction.params[0])
            elif name in ("p", "u"):
                self.euler(targets[0], *[0.0, 0.0, *instruction.params][-3:])
            else:
                self.composite(instruction.operation, targets, standard=bool(name))

    def composite(self, operation: Any, qubits: list[int], standard: bool) -> None:
        if not isinstance(operation, Instruction):
            holder = QuantumCircuit(len(qubits))
            holder.append(operation, holder.qubits)
            self.circuit(transpile(holder, basis_gates=["u", "cx"], optimization_level=0), qubits)
        elif isinstance(operation, PauliEvolutionGate):
            self.evolution(operation, qubits)
        elif operation.name == AMPLITUDES and operation.is_parameterized():
            raise ValueError(
                "raw_feature_vector has no gates until its amplitudes are known, so only ExactKernel takes "
                "it. The estimators take the states themselves as rows: complex arrays, or QuantumCircuits."
            )
        elif _needs_matrix(operation, standard):
            self.unitary(operation.to_matrix(), qubits)
        elif operation.definition is not None and not operation.num_clbits:
            self.circuit(operation.definition, qubits)
        elif isinstance(operation, QiskitGate):
            raise ValueError(
                f"The feature map's gate '{operation.name}' has no definition to simulate. "
                "Build it from other gates, with QuantumCircuit.to_gate()."
            )
        elif operation.name not in ("barrier", "delay"):
            raise ValueError(
                f"A feature map must be unitary, and this one contains '{operation.name}'. Leave out "
                "measurements, resets and control flow; remove_final_measurements() drops those at the end."
            )

    def rotation(self, kind: int, qubit: int, angle: Any, partner: int = NONE) -> None:
        if not is_symbolic(angle):
            if float(angle):
                self.gates.append(Gate(kind, qubit, partner, offset=float(angle)))
            return
        parameter, *others = angle.parameters
        if not others and "abs" not in str(angle) and "sign" not in str(angle):
            slope = angle.gradient(parameter)
            if not is_symbolic(slope):
                offset = float(angle.bind({parameter: 0.0}))
                self.gates.append(Gate(kind, qubit, partner, self.column_of[parameter], float(slope), offset))
                return
        column = self.formulas.setdefault(formula_of(angle, self.column_of), len(self.formulas))
        self.gates.append(Gate(kind, qubit, partner, column, 1.0))

    def phase(self, angle: Any) -> None:
        if self.phase_qubit is not None and is_symbolic(angle):
            self.has_phase = True
            self.rotation(RZ, self.phase_qubit, -2 * angle)

    def euler(self, qubit: int, theta: Any, phi: Any, lam: Any) -> None:
        for kind, angle in ((RZ, lam), (RY, theta), (RZ, phi)):
            self.rotation(kind, qubit, angle)
        self.phase((phi + lam) / 2)

    def unitary(self, matrix: np.ndarray, qubits: list[int]) -> None:
        if len(qubits) == 1:
            self.euler(qubits[0], *OneQubitEulerDecomposer("U").angles(matrix))
        else:
            # Qiskit's default two-qubit synthesis may approximate to 1e-5; the isometry's does not.
            self.circuit(Isometry(matrix, 0, 0).definition, qubits)

    def evolution(self, gate: PauliEvolutionGate, qubits: list[int]) -> None:
        """The exact ``exp(-i t H)`` that ``Statevector`` applies; the gate's definition is a Trotter step."""
        parts = gate.operator if isinstance(gate.operator, list) else [gate.operator]
        terms = SparsePauliOp.sum(
            [p if isinstance(p, SparsePauliOp) else SparsePauliOp.from_sparse_observable(p) for p in parts]
        )
        if all(terms.paulis.commutes(pauli).all() for pauli in terms.paulis):
            for label, places, weight in terms.to_sparse_list():
                self.pauli_rotation(label, [qubits[p] for p in places], 2 * weight.real * gate.time)
            return
        energies, basis = np.linalg.eigh(terms.to_matrix())
        self.unitary(basis.conj().T, qubits)
        diagonal = SparsePauliOp.from_operator(np.diag(energies), atol=0, rtol=0)
        self.evolution(PauliEvolutionGate(diagonal, gate.time), qubits)
        self.unitary(basis, qubits)

    def pauli_rotation(self, label: str, qubits: list[int], angle: Any) -> None:
        if not qubits:
            self.phase(-angle / 2)
            return
        to_z = {"X": (RY, -np.pi / 2), "Y": (RX, np.pi / 2)}
        before = [
            Gate(to_z[axis][0], qubit, offset=to_z[axis][1])
            for axis, qubit in zip(label, qubits, strict=True)
            if axis != "Z"
        ] + [Gate(CX, control, target) for control, target in pairwise(qubits)]
        self.gates += before
        self.rotation(RZ, qubits[-1], angle)
        self.gates += [gate._replace(offset=-gate.offset) for gate in reversed(before)]


def _needs_matrix(operation: Instruction, standard: bool) -> bool:
    """Whether a fixed gate is better, or only, known by its matrix."""
    if not hasattr(operation, "__array__") or operation.is_parameterized():
        return False
    small = operation.num_qubits <= (1 if standard else 2)
    return small or isinstance(operation, UnitaryGate) or operation.definition is None
