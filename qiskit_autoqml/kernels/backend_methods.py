"""The ways to measure one cluster's factor of a kernel, and the choice between them."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.circuits.simplify import OVERLAP, PROJECTED
from qiskit_autoqml.engine.states import statevectors
from qiskit_autoqml.hardware import tomography
from qiskit_autoqml.hardware.journal import KEY
from qiskit_autoqml.hardware.mitigation import Reading
from qiskit_autoqml.hardware.outcomes import distinct_rows
from qiskit_autoqml.hardware.plan import Experiment, Procedure
from qiskit_autoqml.hardware.program import (
    HADAMARD,
    PAULIS,
    Steps,
    Template,
    Turn,
    bind,
    controlled,
    inverse,
    towards_zero,
)
from qiskit_autoqml.hardware.runner import Runner
from qiskit_autoqml.support.memory import require_memory

MAX_ROW_QUBITS = max(tomography.SETTINGS)
# Pairs run circuits twice as deep, and their correction magnifies shot noise.
_NOISY_PAIRS_VARIANCE = 2
_MAX_REPEATS = 4
_EQUATOR = tomography.AXES[[0, 1, 3, 4]]


class ClusterRows:
    """A cluster and the distinct rows to measure on it; ``left`` and ``right`` index them for each side.

    ``copy`` numbers the clusters that have the same gates. Each is measured in its own right, since the
    errors of a shared measurement would add up where those of separate ones average out. With
    ``simulate_right``, the right side's states are in ``simulated`` and none of its rows is measured.
    """

    def __init__(
        self, cluster: Circuit, copy: int, X: np.ndarray, Y: np.ndarray | None, simulate_right: bool
    ) -> None:
        self.circuit, self.copy = cluster.with_dense_features(), copy
        sides = [side[:, cluster.features] for side in (X, Y) if side is not None]
        self.simulated = statevectors(self.circuit, sides.pop()) if simulate_right else None
        self.rows, self.keys, index = distinct_rows(np.vstack(sides))
        self.left, self.right = index[: len(X)], index if Y is None else index[len(X) :]

    @property
    def is_constant(self) -> bool:
        """Whether both sides are in one state throughout, so that the cluster's factor is 1."""
        return len(self.rows) == 1 and self.simulated is None


class Method(ABC):
    """Turns a cluster's rows into an experiment, and its readings into a factor of the kernel.

    The overlap kernel depends on phases, which show only against a reference. So it uses an
    ancilla, which prepares the cluster's state if it is 1 and leaves all zeros if it is 0.
    """

    label: str
    keys: np.ndarray
    procedure: Procedure

    def __init__(self, cluster: ClusterRows, kernel_kind: int, runner: Runner) -> None:
        self.cluster, self.runner = cluster, runner
        self.has_ancilla = kernel_kind == OVERLAP
        self.width = cluster.circuit.num_qubits + self.has_ancilla
        self.name = runner.name(self.label, cluster.circuit, cluster.copy, self.has_ancilla)

    @abstractmethod
    def steps(self, items: np.ndarray) -> Steps:
        """The circuit for these items, with matrices that broadcast to (items, settings)."""

    @abstractmethod
    def factor(self, readings: np.ndarray) -> np.ndarray:
        """The cluster's fidelities, complex overlaps or squared distances, from left to right rows."""

    def excess_distance(self, readings: np.ndarray) -> np.ndarray | None:
        """What shot noise adds, on average, to the squared Bloch distance between rows, if known."""
        return None

    def _for_sides(self, per_row: np.ndarray) -> np.ndarray:
        """The sum of a left and a right row's values, for rows that were measured apart."""
        left, right = self.cluster.left[:, None], self.cluster.right
        if self.cluster.simulated is not None:
            return per_row[left]
        return np.where(left == right, 0, per_row[left] + per_row[right])

    def experiment(self) -> Experiment:
        template, settings = self.procedure[:2]
        return Experiment(
            self.name,
            self.keys,
            self.procedure,
            lambda items: template.angles(self.steps(items), (len(items), settings)),
        )

    def circuits(self) -> int:
        return self.runner.circuits(self.name, self.keys, self.procedure)

    def _prepare(self, rows: np.ndarray) -> Steps:
        steps = bind(self.cluster.circuit, self.cluster.rows[rows, None])
        return controlled(steps, self.width - 1) if self.has_ancilla else steps

    def _ancilla(self) -> Steps:
        return [Turn(self.width - 1, HADAMARD)] if self.has_ancilla else []

    def _procedure(self, steps: Steps, settings: int, reading: Reading, corrected: bool) -> Procedure:
        only_ancilla = self.has_ancilla and reading == "zeros"
        measured = [self.width - 1] if only_ancilla else range(self.width)
        return Procedure(Template.of(steps, self.width, measured), settings, reading, corrected)


class States(Method):
    """Each row's state, fitted to measurements in a few bases. Their products are a valid kernel."""

    label = "states"

    def __init__(self, cluster: ClusterRows, kernel_kind: int, runner: Runner) -> None:
        super().__init__(cluster, kernel_kind, runner)
        self.keys = cluster.keys
        # Fitting a pure state is its own depolarising correction.
        steps = self._prepare(np.arange(0))
        self.procedure = self._procedure(steps, tomography.SETTINGS[self.width], "distribution", False)

    def steps(self, items: np.ndarray) -> Steps:
        bases = tomography.bases(self.width)
        return [*self._ancilla(), *self._prepare(items), *(Turn(q, bases[:, q]) for q in range(self.width))]

    def factor(self, readings: np.ndarray) -> np.ndarray:
        states = tomography.pure_states(readings, self.runner.shots)
        if self.has_ancilla:
            states = states[:, states.shape[1] // 2 :] * np.exp(-1j * np.angle(states[:, :1]))
            states /= np.maximum(np.linalg.norm(states, axis=1, keepdims=True), 1e-300)
        right = states[self.cluster.right] if self.cluster.simulated is None else self.cluster.simulated
        overlaps = states[self.cluster.left].conj() @ right.T
        return overlaps if self.has_ancilla else overlaps.real**2 + overlaps.imag**2

    def excess_distance(self, readings: np.ndarray) -> np.ndarray | None:
        if self.width > 1:
            return None
        return self._for_sides(tomography.squared_errors(readings[..., 0], on_sphere=True))


class BlochVectors(Method):
    """Each qubit's Bloch vector for each row: all that the projected kernel needs, at any width."""

    label = "bloch"

    def __init__(self, cluster: ClusterRows, kernel_kind: int, runner: Runner) -> None:
        super().__init__(cluster, kernel_kind, runner)
        self.keys = cluster.keys
        self.procedure = self._procedure(self._prepare(np.arange(0)), len(tomography.AXES), "marginals", True)

    def steps(self, items: np.ndarray) -> Steps:
        return [*self._prepare(items), *(Turn(q, towards_zero(tomography.AXES)) for q in range(self.width))]

    def factor(self, readings: np.ndarray) -> np.ndarray:
        vectors = tomography.bloch_vectors(readings.swapaxes(1, 2))
        # A lone qubit is pure; an entangled one may be anywhere in the ball.
        lengths = np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1 if self.width > 1 else 1e-300)
        points = (vectors / lengths).reshape(len(vectors), -1)
        simulated = self.cluster.simulated
        right = points[self.cluster.right] if simulated is None else _bloch_points(simulated, self.width)
        return cdist(points[self.cluster.left], right, "sqeuclidean")

    def excess_distance(self, readings: np.ndarray) -> np.ndarray:
        errors = tomography.squared_errors(readings.swapaxes(1, 2), on_sphere=self.width == 1)
        return self._for_sides(errors.sum(axis=1))


def _bloch_points(states: np.ndarray, width: int) -> np.ndarray:
    split = [states.reshape(len(states), -1, 2, 2**qubit) for qubit in range(width)]
    return np.hstack([np.einsum("nhal,pab,nhbl->np", part.conj(), PAULIS, part).real for part in split])


class Pairs(Method):
    """Compute-uncompute on each pair of distinct rows; with an ancilla, a Hadamard test."""

    label = "pairs"

    def __init__(self, cluster: ClusterRows, kernel_kind: int, runner: Runner) -> None:
        super().__init__(cluster, kernel_kind, runner)
        prepare = self._prepare(np.arange(0))
        settings = len(_EQUATOR) if self.has_ancilla else 1
        self.procedure = self._procedure(prepare + inverse(prepare), settings, "zeros", True)
        self.sides = np.unique(cluster.left), np.unique(cluster.right)
        shared = len(np.intersect1d(*self.sides))
        self.count = len(self.sides[0]) * len(self.sides[1]) - shared * (shared + 1) // 2

    def fewest_circuits(self) -> int:
        """A bound on :meth:`circuits` that does not list the pairs."""
        new = max(0, self.count - len(self.runner.journal.keys(self.name)))
        return self.runner.planner.circuits(self.procedure, new)

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pair once, the row with the lower key first, as in every other call that meets it."""
        require_memory(200.0 * self.count, f"Measuring {self.count:,} pairs of rows", "Use fewer rows.")
        wanted = np.zeros((len(self.cluster.rows),) * 2, bool)
        wanted[np.ix_(*self.sides)] = True
        first, second = np.nonzero(np.triu(wanted | wanted.T, 1))
        return first, second

    @cached_property
    def keys(self) -> np.ndarray:  # type: ignore[override]
        halves = self.cluster.keys.view("<u8").reshape(-1, 2)
        return (halves[self.pairs[0]] + halves[self.pairs[1]]).view(KEY).ravel()

    def steps(self, items: np.ndarray) -> Steps:
        first, second = (self._prepare(side[items]) for side in self.pairs)
        read: Steps = [Turn(self.width - 1, towards_zero(_EQUATOR))] if self.has_ancilla else []
        return [*self._ancilla(), *second, *inverse(first), *read]

    def factor(self, readings: np.ndarray) -> np.ndarray:
        zeros = readings[..., 0]
        if self.has_ancilla:
            values = zeros[:, 0] - zeros[:, 2] + 1j * (zeros[:, 1] - zeros[:, 3])
        else:
            values = zeros[:, 0]
        table = np.eye(len(self.cluster.rows), dtype=values.dtype)
        table[self.pairs], table[self.pairs[::-1]] = values, values.conj()
        return table[np.ix_(self.cluster.left, self.cluster.right)]


def fits_rows(cluster: Circuit, kernel_kind: int) -> bool:
    """Whether the cluster is small enough for its state to be fitted."""
    return cluster.num_qubits + (kernel_kind == OVERLAP) <= MAX_ROW_QUBITS


def choose_method(cluster: ClusterRows, kernel_kind: int, runner: Runner, method: str) -> Method:
    """The way that ``method`` names or, for "auto", that now takes the fewest circuits for equal error."""
    if kernel_kind == PROJECTED:
        return BlochVectors(cluster, kernel_kind, runner)
    if method == "pairs" or not fits_rows(cluster.circuit, kernel_kind):
        return Pairs(cluster, kernel_kind, runner)
    states = States(cluster, kernel_kind, runner)
    if method == "rows" or cluster.simulated is not None:
        return states
    pairs, cost = Pairs(cluster, kernel_kind, runner), states.circuits()
    if runner.planner.mitigation:
        cost //= _NOISY_PAIRS_VARIANCE
    return pairs if pairs.fewest_circuits() < cost and pairs.circuits() < cost else states


def widen_rows(methods: list[Method], runner: Runner) -> None:
    """Repeat each row's measurements on more tiles, as long as a row still takes one circuit at most."""
    by_row = [method for method in methods if not isinstance(method, Pairs)]
    share = sum(method.procedure.settings / runner.planner.tiler.capacity(method.width) for method in by_row)
    for method in by_row:
        method.procedure = method.procedure._replace(repeats=min(max(int(1 / share), 1), _MAX_REPEATS))
