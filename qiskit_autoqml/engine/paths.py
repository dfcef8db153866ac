"""The engine's entry points: any circuit's Gram matrix and Bloch vectors, by the cheapest paths."""

from functools import lru_cache
from typing import Any

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.circuits.gates import NONE
from qiskit_autoqml.circuits.simplify import FIDELITY, OVERLAP, PROJECTED
from qiskit_autoqml.engine.bloch import projected_gram, state_bloch_vectors
from qiskit_autoqml.engine.gram import gram_matrix
from qiskit_autoqml.engine.plan import Plan, plan_circuit
from qiskit_autoqml.engine.states import statevectors
from qiskit_autoqml.engine.torch_gram import torch_gram_matrix
from qiskit_autoqml.engine.wide.choice import NARROW, Part, Path
from qiskit_autoqml.engine.wide.mps import STATE_ERROR, chain_bloch_vectors
from qiskit_autoqml.engine.wide.overlaps import multiply_by_overlaps
from qiskit_autoqml.engine.wide.rotations import circuit_of, clusters_of, light_cone, rotations_of
from qiskit_autoqml.support.devices import uses_torch
from qiskit_autoqml.support.memory import require_memory

# Nanoseconds that each qubit adds to an entry, whatever the path.
_ENTRY_QUBIT_TIME = 0.2


def circuit_gram(
    circuit: Circuit,
    kernel_kind: int,
    X: np.ndarray,
    Y: np.ndarray | None = None,
    *,
    gamma: float = 1.0,
    threads: int = 1,
    device: Any = "cpu",
) -> np.ndarray:
    """The kernel between the rows of ``X`` and of ``Y``, or of ``X`` again, exact to 1e-8.

    The rows hold features; the circuit's formulas are evaluated here. ``device`` runs the state vectors
    of overlaps. A circuit that fits no path raises ``MemoryError``.
    """
    X, Y = circuit.columns(X), None if Y is None else circuit.columns(Y)

    def by_state_vectors(plan: Plan) -> np.ndarray:
        if uses_torch(device):
            return torch_gram_matrix(plan, X, Y, gamma=gamma, device=device)
        return gram_matrix(plan, X, Y, gamma=gamma, threads=threads)

    plan = plan_circuit(circuit, kernel_kind)
    if plan.widths.max(initial=0) <= NARROW:
        return by_state_vectors(plan)
    shape = len(X), len(X if Y is None else Y)
    paths = choose_paths(circuit, kernel_kind, len(X), None if Y is None else len(Y), threads)
    dense = [part for part, path in paths.items() if path == "state vector"]
    widest = max((len(part.cluster.qubits) for part in dense), default=0)
    if len(dense) == len(paths) and plan.widths.max() <= widest:
        return by_state_vectors(plan)

    entry_bytes = 32.0 if kernel_kind == OVERLAP else 8.0
    require_memory(
        entry_bytes * shape[0] * shape[1], f"A {shape[0]} x {shape[1]} kernel matrix", "Pass fewer rows."
    )
    if kernel_kind == PROJECTED:
        right = None if Y is None else _bloch_vectors(circuit, paths, Y, threads)
        return projected_gram(_bloch_vectors(circuit, paths, X, threads), right, gamma, threads)
    if kernel_kind == FIDELITY:
        rotations = [rotation for part in dense for rotation in part.cluster.rotations]
        out = by_state_vectors(plan_circuit(circuit_of(range(circuit.num_qubits), rotations), FIDELITY))
    else:
        # The real part of a product needs the imaginary parts of its factors.
        out = np.ones(shape, complex)
        for part in dense:
            states = statevectors(part.circuit, X)
            out *= states.conj() @ (states if Y is None else statevectors(part.circuit, Y)).T
    wide = [part for part, path in paths.items() if path == "MPS"]
    for part in wide:
        error = STATE_ERROR / len(wide)
        chain = part.overlap_chain(X, out.size / max(1, sum(shape)), error)
        multiply_by_overlaps(chain, X, Y, out, error, threads)
    return np.ascontiguousarray(out.real)


def bloch_vectors(circuit: Circuit, X: np.ndarray, *, threads: int = 1) -> np.ndarray:
    """The expectations of X, Y and Z on each qubit for each row of ``X``: shape (rows, qubits, 3)."""
    parts, last_turns = _parts(circuit, None)
    paths = {part: part.cheapest_path(len(X), None, threads) for part in parts}
    return np.einsum("qij,rqj->rqi", last_turns, _bloch_vectors(circuit, paths, circuit.columns(X), threads))


def choose_paths(
    circuit: Circuit, kernel_kind: int, rows: int, columns: int | None = None, threads: int = 1
) -> dict[Part, Path]:
    """The path of each cluster that a kernel matrix depends on. A symmetric one has no ``columns``."""
    work = _work(kernel_kind, rows, columns)
    return {part: part.cheapest_path(*work, threads) for part in _parts(circuit, kernel_kind)[0]}


def gram_seconds(circuit: Circuit, kernel_kind: int, rows: int, columns: int | None = None) -> float:
    """Roughly one core's time for :func:`circuit_gram`, from the circuit and the shape alone.

    Weak couplings make it faster than this. A circuit that fits no path raises ``MemoryError``.
    """
    work = _work(kernel_kind, rows, columns)
    states = sum(min(part.nanoseconds(*work, 1).values()) for part in _parts(circuit, kernel_kind)[0])
    return 1e-9 * (states + _ENTRY_QUBIT_TIME * circuit.num_qubits * rows * (columns or rows / 2))


def _work(kernel_kind: int, rows: int, columns: int | None) -> tuple[int, int | None]:
    """The states to prepare and the overlaps to take. The projected kernel takes none."""
    pairs = rows * rows // 2 if columns is None else rows * columns
    return rows + (columns or 0), None if kernel_kind == PROJECTED else pairs


# A fitted model asks about one circuit for every block of rows, and planning takes milliseconds.
@lru_cache(maxsize=8)
def _parts(circuit: Circuit, kernel_kind: int | None) -> tuple[list[Part], np.ndarray]:
    """The clusters that the kernel depends on or, for ``None``, all; and each qubit's last fixed turn."""
    rotations, last_turns = rotations_of(circuit)
    if for_overlaps := kernel_kind in (FIDELITY, OVERLAP):
        rotations = light_cone(rotations, None)
    clusters = [
        cluster
        for cluster in clusters_of(rotations)
        if kernel_kind is None or any(rotation.feature != NONE for rotation in cluster.rotations)
    ]
    return [Part(cluster, for_overlaps) for cluster in clusters], last_turns


def _bloch_vectors(circuit: Circuit, paths: dict[Part, Path], X: np.ndarray, threads: int) -> np.ndarray:
    """The Bloch vectors before each qubit's last fixed turn, which changes no distance."""
    out = np.zeros((len(X), circuit.num_qubits, 3))
    out[:, :, 2] = 1
    # Each circuit for the state vector path, and the qubits that its first qubits stand for.
    small: list[tuple[Circuit, list[int]]] = []
    for part, path in paths.items():
        if path == "MPS":
            out[:, part.chain.order] = chain_bloch_vectors(part.chain, X, threads)
        elif path == "light cones":
            small += zip(part.cone_circuits, ([qubit] for qubit in part.cluster.qubits), strict=True)
        else:
            small.append((part.circuit, part.cluster.qubits))
    if small:
        circuits, qubits = zip(*small, strict=True)
        out[:, np.concatenate(qubits)] = state_bloch_vectors(circuits, list(map(len, qubits)), X, threads)
    return out
