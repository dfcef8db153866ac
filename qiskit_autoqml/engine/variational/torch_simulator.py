"""The variational routines run through torch, for GPUs."""

from typing import Any

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.engine.states import to_panels
from qiskit_autoqml.engine.torch_states import cluster_state, rotation_matrices
from qiskit_autoqml.engine.variational.descent import descend
from qiskit_autoqml.engine.variational.rotations import Objective, pauli_masks
from qiskit_autoqml.support.devices import torch_device
from qiskit_autoqml.support.extras import import_extra
from qiskit_autoqml.support.threads import row_blocks

torch = import_extra("torch", "torch")

# Autograd keeps the states after every gate, so rows go through in blocks of this many amplitudes.
_BLOCK_AMPLITUDES = 2**24


class TorchSimulator:
    """What :class:`CompiledSimulator` does, with states and tables as tensors of one row for each sample."""

    def __init__(self, device: Any) -> None:
        self.device = torch_device(device)
        self.paulis: dict[tuple[int, ...], tuple[Any, Any]] = {}

    def table(self, rows: np.ndarray) -> Any:
        return torch.tensor(rows, device=self.device)

    def basis(self, size: int) -> Any:
        return torch.eye(size, dtype=torch.complex128, device=self.device)

    def prepare(self, circuit: Circuit, X: np.ndarray) -> Any:
        circuit, X = circuit.elementary(), circuit.columns(X)
        matrices = rotation_matrices(torch, circuit, self.table(X if X.shape[1] else np.zeros((len(X), 1))))
        return cluster_state(torch, circuit.gates.tolist(), matrices, circuit.num_qubits)

    def outcomes(self, circuit: Circuit, X: np.ndarray) -> np.ndarray:
        return _outcome_probabilities(self.prepare(circuit, X)).cpu().numpy()

    def evolved(self, states: Any, gates: np.ndarray) -> Any:
        return self._evolved(states, gates[:, :-1].astype(int), self.table(gates[:, -1]))

    def cross_entropy(
        self, states: Any, gates: np.ndarray, bras: Any, readout: np.ndarray, targets: Any, smoothing: float
    ) -> tuple[float, float]:
        states = self.evolved(states, gates)
        probabilities = _outcome_probabilities(states @ bras.mH if len(bras) else states) @ self.table(
            readout
        )
        correct = targets.gather(1, probabilities.argmax(1, keepdim=True)).sum()
        return float(-(targets * (probabilities + smoothing).log()).sum()), float(correct)

    def loss_and_gradient(self, objective: Objective, point: np.ndarray, gradient: np.ndarray) -> float:
        size = 1 << objective.num_qubits
        terms = len(objective.term_rotations)
        rotations = len(objective.wiring)
        places = self.table(objective.term_rotations), self.table(objective.term_columns)
        leaf = self.table(point).requires_grad_()
        losses, probabilities, angle_gradients = [], [], []
        with torch.enable_grad():
            for block in row_blocks(len(objective.columns), max(1, _BLOCK_AMPLITUDES // (size * rotations))):
                weights = leaf.new_zeros(rotations, objective.columns.shape[1]).index_put(
                    places, leaf[:terms]
                )
                angles = weights @ objective.columns[block].T
                angles.retain_grad()
                zeros = torch.zeros((angles.shape[1], size), dtype=torch.complex128, device=self.device)
                zeros[:, 0] = 1
                shares = leaf[terms:].view(size, -1).square()
                measured = _outcome_probabilities(self._evolved(zeros, objective.wiring, angles[..., None]))
                measured = measured @ (shares / shares.sum(1, keepdim=True))
                log_likelihoods = (objective.sharpness * (measured + objective.smoothing).log()).log_softmax(
                    1
                )
                loss = -(objective.targets[block] * log_likelihoods).sum()
                loss.backward()
                losses.append(loss.item())
                probabilities.append(measured.detach())
                angle_gradients.append(angles.grad.T)
        objective.probabilities[...] = to_panels(torch.cat(probabilities).cpu().numpy())
        objective.angle_gradients[...] = to_panels(torch.cat(angle_gradients).cpu().numpy())
        gradient[:] = leaf.grad.cpu().numpy()
        gradient[:terms] += objective.precision * point[:terms]
        return sum(losses) + 0.5 * float(objective.precision @ np.square(point[:terms]))

    def descend(self, objective: Objective, point: np.ndarray, evaluations: int, tolerance: float) -> float:
        return descend.py_func(
            lambda *at: self.loss_and_gradient(objective, *at), point, evaluations, tolerance
        )

    def _evolved(self, states: Any, wiring: np.ndarray, angles: Any) -> Any:
        """``angles`` has one value for each rotation, or one column of them."""
        for gate, cos, sin in zip(wiring.tolist(), (angles / 2).cos(), (angles / 2).sin(), strict=True):
            source, phase = self._pauli(states.shape[1], *gate)
            states = cos * states + sin * phase * states[:, source]
        return states

    def _pauli(self, size: int, kind: int, qubit: int, partner: int) -> tuple[Any, Any]:
        """``-i P`` as a permutation of the amplitudes and a phase for each."""
        key = (size, kind, qubit, partner)
        if key not in self.paulis:
            x, z = map(int, pauli_masks.py_func(kind, qubit, partner))
            source = np.arange(size) ^ x
            phase = -1j * 1j ** (x & z).bit_count() * (1.0 - 2.0 * (np.bitwise_count(source & z) & 1))
            self.paulis[key] = self.table(source), self.table(phase)
        return self.paulis[key]


def _outcome_probabilities(states: Any) -> Any:
    return states.real.square() + states.imag.square()
