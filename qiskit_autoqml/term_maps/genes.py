"""A map of Pauli terms as a table of integers, which compiled code varies and simulates.

Row 0 is the header, and rows 1 to ``COUNT`` are the terms of a block that is applied ``REPEATS`` times.
"""

from typing import NamedTuple

import numpy as np

MAX_WIDTH, MAX_TERMS, MAX_REPEATS, MAX_READS, MAX_LOG_C = 4, 16, 3, 5, 20

# Fields of the header. RAW is 1 if angles read the data's own units, and 0 if standardised ones. From
# COLUMN on it has each qubit's own column, which new terms on that qubit read. C is 2^(LOG_C / 2 - 4).
WIDTH, REPEATS, HADAMARDS, COUNT, RAW, LOG_C = range(6)
# Values of HADAMARDS: when every qubit gets an H.
NEVER, AT_START, EACH_BLOCK = range(3)

# Fields of a term. MAX_READS columns start at COLUMN, and their weights at WEIGHT.
KIND, QUBIT, PARTNER, FORM, OFFSET = range(5)
COLUMN = 6
WEIGHT = COLUMN + MAX_READS
FIELDS = WEIGHT + MAX_READS
# Values of KIND: a Pauli rotation, whose first letter acts on QUBIT, or a fixed gate.
TERMS = (*"XYZ", *(first + second for first in "XYZ" for second in "XYZ"), "cz", "cx")
FIRST_PAIR, CZ_TERM, CX_TERM = TERMS.index("XX"), TERMS.index("cz"), TERMS.index("cx")
# Values of FORM: a weighted sum of columns, w x y, or Qiskit's w (pi - x)(pi - y).
SUM, PRODUCT, SHIFTED_PRODUCT = range(3)
# A weight of 1, the largest weight, and the steps of OFFSET in a full turn.
UNIT, MAX_WEIGHT, OFFSET_STEPS = 128, 4095, 32


class Vocabulary(NamedTuple):
    """What maps may be made of. A kind that is listed several times is drawn more often.

    ``raw_share`` is the chance that a new map reads the data's own units.
    """

    columns: int
    singles: np.ndarray
    pairs: np.ndarray
    fixed: np.ndarray
    has_hadamard: bool
    raw_share: float
    max_width: int
    max_layers: int


def blank() -> np.ndarray:
    return np.zeros((MAX_TERMS + 1, FIELDS), np.int64)
