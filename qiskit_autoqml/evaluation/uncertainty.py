"""Intervals and tests for held-out scores."""

import numpy as np
from scipy import stats

LEVEL = 0.95
MOST_BLOCKS = 50


def jackknife_error(left_out: np.ndarray, folds: int) -> float:
    """The standard error of a score, from its values with each block of independent rows left out.

    Folds share training rows, so their errors are correlated; Nadeau and Bengio's factor allows for that.
    """
    left_out = left_out[np.isfinite(left_out)]
    return float(np.sqrt((len(left_out) - 1) * left_out.var() * variance_inflation(folds)))


def variance_inflation(folds: int) -> float:
    return 1.0 if folds == 1 else 1 + folds / (folds - 1)


def score_interval(score: float, error: float, blocks: int) -> tuple[float, float]:
    reach = stats.t.ppf((1 + LEVEL) / 2, blocks - 1) * error
    return score - reach, score + reach


def accuracy_interval(score: float, error: float, most_trials: float) -> tuple[float, float]:
    """Wilson's interval, which stays within [0, 1] and does not shrink to a point at a perfect score."""
    trials = min(most_trials, score * (1 - score) / error**2) if error > 0 and 0 < score < 1 else most_trials
    pull = stats.norm.ppf((1 + LEVEL) / 2) ** 2 / trials
    reach = np.sqrt(pull * score * (1 - score) + pull**2 / 4)
    return max(0.0, (score + pull / 2 - reach) / (1 + pull)), min(
        1.0, (score + pull / 2 + reach) / (1 + pull)
    )


def p_value(difference: float, error: float, blocks: int) -> float:
    """Two-sided, for a paired difference of zero."""
    if error == 0:
        return float(abs(difference) < 1e-12)
    return float(2 * stats.t.sf(abs(difference) / error, blocks - 1))
