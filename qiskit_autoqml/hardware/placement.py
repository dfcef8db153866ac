"""Disjoint sites for copies of a circuit on a device's graph: of its own shape, or just connected."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import rustworkx
from scipy.optimize import LinearConstraint, linprog, milp
from scipy.sparse import csr_array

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
_CANDIDATES_PER_SITE = 8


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
        if len(sites) == len(graph.qubits) // size:
            return sites
        if not is_chain:
            return sites + _connected_sites(graph.without(sites), size) if size <= _SMALL_SITE else sites
        # Fewer tiles than SWAPs would allow cost more device time, so make up the number on worse qubits.
        wanted = len(_connected_sites(graph, size))
        if size <= _SMALL_SITE and len(shape.pairs) == size - 1 and len(sites) < wanted:
            return _quietest_sites(graphs[-1], shape, noise, sites, wanted)
        if len(sites) >= 0.9 * wanted:
            return sites
        return max(sites, _shaped_sites(graphs[min(level + 1, len(graphs) - 1)], shape), key=len)
    return next(filter(None, (_connected_sites(graph, size) for graph in graphs)), ())


def _most_sites(graph: Graph, size: int, pack: Callable[["_FreeQubits"], Iterator[Site]]) -> tuple[Site, ...]:
    """The best of several packings, which break ties differently."""
    near, best = graph.neighbours(), tuple[Site, ...]()
    for tie_breaks in np.random.default_rng(0).random((_PACKING_TRIES, max(near, default=0) + 1)):
        best = max(best, tuple(pack(_FreeQubits(near, tie_breaks))), key=len)
        if len(best) == len(near) // size:
            break
    return best


@lru_cache(maxsize=64)
def _connected_sites(graph: Graph, size: int) -> tuple[Site, ...]:
    def peel(free: _FreeQubits) -> Iterator[Site]:
        """Grow sites from the least connected qubits, which strands the fewest and gives mostly paths."""
        while frontier := free.qubits:
            site, reach = list[int](), set[int]()
            while frontier and len(site) < size:
                site.append(free.take(min(frontier, key=free.openness)))
                reach |= free.near[site[-1]]
                frontier = reach & free.qubits
            if len(site) == size:
                yield tuple(site)

    return _most_sites(graph, size, peel)


def _shaped_sites(graph: Graph, shape: Graph) -> tuple[Site, ...]:
    if len(shape.qubits) == 1:
        return tuple((qubit,) for qubit in sorted(graph.qubits))
    if _has_odd_cycle(shape) and not _has_odd_cycle(graph):
        return ()
    return _most_sites(graph, len(shape.qubits), _Packing(shape).sites)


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
    graph: Graph, shape: Graph, noise: Noise, usual: tuple[Site, ...], count: int
) -> tuple[Site, ...]:
    """Up to ``count`` disjoint sites of a small connected shape, with the least variance in all."""
    # A qubit's noise stands on the diagonal, and a coupler's on both sides of it.
    table = np.zeros((1 + max(graph.qubits.union(*(part for part, _ in noise))),) * 2)
    for part, value in noise:
        table[part[0], part[-1]] = table[part[-1], part[0]] = value
    first, second = np.array([*shape.pairs, *zip(shape.qubits, shape.qubits, strict=True)]).T

    def variances(sites: np.ndarray) -> np.ndarray:
        return np.exp(table[sites[:, first], sites[:, second]].sum(axis=1))

    device, pattern = _as_rustworkx(graph.pairs), _as_rustworkx(shape.pairs)
    matches = rustworkx.vf2_mapping(device, pattern, subgraph=True, induced=False)
    sites = np.array([sorted(match, key=match.__getitem__) for match in map(dict, matches)])
    limit = _NOISIEST_SITE * np.median(variances(np.array(usual)))
    sites = sites[np.argsort(variances(sites).round(12), kind="stable")]
    sites = sites[np.unique(np.sort(sites), axis=0, return_index=True)[1]]
    sites = sites[variances(sites) <= limit]
    # Each qubit is used once at most, and the last row counts the sites.
    uses = np.zeros((len(table) + 1, len(sites)))
    uses[sites.T, range(len(sites))] = uses[-1] = 1
    most, costs = np.r_[np.ones(len(table)), count], variances(sites) - 2 * limit
    # The integer program takes seconds on a lattice, so it starts with the sites that its relaxation favours.
    relaxed, size = linprog(costs, csr_array(uses), most), _CANDIDATES_PER_SITE * count
    order, chosen = np.argsort(relaxed.lower.marginals, kind="stable"), np.arange(0)
    while len(chosen) < int(relaxed.x.sum() + 1e-6) and (not len(chosen) or size < 2 * len(sites)):
        near, size = order[:size], 2 * size
        rule = LinearConstraint(uses[:, near], 0, most)
        chosen = near[milp(costs[near], constraints=rule, integrality=1, bounds=(0, 1)).x > 0.5]
    return max(tuple(map(tuple, sites[chosen].tolist())), usual, key=len)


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


class _FreeQubits:
    """The qubits that no site has taken. A qubit's ``openness`` ranks it by its free neighbours."""

    def __init__(self, near: Neighbours, tie_breaks: np.ndarray) -> None:
        self.near, self.qubits, self._step = near, set(near), len(tie_breaks)
        ranks = tie_breaks.argsort().argsort().tolist()
        self._openness = {qubit: self._step * len(others) + ranks[qubit] for qubit, others in near.items()}
        self.openness = self._openness.__getitem__

    def take(self, qubit: int) -> int:
        self.qubits.remove(qubit)
        for other in self.near[qubit]:
            self._openness[other] -= self._step
        return qubit

    def give_back(self, qubit: int) -> None:
        self.qubits.add(qubit)
        for other in self.near[qubit]:
            self._openness[other] += self._step

    def beside(self, taken: list[int], neighbours: int) -> list[int]:
        """The qubits next to all of ``taken`` that have so many free ``neighbours``, the least open first."""
        places = self.qubits.intersection(*map(self.near.__getitem__, taken))
        return sorted((q for q in places if self._openness[q] >= neighbours * self._step), key=self.openness)


class _Packing:
    """Lays copies of ``shape`` by backtracking, trying the least connected qubits first."""

    def __init__(self, shape: Graph) -> None:
        near = shape.neighbours()
        self.order = _depth_first(near)
        position = {qubit: index for index, qubit in enumerate(self.order)}
        # For each qubit in turn: the positions of its earlier neighbours, and the number of later ones.
        self.earlier = [[position[o] for o in near[q] if position[o] < position[q]] for q in self.order]
        self.later = [
            len(near[q]) - len(earlier) for q, earlier in zip(self.order, self.earlier, strict=True)
        ]

    def sites(self, free: _FreeQubits) -> Iterator[Site]:
        starts = set(free.qubits)
        while starts and len(free.qubits) >= len(self.order):
            starts.remove(start := min(starts, key=free.openness))
            if placed := self._lay(start, free):
                starts.difference_update(placed)
                yield tuple(place for _, place in sorted(zip(self.order, placed, strict=True)))

    def _lay(self, start: int, free: _FreeQubits) -> list[int]:
        """The place of each qubit in ``order``, or an empty list."""
        placed: list[int] = []
        choices = [iter([start])]
        for _ in range(_STEPS_PER_QUBIT * len(self.order)):
            if len(placed) == len(choices):
                free.give_back(placed.pop())
            if (place := next(choices[-1], None)) is None:
                choices.pop()
                if not choices:
                    break
                continue
            placed.append(free.take(place))
            if (turn := len(placed)) == len(self.order):
                return placed
            choices.append(iter(free.beside([placed[i] for i in self.earlier[turn]], self.later[turn])))
        for place in placed:
            free.give_back(place)
        return []
