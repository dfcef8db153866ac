"""Crossover between lineages: a fresh map that inherits columns and angles, and nothing else.

A partial answer usually has the right angles on the wrong axes, in the wrong order or with the wrong
repeats. Mending one of those at a time makes it worse, so a child takes the angles and starts again.
"""

import numpy as np

from qiskit_autoqml.support.compiling import without_allocation
from qiskit_autoqml.term_maps.genes import (
    COLUMN,
    COUNT,
    CZ_TERM,
    FIELDS,
    FIRST_PAIR,
    FORM,
    KIND,
    LOG_C,
    RAW,
    WIDTH,
)
from qiskit_autoqml.term_maps.moves import swap_columns, uniform

# The odds that a qubit takes a column which a parent pairs with its neighbour's, another column that a
# parent reads, or the one that it drew.
_PAIRED, _READ, _DRAWN = 1.0, 0.03, 0.15
_KEEPS_UNITS, _KEEPS_ANGLE = 0.6, 0.85


def gene_pool(parents: np.ndarray) -> np.ndarray:
    """The first parent's header, then the terms of every parent that reads columns in the same units."""
    alike = parents[parents[:, 0, RAW] == parents[0, 0, RAW]]
    return np.concatenate([parents[0, :1], *(genes[1 : genes[0, COUNT] + 1] for genes in alike)])


@without_allocation
def inherit(genes: np.ndarray, pool: np.ndarray, dice: np.ndarray) -> None:
    """Give a drawn map the columns and angles of a :func:`gene_pool`, where it has them."""
    header, width = genes[0], genes[0, WIDTH]
    header[LOG_C] = pool[0, LOG_C]
    # Parents may have the right columns in the wrong units.
    if uniform(dice) < _KEEPS_UNITS:
        header[RAW] = pool[0, RAW]
    # Columns are placed outwards from a random qubit, so that a new one may land at either end.
    low = high = first = int(uniform(dice) * width)
    for step in range(width):
        qubit = first + step if first + step < width else width - 1 - step
        neighbour = header[COLUMN + (qubit - 1 if qubit > first else qubit + 1)]
        chosen, odds_so_far = header[COLUMN + qubit], _DRAWN
        for t in range(1, len(pool)):
            is_pair = pool[t, KIND] >= FIRST_PAIR
            for side in range(1 + is_pair):
                column, is_paired = pool[t, COLUMN + side], pool[t, COLUMN + 1 - side] == neighbour
                odds = _PAIRED if step == 0 or (is_pair and is_paired) else _READ
                for placed in range(low, high + (step > 0)):
                    odds *= header[COLUMN + placed] != column
                odds_so_far += odds
                if uniform(dice) * odds_so_far < odds:
                    chosen = column
        swap_columns(genes, header[COLUMN + qubit], chosen)
        low, high = min(low, qubit), max(high, qubit)

    for t in range(1, header[COUNT] + 1 if header[RAW] == pool[0, RAW] else 0):
        term, matches = genes[t], 0
        x, y, is_pair = term[COLUMN], term[COLUMN + 1], term[KIND] >= FIRST_PAIR
        for other in range(1, len(pool) if uniform(dice) < _KEEPS_ANGLE else 0):
            a, b, kind = pool[other, COLUMN], pool[other, COLUMN + 1], pool[other, KIND]
            reads_alike = (min(a, b), max(a, b)) == (min(x, y), max(x, y)) if is_pair else a == x
            if reads_alike and is_pair == (kind >= FIRST_PAIR) and kind < CZ_TERM:
                matches += 1
                for field in range(FORM, FIELDS if uniform(dice) * matches < 1 else 0):
                    term[field] = pool[other, field]
