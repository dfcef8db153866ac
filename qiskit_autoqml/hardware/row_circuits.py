"""Measuring rows that are circuits. Each has gates of its own, and those wired alike share a template."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit

from qiskit_autoqml.circuits.circuit import PARTNER, QUBIT, Circuit
from qiskit_autoqml.circuits.gates import NONE
from qiskit_autoqml.circuits.lowering import lower
from qiskit_autoqml.features.quantum_rows import QuantumRows
from qiskit_autoqml.hardware.budget import Estimate
from qiskit_autoqml.hardware.journal import KEY
from qiskit_autoqml.hardware.mitigation import Reading
from qiskit_autoqml.hardware.outcomes import DistributionSampler, light_cone
from qiskit_autoqml.hardware.plan import Experiment, Procedure
from qiskit_autoqml.hardware.program import Cnot, Template, Turn, bind, digest
from qiskit_autoqml.hardware.provenance import Usage
from qiskit_autoqml.hardware.runner import Runner, mitigates
from qiskit_autoqml.support.messages import counted

_NO_FEATURES = np.empty(0)
_NO_TURN = np.eye(2)[None]


def distinct_circuits(*sides: QuantumRows) -> tuple[list[Circuit], np.ndarray]:
    """The distinct circuits among the rows, in an order that they alone decide, and each row's index."""
    for side in sides:
        side.check_runs_on_backend()
    circuits = [_lowered(circuit) for side in sides for circuit in side.circuits or ()]
    keys = np.frombuffer(b"".join(map(_key, circuits)), KEY)
    _, first, index = np.unique(keys, return_index=True, return_inverse=True)
    return [circuits[row] for row in first], index


def _lowered(row: QuantumCircuit) -> Circuit:
    # A row's resets, as in ``initialize``, were checked to meet only qubits in |0>.
    row = row.decompose("initialize") if "initialize" in row.count_ops() else row
    steps = [step for step in row.data if step.name != "reset"]
    return lower(QuantumCircuit.from_instructions(steps, qubits=row.qubits))


def joined(first: Circuit, second: Circuit) -> Circuit:
    gates, angles = np.vstack([first.gates, second.gates]), np.vstack([first.angles, second.angles])
    return Circuit(max(first.num_qubits, second.num_qubits), gates, angles)


def in_order(recipe: dict[str, Any], readings: list[np.ndarray]) -> list[np.ndarray]:
    """The readings of a :class:`CircuitBatch`'s experiments as those of one cluster."""
    return [np.concatenate(readings)[recipe["order"]]] if readings else []


@dataclass(frozen=True)
class CircuitBatch:
    """Fixed circuits as experiments. ``order`` finds each circuit among the items of them all."""

    experiments: list[Experiment]
    order: np.ndarray

    @classmethod
    def of(
        cls,
        runner: Runner,
        circuits: Sequence[Circuit],
        measured: Sequence[int],
        reading: Reading,
        turns: np.ndarray = _NO_TURN,
    ) -> "CircuitBatch":
        """Each circuit runs once for each of ``turns``, which every measured qubit gets last."""
        runner.refresh()
        by_template: dict[Template, dict[bytes, Circuit]] = defaultdict(dict)
        keys = []
        for circuit in circuits:
            live = circuit if len(measured) == circuit.num_qubits else light_cone(circuit, measured)
            wires = live.gates[:, QUBIT : PARTNER + 1]
            qubits = np.union1d(wires[wires != NONE], measured)
            live, read = live.on_qubits(qubits), np.searchsorted(qubits, measured).tolist()
            cnots = live.gates[live.gates[:, PARTNER] != NONE, QUBIT : PARTNER + 1].tolist()
            keys.append(_key(live, read))
            by_template[Template(len(qubits), tuple(map(Cnot._make, cnots)), tuple(read))][keys[-1]] = live
        experiments = [
            Experiment(
                runner.name("row circuits", template, reading, len(turns)),
                np.frombuffer(b"".join(items), KEY),
                Procedure(template, len(turns), reading, corrects_depolarising=True),
                partial(_angles, template, list(items.values()), turns),
            )
            for template, items in by_template.items()
        ]
        places = {key: place for place, key in enumerate(k for items in by_template.values() for k in items)}
        return cls(experiments, np.array([places[key] for key in keys], int))

    def measure(self, runner: Runner, recipe: dict[str, Any]) -> tuple[list[np.ndarray], Usage]:
        """The readings in the circuits' order. ``recipe`` gains what a record needs to find them again."""
        readings, usage = runner.measure(self.experiments)
        recipe["order"] = self.order
        recipe["experiments"] = [{"settings": one.procedure.settings} for one in self.experiments]
        return in_order(recipe, readings), usage


def _key(circuit: Circuit, measured: Sequence[int] = ()) -> bytes:
    return digest(
        circuit.gates.astype("<i4").tobytes(), (circuit.angles + 0.0).astype("<f8").tobytes(), measured
    )


def _angles(template: Template, circuits: list[Circuit], turns: np.ndarray, items: np.ndarray) -> np.ndarray:
    last = [Turn(qubit, turns) for qubit in template.measured]
    programs = ([*bind(circuits[item], _NO_FEATURES), *last] for item in items)
    return np.array([template.angles(steps, (len(turns),)) for steps in programs])


class RowSampler(DistributionSampler):
    """An :class:`OutcomeSampler` for a fixed ``circuit`` that follows each row's own circuit."""

    def __init__(
        self,
        circuit: Circuit,
        measured_qubits: Sequence[int],
        backend: Any = None,
        *,
        method: str = "auto",
        mitigation: bool | None = None,
        **options: Any,
    ) -> None:
        self.circuit, self.measured_qubits = circuit.elementary(), list(measured_qubits)
        self.runner = Runner(backend, mitigation=mitigates(mitigation, method), **options)

    def estimate(self, rows: QuantumRows) -> Estimate:
        """What :meth:`probabilities` would cost now. Nothing is submitted."""
        return self.runner.estimate(self._batch(rows)[0].experiments)

    def probabilities(self, rows: QuantumRows) -> np.ndarray:
        """A distribution over the ``2 ** len(measured_qubits)`` outcomes for each row."""
        (batch, index), bits = self._batch(rows), len(self.measured_qubits)
        cluster = {"bits": list(range(bits)), "rows": index}
        recipe = {"kind": "outcomes", "bits": bits, "x": rows.states, "clusters": [cluster]}
        readings, usage = batch.measure(self.runner, recipe)
        return self._distributions(recipe, readings, usage, counted(len(rows), "circuit"))

    def _batch(self, rows: QuantumRows) -> tuple[CircuitBatch, np.ndarray]:
        circuits, index = distinct_circuits(rows)
        whole = [joined(circuit, self.circuit) for circuit in circuits]
        return CircuitBatch.of(self.runner, whole, self.measured_qubits, "distribution"), index
