"""An ansatz's fitness, and pruning the weights and gates that do not earn their price."""

import math
from typing import Any

import numpy as np

from qiskit_autoqml.circuits.circuit import KIND, PARTNER, QUBIT
from qiskit_autoqml.circuits.gates import two_qubit_costs
from qiskit_autoqml.engine.states import statevectors
from qiskit_autoqml.eqc.deep.ansatz import Ansatz
from qiskit_autoqml.eqc.deep.tuning import AnsatzTuner
from qiskit_autoqml.eqc.pricing import ROTATION_PRICE, device_cost, device_price, price_level

# The training loss overstates what a gate gains, so prices count double against it.
_IN_TRAINING = 2.0
# Charges against overfitting: for each pair of weights, so that small ansatzes grow more freely than large
# ones, for each weight, and for each outcome that the readout has to learn.
_WEIGHT_PAIR, _WEIGHT, _OUTCOME = 0.003, 0.015, 0.4
# The weight of the Occam factor, which penalises each weight by how precisely the data determines it.
_OCCAM = 0.3
# One pseudo-weight with this square keeps the estimate of a rotation's prior precision finite.
_TYPICAL_SQUARE = 0.1
_EVALUATIONS = 30


def tuned_and_pruned(
    ansatz: Ansatz, tuner: AnsatzTuner, price_factor: float = 1.0, protected: Any = False
) -> Ansatz:
    """The ansatz tuned, pruned at ``price_factor`` times the usual prices, and tuned again.

    ``protected`` is a mask of the rotations that pruning leaves alone, or one bool for all of them.
    """
    pruned = _pruned(tuner.tuned(ansatz, _EVALUATIONS), tuner, price_factor, protected)
    return tuner.tuned(_without_constant_qubits(pruned.merged()), _EVALUATIONS // 2)


def fitness(ansatz: Ansatz, tuner: AnsatzTuner) -> float:
    """The summed training loss, plus charges against overfitting, plus the price of the circuit."""
    curvature, count = tuner.curvature(ansatz), len(tuner.y)
    occam = 0.5 * (np.linalg.slogdet(curvature.hessian)[1] - np.log(curvature.precision).sum())
    weights = (_WEIGHT_PAIR * ansatz.num_weights / 2 + _WEIGHT) * ansatz.num_weights
    charges = _OCCAM * occam + _feature_choice_cost(ansatz, tuner.num_columns)
    charges += price_level(count) * (weights + _OUTCOME * len(ansatz.readout))
    entanglers = two_qubit_costs(ansatz.wiring[:, KIND]).sum()
    price = count * device_price(ansatz.num_qubits, ansatz.size, entanglers, count)
    return float(curvature.loss + charges + _IN_TRAINING * price)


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


def _pruned(ansatz: Ansatz, tuner: AnsatzTuner, price_factor: float, protected: Any) -> Ansatz:
    """Drop the least useful weight while that lowers the fitness, moving the others to make up for it.

    This is Hassibi and Stork's optimal brain surgeon. One weight of a feature always stays.
    """
    curvature, price_factor = tuner.curvature(ansatz), price_factor * price_level(len(tuner.y))
    inverse = np.linalg.inv(curvature.hessian)
    values = ansatz.weights[curvature.term_rotations, curvature.term_columns]
    entanglers = two_qubit_costs(ansatz.wiring[:, KIND])[curvature.term_rotations]
    gate_prices = _IN_TRAINING * ROTATION_PRICE * device_cost(0, 1, entanglers)
    is_protected = np.broadcast_to(protected, ansatz.size)[curvature.term_rotations]
    is_offset, kept = curvature.term_columns == 0, np.ones(len(values), bool)
    while True:
        # An offset can go only once its rotation reads no feature, and the gate goes with it.
        reading = np.bincount(curvature.term_rotations, kept & ~is_offset)
        own = reading[curvature.term_rotations]
        removable = kept & ~is_protected & np.where(is_offset, own == 0, reading.sum() > 1)
        prices = price_factor * (
            _WEIGHT_PAIR * ansatz.num_weights + _WEIGHT + gate_prices / np.maximum(own, 1)
        )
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
