"""A model's circuit as QPY and as OpenQASM 3."""

import json
from typing import Any

from qiskit import qasm3, qpy
from qiskit.circuit import Parameter, QuantumCircuit

from qiskit_autoqml.model.adapters import fitted_model
from qiskit_autoqml.model.fitted import FittedModel
from qiskit_autoqml.support.files import PathLike, check_writable, write_atomically


def export_qpy(model: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Write the model's ``feature_map_``, or EQC's ``circuit_``, as QPY.

    ``model.encode(X)`` binds to the loaded circuit's ``parameters`` in order. Its ``metadata`` names each
    one's feature, and holds the kind of kernel or EQC's classes and observables.
    """
    circuit = _described_circuit(fitted_model(model))
    check_writable(path, overwrite=overwrite)
    with write_atomically(path) as file:
        qpy.dump(circuit, file, version=qpy.QPY_COMPATIBILITY_VERSION)


def export_qasm(model: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Write the model's circuit as OpenQASM 3, with :func:`export_qpy`'s metadata in comments.

    Input ``k`` is column ``k`` of ``model.encode(X)``. The inputs are named ``x_00``, ``x_01`` and so on,
    because an importer sorts them as text, which would put ``x[10]`` before ``x[2]``.
    """
    circuit = _described_circuit(fitted_model(model))
    check_writable(path, overwrite=overwrite)
    digits = len(str(circuit.num_parameters - 1))
    renamed = {old: Parameter(f"x_{k:0{digits}}") for k, old in enumerate(circuit.parameters)}
    # JSON escapes every line break, so a name cannot leave its comment.
    comments = "".join(f"// {key}: {json.dumps(value)}\n" for key, value in circuit.metadata.items())
    with write_atomically(path) as file:
        file.write((qasm3.dumps(circuit.assign_parameters(renamed)) + comments).encode())


def _described_circuit(model: FittedModel) -> QuantumCircuit:
    circuit, names = model.quantum_circuit.copy(), model.encoding.features.names()
    circuit.metadata = {"features": [names[k] for k in model.encoding.inputs], **model.metadata()}
    return circuit
