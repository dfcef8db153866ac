"""The default search: each child is mutated, tuned, pruned and priced, in lineages with their own splits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qiskit_autoqml.eqc.front import Candidate
from qiskit_autoqml.eqc.genome import Genome
from qiskit_autoqml.eqc.mutations import Mutator, founder
from qiskit_autoqml.eqc.pricing import charged_loss, price, settled
from qiskit_autoqml.eqc.readout import rounded
from qiskit_autoqml.eqc.tuning import Rows
from qiskit_autoqml.evolution.elitist import Birth, ElitistSearch, Individual
from qiskit_autoqml.evolution.pareto import non_dominated
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.features.splits import hold_out, stratified_subset

LINEAGES = 4
SEARCH_ROWS, FINAL_ROWS = 1500, 20_000
_VALIDATION_SHARE = 0.2
# The most features that a dense rotation starts with.
_DENSE = 32
# Pruning always fits the training rows better than it should, so dense rotations often go unpruned.
_SPARED_SHARE = 0.6
_FIRST_EVALUATIONS = 100
# What a lineage found after the validation loss stopped falling counts only if it gains this much fitness.
_DECISIVE_GAIN = 5.0
# The multiples of the usual prices at which the best circuit is cut down for the front.
_MARKUPS = 3.0 ** np.arange(14)


class DefaultBreeder:
    """Makes and scores children. ``sides`` has each lineage's training and validation rows."""

    def __init__(
        self,
        sides: list[tuple[Rows, Rows]],
        bases: list[np.ndarray],
        edges: Sequence[tuple[int, int]],
        widths: range,
    ) -> None:
        self.sides, self.bases, self.edges, self.widths = sides, bases, edges, widths

    def child(self, birth: Birth) -> Individual:
        training, validation = self.sides[birth.lineage]
        basis = self.bases[birth.lineage % len(self.bases)]
        rng = np.random.default_rng(int(birth.dice[0] * 2**53))
        if birth.parent is None:
            # Half of the lineages start narrow and dense, and half start wider and pruned.
            is_narrow = birth.lineage < LINEAGES // 2
            width = self.widths[0] if is_narrow else self.widths[:2][-1]
            genome = training.tuned(founder(training, basis, width), _FIRST_EVALUATIONS)
            spared = np.full(width, is_narrow)
        else:
            # Arrays that came from another process may be read-only, for which numba would compile again.
            parent = Genome(*map(np.array, birth.parent.genes))
            genome = Mutator(parent, training, basis, self.edges, self.widths[-1], rng).mutant()
            spared = genome.weights[:, basis].all(axis=1) & (rng.random(len(genome.wiring)) < _SPARED_SHARE)
        genome = settled(genome, training, spared=spared)
        fitness = charged_loss(genome, training) + price(genome, len(training.y))
        return Individual(genome, genome.size, fitness, *validation.judge(genome))


class DefaultSearch:
    """Divides the rows among the lineages, and turns their survivors into a front."""

    def __init__(
        self,
        features: FeatureExtractor,
        pool: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        links: np.ndarray,
        *,
        edges: Sequence[tuple[int, int]],
        widths: range,
        sharpness: int,
        device: Any,
        rng: np.random.Generator,
    ) -> None:
        self.scales, classes = _prior_scales(features), int(y.max()) + 1

        def rows(among: np.ndarray, most: int) -> Rows:
            which = among[stratified_subset(y[among], most, rng)]
            columns = np.column_stack([np.ones(len(which)), pool[which] * self.scales])
            # A rare class that the subset enlarges must not gain weight by it.
            thinning = np.bincount(y[among])[y[which]] / np.bincount(y[which])[y[which]]
            kept = weights[which] * thinning
            return Rows(
                columns, y[which], kept / kept.mean(), classes, features.num_columns, sharpness, device
            )

        held = [hold_out(y, links, rng, _VALIDATION_SHARE) for _ in range(LINEAGES)]
        sides = [(rows(np.flatnonzero(~h), SEARCH_ROWS), rows(np.flatnonzero(h), SEARCH_ROWS)) for h in held]
        self.all_rows = rows(np.arange(len(y)), FINAL_ROWS)
        self.breeder = DefaultBreeder(sides, _bases(self.all_rows, features.num_columns), edges, widths)
        # On fewer rows, most of the time goes to Python, which threads cannot share.
        self.is_heavy = len(y) * classes >= 1000

    def front(self, search: ElitistSearch) -> tuple[list[Candidate], int]:
        """The front, and the index of its fittest: survivors retuned on all rows, and cuts of the best."""
        rows = self.all_rows
        survivors = [
            last if last.fitness < validated.fitness - _DECISIVE_GAIN else validated
            for last, validated in zip(search.parents, search.champions, strict=True)
        ]
        genomes = [
            settled(rows.tuned(Genome(*parent.genes), _FIRST_EVALUATIONS), rows, spared=True)
            for parent in survivors
        ]
        cut = min(genomes, key=lambda genome: charged_loss(genome, rows) + price(genome, len(rows.y)))
        for markup in _MARKUPS:
            if np.count_nonzero(cut.weights[:, 1:]) > 1:
                genomes.append(cut := settled(cut, rows, markup))
        genomes = [genome._replace(readout=rounded(genome.readout)) for genome in genomes]
        losses = [charged_loss(genome, rows) for genome in genomes]
        kept = non_dominated([genome.size for genome in genomes], losses)
        front = [
            Candidate(
                circuit=genomes[i].to_circuit(self.scales),
                readout=genomes[i].readout,
                search_loss=losses[i] / len(rows.y),
                search_score=rows.judge(genomes[i])[1],
            )
            for i in kept
        ]
        return front, int(np.argmin([losses[i] + price(genomes[i], len(rows.y)) for i in kept]))


def _prior_scales(features: FeatureExtractor) -> np.ndarray:
    """Multipliers under which one prior suits every feature: faint components need more evidence."""
    scales, spreads = np.ones(len(features.spreads)), features.spreads[features.num_columns :]
    if len(spreads):
        # Without columns to compare with, the first component is taken to span a few.
        unit = 1.0 if features.num_columns and features.image_shape is None else spreads[0] / 3
        scales[features.num_columns :] = np.sqrt(spreads / unit)
    return scales


def _bases(rows: Rows, num_columns: int) -> list[np.ndarray]:
    """Of the components, and of the columns, those whose class means differ most, as columns of ``rows``."""
    totals = rows.targets.sum(axis=0)[:, None]
    means = rows.targets.T @ rows.columns / totals
    relevance = (totals * np.square(means - rows.weights @ rows.columns / totals.sum())).sum(axis=0)
    columns, components = np.split(np.arange(1, len(relevance)), [num_columns])
    columns = np.sort(columns[np.argsort(-relevance[columns], kind="stable")[:_DENSE]])
    return [basis for basis in (components[:_DENSE], columns) if len(basis)]
