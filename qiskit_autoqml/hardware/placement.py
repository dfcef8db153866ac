"""Disjoint sites for copies of a circuit on a device's graph: of its own shape, or just connected."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import rustworkx
from scipy.optimize import LinearConstraint, milp

Pair = tuple[int, int]
Site = tuple[int, ...]
Neighbours = dict[int, set[int]]
# For each qubit and coupler, the logarithm of the factor by which it raises the variance of a result.
Noise = tuple[tuple[Site, float], ...]
_PACKING_TRIES = 8
# Backtracking from one starting qubit gives up after this many steps for each qubit of the circuit.
_STEPS_PER_QUBIT = 10
# Up to this size, all sites can be listed, and a few SWAPs cost less than leaving qubits idle.
_SMALL_SITE = 6
# Backtracking finds shorter chains wherever they fit, but may miss these.
_LONG_CHAIN = 40
_MOST_CUTS = 100
# A site with over this many times the usual variance adds more error than it saves device time.
_NOISIEST_SITE = 3


class Graph(NamedTuple):
    """Qubits, and the pairs ``(low, high)`` of them that are coupled."""

    qubits: frozenset[int]
    pairs: frozenset[Pair]

    def neighbours(self) -> Neighbours:
        neighbours: Neighbours = {qubit: set() for qubit in sorted(self.qubits)}
        for a, b in self.pairs:
            neighbours[a].add(b)
            neighbours[b].add(a)
        return neighbours

    def without(self, sites: tuple[Site, ...]) -> "Graph":
        left = self.qubits.difference(*sites)
        return Graph(left, frozenset(pair for pair in self.pairs if left.issuperset(pair)))


@lru_cache(maxsize=256)
def disjoint_sites(graphs: tuple[Graph, ...], shape: Graph, noise: Noise = ()) -> tuple[Site, ...]:
    """Many disjoint sites for a circuit of this ``shape``, on the first of the device's graphs that has any.

    Where the shape fits, ``site[i]`` is the place of its qubit ``i``, and no SWAP is needed.
    """
    size = len(shape.qubits)
    is_chain = len(shape.pairs) < size and all(len(near) <= 2 for near in shape.neighbours().values())
    for level, graph in enumerate(graphs):
        sites = _shaped_sites(graph, shape)
        if not sites and is_chain and size >= _LONG_CHAIN and (path := _path_of(graph, size)):
            place = dict(zip(_depth_first(shape.neighbours()), path, strict=False))
            return (tuple(place[qubit] for qubit in range(size)),)
        if not sites:
            continue
        if not is_chain:
            return sites + _connected_sites(graph.without(sites), size) if size <= _SMALL_SITE else sites
        # Fewer tiles than SWAPs would allow cost more device time, so make up the number on worse qubits.
        wanted = len(_connected_sites(graph, size))
        if size <= _SMALL_SITE and len(shape.pairs) == size - 1 and len(sites) < wanted:
            return _quietest_sites(graphs[-1], shape, dict(noise), sites, wanted)
        if len(sites) >= 0.9 * wanted:
            return sites
        return max(sites, _shaped_sites(graphs[min(level + 1, len(graphs) - 1)], shape), key=len)
    return next(filter(None, (_connected_sites(graph, size) for graph in graphs)), ())


def _tie_breaks(graph: Graph) -> list[list[float]]:
    return np.random.default_rng(0).random((_PACKING_TRIES, max(graph.qubits, default=0) + 1)).tolist()


@lru_cache(maxsize=64)
def _connected_sites(graph: Graph, size: int) -> tuple[Site, ...]:
    neighbours = graph.neighbours()
    return max((_peel(neighbours, size, tie_break) for tie_break in _tie_breaks(graph)), key=len)


def _peel(neighbours: Neighbours, size: int, tie_break: list[float]) -> tuple[Site, ...]:
    """Grow sites from the least connected qubits, which strands the fewest and gives mostly paths."""
    free, sites = set(neighbours), []

    def openness(qubit: int) -> float:
        return len(neighbours[qubit] & free) + tie_break[qubit]

    while free:
        site: list[int] = []
        frontier = set(free)
        while frontier and len(site) < size:
            site.append(min(frontier, key=openness))
            free.remove(site[-1])
            frontier = set().union(*(neighbours[qubit] for qubit in site)) & free
        if len(site) == size:
            sites.append(tuple(site))
    return tuple(sites)


def _shaped_sites(graph: Graph, shape: Graph) -> tuple[Site, ...]:
    if len(shape.qubits) == 1:
        return tuple((qubit,) for qubit in sorted(graph.qubits))
    best: tuple[Site, ...] = ()
    if _has_odd_cycle(shape) and not _has_odd_cycle(graph):
        return best
    for tie_break in _tie_breaks(graph):
        best = max(best, _Packing(graph, shape, tie_break).sites(), key=len)
        if len(best) == len(graph.qubits) // len(shape.qubits):
            break
    return best


def _as_rustworkx(pairs: Iterable[Pair]) -> rustworkx.PyGraph:
    graph = rustworkx.PyGraph()
    graph.extend_from_edge_list(sorted(pairs))
    return graph


def _has_odd_cycle(graph: Graph) -> bool:
    return not rustworkx.is_bipartite(_as_rustworkx(graph.pairs))


def _depth_first(near: Neighbours) -> list[int]:
    """The qubits from one end on, each right after a neighbour wherever possible, and lone ones last."""
    order: dict[int, None] = {}
    waiting = sorted(near, key=lambda qubit: (bool(near[qubit]), -len(near[qubit])))
    while waiting:
        if (qubit := waiting.pop()) not in order:
            order[qubit] = None
            waiting += sorted(near[qubit])
    return list(order)


def _quietest_sites(
    graph: Graph, shape: Graph, noise: dict[Site, float], usual: tuple[Site, ...], count: int
) -> tuple[Site, ...]:
    """Up to ``count`` disjoint sites of a small connected shape, with the least variance in all."""

    def variance(site: Site) -> float:
        pairs = (tuple(sorted((site[a], site[b]))) for a, b in shape.pairs)
        return math.exp(math.fsum(noise.get(part, 0.0) for part in (*zip(site), *pairs)))

    device, pattern = _as_rustworkx(graph.pairs), _as_rustworkx(shape.pairs)
    matches = rustworkx.vf2_mapping(device, pattern, subgraph=True, induced=False)
    found = sorted((tuple(sorted(match, key=match.__getitem__)) for match in matches), key=variance)
    limit = _NOISIEST_SITE * np.median([*map(variance, usual)])
    sites = list({frozenset(site): site for site in found[::-1] if variance(site) <= limit}.values())
    uses = np.array([[qubit in site for site in sites] for qubit in sorted(graph.qubits)])
    rules = [LinearConstraint(uses, 0, 1), LinearConstraint(np.ones(len(sites)), 0, count)]
    costs = np.array([*map(variance, sites)]) - 2 * limit
    chosen = milp(costs, constraints=rules, integrality=1, bounds=(0, 1)).x
    return tuple(sites[index] for index in np.flatnonzero(chosen > 0.5))


def _path_of(graph: Graph, size: int) -> list[int]:
    """A path through at least ``size`` qubits, by integer programming; empty if none is found.

    Couplers are chosen so that two qubits have one each and the others none or two. That allows cycles
    beside the path, so those that turn up are forbidden until the path itself is long enough.
    """
    pairs, qubits = sorted(graph.pairs), np.array(sorted(graph.qubits))
    ends, count = np.array(pairs).reshape(-1, 2), len(qubits)
    touches = (ends[None] == qubits[:, None, None]).any(axis=2)
    # The variables: whether each coupler is used, each qubit is inside the path, and each qubit ends it.
    blocks = np.repeat(np.eye(3), [len(pairs), count, count], axis=1)
    rules = [
        LinearConstraint(np.hstack([touches, -2 * np.eye(count), -np.eye(count)]), 0, 0),
        LinearConstraint(np.hstack([0 * touches, np.eye(count), np.eye(count)]), 0, 1),
        LinearConstraint(blocks[[0, 2]], [size - 1, 2], [np.inf, 2]),
    ]
    for _ in range(_MOST_CUTS):
        solution = milp(-blocks[0], constraints=rules, integrality=1, bounds=(0, 1)).x
        if solution is None:
            break
        used = [pair for pair, chosen in zip(pairs, solution, strict=False) if chosen > 0.5]
        for part in rustworkx.connected_components(_as_rustworkx(used)):
            own = frozenset(pair for pair in used if pair[0] in part)
            if len(part) >= size:
                return _depth_first(Graph(frozenset(part), own).neighbours())
            if len(own) == len(part):
                within = np.isin(ends, list(part)).all(axis=1)
                rules.append(LinearConstraint(np.r_[within, np.zeros(2 * count)], 0, len(part) - 1))
    return []


class _Packing:
    """Lays copies of ``shape`` on ``graph`` by backtracking, trying the least connected qubits first."""

    def __init__(self, graph: Graph, shape: Graph, tie_break: list[float]) -> None:
        self.near, self.wanted = graph.neighbours(), shape.neighbours()
        self.free, self.tie_break = set(graph.qubits), tie_break
        self.order = _depth_first(self.wanted)

    def sites(self) -> tuple[Site, ...]:
        sites, starts = [], set(self.free)
        while starts and len(self.free) >= len(self.order):
            starts.remove(start := min(starts, key=self._openness))
            if site := self._lay(start):
                sites.append(site)
                starts -= set(site)
        return tuple(sites)

    def _openness(self, qubit: int) -> float:
        return len(self.near[qubit] & self.free) + self.tie_break[qubit]

    def _lay(self, start: int) -> Site:
        placed: dict[int, int] = {}
        choices: list[Iterator[int]] = [iter([start])]
        for _ in range(_STEPS_PER_QUBIT * len(self.order)):
            qubit = self.order[len(choices) - 1]
            if qubit in placed:
                self.free.add(placed.pop(qubit))
            if (place := next(choices[-1], None)) is None:
                choices.pop()
                if not choices:
                    break
                continue
            placed[qubit] = place
            self.free.remove(place)
            if len(placed) == len(self.order):
                return tuple(placed[qubit] for qubit in sorted(placed))
            choices.append(iter(self._places(self.order[len(placed)], placed)))
        self.free.update(placed.values())
        return ()

    def _places(self, qubit: int, placed: dict[int, int]) -> list[int]:
        anchors = [self.near[placed[other]] for other in self.wanted[qubit] if other in placed]
        still_to_join = len(self.wanted[qubit]) - len(anchors)
        places = self.free.intersection(*anchors)
        return sorted(
            (p for p in places if len(self.near[p] & self.free) >= still_to_join), key=self._openness
        )
