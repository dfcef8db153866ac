"""Further views of the pool's columns: ranked, weighted, or mixed into directions that suit the target."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qiskit_autoqml.features import relevance
from qiskit_autoqml.features.association import target_columns
from qiskit_autoqml.support.threads import map_threads

_MOST_FEATURES, _MOST_OUTPUTS, _MOST_KNOTS = 64, 12, 33
_MOST_RANKED_ROWS = 3000


class Recipe(NamedTuple):
    """How a view is learned, from at most ``most_rows`` rows. One that ``mixes`` adds columns up.

    A view with a ``partner`` averages its squared distances with that view's. The two learners make different
    mistakes, so the average does better than either on most tables.
    """

    learn: Callable[[np.ndarray, np.ndarray], np.ndarray] | None
    reads_ranks: bool
    mixes: bool
    most_rows: int
    partner: str | None = None


# No one of these is best on most tables, so the search chooses. The names are part of the file format.
RECIPES = {
    "ranks": Recipe(None, True, False, _MOST_RANKED_ROWS),
    "gradient weights": Recipe(relevance.gradient_weights, True, False, 1500, "likeliest weights"),
    "likeliest weights": Recipe(relevance.likeliest_weights, True, False, 600),
    "directions": Recipe(relevance.gradient_directions, True, True, 1500, "likeliest weights"),
    "whitened directions": Recipe(relevance.whitened_directions, False, True, 1500),
}


@dataclass(frozen=True, eq=False)
class View:
    """The features ``values @ weights``, held within ``limits``. Learned ones come strongest first."""

    recipe: str
    weights: np.ndarray
    limits: np.ndarray
    spreads: np.ndarray

    @classmethod
    def fit(cls, name: str, values: np.ndarray, y: np.ndarray, partner: "View | None" = None) -> "View":
        """From ``values``, already ranked if the recipe reads ranks, and the ``partner`` of the same rows."""
        recipe, width = RECIPES[name], values.shape[1]
        rows = _evenly(np.argsort(y, kind="stable"), recipe.most_rows)
        X, weights = values[rows], np.eye(width)
        varies = np.ptp(X, axis=0) > 1e-9 * np.ptp(X)
        if recipe.learn is not None:
            if varies.any() and np.ptp(y[rows]):
                weights[np.ix_(varies, varies)] = recipe.learn(X[:, varies], _targets(y[rows]))
            weights[:, ~varies] = 0
            if partner is not None:
                weights = np.hstack(
                    [weights / (np.linalg.norm((X @ weights).std(axis=0)) or 1.0), partner.weights]
                )
            if recipe.mixes:
                # Principal axes keep the distances, and put as much of them as can be into the first few.
                features = (X - X.mean(axis=0)) @ weights
                weights = weights @ np.linalg.eigh(features.T @ features)[1][:, -width:]
                weights *= np.sign(weights[np.abs(weights).argmax(axis=0), range(width)])
            else:
                weights = np.diag(np.linalg.norm(weights, axis=1))
            spreads = (X @ weights).std(axis=0)
            order = np.argsort(-spreads, kind="stable")[:_MOST_FEATURES]
            weights = weights[:, order] / (np.linalg.norm(spreads) or 1.0)
        features = values @ weights
        limits = np.array([features.min(axis=0), features.max(axis=0)])
        return cls(name, weights, limits, features.std(axis=0) * (limits[1] > limits[0]))

    @property
    def is_learned(self) -> bool:
        """Whether it depends on the targets."""
        return RECIPES[self.recipe].learn is not None

    @property
    def mixes(self) -> bool:
        return RECIPES[self.recipe].mixes

    def transform(self, values: np.ndarray, features: Any = slice(None)) -> np.ndarray:
        return (values @ self.weights[:, features]).clip(*self.limits[:, features])


@dataclass(frozen=True, eq=False)
class LearnedFeatures:
    """Views of the pool's ``inputs`` times their ``sizes``. Their features are numbered from ``start``.

    ``ranks`` has, for each input, the arguments of ``np.interp`` that take a standardised value halfway to
    its rank. That tames a skewed column and keeps the gaps in it. Principal components have none.
    """

    start: int
    inputs: np.ndarray
    sizes: np.ndarray
    ranks: list[np.ndarray]
    views: list[View]

    @classmethod
    def fit(
        cls,
        pool: np.ndarray,
        y: np.ndarray,
        inputs: np.ndarray,
        sizes: np.ndarray | None,
        recipes: list[str],
        threads: int = 1,
    ) -> "LearnedFeatures":
        """``sizes`` is ``None`` for standardised columns. ``y`` is class indices, or floats in regression."""
        rows = _evenly(np.argsort(y, kind="stable"), _MOST_RANKED_ROWS)
        values = pool[np.ix_(rows, inputs)]
        ranks = list(map(_rank_knots, values.T)) if sizes is None else []
        self = cls(pool.shape[1], inputs, np.ones(len(inputs)) if sizes is None else sizes, ranks, [])
        usable = [name for name in recipes if (len(inputs) > 1 if RECIPES[name].learn else ranks)]
        fitted: dict[str | None, View] = {}

        def fit(name: str) -> View:
            return View.fit(name, self.prepared(name, values), y[rows], fitted.get(RECIPES[name].partner))

        for has_partner in (False, True):
            names = [name for name in usable if bool(RECIPES[name].partner) == has_partner]
            fitted.update(zip(names, map_threads(fit, names, threads), strict=True))
        self.views.extend(fitted[name] for name in usable)
        return self

    @cached_property
    def starts(self) -> np.ndarray:
        """The number of each view's first feature, and one past the last view's last."""
        return self.start + np.cumsum([0, *(len(view.spreads) for view in self.views)])

    def view_of(self, features: np.ndarray) -> np.ndarray:
        """The index of each feature's view, or -1 for a feature of the pool itself."""
        return np.searchsorted(self.starts, features, side="right") - 1

    def prepared(self, recipe: str, values: np.ndarray) -> np.ndarray:
        """What a view of this recipe takes, from the pool's ``inputs``."""
        if not (self.ranks and RECIPES[recipe].reads_ranks):
            return values * self.sizes
        return np.column_stack([np.interp(x, *knots) for x, knots in zip(values.T, self.ranks, strict=True)])

    def transform(self, values: np.ndarray, features: np.ndarray) -> np.ndarray:
        """The ``features``, ascending, from the pool's ``inputs``."""
        parts = [
            view.transform(self.prepared(view.recipe, values), own) for view, own in self.split(features)
        ]
        return np.hstack([values[:, :0], *parts])

    def names(self, inputs: list[str]) -> list[str]:
        """What each feature is, given the names of the ``inputs``."""
        names = []
        for view in self.views:
            if view.mixes:
                names += [f"direction {k + 1}" for k in range(len(view.spreads))]
            else:
                steps = ", ".join(["ranked"] * bool(self.ranks) + ["weighted"] * view.is_learned)
                names += [f"{inputs[k]} ({steps})" for k in view.weights.argmax(axis=0)]
        return names

    def split(self, features: np.ndarray) -> list[tuple[View, np.ndarray]]:
        """Each view that has some of ``features``, with their places in it."""
        owners = self.view_of(features)
        return [(self.views[k], features[owners == k] - self.starts[k]) for k in np.unique(owners)]


def _evenly(rows: np.ndarray, most: int) -> np.ndarray:
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).round().astype(int)]


def _targets(y: np.ndarray) -> np.ndarray:
    """Centred columns for the target. Many classes are projected onto a few, which bounds the cost."""
    targets = target_columns(y)
    if targets.shape[1] > _MOST_OUTPUTS:
        codes = np.random.default_rng(0).standard_normal((targets.shape[1], _MOST_OUTPUTS))
        targets = targets @ np.linalg.qr(codes)[0]
    targets = targets - targets.mean(axis=0)
    return targets / targets.std()


def _rank_knots(column: np.ndarray) -> np.ndarray:
    ordered = np.sort(column)
    knots = np.unique(np.quantile(ordered, np.linspace(0, 1, np.clip(len(column) // 6, 2, _MOST_KNOTS))))
    shares = (np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")) / (2 * len(column))
    # The ranks of distinct values have the variance 1 / 12.
    return np.array([knots, (knots + np.sqrt(12) * (shares - 0.5)) / 2])
