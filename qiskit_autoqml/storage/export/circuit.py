"""A model's circuit as QPY and as OpenQASM 3."""

import json
from typing import Any

from qiskit import qasm3, qpy
from qiskit.circuit import Parameter, QuantumCircuit

from qiskit_autoqml.kernel_search.kernel_model import KernelEstimator
from qiskit_autoqml.model.estimator import EvolvedEstimator
from qiskit_autoqml.support.files import PathLike, check_writable, write_atomically


def check_exportable(model: Any, path: PathLike, overwrite: bool) -> None:
    if not isinstance(model, EvolvedEstimator):
        raise TypeError(f"Expected a fitted AutoQSVC, AutoQSVR or EQC, got {type(model).__name__}.")
    model._check_fitted()
    check_writable(path, overwrite=overwrite)


def export_qpy(model: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Write the model's ``feature_map_``, or EQC's ``circuit_``, as QPY.

    ``model.encode(X)`` binds to the loaded circuit's ``parameters`` in order. Its ``metadata`` names each
    one's feature, and holds the kind of kernel or EQC's classes and observables.
    """
    check_exportable(model, path, overwrite)
    with write_atomically(path) as file:
        qpy.dump(_described_circuit(model), file, version=qpy.QPY_COMPATIBILITY_VERSION)


def export_qasm(model: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Write the model's circuit as OpenQASM 3, with :func:`export_qpy`'s metadata in comments.

    Input ``k`` is column ``k`` of ``model.encode(X)``. The inputs are named ``x_00``, ``x_01`` and so on,
    because an importer sorts them as text, which would put ``x[10]`` before ``x[2]``.
    """
    check_exportable(model, path, overwrite)
    circuit = _described_circuit(model)
    digits = len(str(circuit.num_parameters - 1))
    renamed = {old: Parameter(f"x_{k:0{digits}}") for k, old in enumerate(circuit.parameters)}
    # JSON escapes every line break, so a name cannot leave its comment.
    comments = "".join(f"// {key}: {json.dumps(value)}\n" for key, value in circuit.metadata.items())
    with write_atomically(path) as file:
        file.write((qasm3.dumps(circuit.assign_parameters(renamed)) + comments).encode())


def _described_circuit(model: Any) -> QuantumCircuit:
    names = model.features_.names()
    metadata: dict[str, Any] = {"features": [names[k] for k in model._read_features()]}
    if isinstance(model, KernelEstimator):
        circuit, metadata["kernel"] = model.feature_map_.copy(), model._kind
    else:
        circuit, metadata["classes"] = model.circuit_.copy(), list(map(str, model.classes_))
        metadata["observables"] = [
            [[label, weight.real] for label, weight in observable.to_list()]
            for observable in model.observables_
        ]
    circuit.metadata = metadata
    return circuit
