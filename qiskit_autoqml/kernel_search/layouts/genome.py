"""A layout's bit string: five header genes, then a gate gene for each qubit and layer."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qiskit_autoqml.circuits.circuit import KIND
from qiskit_autoqml.circuits.gates import CX, NONE, RX, RY, RZ
from qiskit_autoqml.circuits.simplify import live_gates
from qiskit_autoqml.evolution.fields import BitLayout
from qiskit_autoqml.features.learned import LearnedFeatures
from qiskit_autoqml.kernel_search.designs import Designs

# Header genes, and how many bits each has.
BANDWIDTH, LOG_C, COMPONENTS, WHITENING, VIEW = range(5)
HEADER_BITS = (6, 5, 6, 2, 3)
# Fields of a gate gene.
TYPE, READS, ANGLE, SIGN = range(4)
ANGLE_BITS = 6
# Values of TYPE.
EMPTY, DATA_RX, DATA_RY, DATA_RZ, ENTANGLE = range(5)
_KINDS = np.array([NONE, RX, RY, RZ, CX, RX, RY, RZ])
# The ANGLE of a data gate with weight 1. Each step of ANGLE or BANDWIDTH is an eighth of an octave.
UNIT_WEIGHT, STEPS_PER_OCTAVE = 40, 8


@dataclass(frozen=True, eq=False)
class LayoutGenome:
    """How bit strings decode, for a pool of ``num_columns`` columns followed by principal components.

    A data gate's angle is its weight, times its feature's spread to the power ``1 - WHITENING / 3``, times
    the feature. All are then scaled so that their squares sum to the square of the bandwidth: adding or
    dropping a gate then leaves the kernel's width alone. CX gates join neighbours within runs of
    ``max_cluster`` qubits. Dead gates, and those that read a component past the count, decode to nothing.

    A ``VIEW`` above 0 makes the gates read one of the ``learned`` views instead. Its features carry their
    own weights, which differ from fold to fold, and are never whitened.
    """

    num_qubits: int
    num_layers: int
    max_cluster: int
    num_columns: int
    spreads: np.ndarray
    kernel_kind: int
    # What stands for RX, RY, RZ, CX and NONE in the user's set of gates.
    substitutes: tuple[int, ...] = (RX, RY, RZ, CX, NONE)
    learned: LearnedFeatures | None = None

    @property
    def num_genes(self) -> int:
        return self.num_qubits * self.num_layers

    @cached_property
    def view_spreads(self) -> list[np.ndarray]:
        """The spread of each feature of each view, beginning with the pool's own."""
        return [self.spreads, *(view.spreads for view in (self.learned.views if self.learned else ()))]

    def deviations(self, view: int, whitening: int) -> np.ndarray:
        """The standard deviation that each feature of a view gives an angle, at equal weights."""
        return self.view_spreads[view] if view else (self.spreads > 0) * self.spreads ** (1 - whitening / 3)

    @cached_property
    def bit_layout(self) -> BitLayout:
        gene_bits = 3, max(1, (len(self.spreads) - 1).bit_length()), ANGLE_BITS, 1
        return BitLayout(HEADER_BITS, gene_bits, self.num_genes)

    def unpack(self, bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Headers (genomes, 5) and gate genes (genomes, genes, 4) as integers."""
        headers, genes = self.bit_layout.unpack(bits)
        headers[:, VIEW] %= len(self.view_spreads)
        genes[..., READS] %= len(self.spreads)
        return headers, genes

    def pack(self, headers: np.ndarray, genes: np.ndarray) -> np.ndarray:
        return self.bit_layout.pack(headers, genes)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Random genomes on the pool itself, from nearly empty to half full."""
        headers, genes = self.unpack(rng.random((count, self.bit_layout.boundaries[-1])) < 0.5)
        genes[rng.random(genes.shape[:2]) > rng.uniform(0.05, 0.5, (count, 1)), TYPE] = EMPTY
        headers[:, LOG_C] //= 2
        headers[:, VIEW] = 0
        return self.pack(headers, genes)

    def decode(self, bits: np.ndarray) -> Designs:
        headers, genes = self.unpack(bits)
        types, features = genes[..., TYPE], genes[..., READS]
        components = np.minimum(headers[:, COMPONENTS] + 1, len(self.spreads) - self.num_columns)
        reads = (types >= DATA_RX) & (types <= DATA_RZ)
        view = headers[:, VIEW, None]
        deviations = self._deviations[view, headers[:, WHITENING, None], features]
        unusable = (deviations == 0) | ((view == 0) & (features >= self.num_columns + components[:, None]))
        qubits = np.arange(self.num_genes) % self.num_qubits
        partners = self._neighbours[genes[..., SIGN], qubits]
        cannot_join = (partners == qubits) | (self.substitutes[CX] == NONE)
        kinds = np.where((reads & unusable) | ((types == ENTANGLE) & cannot_join), NONE, _KINDS[types])

        wiring = np.stack(
            np.broadcast_arrays(
                kinds, qubits, np.where(kinds == CX, partners, NONE), np.where(reads, features, NONE)
            ),
            axis=2,
            dtype=np.int32,
        )
        live = np.array([live_gates(gates, self.num_qubits, self.kernel_kind) for gates in wiring], bool)
        reads &= live
        weights = reads * self._weights[genes[..., ANGLE]]
        norms = np.sqrt(np.square(weights * deviations).sum(axis=1, keepdims=True))
        # The pool's own features have unit variance.
        weights *= np.where(view == 0, deviations, 1)
        first = np.r_[0, self.learned.starts if self.learned else 0][view]
        bandwidths = 2.0 ** (headers[:, BANDWIDTH, None] / STEPS_PER_OCTAVE - 3.5)
        fixed = (live & (types > ENTANGLE)) * (genes[..., ANGLE] + 1) * (np.pi / 2**ANGLE_BITS)
        angles = (weights * bandwidths / np.where(norms > 0, norms, 1) + fixed) * (1 - 2 * genes[..., SIGN])
        return Designs.from_fields(
            self.num_qubits,
            kinds=np.take(self.substitutes, np.where(live, wiring[..., KIND], NONE)),
            qubits=qubits,
            partners=np.where(live & (kinds == CX), partners, NONE),
            features=np.where(reads, first + features, NONE),
            # Adding zero turns -0.0 into 0.0, so that equal circuits are equal byte for byte.
            angles=angles + 0.0,
            Cs=2.0 ** (headers[:, LOG_C] / 2 - 4),
            components=components,
        )

    @cached_property
    def _deviations(self) -> np.ndarray:
        """:meth:`deviations` as (views, whitenings, features), with zeros past a view's last feature."""
        table = np.zeros((len(self.view_spreads), 4, len(self.spreads)))
        for view, whitening in np.ndindex(table.shape[:2]):
            table[view, whitening, : len(self.view_spreads[view])] = self.deviations(view, whitening)
        return table

    @cached_property
    def _weights(self) -> np.ndarray:
        return 2.0 ** ((np.arange(2**ANGLE_BITS) - UNIT_WEIGHT) / STEPS_PER_OCTAVE)

    @cached_property
    def _neighbours(self) -> np.ndarray:
        """CX targets, (2, qubits): by SIGN the next qubit or the previous, turning at a run's end."""
        qubits = np.arange(self.num_qubits)
        first = qubits - qubits % self.max_cluster
        last = np.minimum(first + self.max_cluster, self.num_qubits) - 1
        targets = (
            np.where(qubits < last, qubits + 1, qubits - 1),
            np.where(qubits > first, qubits - 1, qubits + 1),
        )
        return np.clip(targets, first, last)
