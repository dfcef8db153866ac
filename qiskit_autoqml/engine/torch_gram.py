"""The engine's plan run through torch, for GPUs."""

from typing import Any

import numpy as np

from qiskit_autoqml.circuits.simplify import OVERLAP, PROJECTED
from qiskit_autoqml.engine.gram import STATE_BYTES
from qiskit_autoqml.engine.plan import Plan
from qiskit_autoqml.engine.torch_states import cluster_state, halves, rotation_matrices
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
            out[rows, columns] = (
                _combine(torch, plan.kernel_kind, gamma, left, right).cpu().numpy() if left else 1.0
            )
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


def _embed(torch: Any, plan: Plan, X: Any) -> list[Any]:
    """Each cluster's states or, for the projected kernel, one matrix of all Bloch vectors."""
    if not len(plan.widths):
        return []
    matrices = rotation_matrices(torch, plan, X)
    states = [
        cluster_state(torch, plan.gates[start:stop].tolist(), matrices[start:stop], int(width))
        for start, stop, width in zip(plan.starts[:-1], plan.starts[1:], plan.widths, strict=True)
    ]
    if plan.kernel_kind != PROJECTED:
        return states
    bloch = []
    for state, width in zip(states, plan.widths, strict=True):
        for qubit in range(width):
            low, high = halves(state, qubit)
            coherence = 2 * (low.conj() * high).sum((1, 2))
            bloch += [coherence.real, coherence.imag, 2 * low.abs().square().sum((1, 2)) - 1]
    return [torch.stack(bloch, dim=1)]


def _combine(torch: Any, kernel_kind: int, gamma: float, left: list[Any], right: list[Any]) -> Any:
    if kernel_kind == PROJECTED:
        return torch.exp(-0.5 * gamma * torch.cdist(left[0], right[0]).square())
    overlap = left[0] @ right[0].mH
    for a, b in zip(left[1:], right[1:], strict=True):
        overlap *= a @ b.mH
    return overlap.real if kernel_kind == OVERLAP else overlap.abs().square()
