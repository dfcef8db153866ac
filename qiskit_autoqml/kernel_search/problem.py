"""What a kernel search is given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit

GramSource = Callable[[Circuit, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Problem:
    """Rows of the feature pool with their targets, and how kernels on them are computed and scored.

    ``y`` holds indices into ``classes``, or regression targets if that is ``None``. ``epsilon`` is the
    regression tube in standard deviations of ``y``. ``gram_source`` replaces the compiled engine.
    """

    pool: np.ndarray
    y: np.ndarray
    classes: np.ndarray | None
    weights: np.ndarray
    links: np.ndarray
    strata: np.ndarray
    code: int
    epsilon: float = 0.0
    scoring: Any = None
    gram_source: GramSource | None = None
    threads: int = 1
    executor: Any = None

    @cached_property
    def independent_rows(self) -> int:
        return len(np.unique(self.links))

    def subset(self, rows: np.ndarray) -> "Problem":
        by_row = ("pool", "y", "weights", "links", "strata")
        return replace(self, **{name: getattr(self, name)[rows] for name in by_row})


@dataclass(frozen=True)
class Finalist:
    """A row of the Pareto front. ``penalty`` is the SVM's C; ``sharpness`` calibrates its margins."""

    circuit: Circuit
    penalty: float
    sharpness: float
    figures: dict[str, float]


def target_units(y: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The mean and spread by which regression targets are standardised."""
    mean = float(np.average(y, weights=weights))
    return mean, float(np.sqrt(np.average((y - mean) ** 2, weights=weights))) or 1.0
