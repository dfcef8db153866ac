"""The default search: cross-validated smooth loss against circuit cost, over several families of circuits."""

from dataclasses import replace
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.engine.losses import LOSS, SCORE
from qiskit_autoqml.evolution.multi_objective import MultiObjectiveSearch
from qiskit_autoqml.evolution.nsga2 import ArrayNSGA2
from qiskit_autoqml.evolution.problem import BitStringProblem
from qiskit_autoqml.evolution.variation import two_point_crossover
from qiskit_autoqml.kernel_search import selection
from qiskit_autoqml.kernel_search.costs import Cost
from qiskit_autoqml.kernel_search.data import SearchData
from qiskit_autoqml.kernel_search.designs import Designs
from qiskit_autoqml.kernel_search.family import Families, Family
from qiskit_autoqml.kernel_search.layouts.family import LayoutFamily
from qiskit_autoqml.kernel_search.migration import Migration
from qiskit_autoqml.kernel_search.random_search import RandomSearch
from qiskit_autoqml.kernel_search.selection import EVOLVED, RANDOM, STANDARD, TAILORED
from qiskit_autoqml.kernel_search.terms import TermFamily
from qiskit_autoqml.kernel_search.validation import cross_validator

# Circuits evolve on at most this many rows, with folds that make about this many held-out predictions.
SEARCH_ROWS = _PREDICTIONS = 500
# With wide maps, they evolve on the most of these rows whose Gram matrix takes no longer than this.
_FEWER_ROWS, _GRAM_SECONDS = (SEARCH_ROWS, 350, 250, 180, 120), 0.2
# Columns of the values. The first two are the objectives.
GUARDED_LOSS, COST, SEARCH_LOSS, SEARCH_SCORE, ENTANGLERS = range(5)


class DefaultSearch(BitStringProblem):
    """``algorithm`` is pymoo's, ``None`` for NSGA-II, or a :class:`RandomSearch`.

    Islands that may yet find something hold off stagnation for up to ``persistence`` generations.
    """

    def __init__(
        self,
        data: SearchData,
        families: Families,
        cost: Cost,
        seeds: np.random.SeedSequence,
        *,
        population: int,
        children: int,
        crossover: float,
        algorithm: Any = None,
        generations: int = 100,
        persistence: float = 0,
    ) -> None:
        super().__init__(families.num_bits)
        self.data, self.families, self.cost = data, families, cost
        self.population, self.crossover, self.persistence = population, crossover, persistence
        split_seed, self.final_seed, evolution_seed, self.first_seed = seeds.spawn(4)
        rng = np.random.default_rng(split_seed)
        quick = (rows for rows in _FEWER_ROWS if families.seconds(rows) <= _GRAM_SECONDS)
        self.sample = data.sample(next(quick, _FEWER_ROWS[-1]), rng)
        self.validator = self.tuner = cross_validator(self.sample, _PREDICTIONS, rng)
        if data.on_backend:
            # Starting points are worked out on the engine, where they cost no device time.
            on_engine = replace(self.sample, gram_source=None, on_backend=False)
            self.tuner = cross_validator(on_engine, _PREDICTIONS, rng)

        self.is_random, self.migration = isinstance(algorithm, RandomSearch), None
        for family in families.members:
            if isinstance(family, TermFamily) and (islands := family.islands(self.sample, rng)):
                nothing = Designs.from_circuits([Circuit.from_gates(1, [])], np.ones(1))
                chance = float(self.tuner.verdicts(nothing)[0, LOSS])
                control = algorithm if self.is_random else None
                self.migration = Migration(family, islands, self.tuner, chance, control, persistence == inf)
        if algorithm is None or self.is_random:
            algorithm = ArrayNSGA2(population, children, focus=0.5)
        self.strategy = MultiObjectiveSearch(
            self, algorithm, evolution_seed, generations=generations, tolerance=0.02
        )

    @cached_property
    def first(self) -> tuple[np.ndarray, np.ndarray]:
        """The first population, and the origin of each: every family's seeds, then random circuits."""
        seeded = [(family, *family.seeds(self.tuner)) for family in self.families.members]
        genomes = np.concatenate([self.families.tagged(family, bits) for family, bits, _ in seeded])
        count = max(self.population - len(genomes), self.population // 4, 2)
        random = self._random(count, np.random.default_rng(self.first_seed))
        origins = np.concatenate([*(origins for *_, origins in seeded), np.full(len(random), RANDOM)])
        genomes = np.concatenate([genomes, random])
        kept = self._shortlist(genomes, origins) if self.data.on_backend else slice(None)
        return genomes[kept], origins[kept]

    def origins(self, genomes: np.ndarray) -> np.ndarray:
        return np.array([self._first_origins.get(genome.tobytes(), EVOLVED) for genome in genomes])

    def guard(
        self, family: Family, bits: np.ndarray, designs: Designs, origins: np.ndarray, rows: SearchData
    ) -> np.ndarray:
        """The factor on each design's loss, on ``rows``, that takes back what choosing it has gained."""
        costs = family.choice_costs(bits, designs, origins) + selection.TUNING_COST * (origins != STANDARD)
        optimism = selection.optimism(costs, self._row_worth * rows.independent_rows)
        return optimism * selection.fragility(designs.Cs)

    def first_circuits(self, resumed: np.ndarray | None) -> list[Circuit]:
        """The circuits that are certain to be scored: the first ones, and any ``resumed`` population."""
        genomes = self.first[0] if resumed is None else np.concatenate([self.first[0], resumed])
        batches = [family.decode(bits) for family, _, bits in self.families.split(genomes)]
        return [designs.circuit(index) for designs in batches for index in range(len(designs))]

    def first_genomes(self, rng: np.random.Generator) -> np.ndarray:
        return self.first[0]

    def start_generation(self) -> None:
        if self.migration is not None:
            self.migration.is_due = True

    @property
    def is_exploring(self) -> bool:
        return self.migration is not None and self.migration.may_gain_within(self.persistence)

    def vary(self, first: np.ndarray, second: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        are_kin = self.families.tags(first) == self.families.tags(second)
        crossed = are_kin & (rng.random(len(first)) < self.crossover)

        def children_of(family: Family, which: np.ndarray, bits: np.ndarray) -> np.ndarray:
            mixed = two_point_crossover(bits, second[which, : family.num_bits], family.boundaries, rng)
            return self.families.tagged(
                family, np.where(crossed[which, None], mixed, family.mutate(bits, rng))
            )

        children = self._afresh(len(first), rng) if self.is_random else self.families.map(children_of, first)
        if self.migration is not None:
            migrants = self.migration.migrants(max(1, len(first) // 6), rng)
            children = np.concatenate([self.families.tagged(self.migration.family, migrants), children])
        return children[: len(first)]

    def values(self, genomes: np.ndarray) -> np.ndarray:
        return self.first_values if np.array_equal(genomes, self.first[0]) else self._values(genomes)

    @cached_property
    def first_values(self) -> np.ndarray:
        """The first population's values, which the final choice needs after selection has dropped them."""
        return self._values(self.first[0])

    def _values(self, genomes: np.ndarray) -> np.ndarray:
        origins = self.origins(genomes)

        def values_of(family: Family, which: np.ndarray, bits: np.ndarray) -> np.ndarray:
            designs = family.decode(bits)
            loss, score = self.validator.verdicts(designs)[:, [LOSS, SCORE]].T
            guarded = loss * self.guard(family, bits, designs, origins[which], self.sample)
            if self.migration is not None:
                self.migration.observe(family, loss.min(), guarded.min())
            return np.array([guarded, self.cost(designs), loss, score, designs.entanglers]).T

        return self.families.map(values_of, genomes)

    def summary(self, values: np.ndarray, best: int) -> dict[str, float]:
        return {
            "search_score": values[best, SEARCH_SCORE],
            "search_loss": values[best, SEARCH_LOSS],
            "guarded_loss": values[best, GUARDED_LOSS],
            "size": values[best, COST],
            "mean_cx": values[:, ENTANGLERS].sum() / len(values),
        }

    def state(self) -> dict[str, Any]:
        return {} if self.migration is None else self.migration.state()

    def restore(self, state: dict[str, Any]) -> None:
        if self.migration is not None and state:
            self.migration.restore(state)

    def from_format_1(self, state: dict[str, Any]) -> dict[str, Any]:
        """A format 1 checkpoint's population, joined by the first circuits of the families that it lacked."""
        (layouts,) = (family for family in self.families.members if isinstance(family, LayoutFamily))
        old = self.families.tagged(layouts, layouts.from_format_1(state["genomes"]))
        genomes = np.concatenate([old, self.first[0]])
        values = self.values(genomes)
        return {**state, "genomes": genomes, "values": values, "record": float(values[:, GUARDED_LOSS].min())}

    @cached_property
    def _first_origins(self) -> dict[bytes, int]:
        genomes, origins = self.first
        return {genome.tobytes(): origin for genome, origin in zip(genomes[::-1], origins[::-1], strict=True)}

    @cached_property
    def _row_worth(self) -> float:
        genomes, origins = self.first
        untailored = genomes[origins < TAILORED] if (origins < TAILORED).any() else genomes
        leaders = []
        for family, _, bits in self.families.split(untailored):
            losses = self.tuner.verdicts(designs := family.decode(bits))[:, LOSS]
            leaders.append((losses.min(), designs.take([int(losses.argmin())])))
        return selection.row_worth(self.tuner.row_losses(min(leaders, key=lambda leader: leader[0])[1])[0])

    def _shortlist(self, genomes: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """The standard circuits, and the best others on the engine: a backend charges for each."""
        losses = self.families.map(
            lambda family, _, bits: self.tuner.verdicts(family.decode(bits))[:, LOSS], genomes
        )
        order = np.lexsort((losses, origins != STANDARD))
        return np.sort(order[: max(self.population, np.count_nonzero(origins == STANDARD))])

    def _afresh(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Children that owe nothing to selection. Existing maps have no sampler, so first ones are edited."""
        if len(drawn := self._random(count, rng)):
            return drawn
        return self.families.map(
            lambda family, _, bits: self.families.tagged(family, family.mutate(bits, rng)),
            rng.choice(self.first[0], count),
        )

    def _random(self, count: int, rng: np.random.Generator) -> np.ndarray:
        drawn = [self.families.tagged(family, family.sample(count, rng)) for family in self.families.members]
        return rng.permutation(np.concatenate(drawn))[:count]
