"""Choosing among finalists without rewarding those that fitted noise."""

import numpy as np

# How many standard errors better than the best plain circuit a tailored one must be to count as its equal.
GUARD = 2.0
# Within this many standard errors of the best, a smaller circuit is tied with it.
TIE = 0.5


def standard_errors(terms: np.ndarray, against: int) -> np.ndarray:
    """Of each design's difference in loss from design ``against``, paired term by term."""
    return (terms - terms[against]).std(axis=1, ddof=1) / np.sqrt(terms.shape[1])


def guarded_losses(losses: np.ndarray, terms: np.ndarray, is_plain: np.ndarray) -> np.ndarray:
    """The losses, raised by how far a circuit that was shaped on these rows may have gained by luck.

    Fresh folds alone do not remove that luck, because they hold the same rows.
    """
    reference = int(np.where(is_plain, losses, np.inf).argmin())
    return losses + GUARD * ~is_plain * standard_errors(terms, reference)


def non_dominated(sizes: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """The indices of the Pareto front, from small to large."""
    order = np.lexsort((losses, sizes))
    best_before = np.r_[np.inf, np.minimum.accumulate(losses[order])[:-1]]
    return order[losses[order] < best_before]


def smallest_tied(losses: np.ndarray, terms: np.ndarray) -> int:
    """On a front from small to large, the first design that is statistically tied with the last."""
    return int(np.argmax(losses <= losses[-1] + TIE * standard_errors(terms, len(losses) - 1)))
