"""Strong simple circuits for the first population."""

from functools import partial

import numpy as np

from qiskit_autoqml.engine.losses import LOSS
from qiskit_autoqml.kernel_search.data import SearchData
from qiskit_autoqml.kernel_search.layouts.edits import lay_out, with_headers
from qiskit_autoqml.kernel_search.layouts.genome import LayoutGenome
from qiskit_autoqml.kernel_search.layouts.relevance import feature_weights
from qiskit_autoqml.kernel_search.selection import PLAIN, STANDARD, TAILORED, fragility
from qiskit_autoqml.kernel_search.validation import Validator
from qiskit_autoqml.support.threads import map_threads

_MOST_COPIES = 6
# (bandwidth, C) genes. A flat kernel needs a large C to do anything, and a narrow one does not.
_C_GENES = {12: (16, 22, 28), 20: (12, 18, 24), 28: (8, 14, 20), 36: (8, 14, 20), 44: (8, 14), 52: (10,)}
_GRID = np.array([(bandwidth, C) for bandwidth, row in _C_GENES.items() for C in row])
_NEIGHBOURS = np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1), (1, -1), (-1, 1)])
_STEPS = ((4, 4), (4, 3), (2, 2))


def _bases(genome: LayoutGenome) -> list[tuple[np.ndarray, int]]:
    """The usable columns and the components, each with the whitening at which it is the data as given."""
    usable = np.flatnonzero(genome.spreads > 0)
    columns, components = usable[usable < genome.num_columns], usable[usable >= genome.num_columns]
    return [(features, whitening) for features, whitening in ((columns, 3), (components, 0)) if len(features)]


def _layouts(
    genome: LayoutGenome, features: np.ndarray, whitening: int = 3, weights: np.ndarray | None = None
) -> list[np.ndarray]:
    """The layout with one gate a feature and, if there is room, the one with most copies."""
    most = max(1, min(_MOST_COPIES, genome.num_qubits // len(features)))
    return [
        lay_out(genome, features, copies=n, weights=weights, whitening=whitening) for n in sorted({1, most})
    ]


def _plain_genomes(genome: LayoutGenome) -> tuple[np.ndarray, np.ndarray]:
    """Circuits laid out without looking at the targets, and whether each is ``STANDARD`` or ``PLAIN``."""
    standard: list[np.ndarray] = []
    others: list[np.ndarray] = []
    for features, whitening in _bases(genome):
        if whitening:
            features = features[np.argsort(-genome.spreads[features], kind="stable")]
            standard += _layouts(genome, features, 3)
            others += _layouts(genome, features, 0)[-1:]
            continue
        whole, has_columns = min(len(features), 2 * genome.num_qubits), bool(standard)
        for count in sorted({min(count, len(features)) for count in (2, 3, 5, 10, 20, whole, len(features))}):
            (others if has_columns or count < whole else standard).append(
                _layouts(genome, features[:count], 0)[-1]
            )
            others += _layouts(genome, features[:count], 2)[-1:]
        others += _layouts(genome, features, 3)[-1:]
    standard = standard or [lay_out(genome, np.zeros(1, int))]
    return np.array(standard + others), np.repeat([STANDARD, PLAIN], [len(standard), len(others)])


def _tailored_genomes(
    genome: LayoutGenome, data: SearchData, features: np.ndarray, whitening: int
) -> np.ndarray:
    """Circuits over those of ``features`` that seem to matter most."""
    targets = data.y[:, None] if data.classes is None else np.eye(len(data.classes))[data.y]
    start = genome.spreads[features] ** (1 - whitening / 3)
    weights = feature_weights(data.pool[:, features], targets, start)
    order = np.argsort(-weights, kind="stable")
    features, weights = features[order], weights[order]
    genomes = []
    for count in sorted({int(np.sum(weights >= share * weights[0])) for share in (0.6, 0.35, 0.2, 0.1)}):
        genomes += _layouts(genome, features[:count], weights=weights[:count])[-1:]
    strong = int(np.sum(weights >= 0.25 * weights[0]))
    return np.array(genomes + _layouts(genome, features[:strong], weights=np.sqrt(weights[:strong])))


def seed_genomes(
    genome: LayoutGenome, data: SearchData, validator: Validator
) -> tuple[np.ndarray, np.ndarray]:
    """The plain and the tailored circuits, tuned, and the origin of each."""
    plain, origins = _plain_genomes(genome)
    # Relevance is worked out on one thread, so the plain circuits are tuned meanwhile.
    jobs = [partial(_tailored_genomes, genome, data, *basis) for basis in _bases(genome)]
    *tailored, tuned = map_threads(
        lambda job: job(), [*jobs, partial(tune, genome, validator, plain)], data.threads
    )
    if tailored:
        tuned = np.concatenate([tuned, tune(genome, validator, np.concatenate(tailored))])
    return tuned, np.r_[origins, np.full(len(tuned) - len(plain), TAILORED)]


def tune(genome: LayoutGenome, validator: Validator, genomes: np.ndarray, skip: int = 0) -> np.ndarray:
    """Each genome with the bandwidth and C that score best: on a grid, then in three shrinking steps.

    Genomes that are nearly tuned can ``skip`` the first of those rounds.
    """
    rounds = [(_GRID, False), *((_NEIGHBOURS * step, True) for step in _STEPS)][skip:]
    for settings, relative in rounds:
        trials = with_headers(genome, genomes, settings, relative=relative)
        designs = genome.decode(trials)
        losses = (validator.verdicts(designs)[:, LOSS] * fragility(designs)).reshape(len(genomes), -1)
        genomes = trials[np.arange(len(genomes)) * len(settings) + losses.argmin(axis=1)]
    return genomes
