"""What a kernel search is given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.features.learned import LearnedFeatures
from qiskit_autoqml.features.splits import stratified_subset
from qiskit_autoqml.support.deadline import NEVER, Deadline

# From a circuit, the pool and the projected kernel's gamma.
GramSource = Callable[[Circuit, np.ndarray, float], np.ndarray]


@dataclass(frozen=True)
class SearchData:
    """Rows of the feature pool with their targets, and how kernels on them are computed and scored.

    ``y`` holds indices into ``classes``, or regression targets if that is ``None``. ``epsilon`` is the
    regression tube in standard deviations of ``y``. ``gram_source`` replaces the compiled engine, and
    ``on_backend`` says that it measures on a backend, where each circuit has a price.
    ``widest_cluster`` is the most qubits that a layout may entangle, for checking the memory at once.
    ``huber`` sets the SVM's loss, as in ``Splits``. ``learned`` has the features beyond the pool. Tuning
    stops at ``deadline``.
    """

    pool: np.ndarray
    y: np.ndarray
    classes: np.ndarray | None
    weights: np.ndarray
    groups: np.ndarray
    strata: np.ndarray
    kernel_kind: int
    epsilon: float = 0.0
    scoring: Any = None
    gram_source: GramSource | None = None
    on_backend: bool = False
    threads: int = 1
    executor: Any = None
    widest_cluster: int = 1
    huber: float = 0.0
    learned: LearnedFeatures | None = None
    deadline: Deadline = NEVER

    @cached_property
    def independent_rows(self) -> int:
        return len(np.unique(self.groups))

    @property
    def tube(self) -> float | None:
        """``epsilon`` as an SVM takes it: ``None`` for classification."""
        return self.epsilon if self.classes is None else None

    def sample(self, size: int, rng: np.random.Generator) -> "SearchData":
        # Ten rows of each of very many classes would outgrow the sample.
        least = int(np.clip(size // (self.strata.max() + 1), 5, 10))
        return self.subset(stratified_subset(self.strata, size, rng, least))

    def subset(self, rows: np.ndarray) -> "SearchData":
        by_row = ("pool", "y", "weights", "groups", "strata")
        return replace(self, **{name: getattr(self, name)[rows] for name in by_row})


def target_units(y: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The mean and spread by which regression targets are standardised."""
    mean = float(np.average(y, weights=weights))
    return mean, float(np.sqrt(np.average((y - mean) ** 2, weights=weights))) or 1.0
