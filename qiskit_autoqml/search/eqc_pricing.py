"""What a circuit must pay for its size, and removing the gates that do not earn it.

Prices are in the unit of the summed loss, so a gate needs the same evidence whatever the number of rows.
"""

import numpy as np

from qiskit_autoqml.circuits.circuit import NONE, PARTNER, QUBIT
from qiskit_autoqml.circuits.eqc_genome import Genome
from qiskit_autoqml.engine.states import statevectors
from qiskit_autoqml.search.eqc_tuning import Rows

_GATE, _TWO_QUBIT_GATE, _LAYER, _OUTCOME = 0.15, 1.0, 0.05, 0.5
# The weight of the Occam factor, which charges for each angle by how finely the rows have to fix it.
_OCCAM = 0.5
# Each rotation's prior is re-estimated from its own weights, as if one more had this square.
_TYPICAL_SQUARE = 0.1
_NEGLIGIBLE_ANGLE = 0.05
_EVALUATIONS = 30


def settled(genome: Genome, rows: Rows, markup: float = 1.0) -> Genome:
    """The genome tuned, pruned at ``markup`` times the usual prices, and tuned again."""
    pruned = _pruned(rows.tuned(genome, _EVALUATIONS), rows, markup)
    return rows.tuned(_without_constant_qubits(pruned), _EVALUATIONS // 2)


def fitness(genome: Genome, rows: Rows) -> float:
    """The loss, the Occam factor of Laplace's approximation, and the price of the circuit."""
    near, counts = rows.curvature(genome), genome.gate_counts
    occam = 0.5 * (np.linalg.slogdet(near.hessian)[1] - np.log(near.stiffness).sum())
    price = _GATE * counts.sum() + _TWO_QUBIT_GATE * counts[genome.wiring[:, PARTNER] != NONE].sum()
    return float(near.loss + _OCCAM * occam + price + _LAYER * genome.depth + _OUTCOME * len(genome.readout))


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


def _pruned(genome: Genome, rows: Rows, markup: float) -> Genome:
    """Drop the least useful gate while that lowers the fitness, moving the other weights to make up for it.

    This is Hassibi and Stork's optimal brain surgeon. One gate that reads a feature always stays.
    """
    near = rows.curvature(genome)
    inverse, values = np.linalg.inv(near.hessian), genome.weights[near.turns, near.reads]
    prices = markup * (_GATE + _LAYER + _TWO_QUBIT_GATE * (genome.wiring[near.turns, PARTNER] != NONE))
    is_gate = near.reads > 0
    for _ in range(is_gate.sum() - 1):
        variance = np.where(is_gate, inverse.diagonal(), 1.0)
        worth = 0.5 * (values**2 / variance + _OCCAM * np.log(variance * near.stiffness))
        shortfall = np.where(is_gate, prices - worth, 0.0)
        term = shortfall.argmax()
        if not shortfall[term] > 0:
            break
        column = inverse[term] / inverse[term, term]
        values -= values[term] * column
        inverse -= column[:, None] * inverse[term]
        is_gate[term] = False

    weights = np.zeros(genome.weights.shape)
    weights[near.turns, near.reads] = values * (is_gate | (near.reads == 0))
    # MacKay's update: the weights that the rows determine, over their squared size.
    determined = np.bincount(near.turns, is_gate * (1 - near.stiffness * inverse.diagonal()), len(weights))
    stiffness = (determined + 1) / (np.square(weights[:, 1:]).sum(axis=1) + _TYPICAL_SQUARE)
    matters = weights[:, 1:].any(axis=1) | (np.abs(weights[:, 0]) > _NEGLIGIBLE_ANGLE)
    return Genome(genome.wiring, weights, stiffness, genome.readout).keep(matters | ~matters.any())
