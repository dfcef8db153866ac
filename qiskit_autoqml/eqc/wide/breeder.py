"""The wide lineage: a :class:`Layer` whose width and priors evolve under cross-validation."""

from collections.abc import Iterator

import numpy as np

from qiskit_autoqml.eqc.folds import FOLDS, Folds, LinearInputs
from qiskit_autoqml.eqc.front import PRUNED, TunedCircuit, origin_of
from qiskit_autoqml.eqc.pricing import device_price
from qiskit_autoqml.eqc.readout import logit_readout
from qiskit_autoqml.eqc.wide.layer import Layer, LayerTuner, Prior
from qiskit_autoqml.evolution.elitist import Birth, ElitistSearch, Individual
from qiskit_autoqml.support.deadline import Deadline

_FIRST_WIDTH = 16
# The time that Qiskit takes to bind an angle grows with the square of the features in it.
_MOST_FEATURES = 128
# The best single setting on twenty public tables.
_FIRST_PRIOR = Prior(angles=6.0, readout=1.0, selectivity=0.0)
_FIRST_EVALUATIONS, _EVALUATIONS, _SHRINKING_EVALUATIONS = 80, 50, 30
# The spread, in radians, of a new qubit's angle over the rows, and the multiples of it that restarts try.
_FIRST_SPREAD, _FREQUENCIES = 0.4, (2.0, 20.0)
_RESTART_SHARE = 0.15
# A qubit whose readout weights are all smaller is unused, and a child gives it a new random direction.
_UNUSED = 0.1


class WideBreeder:
    """An individual's genes are the weights and the readouts of one layer for each fold, then their prior.

    Each layer sees only its fold's training rows, so the fitness is a cross-validated loss.
    """

    lineages, patience = 1, 4

    def __init__(self, folds: Folds, inputs: LinearInputs, widths: range, deadline: Deadline) -> None:
        self.folds, self.scales, self.widths, self.deadline = folds, inputs.scales, widths, deadline
        columns, components = np.split(np.arange(1, len(inputs.scales) + 1), [inputs.num_columns])
        offered = columns if 0 < len(columns) <= _MOST_FEATURES or not len(components) else components
        varies = np.ptp(folds.all_rows.columns[:, offered], axis=0) > 0
        offered = offered[varies] if varies.any() else offered[:1]
        self.tuners = [
            LayerTuner(rows, rows.most_relevant(offered, _MOST_FEATURES) - 1) for rows in folds.training
        ]
        self.features = self.tuners[0].features
        needed = min(folds.all_rows.classes, 2 * len(self.features))
        self.first_width = min(widths[-1], max(_FIRST_WIDTH, needed, widths[0]))
        self.unseen = [
            rows.columns[:, np.r_[0, tuner.features + 1]]
            for rows, tuner in zip(folds.validation, self.tuners, strict=True)
        ]

    def child(self, birth: Birth) -> Individual:
        rng = np.random.default_rng(int(birth.dice[0] * 2**53))
        spread = _FIRST_SPREAD
        if birth.parent is None or rng.random() < _RESTART_SHARE:
            # Descent cannot reach a boundary that winds, so a restart tries angles of a higher frequency.
            frequency = 1.0 if birth.parent is None else np.exp(rng.uniform(*np.log(_FREQUENCIES)))
            empty = Layer(np.zeros((0, len(self.features) + 1)), np.zeros((self.folds.all_rows.classes, 1)))
            layers, width = [empty] * FOLDS, self.first_width
            prior = Prior(_FIRST_PRIOR.angles / frequency**2, _FIRST_PRIOR.readout / frequency**0.5, 0.0)
            spread, evaluations = spread * frequency, _FIRST_EVALUATIONS
        else:
            layers, prior = _decoded(birth.parent)
            (prior, width), evaluations = self._mutated(prior, layers[0].num_qubits, rng), _EVALUATIONS
        directions = rng.normal(0, spread / np.sqrt(len(self.features)), (width, len(self.features) + 1))
        directions[:, 0] = rng.normal(0, 0.75, width)
        for fold, tuner in enumerate(self.tuners):
            if birth.parent and self.deadline.has_passed:
                return birth.parent
            weights, readout = layers[fold].resized(width, tuner.columns)
            is_unused = np.abs(readout[:, 1:]).max(axis=0)[:, None] < _UNUSED
            start = Layer(np.where(is_unused, directions, weights + 0.1 * directions), readout)
            layers[fold] = tuner.tuned(start, prior, evaluations, self.deadline.share(1 / (FOLDS - fold)))
        _, loss, accuracy = self.folds.validate(self._held_out(layers))
        fitness = loss + device_price(width, width, 0, len(self.folds.all_rows.y))
        return Individual([*map(np.array, zip(*layers, strict=True)), *prior], width, fitness, loss, accuracy)

    def finalists(self, search: ElitistSearch, deadline: Deadline) -> Iterator[TunedCircuit]:
        """The survivor tuned on all rows, and then on ever fewer qubits."""
        layers, prior = _decoded(search.parents[0])
        tuners = [*self.tuners, LayerTuner(self.folds.all_rows, self.features)]
        layers.append(tuners[-1].tuned(layers[0], prior, _FIRST_EVALUATIONS, deadline))
        origin = origin_of(search.parents[0], search)
        while True:
            *siblings, layer = layers
            circuit = layer.to_circuit(self.features, self.scales)
            measured, readout = np.arange(layer.num_qubits)[:, None], logit_readout(layer.register_logits())
            yield TunedCircuit(circuit, measured, *readout, self._held_out(siblings), origin)
            if layer.num_qubits <= self.widths[0]:
                return
            width, origin = max(self.widths[0], round(layer.num_qubits * 2 / 3)), PRUNED
            layers = [
                tuner.tuned(wider.resized(width, tuner.columns), prior, _SHRINKING_EVALUATIONS, deadline)
                for wider, tuner in zip(layers, tuners, strict=True)
            ]

    def _mutated(self, prior: Prior, width: int, rng: np.random.Generator) -> tuple[Prior, int]:
        """Both precisions change together and against each other; sometimes one more thing changes."""
        together, against = np.exp(rng.normal(0, (0.8, 0.5)))
        prior = Prior(
            float(np.clip(prior.angles * together * against, 1e-2, 1e3)),
            float(np.clip(prior.readout * together / against, 1e-3, 1e2)),
            prior.selectivity,
        )
        move = rng.random()
        if move < 0.3:
            prior = prior._replace(selectivity=1 - prior.selectivity)
        elif move < 0.6:
            grows = width < self.widths[-1] and rng.random() < 0.5
            width = int(np.clip(round(width * (1.5 if grows else 0.6)), self.widths[0], self.widths[-1]))
        return prior, width

    def _held_out(self, layers: list[Layer]) -> dict[int, np.ndarray]:
        return {fold: layer.logits(self.unseen[fold]) for fold, layer in enumerate(layers)}


def _decoded(individual: Individual) -> tuple[list[Layer], Prior]:
    weights, readouts, *prior = individual.genes
    return list(map(Layer, weights, readouts)), Prior(*prior)
