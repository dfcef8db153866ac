"""The default search: each child is mutated, tuned, pruned and priced, in lineages with their own splits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qiskit_autoqml.eqc.ansatz import Ansatz
from qiskit_autoqml.eqc.front import Candidate
from qiskit_autoqml.eqc.mutations import Mutator, founder
from qiskit_autoqml.eqc.pricing import penalised_loss, price, tuned_and_pruned
from qiskit_autoqml.eqc.readout import rounded
from qiskit_autoqml.eqc.tuning import Dataset
from qiskit_autoqml.evolution.elitist import Birth, ElitistSearch, Individual
from qiskit_autoqml.evolution.pareto import non_dominated
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.features.splits import hold_out, stratified_subset

LINEAGES = 4
SEARCH_ROWS, FINAL_ROWS = 1500, 20_000
_VALIDATION_SHARE = 0.2
_MOST_DENSE_FEATURES = 32
# The training loss flatters pruned rotations, so this share of dense rotations is protected from pruning.
_PROTECTED_SHARE = 0.6
_FIRST_EVALUATIONS = 100
# After the validation loss stops falling, a later circuit must be this much fitter to be preferred.
_DECISIVE_GAIN = 5.0
# The multiples of the usual prices at which the best circuit is cut down for the front.
_PRICE_FACTORS = 3.0 ** np.arange(14)


class DefaultBreeder:
    """Makes and scores children. ``splits`` has each lineage's training and validation rows."""

    def __init__(
        self,
        splits: list[tuple[Dataset, Dataset]],
        dense_choices: list[np.ndarray],
        edges: Sequence[tuple[int, int]],
        widths: range,
    ) -> None:
        self.splits, self.dense_choices, self.edges, self.widths = splits, dense_choices, edges, widths

    def child(self, birth: Birth) -> Individual:
        training, validation = self.splits[birth.lineage]
        dense_columns = self.dense_choices[birth.lineage % len(self.dense_choices)]
        rng = np.random.default_rng(int(birth.dice[0] * 2**53))
        if birth.parent is None:
            # Half of the lineages start narrow and dense, and half start wider and pruned.
            is_narrow = birth.lineage < LINEAGES // 2
            width = self.widths[0] if is_narrow else self.widths[:2][-1]
            ansatz = training.tuned(founder(training, dense_columns, width), _FIRST_EVALUATIONS)
            protected = np.full(width, is_narrow)
        else:
            # Arrays that came from another process may be read-only, for which numba would compile again.
            parent = Ansatz(*map(np.array, birth.parent.genes))
            ansatz = Mutator(parent, training, dense_columns, self.edges, self.widths[-1], rng).mutant()
            protected = ansatz.weights[:, dense_columns].all(axis=1) & (
                rng.random(len(ansatz.wiring)) < _PROTECTED_SHARE
            )
        ansatz = tuned_and_pruned(ansatz, training, protected=protected)
        fitness = penalised_loss(ansatz, training) + price(ansatz, len(training.y))
        return Individual(ansatz, ansatz.size, fitness, *validation.loss_and_accuracy(ansatz))


class DefaultSearch:
    """Divides the rows among the lineages, and term_rotations their survivors into a front."""

    def __init__(
        self,
        features: FeatureExtractor,
        pool: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray,
        *,
        edges: Sequence[tuple[int, int]],
        widths: range,
        sharpness: int,
        device: Any,
        rng: np.random.Generator,
    ) -> None:
        self.scales, classes = _prior_scales(features), int(y.max()) + 1

        def rows(among: np.ndarray, most: int) -> Dataset:
            which = among[stratified_subset(y[among], most, rng)]
            columns = np.column_stack([np.ones(len(which)), pool[which] * self.scales])
            # The subset over-represents rare classes, so restore each class's total weight.
            thinning = np.bincount(y[among])[y[which]] / np.bincount(y[which])[y[which]]
            kept = weights[which] * thinning
            return Dataset(
                columns, y[which], kept / kept.mean(), classes, features.num_columns, sharpness, device
            )

        held = [hold_out(y, groups, rng, _VALIDATION_SHARE) for _ in range(LINEAGES)]
        splits = [(rows(np.flatnonzero(~h), SEARCH_ROWS), rows(np.flatnonzero(h), SEARCH_ROWS)) for h in held]
        self.all_rows = rows(np.arange(len(y)), FINAL_ROWS)
        self.breeder = DefaultBreeder(
            splits, _dense_choices(self.all_rows, features.num_columns), edges, widths
        )
        # On fewer rows, most of the time goes to Python, which threads cannot share.
        self.is_heavy = len(y) * classes >= 1000

    def front(self, search: ElitistSearch) -> tuple[list[Candidate], int]:
        """The front, and the index of its fittest: the retuned survivors, and the best one pruned."""
        rows = self.all_rows
        survivors = [
            last if last.fitness < validated.fitness - _DECISIVE_GAIN else validated
            for last, validated in zip(search.parents, search.champions, strict=True)
        ]
        ansatzes = [
            tuned_and_pruned(rows.tuned(Ansatz(*parent.genes), _FIRST_EVALUATIONS), rows, protected=True)
            for parent in survivors
        ]
        cut = min(ansatzes, key=lambda ansatz: penalised_loss(ansatz, rows) + price(ansatz, len(rows.y)))
        for price_factor in _PRICE_FACTORS:
            if np.count_nonzero(cut.weights[:, 1:]) > 1:
                ansatzes.append(cut := tuned_and_pruned(cut, rows, price_factor))
        ansatzes = [ansatz._replace(readout=rounded(ansatz.readout)) for ansatz in ansatzes]
        losses = [penalised_loss(ansatz, rows) for ansatz in ansatzes]
        kept = non_dominated([ansatz.size for ansatz in ansatzes], losses)
        front = [
            Candidate(
                circuit=ansatzes[i].to_circuit(self.scales),
                readout=ansatzes[i].readout,
                search_loss=losses[i] / len(rows.y),
                search_score=rows.loss_and_accuracy(ansatzes[i])[1],
            )
            for i in kept
        ]
        return front, int(np.argmin([losses[i] + price(ansatzes[i], len(rows.y)) for i in kept]))


def _prior_scales(features: FeatureExtractor) -> np.ndarray:
    """Scale low-variance components down, so that the shared prior penalises their weights more."""
    scales, spreads = np.ones(len(features.spreads)), features.spreads[features.num_columns :]
    if len(spreads):
        # Without standardised columns to set the unit, the first component has a spread of 3.
        unit = 1.0 if features.num_columns and features.image_shape is None else spreads[0] / 3
        scales[features.num_columns :] = np.sqrt(spreads / unit)
    return scales


def _dense_choices(rows: Dataset, num_columns: int) -> list[np.ndarray]:
    """What dense rotations may read: the leading components, or the columns that best separate classes."""
    totals = rows.targets.sum(axis=0)[:, None]
    means = rows.targets.T @ rows.columns / totals
    relevance = (totals * np.square(means - rows.weights @ rows.columns / totals.sum())).sum(axis=0)
    columns, components = np.split(np.arange(1, len(relevance)), [num_columns])
    columns = np.sort(columns[np.argsort(-relevance[columns], kind="stable")[:_MOST_DENSE_FEATURES]])
    return [choice for choice in (components[:_MOST_DENSE_FEATURES], columns) if len(choice)]
