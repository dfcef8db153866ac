"""Fixed rotations that turn given states into the basis in which their classes differ, and their tuning.

The logits are linear in the outcome probabilities. With enough rotations they are the expectation values of
any observables, which is all that a fidelity kernel can learn from the same states.
"""

from typing import Any, NamedTuple

import numpy as np

from qiskit_autoqml.engine.states import from_panels, to_panels
from qiskit_autoqml.engine.variational.descent import descend
from qiskit_autoqml.engine.variational.rotations import evolved, summed_angle_gradients
from qiskit_autoqml.eqc.calibration import cross_entropy
from qiskit_autoqml.eqc.folds import Dataset
from qiskit_autoqml.eqc.readout import marginal, register_outcomes, z_transform
from qiskit_autoqml.support.deadline import Deadline

# A step that gains less than this for each row counts as no progress.
_TOLERANCE = 1e-4


class ReadoutBasis(NamedTuple):
    """A row of ``gates`` is a rotation's kind, qubit, partner and angle.

    ``logits`` (outcomes, classes) belongs to the outcomes of the ``measured`` qubits, which ascend.
    """

    gates: np.ndarray
    measured: np.ndarray
    logits: np.ndarray


class BasisTuner:
    """Tunes bases on rows whose ``columns`` are state vectors."""

    def __init__(self, rows: Dataset) -> None:
        states, self.weights = rows.columns, rows.weights
        self.num_qubits, self.targets = states.shape[1].bit_length() - 1, np.ascontiguousarray(rows.targets.T)
        # The gates are the same for every row, so with many rows it is enough to rotate the basis states.
        self._amplitudes = states if len(states) > states.shape[1] else None
        self._start = states if self._amplitudes is None else np.eye(states.shape[1], dtype=complex)
        self._panels = _to_panels(self._start)

    def logits(self, basis: ReadoutBasis) -> np.ndarray:
        return marginal(self._forward(basis.gates)[2], basis.measured) @ basis.logits

    def loss(self, basis: ReadoutBasis) -> float:
        return cross_entropy(self.logits(basis).T, self.targets)[0]

    def gradients(self, basis: ReadoutBasis) -> tuple[float, np.ndarray, np.ndarray]:
        """The summed cross entropy, and its derivatives by the angles and by the logits."""
        panels, states, probabilities = self._forward(basis.gates)
        probabilities = marginal(probabilities, basis.measured)
        loss, errors = cross_entropy(basis.logits.T @ probabilities.T, self.targets)
        adjoints = states * (errors.T @ basis.logits[register_outcomes(self.num_qubits, *basis.measured)].T)
        if self._amplitudes is not None:
            adjoints = self._amplitudes.T.conj() @ adjoints
        return (
            loss,
            summed_angle_gradients(panels, _to_panels(adjoints), basis.gates),
            (errors @ probabilities).T,
        )

    def tuned(
        self, basis: ReadoutBasis, precision: float, evaluations: int, deadline: Deadline
    ) -> ReadoutBasis:
        """The basis after a few steps of L-BFGS. ``precision`` is the prior's on each Z string's weight."""
        count, precision = len(basis.gates), precision / len(basis.logits)
        # In this unit a step in the logits changes the loss about as much as one in the angles.
        unit = max(4.0, float(basis.logits.std())) * len(basis.logits) ** 0.5

        def unpacked(point: np.ndarray) -> ReadoutBasis:
            gates = np.column_stack([basis.gates[:, :-1], point[:count]])
            return ReadoutBasis(gates, basis.measured, unit * point[count:].reshape(basis.logits.shape))

        def loss_and_gradient(point: np.ndarray, gradient: np.ndarray) -> float:
            trial = unpacked(point)
            loss, gradient[:count], by_logit = self.gradients(trial)
            gradient[count:] = unit * (by_logit + precision * trial.logits).ravel()
            return loss + 0.5 * precision * float(np.vdot(trial.logits, trial.logits))

        point = np.concatenate([basis.gates[:, -1], basis.logits.ravel() / unit])
        evaluations = deadline.affordable(evaluations, lambda: loss_and_gradient(point, np.empty(len(point))))
        descend.py_func(loss_and_gradient, point, evaluations, _TOLERANCE * len(self.weights))
        return unpacked(point)

    def measuring(self, gates: np.ndarray, count: int) -> ReadoutBasis:
        """The untrained basis that measures the ``count`` qubits of the most telling Z strings."""
        qubits = np.arange(self.num_qubits)
        if count < self.num_qubits:
            values = z_transform(self._forward(gates)[2])
            values -= self.weights @ values / len(values)
            between = np.square(self.targets @ values).T @ (1 / self.targets.sum(axis=1))
            # The floor discounts differences that shot noise would hide.
            gains = between / (self.weights @ np.square(values) / len(values) + 0.01)
            # There are many more long strings, and some of them fit by chance.
            gains -= np.log(self.num_qubits) * np.bitwise_count(np.arange(len(gains)))
            taken = 0
            for string in np.argsort(-gains, kind="stable").tolist():
                taken |= string if (taken | string).bit_count() <= count else 0
            qubits = qubits[taken >> qubits & 1 == 1]
        return ReadoutBasis(gates, qubits, np.zeros((1 << len(qubits), len(self.targets))))

    def _forward(self, gates: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
        """The rotated panels, and each row's amplitudes and outcome probabilities."""
        panels = evolved(self._panels, gates)
        states = from_panels(panels)[: len(self._start)].view(complex)
        states = states if self._amplitudes is None else self._amplitudes @ states
        return panels, states, np.square(states.real) + np.square(states.imag)


def _to_panels(states: np.ndarray) -> np.ndarray:
    return to_panels(np.ascontiguousarray(states).view(np.float64))
