"""The family of layouts."""

import numpy as np

from qiskit_autoqml.circuits.circuit import FEATURE
from qiskit_autoqml.engine.losses import LOSS
from qiskit_autoqml.kernel_search.designs import Designs
from qiskit_autoqml.kernel_search.family import Family
from qiskit_autoqml.kernel_search.layouts import edits, seeding
from qiskit_autoqml.kernel_search.layouts.genome import BANDWIDTH, HEADER_BITS, LOG_C, VIEW, LayoutGenome
from qiskit_autoqml.kernel_search.selection import (
    CHOICE_COST,
    PLAIN,
    RANDOM,
    STANDARD,
    TUNING_COST,
    WEIGHT_COST,
    fragility,
    log_choose,
    most_central,
)
from qiskit_autoqml.kernel_search.validation import Validator

# (bandwidth, C) genes, with the likeliest first. A flat kernel needs a large C to do anything.
_C_GENES = {28: (12, 7, 18), 12: (16, 23, 30), 20: (10, 17, 24), 36: (10, 16, 22), 44: (10, 16), 52: (12,)}
_GRID = np.array([(bandwidth, C) for bandwidth, row in _C_GENES.items() for C in row])
_NEIGHBOURS = np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1), (1, -1), (-1, 1)])
_STEPS = ((4, 4), (4, 3), (2, 2))
# The steps that double a Gaussian kernel's gamma, and C.
_GENES_PER_OCTAVE = np.array([4, 2])
# So flat a kernel makes the SVM a lightly regularised linear model.
_NEARLY_LINEAR = np.array([(16, 15)])


class LayoutFamily(Family):
    name = "layout"

    def __init__(self, genome: LayoutGenome) -> None:
        self.genome, self.boundaries = genome, genome.bit_layout.boundaries
        self.bases = seeding.bases(genome)
        narrowest = seeding.whole_layout(genome, self.bases[0], least_width=1)
        self.untuned = edits.with_headers(genome, narrowest[None], _NEARLY_LINEAR, relative=False)

    def decode(self, bits: np.ndarray) -> Designs:
        return self.genome.decode(bits)

    def mutate(self, bits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return edits.mutate(self.genome, bits, rng)

    def tune(self, bits: np.ndarray, validator: Validator, skip: int = 0) -> np.ndarray:
        rounds = [(_GRID, False), *((_NEIGHBOURS * step, True) for step in _STEPS)]
        for settings, relative in rounds[skip:]:
            trials = edits.with_headers(self.genome, bits, settings, relative=relative)
            designs = self.decode(trials)
            losses = (validator.losses_in_time(designs) * fragility(designs.Cs)).reshape(len(bits), -1)
            best = most_central(losses, settings / _GENES_PER_OCTAVE, validator.data.independent_rows)
            bits = trials[np.arange(len(bits)) * len(settings) + best]
        return bits

    def choice_costs(self, bits: np.ndarray, designs: Designs, origins: np.ndarray) -> np.ndarray:
        """Seeds pay only for being tuned, since whatever else they learn is learned inside the folds."""
        columns, features = self.genome.num_columns, designs.gates[..., FEATURE]
        # Where each kind of feature starts: columns, components, then each view.
        starts = np.r_[0, columns, self.genome.learned.starts[:-1] if self.genome.learned else []].astype(int)
        # The last place collects the gates that read no feature.
        used = np.zeros((len(designs), max(starts[-1], features.max()) + 2), bool)
        used[np.arange(len(designs))[:, None], features] = True
        picking = np.zeros(len(designs))
        is_ordered = [False, True, *(view.is_learned for view in getattr(self.genome.learned, "views", ()))]
        for ordered, part in zip(is_ordered, np.split(used[:, :-1], starts[1:], axis=1), strict=True):
            # Where features come in order, only the gaps in a leading run of them count as picking.
            reach = (part * np.arange(1, part.shape[1] + 1)).max(axis=1, initial=0) if ordered else columns
            picking += log_choose(reach, part.sum(axis=1))
        weights = used[:, :-1].sum(axis=1) + designs.sizes(2.0)
        # The untuned layout pays half, for being picked.
        tuning = TUNING_COST * np.where((bits == self.untuned).all(axis=1), 0.5, 1)
        freely = (WEIGHT_COST * weights + CHOICE_COST * picking) * (origins >= RANDOM)
        return freely + tuning * (origins == STANDARD)

    def seeds(self, tuner: Validator) -> tuple[np.ndarray, np.ndarray]:
        """An untuned layout, one of each basis, and other sizes of the best and of the best ordered one."""
        whole = np.array([seeding.whole_layout(self.genome, basis) for basis in self.bases])
        # Learning a view for every fold takes a moment, so each waits its turn on the clock.
        reached = 1 + sum(np.isfinite(tuner.losses_in_time(self.decode(bits[None])))[0] for bits in whole[1:])
        bases, whole = self.bases[:reached], self.tune(whole[:reached], tuner)
        best, *others = np.argsort(tuner.verdicts(self.decode(whole))[:, LOSS], kind="stable").tolist()
        resized = []
        for index in [best, *[other for other in others if bases[other].ordered][:1]]:
            tuned = self.genome.unpack(whole[[index]])[0][:, [BANDWIDTH, LOG_C]]
            layouts = seeding.resized_layouts(self.genome, bases[index])
            resized.append(edits.with_headers(self.genome, layouts, tuned, relative=False))
        bits = np.concatenate([self.untuned, whole, self.tune(np.concatenate(resized), tuner, skip=2)])
        is_standard = np.zeros(len(bits), bool)
        is_standard[: 1 + reached] = True, *(basis.standard for basis in bases)
        distinct = np.sort(np.unique(bits, axis=0, return_index=True)[1])
        return bits[distinct], np.where(is_standard[distinct], STANDARD, PLAIN)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.genome.sample(count, rng)

    def from_format_1(self, bits: np.ndarray) -> np.ndarray:
        """The genomes of a format 1 checkpoint, all of which are layouts, in today's bits."""
        return np.insert(bits, [sum(HEADER_BITS[:VIEW])] * HEADER_BITS[VIEW], False, axis=1)
