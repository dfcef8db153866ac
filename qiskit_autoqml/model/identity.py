"""A description of a search's data and settings that stays the same across processes and releases."""

import hashlib
import inspect
from collections.abc import Set
from typing import Any

import numpy as np
import pandas as pd
from pymoo.core.algorithm import Algorithm
from qiskit.circuit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit.transpiler import CouplingMap

from qiskit_autoqml.circuits.gate_sets import flattened
from qiskit_autoqml.evolution.checkpoint import DEFINITION
from qiskit_autoqml.features.quantum_rows import QuantumRows
from qiskit_autoqml.model.function_identity import definition, functions_in, trial_scores
from qiskit_autoqml.model.inputs import TrainingData

# These change where or how long a search runs, but not its course.
_INCIDENTAL = {"generations", "patience", "max_time", "budget", "callback", "checkpoint", "warm_start"}
_INCIDENTAL |= {"n_jobs", "executor", "device", "verbose", "abandon_jobs"}


def search_identity(estimator: Any, data: TrainingData) -> dict[str, str]:
    """Only settings that differ from their default are listed, so that adding a setting breaks nothing."""
    X = pd.util.hash_pandas_object(data.X, index=False) if isinstance(data.X, pd.DataFrame) else data.X
    if isinstance(X, QuantumRows):
        X = X.fingerprints().round(6)
    identity = {"estimator": type(estimator).__name__, "data": _digest(X, data.y, data.weights, data.groups)}
    settings = _settings(estimator)
    for name in settings:
        if traits := _traits(name, getattr(estimator, name), data):
            identity[name + DEFINITION] = hashlib.sha256(repr(traits).encode()).hexdigest()
    return identity | settings


def _traits(name: str, value: Any, data: TrainingData) -> Any:
    """What a setting's description leaves out: the insides of functions, composite gates and algorithms."""
    if isinstance(value, Algorithm):
        return definition(value)
    if functions := list(functions_in(value)):
        return trial_scores(value, data) if name == "scoring" else list(map(definition, functions))
    items = value if isinstance(value, list | tuple) else [value]
    return [_describe(flattened(item)) for item in items if isinstance(item, QuantumCircuit)]


def _digest(*arrays: Any) -> str:
    digest = hashlib.sha256()
    for array in map(np.ascontiguousarray, arrays):
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(array.data)
    return digest.hexdigest()


def _settings(estimator: Any) -> dict[str, str]:
    defaults = inspect.signature(type(estimator)).parameters
    return {
        name: _describe(value)
        for name, value in estimator.get_params(deep=False).items()
        if name not in _INCIDENTAL
        and (name not in defaults or _describe(value) != _describe(defaults[name].default))
    }


def _describe(value: Any) -> str:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, CouplingMap):
        value = sorted(value.get_edges())
    if isinstance(value, QuantumCircuit):
        value = [
            (g.name, list(map(str, g.params)), [value.find_bit(q).index for q in g.qubits])
            for g in value.data
        ]
    if isinstance(value, Set):
        value = sorted(value, key=str)
    if isinstance(value, dict):
        value = sorted(value.items(), key=str)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_describe, value))}]"
    if isinstance(value, BackendV2):
        return value.name
    if hasattr(value, "__qualname__"):
        return value.__qualname__
    if hasattr(value, "get_params"):
        return type(value).__name__ + _describe(_settings(value))
    # An address in memory says nothing about the value.
    return repr(value) if " at 0x" not in repr(value) else type(value).__name__
