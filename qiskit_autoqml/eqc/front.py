"""The circuits that an EQC search leaves to choose from."""

from typing import Any, NamedTuple, TypedDict

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.eqc.calibration import Calibration
from qiskit_autoqml.evolution.elitist import ElitistSearch, Individual

# A circuit's ``origin``: a lineage began with it, mutations led to it, or it was cut from a larger one.
FIRST, EVOLVED, PRUNED = "first circuit", "evolved", "pruned"
# What takes the place of "evolved" in a random search.
RANDOM = "random"


class Candidate(TypedDict):
    """Evolved gates and their readout (see :mod:`readout`), in the form that model files store.

    ``calibration`` has the fields of a :class:`Calibration`. Without one, the expectation values serve as
    probabilities.
    """

    circuit: Circuit
    measured: np.ndarray
    readout: np.ndarray
    calibration: list[Any] | None
    family: str
    origin: str
    search_loss: float
    search_score: float


class TunedCircuit(NamedTuple):
    """A circuit tuned on all rows. ``calibration`` gives the logits that it was tuned on.

    ``held_out`` maps a fold to its validation rows' logits, from a sibling that was tuned without them.
    ``charge`` is added to their loss, for choices that did see those rows.
    """

    circuit: Circuit
    measured: np.ndarray
    readout: np.ndarray
    calibration: Calibration
    held_out: dict[int, np.ndarray]
    origin: str
    charge: float = 0.0


def origin_of(individual: Individual, search: ElitistSearch) -> str:
    return FIRST if search.is_founder(individual) else EVOLVED
