"""A fitted circuit as a network of Qiskit Machine Learning, with its angles set free."""

from dataclasses import replace
from typing import Any

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.neural_networks import EstimatorQNN

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.circuits.gates import NONE, gate_type
from qiskit_autoqml.support.memory import require_memory


def estimator_qnn(
    before: QuantumCircuit, evolved: Circuit, observables: list[SparsePauliOp], **options: Any
) -> tuple[EstimatorQNN, np.ndarray]:
    """The network of ``before`` and then ``evolved``, and the weights at which it equals them.

    Each evolved rotation has a weight for its offset and then, if it reads data, one for its factor.
    """
    if "estimator" not in options:
        remedy = "Pass an estimator that holds no state vector, such as Aer's with matrix product states."
        what = f"The default estimator on {before.num_qubits} qubits"
        require_memory(64.0 * 2.0 ** min(before.num_qubits, 1000), what, remedy)
    plain = replace(evolved, angles=np.tile([1.0, 0.0], (len(evolved), 1))).to_qiskit()
    fitted = [
        [gate.offset, gate.scale][: 1 + (gate.feature != NONE)] if gate_type(gate.kind).axes else []
        for gate in evolved
    ]
    weights = ParameterVector("w", sum(map(len, fitted)))
    if taken := {weight.name for weight in weights} & {one.name for one in before.parameters}:
        weights = ParameterVector(f"{max(taken)}_w", len(weights))
    free, unused = QuantumCircuit(evolved.num_qubits), iter(weights)
    for step, gate, values in zip(plain.data, evolved, fitted, strict=True):
        angles = [next(unused) for _ in values]
        if gate.feature != NONE:
            angles = [angles[0] + angles[1] * step.params[0]]
        getattr(free, step.name)(*angles, *gate.qubits)
    # The stock default would add noise to the exact estimator's values.
    defaults: Any = {"input_gradients": True} | ({} if "estimator" in options else {"default_precision": 0.0})
    network = EstimatorQNN(
        circuit=before.compose(free),
        observables=observables,
        input_params=[*before.parameters, *plain.parameters],
        weight_params=list(weights),
        **defaults | options,
    )
    return network, np.array([value for values in fitted for value in values])
