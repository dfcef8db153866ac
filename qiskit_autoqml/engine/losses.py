"""From one-against-one decision values to class scores, a calibration and a smooth loss."""

import math

import numpy as np

from qiskit_autoqml.engine.smo import Splits
from qiskit_autoqml.support.compiling import compiled, inner

# Columns of a verdict.
LOSS, SCORE, SLOPE = range(3)
# Margins below the solver's tolerance are rounding, which an unbounded slope would read as certainty.
_FLATTEST, _STEEPEST = 1e-3, 100.0
# The margin of a row against its own class, and against one that was too far away to be solved for.
UNOPPOSED = np.inf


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
def _odds(margins: np.ndarray, slope: float) -> tuple[float, float, float, float, float]:
    """A row's chance of its own class, which is ``1 / (1 + sum(exp(-slope * margins)))``.

    Then come, over its rivals: the sum of squared chances, the expected margin and squared margin, and the
    plain mean of the margins.
    """
    total, squares, first, second, plain, rivals = 1.0, 0.0, 0.0, 0.0, 0.0, 0
    for margin in margins:
        if margin != UNOPPOSED:
            odds = math.exp(min(-slope * margin, 100.0))
            total, squares = total + odds, squares + odds * odds
            first, second = first + odds * margin, second + odds * margin * margin
            plain, rivals = plain + margin, rivals + 1
    return 1 / total, squares / (total * total), first / total, second / total, plain / max(rivals, 1)


@inner
def _calibration_slope(margins: np.ndarray, weights: np.ndarray, folds: np.ndarray, held: int) -> float:
    """The slope under which the ``held`` rows' classes are likeliest, by Newton's method.

    As in Platt's method the target is just short of 1, so that separable data has a finite answer.
    """
    doubt, slope, low, high = 1 / (held + 2), 0.0, 0.0, 2 * _STEEPEST
    for _ in range(30):
        gradient, curvature = 0.0, 1e-300
        for repeat in range(len(folds)):
            for row in range(len(weights)):
                if folds[repeat, row] >= 0:
                    _, _, mean, square, plain = _odds(margins[repeat, row], slope)
                    gradient += weights[row] * (mean - doubt * plain)
                    curvature += weights[row] * (square - mean * mean)
        low, high = (slope, high) if gradient > 0 else (low, slope)
        last, slope = slope, slope + gradient / curvature
        # With three classes or more, a step can overshoot.
        slope = slope if low <= slope <= high else (low + high) / 2
        if abs(slope - last) <= 0.01 * slope:
            break
    return _FLATTEST if slope < _FLATTEST else slope if slope < _STEEPEST else _STEEPEST


@compiled
def judge(margins: np.ndarray, splits: Splits, row_losses: np.ndarray, verdict: np.ndarray) -> None:
    """Write each row's mean loss over the repeats, and the weighted loss, score and calibration slope.

    Classes get half the Brier loss of the calibrated margins, which unlike accuracy moves with every change
    and unlike hinge loss does not depend on C's scale. The score is the share of rows whose class beats
    all its rivals. Regression (one class) gets the squared error of standardised targets, and R^2.
    """
    targets, weights, folds = splits.targets, splits.weights, splits.folds
    repeats, rows, classes = margins.shape
    held = 0
    for row in range(rows):
        row_losses[row], held = 0.0, held + (folds[0, row] >= 0)
    slope = _calibration_slope(margins, weights, folds, held) if classes > 1 else 1.0
    loss, right, total = 0.0, 0.0, 0.0
    for repeat in range(repeats):
        for row in range(rows):
            if folds[repeat, row] < 0:
                continue
            error, wins = (margins[repeat, row, 0] - targets[row]) ** 2, True
            if classes > 1:
                chance, squares, _, _, _ = _odds(margins[repeat, row], slope)
                error = ((1 - chance) ** 2 + squares) / 2
                for other in range(classes):
                    # In libsvm, a margin of zero elects the later class.
                    margin = margins[repeat, row, other]
                    wins &= margin > 0 or (margin == 0 and other < targets[row])
            row_losses[row] += error / repeats
            loss += weights[row] * error
            right += weights[row] * wins
            total += weights[row]
    verdict[LOSS], verdict[SLOPE] = loss / total, slope
    verdict[SCORE] = right / total if classes > 1 else 1 - loss / total
