"""The paper's search: random mutations of fixed-angle gates after a fixed feature map."""

import math
from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate, chain
from operator import eq
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.circuits.gates import NONE, RX, RXX, RY, RYY, RZ, RZZ
from qiskit_autoqml.engine.variational.simulators import simulator_for
from qiskit_autoqml.eqc.front import Candidate, origin_of
from qiskit_autoqml.eqc.rotations import fixed_circuit
from qiskit_autoqml.evolution.elitist import Birth, ElitistSearch, Individual
from qiskit_autoqml.evolution.pareto import non_dominated

MUTATIONS = ("insert", "delete", "replace", "modify")
_INSERT, _DELETE, _REPLACE, _MODIFY = range(4)
_ANGLE_NOISE = NormalDist(0.0, 0.1)
_SMOOTHING = 1e-12
# Fitness is the loss in steps of this size, plus one step for each gate. Of two equivalent circuits the
# smaller then wins, whatever the rounding errors.
_LOSS_STEP = 1e-9
_CACHE_BYTES = 2**28
# Up to this many amplitudes, the gates after a mutation are kept as one matrix.
_MOST_DENSE = 64
_INVERSE = np.array([1.0, 1.0, 1.0, -1.0])

# Kind, qubit, partner and angle. Lists are much quicker than arrays to cut and join.
Gene = list[Any]


class _StateCache(NamedTuple):
    """What a parent's children share. Both caches fill on demand.

    ``table`` is ``genes`` as an array. ``before[k]`` holds the rows' states after the first ``k``
    gates, and ``after[k]`` the basis states after the inverse of the last ``k``.
    """

    genes: list[Gene]
    table: np.ndarray
    before: dict[int, Any]
    after: dict[int, Any]

    def for_parent(self, genes: list[Gene]) -> "_StateCache":
        """The entries that still hold for another parent."""
        head, tail = _shared(genes, self.genes), _shared(genes[::-1], self.genes[::-1])
        before = {k: states for k, states in self.before.copy().items() if k <= head}
        return _StateCache(
            genes, _table(genes), before, {k: bras for k, bras in self.after.copy().items() if k <= tail}
        )


class PaperBreeder:
    """Makes and scores children.

    ``targets`` has each row's weight under its own class, and ``rates`` follows :data:`MUTATIONS`.
    """

    def __init__(
        self,
        feature_map: Circuit,
        columns: np.ndarray,
        targets: np.ndarray,
        readout: np.ndarray,
        edges: Sequence[tuple[int, int]],
        rates: Sequence[float],
        map_size: int,
        device: Any,
    ) -> None:
        self.num_qubits, self.readout, self.map_size = feature_map.num_qubits, readout, map_size
        self.thresholds = [total / sum(rates) for total in accumulate(rates)][:-1]
        self.wirings = [[(kind, qubit, NONE) for qubit in range(self.num_qubits)] for kind in (RX, RY, RZ)]
        self.wirings += [[(kind, *edge) for edge in edges] for kind in (RXX, RYY, RZZ) if edges]
        self.simulator = simulator_for(device)
        self.targets = self.simulator.table(targets / targets.sum())
        self.most_cached = _CACHE_BYTES // (16 * len(columns) * len(readout))
        # The product with a matrix costs about as much as one gate for each amplitude.
        self.dense_from = len(readout) if len(readout) <= _MOST_DENSE else math.inf
        basis = self.simulator.basis(min(len(readout), _MOST_DENSE))
        self.no_bras = basis[:0]
        self.cache = _StateCache(
            [], _table([]), {0: self.simulator.prepare(feature_map, columns)}, {0: basis}
        )

    def child(self, birth: Birth) -> Individual:
        genes = birth.parent.genes if birth.parent else []
        # Threads may race here. Each then works on a valid cache of its own, which is harmless.
        if (cache := self.cache).genes is not genes:
            self.cache = cache = cache.for_parent(genes)
        start, stop, new = self._mutation(genes, birth.dice)
        states, gates, bras = self._before(cache, start), cache.table[stop:], self.no_bras
        if len(gates) >= self.dense_from:
            gates, bras = gates[:0], self._after(cache, len(gates))
        if new:
            rest, gates = gates, np.empty((len(gates) + 1, 4))
            gates[0], gates[1:] = new[0], rest
        loss, score = self.simulator.cross_entropy(
            states, gates, bras, self.readout, self.targets, _SMOOTHING
        )
        genes = genes[:start] + new + genes[stop:]
        return Individual(genes, self.map_size + len(genes), loss // _LOSS_STEP + len(genes), loss, score)

    def front(self, search: ElitistSearch) -> tuple[list[Candidate], int]:
        """The best circuit of each size that beats all smaller ones. The last is the survivor."""
        seen, front = list(search.archive.values()), []
        for index in non_dominated([one.size for one in seen], [one.fitness for one in seen]):
            genes, _, _, loss, score = seen[index]
            front.append(
                Candidate(
                    circuit=fixed_circuit(self.num_qubits, genes),
                    measured=np.arange(self.num_qubits)[None],
                    readout=self.readout[None],
                    calibration=None,
                    family="paper",
                    origin=origin_of(seen[index], search),
                    search_loss=loss,
                    search_score=score,
                )
            )
        return front, len(front) - 1

    def _mutation(self, genes: list[Gene], dice: list[float]) -> tuple[int, int, list[Gene]]:
        """The parent's gates ``start:stop`` give way to one gate, or to none."""
        which, where, kind, wires, amount = dice
        mutation = bisect(self.thresholds, which) if genes else _INSERT
        start = int(where * (len(genes) + (mutation == _INSERT)))
        if mutation == _DELETE and len(genes) > 1:
            return start, start + 1, []
        if mutation == _MODIFY:
            return (
                start,
                start + 1,
                [[*genes[start][:3], genes[start][3] + _ANGLE_NOISE.inv_cdf(amount or 0.5)]],
            )
        places = self.wirings[int(kind * len(self.wirings))]
        return start, start + (mutation != _INSERT), [[*places[int(wires * len(places))], math.tau * amount]]

    def _before(self, cache: _StateCache, count: int) -> Any:
        if count in cache.before:
            return cache.before[count]
        known = _nearest(cache.before, count)
        states = self.simulator.evolved(cache.before[known], cache.table[known:count])
        if len(cache.before) <= self.most_cached:
            cache.before[count] = states
        return states

    def _after(self, cache: _StateCache, count: int) -> Any:
        if count not in cache.after:
            known = _nearest(cache.after, count)
            undoing = cache.table[::-1][known:count] * _INVERSE
            cache.after[count] = self.simulator.evolved(cache.after[known], undoing)
        return cache.after[count]


def _table(genes: list[Gene]) -> np.ndarray:
    return np.fromiter(chain.from_iterable(genes), np.float64, 4 * len(genes)).reshape(-1, 4)


def _nearest(entries: dict[int, Any], count: int) -> int:
    while count not in entries:
        count -= 1
    return count


def _shared(first: list[Gene], second: list[Gene]) -> int:
    """How many leading genes are the same."""
    return [*map(eq, first, second), False].index(False)
