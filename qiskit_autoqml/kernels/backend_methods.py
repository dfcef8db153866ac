"""The ways to measure one cluster's factor of a kernel, and the choice between them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.circuits.simplify import OVERLAP, PROJECTED
from qiskit_autoqml.hardware import tomography
from qiskit_autoqml.hardware.journal import KEY
from qiskit_autoqml.hardware.mitigation import Reading
from qiskit_autoqml.hardware.outcomes import distinct_rows
from qiskit_autoqml.hardware.plan import Experiment, Procedure
from qiskit_autoqml.hardware.program import (
    HADAMARD,
    Steps,
    Template,
    Turn,
    bind,
    controlled,
    inverse,
    towards_zero,
)
from qiskit_autoqml.hardware.runner import Pending, Runner
from qiskit_autoqml.kernels.backend_matrix import Cluster, distinct_pairs
from qiskit_autoqml.support.memory import require_memory

MAX_ROW_QUBITS = max(tomography.SETTINGS)
# Without a fit, a row takes 3^qubits bases.
MAX_UNFITTED_ROW_QUBITS = 4
# Pairs run circuits twice as deep, and their correction magnifies shot noise.
_NOISY_PAIRS_VARIANCE = 2
_MAX_REPEATS = 4
_EQUATOR = tomography.AXES[[0, 1, 3, 4]]


class ClusterRows:
    """A cluster and the distinct rows to measure on it; ``left`` and ``right`` index them for each side.

    ``copy`` numbers the clusters that have the same gates. Each is measured in its own right, since the
    errors of a shared measurement would add up where those of separate ones average out. With
    ``simulate``, none of the right side's rows is measured, and ``simulated`` holds its result for them.
    """

    def __init__(
        self,
        cluster: Circuit,
        copy: int,
        X: np.ndarray,
        Y: np.ndarray | None,
        simulate: Callable[[Circuit, np.ndarray], np.ndarray] | None = None,
    ) -> None:
        self.circuit, self.copy = cluster.with_dense_features(), copy
        sides = [side[:, cluster.features] for side in (X, Y) if side is not None]
        self.simulated = None if simulate is None else simulate(self.circuit, sides.pop())
        self.rows, self.keys, index = distinct_rows(np.vstack(sides))
        self.left, self.right = index[: len(X)], index if Y is None else index[len(X) :]

    @property
    def is_constant(self) -> bool:
        """Whether both sides are in one state throughout, so that the cluster's factor is 1."""
        return len(self.rows) == 1 and self.simulated is None


class Method(ABC):
    """Turns a cluster's rows into an experiment, whose readings give one factor of the kernel.

    The overlap kernel depends on phases, which show only against a reference. So it uses an
    ancilla, which prepares the cluster's state if it is 1 and leaves all zeros if it is 0.
    """

    label: str
    reading: Reading
    # Whether idle circuits are run, to rescale the readings.
    corrects_depolarising = True

    def __init__(self, cluster: ClusterRows, kernel_kind: int, runner: Runner) -> None:
        self.cluster, self.runner = cluster, runner
        self.has_ancilla = kernel_kind == OVERLAP
        self.width = cluster.circuit.num_qubits + self.has_ancilla
        self.name = runner.name(self.label, cluster.circuit, cluster.copy, self.has_ancilla)
        no_items = self._prepare(np.arange(0))
        is_pair = self.reading == "zeros"
        measured = [self.width - 1] if is_pair and self.has_ancilla else range(self.width)
        template = Template.of(no_items + inverse(no_items) if is_pair else no_items, self.width, measured)
        self.procedure = Procedure(template, self._settings(), self.reading, self.corrects_depolarising)

    @cached_property
    def keys(self) -> np.ndarray:
        """A hash of each item."""
        return self.cluster.keys

    @abstractmethod
    def _settings(self) -> int:
        """How many circuits an item takes."""

    @abstractmethod
    def steps(self, items: np.ndarray) -> Steps:
        """The circuit for these items, with matrices that broadcast to (items, settings)."""

    def recipe(self) -> Cluster:
        """What ``kernel_matrix`` needs to know of this cluster."""
        cluster = self.cluster
        sides = {"left": cluster.left, "right": cluster.right, "simulated": cluster.simulated}
        return {"method": self.label, "width": self.width, "settings": self.procedure.settings, **sides}

    def experiment(self) -> Experiment:
        template, settings = self.procedure.template, self.procedure.settings
        return Experiment(
            self.name,
            self.keys,
            self.procedure,
            lambda items: template.angles(self.steps(items), (len(items), settings)),
        )

    def circuits(self, pending: Pending) -> int:
        """The circuits that it would take to measure what is new."""
        new = self.runner.new_items(self.name, self.keys, pending)
        return self.runner.planner.circuits(self.procedure, len(new))

    def _prepare(self, rows: np.ndarray) -> Steps:
        steps = bind(self.cluster.circuit, self.cluster.rows[rows, None])
        return controlled(steps, self.width - 1) if self.has_ancilla else steps

    def _ancilla(self) -> Steps:
        return [Turn(self.width - 1, HADAMARD)] if self.has_ancilla else []


class States(Method):
    """Each row's state, fitted to measurements in a few bases. Their products are a valid kernel."""

    label = "states"
    reading = "distribution"
    # The fit of a pure state removes depolarising noise.
    corrects_depolarising = False
    bases = staticmethod(tomography.bases)

    def _settings(self) -> int:
        return len(self.bases(self.width))

    def steps(self, items: np.ndarray) -> Steps:
        bases = self.bases(self.width)
        return [*self._ancilla(), *self._prepare(items), *(Turn(q, bases[:, q]) for q in range(self.width))]


class Densities(States):
    """Each row's density matrix, from every Pauli basis. Nothing is fitted, so the noise stays in."""

    label = "densities"
    bases = staticmethod(tomography.pauli_bases)


class BlochVectors(Method):
    """Each qubit's Bloch vector for each row: all that the projected kernel needs, at any width."""

    label = "bloch"
    reading = "marginals"

    def _settings(self) -> int:
        return len(tomography.AXES)

    def steps(self, items: np.ndarray) -> Steps:
        return [*self._prepare(items), *(Turn(q, towards_zero(tomography.AXES)) for q in range(self.width))]


class Pairs(Method):
    """Compute-uncompute on each pair of distinct rows; with an ancilla, a Hadamard test."""

    label = "pairs"
    reading = "zeros"

    def __init__(self, cluster: ClusterRows, kernel_kind: int, runner: Runner) -> None:
        super().__init__(cluster, kernel_kind, runner)
        self.sides = np.unique(cluster.left), np.unique(cluster.right)
        shared = len(np.intersect1d(*self.sides))
        self.count = len(self.sides[0]) * len(self.sides[1]) - shared * (shared + 1) // 2

    def _settings(self) -> int:
        return len(_EQUATOR) if self.has_ancilla else 1

    def fewest_circuits(self, pending: Pending) -> int:
        """A bound on :meth:`circuits` that does not list the pairs."""
        new = max(0, self.count - len(self.runner.known(self.name, pending)))
        return self.runner.planner.circuits(self.procedure, new)

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pair once, the row with the lower key first, as in every other call that meets it."""
        require_memory(200.0 * self.count, f"Measuring {self.count:,} pairs of rows", "Use fewer rows.")
        return distinct_pairs(*self.sides)

    @cached_property
    def keys(self) -> np.ndarray:
        halves = self.cluster.keys.view("<u8").reshape(-1, 2)
        return (halves[self.pairs[0]] + halves[self.pairs[1]]).view(KEY).ravel()

    def steps(self, items: np.ndarray) -> Steps:
        first, second = (self._prepare(side[items]) for side in self.pairs)
        read: Steps = [Turn(self.width - 1, towards_zero(_EQUATOR))] if self.has_ancilla else []
        return [*self._ancilla(), *second, *inverse(first), *read]


def most_row_qubits(kernel_kind: int, mitigation: bool) -> int:
    """The widest cluster that can be measured row by row. The overlap kernel's ancilla takes one qubit."""
    return (MAX_ROW_QUBITS if mitigation else MAX_UNFITTED_ROW_QUBITS) - (kernel_kind == OVERLAP)


def choose_method(
    cluster: ClusterRows, kernel_kind: int, runner: Runner, method: str, pending: Pending
) -> Method:
    """The way that ``method`` names or, for "auto", that now takes the fewest circuits for equal error."""
    arguments = cluster, kernel_kind, runner
    if kernel_kind == PROJECTED:
        return BlochVectors(*arguments)
    is_wide = cluster.circuit.num_qubits > most_row_qubits(kernel_kind, runner.mitigation)
    if method in ("pairs", "textbook") or is_wide:
        return Pairs(*arguments)
    if method == "rows" or cluster.simulated is not None:
        return States(*arguments) if runner.mitigation else Densities(*arguments)
    pairs = Pairs(*arguments)
    if not runner.mitigation:
        # Rows and pairs suffer from noise differently, and a raw entry must not depend on the row count.
        return pairs
    states = States(*arguments)
    cost = states.circuits(pending) // (_NOISY_PAIRS_VARIANCE if runner.planner.mitigation else 1)
    return pairs if pairs.fewest_circuits(pending) < cost and pairs.circuits(pending) < cost else states


def widen_rows(methods: list[Method], runner: Runner) -> None:
    """Repeat each row's measurements on more tiles, as long as a row still takes one circuit at most."""
    by_row = [method for method in methods if not isinstance(method, Pairs)]
    capacity = runner.planner.tiler.capacity
    share = sum(method.procedure.settings / capacity(method.procedure.template) for method in by_row)
    for method in by_row:
        method.procedure = method.procedure._replace(repeats=min(max(int(1 / share), 1), _MAX_REPEATS))
