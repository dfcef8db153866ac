"""Reducing a wide table to the few columns, and sums of columns, that matter.

Picking the best of thousands of columns makes noise look like signal in any later cross-validation. So a
column is kept only on evidence that noise would not give, and a learned sum is cross-fitted: each row's
value comes from a fit that did not see the row.
"""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import linalg, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lasso_path
from sklearn.metrics import euclidean_distances

from qiskit_autoqml.features import association
from qiskit_autoqml.features.association import evidence, standardised, threshold
from qiskit_autoqml.features.pca import lasting_components, principal_components

# Circuits read at most this many columns as they are.
MAX_POOLED_COLUMNS = 256
_MOST_KEPT = 64
_ROUNDS = 3
# These bound the time: the cells that are screened, the columns whose pairs are tested, the columns and
# the classes that get a lasso, and the rows on which the candidates are compared.
_MOST_CELLS, _MOST_PAIRED, _LASSO_COLUMNS, _LASSO_CLASSES, _TRIAL_ROWS = 2_000_000, 2000, 500, 10, 400
# The lasso's penalties, as shares of the least one that leaves no column.
_PENALTIES = np.geomspace(0.8, 0.04, 10)
# Many weak columns defeat a lasso. These sums weight each by its correlation less this many standard errors.
_SHRINKAGES = np.array([3.0, 1.5, 0.0], np.float32)
# On few rows the held-out scores are noisy, and a few columns are the better guess. So each penalty, and then
# each shrinkage, must make up this many nats. They were chosen on simulated tables of 80 by 20,000.
_HANDICAPS = np.array([2, 0, 0, 2, 4, 6, 6, 6, 6, 6, 2, 4, 4])
# A sum is used if it predicts unseen rows this many standard errors better than chance.
_LEAST_Z = 1.5
# A candidate must take the first share off the loss to replace a plainer one, and the second to replace a
# table that circuits could read whole.
_GAIN, _GAIN_OVER_WHOLE = 0.02, 0.08
# A column passes narrowly if it has less than this many times the evidence needed. The loss is raised for
# each such column, up to the second number.
_CLEAR_PASS, _MOST_CHARGED = 2.0, 3


class Screen(NamedTuple):
    """The ``kept`` columns, the weights (sums, columns) of each sum, and its cross-fitted ``values``."""

    kept: np.ndarray
    sums: np.ndarray
    values: np.ndarray


def needs_screening(rows: int, columns: int) -> bool:
    """Whether a table has too many columns for circuits, or so many that a search would follow noise."""
    return columns > min(MAX_POOLED_COLUMNS, max(_MOST_KEPT, rows / 2))


def screen(
    X: np.ndarray, y: np.ndarray, folds: np.ndarray, has_groups: bool, rng: np.random.Generator
) -> Screen | None:
    """What to keep of ``X``, or ``None`` if all its columns or its components predict ``y`` as well."""
    rows = rng.permutation(len(X))[: max(1000, _MOST_CELLS // X.shape[1])]
    sample, folds = X[rows].astype(np.float64, copy=False), folds[rows]
    Z = standardised(sample).astype(np.float32)
    targets = standardised(association.target_columns(y[rows])).astype(np.float32)
    kept, narrow_passes = _significant_columns(Z, targets, has_groups)
    penalties = _PENALTIES if targets.shape[1] <= _LASSO_CLASSES else _PENALTIES[:0]
    fits = [fit for target in targets.T if (fit := _best_sum(Z, target, folds, penalties)) is not None]
    weights = np.reshape([weights for weights, _ in fits], (len(fits), X.shape[1]))
    scores = np.reshape([scores for _, scores in fits], (len(fits), len(rows))).T

    trial = slice(_TRIAL_ROWS)
    axes, deviations = principal_components(Z[trial], np.zeros(X.shape[1]), np.ones(X.shape[1]), _MOST_KEPT)
    axes = axes[: lasting_components(deviations, int(Z.any(axis=0).sum()), len(Z[trial]))]
    components, columns = Z[trial] @ axes.T, Z[trial, kept]
    rivals = (components, components[:, :8])
    best = min(_trial_loss(rival, targets[trial], folds[trial]) for rival in rivals)
    if X.shape[1] <= MAX_POOLED_COLUMNS:
        best = (1 + _GAIN - _GAIN_OVER_WHOLE) * min(best, _trial_loss(Z[trial], targets[trial], folds[trial]))
    # A column that only just passed looks better on these rows than it is, while the sums are held out.
    selection_bias = np.exp(min(narrow_passes, _MOST_CHARGED) * np.log(X.shape[1]) / len(Z))
    choice, least = None, np.inf
    for with_columns, with_sums in ((True, False), (True, True), (False, True)):
        parts = [columns] * with_columns + [standardised(scores[trial])] * with_sums
        if all(part.size for part in parts):
            loss = _trial_loss(np.hstack(parts), targets[trial], folds[trial])
            if (
                loss < (1 - _GAIN) * best
                and (charged := loss * selection_bias**with_columns) < (1 - _GAIN) * least
            ):
                choice, least = (with_columns, with_sums), charged
    if choice is None:
        return None

    used = slice(None if choice[1] else 0)
    sums = weights[used] / np.where(Z.any(axis=0), sample.std(axis=0), np.inf)
    values = X @ sums.T
    values[rows] = scores[:, used] + sample.mean(axis=0) @ sums.T
    return Screen(kept if choice[0] else kept[:0], sums, values)


def _significant_columns(Z: np.ndarray, targets: np.ndarray, has_groups: bool) -> tuple[np.ndarray, int]:
    """Columns that go with the target alone or in pairs, or with what the earlier finds leave of it.

    The second result is how many of them passed only narrowly.
    """
    width, shapes = Z.shape[1], association.shapes(Z)
    # Lines get a threshold of their own, and the other shapes share one.
    tests = width * targets.shape[1]
    thresholds = [threshold(tests), *[threshold(tests * (len(shapes) - 1))] * (len(shapes) - 1)]

    clear: set[int] = set()

    def passing(statistics: np.ndarray, least: float, outputs: int) -> np.ndarray:
        if has_groups:
            # Rows of a group are not independent, which inflates every statistic alike.
            typical = np.median(statistics[statistics > 0]) if statistics.any() else 0.0
            least *= max(1.0, typical / stats.chi2.ppf(0.5 ** (1 / outputs), 1))
        clear.update(np.argwhere(statistics > _CLEAR_PASS * least).ravel().tolist())
        found = np.argwhere(statistics > least)
        return found[np.argsort(-statistics[tuple(found.T)], kind="stable")[:_MOST_KEPT]]

    kept: dict[int, None] = {}
    terms, residual = [], targets
    for _ in range(_ROUNDS):
        known = len(kept)
        for shape, least in zip(shapes, thresholds, strict=True):
            found = passing(evidence(shape, residual), least, targets.shape[1]).ravel()
            kept |= dict.fromkeys(found.tolist())
            terms.append(shape[:, found])
        # With many classes, the products would cost more than the rest of the fit.
        if width <= _MOST_PAIRED and targets.shape[1] <= 4:
            for target in residual.T:
                pairs = passing(association.pair_evidence(Z, target), threshold(tests * width // 2), 1)
                kept |= dict.fromkeys(pairs.ravel().tolist())
                terms.append(standardised(Z[:, pairs].prod(axis=2)))
        basis = np.hstack(terms)
        if len(kept) == known or len(kept) >= _MOST_KEPT or 2 * basis.shape[1] > len(Z):
            break
        residual = targets - basis @ np.linalg.lstsq(basis, targets, rcond=1e-4)[0]
    return np.sort(np.array(list(kept)[:_MOST_KEPT], int)), len(kept.keys() - clear)


def _best_sum(
    Z: np.ndarray, target: np.ndarray, folds: np.ndarray, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """The best linear model's weights, averaged over the folds, and held-out scores, if they beat chance."""
    tests = [folds == fold for fold in np.unique(folds)]
    scores = np.zeros((len(Z), len(penalties) + len(_SHRINKAGES)))
    weights = np.zeros((Z.shape[1], scores.shape[1]))
    for test in tests:
        centred = np.where(test, 0, target - target[~test].mean())
        products = centred @ Z
        if not products.any():
            continue
        fitted = np.zeros(weights.shape, np.float32)
        if len(penalties):
            best = np.argsort(-np.abs(products), kind="stable")[:_LASSO_COLUMNS]
            fitted[best, : len(penalties)] = _lasso_path(Z[np.ix_(~test, best)], centred[~test], penalties)
        excess = np.abs(products)[:, None] / np.linalg.norm(centred) - _SHRINKAGES
        fitted[:, len(penalties) :] = np.sign(products)[:, None] * excess.clip(0) / np.sqrt(Z.shape[1])
        scores[test] = Z[test] @ fitted
        weights += fitted / len(tests)
    correlations = target @ standardised(scores) / len(Z)
    if not (beats_chance := correlations * np.sqrt(len(Z)) >= _LEAST_Z).any():
        return None
    nats = -len(Z) / 2 * np.log1p(-np.square(correlations).clip(max=1 - 1e-9))
    choice = np.where(beats_chance, nats - _HANDICAPS[-len(nats) :], -np.inf).argmax()
    return weights[:, choice], scores[:, choice]


def _lasso_path(columns: np.ndarray, centred: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """The weights at each penalty, (columns, penalties)."""
    columns, centred = columns - columns.mean(axis=0, dtype=np.float64), centred.astype(np.float64)
    alphas = penalties * np.abs(centred @ columns).max() / len(columns)
    with warnings.catch_warnings():
        # A rough solution serves, since held-out rows judge it.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return lasso_path(columns, centred, alphas=alphas, tol=1e-3, max_iter=100, precompute=False)[1]


def _trial_loss(features: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> float:
    """The least cross-validated squared error of a few Gaussian kernel ridge regressions."""
    distances = euclidean_distances(features.astype(np.float64), squared=True) if features.size else None
    if distances is None or not distances.any():
        return np.inf
    tests, losses = [np.flatnonzero(folds == fold) for fold in np.unique(folds)], []
    for gamma in np.array([0.25, 1.0, 4.0]) / distances.mean():
        kernel = 1 + np.exp(-gamma * distances)
        for ridge in (0.1, 1.0):
            inverse = linalg.inv(kernel + ridge * np.eye(len(kernel)))
            dual = inverse @ targets
            # A fold's residuals follow from its block of the inverse, without refitting.
            errors = [np.linalg.solve(inverse[np.ix_(test, test)], dual[test]) for test in tests]
            losses.append(np.square(np.concatenate(errors)).mean())
    return float(min(losses))
