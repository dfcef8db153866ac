"""Finding rows that are copies of each other, so that a split can keep them together."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from qiskit_autoqml.features.pca import principal_components
from qiskit_autoqml.features.resize import resize_images
from qiskit_autoqml.support.threads import row_blocks

_THUMBNAIL = 48
_COPY_CORRELATION = 0.99
# Neighbours are proposed in this many leading directions, where a tree is fast, and then checked.
_TREE_DIMENSIONS = 12
_NEIGHBOURS = 8
_MOST_LEVELS = 10


def duplicate_groups(X: np.ndarray) -> np.ndarray:
    """An id for each row of a matrix or each image of a stack, shared by exact and near copies.

    Images are near copies if their thumbnails correlate above 0.99 and are far closer than a typical
    pair. Rows are near copies if, standardised, they are 50 times closer than rows would be by chance.
    """
    points, radius = _image_points(X) if X.ndim == 3 else _table_points(X)
    exact, _ = pd.factorize(np.array([hash(row.tobytes()) for row in points]))
    first = np.unique(exact, return_index=True)[1]
    if len(first) < 2:
        return exact
    pairs = _close_pairs(points if len(first) == len(points) else points[first], radius)
    return _components(len(first), *pairs)[exact]


def repeats_are_unavoidable(X: np.ndarray) -> bool:
    """Whether a table has more rows than its columns' values can combine into, as a truth table has."""
    combinations = 1
    for column in X.T:
        combinations *= len(pd.unique(column))
        if 2 * combinations > len(X):
            return False
    return True


def merge_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Ids under which rows that share an id (counted from 0) in either array are together."""
    offset = first.max() + 1
    return _components(offset + second.max() + 1, first, second + offset)[first]


def _components(count: int, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    edges = coo_array((np.ones(len(starts), bool), (starts, ends)), shape=(count, count))
    return connected_components(edges, directed=False)[1]


def _image_points(images: np.ndarray) -> tuple[np.ndarray, float]:
    shape = min(_THUMBNAIL, images.shape[1]), min(_THUMBNAIL, images.shape[2])
    points = resize_images(images, shape).reshape(len(images), -1)
    brightness = points.mean(axis=1, keepdims=True)
    points = points - brightness
    contrast = np.sqrt(np.einsum("ij,ij->i", points, points))[:, None]
    points /= np.where(contrast > 0, contrast, 1)
    # Flat images have no pattern to correlate, and differ only in brightness.
    points += np.where(contrast > 0, 0, brightness)
    # Images that share a background all correlate highly without being copies.
    sample = points[:: max(1, len(points) // 256)]
    typical = np.median(np.linalg.norm(sample - np.roll(sample, len(sample) // 3 + 1, axis=0), axis=1))
    return points, min(np.sqrt(2 * (1 - _COPY_CORRELATION)), 0.3 * typical)


def _table_points(X: np.ndarray) -> tuple[np.ndarray, float]:
    points = X - X.mean(axis=0, dtype=np.float64)
    spread = points.std(axis=0)
    points /= np.where(spread > 0, spread, 1)
    # Rows fill the space of the continuous columns only; flags and categories just partition it.
    dimensions = max(1, sum(len(pd.unique(column[:1000])) > _MOST_LEVELS for column in points.T))
    return points, 0.02 * np.sqrt(dimensions) * len(X) ** (-1 / dimensions)


def _close_pairs(points: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    projected = points
    if points.shape[1] > _TREE_DIMENSIONS:
        sample = points[:: max(1, len(points) // 128)]
        centre = sample.mean(axis=0)
        axes = principal_components(sample, centre, np.ones_like(centre), _TREE_DIMENSIONS)[0]
        # A projection only shortens distances, so it hides no pair.
        projected = points @ axes.T if len(axes) else points
    distances, neighbours = KDTree(projected).query(projected, _NEIGHBOURS, distance_upper_bound=radius)
    starts, ranks = np.nonzero(np.isfinite(distances) & (neighbours != np.arange(len(points))[:, None]))
    ends = neighbours[starts, ranks]
    close = np.empty(len(starts), bool)
    for block in row_blocks(len(starts), 4096):
        close[block] = np.linalg.norm(points[starts[block]] - points[ends[block]], axis=1) <= radius
    return starts[close], ends[close]
