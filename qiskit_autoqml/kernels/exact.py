"""A Qiskit Machine Learning kernel on the compiled engine."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from qiskit.circuit import Parameter, QuantumCircuit

from qiskit_autoqml.circuits.lowering import lower
from qiskit_autoqml.circuits.simplify import FIDELITY, OVERLAP, PROJECTED, kernel_index
from qiskit_autoqml.engine.bloch import projected_gram
from qiskit_autoqml.engine.dense_states import bloch_vectors_of
from qiskit_autoqml.engine.paths import bloch_vectors, circuit_gram
from qiskit_autoqml.engine.prepared import PreparedRows
from qiskit_autoqml.kernels.amplitudes import AmplitudeMap, loads_amplitudes
from qiskit_autoqml.kernels.base import CircuitKernel, check_gamma, checked_pair
from qiskit_autoqml.support.devices import torch_device, uses_torch
from qiskit_autoqml.support.memory import require_memory
from qiskit_autoqml.support.threads import thread_count


class ExactKernel(CircuitKernel):
    """The exact kernel of any unitary circuit: a fast ``TrainableFidelityStatevectorKernel``.

    Cost follows the circuit's entanglement, not its width. Values are within 1e-8, and a circuit that
    would not fit in memory raises ``MemoryError``.

    Parameters
    ----------
    feature_map : QuantumCircuit
        Column ``i`` of the data binds to ``feature_map.parameters[i]``. The kernel keeps a copy.
        It may start with ``raw_feature_vector``, whose columns may be complex.
    training_parameters : sequence of Parameter, optional
        Parameters that ``QuantumKernelTrainer`` or ``assign_training_parameters`` sets. The data's
        columns bind in order to the others.
    kind : {"fidelity", "overlap", "projected"}
        ``|<a|b>|^2``; ``Re <a|b>``, which depends on the global phase; or
        ``exp(-gamma * sum_q ||rho_q(a) - rho_q(b)||_F^2)`` over the one-qubit reduced states.
    gamma : float
        The projected kernel's rate.
    n_jobs : int, optional
        Threads. The default is every core. The values do not depend on it.
    device : str
        ``"cpu"`` for the compiled engine, or ``"cuda"`` for a GPU through torch.
    enforce_psd, cache_size, auto_clear_cache
        Accepted as by ``FidelityStatevectorKernel``. An exact matrix needs no projection and no cache.

    Examples
    --------
    >>> from qiskit.circuit.library import zz_feature_map
    >>> ExactKernel(feature_map=zz_feature_map(2)).evaluate([[0.1, 0.2], [0.3, 0.2]]).shape
    (2, 2)
    """

    def __init__(
        self,
        *,
        feature_map: QuantumCircuit,
        training_parameters: Sequence[Parameter] | None = None,
        kind: str = "fidelity",
        gamma: float = 1.0,
        n_jobs: int | None = None,
        device: Any = "cpu",
        enforce_psd: bool = True,
        cache_size: int | None = None,
        auto_clear_cache: bool = True,
    ) -> None:
        self._kernel_kind = kernel_index(kind)
        check_gamma(gamma)
        if uses_torch(device):
            torch_device(device)
        form = AmplitudeMap if loads_amplitudes(feature_map) else lower
        self._lowered = form(feature_map, keep_phase=self._kernel_kind == OVERLAP)
        super().__init__(feature_map, training_parameters, enforce_psd)
        self._kind, self.gamma, self.n_jobs, self.device = kind, gamma, n_jobs, device

    @property
    def kind(self) -> str:
        return self._kind

    def evaluate(self, x_vec: Any, y_vec: Any = None) -> np.ndarray:
        """The kernel between each row of ``x_vec`` and each row of ``y_vec`` (default: ``x_vec``)."""
        (X, Y), threads = self._sides(x_vec, y_vec), thread_count(self.n_jobs)
        if not isinstance(self._lowered, AmplitudeMap):
            return circuit_gram(
                self._lowered, self._kernel_kind, X, Y, gamma=self.gamma, threads=threads, device=self.device
            )
        shape = len(X), len(X if Y is None else Y)
        require_memory(32.0 * shape[0] * shape[1], f"A {shape[0]} x {shape[1]} kernel", "Pass fewer rows.")
        if self._kernel_kind == PROJECTED:
            right = None if Y is None else self.bloch_vectors(y_vec)
            return projected_gram(self.bloch_vectors(x_vec), right, self.gamma, threads)
        left = self._lowered.states(X)
        overlaps = left.conj() @ (left if Y is None else self._lowered.states(Y)).T
        return np.abs(overlaps) ** 2 if self._kernel_kind == FIDELITY else overlaps.real.copy()

    def against(self, y_vec: Any) -> Callable[[Any], np.ndarray]:
        """``evaluate`` with this ``y_vec``. For a narrow circuit, its states are prepared only once."""
        if not (isinstance(self._lowered, AmplitudeMap) or self._trained_columns or uses_torch(self.device)):
            Y = self._sides(y_vec, None)[0]
            if prepared := PreparedRows.of(self._lowered, self._kernel_kind, Y):
                return partial(self._evaluate_against, prepared)
        return partial(self.evaluate, y_vec=y_vec)

    def _evaluate_against(self, prepared: PreparedRows, x_vec: Any) -> np.ndarray:
        return prepared.gram(self._sides(x_vec, None)[0], self.gamma, thread_count(self.n_jobs))

    def bloch_vectors(self, x_vec: Any) -> np.ndarray:
        """The expectations of X, Y and Z on each qubit for each row: shape (rows, qubits, 3)."""
        X, qubits = self._sides(x_vec, None)[0], self._feature_map.num_qubits
        if isinstance(self._lowered, AmplitudeMap):
            return bloch_vectors_of(self._lowered.states(X), range(qubits))
        return bloch_vectors(self._lowered, X, threads=thread_count(self.n_jobs))[:, :qubits]

    def _sides(self, x_vec: Any, y_vec: Any) -> tuple[np.ndarray, np.ndarray | None]:
        is_raw = isinstance(self._lowered, AmplitudeMap)
        X, Y = checked_pair(x_vec, y_vec, self.num_features, allow_complex=is_raw)
        return self._all_parameters(X), None if Y is None else self._all_parameters(Y)

    def __repr__(self) -> str:
        return (
            f"ExactKernel({self._kind}, {self._feature_map.num_qubits} qubits, {self.num_features} features)"
        )
