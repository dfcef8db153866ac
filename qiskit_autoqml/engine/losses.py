"""From one-against-one decision values to class scores, a calibration and a smooth loss."""

import math

import numpy as np

from qiskit_autoqml.support.compiling import compiled, inner

# Columns of a verdict.
LOSS, SCORE, SHARPNESS = range(3)
# Margins below the solver's tolerance are rounding, which an unbounded slope would read as certainty.
_FLATTEST, _SHARPEST = 1e-3, 100.0


@compiled
def class_scores(decisions: np.ndarray, classes: int) -> np.ndarray:
    """Each class's worst margin against another, (classes, rows), from decisions (pairs, rows).

    The largest score is always that of the class which libsvm's vote elects.
    """
    rows = decisions.shape[1]
    scores, votes = np.empty((classes, rows)), np.empty((classes, rows))
    for first in range(classes):
        for row in range(rows):
            scores[first, row], votes[first, row] = np.inf, 0.0
    pair = 0
    for first in range(classes):
        for second in range(first + 1, classes):
            for row in range(rows):
                value = decisions[pair, row]
                scores[first, row] = value if value < scores[first, row] else scores[first, row]
                scores[second, row] = -value if -value < scores[second, row] else scores[second, row]
                votes[first, row] += value > 0
                votes[second, row] += value <= 0
            pair += 1
    for row in range(rows):
        winner = 0
        for other in range(classes):
            winner = other if votes[other, row] > votes[winner, row] else winner
        for other in range(classes):
            if other != winner and scores[other, row] >= scores[winner, row]:
                scores[winner, row] = scores[other, row] + 1e-9
    return scores


@inner
def _sharpness(margins: np.ndarray, weights: np.ndarray, count: int, rows: int) -> float:
    """The ``t`` that makes ``sigmoid(t * margin)`` the likeliest chance of being right.

    As in Platt's method the target is just short of 1, so that separable data has a finite answer.
    """
    target, slope = (rows + 1) / (rows + 2), 0.0
    for _ in range(30):
        gradient, curvature = 0.0, 1e-300
        for i in range(count):
            chance = 1 / (1 + math.exp(-slope * margins[i]))
            gradient += weights[i] * (target - chance) * margins[i]
            curvature += weights[i] * chance * (1 - chance) * margins[i] * margins[i]
        # From zero, Newton's steps on this concave function rise steadily to the answer.
        slope += gradient / curvature
        if slope <= 0 or gradient / curvature < 0.01 * slope:
            break
    return _FLATTEST if slope < _FLATTEST else slope if slope < _SHARPEST else _SHARPEST


@compiled
def judge(
    decisions: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    classes: int,
    folds: np.ndarray,
    row_losses: np.ndarray,
    verdict: np.ndarray,
) -> None:
    """Write each row's loss, averaged over the repeats, and the weighted loss, score and sharpness.

    Classes get the Brier loss of the calibrated margin, which unlike accuracy moves with every change
    and unlike hinge loss does not depend on C's scale. Regression (one class) gets the squared error of
    standardised targets, and R^2.
    """
    repeats, rows = folds.shape
    margins, masses = np.empty(repeats * rows), np.empty(repeats * rows)
    owners = np.empty(repeats * rows, np.int64)
    count, right, total = 0, 0.0, 0.0
    for repeat in range(repeats):
        scores = class_scores(decisions[repeat], classes) if classes > 1 else decisions[repeat]
        for row in range(rows):
            row_losses[row] = 0.0
            if folds[repeat, row] >= 0:
                truth = int(targets[row]) if classes > 1 else 0
                margins[count], masses[count], owners[count] = scores[truth, row], weights[row], row
                is_top = True
                for other in range(classes):
                    is_top &= scores[other, row] <= scores[truth, row]
                right, total, count = right + weights[row] * is_top, total + weights[row], count + 1

    sharpness, loss = _sharpness(margins, masses, count, count // repeats) if classes > 1 else 1.0, 0.0
    for i in range(count):
        miss = 1 / (1 + math.exp(sharpness * margins[i])) if classes > 1 else margins[i] - targets[owners[i]]
        row_losses[owners[i]] += miss * miss / repeats
        loss += masses[i] * miss * miss / total
    verdict[LOSS], verdict[SHARPNESS] = loss, sharpness
    verdict[SCORE] = right / total if classes > 1 else 1 - loss
