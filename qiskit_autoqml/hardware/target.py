"""What a backend's target says about its qubits, and where circuits fit on them."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from qiskit.circuit import Gate, QuantumCircuit
from qiskit.transpiler import Target

Pair = tuple[int, int]
# A target marks a broken gate with an error of 1; a readout error of a half is a coin toss.
BROKEN = 0.5
# Qubits and couplers this many times worse than the device's median are left out while others will do.
OUTLIER = 5.0
_PARTITION_TRIES = 8


def _gate_errors(target: Target, width: int) -> dict[str, dict[tuple[int, ...], float]]:
    """For each gate on ``width`` qubits, its error wherever the target lists it."""
    gates = {name: target.operation_from_name(name) for name in sorted(target.operation_names)}
    return {
        name: {qubits: stated_error(target, name, qubits) for qubits in target[name] if qubits is not None}
        for name, gate in gates.items()
        if isinstance(gate, Gate) and gate.num_qubits == width
    }


def stated_error(target: Target, name: str, qubits: tuple[int, ...]) -> float:
    """The error of one instruction, or 0 if the target does not give it."""
    return getattr(target[name].get(qubits), "error", None) or 0.0


def _pair_errors(target: Target) -> dict[Pair, float]:
    errors: dict[Pair, float] = {}
    for places in _gate_errors(target, 2).values():
        for qubits, error in places.items():
            pair = min(qubits), max(qubits)
            errors[pair] = max(error, errors.get(pair, 0.0))
    return errors


def two_qubit_error(backend: Any) -> float:
    """The median error of the backend's working two-qubit gates, or 0 if it states none."""
    errors = [error for error in _pair_errors(backend.target).values() if 0 < error < BROKEN]
    return float(np.median(errors)) if errors else 0.0


def coupled_pairs(backend: Any) -> list[Pair] | None:
    """The pairs ``(low, high)`` that a working two-qubit gate joins, or ``None`` if any pair will do."""
    errors = _pair_errors(backend.target)
    return sorted(pair for pair, error in errors.items() if error < BROKEN) if errors else None


def check_instructions(circuit: QuantumCircuit, target: Target) -> None:
    """Raise if the target cannot run ``circuit``. IBM's Sampler would submit it without looking."""
    index = {qubit: i for i, qubit in enumerate(circuit.qubits)}
    for name, qubits in {(step.name, tuple(index[q] for q in step.qubits)) for step in circuit.data}:
        if not target.instruction_supported(name, qubits):
            raise ValueError(
                f"The backend cannot run '{name}' on qubits {qubits}, so nothing was submitted. "
                "Choose a backend with a universal gate set and measurement."
            )


def _passing(errors: dict[Any, float], picky: bool) -> set[Any]:
    working = {place: error for place, error in errors.items() if error < BROKEN}
    stated = [error for error in working.values() if error]
    limit = OUTLIER * np.median(stated) if picky and stated else BROKEN
    return {place for place, error in working.items() if error <= limit}


def disjoint_sites(target: Target, size: int) -> tuple[tuple[int, ...], ...] | None:
    """Many disjoint, connected sets of ``size`` good qubits; ``None`` if the target has no coupling map."""
    pair_errors = _pair_errors(target)
    if not pair_errors:
        return None
    readout = {q: stated_error(target, "measure", q) for q in target["measure"] if q is not None}
    one_qubit = [errors for errors in (readout, *_gate_errors(target, 1).values()) if errors]
    for picky in (True, False):
        good = set(range(target.num_qubits))
        for errors in one_qubit:
            good &= {qubit for (qubit,) in _passing(errors, picky)}
        pairs = frozenset(pair for pair in _passing(pair_errors, picky) if good.issuperset(pair))
        if sites := _partition(frozenset(good), pairs, size):
            return sites
    return ()


def pairs_within(target: Target, site: Iterable[int]) -> dict[str, list[Pair]]:
    """For each two-qubit gate, the directed pairs inside ``site`` on which it works."""
    inside = set(site)
    return {
        name: [
            pair
            for pair in target[name]
            if pair is not None and inside.issuperset(pair) and stated_error(target, name, pair) < BROKEN
        ]
        for name in sorted(target.operation_names)
        if isinstance(gate := target.operation_from_name(name), Gate) and gate.num_qubits == 2
    }


@lru_cache(maxsize=64)
def _partition(qubits: frozenset[int], pairs: frozenset[Pair], size: int) -> tuple[tuple[int, ...], ...]:
    if size == 1:
        return tuple((qubit,) for qubit in sorted(qubits))
    neighbours: dict[int, set[int]] = {qubit: set() for qubit in qubits}
    for a, b in pairs:
        neighbours[a].add(b)
        neighbours[b].add(a)
    tie_breaks = np.random.default_rng(0).random((_PARTITION_TRIES, max(qubits, default=0) + 1))
    return max((_peel(neighbours, size, tie_break.tolist()) for tie_break in tie_breaks), key=len)


def _peel(neighbours: dict[int, set[int]], size: int, tie_break: list[float]) -> tuple[tuple[int, ...], ...]:
    """Grow sites from the least connected qubits, which strands the fewest and gives mostly paths."""
    free, sites = set(neighbours), []

    def openness(qubit: int) -> float:
        return len(neighbours[qubit] & free) + tie_break[qubit]

    while free:
        site: list[int] = []
        frontier = set(free)
        while frontier and len(site) < size:
            site.append(min(frontier, key=openness))
            free.remove(site[-1])
            frontier = set().union(*(neighbours[qubit] for qubit in site)) & free
        if len(site) == size:
            sites.append(tuple(site))
    return tuple(sites)
