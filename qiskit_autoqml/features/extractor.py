"""From the user's rows to the pool of features that circuits read."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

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
# Angles are periodic, so a far outlier would wrap round and land among ordinary rows.
_CLIP = 6.0


@dataclass
class FeatureExtractor:
    """Rows -> numbers -> an optional reducer -> scaled columns, then principal components.

    The pool is ``num_columns`` columns followed by the components. With ``paper=False`` each has unit
    variance, and ``spreads`` remembers its natural size. With ``paper=True`` there are only columns
    scaled to [-1, 1], or only whitened components of those.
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
    ) -> tuple["FeatureExtractor", np.ndarray]:
        """Learn from a DataFrame, a matrix or images; return the extractor and the pool of these rows."""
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
        self._fit_pool(numbers, columns, components)
        return self, self._pool(numbers, np.arange(len(self.spreads)))

    def transform(self, X: Any, features: np.ndarray | None = None) -> np.ndarray:
        """The pool's ``features`` (ascending; by default all) for each row, as float64."""
        features = np.arange(len(self.spreads)) if features is None else features
        out = np.empty((len(X), len(features)))
        for block in row_blocks(len(X), 8 * block_rows(max(len(self.centre), int(np.prod(X.shape[1:]))))):
            numbers = self._numbers(X if block.stop - block.start == len(X) else X[block])
            if self.reducer is not None:
                numbers = _dense(self.reducer.transform(numbers))
            out[block] = self._pool(numbers, features)
        return out

    def classical(self, pool: np.ndarray) -> np.ndarray:
        """The pool as a classical model takes it: standardised columns, or unwhitened components."""
        if self.num_columns and (self.image_shape is None or not len(self.axes)):
            return pool[:, : self.num_columns]
        return (pool * self.spreads)[:, self.num_columns :]

    def names(self) -> list[str]:
        """What each feature of the pool is."""
        columns = [f"{'x' if self.reducer is None else 'reduced'}{k}" for k in range(self.num_columns)]
        if self.reducer is None and self.num_columns and self.table is not None:
            columns = self.table.names
        return columns + [f"PC{k + 1}" for k in range(len(self.axes))]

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

    def _fit_pool(self, numbers: np.ndarray, columns: bool, components: bool) -> None:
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

    def _pool(self, numbers: np.ndarray, features: np.ndarray) -> np.ndarray:
        split = np.searchsorted(features, self.num_columns)
        columns = features[:split]
        out = np.empty((len(numbers), len(features)))
        out[:, :split] = (numbers[:, columns] - self.centre[columns]) * self.scale[columns]
        if split < len(features):
            axes = self.axes[features[split:] - self.num_columns].astype(np.float64, copy=False).T
            for block in row_blocks(len(numbers), block_rows(numbers.shape[1])):
                out[block, split:] = (numbers[block] - self.centre) @ axes
        return out if self.paper else out.clip(-_CLIP, _CLIP, out=out)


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
