"""Chains of mutations in which each child is screened at once, thousands without returning to Python."""

import math
from typing import NamedTuple

import numpy as np

from qiskit_autoqml.support.compiling import without_allocation
from qiskit_autoqml.term_maps.crossover import inherit
from qiskit_autoqml.term_maps.genes import (
    COUNT,
    CZ_TERM,
    EACH_BLOCK,
    FIELDS,
    HADAMARDS,
    KIND,
    LOG_C,
    MAX_LOG_C,
    MAX_READS,
    OFFSET,
    PARTNER,
    QUBIT,
    REPEATS,
    UNIT,
    WEIGHT,
    WIDTH,
    Vocabulary,
)
from qiskit_autoqml.term_maps.moves import draw_map, mutate, shake, uniform
from qiskit_autoqml.term_maps.screening import Workspace, alignment, evidence, simulate

# A child whose alignment falls below this share of its parent's is not worth the evidence's time.
_PROMISING = 0.6
# A map that gains this many nats leaves less unexplained, so it is tried with less noise next.
_LEAP = 2.0
# A number that is not round was picked from hundreds, so it counts as this many choices.
_TUNED = 3.0


class Sample(NamedTuple):
    """``columns`` is (standardised and raw units, columns, rows), and ``targets`` (outputs, rows)."""

    columns: np.ndarray
    targets: np.ndarray


@without_allocation
def choices(genes: np.ndarray) -> float:
    """How many choices went into a map: its qubits, terms, reads, offsets and weights that are not round."""
    count = 2.0 * genes[0, WIDTH]
    for t in range(1, genes[0, COUNT] + 1):
        count += 1.0
        for k in range(MAX_READS if genes[t, KIND] < CZ_TERM else 0):
            weight = genes[t, WEIGHT + k]
            tuned = (weight % (UNIT // 2) != 0) + (k == 0 and genes[t, OFFSET] != 0)
            count += (k > 0 and weight != 0) + _TUNED * tuned
    return count


@without_allocation
def _layers(genes: np.ndarray) -> int:
    """The most gates on one qubit."""
    most = 0
    for qubit in range(genes[0, WIDTH]):
        layers = genes[0, REPEATS] if genes[0, HADAMARDS] == EACH_BLOCK else genes[0, HADAMARDS]
        for t in range(1, genes[0, COUNT] + 1):
            layers += genes[0, REPEATS] * (genes[t, QUBIT] == qubit or genes[t, PARTNER] == qubit)
        most = max(most, layers)
    return most


@without_allocation
def _copy(genes: np.ndarray, out: np.ndarray) -> None:
    for t in range(genes[0, COUNT] + 1):
        for field in range(FIELDS):
            out[t, field] = genes[t, field]


@without_allocation
def explore(
    best: np.ndarray,
    width: int,
    draws: int,
    steps: int,
    temperature: float,
    moves: np.ndarray,
    pool: np.ndarray,
    target: np.ndarray,
    columns: np.ndarray,
    words: Vocabulary,
    dice: np.ndarray,
    work: Workspace,
) -> None:
    """Leave in ``best`` the best aligned map of a Metropolis chain from the best of ``draws`` random maps.

    If ``best`` is not blank, the draws are that map, shaken. Otherwise they inherit from any gene ``pool``.
    """
    parent, child, start = work.maps[0], work.maps[1], work.maps[2]
    _copy(best, start)
    held = record = -math.inf
    for step in range(draws + steps):
        if step < draws and start[0, WIDTH]:
            _copy(start, child)
            for _ in range(1 + int(uniform(dice) * 3)):
                shake(child, words, dice)
        elif step < draws:
            draw_map(child, width, words, dice)
            if len(pool):
                inherit(child, pool, dice)
        else:
            _copy(parent, child)
            for _ in range(1 + (uniform(dice) < 0.2)):
                mutate(child, moves, words, dice)
            if child[0, WIDTH] != width:
                continue
        simulate(child, columns, work)
        score = alignment(width, target, work)
        if step == 0 or score > held + (step >= draws) * temperature * math.log(uniform(dice)):
            held, parent, child = score, child, parent
            if score >= record:
                record = score
                _copy(parent, best)


@without_allocation
def refine(
    best: np.ndarray,
    effort: float,
    temperature: float,
    price: float,
    moves: np.ndarray,
    sample: Sample,
    words: Vocabulary,
    dice: np.ndarray,
    work: Workspace,
) -> float:
    """Anneal ``best`` in place by its evidence less ``price`` for each choice, and return that fitness.

    ``effort`` is in microseconds on 300 rows, by a fixed table, so that no clock steers the result.
    """
    parent, child = work.maps[0], work.maps[1]
    _copy(best, parent)
    _copy(best, child)
    held = record = aligned = -math.inf
    left = effort
    while True:
        width, has_leapt = child[0, WIDTH], False
        simulate(child, sample.columns, work)
        screened = alignment(width, sample.targets[0], work) if width > 2 else math.inf
        left -= 0.45 * 2**width
        if width != parent[0, WIDTH] or screened >= _PROMISING * aligned:
            left -= 0.004 * 16**width + 0.05 * 4**width
            score = -math.inf
            if _layers(child) <= words.max_layers:
                score = evidence(child, sample.targets, work) - price * choices(child)
            if score >= held + temperature * max(left, 0.0) / (effort + 1) * math.log(uniform(dice)):
                has_leapt = score > held + _LEAP and child[0, LOG_C] < MAX_LOG_C
                held, aligned, parent, child = score, screened, child, parent
                if score > record:
                    record = score
                    _copy(parent, best)
        if left <= 0 and not has_leapt:
            return record
        _copy(parent, child)
        if has_leapt:
            child[0, LOG_C] += 2
        else:
            for _ in range(1 + int(math.log(uniform(dice)) / math.log(0.3))):
                mutate(child, moves, words, dice)
