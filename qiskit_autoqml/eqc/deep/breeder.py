"""The deep lineages: an :class:`Ansatz` for each fold, whose children are mutated, tuned and pruned."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qiskit_autoqml.eqc.deep.ansatz import Ansatz
from qiskit_autoqml.eqc.deep.mutations import Mutator, founder
from qiskit_autoqml.eqc.deep.pruning import fitness, tuned_and_pruned
from qiskit_autoqml.eqc.deep.tuning import AnsatzTuner
from qiskit_autoqml.eqc.folds import FOLDS, Dataset, Folds, LinearInputs
from qiskit_autoqml.eqc.front import PRUNED, TunedCircuit, origin_of
from qiskit_autoqml.eqc.readout import rounded
from qiskit_autoqml.evolution.elitist import Birth, ElitistSearch, Individual
from qiskit_autoqml.support.deadline import Deadline

_MOST_DENSE_FEATURES = 32
# The training loss flatters pruned rotations, so this share of dense rotations is protected from pruning.
_PROTECTED_SHARE = 0.6
_FIRST_EVALUATIONS = 100
# After the validation loss stops falling, a later circuit must be this much fitter to be preferred.
_DECISIVE_GAIN = 5.0
# A lineage whose fitness is this many times the best one's has missed what the best one found.
_FAR_BEHIND = 1.25
# The multiples of the usual prices at which the best circuit is pruned for the front.
_PRICE_FACTORS = 4.0 ** np.arange(1, 8)


class DeepBreeder:
    """An individual's genes are an ansatz. Its fitness comes from its fold's training rows alone."""

    lineages, patience = FOLDS, 15

    def __init__(
        self,
        folds: Folds,
        inputs: LinearInputs,
        edges: Sequence[tuple[int, int]],
        widths: range,
        sharpness: int,
        device: Any,
        deadline: Deadline,
    ) -> None:
        self.folds, self.edges, self.widths, self.deadline = folds, edges, widths, deadline
        self.scales, self.settings = inputs.scales, (inputs.num_columns, sharpness, device)
        self.training = [AnsatzTuner(rows, *self.settings, deadline) for rows in folds.training]
        self.validation = [AnsatzTuner(rows, *self.settings, deadline) for rows in folds.validation]
        self.dense_columns = [
            _dense_columns(rows, inputs.num_columns, fold % 2) for fold, rows in enumerate(folds.training)
        ]

    def child(self, birth: Birth) -> Individual:
        tuner, dense_columns = self.training[birth.lineage], self.dense_columns[birth.lineage]
        rng = np.random.default_rng(int(birth.dice[0] * 2**53))
        if birth.parent is None:
            # Half of the lineages start narrow and dense, and half start wider and pruned.
            is_narrow = birth.lineage < FOLDS // 2
            width = self.widths[0] if is_narrow else self.widths[:2][-1]
            ansatz = tuner.tuned(founder(tuner, dense_columns, width), _FIRST_EVALUATIONS)
            protected: Any = np.full(width, is_narrow)
        elif self.deadline.has_passed:
            return birth.parent
        else:
            parent = _decoded(birth.parent.genes)
            ansatz = Mutator(parent, tuner, dense_columns, self.edges, self.widths[-1], rng).mutant()
            protected = ansatz.weights[:, dense_columns].all(axis=1)
            protected &= rng.random(len(protected)) < _PROTECTED_SHARE
        return self._scored(tuned_and_pruned(ansatz, tuner, protected=protected), birth.lineage)

    def rescored(self, genes: list[Any]) -> list[Individual]:
        """An individual for each lineage's genes, scored on these folds and at these prices."""
        return [self._scored(_decoded(own), lineage) for lineage, own in enumerate(genes)]

    def finalists(self, search: ElitistSearch, deadline: Deadline) -> Iterator[TunedCircuit]:
        """The survivor that is fittest once tuned on all rows, and then that one pruned ever harder."""
        individuals = [
            last if last.fitness < validated.fitness - _DECISIVE_GAIN else validated
            for last, validated in zip(search.parents, search.champions, strict=True)
        ]
        survivors = [_decoded(individual.genes) for individual in individuals]
        tuner = AnsatzTuner(self.folds.all_rows, *self.settings, deadline)
        retuned = [
            tuned_and_pruned(tuner.tuned(ansatz, _FIRST_EVALUATIONS), tuner, protected=True)
            for ansatz in survivors
        ]
        scores = np.array([fitness(ansatz, tuner) for ansatz in retuned])
        best, peers = retuned[scores.argmin()], scores <= _FAR_BEHIND * scores.min() + _DECISIVE_GAIN
        siblings = {fold: ansatz for fold, ansatz in enumerate(survivors) if peers[fold]}
        origin = origin_of(individuals[scores.argmin()], search)
        for factor in _PRICE_FACTORS:
            held_out = {fold: self.validation[fold].logits(ansatz) for fold, ansatz in siblings.items()}
            circuit, measured = best.to_circuit(self.scales), np.arange(best.num_qubits)[None]
            yield TunedCircuit(
                circuit, measured, rounded(best.readout[None]), tuner.calibration, held_out, origin
            )
            if best.size == 1:
                return
            best, origin = tuned_and_pruned(best, tuner, factor), PRUNED
            for fold, ansatz in siblings.items():
                own = AnsatzTuner(self.folds.training[fold], *self.settings, deadline)
                siblings[fold] = tuned_and_pruned(ansatz, own, factor)

    def _scored(self, ansatz: Ansatz, lineage: int) -> Individual:
        _, loss, accuracy = self.folds.validate({lineage: self.validation[lineage].logits(ansatz)})
        return Individual(ansatz, ansatz.size, fitness(ansatz, self.training[lineage]), loss, accuracy)


def _decoded(genes: Any) -> Ansatz:
    # Arrays that came from another process may be read-only, for which numba would compile again.
    return Ansatz(*map(np.array, genes))


def _dense_columns(rows: Dataset, num_columns: int, prefers_columns: int) -> np.ndarray:
    """What dense rotations read: the leading components, or the columns that best separate the classes."""
    columns, components = np.split(np.arange(1, rows.columns.shape[1]), [num_columns])
    if len(components) and not (prefers_columns and len(columns)):
        return components[:_MOST_DENSE_FEATURES]
    return rows.most_relevant(columns, _MOST_DENSE_FEATURES)
