"""Shallow maps with a feature on each qubit, whose couplings all lie on a device's own couplers."""

from collections.abc import Iterator, Sequence
from itertools import count, pairwise
from math import pi
from typing import Any

from qiskit_autoqml.circuits.circuit import Circuit, Gate
from qiskit_autoqml.circuits.gates import CZ, KINDS, NONE, RX, RY, RZ, RZZ, H
from qiskit_autoqml.hardware.placement import Graph, Pair, disjoint_sites
from qiskit_autoqml.hardware.target import usable_graphs


def coupler_maps(backend: Any, features: Sequence[int], most_entangled: int) -> list[Circuit]:
    """The maps on a chain and on a compact patch of the device, over as many ``features`` as fit."""
    graphs = usable_graphs(backend.target)
    width = min(len(features), backend.target.num_qubits)
    if graphs:
        width = min(width, len(_patch(graphs[-1], width).qubits))
    # Neighbouring columns are often related, as in a spectrum or a time series, and a chain couples them.
    shapes = [frozenset(pair for pair in pairwise(range(width)) if pair[1] % most_entangled)]
    if graphs and width <= most_entangled:
        patches = (_patch(graph, width) for graph in graphs)
        shapes.append(next(patch for patch in patches if len(patch.qubits) == width).pairs)
    fitting = [pairs for pairs in dict.fromkeys(shapes) if pairs and _fits(pairs, graphs)]
    return [circuit for pairs in fitting for circuit in _maps(features[:width], _in_rounds(pairs))]


def _patch(graph: Graph, size: int) -> Graph:
    """Up to ``size`` connected qubits with all their couplers, numbered from 0 in the device's order."""
    near, best = graph.neighbours(), list[int]()
    for start in near:
        reached = [start]
        for qubit in reached:
            reached += sorted(near[qubit].difference(reached))
        if len(best := max(best, reached[:size], key=len)) == size:
            break
    place = {qubit: index for index, qubit in enumerate(sorted(best))}
    pairs = frozenset((place[a], place[b]) for a, b in graph.pairs if a in place and b in place)
    return Graph(frozenset(place.values()), pairs)


def _fits(pairs: frozenset[Pair], graphs: tuple[Graph, ...]) -> bool:
    """Whether placement finds room for the largest cluster without a SWAP."""
    if not graphs:
        return True
    qubits = {0}
    while (grown := qubits.union(*(pair for pair in pairs if qubits.intersection(pair)))) != qubits:
        qubits = grown
    cluster = frozenset(pair for pair in pairs if pair[0] in qubits)
    return any(
        all(tuple(sorted((site[a], site[b]))) in graphs[-1].pairs for a, b in cluster)
        for site in disjoint_sites(graphs, Graph(frozenset(qubits), cluster))[:1]
    )


def _in_rounds(pairs: frozenset[Pair]) -> list[Pair]:
    """The pairs in rounds that share no qubit, so that the depth and the light cones stay small."""
    busy: set[tuple[int, int]] = set()
    rounds = {}
    for a, b in sorted(pairs):
        rounds[a, b] = free = next(turn for turn in count() if not {(a, turn), (b, turn)} & busy)
        busy |= {(a, free), (b, free)}
    return sorted(rounds, key=rounds.__getitem__)


def _maps(features: Sequence[int], pairs: list[Pair]) -> Iterator[Circuit]:
    width = len(features)
    columns = [f"x{feature}" for feature in features]
    products = [f"{columns[a]}*{columns[b]}" for a, b in pairs]

    def encoded(kind: int) -> list[Gate]:
        return [Gate(kind, qubit, NONE, qubit, 1.0) for qubit in range(width)]

    def multiplied(kind: int) -> list[Gate]:
        return [Gate(kind, *pair, width + index, 1.0) for index, pair in enumerate(pairs)]

    # Near |0>, RZX turns its second qubit by the product, which that qubit's Bloch vector then shows.
    yield Circuit.from_gates(width, encoded(RY) + multiplied(KINDS["rzx"]), columns + products)
    hadamards = [Gate(H, qubit) for qubit in range(width)]
    yield Circuit.from_gates(width, hadamards + encoded(RZ) + multiplied(RZZ), columns + products)
    tilted = [gate._replace(offset=pi / 4) for gate in encoded(RY)]
    yield Circuit.from_gates(width, tilted + [Gate(CZ, *pair) for pair in pairs] + encoded(RX), columns)
