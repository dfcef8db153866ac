"""The engine's plan run through torch, for GPUs."""

from typing import Any

import numpy as np

from qiskit_autoqml.circuits.circuit import CX, FEATURE, KIND, NONE, OFFSET, PARTNER, QUBIT, SCALE
from qiskit_autoqml.circuits.simplify import OVERLAP, PROJECTED
from qiskit_autoqml.engine.gram import STATE_BYTES
from qiskit_autoqml.engine.plan import Plan
from qiskit_autoqml.support.devices import torch_device
from qiskit_autoqml.support.extras import import_extra
from qiskit_autoqml.support.memory import GIB, require_memory
from qiskit_autoqml.support.threads import row_blocks

# Both sides' states, and the temporaries of one gate.
_COPIES = 6
_MOST_ROWS = 8192


def torch_gram_matrix(
    plan: Plan, X: np.ndarray, Y: np.ndarray | None, *, gamma: float, device: Any
) -> np.ndarray:
    """What :func:`gram_matrix` returns, computed in double precision on a torch device."""
    torch, device = import_extra("torch", "torch"), torch_device(device)
    others = X if Y is None else Y
    require_memory(
        8.0 * len(X) * len(others), f"A {len(X)} x {len(others)} kernel matrix", "Pass fewer rows."
    )
    held = _rows_at_once(torch, plan, device)
    out = np.empty((len(X), len(others)))
    for rows in row_blocks(len(X), held):
        left = _embed(torch, plan, torch.tensor(X[rows], device=device))
        for columns in row_blocks(len(others), held):
            same = Y is None and rows == columns
            right = left if same else _embed(torch, plan, torch.tensor(others[columns], device=device))
            out[rows, columns] = _combine(torch, plan.code, gamma, left, right).cpu().numpy() if left else 1.0
    return out


def _rows_at_once(torch: Any, plan: Plan, device: Any) -> int:
    row_bytes = _COPIES * 16.0 * (1 + np.sum(2.0**plan.widths))
    what = f"One state of a circuit that entangles {plan.widths.max(initial=0)} qubits"
    if device.type != "cuda":
        require_memory(row_bytes, what, "Entangle fewer qubits with each other.")
        return int(np.clip(STATE_BYTES // row_bytes, 1, _MOST_ROWS))
    free = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
    if row_bytes > free:
        raise MemoryError(
            f"{what} needs {row_bytes / GIB:.4g} GiB, and the GPU has {free / GIB:.3g} GiB free."
        )
    return int(np.clip(free // 2 // row_bytes, 1, _MOST_ROWS))


def _rotation_matrices(torch: Any, plan: Plan, X: Any) -> Any:
    """Every gate's matrix for every row, (gates, rows, 2, 2), in a few launches. CX entries are unused."""
    gates, angles = (
        torch.tensor(plan.gates, device=X.device).long(),
        torch.tensor(plan.angles, device=X.device),
    )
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


def _halves(state: Any, qubit: int) -> tuple[Any, Any]:
    return state.view(len(state), -1, 2, 1 << qubit).unbind(2)


def _apply(torch: Any, state: Any, qubit: int, matrix: Any) -> Any:
    low, high = (half.unsqueeze(2) for half in _halves(state, qubit))
    columns = matrix[:, None, :, :, None]
    return torch.addcmul(columns[:, :, :, 0] * low, columns[:, :, :, 1], high).reshape(len(state), -1)


def _cluster_state(torch: Any, gates: list[list[int]], matrices: Any, width: int) -> Any:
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


def _embed(torch: Any, plan: Plan, X: Any) -> list[Any]:
    """Each cluster's states or, for the projected kernel, one matrix of all Bloch vectors."""
    if not len(plan.widths):
        return []
    matrices = _rotation_matrices(torch, plan, X)
    states = [
        _cluster_state(torch, plan.gates[start:stop].tolist(), matrices[start:stop], int(width))
        for start, stop, width in zip(plan.starts[:-1], plan.starts[1:], plan.widths, strict=True)
    ]
    if plan.code != PROJECTED:
        return states
    bloch = []
    for state, width in zip(states, plan.widths, strict=True):
        for qubit in range(width):
            low, high = _halves(state, qubit)
            coherence = 2 * (low.conj() * high).sum((1, 2))
            bloch += [coherence.real, coherence.imag, 2 * low.abs().square().sum((1, 2)) - 1]
    return [torch.stack(bloch, dim=1)]


def _combine(torch: Any, code: int, gamma: float, left: list[Any], right: list[Any]) -> Any:
    if code == PROJECTED:
        return torch.exp(-0.5 * gamma * torch.cdist(left[0], right[0]).square())
    overlap = left[0] @ right[0].mH
    for a, b in zip(left[1:], right[1:], strict=True):
        overlap *= a @ b.mH
    return overlap.real if code == OVERLAP else overlap.abs().square()
