"""What a backend's target says about its qubits: their errors, durations and couplers."""

import math
from typing import Any

import numpy as np
from qiskit.circuit import Gate, QuantumCircuit
from qiskit.transpiler import Target

from qiskit_autoqml.hardware.placement import Graph, Noise, Pair

# A target marks a broken gate with an error of 1; a readout error of a half is a coin toss.
BROKEN = 0.5
# Qubits and couplers this many times worse than the device's median are left out while others will do.
OUTLIERS = (5.0, 8.0, 20.0, math.inf)
# An instruction without a calibration, where its like have one, ranks as the worst that still works.
UNCALIBRATED = 0.499


def _gate_errors(target: Target, width: int) -> dict[str, dict[tuple[int, ...], float]]:
    """For each gate on ``width`` qubits, its error wherever the target lists it."""
    gates = {name: target.operation_from_name(name) for name in sorted(target.operation_names)}
    return {
        name: ranked_errors(target, name)
        for name, gate in gates.items()
        if isinstance(gate, Gate) and gate.num_qubits == width
    }


def stated_error(target: Target, name: str, qubits: tuple[int, ...]) -> float:
    """The error of one instruction, or 0 if the target does not give it."""
    error = getattr(target[name].get(qubits), "error", None)
    return 0.0 if error is None or math.isnan(error) else error


def ranked_errors(target: Target, name: str) -> dict[tuple[int, ...], float]:
    """An instruction's error wherever the target lists it, for choosing between places."""
    errors = {qubits: stated_error(target, name, qubits) for qubits in target[name] if qubits is not None}
    if not any(0 < error < BROKEN for error in errors.values()):
        return errors
    return {qubits: error or UNCALIBRATED for qubits, error in errors.items()}


class Durations:
    """How long a target's instructions take. Where it does not say, the longest of that name counts."""

    def __init__(self, target: Target | None) -> None:
        self._stated = {
            name: {
                qubits: stated.duration
                for qubits, stated in places.items()
                if stated is not None and stated.duration is not None and not math.isnan(stated.duration)
            }
            for name, places in (() if target is None else target.items())
        }
        self.longest = {name: max(places.values()) for name, places in self._stated.items() if places}
        self.are_stated = any(self.longest.values())
        # Any one-qubit rotation takes two SX gates.
        self.rotation = 2 * self.longest.get("sx", 0.0)

    def of(self, name: str, qubits: tuple[int, ...]) -> float:
        return self._stated.get(name, {}).get(qubits, self.longest.get(name, 0.0))


def _pair_errors(target: Target) -> dict[Pair, float]:
    errors: dict[Pair, float] = {}
    for places in _gate_errors(target, 2).values():
        for qubits, error in places.items():
            pair = min(qubits), max(qubits)
            errors[pair] = max(error, errors.get(pair, 0.0))
    return errors


def two_qubit_error(backend: Any) -> float:
    """The median error of the backend's working two-qubit gates, or 0 if it states none."""
    errors = [error for error in _pair_errors(backend.target).values() if 0 < error < UNCALIBRATED]
    return float(np.median(errors)) if errors else 0.0


def check_instructions(circuit: QuantumCircuit, target: Target, *, any_width: bool = False) -> None:
    """Raise if the target cannot run ``circuit``. IBM's Sampler would submit it without looking."""
    index = {qubit: i for i, qubit in enumerate(circuit.qubits)}
    for name, qubits in {(step.name, tuple(index[q] for q in step.qubits)) for step in circuit.data}:
        if not target.instruction_supported(name, None if any_width else qubits):
            raise ValueError(
                f"The backend cannot run '{name}' on qubits {qubits}, so nothing was submitted. "
                "Choose a backend with a universal gate set and measurement."
            )


def _passing(errors: dict[Any, float], outlier: float | None) -> set[Any]:
    """The calibrated places within ``outlier`` times the median error or, for ``None``, all that work."""
    calibrated = [error for error in errors.values() if 0 < error < UNCALIBRATED]
    if outlier is None or not calibrated:
        return {place for place, error in errors.items() if error < BROKEN}
    limit = outlier * np.median(calibrated)
    return {place for place, error in errors.items() if error <= limit and error < UNCALIBRATED}


def _qubit_errors(target: Target) -> list[dict[tuple[int, ...], float]]:
    """The errors of measurement and of each one-qubit gate, where the target lists them by qubit."""
    readout = ranked_errors(target, "measure") if "measure" in target else {}
    return [errors for errors in (readout, *_gate_errors(target, 1).values()) if errors]


def qubits_by_quality(target: Target) -> list[int]:
    """The working qubits, the most accurate first."""
    one_qubit = _qubit_errors(target)
    errors = {q: [listed.get((q,), BROKEN) for listed in one_qubit] for q in range(target.num_qubits)}
    return sorted((q for q in errors if max(errors[q], default=0) < BROKEN), key=lambda q: sum(errors[q]))


def usable_graphs(target: Target) -> tuple[Graph, ...]:
    """The good qubits and couplers, and then ever more, up to all that work. Empty if any pair will do."""
    pair_errors, one_qubit, graphs = _pair_errors(target), _qubit_errors(target), []
    for outlier in (*OUTLIERS, None) if pair_errors else ():
        good = set(range(target.num_qubits))
        for errors in one_qubit:
            good &= {qubit for (qubit,) in _passing(errors, outlier)}
        pairs = frozenset(pair for pair in _passing(pair_errors, outlier) if good.issuperset(pair))
        graphs.append(Graph(frozenset(good), pairs))
    return tuple(dict.fromkeys(graphs))


def noise_by_part(target: Target) -> Noise:
    """What each working qubit and coupler adds to the variance of a corrected result."""
    readout, *_ = one_qubit = _qubit_errors(target) or [{}]
    # Inverting a readout error e divides by 1 - 2e. The gates' weights were tuned on fake backends.
    qubits = {
        (qubit,): -math.log(1 - 2 * readout.get((qubit,), 0.0))
        + 6 * sum(errors.get((qubit,), 0.0) for errors in one_qubit[1:])
        for qubit in qubits_by_quality(target)
    }
    return (*qubits.items(), *((pair, 3 * error) for pair, error in _pair_errors(target).items()))


def working_pairs(target: Target) -> dict[str, set[tuple[int, ...]]]:
    """For each two-qubit gate, the directed pairs on which it works."""
    return {
        name: {pair for pair, error in errors.items() if error < BROKEN}
        for name, errors in _gate_errors(target, 2).items()
    }
