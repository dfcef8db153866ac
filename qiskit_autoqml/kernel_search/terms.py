"""The family of term maps. Most of their evolution happens on islands, whose best maps migrate in."""

import numpy as np

from qiskit_autoqml.kernel_search.data import SearchData
from qiskit_autoqml.kernel_search.designs import Designs
from qiskit_autoqml.kernel_search.family import Family
from qiskit_autoqml.kernel_search.selection import CHOICE_COST
from qiskit_autoqml.kernel_search.validation import Validator
from qiskit_autoqml.term_maps import moves
from qiskit_autoqml.term_maps.genes import LOG_C, MAX_LOG_C, blank
from qiskit_autoqml.term_maps.islands import MAX_ROWS, MIN_ROWS, Islands, screening_targets
from qiskit_autoqml.term_maps.space import BOUNDARIES, TermSpace
from qiskit_autoqml.term_maps.walks import choices

# Genes for C = 0.5, 4 and 32.
_C_GENES = np.array([6, 12, 18])


class TermFamily(Family):
    name = "random"
    boundaries = BOUNDARIES

    def __init__(self, space: TermSpace) -> None:
        self.space = space

    def decode(self, bits: np.ndarray) -> Designs:
        maps = self.space.unpack(bits)
        return Designs.from_circuits(list(map(self.space.circuit, maps)), 2.0 ** (maps[:, 0, LOG_C] / 2 - 4))

    def mutate(self, bits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        maps, dice = self.space.unpack(bits), moves.new_dice(rng)
        for genes, draw in zip(maps, rng.random(len(maps)), strict=True):
            if draw < 0.25:
                genes[0, LOG_C] = np.clip(genes[0, LOG_C] + rng.choice([-3, -1, 1, 3]), 0, MAX_LOG_C)
            else:
                mix = moves.TUNING_MOVES if draw < 0.6 else moves.WIRING_MOVES
                moves.mutate(genes, mix, self.space.vocabulary, dice)
        return self.space.pack(maps)

    def tune(self, bits: np.ndarray, validator: Validator, skip: int = 0) -> np.ndarray:
        maps = np.repeat(self.space.unpack(bits), len(_C_GENES), axis=0)
        maps[:, 0, LOG_C] = np.tile(_C_GENES, len(bits))
        return self.best_of(self.space.pack(maps).reshape(len(bits), len(_C_GENES), -1), validator)

    def choice_costs(self, bits: np.ndarray, designs: Designs, origins: np.ndarray) -> np.ndarray:
        return CHOICE_COST * np.array([choices(genes) for genes in self.space.unpack(bits)])

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        maps, words = np.repeat(blank()[None], count, axis=0), self.space.vocabulary
        for genes in maps:
            moves.draw_map(genes, int(rng.integers(words.max_width)) + 1, words, moves.new_dice(rng))
        return self.space.pack(maps)

    def islands(self, data: SearchData, rng: np.random.Generator) -> Islands | None:
        """Islands on one row of each group, since screening has no folds to keep a group together."""
        shuffled = rng.permutation(len(data.y))
        rows = shuffled[np.sort(np.unique(data.groups[shuffled], return_index=True)[1])][:MAX_ROWS]
        if len(rows) < MIN_ROWS:
            return None
        targets = screening_targets(data.y[rows], data.classes is not None)
        return Islands(self.space, data.pool[rows], targets, data.threads)
