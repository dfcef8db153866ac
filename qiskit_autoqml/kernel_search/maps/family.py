"""The families of library maps, a device's maps and the user's maps, which are tuned, pruned and edited."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from qiskit.circuit import QuantumCircuit

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.engine.losses import LOSS
from qiskit_autoqml.kernel_search.designs import Designs
from qiskit_autoqml.kernel_search.family import Family
from qiskit_autoqml.kernel_search.maps import edits
from qiskit_autoqml.kernel_search.maps.genome import BANDWIDTH, BASE, DROPPED, Base, MapGenome
from qiskit_autoqml.kernel_search.selection import (
    CHOICE_COST,
    PLAIN,
    STANDARD,
    TAILORED,
    WEIGHT_COST,
    log_choose,
)
from qiskit_autoqml.kernel_search.validation import Validator

# Changes of (bandwidth, C, gamma) genes. Maps are mostly too narrow, and a flatter kernel needs a larger C.
_SAME_MAP = np.array(
    [(0, 0, 0), (0, 4, 0), (0, 8, 0), (0, -3, 0), (0, 4, -4), (0, 8, -8), (0, 4, 4), (0, 4, 8)]
)
_FLATTER = np.array([(0, 0, 0), (-12, 2, 0), (-24, 4, 0), (-36, 6, 0), (-48, 8, 0)])
_NEIGHBOURS = np.array([(0, 0, 0), (1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)])
# With up to this many features, every subset of them is tried.
_MOST_FOR_SUBSETS = 7


class MapFamily(Family):
    def __init__(self, genome: MapGenome) -> None:
        self.genome, self.boundaries = genome, genome.bit_layout.boundaries

    def decode(self, bits: np.ndarray) -> Designs:
        return self.genome.decode(bits)

    def mutate(self, bits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return edits.mutate(self.genome, bits, rng)

    def tune(self, bits: np.ndarray, validator: Validator, skip: int = 0) -> np.ndarray:
        for steps in (_FLATTER, _NEIGHBOURS * (6, 4, 3), _NEIGHBOURS * (3, 2, 2))[min(skip, 2) :]:
            bits = self._best_step(bits, steps, validator)
        return bits

    def seconds(self, rows: int) -> float:
        return self.genome.seconds(rows)

    def choice_costs(self, bits: np.ndarray, designs: Designs, origins: np.ndarray) -> np.ndarray:
        costs = []
        for header, genes in zip(*self.genome.unpack(bits), strict=True):
            base = self.genome.bases[header[BASE]]
            genes = genes[: len(base.circuit)]
            kept = base.reads[genes[:, DROPPED] == 0].any(axis=0)
            others = ~base.without_features(kept)
            genes[:, DROPPED] ^= base.is_spare
            # A move edits a run of gates, in the circuit's order or in that of their terms, at one stroke.
            orders = (slice(None), np.argsort(base.terms[others], kind="stable"))
            strokes = min(np.diff(genes[others][order], axis=0).any(axis=1).sum() for order in orders)
            costs.append(CHOICE_COST * log_choose(len(kept), kept.sum()) + WEIGHT_COST * (1 + strokes))
        return np.array(costs) * (origins >= TAILORED)

    def _unedited(self, bases: Sequence[int] | np.ndarray) -> np.ndarray:
        return self.genome.pack(*self.genome.unedited(np.asarray(bases)))

    def _best_step(self, bits: np.ndarray, steps: np.ndarray, validator: Validator) -> np.ndarray:
        steps = steps if self.genome.tunes_gamma else steps[steps[:, -1] == 0, :-1]
        headers, genes = (np.repeat(part, len(steps), axis=0) for part in self.genome.unpack(bits))
        headers[:, BANDWIDTH:] += np.tile(steps, (len(bits), 1))
        return self.best_of(self.genome.pack(headers, genes).reshape(len(bits), len(steps), -1), validator)


class LibraryFamily(MapFamily):
    """The first ``in_own_units`` maps are tried as Qiskit gives them. The rest read scaled features."""

    name = "library"

    def __init__(self, genome: MapGenome, in_own_units: int) -> None:
        super().__init__(genome)
        self.in_own_units = in_own_units

    def seeds(self, tuner: Validator) -> tuple[np.ndarray, np.ndarray]:
        stock, scaled = np.split(self._unedited(range(len(self.genome.bases))), [self.in_own_units])
        tried = [(stock, _SAME_MAP[:4:2]), (scaled, _FLATTER[1:4])]
        bits = np.concatenate([self._best_step(bits, steps, tuner) for bits, steps in tried if len(bits)])
        best = tuner.verdicts(self.decode(bits))[:, LOSS].argmin()
        bits = np.concatenate([bits, self.tune(bits[[best]], tuner, skip=1)])
        return bits, np.full(len(bits), PLAIN)


class CouplerFamily(MapFamily):
    """Maps along a device's couplers. Each starts with one layer and, if it has a spare one, with two."""

    name = "couplers"

    def seeds(self, tuner: Validator) -> tuple[np.ndarray, np.ndarray]:
        single = self._unedited(range(len(self.genome.bases)))
        headers, genes = self.genome.unpack(single)
        genes[..., DROPPED] = 0
        double = self.genome.pack(headers, genes)
        # Two layers that are too slow to simulate decode as one.
        is_new = np.not_equal(self.decode(double).keys(), self.decode(single).keys())
        bits = self.tune(np.concatenate([single, double[is_new]]), tuner)
        return bits, np.full(len(bits), PLAIN)


class GivenFamily(MapFamily):
    """``originals`` are the user's circuits, in the order of the genome's maps."""

    name = "tuned"

    def __init__(self, genome: MapGenome, originals: list[QuantumCircuit]) -> None:
        super().__init__(genome)
        self.originals = originals

    def seeds(self, tuner: Validator) -> tuple[np.ndarray, np.ndarray]:
        given = self._best_step(self._unedited(range(len(self.originals))), _SAME_MAP, tuner)
        tuned = self.tune(given, tuner)
        leader = tuner.verdicts(self.decode(tuned))[:, LOSS].argmin()
        pruned = [self._pruned(bits, tuner) for bits in np.unique([*given, tuned[leader]], axis=0)]
        plain = np.concatenate([tuned, self._thinned(tuned[leader], tuner)])
        parts = {STANDARD: given, PLAIN: plain, TAILORED: np.concatenate(pruned)}
        return np.concatenate(list(parts.values())), np.repeat(list(parts), list(map(len, parts.values())))

    def as_given(self, bits: np.ndarray, origin: int) -> tuple[Circuit, QuantumCircuit] | None:
        index = self.genome.unpack(bits[None])[0][0, BASE]
        return (self.genome.bases[index].circuit, self.originals[index]) if origin == STANDARD else None

    def _thinned(self, bits: np.ndarray, tuner: Validator) -> np.ndarray:
        """The map with fewer layers and entanglers, which are cut without looking at the targets."""
        header, genes = self.genome.unpack(bits[None])
        cuts = self.genome.bases[header[0, BASE]].thinnings()
        headers, genes = (np.repeat(part, len(cuts), axis=0) for part in (header, genes))
        genes[:, : cuts.shape[1], DROPPED] = cuts
        return self.tune(self.genome.pack(headers, genes), tuner, skip=1) if len(cuts) else bits[None][:0]

    def _pruned(self, bits: np.ndarray, tuner: Validator) -> np.ndarray:
        """The map on fewer features: the best few of the best subset of each size, tuned."""
        base = self.genome.bases[self.genome.unpack(bits[None])[0][0, BASE]]
        count = base.reads.shape[1]
        if count < 2:
            return np.empty((0, self.num_bits), bool)
        if count <= _MOST_FOR_SUBSETS:
            subsets = np.array(list(product([False, True], repeat=count))[1:-1])
        else:
            alone = self._losses(self._on_subsets(bits, base, np.eye(count, dtype=bool)), tuner)
            sizes = np.unique(np.geomspace(1, count - 1, 10).round())
            subsets = alone.argsort(kind="stable").argsort() < sizes[:, None]
        trials = self._on_subsets(bits, base, subsets)
        order = np.argsort(self._losses(trials, tuner), kind="stable")
        leaders = order[np.sort(np.unique(subsets.sum(axis=1)[order], return_index=True)[1])][:3]
        return self.tune(trials[leaders], tuner)

    def _on_subsets(self, bits: np.ndarray, base: Base, subsets: np.ndarray) -> np.ndarray:
        headers, genes = (np.repeat(part, len(subsets), axis=0) for part in self.genome.unpack(bits[None]))
        genes[:, : len(base.circuit), DROPPED] = [base.without_features(kept) for kept in subsets]
        return self.genome.pack(headers, genes)

    def _losses(self, bits: np.ndarray, tuner: Validator) -> np.ndarray:
        return tuner.verdicts(self.decode(bits))[:, LOSS]
