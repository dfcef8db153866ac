"""The variational routines behind one interface, compiled for the CPU or run through torch."""

from typing import Any

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.engine.states import statevectors, to_panels
from qiskit_autoqml.engine.variational import rotations
from qiskit_autoqml.engine.variational.descent import descend
from qiskit_autoqml.support.devices import uses_torch


class CompiledSimulator:
    """States and tables of rows are panels."""

    table = staticmethod(to_panels)
    evolved = staticmethod(rotations.evolved)
    cross_entropy = staticmethod(rotations.cross_entropy)
    loss_and_gradient = staticmethod(rotations.loss_and_gradient)
    descend = staticmethod(descend)

    def basis(self, size: int) -> np.ndarray:
        """The ``size`` basis states."""
        return to_panels(np.eye(size, dtype=np.complex128).view(np.float64))

    def prepare(self, circuit: Circuit, X: np.ndarray) -> np.ndarray:
        """The state that ``circuit`` makes of each row."""
        return to_panels(statevectors(circuit, X).view(np.float64))

    def outcomes(self, circuit: Circuit, X: np.ndarray) -> np.ndarray:
        """The probability of each outcome, (rows, 2**qubits)."""
        states = statevectors(circuit, X)
        return np.square(states.real) + np.square(states.imag)


def simulator_for(device: Any) -> Any:
    if not uses_torch(device):
        return CompiledSimulator()
    from qiskit_autoqml.engine.variational.torch_simulator import TorchSimulator

    return TorchSimulator(device)
