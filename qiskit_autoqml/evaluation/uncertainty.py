"""Intervals and tests for held-out scores."""

import numpy as np
from scipy import stats

LEVEL = 0.95
MOST_BLOCKS, BLOCKS_IN_TIME = 50, 15


def jackknife_error(left_out: np.ndarray, inflation: float = 1.0) -> float:
    """The standard error of a score, from its values with each block of independent rows left out."""
    left_out = left_out[np.isfinite(left_out)]
    return float(np.sqrt((len(left_out) - 1) * left_out.var() * inflation))


def variance_inflation(tested: int, trained: list[int]) -> float:
    """Nadeau and Bengio's allowance for splits that share training rows, and so err together.

    Their variance, ``(1 / splits + test / train)`` times that of one split's score, is this many times
    that of a mean over all ``tested`` rows. ``trained`` has each split's number of training rows.
    """
    return 1.0 if len(trained) == 1 else 1 + tested / float(np.mean(trained))


def score_interval(score: float, error: float, blocks: int) -> tuple[float, float]:
    half_width = stats.t.ppf((1 + LEVEL) / 2, blocks - 1) * error
    return score - half_width, score + half_width


def accuracy_interval(score: float, error: float, most_trials: float) -> tuple[float, float]:
    """Wilson's interval, which stays within [0, 1] and does not shrink to a point at a perfect score."""
    trials = min(most_trials, score * (1 - score) / error**2) if error > 0 and 0 < score < 1 else most_trials
    ratio = stats.norm.ppf((1 + LEVEL) / 2) ** 2 / trials
    centre, half_width = score + ratio / 2, np.sqrt(ratio * score * (1 - score) + ratio**2 / 4)
    return max(0.0, (centre - half_width) / (1 + ratio)), min(1.0, (centre + half_width) / (1 + ratio))


def p_value(difference: float, error: float, blocks: int) -> float:
    """Two-sided, for a paired difference of zero."""
    if error == 0:
        return float(abs(difference) < 1e-12)
    return float(2 * stats.t.sf(abs(difference) / error, blocks - 1))
