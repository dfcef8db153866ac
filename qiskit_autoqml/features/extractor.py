"""From the user's rows to the pool of features that circuits read."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from qiskit_autoqml.features.outliers import Knots, outlier_knots, pulled_in
from qiskit_autoqml.features.pca import block_rows, principal_components
from qiskit_autoqml.features.resize import resize_images
from qiskit_autoqml.features.tables import TableEncoder
from qiskit_autoqml.support.seeds import seeded_clone
from qiskit_autoqml.support.threads import row_blocks

MAX_COMPONENTS = 64
# Past this many columns, circuits read only principal components.
MAX_POOLED_COLUMNS = 256
# The longest side of the images that go into PCA.
_PAPER_SIDE, _DEFAULT_SIDE = 250, 64
# Angles are periodic, so a value this many standard deviations out could land among ordinary rows.
_CLIP = 6.0
# Maps of high frequency need the exact value of a row just outside the training range. They get it up to
# this many mean gaps between training values, beyond which few rows fall.
_SLACK_GAPS = 2


@dataclass
class FeatureExtractor:
    """Rows -> numbers -> an optional reducer -> the pool: scaled columns, components, raw columns.

    With ``paper=False``, the ``num_columns`` columns and the principal components have unit variance, and
    ``spreads`` has the natural size of each. The ``num_raw`` raw features repeat the columns in the data's
    own units. With ``paper=True`` there are only columns scaled to [-1, 1], or only whitened components.

    Angles are periodic, so a row outside the training range is moved to its edge: ``bounds`` has the least
    and greatest value of each number, and ``limits`` of each feature. ``knots`` pulls in far outliers.
    """

    paper: bool
    table: TableEncoder | None
    image_shape: tuple[int, int] | None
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
    notes: list[str] = field(default_factory=list)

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
        transformer = _transformer(reducer, X.ndim == 3, seed, device)
        shape = None
        if X.ndim == 3:
            side = _PAPER_SIDE if paper else _DEFAULT_SIDE
            shrink = min(1, side / max(X.shape[1:])) if transformer is None and reducer is not None else 1
            shape = max(1, round(X.shape[1] * shrink)), max(1, round(X.shape[2] * shrink))
        unset = np.empty(0)
        self = cls(paper, table, shape, transformer, unset, unset, 0, unset, unset)
        numbers = self._numbers(X)
        if transformer is not None:
            numbers = _dense(transformer.fit_transform(numbers, y))
        if not numbers.shape[1]:
            raise ValueError(
                "X has no usable column: text columns in which no value repeats carry nothing to learn."
            )

        is_pixels = shape is not None and transformer is None
        if reducer is None:
            columns, components = True, False
        elif isinstance(reducer, str) and reducer == "pca":
            columns, components = False, True
        elif paper:
            columns, components = not is_pixels, is_pixels
        else:
            columns, components = not is_pixels and numbers.shape[1] <= MAX_POOLED_COLUMNS, True
        if shape is None and not paper:
            self.knots = outlier_knots(numbers)
        tamed = pulled_in(numbers, self.knots)
        self._fit_scales(tamed, columns, components)
        self.num_raw = numbers.shape[1] if as_given else self.num_columns * (raw and shape is None)
        self.limits = None
        pool = self._pool(numbers, np.arange(self.size))
        if not paper:
            pool[:, : len(self.spreads)].clip(-_CLIP, _CLIP, out=pool[:, : len(self.spreads)])
        if columns or shape is None:
            self.bounds = _range(numbers, _SLACK_GAPS * paper)
        if components or not paper:
            own_units = _range(tamed[:, : self.num_raw], _SLACK_GAPS)
            self.limits = np.hstack([_range(pool[:, : len(self.spreads)], _SLACK_GAPS * paper), own_units])
            if as_given:
                self.limits[:, self.raw_features] = [[-np.inf], [np.inf]]
            pool.clip(*self.limits, out=pool)
        return self, pool

    @property
    def size(self) -> int:
        """The number of features in the pool."""
        return len(self.spreads) + self.num_raw

    @property
    def raw_features(self) -> np.ndarray:
        """The pool's indices of the columns in the data's own units, in the columns' order."""
        return np.arange(len(self.spreads), self.size)

    def transform(self, X: Any, features: np.ndarray | None = None) -> np.ndarray:
        """The pool's ``features`` (ascending; by default all) for each row, as float64."""
        features = np.arange(self.size) if features is None else features
        out = np.empty((len(X), len(features)))
        for block in row_blocks(len(X), 8 * block_rows(max(len(self.centre), int(np.prod(X.shape[1:]))))):
            rows = X if block.stop - block.start == len(X) else X[block]
            out[block] = self._pool(self._reduced(rows), features)
        return out

    def classical(self, pool: np.ndarray) -> np.ndarray:
        """The pool as a classical model takes it: standardised columns, or unwhitened components."""
        if self.num_columns and (self.image_shape is None or not len(self.axes)):
            return pool[:, : self.num_columns]
        return (pool[:, : len(self.spreads)] * self.spreads)[:, self.num_columns :]

    def names(self) -> list[str]:
        """What each feature of the pool is."""
        inputs = [f"{'x' if self.reducer is None else 'reduced'}{k}" for k in range(len(self.centre))]
        if self.reducer is None and self.table is not None:
            inputs = self.table.names
        components = [f"PC{k + 1}" for k in range(len(self.axes))]
        unscaled = [f"{name} (unscaled)" for name in inputs[: self.num_raw]]
        return inputs[: self.num_columns] + components + unscaled

    def linear_form(self, features: np.ndarray) -> dict[str, Any]:
        """The way from the reducer's output to ``features`` as plain data, for the NumPy predictor.

        It is ``(held - centre) @ projection``, with the ``raw`` pairs (feature, column) copied from the
        rows before they were held, and clipped to ``limits``.
        """
        columns, components, raw = self._parts(features)
        projection = np.zeros((len(features), len(self.centre)))
        projection[np.arange(len(columns)), columns] = self.scale[columns]
        projection[len(columns) : len(features) - len(raw)] = self.axes[components]
        unbounded = np.array([-np.inf, np.inf])
        return {
            "bounds": unbounded if self.bounds is None else self.bounds,
            "knots": [[column, *knots.tolist()] for column, knots in self.knots.items()],
            "centre": self.centre,
            "projection": projection.T,
            "raw": list(enumerate(raw.tolist(), len(features) - len(raw))),
            "limits": unbounded if self.limits is None else self.limits[:, features],
        }

    def _widened(self, known: np.ndarray, others: Any, train: np.ndarray) -> np.ndarray:
        """The pool of all rows, after the bounds and limits have grown to take in ``others``."""
        numbers, limits, self.limits = self._reduced(others), self.limits, None
        if self.bounds is not None:
            self.bounds = _range(np.vstack([self.bounds, numbers]))
        pool = np.empty((len(train), self.size))
        pool[train], pool[~train] = known, self._pool(numbers, np.arange(self.size))
        self.limits = None if limits is None else _range(np.vstack([limits, pool]))
        return pool

    def _reduced(self, X: Any) -> np.ndarray:
        numbers = self._numbers(X)
        return numbers if self.reducer is None else _dense(self.reducer.transform(numbers))

    def _numbers(self, X: Any) -> Any:
        """What the reducer, or else the scaler, takes."""
        first_step = self.reducer
        while isinstance(first_step, Pipeline):
            first_step = first_step[0]
        if self.image_shape is not None:
            images = resize_images(X, self.image_shape)
            takes_images = first_step is not None and get_tags(first_step).input_tags.three_d_array
            return images if takes_images else images.reshape(len(X), -1)
        if self.table is None:
            return X
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, columns=self.table.labels)
        return frame if isinstance(first_step, ColumnTransformer) else self.table.transform(frame)

    def _fit_scales(self, numbers: np.ndarray, columns: bool, components: bool) -> None:
        mean = numbers.mean(axis=0, dtype=np.float64)
        low, high = numbers.min(axis=0).astype(np.float64), numbers.max(axis=0).astype(np.float64)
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
            axes, deviations = principal_components(numbers, mean, scale, MAX_COMPONENTS)
            if not len(axes):
                axes, deviations = np.zeros((1, numbers.shape[1])), np.ones(1)
            self.axes = (axes * scale / deviations[:, None]).astype(axes.dtype)
            self.spreads = np.concatenate([self.spreads, deviations])

    def _parts(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The columns, components and raw columns among ``features``, each counted from 0."""
        starts = [self.num_columns, len(self.spreads)]
        columns, components, raw = np.split(features, np.searchsorted(features, starts))
        return columns, components - starts[0], raw - starts[1]

    def _pool(self, numbers: np.ndarray, features: np.ndarray) -> np.ndarray:
        columns, components, raw = self._parts(features)
        out, first_raw = np.empty((len(numbers), len(features))), len(features) - len(raw)
        axes = self.axes[components].astype(np.float64, copy=False).T
        for block in row_blocks(len(numbers), block_rows(numbers.shape[1])):
            held = numbers[block] if self.bounds is None else numbers[block].clip(*self.bounds)
            centred = pulled_in(held, self.knots) - self.centre
            out[block, : len(columns)] = centred[:, columns] * self.scale[columns]
            out[block, len(columns) : first_raw] = centred @ axes
        out[:, first_raw:] = numbers[:, raw]
        return out if self.limits is None else out.clip(*self.limits[:, features], out=out)


def _range(values: np.ndarray, gaps: int = 0) -> np.ndarray:
    """Each column's least and greatest value, moved outwards by so many mean gaps between rows."""
    low, high = values.min(axis=0).astype(np.float64), values.max(axis=0).astype(np.float64)
    slack = gaps * (high - low) / max(1, len(values) - 1) if gaps else 0
    return np.array([low - slack, high + slack])


def _transformer(reducer: Any, for_images: bool, seed: int, device: Any) -> Any:
    """An unfitted transformer for the ``reducer`` argument, seeded unless the user has, or ``None``."""
    if isinstance(reducer, str) and reducer == "cae":
        from qiskit_autoqml.features.autoencoder import ConvAutoencoder

        if not for_images:
            raise ValueError("reducer='cae' needs images of shape (n, height, width). For tables, use 'pca'.")
        return ConvAutoencoder(random_state=seed, device=device)
    if reducer is None or (isinstance(reducer, str) and reducer in ("auto", "pca")):
        return None
    if not (hasattr(reducer, "fit_transform") and hasattr(reducer, "transform")):
        raise ValueError(
            f"reducer must be 'auto', 'pca', 'cae', None or a scikit-learn transformer, got {reducer!r}."
        )
    return seeded_clone(reducer, seed)


def _dense(reduced: Any) -> np.ndarray:
    values = np.asarray(reduced.toarray() if sparse.issparse(reduced) else reduced, dtype=np.float64)
    if not np.isfinite(values).all():
        raise ValueError(
            "The reducer returned NaN or infinity. End it with an imputer, such as SimpleImputer."
        )
    return values.reshape(len(values), -1)
