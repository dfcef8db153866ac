"""Strong simple circuits for the first population."""

from math import ceil
from typing import NamedTuple

import numpy as np

from qiskit_autoqml.kernel_search.layouts.edits import MOST_COPIES, capacity, lay_out, per_qubit
from qiskit_autoqml.kernel_search.layouts.genome import LayoutGenome

# A circuit is first tried on this many qubits, unless its features need more or have no use for so many.
_USUAL_WIDTH = 8
# A learned feature whose spread is below this share of the strongest one's is left out.
_NEGLIGIBLE = 0.02


class FeatureSet(NamedTuple):
    """Features to lay out together. If they are ``ordered``, the first few make sense without the rest.

    A ``standard`` basis is one to use without a search. Its first layout reads the ``leading`` features.
    """

    features: np.ndarray
    view: int
    whitening: int
    ordered: bool
    standard: bool = False
    leading: int | None = None


def bases(genome: LayoutGenome) -> list[FeatureSet]:
    """The ways to see the data, beginning with the plainest: the columns, or else the components."""
    usable = np.flatnonzero(genome.spreads > 0)
    columns, components = usable[usable < genome.num_columns], usable[usable >= genome.num_columns]
    columns = columns[np.argsort(-genome.spreads[columns], kind="stable")]
    found = [FeatureSet(columns, 0, 3, False), FeatureSet(components, 0, 0, True)]
    for view, learned in enumerate(genome.learned.views if genome.learned else (), 1):
        least = _NEGLIGIBLE * learned.spreads.max() * learned.is_learned
        features = np.flatnonzero(learned.spreads > least)
        # Unseen, learned directions beat the columns on most tables, but not the components of images.
        standard = not learned.is_learned or (learned.mixes and len(columns) > 0)
        leading = per_qubit(genome) * _USUAL_WIDTH if learned.mixes else None
        found.append(FeatureSet(features, view, 3, learned.is_learned, standard, leading))
    found += [FeatureSet(columns, 0, 0, False), FeatureSet(components, 0, 2, True, standard=not len(columns))]
    if not len(columns) and len(components) > (plain := per_qubit(genome) * genome.num_qubits):
        # The last components need entanglers, and are often noise. Without them, it pays to whiten a little.
        found.insert(2, FeatureSet(components[:plain], 0, 1, True, standard=True))
    if 0 < len(columns) <= capacity(genome, genome.num_qubits):
        # A Gaussian kernel does not tell the columns from their components.
        del found[1]
    first, *others = [basis for basis in found if len(basis.features)] or [
        FeatureSet(np.zeros(1, int), 0, 3, False)
    ]
    return [first._replace(standard=True), *others]


def whole_layout(genome: LayoutGenome, basis: FeatureSet, least_width: int = _USUAL_WIDTH) -> np.ndarray:
    """The layout of all the leading features that fit."""
    count = len(basis.features[: basis.leading])
    return _layout(genome, basis, count, max(least_width, ceil(count / per_qubit(genome))))


def resized_layouts(genome: LayoutGenome, basis: FeatureSet) -> np.ndarray:
    """Layouts on fewer and on more qubits, and of fewer features where that makes sense."""
    whole, most, each = len(basis.features), genome.num_qubits, per_qubit(genome)
    sizes = [(whole, ceil(whole / each)), (whole, most), (each * most, most)]
    if basis.ordered:
        sizes += [(count, width) for width in (1, 2, 4, _USUAL_WIDTH) for count in (width, each * width)]
    return np.unique([_layout(genome, basis, count, width) for count, width in sizes], axis=0)


def _layout(genome: LayoutGenome, basis: FeatureSet, count: int, width: int) -> np.ndarray:
    features = basis.features[:count]
    width = min(width, genome.num_qubits, MOST_COPIES * len(features))
    return lay_out(genome, features, width, view=basis.view, whitening=basis.whitening)
