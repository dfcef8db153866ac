"""The family that begins with an entangled map of Pauli terms, and evolves the circuit that follows it."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import entropy

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.circuits.gates import NONE
from qiskit_autoqml.engine.states import statevectors
from qiskit_autoqml.eqc.family import Lineages, Record
from qiskit_autoqml.eqc.folds import Folds
from qiskit_autoqml.eqc.front import EVOLVED, FIRST, TunedCircuit
from qiskit_autoqml.support.deadline import Deadline
from qiskit_autoqml.term_maps.islands import Islands, screening_targets
from qiskit_autoqml.term_maps.space import TermSpace
from qiskit_autoqml.term_maps.walks import choices

# A map counts once its evidence exceeds this many nats, which noise stays below.
_SIGNIFICANT = 5.0
# Each choice in a map is charged this many nats, since the map was chosen on the rows that validate it.
_CHOICE = 2.0
# The rest set how long the islands search. The rival, which is the best other family, is weak if its
# evidence is below 25 nats. Maps lead clearly if their loss is below 75% of its loss.
_WEAK, _CLEAR_LEAD = 25.0, 0.75
# Maps that lead get 2 generations without a gain. With a weak rival or a clear lead they get 12, until their
# loss is below 30% of the loss of guessing.
_BRIEF, _LONG, _UNSOLVED = 2, 12, 0.3
# Maps that trail get 2 generations in all, or 5 behind a weak rival. They get none if the rival's loss is
# below 15% of the loss of guessing.
_TRAILING, _SOLVED = (2, 5), 0.15
# On public tables, the squared error that a model leaves is about this power of the log loss that it leaves.
_BRIER_POWER = 1.25


class _MapLineage(NamedTuple):
    """A map, and the lineage of the circuits that follow it. ``charge`` is added to their validation loss."""

    genes: np.ndarray
    fitness: float
    circuit: Circuit
    charge: float
    lineage: Lineages

    @property
    def loss(self) -> float:
        return self.lineage.record["search_loss"] if self.lineage.record else math.inf


class MappedFamily:
    """Islands search for maps on the ``rows`` of ``pool``. One that beats the other families gets a lineage.

    ``folds`` hold positions in ``pool``, and ``follow`` makes the lineage for folds of states and a seed.
    """

    def __init__(
        self,
        space: TermSpace,
        pool: np.ndarray,
        y: np.ndarray,
        rows: np.ndarray,
        folds: Folds,
        edges: Sequence[tuple[int, int]],
        follow: Callable[[Folds, np.random.SeedSequence], Lineages],
        seed: np.random.SeedSequence,
        threads: int,
        deadline: Deadline,
        at_random: bool,
    ) -> None:
        self.space, self.pool, self.folds, self.edges, self.follow = space, pool, folds, set(edges), follow
        targets = screening_targets(y[rows], True)
        self.islands, self.num_targets = Islands(space, pool[rows], targets, threads), targets.size
        self.rng, self.deadline, self.at_random = np.random.default_rng(seed), deadline, at_random
        self.guessing_loss = entropy(folds.all_rows.targets.sum(axis=0))
        self.best: _MapLineage | None = None
        self.explored = 0

    @property
    def record(self) -> Record | None:
        if self.best is None or (record := self.best.lineage.record) is None:
            return None
        gates = record["gates"] + len(self.best.circuit)
        return record | {"search_loss": self.best.loss + self.best.charge, "gates": gates}

    @property
    def stalled_for(self) -> int:
        stalled = self.islands.stalled_for
        return min(stalled, self.best.lineage.stalled_for) if self.best else stalled

    def patience(self, rival_loss: float) -> int:
        return self.stalled_for + max(self._islands_left(rival_loss), self._lineage_left(rival_loss))

    def step(self, rival_loss: float, is_extra: bool) -> None:
        if is_extra or self._islands_left(rival_loss) > 0:
            self.islands.advance(self.rng, self.at_random)
            self.explored += 1
        previous = self.best
        bar = max(previous.fitness if previous else 0.0, self._nats(rival_loss)) + _SIGNIFICANT
        for genes, fitness in zip(self.islands.maps, self.islands.fitness.tolist(), strict=True):
            if fitness > bar and self._placed(genes):
                self.best = self._with_lineage(genes, fitness, int(self.rng.integers(2**63)))
                break
        if self.best and (is_extra or self._lineage_left(rival_loss) > 0):
            self.best.lineage.step(rival_loss, is_extra)
            if previous and self.deadline.has_passed and previous.loss < self.best.loss:
                self.best = previous

    def finalists(self, deadline: Deadline) -> Iterator[TunedCircuit]:
        assert self.best is not None
        first = self.best.circuit
        for finalist in self.best.lineage.finalists(deadline):
            circuit = Circuit.from_gates(first.num_qubits, [*first, *finalist.circuit], first.formulas)
            origin = EVOLVED if finalist.origin == FIRST else finalist.origin
            yield finalist._replace(circuit=circuit, origin=origin, charge=self.best.charge)

    def state(self) -> dict[str, Any]:
        best = self.best and [self.best.genes, self.best.fitness, self.best.lineage.state()]
        state = {"rng": self.rng.bit_generator.state, "islands": self.islands.state()}
        return state | {"explored": self.explored, "best": best}

    def restore(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state, self.explored = state["rng"], state["explored"]
        self.islands.restore(state["islands"])
        if state["best"]:
            genes, fitness, lineage = state["best"]
            self.best = self._with_lineage(np.array(genes), fitness, 0)
            self.best.lineage.restore(lineage)

    def _with_lineage(self, genes: np.ndarray, fitness: float, seed: int) -> _MapLineage:
        (circuit,), validated = self._placed(genes), sum(len(rows.y) for rows in self.folds.validation)
        charge = _CHOICE * choices(genes) / validated
        states = self.folds.reading(lambda rows: statevectors(circuit, self.pool[rows]))
        return _MapLineage(genes, fitness, circuit, charge, self.follow(states, np.random.SeedSequence(seed)))

    def _placed(self, genes: np.ndarray) -> list[Circuit]:
        """The map with its qubits in an order that keeps its gates on the allowed edges, if there is one."""
        circuit = self.space.circuit(genes)
        for order in permutations(range(circuit.num_qubits)):
            place = {**dict(enumerate(order)), NONE: NONE}
            gates = [gate._replace(qubit=place[gate.qubit], partner=place[gate.partner]) for gate in circuit]
            if all(tuple(sorted(gate.qubits)) in self.edges for gate in gates if gate.partner != NONE):
                return [Circuit.from_gates(circuit.num_qubits, gates, circuit.formulas)]
        return []

    def _nats(self, loss: float) -> float:
        """The evidence, on the islands' scale, of a model with this log loss."""
        left = min(max(loss / self.guessing_loss, 1e-9), 1)
        return -0.5 * self.num_targets * _BRIER_POWER * math.log(left)

    def _islands_left(self, rival_loss: float) -> int:
        """For how many more generations the islands go on, unless they gain."""
        own, nats = self.best.loss if self.best else math.inf, self._nats(rival_loss)
        if nats < _SIGNIFICANT or (self.best and own + self.best.charge < rival_loss):
            is_promising = nats < _WEAK or own < _CLEAR_LEAD * rival_loss
            is_long = is_promising and own > _UNSOLVED * self.guessing_loss
            return (_LONG if is_long else _BRIEF) - self.islands.stalled_for
        return _TRAILING[nats < _WEAK] * (rival_loss > _SOLVED * self.guessing_loss) - self.explored

    def _lineage_left(self, rival_loss: float) -> int:
        if self.best is None:
            return 0
        return self.best.lineage.patience(rival_loss - self.best.charge) - self.best.lineage.stalled_for
