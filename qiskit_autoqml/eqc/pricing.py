"""What a circuit must pay for its size, and removing the gates that do not earn it.

Prices are in the unit of the summed loss. They rise with the square root of the number of rows, so more
data buys a larger circuit, but not at any cost.
"""

import math
from typing import Any

import numpy as np

from qiskit_autoqml.circuits.circuit import PARTNER, QUBIT
from qiskit_autoqml.circuits.gates import NONE
from qiskit_autoqml.engine.states import statevectors
from qiskit_autoqml.eqc.ansatz import Ansatz
from qiskit_autoqml.eqc.tuning import Dataset

# The price of gates is quadratic in their number, so small circuits grow more freely than large ones.
_GATE_PAIR, _TWO_QUBIT_GATE, _LAYER, _OUTCOME = 0.003, 1.0, 0.02, 0.5
_ROWS_AT_LIST_PRICE = 200
# The weight of the Occam factor, which penalises each weight by how precisely the data determines it.
_OCCAM = 0.3
# One pseudo-weight with this square keeps the estimate of a rotation's prior precision finite.
_TYPICAL_SQUARE = 0.1
_EVALUATIONS = 30


def tuned_and_pruned(
    ansatz: Ansatz, rows: Dataset, price_factor: float = 1.0, protected: Any = False
) -> Ansatz:
    """The ansatz tuned, pruned at ``price_factor`` times the usual prices, and tuned again.

    ``protected`` is a mask of the rotations that pruning leaves alone, or one bool for all of them.
    """
    pruned = _pruned(rows.tuned(ansatz, _EVALUATIONS), rows, price_factor, protected)
    return rows.tuned(_without_constant_qubits(pruned.merged()), _EVALUATIONS // 2)


def penalised_loss(ansatz: Ansatz, rows: Dataset) -> float:
    """The summed loss, plus penalties for overfitting by the weights and by the choice of features."""
    curvature = rows.curvature(ansatz)
    occam = 0.5 * (np.linalg.slogdet(curvature.hessian)[1] - np.log(curvature.precision).sum())
    return float(curvature.loss + _OCCAM * occam + _feature_choice_cost(ansatz, rows.num_columns))


def price(ansatz: Ansatz, num_rows: int) -> float:
    counts = ansatz.gate_counts
    entangling = _TWO_QUBIT_GATE * counts[ansatz.wiring[:, PARTNER] != NONE].sum()
    gates = _GATE_PAIR * counts.sum() ** 2 / 2 + entangling
    return float(_price_level(num_rows) * (gates + _LAYER * ansatz.depth + _OUTCOME * len(ansatz.readout)))


def _price_level(num_rows: int) -> float:
    return math.sqrt(max(1.0, num_rows / _ROWS_AT_LIST_PRICE))


def _feature_choice_cost(ansatz: Ansatz, num_columns: int) -> float:
    """The log of the number of ways in which each rotation's features could have been picked.

    Reading all columns, or the leading components, involves no choice and costs nothing.
    """
    total = 0.0
    for is_read in ansatz.weights[:, 1:] != 0:
        components = is_read[num_columns:].nonzero()[0]
        ways = math.comb(num_columns, np.count_nonzero(is_read[:num_columns]))
        total += math.log(ways * math.comb(components.max(initial=0) + 1, len(components)))
    return total


def _without_constant_qubits(ansatz: Ansatz) -> Ansatz:
    """Fold each lone qubit that reads no feature into the readout. The probabilities stay the same."""
    reading = ansatz.wiring[ansatz.weights[:, 1:].any(axis=1), QUBIT].tolist()
    # Renumbering an entangled qubit could take its gates off the coupling map.
    lowest = ansatz.wiring[:, PARTNER].max() + 1
    for qubit in range(ansatz.num_qubits - 1, lowest - 1, -1):
        if reading and qubit not in reading:
            own = ansatz.keep(ansatz.wiring[:, QUBIT] == qubit).to_circuit(np.empty(0)).without_idle_qubits()
            ansatz = ansatz.without_qubit(qubit, abs(statevectors(own, np.zeros((1, 1)))[0, 1]) ** 2)
    return ansatz


def _pruned(ansatz: Ansatz, rows: Dataset, price_factor: float, protected: Any) -> Ansatz:
    """Drop the least useful gate while that lowers the fitness, moving the other weights to make up for it.

    This is Hassibi and Stork's optimal brain surgeon. One gate that reads a feature always stays.
    """
    curvature, price_factor = rows.curvature(ansatz), price_factor * _price_level(len(rows.y))
    inverse, values = (
        np.linalg.inv(curvature.hessian),
        ansatz.weights[curvature.term_rotations, curvature.term_columns],
    )
    prices = price_factor * (
        _GATE_PAIR * ansatz.size
        + _LAYER
        + _TWO_QUBIT_GATE * (ansatz.wiring[curvature.term_rotations, PARTNER] != NONE)
    )
    prices[np.broadcast_to(protected, len(ansatz.wiring))[curvature.term_rotations]] = -np.inf
    is_offset, kept = curvature.term_columns == 0, np.ones(len(values), bool)
    while True:
        # An offset is a gate of its own only once its rotation reads no feature.
        reading = np.bincount(curvature.term_rotations, kept & ~is_offset)
        removable = kept & np.where(is_offset, reading[curvature.term_rotations] == 0, reading.sum() > 1)
        variance = np.where(removable, inverse.diagonal(), 1.0)
        worth = 0.5 * (values**2 / variance + _OCCAM * np.log(variance * curvature.precision))
        shortfall = np.where(removable, prices - worth, 0.0)
        term = shortfall.argmax()
        if not shortfall[term] > 0 or kept.sum() == 1:
            break
        column = inverse[term] / inverse[term, term]
        values -= values[term] * column
        inverse -= column[:, None] * inverse[term]
        kept[term] = False

    weights = np.zeros(ansatz.weights.shape)
    weights[curvature.term_rotations, curvature.term_columns] = values * kept
    # MacKay's update: the number of well-determined weights over their sum of squares.
    determined = np.bincount(
        curvature.term_rotations, (kept & ~is_offset) * (1 - curvature.precision * inverse.diagonal())
    )
    precision = (determined + 1) / (np.square(weights[:, 1:]).sum(axis=1) + _TYPICAL_SQUARE)
    return Ansatz(ansatz.wiring, weights, precision, ansatz.readout).keep(kept[is_offset])
