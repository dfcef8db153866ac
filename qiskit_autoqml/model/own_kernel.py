"""A user's SVM over a kernel that we cannot simulate: a class of their own, or a precomputed matrix."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from types import ModuleType
from typing import Any, Self

import numpy as np
from qiskit.providers import BackendV2

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.circuits.simplify import KERNELS
from qiskit_autoqml.hardware.backend_kinds import is_local
from qiskit_autoqml.kernels.exact import ExactKernel
from qiskit_autoqml.model.encoding import Encoding
from qiskit_autoqml.model.kernel_model import KernelModel

# The support vectors on which a kernel is compared with ours.
_PROBED_ROWS = 20
# A kernel holds a fidelity, which holds a sampler, which holds a session, which holds a backend.
_NESTING = 4


class RowsAsGiven(Encoding):
    def __call__(self, X: Any) -> Any:
        return X


class Precomputed:
    """A row is its entries against all training rows, and then its own place among them."""

    @staticmethod
    def rows(K: Any, size: int) -> np.ndarray:
        K = np.asarray(K, float)
        if K.shape != (size, size) or np.abs(K - K.T).max() > 0.25 * np.ptp(K):
            raise ValueError(
                f"The SVM's kernel is 'precomputed', so X must be the symmetric {size} x {size} matrix of "
                f"its training rows. X has shape {K.shape}."
            )
        return np.column_stack([K, np.arange(size)])

    def evaluate(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, rows[:, -1].astype(int)]


@dataclass(frozen=True, eq=False, kw_only=True)
class OwnKernelModel(KernelModel):
    """Only ``own_kernel`` itself gives its values. Without a feature map, the circuit has no qubits."""

    own_kernel: Any

    @cached_property
    def may_bill(self) -> bool:
        return _holds_billed_backend(self.own_kernel, _NESTING)

    @cached_property
    def exact_kernel(self) -> Any:
        if self.may_bill:
            raise ValueError(
                f"Only the {self._name} itself gives its values, and it holds a backend that may bill. "
                "Evaluate it yourself, and pass the matrix with a QSVC(quantum_kernel='precomputed')."
            )
        return self.own_kernel

    @property
    def kernel(self) -> Any:
        if isinstance(self.own_kernel, Precomputed):
            raise ValueError("The SVM's kernel is 'precomputed', so it has no values for other rows.")
        return super().kernel

    def rewired(self, circuit: Circuit, translate: Callable[[np.ndarray], np.ndarray]) -> Self:
        raise ValueError(f"The {self._name} runs its own circuits, so their qubits cannot be probed.")

    def on_backend(self, backend: Any, shots: int, **options: Any) -> Any:
        """The model with whichever of our kernels gives the same values, since those can be measured."""
        rows = self.svm.rows[:_PROBED_ROWS]
        if self.quantum_circuit.num_qubits:
            own = self.exact_kernel.evaluate(rows)
            for kind in KERNELS:
                ours, gamma = ExactKernel(feature_map=self.quantum_circuit, kind=kind).evaluate(rows), 1.0
                if kind == "projected" and own.min() > 0 and ours.min() < 1:
                    gamma = float(np.log(own.min()) / np.log(ours.min()))
                if gamma > 0 and np.allclose(own, ours if gamma == 1 else ours**gamma, 1e-6, 1e-9):
                    parts: Any = {field.name: getattr(self, field.name) for field in fields(KernelModel)}
                    same = KernelModel(**parts | {"kernel_kind": kind, "gamma": gamma})
                    return same.on_backend(backend, shots, **options)
        raise ValueError(
            f"The {self._name} does not give the fidelity, overlap or projected kernel of a feature map, so "
            "the circuits that would measure it on a backend are unknown."
        )

    @property
    def _name(self) -> str:
        is_matrix = isinstance(self.own_kernel, Precomputed)
        return "'precomputed' matrix" if is_matrix else f"kernel {type(self.own_kernel).__name__}"


def _holds_billed_backend(thing: Any, depth: int) -> bool:
    if isinstance(thing, BackendV2):
        return not is_local(thing)
    if not depth or isinstance(thing, ModuleType | type):
        return False
    named = thing if isinstance(thing, dict) else getattr(thing, "__dict__", {})
    parts = thing if isinstance(thing, list | tuple) else named.values()
    return any(_holds_billed_backend(part, depth - 1) for part in parts)
