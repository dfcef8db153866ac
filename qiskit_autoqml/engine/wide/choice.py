"""Which path each cluster of a wide circuit takes: the fastest of those that fit in memory."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.engine.wide.chain import Chain, plan_chain
from qiskit_autoqml.engine.wide.mps import REMEDY, is_worth_a_trial, least_bytes, trial_bonds
from qiskit_autoqml.engine.wide.overlaps import overlap_products
from qiskit_autoqml.engine.wide.rotations import Cluster, Rotation, circuit_of, light_cone
from qiskit_autoqml.support.memory import GIB, available_memory

Path = Literal["state vector", "light cones", "MPS"]

# Up to this width a state vector is so fast that no other path would repay its planning and compiling.
NARROW = 12
# Nanoseconds on one core, fitted to timings of chains. Only their ratios matter.
_AMPLITUDE_STEP, _AMPLITUDE_PAIR, _ROTATION = 0.2, 0.15, 15.0
_MPS_SITE, _MPS_PRODUCT, _MPS_PAIR_PRODUCT = 400.0, 0.3, 0.14
# A wider state only has to be too large, not to overflow.
_MOST_QUBITS = 300
# Larger states take longer to prepare, which only this many overlaps a row repay.
_PAIRS_TO_REPAY = 200


@dataclass(eq=False)
class Part:
    """A cluster, and its plan for each path, made when first needed."""

    cluster: Cluster
    for_overlaps: bool

    @cached_property
    def circuit(self) -> Circuit:
        return circuit_of(*self.cluster)

    @cached_property
    def chain(self) -> Chain:
        return plan_chain(self.cluster, self.for_overlaps)

    @cached_property
    def _cones(self) -> list[Cluster]:
        """Each qubit's light cone, with that qubit first."""
        cones = []
        for qubit in self.cluster.qubits:
            rotations = light_cone(self.cluster.rotations, qubit)
            others = {other for rotation in rotations for other in rotation.qubits} - {qubit}
            cones.append(Cluster([qubit, *others], rotations))
        return cones

    @cached_property
    def cone_circuits(self) -> list[Circuit]:
        return [circuit_of(*cone) for cone in self._cones]

    def overlap_chain(self, X: np.ndarray, pairs_per_row: float, error: float) -> Chain:
        """The chain, or the one with its last layer inside the states, if these rows make that faster.

        Weak couplings that reach far add little to the states' bonds, and only the rows can show it.
        """
        if self.chain.last_bonds.max() <= 2 or pairs_per_row < _PAIRS_TO_REPAY:
            return self.chain

        def products(chain: Chain) -> float:
            bonds = trial_bonds(chain, X, error)
            return np.inf if bonds is None else overlap_products(chain, bonds)

        return min(self.chain, plan_chain(self.cluster, for_overlaps=False), key=products)

    def cheapest_path(self, rows: int, pairs: int | None, threads: int) -> Path:
        """The path for the overlaps of ``pairs`` pairs of ``rows`` rows or, if ``None``, Bloch vectors."""
        times = self.nanoseconds(rows, pairs, threads)
        return min(times, key=times.__getitem__)

    def nanoseconds(self, rows: int, pairs: int | None, threads: int) -> dict[Path, float]:
        """One core's time on each path that fits in memory. If none does, this raises ``MemoryError``."""
        width = len(self.cluster.qubits)
        state_time = rows * _state_time(*self.cluster) + (pairs or 0) * _AMPLITUDE_PAIR * _amplitudes(width)
        if width <= NARROW:
            return {"state vector": state_time}
        mps_row_time = _MPS_SITE * width * len(self.chain.stages) + _MPS_PRODUCT * self.chain.products
        # The time and the memory of each path.
        costs: dict[Path, tuple[float, float]] = {
            "state vector": (state_time, _state_bytes(width, threads)),
            "MPS": (
                rows * mps_row_time
                + (pairs or 0) * _MPS_PAIR_PRODUCT * overlap_products(self.chain, self.chain.bonds),
                least_bytes(self.chain),
            ),
        }
        if pairs is None:
            widest = max(len(cone.qubits) for cone in self._cones)
            cones_time = rows * sum(_state_time(*cone) for cone in self._cones)
            costs["light cones"] = cones_time, _state_bytes(widest, threads)
        available = available_memory()
        fitting = {path: time for path, (time, needed) in costs.items() if needed <= available}
        if not fitting and is_worth_a_trial(self.chain):
            return {"MPS": costs["MPS"][0]}
        if not fitting:
            cones = f" Its light cones reach {widest} qubits." if pairs is None else ""
            least = min(needed for _, needed in costs.values())
            raise MemoryError(
                f"A circuit that entangles {width} qubits, with a bond dimension of up to "
                f"{self.chain.bond_dimension:.6g}, needs {least / GIB:.4g} "
                f"GiB of memory, and {available / GIB:.3g} GiB is available.{cones} {REMEDY}"
            )
        return fitting


def _amplitudes(width: int) -> float:
    return np.exp2(min(width, _MOST_QUBITS))


def _state_time(qubits: list[int], rotations: list[Rotation]) -> float:
    """Each rotation takes about one pass over the state, and so does reading each qubit."""
    return (len(rotations) + len(qubits)) * (_ROTATION + _AMPLITUDE_STEP * _amplitudes(len(qubits)))


def _state_bytes(width: int, threads: int) -> float:
    """A register of four rows for each side and each thread."""
    return 64 * (2 + threads) * _amplitudes(width)
