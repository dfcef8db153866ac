"""From expectation values to calibrated probabilities, by temperature scaling (arXiv:1706.04599)."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

# The inverse temperature stays positive, so that the likeliest class never changes.
_LOG_BOUNDS = np.log(0.02), np.log(50.0)


class Calibration(NamedTuple):
    """The logits are ``scale * log(values + smoothing)``, or ``scale * values`` if there is no smoothing."""

    scale: float
    smoothing: float | None = None

    def logits(self, values: np.ndarray) -> np.ndarray:
        return self.scale * (values if self.smoothing is None else np.log(values + self.smoothing))

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        return softmax(self.logits(values), axis=1)


def cross_entropy(logits: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """The summed loss of ``logits`` (classes, rows), which are overwritten, and its derivatives by them.

    ``targets`` has each row's weight under its own class. NumPy is fastest with rows along the last axis.
    """
    logits -= logits.max(axis=0)
    # The floor keeps the exponentials clear of subnormal numbers, which are very slow.
    errors, weights = np.exp(np.maximum(logits, -30)), targets.sum(axis=0)
    totals = errors.sum(axis=0)
    loss = float(weights @ np.log(totals)) - float(np.vdot(logits, targets))
    errors *= weights / totals
    errors -= targets
    return loss, errors


class Validation(NamedTuple):
    """How held-out logits did. ``loss`` is the mean log loss at the best ``inverse_temperature``."""

    inverse_temperature: float
    loss: float
    accuracy: float


def validate(logits: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Validation:
    """Fit the temperature of held-out ``logits`` (rows, classes), and score them."""
    by_class = np.ascontiguousarray(logits.T) - logits.max(axis=1)
    weights = weights / weights.sum()
    own = weights @ by_class[y, np.arange(len(y))]
    # As in Platt scaling, one label counts as random, or rows without an error would give certainty.
    smoothed = own + (weights @ by_class.mean(axis=0) - own) / (len(y) + 1)

    def loss(log_factor: float, mean_logit: float) -> float:
        factor = float(np.exp(log_factor))
        return float(weights @ np.log(np.exp(factor * by_class).sum(axis=0)) - factor * mean_logit)

    best = minimize_scalar(loss, bounds=_LOG_BOUNDS, args=(smoothed,), options={"xatol": 0.02}).x
    return Validation(float(np.exp(best)), loss(best, own), float(weights @ (logits.argmax(axis=1) == y)))
