"""A fitted EQC: a circuit whose measurement outcomes are shared out among the classes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.circuits.lowering import lower
from qiskit_autoqml.engine.variational.simulators import simulator_for
from qiskit_autoqml.eqc.encoding import FixedEncoding
from qiskit_autoqml.eqc.front import Candidate
from qiskit_autoqml.eqc.readout import observables
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.model.encoding import Encoding
from qiskit_autoqml.model.fitted import FittedModel

# A block of predictions holds at most this much.
_BLOCK_ROWS, _BLOCK_AMPLITUDES = 2048, 2**18


@dataclass(frozen=True, eq=False, kw_only=True)
class ReadoutModel(FittedModel):
    """``readout[outcome, k]`` is the share of each outcome of ``circuit`` that counts for class ``k``.

    ``quantum_circuit`` may have further qubits, which are idle. ``on_device`` is an ``OutcomeSampler``.
    """

    classes: np.ndarray
    readout: np.ndarray

    @cached_property
    def observables(self) -> list[SparsePauliOp]:
        return observables(self.readout, self.quantum_circuit.num_qubits)

    @property
    def block_rows(self) -> int:
        return max(4, min(_BLOCK_ROWS, _BLOCK_AMPLITUDES // len(self.readout)))

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.classes[self.outputs(values).argmax(axis=1)]

    def outputs(self, values: np.ndarray) -> np.ndarray:
        if self.on_device is not None:
            return self.on_device.probabilities(self.circuit.columns(values)) @ self.readout
        return (simulator_for(self.device).outcomes(self._elementary, values) @ self.readout).clip(0, 1)

    def on_backend(self, backend: Any, shots: int, **options: Any) -> Self:
        from qiskit_autoqml.hardware.outcomes import OutcomeSampler

        qubits = range(self.circuit.num_qubits)
        sampler = OutcomeSampler(self.circuit.over_columns(), qubits, backend, shots=shots, **options)
        return replace(self, on_device=sampler)

    def estimate(self, values: np.ndarray) -> Any:
        return self.on_device.estimate(self.circuit.columns(values))

    def rewired(self, circuit: Circuit, translate: Callable[[np.ndarray], np.ndarray]) -> Self:
        return replace(self, circuit=circuit, quantum_circuit=circuit.to_qiskit(), on_device=None)

    def metadata(self) -> dict[str, Any]:
        terms = [[[label, weight.real] for label, weight in one.to_list()] for one in self.observables]
        return {"classes": list(map(str, self.classes)), "observables": terms}

    @cached_property
    def _elementary(self) -> Circuit:
        return self.circuit.elementary()


@dataclass(frozen=True, eq=False)
class EQCFront:
    """What an EQC search leaves. Each circuit is shown on at least ``width`` qubits.

    Under the paper's protocol, the candidates follow the map of ``fixed``, which may be the user's
    ``own_map``.
    """

    candidates: list[Candidate]
    chosen: int
    width: int
    fixed: FixedEncoding | None = None
    own_map: QuantumCircuit | None = None

    def table(self) -> list[dict[str, Any]]:
        return [
            {
                "search_loss": candidate["search_loss"],
                "search_score": candidate["search_score"],
                "qubits": (circuit := self._to_qiskit(candidate)).num_qubits,
                "gates": circuit.size(),
                "two_qubit_gates": circuit.num_nonlocal_gates(),
                "depth": circuit.depth(),
                "features": circuit.num_parameters,
            }
            for candidate in self.candidates
        ]

    def choose(self, index: int, n_jobs: int | None, device: Any) -> Self:
        return replace(self, chosen=index)

    def model(self, features: FeatureExtractor, classes: Any) -> ReadoutModel:
        chosen = self.candidates[self.chosen]
        evolved = chosen["circuit"]
        if self.fixed is None:
            encoding, circuit = Encoding(features, evolved.features), evolved.with_dense_features()
        else:
            encoding = Encoding(features, np.arange(self.fixed.inputs), self.fixed.scaling)
            first = lower(self._feature_map)
            circuit = Circuit.from_gates(evolved.num_qubits, [*first, *evolved], first.formulas)
        return ReadoutModel(
            encoding=encoding,
            circuit=circuit,
            quantum_circuit=self._to_qiskit(chosen),
            classes=classes,
            readout=chosen["readout"],
        )

    @cached_property
    def _feature_map(self) -> Any:
        return self.fixed and self.fixed.feature_map(self.own_map, self.width)

    def _to_qiskit(self, candidate: Candidate) -> QuantumCircuit:
        evolved = candidate["circuit"]
        circuit = replace(evolved, num_qubits=max(self.width, evolved.num_qubits)).to_qiskit()
        return circuit if self.fixed is None else self._feature_map.compose(circuit)
