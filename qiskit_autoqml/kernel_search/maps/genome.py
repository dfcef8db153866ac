"""A bit string of edits to one of several maps: a header, then a gene for each of the map's gates."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha1

import numpy as np

from qiskit_autoqml.circuits.circuit import FEATURE, KIND, PARTNER, QUBIT, SCALE, Circuit
from qiskit_autoqml.circuits.formulas import features_of
from qiskit_autoqml.circuits.gates import NONE, RX, RXX, RY, RYY, RZ, RZZ
from qiskit_autoqml.circuits.simplify import clusters, live_gates
from qiskit_autoqml.engine.paths import gram_seconds
from qiskit_autoqml.engine.wide.choice import NARROW
from qiskit_autoqml.evolution.fields import BitLayout
from qiskit_autoqml.kernel_search.designs import Designs

# Header genes: which map, the factor on all data angles, C as 2^(LOG_C / 2 - 4) and, if the genome tunes it,
# the projected kernel's rate in steps of half an octave.
BASE, BANDWIDTH, LOG_C, GAMMA = range(4)
# Fields of a gate gene. TURN moves a rotation on to the next axis or the one after.
DROPPED, TURN, WEIGHT = range(3)
_HEADER_BITS, _GENE_BITS = (8, 7, 5, 5), (1, 2, 6)
# The BANDWIDTH and WEIGHT that change nothing. Each step is an eighth of an octave.
UNIT_BANDWIDTH, UNIT_WEIGHT, STEPS_PER_OCTAVE = 88, 32, 8
# The GAMMA that gives this number over the width, at which no map's projected kernel is near the identity.
_UNIT_GAMMA, _GAMMA_QUBITS = 16, 4
# An edit may slow a wide map's 500-row Gram matrix by a factor of 4, or to 0.2 seconds.
_SLOWDOWN, _QUICK_SECONDS, _TIMED_ROWS = 4, 0.2, 500
_AXES = ((RX, RY, RZ), (RXX, RYY, RZZ))


@dataclass(frozen=True, eq=False)
class Base:
    """A map, and what edits need to know about its gates.

    The last ``spare`` gates start out dropped, so that evolution can add them.
    """

    circuit: Circuit
    spare: int = 0

    @classmethod
    def with_spare_layer(cls, circuit: Circuit) -> "Base":
        gates, angles = (np.tile(part, (2, 1)) for part in (circuit.gates, circuit.angles))
        return cls(replace(circuit, gates=gates, angles=angles), len(circuit))

    @cached_property
    def is_spare(self) -> np.ndarray:
        return np.arange(len(self.circuit)) >= len(self.circuit) - self.spare

    @cached_property
    def unedited(self) -> Circuit:
        return self.circuit.keep(~self.is_spare)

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

    @cached_property
    def is_wide(self) -> bool:
        return max(map(len, clusters(self.circuit)), default=0) > NARROW

    def thinnings(self) -> np.ndarray:
        """Masks of gates to drop: the repeats of the first block, distant pairs or all pairs, and both."""
        gates, reads_data = self.circuit.gates, self.circuit.gates[:, FEATURE] != NONE
        is_repeat = reads_data.copy()
        is_repeat[np.unique(self.terms, return_index=True)[1]] = False
        # The first block ends with the last new data gate before the first repeated one.
        is_early = np.cumsum(is_repeat) == 0
        later = np.arange(len(gates)) > np.flatnonzero(reads_data & is_early).max()
        pairs = gates[:, PARTNER] != NONE
        distant = pairs & (np.abs(gates[:, QUBIT] - gates[:, PARTNER]) > 1)
        masks = np.array(
            [a | b for a in (False, later & is_repeat.any()) for b in (pairs & False, distant, pairs)]
        )
        return np.unique(masks[masks.any(axis=1)], axis=0)

    def without_features(self, kept: np.ndarray) -> np.ndarray:
        """The gates that go with the features not ``kept``: their readers, and those on emptied qubits."""
        dropped, wires = self.reads[:, ~kept].any(axis=1), self.circuit.gates[:, QUBIT : PARTNER + 1]
        reads_data = self.reads.any(axis=1)
        emptied = np.setdiff1d(wires[reads_data], np.append(wires[reads_data & ~dropped], NONE))
        return np.logical_or(dropped, np.isin(wires, emptied).any(axis=1))


def quickest(bases: list[Base], kernel_kind: int) -> list[Base]:
    """The maps that are not much slower to simulate than the quickest."""
    times = [_timed(base.unedited, kernel_kind) for base in bases]
    most = max(_QUICK_SECONDS, _SLOWDOWN * min(times, default=0))
    return [base for base, time in zip(bases, times, strict=True) if time <= most]


def _timed(circuit: Circuit, kernel_kind: int) -> float:
    try:
        return gram_seconds(circuit, kernel_kind, _TIMED_ROWS)
    except MemoryError:
        return np.inf


@dataclass(frozen=True, eq=False)
class MapGenome:
    """``kinds`` are the gates that a rotation may be turned into."""

    bases: list[Base]
    kinds: frozenset[int]
    kernel_kind: int
    tunes_gamma: bool = False
    _are_slow: dict[bytes, bool] = field(default_factory=dict)

    @cached_property
    def bit_layout(self) -> BitLayout:
        genes = max(1, *(len(base.circuit) for base in self.bases))
        return BitLayout(_HEADER_BITS[: GAMMA + self.tunes_gamma], _GENE_BITS, genes)

    def unedited(self, bases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The headers and genes of these maps as they are, with C = 1."""
        headers = np.array([(base, UNIT_BANDWIDTH, 8, _UNIT_GAMMA) for base in bases])
        genes = np.tile([0, 0, UNIT_WEIGHT], (len(bases), self.bit_layout.num_genes, 1))
        for own, index in zip(genes, bases, strict=True):
            own[: len(self.bases[index].circuit), DROPPED] = self.bases[index].is_spare
        return headers[:, : GAMMA + self.tunes_gamma], genes

    def unpack(self, bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        headers, genes = self.bit_layout.unpack(bits)
        headers[:, BASE] %= len(self.bases)
        return headers, genes

    def pack(self, headers: np.ndarray, genes: np.ndarray) -> np.ndarray:
        return self.bit_layout.pack(headers, genes)

    def decode(self, bits: np.ndarray) -> Designs:
        headers, genes = self.unpack(bits)
        circuits = list(map(self._circuit, headers, genes))
        gammas = None
        if self.tunes_gamma:
            usual = np.minimum(1, _GAMMA_QUBITS / np.array([circuit.num_qubits for circuit in circuits]))
            gammas = usual * 2.0 ** ((headers[:, GAMMA] - _UNIT_GAMMA) / 2)
        return Designs.from_circuits(circuits, 2.0 ** (headers[:, LOG_C] / 2 - 4), gammas)

    def seconds(self, rows: int) -> float:
        """Roughly the time of a Gram matrix of the slowest wide map."""
        times = [gram_seconds(base.unedited, self.kernel_kind, rows) for base in self.bases if base.is_wide]
        return max(times, default=0.0)

    def _circuit(self, header: np.ndarray, genes: np.ndarray) -> Circuit:
        base = self.bases[header[BASE]]
        circuit, genes = self._edited(header, genes), genes[: len(base.circuit)]
        # A wide map is quick because it is shallow and its gates commute. A new gate or axis can undo that.
        is_risky = base.is_spare | (base.circuit.gates[:, FEATURE] == NONE)
        may_be_slow = genes[:, TURN].any() or (genes[:, DROPPED] != base.is_spare)[is_risky].any()
        if base.is_wide and may_be_slow and self._is_slow(circuit):
            genes = genes.copy()
            genes[:, DROPPED], genes[:, TURN] = base.is_spare, 0
            return self._edited(header, genes)
        return circuit

    def _is_slow(self, circuit: Circuit) -> bool:
        if (key := sha1(circuit.gates.tobytes()).digest()) not in self._are_slow:
            self._are_slow[key] = _timed(circuit, self.kernel_kind) > self._most_seconds
        return self._are_slow[key]

    @cached_property
    def _most_seconds(self) -> float:
        return max(_QUICK_SECONDS, _SLOWDOWN * self.seconds(_TIMED_ROWS))

    def _edited(self, header: np.ndarray, genes: np.ndarray) -> Circuit:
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
