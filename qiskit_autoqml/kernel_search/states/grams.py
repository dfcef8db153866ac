"""Gram matrices of bases, in the form that a ``Validator`` scores."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qiskit_autoqml.engine.bloch import projected_gram
from qiskit_autoqml.engine.dense_states import bloch_vectors_of, evolved_states
from qiskit_autoqml.kernel_search.sources import ShotNoiseSource
from qiskit_autoqml.kernel_search.states.genome import CS, RATES, Basis, BasisGate, live_steps
from qiskit_autoqml.kernels.states import fidelities

# Below this, reduced states differ by rounding or by a solver's tolerance, which no rate should magnify.
_LEAST_SPREAD = 1e-5
_MOST_KNOWN = 4096


@dataclass(frozen=True)
class Bases:
    """A batch of bases, with what a ``Validator`` reads of ``Designs``."""

    members: list[Basis]

    @property
    def Cs(self) -> np.ndarray:
        return CS[[basis.C for basis in self.members]]

    @property
    def entanglers(self) -> np.ndarray:
        return np.array([basis.num_entanglers for basis in self.members])

    def __len__(self) -> int:
        return len(self.members)

    def keys(self, with_C: bool = True) -> list[Basis]:
        return self.members if with_C else [basis._replace(C=0) for basis in self.members]

    def gamma(self, index: int) -> float:
        """The rate before it is divided by the spread of the rows."""
        return float(RATES[self.members[index].rate])

    def take(self, which: Any) -> "Bases":
        return Bases([self.members[index] for index in np.arange(len(self))[which]])

    def circuit(self, index: int) -> Basis:
        return self.members[index]


@dataclass
class StateGrams:
    """A ``gram_source`` whose pool has one column: each row's place in ``states``.

    With ``noise``, Bloch vectors and fidelities carry its shots' error, from the same draws for every basis.
    """

    states: np.ndarray
    noise: ShotNoiseSource | None = None
    # A child mostly keeps its parent's light cones, and so its Bloch vectors.
    known: dict[tuple[tuple[BasisGate, ...], int], np.ndarray] = field(default_factory=dict)
    fidelities: np.ndarray | None = None

    def __call__(self, basis: Basis, pool: np.ndarray, rate: float) -> np.ndarray:
        rows = pool[:, 0].astype(int)
        if not basis.measured:
            return self._fidelities()[np.ix_(rows, rows)]
        return projected_gram(self._bloch_vectors(basis)[rows], None, rate / self._spread(basis), 1)

    def gamma(self, basis: Basis) -> float:
        return float(RATES[basis.rate] / self._spread(basis))

    def _spread(self, basis: Basis) -> float:
        # The variances add up to the mean squared distance between two rows' reduced states.
        return max(self._bloch_vectors(basis).var(axis=0).sum(), _LEAST_SPREAD)

    def _fidelities(self) -> np.ndarray:
        if self.fidelities is None:
            exact = fidelities(self.states, self.states)
            self.fidelities = exact if self.noise is None else self.noise.measured_gram(exact, 0)
        return self.fidelities

    def _bloch_vectors(self, basis: Basis) -> np.ndarray:
        if len(self.known) > _MOST_KNOWN:
            self.known = {}
        known, cones = self.known, [(live_steps(basis.steps, [q]), q) for q in sorted(basis.measured)]
        # Each cone is simulated alone, so that no value depends on what was scored before.
        known.update({cone: self._simulated(Basis(cone[0]), cone[1]) for cone in cones if cone not in known})
        return np.stack([known[cone] for cone in cones], axis=1)

    def _simulated(self, cone: Basis, qubit: int) -> np.ndarray:
        circuit = cone.circuit(self.states.shape[1].bit_length() - 1)
        vectors = bloch_vectors_of(evolved_states(self.states, circuit), [qubit])[:, 0]
        if (noise := self.noise) is None:
            return vectors
        draws = np.random.default_rng([noise.seed, qubit]).standard_normal(vectors.shape)
        return noise.measured(vectors, circuit.two_qubit_cost, draws)
