"""The lineage that follows given states: a :class:`ReadoutBasis` for each cross-validation fold."""

from collections.abc import Iterator, Sequence

import numpy as np

from qiskit_autoqml.circuits.circuit import KIND
from qiskit_autoqml.circuits.gates import NONE, RX, RY, two_qubit_costs
from qiskit_autoqml.eqc.basis.tuning import BasisTuner, ReadoutBasis
from qiskit_autoqml.eqc.folds import FOLDS, Folds
from qiskit_autoqml.eqc.front import PRUNED, TunedCircuit, origin_of
from qiskit_autoqml.eqc.pricing import device_price
from qiskit_autoqml.eqc.readout import logit_readout
from qiskit_autoqml.eqc.rotations import fixed_circuit, possible_rotations
from qiskit_autoqml.evolution.elitist import Birth, ElitistSearch, Individual
from qiskit_autoqml.support.deadline import Deadline

_FIRST_PRECISION = 0.03
_EVALUATIONS, _FINAL_EVALUATIONS = 40, 100
# A register starts with at most the first of these many qubits, and grows to at most the second.
_FIRST_MEASURED, _MOST_MEASURED = 4, 8
_MOST_GATES = 200
# On up to four qubits, a first circuit gets three rounds of growth before evolution starts.
_NARROW, _FIRST_GROWTHS = 4, 3
# A growth compares at most this many new rotations, and prefers those of one qubit by this factor.
_TRIALS, _ONE_QUBIT_BONUS = 120, 1.5


class BasisBreeder:
    """An individual's genes are the fields of each fold's basis, and then their prior's precision.

    The folds' circuits get the same kind of mutation, but each is guided by its own training rows, so the
    fitness is a cross-validated loss.
    """

    lineages, patience = 1, 6

    def __init__(self, folds: Folds, edges: Sequence[tuple[int, int]], deadline: Deadline) -> None:
        self.folds, self.deadline = folds, deadline
        self.tuners = list(map(BasisTuner, folds.training))
        self.unseen = list(map(BasisTuner, folds.validation))
        self.num_qubits = self.tuners[0].num_qubits
        self.options = np.array(possible_rotations(self.num_qubits, edges))

    def child(self, birth: Birth) -> Individual:
        seed, move, amount, *normals = birth.dice
        bases, precision = _decoded(birth.parent) if birth.parent else ([], _FIRST_PRECISION)
        if birth.parent:
            precision = float(np.clip(precision * 4.0 ** (normals[0] - normals[1]), 1e-4, 10))
        mutants = []
        for fold, tuner in enumerate(self.tuners):
            if birth.parent and self.deadline.has_passed:
                return birth.parent
            rng, deadline = np.random.default_rng(int(seed * 2**53)), self.deadline.share(1 / (FOLDS - fold))
            if not birth.parent:
                mutants.append(self._founder(tuner, precision, rng, deadline))
                continue
            mutant = self._mutant(bases[fold], tuner, move, amount, rng)
            mutants.append(tuner.tuned(mutant, precision, _EVALUATIONS, deadline))
        _, loss, accuracy = self.folds.validate(self._held_out(mutants))
        fitness = loss + float(np.mean([self._price(basis) for basis in mutants]))
        size = round(sum(len(basis.gates) for basis in mutants) / FOLDS)
        return Individual([*map(list, zip(*mutants, strict=True)), precision], size, fitness, loss, accuracy)

    def finalists(self, search: ElitistSearch, deadline: Deadline) -> Iterator[TunedCircuit]:
        """The folds' circuit that fits all rows best, and then that one with ever fewer gates."""
        bases, precision = _decoded(search.parents[0])
        tuner, origin = BasisTuner(self.folds.all_rows), origin_of(search.parents[0], search)
        retuned = [tuner.tuned(basis, precision, _FINAL_EVALUATIONS, deadline) for basis in bases]
        bases.append(min(retuned, key=lambda one: tuner.loss(one) / len(tuner.weights) + self._price(one)))
        while True:
            *siblings, basis = bases
            circuit = fixed_circuit(self.num_qubits, basis.gates.tolist())
            readout = logit_readout(basis.logits[None])
            yield TunedCircuit(circuit, basis.measured[None], *readout, self._held_out(siblings), origin)
            if len(basis.gates) == 1:
                return
            origin = PRUNED
            bases = [
                own.tuned(_pruned(larger, own, len(basis.gates) // 2), precision, _EVALUATIONS, deadline)
                for larger, own in zip(bases, [*self.tuners, tuner], strict=True)
            ]

    def _founder(
        self, tuner: BasisTuner, precision: float, rng: np.random.Generator, deadline: Deadline
    ) -> ReadoutBasis:
        """The best of the Z, X and Y bases and a random one."""
        count = min(self.num_qubits, _FIRST_MEASURED)
        starts = (self._product_basis(tuner, which, count, rng) for which in range(4))
        basis = min(
            (tuner.tuned(start, precision, _EVALUATIONS // 2, deadline) for start in starts), key=tuner.loss
        )
        for _ in range(_FIRST_GROWTHS * (self.num_qubits <= _NARROW)):
            basis = tuner.tuned(self._grown(basis, tuner, 0.5, rng), precision, _EVALUATIONS, deadline)
        return basis

    def _mutant(
        self, basis: ReadoutBasis, tuner: BasisTuner, move: float, amount: float, rng: np.random.Generator
    ) -> ReadoutBasis:
        most = min(self.num_qubits, _MOST_MEASURED)
        # Few qubits are all measured, and only need the right gates.
        move *= 0.6 if self.num_qubits <= _NARROW else 1.0
        if move < 0.35:
            return self._grown(basis, tuner, 0.6 * amount, rng)
        if move < 0.55:
            return _pruned(basis, tuner, int(len(basis.gates) * (1 - 0.5 * amount**2)))
        if move < 0.6:
            # Symmetric states can hide a useful rotation from the gradient at angle zero.
            wiring, place = self.options[rng.integers(len(self.options))], rng.integers(len(basis.gates) + 1)
            return basis._replace(gates=np.insert(basis.gates, place, [*wiring, np.pi / 2], axis=0))
        if move < 0.75:
            return tuner.measuring(basis.gates, 1 + int(amount * most))
        return self._product_basis(tuner, int(rng.integers(5)), 1 + int(amount**0.5 * most), rng)

    def _product_basis(
        self, tuner: BasisTuner, which: int, count: int, rng: np.random.Generator
    ) -> ReadoutBasis:
        """Measure ``count`` qubits in the Z (0), X (1) or Y (2) basis, or else along random axes."""
        turns = [[], [RY], [RX], [RX, RY]][min(which, 3)]
        gates = np.array([[kind, q, NONE, np.pi / 2] for kind in turns for q in range(self.num_qubits)])
        if which > 2:
            gates[:, -1] = rng.uniform(0, np.pi, len(gates))
        basis = tuner.measuring(gates.reshape(-1, 4), count)
        kept = basis.gates[np.isin(basis.gates[:, 1], basis.measured)]
        return basis._replace(gates=kept if len(kept) else np.array([[RY, basis.measured[0], NONE, 0.0]]))

    def _grown(
        self, basis: ReadoutBasis, tuner: BasisTuner, share: float, rng: np.random.Generator
    ) -> ReadoutBasis:
        """More rotations: of many that are tried at angle zero, those along which the loss falls fastest."""
        size, count = len(basis.gates), min(_TRIALS, 4 * len(self.options))
        which, places = rng.integers(len(self.options), size=count), rng.integers(size + 1, size=count)
        order = np.argsort(np.r_[places, np.arange(size)], kind="stable")
        gates = np.vstack([np.c_[self.options[which], np.zeros(count)], basis.gates])
        slopes = np.empty(len(gates))
        slopes[order] = np.abs(tuner.gradients(basis._replace(gates=gates[order]))[1])
        slopes = slopes[:count] * np.where(self.options[which, 2] == NONE, _ONE_QUBIT_BONUS, 1)
        # The same rotation in nearby places would do the same thing.
        steepest = np.argsort(-slopes, kind="stable")
        steepest = steepest[np.sort(np.unique(which[steepest], return_index=True)[1])]
        added = steepest[: min(1 + int(share * (size + self.num_qubits)), max(0, _MOST_GATES - size))]
        gates[added, -1] = rng.normal(0, 0.05, len(added))
        return basis._replace(gates=gates[order[(order >= count) | np.isin(order, added)]])

    def _price(self, basis: ReadoutBasis) -> float:
        entanglers = two_qubit_costs(basis.gates[:, KIND].astype(int)).sum()
        return device_price(len(basis.measured), len(basis.gates), entanglers, len(self.folds.all_rows.y))

    def _held_out(self, bases: list[ReadoutBasis]) -> dict[int, np.ndarray]:
        return {fold: self.unseen[fold].logits(basis) for fold, basis in enumerate(bases)}


def _pruned(basis: ReadoutBasis, tuner: BasisTuner, count: int) -> ReadoutBasis:
    """Keep the ``count`` gates, and at least one, whose removal would raise the loss most for their price."""
    losses = [tuner.loss(basis._replace(gates=np.delete(basis.gates, k, 0))) for k in range(len(basis.gates))]
    worth = (np.array(losses) - tuner.loss(basis)) / (1 + two_qubit_costs(basis.gates[:, KIND].astype(int)))
    return basis._replace(gates=basis.gates[np.sort(np.argsort(-worth, kind="stable")[: max(1, count)])])


def _decoded(individual: Individual) -> tuple[list[ReadoutBasis], float]:
    *fields, precision = individual.genes
    # Arrays that came from another process may be read-only, for which numba would compile again.
    return [ReadoutBasis(*map(np.array, own)) for own in zip(*fields, strict=True)], precision
