"""A cluster laid out on a line: the order of its qubits, the work at each site, and the bond dimension.

A two-qubit rotation turns one of its qubits by plus or minus its angle, as the other's spin is up or
down along its axis. So a bond need only carry that spin, one bit. Until the carried qubit turns about
another axis its spin stays the same, and all its rotations share the bit. A commuting layer that
reaches ``d`` places therefore multiplies the bond dimension by ``2**d``, however many gates it has.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csgraph

from qiskit_autoqml.circuits.gates import NONE
from qiskit_autoqml.engine.wide.last_layer import LastLayer, plan_last_layer, split_last_layer
from qiskit_autoqml.engine.wide.rotations import Cluster, Rotation

# The steps at a site. OPEN adds a bit that takes both values, and CLOSE sums over one. PROJECT makes
# a bit the site's spin. ROTATE turns the site, backwards where the bit, if it has one, is set.
OPEN, CLOSE, PROJECT, ROTATE = range(4)
# Layers are applied together until they carry more bits than this; then the state is compressed.
_STAGE_BITS = 4
# A bond of more bits only has to be too large, not to overflow.
_MOST_BITS = 200
# A last layer's tables have a row for each value of the open spins.
_MOST_LAST_BITS = 14


class Stage(NamedTuple):
    """Site ``i`` runs the steps ``starts[i]:starts[i + 1]``, with at most ``peaks[i]`` bits open.

    A row of ``steps`` is the kind of step, its bit and its feature. A row of ``values`` is the scale, the
    offset and the axis. ``bits[i]`` are open on the bond to the left of site ``i``.
    """

    steps: np.ndarray
    values: np.ndarray
    starts: np.ndarray
    bits: np.ndarray
    peaks: np.ndarray


class Chain(NamedTuple):
    """``order`` is the qubit at each site, and ``bonds`` bounds each bond of the final state, for any row.

    ``working_bonds`` bounds them between sweeps too. For one row, a site's tensor has at most
    ``largest_tensor`` entries, and the stages take at most ``products`` complex multiplications.
    All that is without the ``last_layer``, which multiplies each bond by ``last_bonds``.
    """

    order: list[int]
    stages: list[Stage]
    last_layer: LastLayer
    last_bonds: np.ndarray
    bonds: np.ndarray
    working_bonds: np.ndarray
    largest_tensor: float
    products: float

    @property
    def bond_dimension(self) -> float:
        """The bound for the whole circuit."""
        return min(float((self.bonds * self.last_bonds).max()), 2.0 ** min(len(self.order) // 2, _MOST_BITS))


class _Couplings(NamedTuple):
    """The two-qubit rotations: their indices, both ends' places in the cluster, and both ends' spins."""

    indices: np.ndarray
    ends: np.ndarray
    spins: np.ndarray


class _Layout(NamedTuple):
    """Each qubit's site, and which end of each coupling is carried. ``work`` is a base 2 logarithm."""

    work: float
    sites: np.ndarray
    carried: np.ndarray
    last_bits: np.ndarray


def plan_chain(cluster: Cluster, for_overlaps: bool) -> Chain:
    """A chain ``for_overlaps`` leaves the last layer out of the states, if that is less work."""
    width, splits, plans = len(cluster.qubits), [(cluster, list[Rotation]())], []
    if for_overlaps and (split := split_last_layer(cluster))[1]:
        splits.append(split)
    for rest, last in splits:
        layers, couplings = _layers(rest)
        last_ends = np.searchsorted(cluster.qubits, [coupling.qubits for coupling in last]).reshape(-1, 2)
        plans.append((_best_layout(couplings, last_ends, width), rest, last, layers, couplings))
    (_, sites, carried, last_bits), cluster, last, layers, couplings = min(plans, key=lambda p: p[0].work)
    spins = couplings.spins[np.arange(len(carried)), carried]
    spans = sites[couplings.ends]

    def bits_of(first: int, last: int) -> np.ndarray:
        chosen = (first <= layers[couplings.indices]) & (layers[couplings.indices] <= last)
        return _open_bits(spins[chosen], spans[chosen], width)

    # One-qubit rotations after the last coupling have a layer of their own, but need no stage.
    firsts, deepest = [0], int(layers[couplings.indices].max(initial=0))
    for layer in range(1, deepest + 1):
        if bits_of(firsts[-1], layer).max() > _STAGE_BITS:
            firsts.append(layer)
    site_of = dict(zip(cluster.qubits, sites.tolist(), strict=True))
    carriers = dict(zip(couplings.indices.tolist(), zip(carried, spins.tolist(), strict=True), strict=True))
    work: list[list] = [[] for _ in firsts]
    for index, stage in enumerate(np.searchsorted(firsts, layers, side="right") - 1):
        work[stage].append((cluster.rotations[index], carriers.get(index)))
    stages = [_stage(rotations, site_of) for rotations in work]
    order = [cluster.qubits[place] for place in np.argsort(sites)]
    last_layer = plan_last_layer(last, site_of)
    return Chain(order, stages, last_layer, 2.0**last_bits, *_bounds(stages, bits_of(0, deepest)))


@cache
def idle_stage(width: int) -> Stage:
    """A stage with no gates, for a sweep that only compresses."""
    return _stage([], {site: site for site in range(width)})


def _layers(cluster: Cluster) -> tuple[np.ndarray, _Couplings]:
    """The earliest layer of commuting couplings that each rotation can join, and the couplings."""
    place = {qubit: index for index, qubit in enumerate(cluster.qubits)}
    width = len(place)
    axes: list = [None] * width
    spin, earliest, latest = [0] * width, [0] * width, [-1] * width
    layers, couplings = [], []
    for index, rotation in enumerate(cluster.rotations):
        ends = [place[qubit] for qubit in rotation.qubits]
        for end, axis in zip(ends, rotation.axes, strict=True):
            if axis != axes[end]:
                axes[end], spin[end], earliest[end] = axis, index * width + end, latest[end] + 1
        layers.append(max(earliest[end] for end in ends))
        if len(ends) == 2:
            couplings.append((index, *ends, *(spin[end] for end in ends)))
            for end in ends:
                latest[end] = max(latest[end], layers[-1])
    table = np.array(couplings, np.int64).reshape(-1, 5)
    return np.array(layers), _Couplings(table[:, 0], table[:, 1:3], table[:, 3:])


def _open_bits(spins: np.ndarray, spans: np.ndarray, width: int) -> np.ndarray:
    """How many distinct spins cross each of the ``width + 1`` bonds."""
    distinct, which = np.unique(spins, return_inverse=True)
    low, high = np.full(len(distinct), width), np.zeros(len(distinct), np.int64)
    np.minimum.at(low, which, spans.min(axis=1))
    np.maximum.at(high, which, spans.max(axis=1))
    return np.cumsum(np.bincount(low + 1, minlength=width + 1) - np.bincount(high + 1, minlength=width + 1))


def _best_layout(couplings: _Couplings, last_ends: np.ndarray, width: int) -> _Layout:
    """The layout of least work, given the places of both ends of each coupling in the last layer."""
    _, which, uses = np.unique(couplings.spins, return_inverse=True, return_counts=True)
    shared = uses[which.reshape(-1, 2)]
    layouts = []
    # A last layer always carries its left end, so the direction matters.
    for order, step in product(_orders(np.vstack([couplings.ends, last_ends]), width), (1, -1)):
        sites = np.argsort(order[::step])
        last_bits = _open_bits(sites[last_ends].min(axis=1), sites[last_ends], width)
        # Carry the right end, the left end, or the end whose spin more couplings share. The right end
        # comes first because the sweep then sees weak couplings as nearly of rank 1.
        for weight in ((1, 0), (-1, 0), (1, width)):
            carried = np.argmax(weight[0] * sites[couplings.ends] + weight[1] * shared, axis=1)
            bits = _open_bits(couplings.spins[np.arange(len(carried)), carried], sites[couplings.ends], width)
            work = np.logaddexp2.reduce(3.0 * bits + last_bits).round(9)
            layouts.append(
                _Layout(work if last_bits.max() <= _MOST_LAST_BITS else np.inf, sites, carried, last_bits)
            )
    return min(layouts, key=lambda layout: layout.work)


def _orders(ends: np.ndarray, width: int) -> Iterator[np.ndarray]:
    """Orders to try: as given, by breadth for strips, by depth for trees, and spectral for grids."""
    yield np.arange(width)
    if (np.abs(ends[:, 0] - ends[:, 1]) > 1).any():
        graph = np.zeros((width, width))
        graph[ends[:, 0], ends[:, 1]] = graph[ends[:, 1], ends[:, 0]] = 1
        by_breadth = csgraph.reverse_cuthill_mckee(csgraph.csgraph_from_dense(graph), symmetric_mode=True)
        yield by_breadth
        yield csgraph.depth_first_order(graph, by_breadth[0], return_predecessors=False)
        yield np.argsort(eigh(csgraph.laplacian(graph), subset_by_index=[1, 1])[1][:, 0])


def _stage(rotations: list[tuple[Rotation, tuple[int, int] | None]], site_of: dict[int, int]) -> Stage:
    """The steps for rotations, each with its carried end and that end's spin if it is a coupling."""
    by_site: list[list[tuple]] = [[] for _ in site_of]
    uses: Counter[int | None] = Counter()
    for rotation, carrier in rotations:
        end, spin = carrier or (1, None)
        if spin is not None and spin not in uses:
            by_site[site_of[rotation.qubits[end]]].append((PROJECT, spin, NONE, 0, 0, *rotation.axes[end]))
            uses[spin] += 1
        turned = site_of[rotation.qubits[1 - end]]
        by_site[turned].append((ROTATE, spin, *rotation[2:], *rotation.axes[1 - end]))
        uses[spin] += 1

    steps: list[tuple] = []
    register: list[int] = []
    starts, bits, peaks = [0], [0], []
    for site_steps in by_site:
        peak = len(register)
        for kind, spin, *values in site_steps:
            if spin is None:
                steps.append((kind, NONE, *values))
                continue
            if spin not in register:
                steps.append((OPEN, len(register), NONE, *[0] * 5))
                register.append(spin)
                peak = max(peak, len(register))
            steps.append((kind, register.index(spin), *values))
            uses[spin] -= 1
            if not uses[spin]:
                steps.append((CLOSE, register.index(spin), NONE, *[0] * 5))
                register.remove(spin)
        starts.append(len(steps))
        bits.append(len(register))
        peaks.append(peak)
    table = np.array(steps, np.float64).reshape(-1, 8)
    counts = (np.array(values, np.int64) for values in (starts, bits, peaks))
    return Stage(table[:, :3].astype(np.int64), table[:, 3:].copy(), *counts)


def _bounds(stages: list[Stage], all_bits: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, float]:
    """The last four fields of a :class:`Chain`."""
    places = np.arange(len(all_bits))

    def within_double(bits: np.ndarray) -> np.ndarray:
        """A bond is at most twice the one before it."""
        return np.minimum.accumulate(bits - places) + places

    def size(bits: np.ndarray) -> np.ndarray:
        return 2.0 ** np.minimum(bits, _MOST_BITS)

    bits = working = np.zeros_like(all_bits)
    products = largest = 0.0
    for stage in stages:
        swept = within_double(bits + stage.bits)
        tensors = 2 * size(swept[:-1]) * size(swept[1:])
        unfolded = 2 * size(swept[:-1]) * size(bits[1:] + stage.peaks)
        products += (unfolded * (2 * size(swept[1:]) + np.diff(stage.starts))).sum()
        products += 3 * (tensors * size(swept[:-1])).sum()
        working, largest = np.maximum(working, swept), max(largest, unfolded.max())
        bits = within_double(np.minimum(swept, all_bits)[::-1])[::-1]
    return size(bits), size(working), largest, products
