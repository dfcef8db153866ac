"""A fitted EQC: a circuit whose measurement outcomes are shared out among the classes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from qiskit_autoqml.circuits.circuit import FEATURE, OFFSET, SCALE, Circuit
from qiskit_autoqml.circuits.lowering import lower
from qiskit_autoqml.engine.dense_states import evolved_states
from qiskit_autoqml.engine.variational.simulators import simulator_for
from qiskit_autoqml.eqc.calibration import Calibration
from qiskit_autoqml.eqc.front import Candidate
from qiskit_autoqml.eqc.paper.encoding import FixedEncoding
from qiskit_autoqml.eqc.pricing import device_cost
from qiskit_autoqml.eqc.readout import marginal, observables
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.model.encoding import Encoding
from qiskit_autoqml.model.fitted import FittedModel

# A block of predictions holds at most this much.
_BLOCK_ROWS, _BLOCK_AMPLITUDES = 2048, 2**18


@dataclass(frozen=True, eq=False, kw_only=True)
class ReadoutModel(FittedModel):
    """``readout`` (see :mod:`readout`) shares the outcomes of the ``measured`` qubits out among the classes.

    ``quantum_circuit`` may have further qubits, which are idle. ``on_device`` is an ``OutcomeSampler``, or
    for quantum rows a ``RowSampler``.
    """

    classes: np.ndarray
    measured: np.ndarray
    readout: np.ndarray
    calibration: Calibration | None

    @cached_property
    def observables(self) -> list[SparsePauliOp]:
        return observables(self.readout, self.measured, self.quantum_circuit.num_qubits)

    @property
    def block_rows(self) -> int:
        amplitudes = 2 if self._is_layer else 1 << self.circuit.num_qubits
        return max(4, min(_BLOCK_ROWS, _BLOCK_AMPLITUDES // amplitudes))

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.classes[self.expectation_values(values).argmax(axis=1)]

    def outputs(self, values: np.ndarray) -> np.ndarray:
        expected = self.expectation_values(values)
        return expected if self.calibration is None else self.calibration.probabilities(expected)

    def expectation_values(self, values: np.ndarray) -> np.ndarray:
        outcomes = self._outcomes(values).reshape(len(values), -1)
        return (outcomes @ self.readout.reshape(-1, len(self.classes))).clip(0, 1)

    def on_backend(self, backend: Any, shots: int, **options: Any) -> Self:
        from qiskit_autoqml.hardware.outcomes import OutcomeSampler
        from qiskit_autoqml.hardware.row_circuits import RowSampler

        if options.pop("refit", False):
            raise ValueError("refit=True solves an SVM again, and EQC has none. Leave it out.")
        sampler: Any = RowSampler if self.takes_states else partial(OutcomeSampler, marginals=self._is_layer)
        circuit, qubits = self.circuit.over_columns(), self.measured.ravel().tolist()
        return replace(self, on_device=sampler(circuit, qubits, backend, shots=shots, **options))

    def estimate(self, values: np.ndarray) -> Any:
        return self.on_device.estimate(self.circuit.columns(values))

    def rewired(self, circuit: Circuit, translate: Callable[[np.ndarray], np.ndarray]) -> Self:
        return replace(self, circuit=circuit, quantum_circuit=circuit.to_qiskit(), on_device=None)

    def metadata(self) -> dict[str, Any]:
        terms = [[[label, weight.real] for label, weight in one.to_list()] for one in self.observables]
        calibration = self.calibration and self.calibration._asdict()
        return {"classes": list(map(str, self.classes)), "calibration": calibration, "observables": terms}

    @property
    def _is_layer(self) -> bool:
        return len(self.measured) > 1

    def _outcomes(self, values: np.ndarray) -> np.ndarray:
        """The probability of each register's outcomes, with the rows along the first axis."""
        if self.on_device is not None:
            return self.on_device.probabilities(self.circuit.columns(values))
        if self._is_layer:
            z = np.cos(values @ self._layer_weights + self.circuit.angles[:, OFFSET])
            return np.stack([1 + z, 1 - z], axis=2) / 2
        if self.takes_states:
            states = evolved_states(np.asarray(values), self.circuit)
            return marginal(np.square(states.real) + np.square(states.imag), self.measured[0])
        return marginal(simulator_for(self.device).outcomes(self._elementary, values), self.measured[0])

    @cached_property
    def _layer_weights(self) -> np.ndarray:
        """A layer's angles are linear, so one matrix product replaces its formulas."""
        columns = self.circuit.columns(np.eye(len(self.circuit.features)))
        return columns[:, self.circuit.gates[:, FEATURE]] * self.circuit.angles[:, SCALE]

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
                **({} if self.fixed else _costs(candidate)),
                "family": candidate["family"],
                "origin": candidate["origin"],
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
            measured=chosen["measured"],
            readout=chosen["readout"],
            calibration=Calibration(*chosen["calibration"]) if chosen["calibration"] else None,
        )

    def parts(self) -> tuple[QuantumCircuit, Circuit]:
        """The chosen circuit's fixed feature map, which may be empty, and its evolved gates."""
        evolved = self.candidates[self.chosen]["circuit"].with_dense_features()
        is_empty = self.fixed is None
        return QuantumCircuit(max(self.width, evolved.num_qubits)) if is_empty else self._feature_map, evolved

    @cached_property
    def _feature_map(self) -> Any:
        return self.fixed and self.fixed.feature_map(self.own_map, self.width)

    def _to_qiskit(self, candidate: Candidate) -> QuantumCircuit:
        evolved = candidate["circuit"].with_dense_features()
        circuit = replace(evolved, num_qubits=max(self.width, evolved.num_qubits)).to_qiskit()
        return circuit if self.fixed is None else self._feature_map.compose(circuit)


def _costs(candidate: Candidate) -> dict[str, int]:
    cx = candidate["circuit"].two_qubit_cost
    return {"cx": cx, "cost": device_cost(candidate["measured"].size, len(candidate["circuit"]), cx)}
