"""Finding rows that are copies of each other, so that a split can keep them together."""

from functools import reduce

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from sklearn.metrics import euclidean_distances

from qiskit_autoqml.features.association import standardised
from qiskit_autoqml.features.outliers import outlier_knots, pulled_in
from qiskit_autoqml.features.pca import principal_components
from qiskit_autoqml.features.resize import resize_images
from qiskit_autoqml.support.threads import row_blocks

_THUMBNAIL = 48
_COPY_CORRELATION = 0.99
# Neighbours are proposed in this many leading directions, where a tree is fast, and then checked.
_TREE_DIMENSIONS = 12
_NEIGHBOURS = 8
_MOST_LEVELS = 10
# If each combination of categories occurs this often on average, equal rows are separate observations.
_TALLY_REPEATS = 5
# The local density of rows is measured on a sample, out to the distance that holds this share of it.
_DENSITY_ROWS, _NEIGHBOURHOOD = 500, 0.04


def duplicate_groups(X: np.ndarray) -> np.ndarray:
    """An id for each row of a matrix or each image of a stack, shared by exact and near copies.

    Images are near copies if their thumbnails correlate above 0.99 and are far closer than a typical
    pair. Rows are near copies if, standardised, they are far closer than chance would put them, both in
    the whole table and in their own neighbourhood.
    """
    points, radius = _image_points(X) if X.ndim > 2 else _table_points(X)
    exact = _equal_rows(points)
    first = np.unique(exact, return_index=True)[1]
    if len(first) < 2:
        return exact
    points = points if len(first) == len(points) else points[first]
    starts, ends, distances = _close_pairs(points, radius)
    if X.ndim == 2 and len(starts):
        # Skewed columns and tight clusters crowd many distinct rows into a small part of the range.
        close = distances <= 0.04 * _local_spacing(points, starts)
        starts, ends = starts[close], ends[close]
    return _components(len(first), starts, ends)[exact]


def repeats_are_chance(X: np.ndarray) -> bool:
    """Whether a table's columns have so few values that independent rows would repeat as often as these do.

    Equal rows are then separate observations, as in a truth table or a survey, and not copies.
    """
    if _is_tally(X):
        return True
    # Each variable's codes, and the chance that two rows agree on it.
    variables: list[np.ndarray] = []
    agreements: list[float] = []
    for column in X.T:
        codes = pd.factorize(column)[0]
        for place, known in enumerate(variables if _is_category(column, _MOST_LEVELS) else []):
            # A column that only refines a variable belongs to it, as a one-hot flag does.
            if (joint := _joint(known, codes)).max() <= known.max() + codes.max():
                variables[place], agreements[place] = joint, _agreement(joint)
                break
        else:
            variables.append(codes)
            agreements.append(_agreement(codes))
        if np.prod(agreements) * len(X) ** 2 < 1:
            return False
    if np.prod(agreements) * len(X) >= 2:
        return True
    rows = reduce(_joint, variables, np.zeros(len(X), np.int64))
    first, pairs = np.unique(rows, return_index=True)[1], len(X) * (len(X) - 1) / 2
    # A table that holds each row twice would have at least 1.5 times this many equal pairs.
    expected = np.prod(agreements) * pairs
    # Copies make their own values common, so check against the distinct rows too, which they cannot bias.
    unbiased = np.prod([_agreement(codes[first]) for codes in variables]) * pairs
    return bool(0 < _agreement(rows) * pairs <= min(1.2 * expected + 3 * np.sqrt(expected), 2 * unbiased))


def _is_tally(X: np.ndarray) -> bool:
    """Whether a few combinations of categories recur many times, as they do when columns go together."""
    if not all(_is_category(column, len(X) // _TALLY_REPEATS) for column in X.T):
        return False
    counts = np.bincount(_equal_rows(X))
    # If the whole table was repeated, all the counts have a common factor.
    return len(counts) * _TALLY_REPEATS <= len(X) and np.gcd.reduce(counts) == 1


def _is_category(column: np.ndarray, most_levels: int) -> bool:
    values = pd.unique(column)
    return len(values) <= 2 or (len(values) <= most_levels and not (values % 1).any())


def _equal_rows(X: np.ndarray) -> np.ndarray:
    return pd.factorize(np.array([hash(row.tobytes()) for row in X]))[0]


def merge_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Ids under which rows that share an id (counted from 0) in either array are together."""
    offset = first.max() + 1
    return _components(offset + second.max() + 1, first, second + offset)[first]


def _joint(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A code, counted from 0, for each pair of codes that occurs."""
    return pd.factorize(first * (second.max() + 1) + second)[0]


def _agreement(codes: np.ndarray) -> float:
    """The share of pairs of rows with equal codes."""
    counts = np.bincount(codes)
    return float(counts @ (counts - 1) / max(1, len(codes) * (len(codes) - 1)))


def _components(count: int, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    edges = coo_array((np.ones(len(starts), bool), (starts, ends)), shape=(count, count))
    return connected_components(edges, directed=False)[1]


def _image_points(images: np.ndarray) -> tuple[np.ndarray, float]:
    shape = min(_THUMBNAIL, images.shape[1]), min(_THUMBNAIL, images.shape[2])
    pixels = resize_images(images, shape).reshape(len(images), shape[0] * shape[1], -1)
    # Contrast is measured within channels, or all plain images of one hue would correlate.
    pattern = pixels - pixels.mean(axis=1, keepdims=True)
    contrast = np.sqrt(np.einsum("ijk,ijk->i", pattern, pattern))[:, None]
    points = pixels.reshape(len(images), -1)
    brightness = points.mean(axis=1, keepdims=True)
    points = np.subtract(points, brightness, out=pattern.reshape(points.shape))
    points /= np.where(contrast > 0, contrast, 1)
    # Flat images have no pattern to correlate, and differ only in brightness.
    points += np.where(contrast > 0, 0, brightness)
    # Images that share a background all correlate highly without being copies.
    sample = points[:: max(1, len(points) // 256)]
    typical = np.median(np.linalg.norm(sample - np.roll(sample, len(sample) // 3 + 1, axis=0), axis=1))
    return points, min(np.sqrt(2 * (1 - _COPY_CORRELATION)), 0.3 * typical)


def _table_points(X: np.ndarray) -> tuple[np.ndarray, float]:
    points = standardised(pulled_in(X, outlier_knots(X)).astype(np.float64, copy=False))
    return points, 0.02 * _chance_distance(points, len(X))


def _chance_distance(points: np.ndarray, rows: float) -> float:
    """About how far apart neighbours are, if ``rows`` rows fill a region of unit size."""
    # Flags and categories split the rows into sets, but add no dimension within a set.
    dimensions = max(1, sum(len(pd.unique(column[:1000])) > _MOST_LEVELS for column in points.T))
    return float(np.sqrt(dimensions) * rows ** (-1 / dimensions))


def _local_spacing(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """How far from each of ``rows`` chance would put its nearest neighbour, given the density around it."""
    sample = points[:: max(1, len(points) // _DENSITY_ROWS)]
    rank = min(max(_NEIGHBOURS, int(_NEIGHBOURHOOD * len(sample))), len(sample) - 1)
    distinct, places = np.unique(rows, return_inverse=True)
    blocks = (points[distinct[block]] for block in row_blocks(len(distinct), 4096))
    reach = [np.partition(euclidean_distances(block, sample), rank, axis=1)[:, rank] for block in blocks]
    return np.concatenate(reach)[places] * _chance_distance(points, rank * len(points) / len(sample))


def _close_pairs(points: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two rows of each pair within ``radius``, and their distance."""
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
    distances = np.empty(len(starts))
    for block in row_blocks(len(starts), 4096):
        distances[block] = np.linalg.norm(points[starts[block]] - points[ends[block]], axis=1)
    close = distances <= radius
    return starts[close], ends[close], distances[close]
