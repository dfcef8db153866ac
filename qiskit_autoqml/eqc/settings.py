"""Checking EQC's own settings, against each other and against the data."""

from itertools import combinations
from numbers import Integral, Real
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.transpiler import CouplingMap

from qiskit_autoqml.circuits.lowering import lower
from qiskit_autoqml.eqc.paper.breeder import MUTATIONS
from qiskit_autoqml.support.memory import require_memory
from qiskit_autoqml.support.messages import Message, Setting


def check_protocol_settings(model: Any) -> None:
    """Refuse a setting that the chosen protocol would ignore, or a feature map that cannot be used."""
    is_paper = model.protocol == "paper"
    for name in ("sharpness", "algorithm") if is_paper else ("feature_map", "mutation_rates"):
        if getattr(model, name) is not None:
            other = "EQC()" if is_paper else f"EQC.paper({name}=...); the default evolves its own encoding"
            raise ValueError(f"{name} does not apply to protocol={model.protocol!r}. It is for {other}.")
    if model.algorithm not in (None, "random"):
        raise ValueError(
            f"EQC's algorithm is None, for elitist evolution, or 'random'; got {model.algorithm!r}."
        )
    if isinstance(model.feature_map, QuantumCircuit):
        if not model.feature_map.num_parameters:
            raise ValueError("feature_map has no parameters. Give it one for each feature.")
        lower(model.feature_map)
    elif model.feature_map not in (None, "rx", "zz"):
        raise ValueError(f"feature_map must be 'rx', 'zz' or a QuantumCircuit, got {model.feature_map!r}.")
    mutation_rates(model.mutation_rates)
    allowed_edges(model.coupling_map, 0)


def mutation_rates(given: Any) -> list[float]:
    """The relative rates, in the order of ``MUTATIONS``."""
    if given is None:
        return [1.0] * len(MUTATIONS)
    if isinstance(given, dict) and set(given) <= set(MUTATIONS):
        rates = [given.get(name, 0.0) for name in MUTATIONS]
        if all(isinstance(rate, Real) and 0 <= float(rate) < np.inf for rate in rates) and any(rates):
            return rates
    raise ValueError(
        f"mutation_rates must be a dict from {', '.join(map(repr, MUTATIONS))} to non-negative numbers, "
        f"not all zero; got {given!r}."
    )


def device_size(coupling_map: Any) -> int | None:
    """The qubits that a coupling map has, or ``None`` if any number will do."""
    return coupling_map.size() or None if isinstance(coupling_map, CouplingMap) else None


def allowed_edges(coupling_map: Any, num_qubits: int) -> list[tuple[int, int]]:
    """The pairs among the first ``num_qubits`` qubits that a gate may join, each ascending."""
    if (size := device_size(coupling_map)) is not None and num_qubits > size:
        problem = f"The circuit needs {num_qubits} qubits, and coupling_map has {size}. "
        raise ValueError(Message(problem, "Use a larger device or a smaller ", Setting("num_qubits"), "."))
    if coupling_map is None:
        return list(combinations(range(num_qubits), 2))
    edges = coupling_map.get_edges() if isinstance(coupling_map, CouplingMap) else coupling_map
    if not (hasattr(edges, "__len__") and all(map(_is_edge, edges))):
        raise ValueError(
            "coupling_map must be a CouplingMap, such as backend.coupling_map, or a list of pairs of "
            f"different qubits, such as [(0, 1), (1, 2)]; got {coupling_map!r}."
        )
    return sorted({(int(min(edge)), int(max(edge))) for edge in edges if max(edge) < num_qubits})


def _is_edge(edge: Any) -> bool:
    return (
        np.shape(edge) == (2,)
        and all(isinstance(q, Integral) and int(q) >= 0 for q in edge)
        and edge[0] != edge[1]
    )


def check_enough_qubits(num_qubits: int, classes: int, features: int | None = None) -> None:
    least = (classes - 1).bit_length()
    if num_qubits < least:
        source = "" if features is None else f" (one for each of n_features = {features})"
        problem = f"{classes} classes need at least {least} qubits, and the circuit has {num_qubits}{source}"
        problem += f", with only {2**num_qubits} outcomes. Set "
        raise ValueError(Message(problem, Setting("num_qubits", least), " or more."))


def check_memory(num_qubits: int, states: int, classes: int, remedy: str) -> None:
    """Refuse a width at which ``states`` state vectors, and a readout, cannot be held."""
    # The cap avoids an overflow, and is still far too large to hold.
    amplitudes = 2.0 ** min(num_qubits, 1000)
    require_memory(amplitudes * (16.0 * states + 64.0 * classes), f"A search on {num_qubits} qubits", remedy)
