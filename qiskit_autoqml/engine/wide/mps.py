"""Matrix product states of rows, within a stated error and within the memory.

A bond is compressed only as far as the norm of all that is dropped stays within the error. So each row's
bonds are as large as that takes, up to the chain's bound.
"""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from qiskit_autoqml.engine.wide.chain import Chain, idle_stage
from qiskit_autoqml.engine.wide.products import ELEMENT, LANES, empty_elements
from qiskit_autoqml.engine.wide.sweep import sweep
from qiskit_autoqml.support.memory import GIB, available_memory
from qiskit_autoqml.support.threads import map_threads, row_blocks

# A state that is off by e in norm moves a fidelity by at most 4 e, so this keeps one within 1e-8.
STATE_ERROR = 2.4e-9
# The projected kernel adds up many qubits' errors. This keeps it within 1e-8 up to gamma * qubits = 1e5.
_BLOCH_STATE_ERROR = 1e-11
# The last sweep sets the cost of every overlap, so it gets most of the error.
_LAST_SWEEP_SHARE = 0.8
# Up to this bound, rows that outgrow the memory do so within seconds, so it is worth trying them.
_BOND_WORTH_TRYING = 256
# Past that bound, weak couplings may still keep the bonds small. Finding out is quick within these limits.
_TRIAL_BOND, _TRIAL_OPEN_BITS = 64, 6
_MOST_PANELS, _BATCH_BYTES = 8, GIB // 16
REMEDY = "Use fewer layers, or couple only qubits that are near each other along a line."


class Batch(NamedTuple):
    """The states of ``rows`` rows. Panel ``p``, a register of rows, starts at element ``starts[p]``.

    ``phases`` has an element for each of the last layer's phases, panel after panel.
    """

    states: np.ndarray
    phases: np.ndarray
    starts: np.ndarray
    bonds: np.ndarray
    rows: int


class _Panel(NamedTuple):
    state: np.ndarray
    bonds: np.ndarray
    bloch_vectors: np.ndarray
    largest_working_bond: int


def least_bytes(chain: Chain) -> float:
    """The memory without which the chain is refused at once."""
    return _thread_bytes(chain, np.inf if chain.working_bonds.max() > _BOND_WORTH_TRYING else 1)


def is_worth_a_trial(chain: Chain) -> bool:
    """Whether to see how large the rows' bonds are before refusing a chain whose bound does not fit."""
    return _open_bits(chain) <= _TRIAL_OPEN_BITS and _thread_bytes(chain, _TRIAL_BOND) <= available_memory()


def _open_bits(chain: Chain) -> int:
    return max(int(stage.peaks.max()) for stage in chain.stages)


def _panel_bytes(chain: Chain, bonds: np.ndarray) -> float:
    return 8.0 * ELEMENT * float(2 * bonds[:-1] @ bonds[1:] + chain.last_layer.angles.shape[0])


def _batch_panels(chain: Chain) -> int:
    return int(np.clip(_BATCH_BYTES // _panel_bytes(chain, chain.bonds), 1, _MOST_PANELS))


def _thread_bytes(chain: Chain, bond: float) -> float:
    """The most that one thread holds if no bond is over ``bond``: a batch, its copy and the scratch."""
    panel = _panel_bytes(chain, np.minimum(chain.working_bonds, bond))
    tensor = min(chain.largest_tensor, 2.0 * bond**2 * np.exp2(_open_bits(chain)))
    environment = 2 * (chain.last_bonds * np.minimum(chain.bonds, bond) ** 2).max()
    return (2 * _batch_panels(chain) + 1) * panel + 8.0 * ELEMENT * (3 * tensor + (LANES + 2) * environment)


class Preparer:
    """Prepares a chain's states on as many ``threads`` as fit in half of the free memory.

    If the bound does not fit, the first rows of ``X`` show how much a thread needs.
    """

    def __init__(self, chain: Chain, X: np.ndarray, error: float, threads: int) -> None:
        self.chain, self.error, self.threads = chain, error, threads
        self.batch_rows = LANES * _batch_panels(chain)
        self.free_bytes, self.bond_limit = available_memory(), int(min(chain.working_bonds.max(), 2**30))
        if least_bytes(chain) > self.free_bytes:
            self.bond_limit = min(self.bond_limit, _TRIAL_BOND)
        if threads * self.thread_bytes > self.free_bytes / 2 and len(X):
            self.bond_limit = self._largest_bond(self.free_bytes)
            needed = _thread_bytes(chain, 1.5 * self.panel(X[:LANES]).largest_working_bond)
            self.threads = int(np.clip(self.free_bytes / 2 // needed, 1, threads))
            if self.threads > 1:
                self.bond_limit = self._largest_bond(self.free_bytes / 2 / self.threads)

    @property
    def thread_bytes(self) -> float:
        return _thread_bytes(self.chain, self.bond_limit)

    def _largest_bond(self, room: float) -> int:
        bonds = range(2, self.bond_limit + 1)
        return 1 + bisect_right(bonds, room, key=lambda bond: _thread_bytes(self.chain, bond))

    def panel(self, X: np.ndarray) -> _Panel:
        """The states of at most ``LANES`` rows."""
        sites = len(self.chain.order)
        columns = np.zeros((X.shape[1], 2, LANES))
        # Spare lanes repeat a row, so that they need no larger bonds.
        columns[:, 0] = X[np.arange(LANES) % len(X)].T
        zeros, bloch = np.zeros((sites, 2 * ELEMENT)), np.empty((sites, 4, LANES))
        zeros[:, :LANES] = 1
        state, bonds, largest = zeros.ravel(), np.ones(sites + 1, np.int64), 1
        stages = [part for stage in self.chain.stages for part in (stage, idle_stage(sites))]
        shares = [(1 - _LAST_SWEEP_SHARE) / (len(stages) - 1)] * (len(stages) - 1) + [_LAST_SWEEP_SHARE]
        for stage, share in zip(stages, shares, strict=True):
            error = share * self.error
            state, bonds = sweep(state, bonds, stage, columns.ravel(), error, self.bond_limit, bloch.ravel())
            largest = max(largest, bonds.max())
            if largest > self.bond_limit:
                raise MemoryError(
                    f"These rows' matrix product states of {sites} qubits need a bond dimension over "
                    f"{self.bond_limit}, and up to {self.chain.bond_dimension:.6g}. That takes up to "
                    f"{_thread_bytes(self.chain, np.inf) / GIB:.3g} GiB of memory a thread, and "
                    f"{self.free_bytes / GIB:.3g} GiB is available. {REMEDY}"
                )
        return _Panel(state, bonds, bloch[::-1, :3, : len(X)].transpose(2, 0, 1), largest)

    def batch(self, X: np.ndarray) -> Batch:
        panels = [self.panel(X[rows]) for rows in row_blocks(len(X), LANES)]
        starts = np.cumsum([0, *(len(panel.state) // ELEMENT for panel in panels)])
        states = np.concatenate([panel.state for panel in panels], out=empty_elements(starts[-1]))
        values = self.chain.last_layer.phases(X[np.arange(len(panels) * LANES) % len(X)])
        parts = values.reshape(len(values), len(panels), LANES).swapaxes(0, 1)
        phases = empty_elements(len(panels) * len(values)).reshape(len(panels), len(values), 2, LANES)
        phases[:, :, 0], phases[:, :, 1] = parts.real, parts.imag
        return Batch(states, phases.ravel(), starts, np.array([panel.bonds for panel in panels]), len(X))


def trial_bonds(chain: Chain, X: np.ndarray, error: float) -> np.ndarray | None:
    """The bonds of the first rows, or ``None`` if they are not small or other rows' might not fit."""
    if not is_worth_a_trial(chain) or least_bytes(chain) > available_memory():
        return None
    preparer = Preparer(chain, X[:0], error, 1)
    # Between two sweeps a bond is several times what it ends as.
    preparer.bond_limit = min(preparer.bond_limit, 2 * _TRIAL_BOND)
    try:
        return preparer.panel(X[:LANES]).bonds
    except MemoryError:
        return None


def chain_bloch_vectors(chain: Chain, X: np.ndarray, threads: int) -> np.ndarray:
    """Each site's Bloch vector for each row: shape (rows, sites, 3)."""
    preparer, out = Preparer(chain, X, _BLOCH_STATE_ERROR, threads), np.empty((len(X), len(chain.order), 3))

    def fill(rows: slice) -> None:
        out[rows] = preparer.panel(X[rows]).bloch_vectors

    map_threads(fill, row_blocks(len(X), LANES), preparer.threads)
    return out
