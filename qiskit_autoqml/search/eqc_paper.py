"""The paper's search: random mutations of fixed-angle gates after a fixed feature map."""

import math
from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from qiskit_autoqml.circuits.circuit import NONE, RX, RXX, RY, RYY, RZ, RZZ, Circuit
from qiskit_autoqml.engine.variational_devices import simulator_for
from qiskit_autoqml.evolution.elitist import Birth, ElitistSearch, Individual
from qiskit_autoqml.search.eqc_front import Candidate, non_dominated

MUTATIONS = ("insert", "delete", "replace", "modify")
_INSERT, _DELETE, _REPLACE, _MODIFY = range(4)
_NUDGE = NormalDist(0.0, 0.1)
_FLOOR = 1e-12
# Breaks ties towards the smaller circuit, so that rounding never decides whether an idle gate stays.
_TIE_BREAK = 1e-9
_CACHE_BYTES = 2**28
# Up to this many amplitudes, the gates after a mutation are kept as one matrix.
_MOST_DENSE = 64


class _Reuse(NamedTuple):
    """What a parent's children share: the rows' states after its first ``k`` gates, ``before[k]``, and the
    basis states taken back through its last ``k`` gates, ``after[k]``. Both fill on demand.
    """

    wiring: np.ndarray
    angles: np.ndarray
    before: dict[int, Any]
    after: dict[int, Any]

    def passed_to(self, wiring: np.ndarray, angles: np.ndarray) -> "_Reuse":
        """The entries that still hold for another parent."""
        n = min(len(angles), len(self.angles))

        def still_valid(entries: dict[int, Any], way: int) -> dict[int, Any]:
            differs = (wiring[::way][:n] != self.wiring[::way][:n]).any(axis=1)
            differs |= angles[::way][:n] != self.angles[::way][:n]
            shared = int(differs.argmax()) if differs.any() else n
            return {k: states for k, states in entries.copy().items() if k <= shared}

        return _Reuse(wiring, angles, still_valid(self.before, 1), still_valid(self.after, -1))


class PaperBreeder:
    """Makes and scores children. Genes are ``wiring`` (kind, qubit, partner) and ``angles``.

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
        self.feature_map, self.columns, self.readout, self.device = feature_map, columns, readout, device
        self.targets = targets / targets.sum()
        self.thresholds = [total / sum(rates) for total in accumulate(rates)][:-1]
        qubits = range(feature_map.num_qubits)
        self.gates = [np.array([[[kind, qubit, NONE]] for qubit in qubits]) for kind in (RX, RY, RZ)]
        self.gates += [np.array([[[kind, *edge]] for edge in edges]) for kind in (RXX, RYY, RZZ) if edges]
        self.most_cached = _CACHE_BYTES // (16 * len(columns) * len(readout))
        self.map_size = map_size
        self.reuse: _Reuse | None = None

    def child(self, birth: Birth) -> Individual:
        reuse = self._reuse_for(birth.parent)
        start, stop, gate, angle = self._mutation(reuse, birth.dice)
        wiring = np.concatenate((reuse.wiring[:start], gate, reuse.wiring[stop:]))
        angles = np.concatenate((reuse.angles[:start], angle, reuse.angles[stop:]))
        states, remaining = self._before(reuse, start), len(reuse.angles) - stop
        if len(self.readout) <= min(_MOST_DENSE, remaining):
            states = self.simulator.turned(states, gate, angle) if len(gate) else states
            states = self.simulator.overlaps(states, self._after(reuse, remaining))
        else:
            states = self.simulator.turned(states, wiring[start:], angles[start:])
        loss, score = self.simulator.cross_entropy(states, self.readout, self.target_table, _FLOOR)
        return Individual(
            (wiring, angles), self.map_size + len(angles), loss + _TIE_BREAK * len(angles), loss, score
        )

    def front(self, search: ElitistSearch) -> tuple[list[Candidate], int]:
        """The best circuit of each size that beats all smaller ones. The last is the survivor."""
        seen, front = list(search.archive.values()), []
        for index in non_dominated([one.size for one in seen], [one.fitness for one in seen]):
            (wiring, angles), _, _, loss, score = seen[index]
            gates = np.column_stack([wiring, np.full(len(wiring), NONE)]).astype(np.int32)
            circuit = Circuit(self.feature_map.num_qubits, gates, np.column_stack([0 * angles, angles]))
            front.append(Candidate(circuit, self.readout, loss, score))
        return front, len(front) - 1

    def _mutation(self, parent: _Reuse, dice: list[float]) -> tuple[int, int, np.ndarray, np.ndarray]:
        """The parent's gates ``start:stop`` give way to a gate and its angle, or to nothing."""
        which, where, kind, wires, amount, _ = dice
        length = len(parent.angles)
        mutation = bisect(self.thresholds, which) if length else _INSERT
        start = int(where * (length + (mutation == _INSERT)))
        if mutation == _DELETE and length > 1:
            return start, start + 1, parent.wiring[:0], parent.angles[:0]
        if mutation == _MODIFY:
            here = slice(start, start + 1)
            return start, start + 1, parent.wiring[here], parent.angles[here] + _NUDGE.inv_cdf(amount or 0.5)
        places = self.gates[int(kind * len(self.gates))]
        gate = places[int(wires * len(places))]
        return start, start + (mutation != _INSERT), gate, np.array([2 * math.pi * amount])

    def _reuse_for(self, parent: Individual | None) -> _Reuse:
        # Threads may race here. Each then works on an equal cache of its own, which is harmless.
        reuse = self.reuse
        if reuse is None:
            self.simulator = simulator_for(self.device)
            self.target_table = self.simulator.table(self.targets)
            after = {0: self.simulator.basis(len(self.readout))} if len(self.readout) <= _MOST_DENSE else {}
            before = {0: self.simulator.prepare(self.feature_map, self.columns)}
            reuse = _Reuse(self.gates[0][0, :0], np.empty(0), before, after)
        wiring, angles = (reuse.wiring[:0], reuse.angles[:0]) if parent is None else parent.genes
        self.reuse = reuse = reuse if angles is reuse.angles else reuse.passed_to(wiring, angles)
        return reuse

    def _before(self, reuse: _Reuse, count: int) -> Any:
        known = _nearest(reuse.before, count)
        states = reuse.before[known]
        if known < count:
            states = self.simulator.turned(states, reuse.wiring[known:count], reuse.angles[known:count])
            if len(reuse.before) <= self.most_cached:
                reuse.before[count] = states
        return states

    def _after(self, reuse: _Reuse, count: int) -> Any:
        known = _nearest(reuse.after, count)
        if known < count:
            wiring, angles = reuse.wiring[::-1][known:count].copy(), -reuse.angles[::-1][known:count]
            reuse.after[count] = self.simulator.turned(reuse.after[known], wiring, angles)
        return reuse.after[count]


def _nearest(entries: dict[int, Any], count: int) -> int:
    while count not in entries:
        count -= 1
    return count
