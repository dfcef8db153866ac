"""A bit string of edits to one of several maps: a header, then a gene for each of the map's gates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qiskit_autoqml.circuits.circuit import FEATURE, KIND, PARTNER, QUBIT, SCALE, Circuit
from qiskit_autoqml.circuits.formulas import features_of
from qiskit_autoqml.circuits.gates import NONE, RX, RXX, RY, RYY, RZ, RZZ
from qiskit_autoqml.circuits.simplify import live_gates
from qiskit_autoqml.evolution.fields import to_bits, to_integers
from qiskit_autoqml.kernel_search.designs import Designs

# Header genes: which map, the factor on all data angles, and C as 2^(LOG_C / 2 - 4).
BASE, BANDWIDTH, LOG_C = range(3)
# Fields of a gate gene. TURN moves a rotation on to the next axis or the one after.
DROPPED, TURN, WEIGHT = range(3)
_HEADER_BITS, _GENE_BITS = (8, 7, 5), (1, 2, 6)
HEADER_TOP, GENE_TOP = (2 ** np.array(bits) - 1 for bits in (_HEADER_BITS, _GENE_BITS))
# The BANDWIDTH and WEIGHT that change nothing. Each step is an eighth of an octave.
UNIT_BANDWIDTH, UNIT_WEIGHT, STEPS_PER_OCTAVE = 88, 32, 8
_AXES = ((RX, RY, RZ), (RXX, RYY, RZZ))


@dataclass(frozen=True, eq=False)
class Base:
    """A map, and what edits need to know about its gates."""

    circuit: Circuit

    @cached_property
    def reads(self) -> np.ndarray:
        """Whether each gate reads each of the circuit's features, (gates, features)."""
        circuit, reads = self.circuit, np.zeros((len(self.circuit), len(self.circuit.features)), bool)
        for index, column in enumerate(circuit.gates[:, FEATURE].tolist()):
            if column != NONE:
                features = features_of(circuit.formulas[column]) if circuit.formulas else column
                reads[index, np.searchsorted(circuit.features, features)] = True
        return reads

    @cached_property
    def terms(self) -> np.ndarray:
        """A number for each gate, which its repeats in other layers share."""
        return np.unique(self.circuit.gates, axis=0, return_inverse=True)[1].ravel()

    def without_features(self, kept: np.ndarray) -> np.ndarray:
        """The gates that go with the features not ``kept``: their readers, and those on emptied qubits."""
        dropped, wires = self.reads[:, ~kept].any(axis=1), self.circuit.gates[:, QUBIT : PARTNER + 1]
        reads_data = self.reads.any(axis=1)
        emptied = np.setdiff1d(wires[reads_data], np.append(wires[reads_data & ~dropped], NONE))
        return dropped | np.isin(wires, emptied).any(axis=1)


@dataclass(frozen=True, eq=False)
class MapGenome:
    """``kinds`` are the gates that a rotation may be turned into."""

    bases: list[Base]
    kinds: frozenset[int]
    kernel_kind: int

    @cached_property
    def boundaries(self) -> np.ndarray:
        """The bit positions at which a gene ends."""
        genes = max(1, *(len(base.circuit) for base in self.bases))
        return np.cumsum([*_HEADER_BITS, *[sum(_GENE_BITS)] * genes], dtype=np.int32)

    def unedited(self, bases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The headers and genes of these maps as they are, with C = 1."""
        headers = np.array([(base, UNIT_BANDWIDTH, 8) for base in bases], np.int16)
        shape = len(bases), len(self.boundaries) - len(_HEADER_BITS), 1
        return headers, np.tile(np.array([0, 0, UNIT_WEIGHT], np.int16), shape)

    def unpack(self, bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        head, rest = np.hsplit(bits, [sum(_HEADER_BITS)])
        headers = to_integers(head, _HEADER_BITS)
        headers[:, BASE] %= len(self.bases)
        return headers, to_integers(rest.reshape(len(bits), -1, sum(_GENE_BITS)), _GENE_BITS)

    def pack(self, headers: np.ndarray, genes: np.ndarray) -> np.ndarray:
        gene_bits = to_bits(genes.clip(0, GENE_TOP), _GENE_BITS).reshape(len(genes), -1)
        return np.hstack([to_bits(headers.clip(0, HEADER_TOP), _HEADER_BITS), gene_bits])

    def decode(self, bits: np.ndarray) -> Designs:
        headers, genes = self.unpack(bits)
        circuits = list(map(self._circuit, headers, genes))
        return Designs.from_circuits(circuits, 2.0 ** (headers[:, LOG_C] / 2 - 4))

    def _circuit(self, header: np.ndarray, genes: np.ndarray) -> Circuit:
        base = self.bases[header[BASE]].circuit
        gates, angles, genes = base.gates.copy(), base.angles.copy(), genes[: len(base)]
        gates[:, KIND] = self._turned[gates[:, KIND], genes[:, TURN] % 3]
        steps = genes[:, WEIGHT] - UNIT_WEIGHT + header[BANDWIDTH] - UNIT_BANDWIDTH
        angles[:, SCALE] *= 2.0 ** (steps.astype(float) / STEPS_PER_OCTAVE)
        gates[genes[:, DROPPED] == 1, KIND] = NONE
        live = live_gates(gates, base.num_qubits, self.kernel_kind) == 1
        return replace(base, gates=gates[live], angles=angles[live])

    @cached_property
    def _turned(self) -> np.ndarray:
        """For each kind, itself and the kinds that one and two turns make of it."""
        most = max(RZZ, *(base.circuit.gates[:, KIND].max(initial=0) for base in self.bases))
        turned = np.repeat(np.arange(most + 1)[:, None], 3, axis=1)
        for axes in _AXES:
            for place, kind in enumerate(axes):
                turned[kind] = [other if other in self.kinds else kind for other in np.roll(axes, -place)]
        return turned
