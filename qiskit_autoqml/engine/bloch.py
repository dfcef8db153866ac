"""Bloch vectors from state vectors, and the projected kernel from Bloch vectors."""

from collections.abc import Sequence

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.circuits.simplify import PROJECTED
from qiskit_autoqml.engine.gram import embed_rows, fill_block
from qiskit_autoqml.engine.plan import Plan
from qiskit_autoqml.engine.states import from_panels, to_panels
from qiskit_autoqml.support.threads import row_blocks

_ROWS_AT_ONCE = 2048


def _side_by_side(circuits: Sequence[Circuit]) -> Plan:
    """The plan that has each circuit as a cluster, with all its gates."""
    widths = np.array([circuit.num_qubits for circuit in circuits], np.int64)
    return Plan(
        np.concatenate([circuit.gates for circuit in circuits]),
        np.concatenate([circuit.angles for circuit in circuits]),
        np.cumsum([0, *map(len, circuits)]),
        widths,
        np.cumsum([0, *3 * widths]),
        PROJECTED,
    )


def state_bloch_vectors(
    circuits: Sequence[Circuit], counts: Sequence[int], X: np.ndarray, threads: int
) -> np.ndarray:
    """The Bloch vectors of the first ``counts[i]`` qubits of each elementary circuit: (rows, qubits, 3)."""
    plan = _side_by_side(circuits)
    wanted = np.concatenate([at + np.arange(3 * n) for at, n in zip(plan.offsets[:-1], counts, strict=True)])
    out = np.empty((len(X), len(wanted)))
    for rows in row_blocks(len(X), _ROWS_AT_ONCE):
        out[rows] = from_panels(embed_rows(plan, X[rows], threads)[:, wanted])[: rows.stop - rows.start]
    return out.reshape(len(X), sum(counts), 3)


def projected_gram(left: np.ndarray, right: np.ndarray | None, gamma: float, threads: int) -> np.ndarray:
    """The projected kernel between Bloch vectors of shape (rows, qubits, 3). ``None`` repeats ``left``."""
    qubits = left.shape[1]
    panels = [to_panels(side.reshape(len(side), 3 * qubits)) for side in (left, right) if side is not None]
    out = np.empty((len(left), len(left if right is None else right)))
    if out.size:
        plan = _side_by_side([Circuit.from_gates(qubits, [])])
        fill_block(plan, float(gamma), panels[0], panels[-1], right is None, out, threads)
    return out
