"""Choosing among circuits without rewarding those that fitted noise.

A circuit that was shaped on some rows looks better on them than it is, and fresh folds do not reveal
that, because they hold the same rows. So its loss is multiplied by ``exp(cost / rows)``, as in Akaike's
final prediction error, where the cost counts the choices that went into it.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import gammaln, softmax

from qiskit_autoqml.evolution.pareto import non_dominated

# How a circuit came about: all features as they are; another seed, which saw the targets only inside the
# folds; a map pruned on all rows; a random draw; or evolution. The user's maps count as standard.
STANDARD, PLAIN, TAILORED, RANDOM, EVOLVED = range(5)
# The cost of each weight or gate that was set freely, and of each nat spent on picking among features.
WEIGHT_COST, CHOICE_COST = 2.0, 6.0
# Picking a circuit, with its scale and C, from the first population gains about a nat on noise.
TUNING_COST = CHOICE_COST
# A circuit must beat the best standard one by this many standard errors. It is the best of a dozen rivals,
# so with one error too many win by luck. Accuracy on tables is the same with two.
_BURDEN = 1.5
# A smaller circuit is tied with the best within a standard error, and within this share of the
# best's loss and of its gain over the smallest. Errors alone would tie almost anything on noisy data.
_TIE_SHARE = 0.02
# The share grows in proportion for a circuit that is over this many times cheaper.
_FAR_CHEAPER = 4
# A lower loss counts as this one there, or no circuit would tie once the task is all but solved.
_NEARLY_SOLVED = 0.02
_ORDINARY_C, _C_POWER = 16.0, 0.02
# A setting is e times less likely to be the best if its loss is higher by this many rows' worth, or by this
# share. Accuracy on tables changes little between half and twice these values.
_DOUBT_ROWS, _MOST_DOUBT = 8.0, 0.04


def log_choose(n: np.ndarray | int, k: np.ndarray) -> np.ndarray:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def row_worth(row_losses: np.ndarray) -> float:
    """How much evidence a row gives, about 1 on ordinary data and less where a few rows hold all the loss."""
    evenness = row_losses.mean() ** 2 / (np.square(row_losses).mean() or 1.0)
    return 2 * float(np.sqrt(max(evenness, 0.01)))


def optimism(costs: np.ndarray, rows: float) -> np.ndarray:
    """The factor, at least 1, by which the loss of a design whose choices cost so much is too low."""
    return np.exp(np.minimum(costs / rows, 20))


def fragility(Cs: np.ndarray) -> np.ndarray:
    """A slight factor against a large C, which magnifies shot noise and slows the solver."""
    return np.maximum(Cs / _ORDINARY_C, 1) ** _C_POWER


def most_central(losses: np.ndarray, places: np.ndarray, rows: int) -> np.ndarray:
    """For each row of ``losses``, a good setting near the middle of the good ones.

    Losses are flat and noisy around their minimum, so the least of them often lies at the edge of the good
    region, and does worse on new rows than its middle. ``places`` (settings, dimensions) is in octaves.
    A loss is infinite if time ran out, and the first setting stands in when all are.
    """
    losses = losses.clip(1e-12, 1e12)
    surprise = (losses / losses.min(axis=1, keepdims=True) - 1) / min(_DOUBT_ROWS / rows, _MOST_DOUBT)
    centres = softmax(-surprise, axis=1) @ places
    distances = np.square(places - centres[:, None]).sum(axis=2)
    return (surprise + distances / 2).argmin(axis=1) * (losses.min(axis=1) < 1e12)


def _paired_errors(terms: np.ndarray, against: int) -> np.ndarray:
    """The standard error of each design's loss less that of design ``against``, from each row's loss."""
    return (terms - terms[against]).std(axis=1, ddof=1) / np.sqrt(terms.shape[1])


def burden_of_proof(losses: np.ndarray, terms: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """What to add to each loss so that a circuit must clearly beat the best standard one."""
    is_standard = origins == origins.min()
    leader = int(np.where(is_standard, losses, np.inf).argmin())
    return ~is_standard * _BURDEN * _paired_errors(terms, leader)


def smallest_tied(losses: np.ndarray, terms: np.ndarray, costs: np.ndarray) -> int:
    """On a front from small to large, the first design that is statistically tied with the last."""
    errors = _paired_errors(terms, len(terms) - 1)
    shares = _TIE_SHARE * np.maximum(1, costs[-1] / (_FAR_CHEAPER * np.maximum(costs, 1)))
    negligible = shares * min(max(losses[-1], _NEARLY_SOLVED), losses[0] - losses[-1])
    return int(np.argmax(losses <= losses[-1] + np.minimum(errors, negligible)))


def decide(
    costs: np.ndarray, losses: np.ndarray, terms: np.ndarray, origins: np.ndarray, also_shown: Iterable[int]
) -> tuple[list[int], int, int]:
    """The designs to show from cheap to costly, the one to use, and the one to use without evolution."""

    def front_and_choice(among: np.ndarray) -> tuple[list[int], int]:
        front = among[non_dominated(costs[among], losses[among])]
        return front.tolist(), int(front[smallest_tied(losses[front], terms[front], costs[front])])

    front, chosen = front_and_choice(np.arange(len(costs)))
    shown = sorted({*front, *also_shown}, key=lambda index: (costs[index], -losses[index], index))
    return shown, chosen, front_and_choice(np.flatnonzero(origins != EVOLVED))[1]
