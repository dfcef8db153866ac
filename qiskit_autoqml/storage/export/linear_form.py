"""A feature extractor as the plain arrays that the NumPy predictor applies."""

from typing import Any

import numpy as np

from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.features.learned import RECIPES, LearnedFeatures


def linear_form(extractor: FeatureExtractor, features: np.ndarray) -> dict[str, Any]:
    """The way from the reducer's output to ``features``.

    It is ``(held - centre) @ projection + offset``, with the ``raw`` pairs (feature, column) copied
    from the rows before they were held, and clipped to ``limits``. Learned features then take such
    values and their ``ranks`` through the matrix ``mix``, and are clipped to ``mix_limits``.
    """
    if extractor.learned is not None and features.max(initial=-1) >= extractor.size:
        needed = np.union1d(features[features < extractor.size], extractor.learned.inputs)
        return linear_form(extractor, needed) | _learned_form(extractor.learned, features, needed)
    columns, components, raw = extractor.parts(features)
    projection, centre = np.zeros((len(features), len(extractor.centre))), extractor.centre
    projection[np.arange(len(columns)), columns] = extractor.scale[columns]
    projection[len(columns) : len(features) - len(raw)] = extractor.axes[components]
    offset = np.zeros(len(features))
    if extractor.kept is not None:
        of_kept, of_sums = np.split(projection, [len(extractor.kept)], axis=1)
        offset, projection, centre = -projection @ centre, of_sums @ extractor.sums, np.zeros(1)
        projection[:, extractor.kept] += of_kept
    unbounded = np.array([-np.inf, np.inf])
    return {
        "bounds": unbounded if extractor.bounds is None else extractor.bounds,
        "knots": [[column, *knots.tolist()] for column, knots in extractor.knots.items()],
        "centre": centre,
        "projection": projection.T,
        "offset": offset,
        "raw": list(enumerate(raw.tolist(), len(features) - len(raw))),
        "limits": unbounded if extractor.limits is None else extractor.limits[:, features],
    }


def _learned_form(learned: LearnedFeatures, features: np.ndarray, given: np.ndarray) -> dict[str, Any]:
    """The ``ranks``, and the ``mix`` that makes ``features`` from the pool's ``given`` and those."""
    places, own = np.searchsorted(given, learned.inputs), features[features < learned.start]
    mix = np.zeros((len(given) + len(learned.ranks), len(features)))
    limits = np.outer([-np.inf, np.inf], np.ones(len(features)))
    mix[np.searchsorted(given, own), range(len(own))], done = 1, len(own)
    for view, wanted in learned.split(features[len(own) :]):
        is_ranked = learned.ranks and RECIPES[view.recipe].reads_ranks
        rows, block = slice(len(given), None) if is_ranked else places, slice(done, done + len(wanted))
        mix[rows, block] = view.weights[:, wanted] * learned.sizes[:, None]
        limits[:, block], done = view.limits[:, wanted], block.stop
    ranks = [[place, *knots.tolist()] for place, knots in zip(places.tolist(), learned.ranks, strict=False)]
    return {"ranks": ranks, "mix": mix, "mix_limits": limits}
