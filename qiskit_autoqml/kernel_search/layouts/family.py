"""The family of layouts."""

import numpy as np

from qiskit_autoqml.kernel_search.designs import Designs
from qiskit_autoqml.kernel_search.family import Family
from qiskit_autoqml.kernel_search.layouts import edits, seeding
from qiskit_autoqml.kernel_search.layouts.genome import LayoutGenome
from qiskit_autoqml.kernel_search.selection import layout_choice_costs
from qiskit_autoqml.kernel_search.validation import Validator


class LayoutFamily(Family):
    name = "layout"

    def __init__(self, genome: LayoutGenome) -> None:
        self.genome, self.boundaries = genome, genome.boundaries
        self.num_bits = int(genome.boundaries[-1])

    def decode(self, bits: np.ndarray) -> Designs:
        return self.genome.decode(bits)

    def mutate(self, bits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return edits.mutate(self.genome, bits, rng)

    def tune(self, bits: np.ndarray, validator: Validator, skip: int = 0) -> np.ndarray:
        return seeding.tune(self.genome, validator, bits, skip)

    def choice_costs(self, bits: np.ndarray, designs: Designs, origins: np.ndarray) -> np.ndarray:
        return layout_choice_costs(designs, origins, self.genome.num_columns)

    def seeds(self, tuner: Validator) -> tuple[np.ndarray, np.ndarray]:
        return seeding.seed_genomes(self.genome, tuner.data, tuner)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.genome.sample(count, rng)

    def from_format_1(self, bits: np.ndarray) -> np.ndarray:
        """The genomes of a format 1 checkpoint, all of which are layouts, in today's bits."""
        return bits
