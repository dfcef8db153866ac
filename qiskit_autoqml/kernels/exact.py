"""A Qiskit Machine Learning kernel on the compiled engine."""

from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit_machine_learning.kernels import BaseKernel

from qiskit_autoqml.circuits.lowering import lower
from qiskit_autoqml.circuits.simplify import OVERLAP, kernel_code
from qiskit_autoqml.engine.paths import circuit_gram
from qiskit_autoqml.kernels.base import check_gamma, checked_pair
from qiskit_autoqml.support.devices import torch_device, uses_torch
from qiskit_autoqml.support.threads import thread_count


class ExactKernel(BaseKernel):
    """The exact kernel of any unitary circuit: a fast ``FidelityStatevectorKernel``.

    Cost follows the largest set of qubits that the circuit entangles, not its width.

    Parameters
    ----------
    feature_map : QuantumCircuit
        Column ``i`` of the data binds to ``feature_map.parameters[i]``. The kernel keeps a copy.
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
        kind: str = "fidelity",
        gamma: float = 1.0,
        n_jobs: int | None = None,
        device: Any = "cpu",
        enforce_psd: bool = True,
        cache_size: int | None = None,
        auto_clear_cache: bool = True,
    ) -> None:
        self._kernel_kind = kernel_code(kind)
        check_gamma(gamma)
        if uses_torch(device):
            torch_device(device)
        self._lowered = lower(feature_map, keep_phase=self._kernel_kind == OVERLAP)
        super().__init__(feature_map=feature_map.copy(), enforce_psd=enforce_psd)
        self._kind, self.gamma, self.n_jobs, self.device = kind, gamma, n_jobs, device

    @property
    def feature_map(self) -> QuantumCircuit:
        """A copy of the circuit, so that it cannot drift from what was compiled."""
        return self._feature_map.copy()

    @property
    def kind(self) -> str:
        return self._kind

    def evaluate(self, x_vec: Any, y_vec: Any = None) -> np.ndarray:
        """The kernel between each row of ``x_vec`` and each row of ``y_vec`` (default: ``x_vec``)."""
        X, Y = checked_pair(x_vec, y_vec, self.num_features)
        options = {"gamma": self.gamma, "threads": thread_count(self.n_jobs), "device": self.device}
        return circuit_gram(self._lowered, self._kernel_kind, X, Y, **options)

    def __repr__(self) -> str:
        return (
            f"ExactKernel({self._kind}, {self._feature_map.num_qubits} qubits, {self.num_features} features)"
        )
