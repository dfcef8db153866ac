"""Making and changing default genomes, always by whole genes."""

import numpy as np

from qiskit_autoqml.circuits.gates import CX, NONE
from qiskit_autoqml.kernel_search.layouts.genome import (
    ANGLE,
    ANGLE_BITS,
    BANDWIDTH,
    COMPONENTS,
    DATA_RX,
    DATA_RY,
    DATA_RZ,
    EMPTY,
    ENTANGLE,
    HEADER_BITS,
    LOG_C,
    READS,
    STEPS_PER_OCTAVE,
    TYPE,
    UNIT_WEIGHT,
    VIEW,
    WHITENING,
    LayoutGenome,
)

_MOVES = {
    "bandwidth": 14,
    "C": 14,
    "components": 4,
    "whitening": 3,
    "view": 2,
    "drop feature": 15,
    "weigh feature": 18,
    "swap feature": 5,
    "add feature": 9,
    "drop gate": 7,
    "turn gate": 5,
    "random gate": 6,
}
_MOVE_NAMES, _MOVE_SHARES = list(_MOVES), np.cumsum(list(_MOVES.values())) / sum(_MOVES.values())
MOST_COPIES = 6
_TOP_ANGLE = 2**ANGLE_BITS - 1


def _pairs(genome: LayoutGenome, width: int) -> list[int]:
    """The first qubits of disjoint pairs that a CX can join, if there are layers enough to use them."""
    if genome.num_layers < 5 or genome.substitutes[CX] == NONE:
        return []
    size = genome.max_cluster
    return [q for q in range(width - 1) if q % size % 2 == 0 and q % size + 1 < size]


def per_qubit(genome: LayoutGenome) -> int:
    """How many features a qubit carries without an entangler."""
    return min(2, genome.num_layers)


def capacity(genome: LayoutGenome, width: int) -> int:
    """How many features :func:`lay_out` can give a direction of their own on ``width`` qubits."""
    return width * per_qubit(genome) + 2 * len(_pairs(genome, width))


def lay_out(
    genome: LayoutGenome, features: np.ndarray, width: int, *, view: int = 0, whitening: int = 3
) -> np.ndarray:
    """The genome of a circuit on ``width`` qubits whose kernel is, at small angles, Gaussian in ``features``.

    Each gate moves the state in a direction of its own: a qubit has two (RY and RX), and a CX between
    two qubits opens two more. A feature is copied onto qubits in proportion to its variance, which lets
    the kernel narrow without wrapping round. Features that do not fit are dropped from the end.
    """
    features = features[: capacity(genome, width)]
    variances = np.square(genome.deviations(view, whitening)[features])
    counts = (width * variances / (variances.sum() or 1) + 0.25).astype(int).clip(1, MOST_COPIES)
    room = max(len(features), per_qubit(genome) * width)
    if view or features[0] < genome.num_columns:
        # Copies displace the last principal components, but no other feature.
        counts = 1 + np.diff(np.cumsum(counts - 1).clip(0, room - len(features)), prepend=0)
    owners = np.repeat(np.arange(len(features)), counts)[:room]
    ranks = np.concatenate([np.arange(count) for count in counts])[:room]
    # Copies get different weights, so that their periods do not coincide.
    stagger = np.where(counts[owners] > 1, 0.5 - ranks / np.maximum(1, counts[owners] - 1), 0)
    angles = UNIT_WEIGHT + STEPS_PER_OCTAVE * (stagger - np.log2(counts[owners]) / 2)
    reads = features[owners]

    # The strongest features, which come first, share a qubit last and with the weakest.
    slots = [(0, q, DATA_RY) for q in range(width)] + [(1, q, DATA_RX) for q in reversed(range(width))]
    genes = np.zeros((genome.num_layers, genome.num_qubits, 4), np.int16)
    genes[..., ANGLE] = UNIT_WEIGHT
    for qubit in _pairs(genome, width)[::-1][: max(0, len(reads) - 2 * width + 1) // 2]:
        slots = [(layer + 3 * (q == qubit + 1), q, kind) for layer, q, kind in slots]
        slots += [(3, qubit, DATA_RY), (4, qubit, DATA_RX)]
        genes[2, qubit, TYPE] = ENTANGLE
    for (layer, qubit, kind), feature, angle in zip(slots, reads, angles, strict=False):
        genes[layer, qubit, :3] = kind, feature, round(angle)

    components = features.max() - genome.num_columns
    components = components if components >= 0 and not view else 2 ** HEADER_BITS[COMPONENTS] - 1
    header = np.array([[28, 14, components, whitening, view]])
    return genome.pack(header, genes.reshape(1, -1, 4))[0]


def with_headers(
    genome: LayoutGenome, bits: np.ndarray, settings: np.ndarray, *, relative: bool
) -> np.ndarray:
    """Each genome with each (bandwidth, C) of ``settings``: (genomes * settings, bits)."""
    headers, genes = (np.repeat(part, len(settings), axis=0) for part in genome.unpack(bits))
    pair = [BANDWIDTH, LOG_C]
    headers[:, pair] = relative * headers[:, pair] + np.tile(settings, (len(bits), 1))
    return genome.pack(headers, genes)


def mutate(genome: LayoutGenome, bits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each genome after one move or, less and less often, more."""
    headers, genes = genome.unpack(bits)
    owners = np.repeat(np.arange(len(bits)), rng.geometric(0.6, len(bits)))
    moves = np.searchsorted(_MOVE_SHARES, rng.random(len(owners)))
    steps = rng.choice([-2, -1, -1, 1, 1, 2], len(owners))
    for owner, move, step, draws in zip(
        owners, moves, steps, rng.random((len(owners), 3)).tolist(), strict=True
    ):
        _move(genome, headers[owner], genes[owner], _MOVE_NAMES[move], step, *draws)
    return genome.pack(headers, genes)


def _move(
    genome: LayoutGenome,
    header: np.ndarray,
    genes: np.ndarray,
    move: str,
    step: int,
    where: float,
    what: float,
    how: float,
) -> None:
    """Apply one move in place. ``where``, ``what`` and ``how`` are uniform draws."""
    if move == "bandwidth":
        header[BANDWIDTH] += 2 * step
        return
    if move == "C":
        header[LOG_C] += step
        return
    if move == "whitening":
        header[WHITENING] += np.sign(step)
        return
    if move == "view":
        header[VIEW] = int(what * len(genome.view_spreads))
        return
    if move == "components":
        header[COMPONENTS] += step * (1 + header[COMPONENTS] // 8)
        return

    types = genes[:, TYPE]
    is_data = (types >= DATA_RX) & (types <= DATA_RZ)
    data_gates = is_data.nonzero()[0]
    if move == "random gate" or not len(data_gates):
        feature = int(how * 1e6) % len(genome.spreads)
        genes[int(where * len(genes))] = 1 + int(what * 7), feature, int(how * _TOP_ANGLE), step < 0
        return
    gate = data_gates[int(where * len(data_gates))]
    feature = genes[gate, READS]
    # Columns and components span the same space, so a circuit mostly keeps to one kind.
    low, high = (
        (0, genome.num_columns) if feature < genome.num_columns else (genome.num_columns, len(genome.spreads))
    )
    if header[VIEW]:
        low, high = 0, len(genome.view_spreads[header[VIEW]])
    other = low + int(what * (high - low))
    if move == "drop feature":
        types[is_data & (genes[:, READS] == feature)] = EMPTY
    elif move == "weigh feature":
        genes[is_data & (genes[:, READS] == feature), ANGLE] += 4 * step
    elif move == "swap feature":
        genes[is_data & (genes[:, READS] == feature), READS] = other
    elif move == "drop gate":
        present = types.nonzero()[0]
        types[present[int(where * len(present))]] = EMPTY
    elif move == "turn gate":
        genes[gate, TYPE] = DATA_RX + int(what * 3)
        genes[gate, ANGLE] += 2 * step
    elif len(free := (types == EMPTY).nonzero()[0]):
        layer = free[0] // genome.num_qubits
        free = free[free < (layer + 1) * genome.num_qubits]
        genes[free[int(how * len(free))], :3] = (DATA_RY, DATA_RX)[layer % 2], other, genes[gate, ANGLE]
