"""Lineages of term maps that evolve apart, so that no partial answer crowds out the others."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from qiskit_autoqml.support.threads import map_threads
from qiskit_autoqml.term_maps.crossover import gene_pool
from qiskit_autoqml.term_maps.genes import (
    COUNT,
    CZ_TERM,
    FIRST_PAIR,
    KIND,
    REPEATS,
    WIDTH,
    Vocabulary,
    blank,
)
from qiskit_autoqml.term_maps.moves import TERM_MOVES, TUNING_MOVES, WIRING_MOVES, new_dice
from qiskit_autoqml.term_maps.screening import MAX_TARGETS, Workspace, fitted_target, padded, workspace
from qiskit_autoqml.term_maps.space import TermSpace
from qiskit_autoqml.term_maps.walks import Sample, explore, refine

# With fewer rows than this, a search of so many maps finds only accidents.
MIN_ROWS, MAX_ROWS = 32, 500
# The islands kept for each width: of maps whose pairs carry data, and of those with only fixed gates there.
_ISLANDS = {True: (0, 1, 2, 3), False: (1, 1, 1, 1)}
# The widths that start afresh in every generation, and whether their pairs may carry data.
_RESTARTS = ((4, True), (3, True), (3, True), (3, False), (2, True), (1, True))
# The same for the children of crossover. They too start afresh until some island has beaten chance.
_CROSSES = (*[(4, True)] * 3, *[(4, False)] * 3, *[(3, True)] * 2, (3, False))
# Maps screened in a restart or a crossover, in a restart on a lone qubit, and in shaking a map.
_SCREENINGS, _LONE_SCREENINGS, _SHAKE_SCREENINGS = 3000, 15000, 1000
# Chains as (maps to start from, steps, temperature). Which kind does best depends on the task.
_CHAINS = ((200, 200, 0.5), (200, 200, 0.5), (800, 300, 1.0), (50, 1500, 2.5))
_CHAINS_WITH_PARENTS = ((30, 150, 0.6), (30, 150, 0.6), (100, 400, 1.5))
# A child has up to five parents, and each rank among the islands is 35% less likely to give one.
_MOST_PARENTS, _SELECTION_PRESSURE = 5, 0.35
# The least and most of a parent's fit that is taken off the target.
_RESIDUAL_SHARES = (0.5, 0.95)
# The effort of refining: a restart's best chain, an island, and a leading island.
_THOROUGH, _LONG, _LONGEST = 2000.0, 6000.0, 30000.0
# In nats: what each choice in a map costs, and the least gain that counts against stagnation.
_PRICE, _GAIN = 2.0, 5.0
# A hidden map is found in leaps. Gains below this share of the fitness are only polish.
_GAIN_SHARE = 0.1
# A fitness that noise does not reach, and the standard deviation of an angle that covers a full turn.
_CLEAR, _WRAPS = 15.0, 1.7
# A generation of random search draws this many times the restarts' screenings, which takes as long.
_RANDOM_FACTOR = 2
_NO_PARENTS = blank()[:0]

Job = Callable[[np.random.Generator], tuple[np.ndarray, float]]


def screening_targets(y: np.ndarray, is_classes: bool) -> np.ndarray:
    """Standardised targets, (outputs, rows): the values, or indicators of the largest classes."""
    if is_classes:
        counts = np.bincount(y)
        present = np.count_nonzero(counts)
        y = y == np.argsort(-counts, kind="stable")[: 1 if present < 3 else min(present, MAX_TARGETS), None]
    centred = np.atleast_2d(y) - np.mean(y, axis=-1, keepdims=True)
    return centred / np.maximum(centred.std(axis=1, keepdims=True), 1e-300)


class Islands:
    """The best map of each niche, best first. A niche is a set of features, repeats and a kind of pairs.

    ``fitness`` is each map's evidence in nats, less the price of its choices, so noise stays near or below
    zero. ``pool`` and ``targets`` hold from ``MIN_ROWS`` to ``MAX_ROWS`` independent rows.
    """

    def __init__(self, space: TermSpace, pool: np.ndarray, targets: np.ndarray, threads: int = 1) -> None:
        self.space, self.pool, self.threads = space, pool, threads
        self.words, self.rows = space.vocabulary, len(pool)
        self.sample = Sample(padded(pool.T[space.features]), padded(targets))
        self.maps, self.fitness = np.empty((0, *blank().shape), np.int64), np.empty(0)
        self.record, self.stalled_for = 0.0, 0
        self._local = threading.local()

    def advance(self, rng: np.random.Generator, at_random: bool = False) -> np.ndarray:
        """Run a generation, and return which of the maps are new. ``at_random`` only draws maps afresh."""
        jobs = self._jobs(at_random)
        # Each job has its own seed, so the threads' timing changes nothing.
        seeds = rng.integers(2**63, size=len(jobs))
        born = map_threads(lambda k: jobs[k](np.random.default_rng(seeds[k])), range(len(jobs)), self.threads)
        maps = np.concatenate([self.maps, [genes for genes, _ in born]])
        fitness = np.r_[self.fitness, [value for _, value in born]]

        kept = self._survivors(maps, fitness)
        has_gained = fitness.max() > self.record + max(_GAIN, _GAIN_SHARE * self.record)
        is_new = np.array(kept, int) >= len(self.maps)
        self.maps, self.fitness = maps[kept], fitness[kept]
        self.record, self.stalled_for = (
            (float(fitness.max()), 0) if has_gained else (self.record, self.stalled_for + 1)
        )
        return is_new

    @property
    def is_periodic(self) -> bool:
        """Whether every good map has an angle that wraps around. Ordinary data has smooth ones too."""
        good = self.maps[self.fitness > max(_CLEAR, self.record / 2)]
        return len(good) > 0 and all(map(self._wraps_around, good))

    def state(self) -> dict[str, Any]:
        return {
            "maps": self.maps,
            "fitness": self.fitness,
            "record": self.record,
            "stalled_for": self.stalled_for,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.maps, self.fitness = np.array(state["maps"]), np.array(state["fitness"])
        self.record, self.stalled_for = state["record"], state["stalled_for"]

    def _survivors(self, maps: np.ndarray, fitness: np.ndarray) -> list[int]:
        """The best map of each niche, best first, while there is an island for its kind and width."""
        kept: dict[tuple[Any, ...], int] = {}
        rooms = {kind: list(room) for kind, room in _ISLANDS.items()}
        for index in np.argsort(-fitness, kind="stable"):
            header, with_data = maps[index, 0], _pairs_carry_data(maps[index])
            if rooms[with_data][header[WIDTH] - 1] and np.isfinite(fitness[index]):
                niche = (with_data, header[REPEATS], *self.space.circuit(maps[index]).features)
                if kept.setdefault(niche, index) == index:
                    rooms[with_data][header[WIDTH] - 1] -= 1
        return list(kept.values())

    def _wraps_around(self, genes: np.ndarray) -> bool:
        circuit = self.space.circuit(genes)
        spreads = circuit.columns(self.pool).std(axis=0)
        return any(gate.scale and abs(gate.scale) * spreads[gate.feature] > _WRAPS for gate in circuit)

    def _jobs(self, at_random: bool) -> list[Job]:
        restart = self._draw if at_random else self._restart
        cross = restart if at_random or not (self.fitness > 0).any() else self._cross
        starts = [(cross, *niche) for niche in _CROSSES] + [(restart, *niche) for niche in _RESTARTS]
        # The slowest jobs come first, so that no thread is left with one at the end.
        jobs: list[Job] = [
            partial(start, width, self._words(with_data))
            for start, width, with_data in sorted(starts, key=lambda start: -start[1])
            if width <= self.words.max_width
        ]
        if at_random:
            return jobs
        promising = self.maps[(self.maps[:, 0, WIDTH] > 2) & (self.fitness > _GAIN)]
        return [
            *(partial(self._anneal, genes) for genes in promising[:2]),
            *jobs,
            *(partial(self._shake, genes) for genes in [*promising[:1], *promising[:4]]),
            *(partial(self._evolve, genes) for genes in [*self.maps, *self.maps[:1]]),
        ]

    def _words(self, with_data: bool) -> Vocabulary:
        """The vocabulary, or its part in which only fixed gates join qubits.

        Pairs that carry data explain a little of almost anything, and would crowd such maps out.
        """
        return (
            self.words
            if with_data or not len(self.words.fixed)
            else self.words._replace(pairs=self.words.pairs[:0])
        )

    @property
    def _work(self) -> Workspace:
        if not hasattr(self._local, "work"):
            self._local.work = workspace(self.rows)
        return self._local.work

    def _tools(self, words: Vocabulary, rng: np.random.Generator) -> tuple[Any, ...]:
        return words, new_dice(rng), self._work

    def _target(self, rng: np.random.Generator) -> np.ndarray:
        return self.sample.targets[rng.integers(len(self.sample.targets))]

    def _restart(self, width: int, words: Vocabulary, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        screenings, moves = (_LONE_SCREENINGS, TUNING_MOVES) if width == 1 else (_SCREENINGS, TERM_MOVES)
        return self._best_chain(blank(), width, screenings, moves, words, rng, self._target(rng))

    def _cross(self, width: int, words: Vocabulary, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """Children of a few islands, screened on what a parent leaves unexplained.

        On the target itself, chains would slide back to the parents' partial answer.
        """
        fit = self.maps[self.fitness > 0]
        ranks = rng.geometric(_SELECTION_PRESSURE, 1 + rng.integers(_MOST_PARENTS)) - 1
        parents, target = fit[np.minimum(ranks, len(fit) - 1)], self._target(rng)
        known = fitted_target((fit[0], parents[0])[rng.integers(2)], target, self.sample.columns, self._work)
        residual = target - rng.uniform(*_RESIDUAL_SHARES) * known
        rest = padded(screening_targets(residual[: self.rows], is_classes=False))[0]
        return self._best_chain(blank(), width, _SCREENINGS, TERM_MOVES, words, rng, rest, gene_pool(parents))

    def _shake(self, parent: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        moves, words = (TERM_MOVES, WIRING_MOVES)[rng.integers(2)], self._words(_pairs_carry_data(parent))
        width, target = parent[0, WIDTH], self._target(rng)
        return self._best_chain(parent, width, _SHAKE_SCREENINGS, moves, words, rng, target)

    def _evolve(self, parent: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        words = self._words(_pairs_carry_data(parent) or rng.random() < 0.3)
        genes, tools = parent.copy(), self._tools(words, rng)
        mixes = (TUNING_MOVES, TERM_MOVES, WIRING_MOVES, WIRING_MOVES)
        moves = mixes[rng.integers(len(mixes)) * (genes[0, WIDTH] > 1)]
        return genes, refine(genes, _LONG, rng.uniform(1, 12), _PRICE, moves, self.sample, *tools)

    def _anneal(self, parent: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """A long walk on the evidence, since alignment prefers maps that stress one part of the target."""
        genes, tools = parent.copy(), self._tools(self._words(_pairs_carry_data(parent)), rng)
        return genes, refine(genes, _LONGEST, rng.uniform(4, 20), _PRICE, TERM_MOVES, self.sample, *tools)

    def _best_chain(
        self,
        start: np.ndarray,
        width: int,
        screenings: int,
        moves: np.ndarray,
        words: Vocabulary,
        rng: np.random.Generator,
        target: np.ndarray,
        pool: np.ndarray = _NO_PARENTS,
    ) -> tuple[np.ndarray, float]:
        tools, ends, chains = self._tools(words, rng), [], _CHAINS_WITH_PARENTS if len(pool) else _CHAINS
        while screenings > 0:
            draws, steps, temperature = chains[rng.integers(len(chains))]
            genes = start.copy()
            explore(genes, width, draws, steps, temperature, moves, pool, target, self.sample.columns, *tools)
            ends.append((refine(genes, 0.0, 0.0, _PRICE, moves, self.sample, *tools), genes))
            screenings -= draws + steps
        genes = max(ends, key=lambda end: end[0])[1]
        moves = moves if width == 1 else WIRING_MOVES
        return genes, refine(genes, _THOROUGH, 1.0, _PRICE, moves, self.sample, *tools)

    def _draw(self, width: int, words: Vocabulary, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        genes, tools = blank(), self._tools(words, rng)
        draws = _RANDOM_FACTOR * (_LONE_SCREENINGS if width == 1 else _SCREENINGS)
        rows = self._target(rng), self.sample.columns
        explore(genes, width, draws, 0, 0.0, TERM_MOVES, _NO_PARENTS, *rows, *tools)
        return genes, refine(genes, 0.0, 0.0, _PRICE, TERM_MOVES, self.sample, *tools)


def _pairs_carry_data(genes: np.ndarray) -> bool:
    kinds = genes[1 : genes[0, COUNT] + 1, KIND]
    return bool(((kinds >= FIRST_PAIR) & (kinds < CZ_TERM)).any())
