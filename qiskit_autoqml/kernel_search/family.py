"""Families of circuits, each with its own genes, and the one bit string that holds a circuit of any."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from qiskit.circuit import QuantumCircuit

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.kernel_search.designs import Designs
from qiskit_autoqml.kernel_search.selection import fragility
from qiskit_autoqml.kernel_search.validation import Validator

_TAG_BITS = 3


class Family(ABC):
    """One way to write circuits as ``bits``, (genomes, ``num_bits``). Any bits must decode.

    ``name`` is what the front calls a first circuit, and crossover cuts at the ``boundaries`` of genes.
    ``origins`` are those of ``selection``.
    """

    name: str
    boundaries: np.ndarray

    @property
    def num_bits(self) -> int:
        return int(self.boundaries[-1])

    @abstractmethod
    def decode(self, bits: np.ndarray) -> Designs: ...

    @abstractmethod
    def mutate(self, bits: np.ndarray, rng: np.random.Generator) -> np.ndarray: ...

    @abstractmethod
    def tune(self, bits: np.ndarray, validator: Validator, skip: int = 0) -> np.ndarray:
        """Each genome with the scale and C that score best. Nearly tuned ones may ``skip`` up to 3 rounds."""

    @abstractmethod
    def choice_costs(self, bits: np.ndarray, designs: Designs, origins: np.ndarray) -> np.ndarray:
        """How much was chosen by looking at the targets, in the units of ``selection.optimism``."""

    def seeds(self, tuner: Validator) -> tuple[np.ndarray, np.ndarray]:
        """Tuned circuits for the first population, and the origin of each."""
        return np.empty((0, self.num_bits), bool), np.empty(0, int)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Up to ``count`` random genomes."""
        return np.empty((0, self.num_bits), bool)

    def seconds(self, rows: int) -> float:
        """Roughly the time of the slowest Gram matrix, if it may be too wide for a state vector."""
        return 0.0

    def as_given(self, bits: np.ndarray, origin: int) -> tuple[Circuit, QuantumCircuit] | None:
        """The user's own circuit in both forms, if this genome is one."""
        return None

    def best_of(self, trials: np.ndarray, validator: Validator) -> np.ndarray:
        """From ``trials`` (genomes, variants, bits), each genome's variant of least loss.

        Once time is up, it is the first variant.
        """
        designs = self.decode(trials.reshape(-1, self.num_bits))
        losses = (validator.losses_in_time(designs) * fragility(designs.Cs)).reshape(trials.shape[:2])
        return trials[np.arange(len(trials)), losses.argmin(axis=1)]


@dataclass(frozen=True)
class Families:
    """A genome is one member's bits, padded with zeros, and then that member's number."""

    members: list[Family]

    @property
    def num_bits(self) -> int:
        return max(family.num_bits for family in self.members) + _TAG_BITS

    def seconds(self, rows: int) -> float:
        return max(family.seconds(rows) for family in self.members)

    def tags(self, genomes: np.ndarray) -> np.ndarray:
        return genomes[:, -_TAG_BITS:] @ (1 << np.arange(_TAG_BITS)) % len(self.members)

    def tagged(self, family: Family, bits: np.ndarray) -> np.ndarray:
        genomes = np.zeros((len(bits), self.num_bits), bool)
        genomes[:, : family.num_bits] = bits
        genomes[:, -_TAG_BITS:] = self.members.index(family) >> np.arange(_TAG_BITS) & 1
        return genomes

    def split(self, genomes: np.ndarray) -> Iterator[tuple[Family, np.ndarray, np.ndarray]]:
        """Each family that is present, with the indices of its genomes and their bits."""
        tags = self.tags(genomes)
        for tag in np.unique(tags):
            family, which = self.members[tag], np.flatnonzero(tags == tag)
            yield family, which, genomes[which, : family.num_bits]

    def map(
        self, work: Callable[[Family, np.ndarray, np.ndarray], np.ndarray], genomes: np.ndarray
    ) -> np.ndarray:
        """The rows that ``work`` gives for each part of :meth:`split`, in the genomes' order."""
        parts = list(self.split(genomes))
        order = np.argsort(np.concatenate([which for _, which, _ in parts]))
        return np.concatenate([work(*part) for part in parts])[order]
