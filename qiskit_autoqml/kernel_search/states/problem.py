"""The search over kernels between states, as a pymoo problem: guarded loss against the basis's cost."""

from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from qiskit_autoqml.circuits.circuit import KIND
from qiskit_autoqml.engine.losses import LOSS, SCORE, SLOPE
from qiskit_autoqml.evolution.multi_objective import MultiObjectiveSearch
from qiskit_autoqml.evolution.nsga2 import ArrayNSGA2
from qiskit_autoqml.evolution.problem import BitStringProblem
from qiskit_autoqml.kernel_search import selection
from qiskit_autoqml.kernel_search.costs import Cost
from qiskit_autoqml.kernel_search.data import SearchData
from qiskit_autoqml.kernel_search.default import SEARCH_ROWS, DefaultSearch
from qiskit_autoqml.kernel_search.final_choice import evolution_account
from qiskit_autoqml.kernel_search.random_search import RandomSearch
from qiskit_autoqml.kernel_search.selection import EVOLVED, STANDARD, TAILORED
from qiskit_autoqml.kernel_search.sources import ShotNoiseSource
from qiskit_autoqml.kernel_search.states import moves
from qiskit_autoqml.kernel_search.states.front import StateFinalist
from qiskit_autoqml.kernel_search.states.genome import CS, Basis, BasisGenome
from qiskit_autoqml.kernel_search.states.grams import Bases, StateGrams
from qiskit_autoqml.kernel_search.states.screening import Observables, telling_observables
from qiskit_autoqml.kernel_search.validation import cross_validator

# Screening and the final choice use up to this many rows.
_FINAL_ROWS = 2000
# Past 12 qubits, each further qubit halves the rows that are used, down to 120.
_AMPLITUDES_PER_ROW, _LEAST_ROWS = 2**12, 120
# The best of N chance observables gains about log N in log likelihood, and loses as much on new rows.
# A loss at chance is log 2, so a nat of choice costs 2 / log 2 in the units of ``selection.optimism``.
_NAT_COST, _NATS_PER_TURN = 3.0, 1.5
_RANDOM_EDITS = 6
_ORIGINS = {STANDARD: "standard", TAILORED: "screened", EVOLVED: "evolved"}


class StateSearch(BitStringProblem):
    """The pool of ``data`` has one column, each row's place in ``states``.

    ``algorithm`` is pymoo's, ``None`` for NSGA-II, or a :class:`RandomSearch`.
    """

    def __init__(
        self,
        data: SearchData,
        states: np.ndarray,
        noise: ShotNoiseSource | None,
        genome: BasisGenome,
        cost: Cost,
        seeds: np.random.SeedSequence,
        *,
        population: int,
        children: int,
        crossover: float,
        generations: int,
        algorithm: Any,
    ) -> None:
        super().__init__(genome.num_bits)
        self.states, self.noise, self.genome, self.cost = states, noise, genome, cost
        self.population, self.crossover = population, crossover
        self.is_random = isinstance(algorithm, RandomSearch)
        split_seed, self.final_seed, evolution_seed = seeds.spawn(3)
        rng = np.random.default_rng(split_seed)
        self.final_rows = self._sample(data, _FINAL_ROWS, rng)
        self.rows = self._sample(data, SEARCH_ROWS, rng)
        self.validator: Any = cross_validator(self.rows, SEARCH_ROWS, rng)
        self._cost_of = cache(self._basis_cost)
        if algorithm is None or self.is_random:
            algorithm = ArrayNSGA2(population, children, focus=0.5)
        self.strategy = MultiObjectiveSearch(
            self, algorithm, evolution_seed, generations=generations, tolerance=0.02
        )

    @cached_property
    def observables(self) -> Observables:
        if self.genome.kernel == "fidelity":
            return Observables([], [])
        rows: Any = self.final_rows
        return telling_observables(rows.gram_source.states, rows.strata, rows.weights)

    @cached_property
    def first(self) -> dict[Basis, int]:
        """The kernels that need no evolution, and the origin of each."""
        screened = self.genome.decode(self.genome.encode(moves.screened_bases(self.genome, self.observables)))
        return dict.fromkeys(screened, TAILORED) | dict.fromkeys(moves.standard_bases(self.genome), STANDARD)

    def first_genomes(self, rng: np.random.Generator) -> np.ndarray:
        random = [self._random(rng) for _ in range(self.population - len(self.first))]
        return self.genome.encode([*self.first, *random])

    def vary(self, first: np.ndarray, second: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        def child(parent: Basis, mate: Basis) -> Basis:
            if self.is_random:
                return self._random(rng)
            if rng.random() < self.crossover:
                return moves.crossed(parent, mate, rng)
            return moves.mutated(parent, self.genome, self.observables, rng)

        return self.genome.encode(map(child, self.genome.decode(first), self.genome.decode(second)))

    def values(self, genomes: np.ndarray) -> np.ndarray:
        bases = Bases(self.genome.decode(genomes))
        loss, score = self.validator.verdicts(bases)[:, [LOSS, SCORE]].T
        guarded = loss * self._guard(bases, self.rows)
        return np.array([guarded, self._costs(bases), loss, score, bases.entanglers]).T

    # The values have the default search's columns.
    summary: Any = DefaultSearch.summary

    def finalists(self) -> tuple[list[StateFinalist], int, str]:
        """The front on fresh folds, with each kind's best kernel; the one to use; what evolution added."""
        bases, rows = Bases(self._candidates()), self.final_rows
        validator: Any = cross_validator(rows, _FINAL_ROWS, np.random.default_rng(self.final_seed))
        verdicts, terms = validator.evidence(bases)
        origins = np.array([self.first.get(basis, EVOLVED) for basis in bases.members])
        guard, costs = self._guard(bases, rows), self._costs(bases)
        guarded = verdicts[:, LOSS] * guard
        guarded += selection.burden_of_proof(guarded, terms, origins)
        best_of_kind = {bool(bases.members[index].measured): int(index) for index in np.argsort(-guarded)}
        shown, chosen, unevolved = selection.decide(costs, guarded, terms, origins, best_of_kind.values())
        if rows.classes is not None and len(rows.classes) > 2:
            calibrated = validator.calibrations(bases.take(shown))
            verdicts[np.ix_(shown, [SCORE, SLOPE])] = calibrated[:, [SCORE, SLOPE]]
        verdicts[:, SLOPE] *= validator.trust(verdicts, guard / selection.fragility(bases.Cs))
        figures = np.column_stack([verdicts[:, SCORE], verdicts[:, LOSS], guarded, costs]).tolist()
        made = {
            k: self._finalist(bases.members[k], origins[k], figures[k], verdicts[k])
            for k in {*shown, unevolved}
        }
        account = evolution_account(made[chosen], made[unevolved], self.is_random)
        return [made[k] for k in shown], shown.index(chosen), account

    def _candidates(self) -> list[Basis]:
        """The last front, its best with other values of C, and the best first kernels of each sort."""
        front = self.strategy.front
        evolved = self.genome.decode(self.strategy.genomes[front])
        best = evolved[self.strategy.values[front, 0].argmin()]
        retuned = [best._replace(C=C) for C in (best.C - 2, best.C + 2) if 0 <= C < len(CS)]
        first = list(self.first)
        leaders: dict[tuple[int, bool], list[Basis]] = {}
        for index in np.argsort(self.values(self.genome.encode(first))[:, 0], kind="stable"):
            leaders.setdefault((self.first[first[index]], bool(first[index].measured)), []).append(
                first[index]
            )
        return list(dict.fromkeys([*(b for sort in leaders.values() for b in sort[:3]), *evolved, *retuned]))

    def _finalist(
        self, basis: Basis, origin: int, figures: list[float], verdict: np.ndarray
    ) -> StateFinalist:
        width, gate_set = self.genome.num_qubits, self.cost.gate_set
        circuit, grams = basis.circuit(width), self.final_rows.gram_source
        assert isinstance(grams, StateGrams)
        return StateFinalist(
            circuit,
            float(CS[basis.C]),
            float(verdict[SLOPE]),
            dict(zip(("search_score", "search_loss", "guarded_loss", "cost"), figures, strict=True)),
            "random" if self.is_random and origin == EVOLVED else _ORIGINS[origin],
            None if gate_set.names is None else gate_set.written(circuit.to_qiskit()),
            kernel_kind="projected" if basis.measured else "fidelity",
            qubits=sorted(basis.measured or range(width)),
            gamma=grams.gamma(basis) if basis.measured else 1.0,
        )

    def _guard(self, bases: Any, rows: SearchData) -> np.ndarray:
        """The factor on each loss that takes back what choosing the qubits and the gates has gained."""
        width, entanglers = self.genome.num_qubits, bases.entanglers
        measured, steps = np.array([(len(basis.measured), len(basis.steps)) for basis in bases.members]).T
        nats = selection.log_choose(width, measured) + np.log(3 * width) * entanglers
        nats += _NATS_PER_TURN * (steps - entanglers)
        return selection.optimism(_NAT_COST * nats, rows.independent_rows) * selection.fragility(bases.Cs)

    def _costs(self, bases: Bases) -> np.ndarray:
        return np.array([self._cost_of(Basis(basis.steps, basis.measured)) for basis in bases.members])

    def _basis_cost(self, basis: Basis) -> float:
        circuit, cost = basis.circuit(self.genome.num_qubits), self.cost
        if cost.measure != "gates":
            return cost.of(circuit)
        # Every kernel prepares all the qubits, so only those that it reads count.
        by_kind = cost.gate_set.counts @ (1, cost.entangler_weight)
        return float(by_kind[circuit.gates[:, KIND]].sum() + len(basis.measured))

    def _random(self, rng: np.random.Generator) -> Basis:
        basis = Basis(measured=frozenset(rng.integers(self.genome.num_qubits, size=2).tolist()))
        for _ in range(_RANDOM_EDITS):
            basis = moves.mutated(basis, self.genome, self.observables, rng)
        return basis

    def _sample(self, data: SearchData, most: int, rng: np.random.Generator) -> SearchData:
        affordable = max(_LEAST_ROWS, most * _AMPLITUDES_PER_ROW >> self.genome.num_qubits)
        rows = data.sample(min(most, affordable), rng)
        states = self.states if len(rows.y) == len(data.y) else self.states[rows.pool[:, 0].astype(int)]
        grams: Any = StateGrams(states, self.noise)
        return replace(rows, pool=np.arange(len(states), dtype=float)[:, None], gram_source=grams)
