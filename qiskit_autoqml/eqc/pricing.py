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
from qiskit_autoqml.eqc.genome import Genome
from qiskit_autoqml.eqc.tuning import Rows

# A gate costs a little for each other gate, so small circuits grow freely and large ones need good reason.
_GATE_PAIR, _TWO_QUBIT_GATE, _LAYER, _OUTCOME = 0.003, 1.0, 0.02, 0.5
_ROWS_AT_LIST_PRICE = 200
# The weight of the Occam factor, which charges for each angle by how finely the rows have to fix it.
_OCCAM = 0.3
# Each rotation's prior is re-estimated from its own weights, as if one more had this square.
_TYPICAL_SQUARE = 0.1
_EVALUATIONS = 30


def settled(genome: Genome, rows: Rows, markup: float = 1.0, spared: Any = False) -> Genome:
    """The genome tuned, pruned at ``markup`` times the usual prices, and tuned again.

    ``spared`` marks the rotations, or says of all, that pruning leaves alone.
    """
    pruned = _pruned(rows.tuned(genome, _EVALUATIONS), rows, markup, spared)
    return rows.tuned(_without_constant_qubits(pruned.merged()), _EVALUATIONS // 2)


def charged_loss(genome: Genome, rows: Rows) -> float:
    """The summed loss, plus what fitting the angles and picking the features may have gained by chance."""
    near = rows.curvature(genome)
    occam = 0.5 * (np.linalg.slogdet(near.hessian)[1] - np.log(near.stiffness).sum())
    return float(near.loss + _OCCAM * occam + _surprise(genome, rows.num_columns))


def price(genome: Genome, num_rows: int) -> float:
    counts = genome.gate_counts
    entangling = _TWO_QUBIT_GATE * counts[genome.wiring[:, PARTNER] != NONE].sum()
    gates = _GATE_PAIR * counts.sum() ** 2 / 2 + entangling
    return float(_inflation(num_rows) * (gates + _LAYER * genome.depth + _OUTCOME * len(genome.readout)))


def _inflation(num_rows: int) -> float:
    return math.sqrt(max(1.0, num_rows / _ROWS_AT_LIST_PRICE))


def _surprise(genome: Genome, num_columns: int) -> float:
    """The log of the number of ways in which each rotation's features could have been picked.

    Reading all columns, or all components up to some one, takes no picking.
    """
    total = 0.0
    for reads in genome.weights[:, 1:] != 0:
        components = reads[num_columns:].nonzero()[0]
        ways = math.comb(num_columns, np.count_nonzero(reads[:num_columns]))
        total += math.log(ways * math.comb(components.max(initial=0) + 1, len(components)))
    return total


def _without_constant_qubits(genome: Genome) -> Genome:
    """Fold each lone qubit that reads no feature into the readout. The probabilities stay the same."""
    reading = genome.wiring[genome.weights[:, 1:].any(axis=1), QUBIT].tolist()
    # Renumbering an entangled qubit could take its gates off the coupling map.
    lowest = genome.wiring[:, PARTNER].max() + 1
    for qubit in range(genome.num_qubits - 1, lowest - 1, -1):
        if reading and qubit not in reading:
            own = genome.keep(genome.wiring[:, QUBIT] == qubit).to_circuit(np.empty(0)).without_idle_qubits()
            genome = genome.without_qubit(qubit, abs(statevectors(own, np.zeros((1, 1)))[0, 1]) ** 2)
    return genome


def _pruned(genome: Genome, rows: Rows, markup: float, spared: Any) -> Genome:
    """Drop the least useful gate while that lowers the fitness, moving the other weights to make up for it.

    This is Hassibi and Stork's optimal brain surgeon. One gate that reads a feature always stays.
    """
    near, markup = rows.curvature(genome), markup * _inflation(len(rows.y))
    inverse, values = np.linalg.inv(near.hessian), genome.weights[near.turns, near.reads]
    prices = markup * (
        _GATE_PAIR * genome.size + _LAYER + _TWO_QUBIT_GATE * (genome.wiring[near.turns, PARTNER] != NONE)
    )
    prices[np.broadcast_to(spared, len(genome.wiring))[near.turns]] = -np.inf
    is_offset, kept = near.reads == 0, np.ones(len(values), bool)
    while True:
        # An offset is a gate of its own only once its rotation reads no feature.
        reading = np.bincount(near.turns, kept & ~is_offset)
        removable = kept & np.where(is_offset, reading[near.turns] == 0, reading.sum() > 1)
        variance = np.where(removable, inverse.diagonal(), 1.0)
        worth = 0.5 * (values**2 / variance + _OCCAM * np.log(variance * near.stiffness))
        shortfall = np.where(removable, prices - worth, 0.0)
        term = shortfall.argmax()
        if not shortfall[term] > 0 or kept.sum() == 1:
            break
        column = inverse[term] / inverse[term, term]
        values -= values[term] * column
        inverse -= column[:, None] * inverse[term]
        kept[term] = False

    weights = np.zeros(genome.weights.shape)
    weights[near.turns, near.reads] = values * kept
    # MacKay's update: the weights that the rows determine, over their squared size.
    determined = np.bincount(near.turns, (kept & ~is_offset) * (1 - near.stiffness * inverse.diagonal()))
    stiffness = (determined + 1) / (np.square(weights[:, 1:]).sum(axis=1) + _TYPICAL_SQUARE)
    return Genome(genome.wiring, weights, stiffness, genome.readout).keep(kept[is_offset])
