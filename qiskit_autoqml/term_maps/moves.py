"""Random maps, and random changes to a map: to one term, to a layer of them, or to the whole block.

``dice`` is the state of a random generator, an array of one uint64, so that threads share nothing.
"""

import numpy as np

from qiskit_autoqml.support.compiling import without_allocation
from qiskit_autoqml.term_maps.genes import (
    COLUMN,
    COUNT,
    CZ_TERM,
    EACH_BLOCK,
    FIELDS,
    FIRST_PAIR,
    FORM,
    HADAMARDS,
    KIND,
    LOG_C,
    MAX_LOG_C,
    MAX_READS,
    MAX_REPEATS,
    MAX_TERMS,
    MAX_WEIGHT,
    OFFSET,
    OFFSET_STEPS,
    PARTNER,
    QUBIT,
    RAW,
    REPEATS,
    SUM,
    UNIT,
    WEIGHT,
    WIDTH,
    Vocabulary,
)

# People write round multiples of a feature, and smaller ones of a product. Tuning reaches the rest.
_SINGLE_WEIGHTS = np.repeat(UNIT // 2 * np.array([1, 2, 4, 6, 8]), [1, 7, 7, 4, 1])
_PAIR_WEIGHTS = UNIT // 2 * np.array([1, 2, 4])
_FIRST_LOG_C = 8

# Each move's share among those that keep a map's wiring, those that change it, and those that tune weights.
_MOVES = {
    "kind": (14, 14, 4),
    "angle": (7, 14, 2),
    "term": (9, 12, 2),
    "swap column": (3, 5, 2),
    "repeats": (1, 3, 1),
    "layer": (1, 4, 1),
    "insert": (0, 12, 3),
    "delete": (0, 9, 4),
    "rewire": (0, 5, 1),
    "reorder": (1, 6, 1),
    "add qubit": (0, 1, 0),
    "drop qubit": (0, 3, 1),
    "unroll": (0, 1, 0),
    "read": (0, 3, 22),
    "nudge": (0, 2, 44),
    "stretch": (0, 1, 6),
    "offset": (0, 1, 2),
    "C": (0, 2, 4),
}
_KIND, _ANGLE, _TERM, _SWAP_COLUMN, _REPEATS, _LAYER, _INSERT, _DELETE, _REWIRE = range(9)
_REORDER, _ADD_QUBIT, _DROP_QUBIT, _UNROLL, _READ, _NUDGE, _STRETCH, _OFFSET, _C = range(9, 18)
TERM_MOVES, WIRING_MOVES, TUNING_MOVES = (
    np.repeat(np.arange(len(_MOVES)), shares) for shares in zip(*_MOVES.values(), strict=True)
)


def new_dice(rng: np.random.Generator) -> np.ndarray:
    return rng.integers(2**63, size=1, dtype=np.uint64)


@without_allocation
def uniform(dice: np.ndarray) -> float:
    """Knuth's 64-bit linear congruential generator. NumPy's would take seconds longer to compile."""
    dice[0] = dice[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return ((dice[0] >> np.uint64(33)) + 0.5) / 2.0**31


@without_allocation
def _copy_rows(source: np.ndarray, start: int, stop: int, out: np.ndarray, to: int) -> None:
    """``out[to:] = source[start:stop]``, which may overlap. numba's own takes seconds to compile."""
    for step in range(stop - start):
        row = stop - start - 1 - step if to > start else step
        for field in range(FIELDS):
            out[to + row, field] = source[start + row, field]


@without_allocation
def _draw_kind(term: np.ndarray, words: Vocabulary, dice: np.ndarray) -> None:
    """Another kind like the term's own: a rotation of one qubit or of two, or a fixed gate."""
    kinds = words.singles if term[KIND] < FIRST_PAIR else words.pairs if term[KIND] < CZ_TERM else words.fixed
    term[KIND] = kinds[int(uniform(dice) * len(kinds))]


@without_allocation
def _draw_angle(genes: np.ndarray, t: int, words: Vocabulary, dice: np.ndarray) -> None:
    """A round multiple of the term's own columns or, on a lone qubit, any weighted sum."""
    term = genes[t]
    for field in range(FORM, FIELDS):
        term[field] = 0
    term[COLUMN], term[COLUMN + 1] = genes[0, COLUMN + term[QUBIT]], genes[0, COLUMN + term[PARTNER]]
    term[WEIGHT] = _SINGLE_WEIGHTS[int(uniform(dice) * len(_SINGLE_WEIGHTS))]
    if genes[0, WIDTH] == 1:
        for k in range(1 + int(uniform(dice) * 4)):
            term[COLUMN + k] = uniform(dice) * words.columns
            term[WEIGHT + k] = (uniform(dice) - uniform(dice)) * 7 * UNIT
    elif term[QUBIT] != term[PARTNER]:
        term[WEIGHT], form = _PAIR_WEIGHTS[int(uniform(dice) * 3)], int(uniform(dice) * 7)
        if form < 6:
            term[FORM] = 1 + form // 3
        else:
            term[WEIGHT + 1] = term[WEIGHT] if uniform(dice) < 0.5 else -term[WEIGHT]


@without_allocation
def _insert(
    genes: np.ndarray,
    t: int,
    qubit: int,
    partner: int,
    fixed_share: float,
    words: Vocabulary,
    dice: np.ndarray,
) -> None:
    is_fixed = len(words.fixed) > 0 and (uniform(dice) < fixed_share or not len(words.pairs))
    if genes[0, COUNT] < MAX_TERMS:
        _copy_rows(genes, t, genes[0, COUNT] + 1, genes, t + 1)
        genes[0, COUNT] += 1
        genes[t, QUBIT], genes[t, PARTNER] = qubit, partner
        genes[t, KIND] = 0 if qubit == partner else CZ_TERM if is_fixed else FIRST_PAIR
        _draw_kind(genes[t], words, dice)
        _draw_angle(genes, t, words, dice)


@without_allocation
def _spread(genes: np.ndarray, t: int, with_angle: bool) -> None:
    """Give term ``t``'s kind, and perhaps its form and weights, to all terms on as many qubits."""
    for other in range(1, genes[0, COUNT] + 1):
        if (genes[other, KIND] < FIRST_PAIR) == (genes[t, KIND] < FIRST_PAIR):
            genes[other, KIND] = genes[t, KIND]
            for field in range(FORM, FIELDS if with_angle else 0):
                if not COLUMN <= field < WEIGHT:
                    genes[other, field] = genes[t, field]


@without_allocation
def swap_columns(genes: np.ndarray, a: int, b: int) -> None:
    for t in range(genes[0, COUNT] + 1):
        for field in range(COLUMN, WEIGHT):
            genes[t, field] = b if genes[t, field] == a else a if genes[t, field] == b else genes[t, field]


@without_allocation
def draw_map(genes: np.ndarray, width: int, words: Vocabulary, dice: np.ndarray) -> None:
    """A map as people write them: layers of a term on each qubit and then on a chain of pairs, or all pairs.

    The pairs carry data, in a block that may repeat, or are fixed gates between layers that differ.
    """
    header, is_fixed = genes[0], 1.0 * (width > 1 and not len(words.pairs))
    header[WIDTH], header[COUNT], header[LOG_C] = width, 0, _FIRST_LOG_C
    header[REPEATS] = 1 + (width > 1 and not is_fixed and uniform(dice) < 0.6)
    header[HADAMARDS] = (
        words.has_hadamard * (uniform(dice) < 0.9 - 0.75 * is_fixed) * (1 + (uniform(dice) < 0.9))
    )
    header[RAW] = width > 1 and uniform(dice) < words.raw_share
    for qubit in range(MAX_READS):
        header[COLUMN + qubit] = qubit % words.columns
    for qubit in range(width):
        swap_columns(genes, header[COLUMN + qubit], int(uniform(dice) * words.columns))
    style = uniform(dice)
    is_chain = uniform(dice) < (0.4 if style < 0.15 else 0.9)
    for layer in range(1 + int(is_fixed)):
        for qubit in range(width):
            _insert(genes, header[COUNT] + 1, qubit, qubit, is_fixed, words, dice)
        for partner in range(1, 0 if layer else width):
            for qubit in range((partner - 1) * is_chain, partner):
                _insert(genes, header[COUNT] + 1, qubit, partner, is_fixed, words, dice)
    # In Qiskit's maps, all terms on as many qubits are alike. In others they share only an axis, or nothing.
    for kind in words.pairs:
        if kind == FIRST_PAIR + 4 * genes[1, KIND] and width > 1 and not is_fixed and 0.04 < style < 0.4:
            genes[width + 1, KIND] = kind
    for t in range(1, min(width + 2, header[COUNT] + 1), width):
        if style < 0.5 or (t > 1 and is_fixed):
            _spread(genes, t, style < 0.15)


@without_allocation
def _add_qubit(genes: np.ndarray, words: Vocabulary, dice: np.ndarray) -> None:
    """One more qubit with a column and a term of its own, joined to one of the others."""
    width, count = genes[0, WIDTH], genes[0, COUNT]
    if width < words.max_width and count < MAX_TERMS - 1:
        genes[0, WIDTH] += 1
        for _ in range(4):
            genes[0, COLUMN + width], is_new = uniform(dice) * words.columns, True
            for qubit in range(width):
                is_new &= genes[0, COLUMN + qubit] != genes[0, COLUMN + width]
            if is_new:
                break
        place = count + 1 if uniform(dice) < 0.5 else 1 + int(uniform(dice) * count)
        _insert(genes, place, int(uniform(dice) * width), width, 0.1, words, dice)
        _insert(genes, min(place, width + 1), width, width, 0.1, words, dice)


@without_allocation
def shake(genes: np.ndarray, words: Vocabulary, dice: np.ndarray) -> None:
    """New axes for all terms on one qubit, and perhaps new angles or another column.

    A nearly right map often has a qubit's axes mixed up, which no change to a single term improves.
    """
    qubit, redraws = int(uniform(dice) * genes[0, WIDTH]), uniform(dice) < 0.5
    step, shift = 1 + int(uniform(dice) * 2), int(uniform(dice) * 3)
    if uniform(dice) < 0.15:
        swap_columns(genes, genes[0, COLUMN + qubit], int(uniform(dice) * words.columns))
    if uniform(dice) < 0.15:
        genes[0, REPEATS] = 1 + (genes[0, REPEATS] == 1)
        genes[0, HADAMARDS] = EACH_BLOCK * (genes[0, HADAMARDS] > 0)
    for t in range(1, genes[0, COUNT] + 1):
        kind = genes[t, KIND]
        if kind >= CZ_TERM or not (genes[t, QUBIT] == qubit or genes[t, PARTNER] == qubit):
            continue
        if redraws:
            step, shift = 1, int(uniform(dice) * 3)
            if uniform(dice) < 0.5:
                _draw_angle(genes, t, words, dice)
        # A pair's kind is 3 times its first axis plus its second, after FIRST_PAIR.
        place = 3 if kind >= FIRST_PAIR and genes[t, QUBIT] == qubit else 1
        axis = (kind - FIRST_PAIR * (kind >= FIRST_PAIR)) // place % 3
        kind += ((step * axis + shift) % 3 - axis) * place
        for allowed in words.singles if kind < FIRST_PAIR else words.pairs:
            if allowed == kind:
                genes[t, KIND] = kind


@without_allocation
def _drop_qubit(genes: np.ndarray, qubit: int) -> None:
    count = 0
    for t in range(1, genes[0, COUNT] + 1):
        if genes[t, QUBIT] != qubit and genes[t, PARTNER] != qubit:
            count += 1
            _copy_rows(genes, t, t + 1, genes, count)
            genes[count, QUBIT] -= genes[count, QUBIT] > qubit
            genes[count, PARTNER] -= genes[count, PARTNER] > qubit
    if count:
        genes[0, COUNT], genes[0, WIDTH] = count, genes[0, WIDTH] - 1
        for field in range(COLUMN + qubit, WEIGHT - 1):
            genes[0, field], genes[0, field + 1] = genes[0, field + 1], genes[0, field]


@without_allocation
def _tune(genes: np.ndarray, t: int, move: int, words: Vocabulary, dice: np.ndarray) -> None:
    term, k = genes[t], int(uniform(dice) * MAX_READS) * (genes[t, FORM] == SUM)
    # Steps span two orders of magnitude, since how finely a weight matters depends on its column's range.
    step = (uniform(dice) - uniform(dice)) * 2.0 ** (-6 * uniform(dice))
    if move == _READ:
        term[COLUMN + k] = uniform(dice) * words.columns
        if term[FORM] == SUM and (k or genes[0, WIDTH] == 1):
            term[WEIGHT + k] = (uniform(dice) < 0.75) * (uniform(dice) - uniform(dice)) * 8 * UNIT
    elif move == _NUDGE:
        while k and not term[WEIGHT + k]:
            k -= 1
        term[WEIGHT + k] += round(2 * UNIT * step)
    elif move == _STRETCH:
        is_whole_map = uniform(dice) < 0.5
        for other in range(1 if is_whole_map else t, genes[0, COUNT] + 1 if is_whole_map else t + 1):
            for field in range(WEIGHT, FIELDS):
                genes[other, field] = round(genes[other, field] * 2.0**step)
    elif move == _OFFSET:
        term[OFFSET] = (uniform(dice) < 0.7) * uniform(dice) * OFFSET_STEPS
    else:
        genes[0, LOG_C] = min(max(genes[0, LOG_C] + int(uniform(dice) * 7) - 3, 0), MAX_LOG_C)
    for other in range(1, genes[0, COUNT] + 1):
        for field in range(WEIGHT, FIELDS):
            genes[other, field] = min(max(genes[other, field], -MAX_WEIGHT), MAX_WEIGHT)


@without_allocation
def mutate(genes: np.ndarray, moves: np.ndarray, words: Vocabulary, dice: np.ndarray) -> None:
    """Make one of ``moves`` in place. One that is not possible changes nothing."""
    header, move = genes[0], moves[int(uniform(dice) * len(moves))]
    width, count = header[WIDTH], header[COUNT]
    t, place = 1 + int(uniform(dice) * count), 1 + int(uniform(dice) * (count + 1))
    qubit, partner = int(uniform(dice) * width), int(uniform(dice) * width)
    if move == _KIND or move == _TERM or move == _LAYER:  # noqa: SIM109
        _draw_kind(genes[t], words, dice)
    if move == _ANGLE or move == _TERM or move == _LAYER:  # noqa: SIM109
        _draw_angle(genes, t, words, dice)
    if move == _LAYER:
        _spread(genes, t, uniform(dice) < 0.5)
    elif move == _SWAP_COLUMN:
        swap_columns(genes, header[COLUMN + qubit], int(uniform(dice) * words.columns))
    elif move == _REPEATS:
        header[REPEATS] = 1 + int(uniform(dice) ** 1.5 * (MAX_REPEATS - 0.5))
        if uniform(dice) < 0.6:
            header[HADAMARDS] = int(uniform(dice) * 3) * words.has_hadamard
    elif move == _INSERT:
        _insert(genes, place, qubit, partner, 0.25, words, dice)
    elif move == _DELETE and count > 1:
        _copy_rows(genes, t + 1, count + 1, genes, t)
        header[COUNT] -= 1
    elif move == _REWIRE and (qubit == partner) == (genes[t, KIND] < FIRST_PAIR):
        genes[t, QUBIT], genes[t, PARTNER] = qubit, partner
        if uniform(dice) < 0.6:
            genes[t, COLUMN], genes[t, COLUMN + 1] = header[COLUMN + qubit], header[COLUMN + partner]
    elif move == _REORDER:
        for field in range(FIELDS if place <= count else 0):
            genes[t, field], genes[place, field] = genes[place, field], genes[t, field]
    elif move == _ADD_QUBIT:
        _add_qubit(genes, words, dice)
    elif move == _DROP_QUBIT and width > 1:
        _drop_qubit(genes, qubit)
    elif move == _UNROLL and header[REPEATS] == 2 and header[HADAMARDS] != EACH_BLOCK:
        # The same circuit, whose two blocks can now change apart.
        if 2 * count <= MAX_TERMS:
            _copy_rows(genes, 1, count + 1, genes, count + 1)
            header[REPEATS], header[COUNT] = 1, 2 * count
    elif move >= _READ:
        _tune(genes, t, move, words, dice)
