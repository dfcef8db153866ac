"""Operators on bit strings, applied to a whole generation at once."""

import numpy as np


def two_point_crossover(
    first: np.ndarray, second: np.ndarray, cuts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each row of ``first`` with the bits between two of the positions ``cuts`` taken from ``second``."""
    ends = cuts[rng.integers(len(cuts), size=(2, len(first), 1))]
    position = np.arange(first.shape[1], dtype=cuts.dtype)
    between = (position >= ends[0]) ^ (position >= ends[1])
    return first ^ ((first ^ second) & between)


def cross_or_flip(
    first: np.ndarray, second: np.ndarray, rng: np.random.Generator, *, crossover: float, flip: float
) -> np.ndarray:
    """Children by two-point crossover with probability ``crossover``, otherwise by flipping bits."""
    crossed = rng.random(len(first)) < crossover
    children = first.copy()
    cuts = np.arange(1, first.shape[1] + 1, dtype=np.int32)
    children[crossed] = two_point_crossover(first[crossed], second[crossed], cuts, rng)
    mutants = np.flatnonzero(~crossed)
    children[mutants] ^= rng.random((len(mutants), first.shape[1]), np.float32) < flip
    return children
