"""From the user's rows to the pool of features that circuits read."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from qiskit_autoqml.features.colour import colour_components, with_colour
from qiskit_autoqml.features.learned import LearnedFeatures
from qiskit_autoqml.features.outliers import Knots, outlier_knots, pulled_in
from qiskit_autoqml.features.pca import block_rows, lasting_components, principal_components
from qiskit_autoqml.features.reducers import cross_fitted, dense, make_reducer, takes_frames, takes_images
from qiskit_autoqml.features.resize import resize_images
from qiskit_autoqml.features.screening import MAX_POOLED_COLUMNS, needs_screening, screen
from qiskit_autoqml.features.splits import cross_fitting_folds
from qiskit_autoqml.features.tables import TableEncoder
from qiskit_autoqml.support.threads import row_blocks

MAX_COMPONENTS = 64
# The longest side of the images that go into PCA.
_PAPER_SIDE, _DEFAULT_SIDE = 250, 64
# Angles are periodic, so a value this many standard deviations out could land among ordinary rows.
_CLIP = 6.0
# Maps of high frequency need the exact value of a row just outside the training range. They get it up to
# this many mean gaps between training values, beyond which few rows fall.
_SLACK_GAPS = 2
# Raw features get more. Rows thin out towards the edge of a column, or leave holes there, and a map must
# read the same angle as in a stock QSVC.
_RAW_SLACK_GAPS = 8
_CHANNELS = (" red", " green", " blue")


@dataclass
class FeatureExtractor:
    """Rows -> numbers -> an optional reducer and screen -> the pool: columns, components, raw columns.

    With ``paper=False``, the ``num_columns`` columns and the principal components have unit variance, and
    ``spreads`` has the natural size of each. The ``num_raw`` raw features repeat the columns in the data's
    own units. With ``paper=True`` there are only columns scaled to [-1, 1], or only whitened components.

    Angles are periodic, so a row outside the training range is moved to its edge: ``bounds`` has the least
    and greatest value of each number, and ``limits`` of each feature. ``knots`` pulls in far outliers.
    If the numbers were screened, the columns are the ``kept`` ones and then the weighted ``sums``.
    The ``learned`` features are numbered after the pool's, and computed only when asked for by number.
    In a fitted estimator, ``inputs`` has the features that the chosen circuit reads.
    """

    paper: bool
    table: TableEncoder | None
    image_shape: tuple[int, ...] | None
    reducer: Any
    centre: np.ndarray
    scale: np.ndarray
    num_columns: int
    axes: np.ndarray
    spreads: np.ndarray
    # Files of format 1 lack the fields below.
    num_raw: int = 0
    bounds: np.ndarray | None = None
    knots: Knots = field(default_factory=dict)
    limits: np.ndarray | None = None
    kept: np.ndarray | None = None
    sums: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    is_cross_fitted: bool = False
    notes: list[str] = field(default_factory=list)
    learned: LearnedFeatures | None = None
    inputs: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.limits is None and not self.paper:
            self.limits = np.outer([-_CLIP, _CLIP], np.ones(len(self.spreads)))

    @classmethod
    def fit(
        cls,
        X: Any,
        y: np.ndarray,
        *,
        reducer: Any = "auto",
        paper: bool = False,
        seed: int = 0,
        device: Any = "cpu",
        groups: np.ndarray | None = None,
        train: np.ndarray | None = None,
        raw: bool = False,
        as_given: bool = False,
    ) -> tuple["FeatureExtractor", np.ndarray]:
        """Learn from a DataFrame, a matrix or images; return the extractor and the pool of these rows.

        Whatever learns from ``y`` is cross-fitted in that pool, so that cross-validating on it is fair.
        Train on it, and not on ``transform(X)``.

        Parameters
        ----------
        y : class indices as integers, or regression targets as floats
        groups : ids shared by rows that no split may separate
        train : mask of the rows to learn from. The others only widen the range that rows are held to.
        raw : add the raw features, except of images
        as_given : add a raw feature for every column and never clip it, for a user's own feature map
        """
        if train is not None:
            options = {"reducer": reducer, "paper": paper, "seed": seed, "device": device}
            self, known = cls.fit(X[train], y[train], **options)
            return self, self._widened(known, X[~train], train)
        table = TableEncoder.fit(X) if isinstance(X, pd.DataFrame) else None
        transformer = make_reducer(reducer, X.ndim > 2, seed, device)
        shape: tuple[int, ...] | None = None
        if X.ndim > 2:
            side = _PAPER_SIDE if paper else _DEFAULT_SIDE
            shrink = min(1, side / max(X.shape[1:3])) if transformer is None and reducer is not None else 1
            shape = max(1, round(X.shape[1] * shrink)), max(1, round(X.shape[2] * shrink))
            shape += () if paper else X.shape[3:]
        unset, rng = np.empty(0), np.random.default_rng(seed)
        self = cls(paper, table, shape, transformer, unset, unset, 0, unset, unset)
        folds = cache(lambda: cross_fitting_folds(y, groups, rng))
        numbers = self._fit_numbers(X, y, folds)
        if X.ndim == 4 and paper:
            self.notes.append("The images were turned grey, as the paper's protocol takes them.")

        is_pixels, is_screened = shape is not None and transformer is None, False
        if reducer is None:
            columns, components = True, False
        elif isinstance(reducer, str) and reducer == "pca":
            columns, components = False, True
        elif paper:
            columns, components = not is_pixels, is_pixels
        else:
            is_screened = shape is None and not as_given and needs_screening(*numbers.shape)
            columns, components = not is_pixels and numbers.shape[1] <= MAX_POOLED_COLUMNS, True
        if columns or shape is None:
            self.bounds = _range(numbers, _SLACK_GAPS * paper)
        if shape is None and not paper:
            self.knots = outlier_knots(numbers)
        inputs = pulled_in(numbers, self.knots)
        if is_screened:
            inputs = self._fit_screen(inputs, y, folds(), groups, rng)
        self._fit_scales(inputs, columns or self.kept is not None, components)
        if as_given or (raw and shape is None):
            self.num_raw = numbers.shape[1] if as_given else self.num_columns - len(self.sums)
        return self, self._fit_limits(numbers, inputs, as_given)

    def learn(self, pool: np.ndarray, y: np.ndarray, recipes: list[str], threads: int = 1) -> None:
        """Add views of the columns, or else the components. A fair validation must learn them again."""
        if self.num_columns and (self.image_shape is None or not len(self.axes)):
            inputs, sizes = np.arange(self.num_columns), None
        else:
            inputs = np.arange(self.num_columns, len(self.spreads))
            sizes = self.spreads[inputs]
        if len(inputs) <= MAX_POOLED_COLUMNS:
            self.learned = LearnedFeatures.fit(pool, y, inputs, sizes, recipes, threads)

    def from_pool(self, pool: np.ndarray, features: np.ndarray) -> np.ndarray:
        """The ``features`` (ascending) of rows whose pool is at hand."""
        own, learned = np.split(features, [np.searchsorted(features, self.size)])
        if self.learned is None or not len(learned):
            return pool[:, own]
        return np.hstack([pool[:, own], self.learned.transform(pool[:, self.learned.inputs], learned)])

    @property
    def size(self) -> int:
        """The number of features in the pool."""
        return len(self.spreads) + self.num_raw

    @property
    def num_features(self) -> int:
        """The number of features that a circuit may read: the pool's and the learned ones."""
        return self.size if self.learned is None else int(self.learned.starts[-1])

    @property
    def in_colour(self) -> bool:
        """Whether the rows are images whose colour is used."""
        return self.image_shape is not None and len(self.image_shape) == 3

    @property
    def raw_features(self) -> np.ndarray:
        """The pool's indices of the columns in the data's own units, in the columns' order."""
        return np.arange(len(self.spreads), self.size)

    def transform(self, X: Any, features: np.ndarray | None = None) -> np.ndarray:
        """The pool's ``features`` (ascending; by default all) for each row, as float64."""
        features = np.arange(self.size) if features is None else features
        out = np.empty((len(X), len(features)))
        for block in row_blocks(len(X), 8 * block_rows(max(len(self.centre), math.prod(X.shape[1:])))):
            rows = X if block.stop - block.start == len(X) else X[block]
            out[block] = self._pool(self._reduced(rows), features)
        return out

    def classical(self, pool: np.ndarray) -> np.ndarray:
        """The pool as a classical model takes it: standardised columns, or unwhitened components."""
        if self.num_columns and (self.image_shape is None or not len(self.axes)):
            return pool[:, : self.num_columns]
        return (pool[:, : len(self.spreads)] * self.spreads)[:, self.num_columns :]

    def reading(self, inputs: np.ndarray) -> "FeatureExtractor":
        return replace(self, inputs=inputs)

    def names(self) -> list[str]:
        """What each column of the estimator's ``encode(X)``, and so each ``x[k]`` of its circuit, is."""
        names = self.pool_names()
        return names if self.inputs is None else [names[k] for k in self.inputs]

    def pool_names(self) -> list[str]:
        """What each feature of the pool is."""
        width = len(self.centre) if self.kept is None else self.sums.shape[1]
        if self.reducer is None and self.table is not None:
            numbers = self.table.names
        elif self.reducer is None and self.image_shape is not None:
            pixels = np.ndindex(self.image_shape if self.num_columns or self.num_raw else (0,))
            numbers = [f"pixel {place[:2]}" + "".join(_CHANNELS[k] for k in place[2:]) for place in pixels]
        else:
            numbers = [f"{'column ' if self.reducer is None else 'reduced'}{k}" for k in range(width)]
        inputs = numbers if self.kept is None else [numbers[k] for k in self.kept]
        for count, terms in enumerate(map(np.flatnonzero, self.sums), 1):
            listed = ", ".join(numbers[k] for k in terms) if len(terms) <= 5 else f"{len(terms):,} columns"
            inputs.append(f"sum {count} of {listed}")
        components = [f"PC{k + 1}" for k in range(len(self.axes))]
        unscaled = [f"{name} (unscaled)" for name in inputs[: self.num_raw]]
        names = inputs[: self.num_columns] + components + unscaled
        return names + self.learned.names([names[k] for k in self.learned.inputs]) if self.learned else names

    def _fit_numbers(self, X: Any, y: np.ndarray, folds: Callable[[], np.ndarray]) -> np.ndarray:
        if self.table is not None and not takes_frames(self.reducer):
            self.notes, self.is_cross_fitted = list(self.table.notes), bool(self.table.effects)
        numbers = (
            self.table.fit_effects(X, y, folds()) if self.table and self.is_cross_fitted else self._numbers(X)
        )
        if self.reducer is not None:
            given, numbers = numbers, dense(self.reducer.fit_transform(numbers, y))
            # The papers' protocols do not cross-validate.
            if not self.paper and numbers.size:
                reduced, numbers = numbers, cross_fitted(self.reducer, given, y, numbers, folds)
                self.is_cross_fitted |= numbers is not reduced
                if idle := np.count_nonzero(np.ptp(reduced, axis=0)[np.ptp(numbers, axis=0) == 0]):
                    self.notes.append(
                        f"Of the reducer's {numbers.shape[1]} outputs, {idle} are left out: they go with the "
                        "target only on rows that the reducer has seen."
                    )
        if not numbers.shape[1]:
            raise ValueError(
                "X has no usable column: text columns in which no value repeats carry nothing to learn."
                if self.reducer is None
                else "The reducer kept no column. Loosen its threshold."
            )
        return numbers

    def _fit_screen(
        self, numbers: np.ndarray, y: np.ndarray, folds: np.ndarray, groups: Any, rng: np.random.Generator
    ) -> np.ndarray:
        has_groups = groups is not None and len(np.unique(groups)) < len(groups)
        start = f"The {numbers.shape[1]:,} columns were screened"
        if (found := screen(numbers, y, folds, has_groups, rng)) is None:
            if numbers.shape[1] > MAX_POOLED_COLUMNS:
                self.notes.append(f"{start}, and none stood out. Circuits read their principal components.")
            return numbers
        self.kept, self.sums = found.kept, found.sums
        self.is_cross_fitted |= bool(len(self.sums))
        parts = [f"the {len(self.kept)} that go with the target"] * bool(len(self.kept))
        if len(self.sums):
            parts.append(f"sums of {self.sums.any(axis=0).sum():,}, weighted by a classical linear model")
        self.notes.append(f"{start}. Circuits read only {' and '.join(parts)}.")
        return np.hstack([numbers[:, self.kept], found.values])

    def _fit_scales(self, numbers: np.ndarray, columns: bool, components: bool) -> None:
        mean = numbers.mean(axis=0, dtype=np.float64)
        low, high = _range(numbers)
        if self.paper:
            spread = (high - low) / 2
        else:
            blocks = row_blocks(len(numbers), block_rows(numbers.shape[1]))
            spread = np.sqrt(
                sum(np.square(numbers[block] - mean).sum(axis=0) for block in blocks) / len(numbers)
            )
            spread[high == low] = 0
        self.centre = (low + high) / 2 if self.paper and columns else mean
        self.scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        self.num_columns = numbers.shape[1] if columns else 0
        self.axes, self.spreads = np.empty((0, numbers.shape[1])), spread[: self.num_columns]
        if components:
            # Pixels and image embeddings share one unit, which scaling each would throw away.
            scale = self.scale if self.paper or self.image_shape is None else np.ones_like(spread)
            if self.in_colour and self.reducer is None:
                axes, deviations = colour_components(numbers, MAX_COMPONENTS)
            else:
                axes, deviations = principal_components(numbers, mean, scale, MAX_COMPONENTS)
            if self.image_shape is None and not self.paper and 2 * len(spread) > len(numbers):
                count = max(1, lasting_components(deviations, (spread > 0).sum(), len(numbers)))
                axes, deviations = axes[:count], deviations[:count]
            if not len(axes):
                axes, deviations = np.zeros((1, numbers.shape[1])), np.ones(1)
            self.axes = (axes * scale / deviations[:, None]).astype(axes.dtype)
            self.spreads = np.concatenate([self.spreads, deviations])

    def _fit_limits(self, numbers: np.ndarray, inputs: np.ndarray, as_given: bool) -> np.ndarray:
        """Set the limits from the training rows, and return their pool."""
        columns, components, raw = self.parts(np.arange(self.size))
        pool = self._scaled(inputs, columns, components)
        if self.paper:
            self.limits = _range(pool, _SLACK_GAPS) if len(components) else None
        else:
            self.limits = _range(pool.clip(-_CLIP, _CLIP, out=pool))
        if not self.num_raw:
            return pool
        own_units = _range(inputs[:, : self.num_raw], _RAW_SLACK_GAPS)
        if as_given:
            own_units[:] = [[-np.inf], [np.inf]]
        self.limits = np.hstack([_range(pool), own_units])
        return np.hstack([pool, numbers[:, raw].clip(*own_units)])

    def _widened(self, known: np.ndarray, others: Any, train: np.ndarray) -> np.ndarray:
        """The pool of all rows, after the bounds and limits have grown to take in ``others``."""
        numbers, limits, self.limits = self._reduced(others), self.limits, None
        if self.bounds is not None:
            self.bounds = _range(np.vstack([self.bounds, numbers]))
        pool = np.empty((len(train), self.size))
        pool[train], pool[~train] = known, self._pool(numbers, np.arange(self.size))
        self.limits = None if limits is None else _range(np.vstack([limits, pool]))
        return pool

    def _numbers(self, X: Any) -> Any:
        """What the reducer, or else the scaler, takes."""
        if self.image_shape is not None:
            images = resize_images(with_colour(X, self.in_colour), self.image_shape)
            return images if takes_images(self.reducer) else images.reshape(len(X), -1)
        if self.table is None:
            return X
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, columns=self.table.labels)
        return frame if takes_frames(self.reducer) else self.table.transform(frame)

    def _reduced(self, X: Any) -> np.ndarray:
        numbers = self._numbers(X)
        return numbers if self.reducer is None else dense(self.reducer.transform(numbers))

    def parts(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of ``features``: the columns, the components, and which of the numbers the raw ones repeat."""
        first, last = features.searchsorted((self.num_columns, len(self.spreads))).tolist()
        components, raw = features[first:last] - self.num_columns, features[last:] - len(self.spreads)
        return features[:first], components, raw if self.kept is None else self.kept[raw]

    def _pool(self, numbers: np.ndarray, features: np.ndarray) -> np.ndarray:
        if self.learned is not None and (split := features.searchsorted(self.size)) < len(features):
            values = self.learned.transform(self._pool(numbers, self.learned.inputs), features[split:])
            return np.hstack([self._pool(numbers, features[:split]), values]) if split else values
        columns, components, raw = self.parts(features)
        held = numbers if self.bounds is None else numbers.clip(*self.bounds)
        inputs = pulled_in(held, self.knots)
        if self.kept is not None:
            inputs = np.hstack([inputs[:, self.kept], inputs @ self.sums.T])
        out = self._scaled(inputs, columns, components)
        if len(raw) and self.limits is not None:
            # A value beyond the slack goes back to the edge itself, where the model has seen rows.
            (low, high), given = self.limits[:, features[-len(raw) :]], numbers[:, raw]
            out = np.hstack([out, np.where((low <= given) & (given <= high), given, held[:, raw])])
        return out if self.limits is None else out.clip(*self.limits[:, features], out=out)

    def _scaled(self, inputs: np.ndarray, columns: np.ndarray, components: np.ndarray) -> np.ndarray:
        out = np.empty((len(inputs), len(columns) + len(components)))
        out[:, : len(columns)] = (inputs[:, columns] - self.centre[columns]) * self.scale[columns]
        if len(components):
            axes = self.axes[components].astype(np.float64, copy=False).T
            for block in row_blocks(len(inputs), block_rows(inputs.shape[1])):
                out[block, len(columns) :] = (inputs[block] - self.centre) @ axes
        return out


def _range(values: np.ndarray, gaps: int = 0) -> np.ndarray:
    """Each column's least and greatest value, moved outwards by ``gaps`` mean gaps between rows."""
    low, high = values.min(axis=0).astype(np.float64), values.max(axis=0).astype(np.float64)
    slack = gaps * (high - low) / max(1, len(values) - 1) if gaps else 0
    return np.array([low - slack, high + slack])
