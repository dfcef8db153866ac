"""Fitted state as JSON values and arrays, and back. Only the types listed here can be rebuilt."""

import dataclasses
import io
import zipfile
from collections.abc import Callable, Set
from typing import Any

import numpy as np
from qiskit import qpy
from qiskit.circuit import QuantumCircuit
from qiskit.transpiler import CouplingMap

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.circuits.formulas import evaluate, features_of
from qiskit_autoqml.circuits.gates import GATES, NONE
from qiskit_autoqml.eqc.paper.encoding import FixedEncoding
from qiskit_autoqml.eqc.readout_model import EQCFront
from qiskit_autoqml.evolution.checkpoint import Progress
from qiskit_autoqml.features.autoencoder import ConvAutoencoder
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.features.learned import LearnedFeatures, View
from qiskit_autoqml.features.pretrained import PretrainedEncoder
from qiskit_autoqml.features.quantum_rows import QuantumRows, StateFeatures
from qiskit_autoqml.features.tables import TableEncoder
from qiskit_autoqml.kernel_search.front import Finalist, KernelFront
from qiskit_autoqml.kernel_search.states.front import StateFinalist, StateFront
from qiskit_autoqml.model.svm import SVM
from qiskit_autoqml.support.archive import check_unpacked_size

_MOST_FEATURES = 1_000_000
# These names are part of the file format.
_RECORDS = {
    kind.__name__: kind
    for kind in (
        Circuit,
        EQCFront,
        FeatureExtractor,
        Finalist,
        FixedEncoding,
        KernelFront,
        LearnedFeatures,
        Progress,
        QuantumRows,
        SVM,
        StateFeatures,
        StateFinalist,
        StateFront,
        TableEncoder,
        View,
    )
}
_ENCODERS = {kind.__name__: kind for kind in (ConvAutoencoder, PretrainedEncoder)}
# What a scikit-learn transformer may contain, beyond what skops trusts.
_ALSO_TRUSTED = [
    *(f"{kind.__module__}.{name}" for name, kind in _ENCODERS.items()),
    *(
        f"sklearn.feature_selection._univariate_selection.{name}"
        for name in ("f_classif", "f_regression", "chi2")
    ),
    *(f"sklearn.feature_selection._mutual_info.mutual_info_{task}" for task in ("classif", "regression")),
    "numpy.dtype",
]


@dataclasses.dataclass
class Record:
    """A saved dataclass that is not built yet. An encoder's fields are its ``settings`` and ``state``."""

    name: str
    fields: dict[str, Any]


def to_data(value: Any) -> Any:
    """``value`` as what :func:`write_archive` takes."""
    name = type(value).__name__
    if isinstance(value, np.generic):
        return to_data(value.item())
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        return {"objects": to_data(value.tolist())} if value.dtype == object else value
    if isinstance(value, list):
        return [to_data(item) for item in value]
    if isinstance(value, Set):
        return to_data(sorted(value))
    if isinstance(value, tuple):
        return {"tuple": to_data(list(value))}
    if isinstance(value, dict):
        return {"dict": [[to_data(key), to_data(item)] for key, item in value.items()]}
    if type(value) is _RECORDS.get(name):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"record": name, "fields": to_data(fields)}
    if type(value) is _ENCODERS.get(name):
        state = {key: item for key, item in vars(value).items() if key.endswith("_")}
        return {
            "encoder": name,
            "settings": to_data(value.get_params() | {"device": "cpu"}),
            "state": to_data(state),
        }
    if isinstance(value, CouplingMap):
        return to_data(list(value.get_edges()))
    if isinstance(value, QuantumCircuit):
        qpy.dump(value, buffer := io.BytesIO(), version=qpy.QPY_COMPATIBILITY_VERSION)
        return {"qpy": np.frombuffer(buffer.getvalue(), np.uint8)}
    if hasattr(value, "__fspath__"):
        return str(value)
    return {"skops": np.frombuffer(_transformer_bytes(value), np.uint8)}


def from_data(node: Any) -> Any:
    """The inverse of :func:`to_data`, but with a :class:`Record` for each of the package's objects."""
    match node:
        case list():
            return [from_data(item) for item in node]
        case {"objects": items}:
            return np.array(from_data(items), dtype=object)
        case {"tuple": items}:
            return tuple(from_data(items))
        case {"dict": pairs}:
            return {from_data(key): from_data(item) for key, item in pairs}
        case {"record": name, "fields": fields}:
            return Record(name, from_data(fields))
        case {"encoder": name, "settings": settings, "state": state}:
            return Record(name, {"settings": from_data(settings), "state": from_data(state)})
        case {"qpy": content}:
            return qpy.load(io.BytesIO(content.tobytes()))[0]
        case {"skops": content}:
            return _transformer(content.tobytes())
        case dict():
            raise ValueError(f"unknown kind of value {list(node)}")
    return node


def map_records(value: Any, change: Callable[[Record], Any]) -> Any:
    """``value`` with each record replaced by ``change(record)``, innermost first."""
    if isinstance(value, Record):
        return change(Record(value.name, map_records(value.fields, change)))
    if isinstance(value, dict):
        return {key: map_records(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map_records(item, change) for item in value)
    return value


def built(record: Record) -> Any:
    """The object that a record stands for."""
    if record.name in _ENCODERS:
        encoder = _ENCODERS[record.name](**record.fields["settings"])
        encoder.__dict__.update(record.fields["state"])
        return encoder
    value = _RECORDS[record.name](**record.fields)
    return _checked_circuit(value) if isinstance(value, Circuit) else value


def _checked_circuit(circuit: Circuit) -> Circuit:
    """Compiled code trusts a circuit's indices, so a file's must be in range."""
    kinds, qubits, partners, features = circuit.gates.T
    in_range = (kinds >= 0) & (kinds < len(GATES)) & (qubits >= 0) & (features >= NONE)
    in_range &= (np.maximum(qubits, partners) < circuit.num_qubits) & (features < _MOST_FEATURES)
    in_range &= np.where(
        np.isin(kinds, [k for k, gate in enumerate(GATES) if gate.num_qubits == 2]),
        (partners >= 0) & (partners != qubits),
        partners == NONE,
    )
    if not in_range.all() or circuit.angles.shape != (len(circuit), 2):
        raise ValueError("a gate lies outside its circuit")
    has_angle = np.array([bool(gate.axes) for gate in GATES])[kinds]
    if not np.isfinite(circuit.angles).all() or (features[~has_angle] != NONE).any():
        raise ValueError("a gate has an angle that it cannot take")
    if circuit.formulas and features.max(initial=NONE) >= len(circuit.formulas):
        raise ValueError("a gate reads a formula that its circuit lacks")
    for formula in circuit.formulas:
        if max(read := features_of(formula), default=0) >= _MOST_FEATURES:
            raise ValueError("a formula reads a feature that does not exist")
        # This raises unless the formula is plain arithmetic.
        with np.errstate(all="ignore"):
            evaluate(formula, dict.fromkeys(read, np.ones(1)))
    return circuit


def _transformer_bytes(value: Any) -> bytes:
    import skops.io

    content = skops.io.dumps(value)
    if foreign := sorted(set(skops.io.get_untrusted_types(data=content)) - set(_ALSO_TRUSTED)):
        raise ValueError(
            f"A model file holds only data, and this model's {type(value).__name__} contains code or foreign "
            f"types: {', '.join(foreign)}. Use scikit-learn's own transformers as the reducer, or apply "
            "yours before fit. pickle can store this model, but runs code when it loads."
        )
    return content


def _transformer(content: bytes) -> Any:
    import skops.io

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_unpacked_size(sum(member.file_size for member in archive.infolist()), "The reducer", "model")
    return skops.io.loads(content, trusted=_ALSO_TRUSTED)
