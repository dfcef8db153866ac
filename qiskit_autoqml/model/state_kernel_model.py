"""A fitted kernel model of quantum rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from qiskit_autoqml.kernels.states import StateKernel
from qiskit_autoqml.model.kernel_model import KernelModel


@dataclass(frozen=True, eq=False, kw_only=True)
class StateKernelModel(KernelModel):
    """``circuit`` follows each row's state, and the projected kernel then compares its ``qubits``."""

    qubits: list[int]

    @cached_property
    def exact_kernel(self) -> Any:
        return StateKernel(self.quantum_circuit, self.kernel_kind, self.qubits, self.gamma)

    def on_backend(self, backend: Any, shots: int, **options: Any) -> Self:
        from qiskit_autoqml.kernels.backend_states import BackendStateKernel

        settings = self.quantum_circuit, self.kernel_kind, self.qubits, self.gamma
        options = {"known_rows": self.svm.rows, **options}
        kernel = BackendStateKernel(*settings, backend, shots=shots, **options)
        return replace(self, on_device=kernel, refit=None)

    def metadata(self) -> dict[str, Any]:
        return super().metadata() | ({"qubits": self.qubits} if self.kernel_kind == "projected" else {})
