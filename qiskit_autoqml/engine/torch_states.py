"""State preparation through torch."""

from typing import Any

from qiskit_autoqml.circuits.circuit import FEATURE, KIND, OFFSET, PARTNER, QUBIT, SCALE, Circuit
from qiskit_autoqml.circuits.gates import CX, NONE
from qiskit_autoqml.engine.plan import Plan


def rotation_matrices(torch: Any, circuit: Circuit | Plan, X: Any) -> Any:
    """Every gate's matrix for every row, (gates, rows, 2, 2), in a few launches. CX entries are unused."""
    gates = torch.tensor(circuit.gates, device=X.device).long()
    angles = torch.tensor(circuit.angles, device=X.device)
    # A fixed gate has scale 0, so any column will do for it.
    values = X.T[gates[:, FEATURE].clamp(min=0)]
    half = 0.5 * (angles[:, SCALE, None] * values + angles[:, OFFSET, None])
    paulis = torch.tensor(
        [[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]], [[1, 0], [0, 1]]],
        dtype=torch.complex128,
        device=X.device,
    )
    half = half[..., None, None]
    return half.cos() * paulis[CX] - 1j * half.sin() * paulis[gates[:, KIND], None]


def halves(state: Any, qubit: int) -> tuple[Any, Any]:
    """The amplitudes at which the qubit is 0, and those at which it is 1."""
    return state.view(len(state), -1, 2, 1 << qubit).unbind(2)


def _apply(torch: Any, state: Any, qubit: int, matrix: Any) -> Any:
    low, high = (half.unsqueeze(2) for half in halves(state, qubit))
    columns = matrix[:, None, :, :, None]
    return torch.addcmul(columns[:, :, :, 0] * low, columns[:, :, :, 1], high).reshape(len(state), -1)


def cluster_state(torch: Any, gates: list[list[int]], matrices: Any, width: int) -> Any:
    """The state after RX, RY, RZ and CX gates on ``width`` qubits, (rows, 2**width)."""
    state = matrices.new_zeros((matrices.shape[1], 1 << width))
    state[:, 0] = 1
    index = torch.arange(1 << width, device=state.device)
    pending: dict[int, Any] = {}
    for gate, matrix in zip(gates, matrices, strict=True):
        qubit, target = gate[QUBIT], gate[PARTNER]
        if target == NONE:
            pending[qubit] = matrix @ pending[qubit] if qubit in pending else matrix
            continue
        for wire in (qubit, target):
            if wire in pending:
                state = _apply(torch, state, wire, pending.pop(wire))
        state = state.index_select(1, index ^ ((index >> qubit & 1) << target))
    for wire, matrix in pending.items():
        state = _apply(torch, state, wire, matrix)
    return state
