"""A circuit's last commuting couplings, which an overlap can take as phases, outside the states' bonds.

Along their own axes these couplings are diagonal, and those of two rows merge into one layer. If ``k``
spins are open across a bond, the overlap then keeps ``2**k`` small environments. Inside the states, the
layer would make one environment ``4**k`` times as large, and ``8**k`` times as slow.
"""

from functools import cache
from math import atan2, hypot
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from qiskit_autoqml.circuits.gates import NONE
from qiskit_autoqml.engine.wide.rotations import Axis, Cluster, Rotation


class Merges(NamedTuple):
    """How each site merges the environments that reach it, one for each value of the open spins.

    A row of ``sizes`` is how many environments the site keeps, how many it merges into each, and how many
    phases it has. ``moves`` has a row for each environment that is merged: its index and its phase's.
    """

    sizes: np.ndarray
    moves: np.ndarray


class LastLayer(NamedTuple):
    """``angles[i]`` has each feature's coefficient in phase ``i``, for the site's spin up."""

    merges: Merges
    angles: csr_array

    def phases(self, X: np.ndarray) -> np.ndarray:
        """Every site's phases for each row, (phases, rows)."""
        return np.exp(-0.5j * (self.angles @ X[:, : self.angles.shape[1]].T))


def split_last_layer(cluster: Cluster) -> tuple[Cluster, list[Rotation]]:
    """The cluster without its last couplings, with their axes turned onto Z at the end; and those."""
    # The axis of the later rotations on each qubit, or None if they have several.
    later: dict[int, Axis | None] = {}
    rest: list[Rotation] = []
    last: list[Rotation] = []
    for rotation in reversed(cluster.rotations):
        for qubit, axis in zip(rotation.qubits, rotation.axes, strict=True):
            later[qubit] = axis if later.get(qubit, axis) == axis else None
        is_last = len(rotation.qubits) == 2 and all(later[qubit] for qubit in rotation.qubits)
        (last if is_last else rest).append(rotation)
    axes = {qubit: axis for one in last for qubit, axis in zip(one.qubits, one.axes, strict=True)}
    turns = [
        Rotation((qubit,), ((y / hypot(x, y), -x / hypot(x, y), 0.0),), offset=atan2(hypot(x, y), z))
        for qubit, (x, y, z) in axes.items()
        if x or y
    ]
    return Cluster(cluster.qubits, rest[::-1] + turns), last


def plan_last_layer(couplings: list[Rotation], site_of: dict[int, int]) -> LastLayer:
    """The plan for couplings along Z. Their fixed angles cancel between the two rows."""
    ending: list[list[tuple[int, Rotation]]] = [[] for _ in site_of]
    last_partner = list(range(len(site_of)))
    for coupling in couplings:
        first, second = sorted(site_of[qubit] for qubit in coupling.qubits)
        if coupling.feature != NONE:
            ending[second].append((first, coupling))
            last_partner[first] = max(last_partner[first], second)

    register: list[int] = []
    sizes, moves, entries, phases = [], [], [], 0
    for site, arrivals in enumerate(ending):
        partners = sorted({first for first, _ in arrivals})
        kept = [spin for spin in register if last_partner[spin] > site]
        moves.append(_moves(len(register), *(tuple(map(register.index, part)) for part in (kept, partners))))
        sizes.append((1 << len(kept), 1 << len(register) - len(kept), 1 << len(partners)))
        entries += [
            (phases, 1 << len(partners), partners.index(first), coupling.feature, coupling.scale)
            for first, coupling in arrivals
        ]
        register, phases = [*kept, site], phases + (1 << len(partners))
    return LastLayer(Merges(np.array(sizes, np.int64), np.concatenate(moves)), _angles(entries, phases))


def _angles(entries: list[tuple], phases: int) -> csr_array:
    """An entry is a coupling's first phase, phase count, partner's bit, feature and scale."""
    table = np.array(entries).reshape(-1, 5)
    (starts, counts, bits, features), scales = table[:, :4].astype(np.int64).T, table[:, 4]
    which = np.repeat(np.arange(len(table)), counts)
    spins = np.arange(len(which)) - (np.cumsum(counts) - counts)[which]
    values = scales[which] * (1 - 2 * (spins >> bits[which] & 1))
    places = starts[which] + spins, features[which]
    return csr_array((values, places), shape=(phases, features.max(initial=0) + 1))


@cache
def _moves(bits: int, kept: tuple[int, ...], partners: tuple[int, ...]) -> np.ndarray:
    """A site's rows of ``Merges.moves``, in the order of the environments that they go into."""
    sources = np.arange(1 << bits)
    targets, phases = (
        sum(((sources >> bit & 1) << place for place, bit in enumerate(chosen)), 0 * sources)
        for chosen in (kept, partners)
    )
    return np.column_stack([sources, phases])[np.argsort(targets, kind="stable")]
