"""A model's circuit as QPY and as OpenQASM 3."""

import json
import re
from typing import Any

from qiskit import qasm3, qpy
from qiskit.circuit import Parameter, QuantumCircuit

from qiskit_autoqml.model.adapters import model_with_circuit
from qiskit_autoqml.model.fitted import FittedModel
from qiskit_autoqml.support.files import PathLike, check_writable, write_atomically


def export_qpy(model: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Write the model's ``feature_map_``, or EQC's ``circuit_``, as QPY.

    ``model.encode(X)`` binds to the loaded circuit's ``parameters`` in order. Its ``metadata`` names each
    one's feature, and holds the kind of kernel or EQC's classes and observables.
    """
    circuit = _described_circuit(model_with_circuit(model))
    check_writable(path, overwrite=overwrite)
    with write_atomically(path) as file:
        qpy.dump(circuit, file, version=qpy.QPY_COMPATIBILITY_VERSION)


def export_qasm(model: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Write the model's circuit as OpenQASM 3, with :func:`export_qpy`'s metadata in comments.

    Input ``k`` is column ``k`` of ``model.encode(X)``. The circuit's ``x[7]`` is written ``x_07``, since
    names have no brackets and an importer sorts them as text, which would put ``x_10`` before ``x_7``.
    """
    circuit = _described_circuit(model_with_circuit(model))
    check_writable(path, overwrite=overwrite)
    renamed = dict(zip(circuit.parameters, map(Parameter, _input_names(circuit)), strict=True))
    # JSON escapes every line break, so a name cannot leave its comment.
    comments = "".join(f"// {key}: {json.dumps(value)}\n" for key, value in circuit.metadata.items())
    with write_atomically(path) as file:
        file.write((qasm3.dumps(circuit.assign_parameters(renamed)) + comments).encode())


def _input_names(circuit: QuantumCircuit) -> list[str]:
    """The parameters' own names as identifiers, if those keep their order."""
    digits = len(str(circuit.num_parameters - 1))
    own = [
        re.sub(r"\[(\d+)\]$", lambda index: f"_{index[1].zfill(digits)}", p.name) for p in circuit.parameters
    ]
    # The exporter would rename a gate's name or a keyword, and none of those ends in a digit after "_".
    if own == sorted(set(own)) and all(re.fullmatch(r"[A-Za-z]\w*_\d+", name, re.ASCII) for name in own):
        return own
    return [f"x_{k:0{digits}}" for k in range(len(own))]


def _described_circuit(model: FittedModel) -> QuantumCircuit:
    circuit, names = model.quantum_circuit.copy(), model.encoding.features.pool_names()
    circuit.metadata = {"features": [names[k] for k in model.encoding.inputs], **model.metadata()}
    return circuit
