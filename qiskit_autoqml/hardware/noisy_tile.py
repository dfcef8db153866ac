"""The exact outcome probabilities of a small or shallow noisy circuit, for many parameter rows at once.

A state is its expectation values on every Pauli string, and a noisy gate is a real matrix on them. The
noise is that of Aer's ``NoiseModel.from_backend``, which takes seconds to build for a large device and
then runs a row at a time.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, reduce
from typing import Any

import numpy as np
from numpy.random import Generator
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import PTM
from qiskit.transpiler import QubitProperties, Target
from qiskit_aer.noise import NoiseModel
from qiskit_aer.noise.device import basic_device_gate_errors

from qiskit_autoqml.hardware.sweep import Wiring, draw_shots, plan_marginals, plan_sweep, run_sweep
from qiskit_autoqml.hardware.target import stated_error
from qiskit_autoqml.support.threads import row_blocks

# A state holds 4^qubits numbers.
MAX_QUBITS = 10
# With up to this many qubits in play, a sweep is quicker than Aer: for marginals, which take one state, and
# for shots, which take up to one each.
_MAX_MARGINAL_QUBITS, _MAX_DRAWN_QUBITS = 12, 6
_SHOTS_AT_ONCE = 1024
# A block of rows has states that stay in cache, and at most 64 MiB of gate matrices.
_STATE_VALUES, _MATRIX_VALUES = 2**17, 2**23
_MEASURE = np.array([[0.5, 0, 0, 0.5], [0.5, 0, 0, -0.5]])
_STANDARD = get_standard_gate_name_mapping()


@cache
def _ideal_transfer(name: str, *angles: float) -> np.ndarray:
    return PTM(_STANDARD[name].base_class(*angles)).data.real


def _rz_transfer(angles: np.ndarray) -> np.ndarray:
    transfer = np.zeros((len(angles), 4, 4))
    transfer[:, 0, 0] = transfer[:, 3, 3] = 1
    transfer[:, 1, 1] = transfer[:, 2, 2] = np.cos(angles)
    transfer[:, 2, 1] = np.sin(angles)
    transfer[:, 1, 2] = -transfer[:, 2, 1]
    return transfer


def is_supported(circuit: QuantumCircuit) -> bool:
    """Whether every parameter is the plain angle of an RZ."""
    return all(
        step.name == "rz" and isinstance(step.params[0], Parameter)
        for step in circuit.data
        if step.is_parameterized()
    )


class DeviceNoise:
    """The noise that ``target`` states. With no target there is none."""

    def __init__(self, target: Target | None) -> None:
        self.target = target

    def _stated(self, name: str, qubits: tuple[int, ...]) -> Any:
        return None if self.target is None else self.target[name].get(qubits)

    def _relaxation(self, qubit: int, duration: float | None) -> np.ndarray:
        stated = getattr(self.target, "qubit_properties", None)
        if not (stated and duration):
            return np.eye(4)
        t1 = stated[qubit].t1 or np.inf
        t2 = min(stated[qubit].t2 or np.inf, 2 * t1)
        transfer = np.diag(np.exp(-duration / np.array([np.inf, t2, t2, t1])))
        transfer[3, 0] = 1 - transfer[3, 3]
        return transfer

    def _transfer(self, name: str, qubits: tuple[int, ...]) -> np.ndarray:
        """Relaxation for the gate's duration, after as much depolarising as makes up its stated error."""
        size = 2 ** len(qubits)
        if (stated := self._stated(name, qubits)) is None:
            return np.eye(size**2)
        transfer = reduce(np.kron, [self._relaxation(qubit, stated.duration) for qubit in qubits[::-1]])
        fidelity = (np.trace(transfer) / size + 1) / (size + 1)
        unexplained = min(stated.error or 0, size / (size + 1)) - (1 - fidelity)
        if unexplained > 0:
            transfer[:, 1:] *= 1 - min(size * unexplained / (size * fidelity - 1), size**2 / (size**2 - 1))
        return transfer

    def _aer_errors(self, name: str, qubits: tuple[int, ...], as_mixture: bool) -> list:
        if (stated := self._stated(name, qubits)) is None:
            return []
        times = getattr(self.target, "qubit_properties", None)
        own = times and [_with_t2_within_t1(times[q]) if as_mixture else times[q] for q in qubits]
        one = Target(num_qubits=len(qubits), qubit_properties=own)
        one.add_instruction(_STANDARD[name], {tuple(range(len(qubits))): stated})
        return [error for *_, error in basic_device_gate_errors(target=one, thermal_relaxation=bool(times))]

    def _confusion(self, qubit: int) -> np.ndarray:
        flip = 0.0 if self.target is None else stated_error(self.target, "measure", (qubit,))
        return np.array([[1 - flip, flip], [flip, 1 - flip]])

    def aer_model(self, circuit: QuantumCircuit, physical: list[int], *, as_mixture: bool) -> NoiseModel:
        """The same noise for Aer, on a circuit whose qubit ``i`` is the device's ``physical[i]``.

        ``as_mixture`` counts a T2 over T1 as T1, so that Aer needs no Kraus operators, each of which takes
        a pass over a whole matrix product state. Less depolarising keeps each gate's stated error.
        """
        model = NoiseModel()
        used = {(step.name, tuple(circuit.find_bit(q).index for q in step.qubits)) for step in circuit.data}
        for name, qubits in sorted(used) if self.target is not None else ():
            if name == "measure":
                model.add_readout_error(self._confusion(physical[qubits[0]]).T, qubits)
            else:
                for error in self._aer_errors(name, tuple(physical[q] for q in qubits), as_mixture):
                    model.add_quantum_error(error, name, qubits)
        return model

    def probabilities(self, circuit: QuantumCircuit, physical: list[int], values: np.ndarray) -> np.ndarray:
        """For each row of parameter ``values``, the distribution of the circuit's classical bits."""
        wiring, measured = wiring_of(circuit)
        sweep, found = plan_sweep(wiring, measured), []
        for rows, matrices in self._in_blocks(circuit, physical, values, len(physical)):
            state, qubits = run_sweep(sweep, wiring, matrices, rows, joint=True)
            found.append(state.transpose(0, *(1 + qubits.index(q) for q in measured[::-1])).reshape(rows, -1))
        return np.concatenate(found)

    def marginals(
        self, circuit: QuantumCircuit, physical: list[int], values: np.ndarray
    ) -> np.ndarray | None:
        """For each row, each classical bit's probability of 1; ``None`` if the circuit is too deep."""
        wiring, measured = wiring_of(circuit)
        sweeps, found = plan_marginals(wiring, measured), []
        if (width := max(max(sweep.widths) for sweep in sweeps)) > _MAX_MARGINAL_QUBITS:
            return None
        for rows, matrices in self._in_blocks(circuit, physical, values, width):
            by_qubit: dict[int, np.ndarray] = {}
            for sweep in sweeps:
                ones, qubits = run_sweep(sweep, wiring, matrices, rows, joint=False)
                by_qubit |= dict(zip(qubits, ones.T, strict=True))
            found.append(np.column_stack([by_qubit[qubit] for qubit in measured]))
        return np.concatenate(found)

    def shots(
        self, circuit: QuantumCircuit, physical: list[int], values: np.ndarray, count: int, random: Generator
    ) -> np.ndarray | None:
        """The classical bits, of shape (rows, ``count``, bits); ``None`` if the circuit is too deep."""
        wiring, measured = wiring_of(circuit)
        sweep, found = plan_sweep(wiring, measured), np.empty((len(values), count, len(measured)), bool)
        if max(sweep.widths) > _MAX_DRAWN_QUBITS:
            return None
        # At this width a block is one row.
        for row, (_, matrices) in enumerate(self._in_blocks(circuit, physical, values, MAX_QUBITS)):
            for block in row_blocks(count, _SHOTS_AT_ONCE):
                bits = draw_shots(sweep, wiring, matrices, block.stop - block.start, random)
                found[row, block] = np.column_stack([bits[qubit] for qubit in measured])
        return found

    def _in_blocks(
        self, circuit: QuantumCircuit, physical: list[int], values: np.ndarray, width: int
    ) -> Iterator[tuple[int, list[np.ndarray]]]:
        """For each block of rows, their number and a matrix for each gate of :func:`wiring_of`."""
        column = {parameter: i for i, parameter in enumerate(circuit.parameters)}
        # Each gate: its qubits, the column of its angle if it is a free RZ, and the matrix that follows.
        gates: list[tuple[list[int], int | None, np.ndarray]] = []
        noise_of = cache(self._transfer)
        for step in circuit.data:
            qubits = [circuit.find_bit(qubit).index for qubit in step.qubits]
            if step.name == "measure":
                gates.append((qubits, None, self._confusion(physical[qubits[0]]) @ _MEASURE))
                continue
            noise = noise_of(step.name, tuple(physical[qubit] for qubit in qubits))
            if step.is_parameterized():
                gates.append((qubits, column[step.params[0]], noise))
            else:
                gates.append((qubits, None, noise @ _ideal_transfer(step.name, *map(float, step.params))))
        matrix_values = 256 * (1 + circuit.num_nonlocal_gates())
        size = max(1, min(_STATE_VALUES // max(256, 4**width), _MATRIX_VALUES // matrix_values))
        for block in row_blocks(len(values), size):
            yield len(values[block]), _fused(gates, values[block])


def _with_t2_within_t1(stated: QubitProperties) -> QubitProperties:
    return QubitProperties(stated.t1, min(filter(None, (stated.t1, stated.t2)), default=None))


def wiring_of(circuit: QuantumCircuit) -> tuple[Wiring, list[int]]:
    """The qubits of each two-qubit gate and measurement, and the qubit that each classical bit reads."""
    wiring, read = [], dict[int, int]()
    for step in circuit.data:
        if len(step.qubits) == 2 or step.name == "measure":
            wiring.append(tuple(circuit.find_bit(qubit).index for qubit in step.qubits[::-1]))
            read |= {circuit.find_bit(clbit).index: wiring[-1][0] for clbit in step.clbits}
    return wiring, [read[bit] for bit in range(len(read))]


def _fused(gates: list[tuple[list[int], int | None, np.ndarray]], values: np.ndarray) -> list[np.ndarray]:
    """One-qubit gates multiplied into the two-qubit gate or measurement that follows them."""
    waiting, matrices = defaultdict[int, np.ndarray](lambda: np.eye(4)), []
    for qubits, column, matrix in gates:
        if len(qubits) == 2:
            low, high = qubits
            both = waiting[high][..., :, None, :, None] * waiting[low][..., None, :, None, :]
            matrices.append(matrix @ both.reshape(-1, 16, 16))
            del waiting[low], waiting[high]
        elif len(matrix) == len(_MEASURE):
            matrices.append(matrix @ waiting[qubits[0]])
        else:
            turn = matrix if column is None else matrix @ _rz_transfer(values[:, column])
            waiting[qubits[0]] = turn @ waiting[qubits[0]]
    return matrices
