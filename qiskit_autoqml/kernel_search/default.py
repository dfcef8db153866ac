"""The default search: cross-validated smooth loss against circuit size, with a guarded final choice."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from qiskit_autoqml.circuits.simplify import merged_rotations
from qiskit_autoqml.engine.losses import LOSS, SCORE, SHARPNESS
from qiskit_autoqml.evolution.multi_objective import MultiObjectiveSearch
from qiskit_autoqml.evolution.nsga2 import ArrayNSGA2
from qiskit_autoqml.evolution.pareto import non_dominated
from qiskit_autoqml.evolution.problem import BitStringProblem
from qiskit_autoqml.evolution.variation import two_point_crossover
from qiskit_autoqml.features.splits import assign_folds, stratified_subset
from qiskit_autoqml.kernel_search import selection
from qiskit_autoqml.kernel_search.designs import Designs
from qiskit_autoqml.kernel_search.genome import Genome
from qiskit_autoqml.kernel_search.layouts.edits import mutate
from qiskit_autoqml.kernel_search.layouts.seeding import seed_genomes, tune
from qiskit_autoqml.kernel_search.problem import Finalist, Problem
from qiskit_autoqml.kernel_search.selection import EVOLVED, TAILORED
from qiskit_autoqml.kernel_search.validation import Validator

# Circuits evolve on at most the first many rows, and the promising ones move up to the larger counts.
ROW_LEVELS = (500, 2000, 6000)
# How many standard, plain and other circuits are tuned again on more rows.
_PROMOTED = (1, 2, 3)
_WITHIN_REACH = 1.3
_TOLERANCE = 1e-2
# Cross-validation is repeated until about this many held-out predictions have been made.
_SEARCH_PREDICTIONS, _FINAL_PREDICTIONS, _MOST_REPEATS = 500, 2000, 8
# Columns of the values, after the two objectives.
_LOSS, _SCORE, _ENTANGLERS = 2, 3, 4


class DefaultSearch(BitStringProblem):
    def __init__(
        self,
        problem: Problem,
        genome: Genome,
        seeds: np.random.SeedSequence,
        *,
        population: int,
        children: int,
        crossover: float,
        entangler_weight: float,
        algorithm: Any = None,
    ) -> None:
        super().__init__(int(genome.boundaries[-1]))
        self.problem, self.genome, self.population = problem, genome, population
        self.crossover, self.entangler_weight = crossover, entangler_weight
        split_seed, self.final_seed, evolution_seed = seeds.spawn(3)
        rng = np.random.default_rng(split_seed)
        self.sample = self._sample(ROW_LEVELS[0], rng)
        self.validator = self._validator(self.sample, _SEARCH_PREDICTIONS, rng)
        self.tuner = self.validator
        if getattr(problem.gram_source, "stays_local", False):
            # Starting points are worked out on the engine, where they cost no device time.
            self.tuner = self._validator(replace(self.sample, gram_source=None), _SEARCH_PREDICTIONS, rng)
        algorithm = algorithm or ArrayNSGA2(population, children, focus=0.5)
        self.strategy = MultiObjectiveSearch(self, algorithm, evolution_seed, tolerance=0.02)

    @cached_property
    def seeds(self) -> tuple[np.ndarray, np.ndarray]:
        """The strong simple circuits, tuned, and the origin of each."""
        return seed_genomes(self.genome, self.sample, self.tuner)

    @cached_property
    def row_worth(self) -> float:
        genomes, origins = self.seeds
        designs = self.genome.decode(genomes[origins < TAILORED])
        best = int(self.tuner.verdicts(designs)[:, LOSS].argmin())
        return selection.row_worth(self.tuner.row_losses(designs.take([best]))[0])

    def typical_designs(self) -> Designs:
        """Circuits like those that the search will score, for estimating its cost on a device."""
        return self.genome.decode(self.seeds[0][:4])

    def first_genomes(self, rng: np.random.Generator) -> np.ndarray:
        seeded, origins = self.seeds
        designs = self.genome.decode(seeded)
        best = (self.validator.verdicts(designs)[:, LOSS] * self._guard(designs, origins, self.sample)).min()
        # Gains among circuits that are far behind the best seed are no reason to go on.
        self.strategy.record = _WITHIN_REACH * float(best)
        random = self.genome.sample(max(self.population - len(seeded), self.population // 4, 1), rng)
        return np.concatenate([seeded, random])

    def vary(self, first: np.ndarray, second: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        crossed = rng.random((len(first), 1)) < self.crossover
        mixed = two_point_crossover(first, second, self.genome.boundaries, rng)
        return np.where(crossed, mixed, mutate(self.genome, first, rng))

    def values(self, genomes: np.ndarray) -> np.ndarray:
        designs = self.genome.decode(genomes)
        verdicts = self.validator.verdicts(designs)
        guarded = verdicts[:, LOSS] * self._guard(designs, EVOLVED, self.sample)
        sizes = designs.sizes(self.entangler_weight)
        return np.array([guarded, sizes, verdicts[:, LOSS], verdicts[:, SCORE], designs.entanglers]).T

    def summary(self, values: np.ndarray, best: int) -> dict[str, float]:
        return {
            "search_score": values[best, _SCORE],
            "search_loss": values[best, _LOSS],
            "guarded_loss": values[best, 0],
            "size": values[best, 1],
            "mean_cx": values[:, _ENTANGLERS].sum() / len(values),
        }

    def finalists(self) -> tuple[list[Finalist], int]:
        """The front on fresh folds, from small to large, and the index of the circuit to use."""
        rng = np.random.default_rng(self.final_seed)
        (seeded, origins), evolved = self.seeds, self.strategy.genomes[self.strategy.front]
        genomes, origins = np.concatenate([seeded, evolved]), np.r_[origins, np.full(len(evolved), EVOLVED)]
        rows = self.sample
        for level in ROW_LEVELS[1:]:
            # Scoring on 6,000 rows is slow, so do it only when there are over 12,000.
            if len(self.problem.y) > (len(rows.y) if level == ROW_LEVELS[1] else 2 * level):
                rows = self._sample(level, rng)
                genomes, origins = self._promote(genomes, origins, rows, rng)

        designs = self.genome.decode(genomes)
        validator = self._validator(rows, _FINAL_PREDICTIONS, rng)
        verdicts, terms = validator.evidence(designs)
        guarded = verdicts[:, LOSS] * self._guard(designs, origins, rows)
        guarded += selection.burden_of_proof(guarded, terms, origins)
        front = non_dominated(designs.sizes(self.entangler_weight), guarded)
        finalists = []
        for index in front:
            loss, score, sharpness = verdicts[index, [LOSS, SCORE, SHARPNESS]].tolist()
            figures = {"search_score": score, "search_loss": loss, "guarded_loss": float(guarded[index])}
            circuit = merged_rotations(designs.circuit(index)).without_idle_qubits()
            finalists.append(Finalist(circuit, float(designs.Cs[index]), sharpness, figures))
        return finalists, selection.smallest_tied(guarded[front], terms[front])

    def _guard(self, designs: Designs, origins: np.ndarray | int, rows: Problem) -> np.ndarray:
        evidence = self.row_worth * rows.independent_rows
        optimism = selection.optimism(designs, origins, self.genome.num_columns, evidence)
        return optimism * selection.fragility(designs)

    def _promote(
        self, genomes: np.ndarray, origins: np.ndarray, rows: Problem, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The front on more rows, with its best circuits of each origin tuned again for them."""
        designs, validator = self.genome.decode(genomes), self._validator(rows, 1, rng)
        losses = validator.verdicts(designs)[:, LOSS] * self._guard(designs, origins, rows)
        order = np.argsort(losses, kind="stable")
        kinds = np.minimum(origins[order], TAILORED)
        leaders = np.concatenate([order[kinds == kind][:most] for kind, most in enumerate(_PROMOTED)])
        front = non_dominated(designs.sizes(self.entangler_weight), losses)
        tuned = tune(
            self.genome, validator, genomes[leaders], skip=1 if len(rows.y) < 2 * ROW_LEVELS[1] else 3
        )
        return np.concatenate([tuned, genomes[front]]), origins[np.r_[leaders, front]]

    def _sample(self, size: int, rng: np.random.Generator) -> Problem:
        return self.problem.subset(stratified_subset(self.problem.strata, size, rng))

    def _validator(self, rows: Problem, predictions: int, rng: np.random.Generator) -> Validator:
        repeats = int(np.clip(round(predictions / len(rows.y)), 1, _MOST_REPEATS))
        folds = assign_folds(rows.strata, rows.links, rng, repeats=repeats)
        widest = min(self.genome.max_cluster, self.genome.num_qubits)
        return Validator(rows, folds, tolerance=_TOLERANCE, widest_cluster=widest)
