"""The term maps that a search may make from a pool of features, as bit strings and as circuits."""

from collections.abc import Collection
from dataclasses import dataclass
from math import pi

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit, Gate
from qiskit_autoqml.circuits.gates import GATES, KINDS, NONE, RZ, H
from qiskit_autoqml.evolution.fields import BitLayout
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.term_maps.genes import (
    COLUMN,
    COUNT,
    CZ_TERM,
    EACH_BLOCK,
    FIELDS,
    FIRST_PAIR,
    FORM,
    HADAMARDS,
    KIND,
    LOG_C,
    MAX_LOG_C,
    MAX_READS,
    MAX_REPEATS,
    MAX_TERMS,
    MAX_WEIGHT,
    MAX_WIDTH,
    OFFSET,
    OFFSET_STEPS,
    PARTNER,
    PRODUCT,
    QUBIT,
    RAW,
    REPEATS,
    SUM,
    TERMS,
    UNIT,
    WEIGHT,
    WIDTH,
    Vocabulary,
)

_MAX_COLUMNS, _COMPONENTS = 256, 8
# A column with larger values than this is not an angle in its own units.
_LARGEST_RAW = 100.0
# Every kind can be drawn, and those that Qiskit's maps use are drawn most often.
_DRAWN = (*TERMS, *"XYZ", "Z", "XX", "YY", *["ZZ"] * 3, "cz", "cz")
_RAW_SHARE = 0.9

_HEADER_BITS = (2, 2, 2, 4, 1, 5, *[8] * MAX_READS)
_HEADER_LEAST = np.array([1, 1, 0, 1, 0, 0, *[0] * MAX_READS])
_TERM_BITS = (4, 2, 2, 2, 5, 1, *[8] * MAX_READS, *[13] * MAX_READS)
_TERM_LEAST = np.array([0] * WEIGHT + [-MAX_WEIGHT] * MAX_READS)
_BIT_LAYOUT = BitLayout(_HEADER_BITS, _TERM_BITS, MAX_TERMS)
# The bit positions at which the header and each term end.
BOUNDARIES = _BIT_LAYOUT.boundaries[len(_HEADER_BITS) - 1 :]


def term_gates(term: str, gate: Gate) -> list[Gate]:
    """The table's gates for an entry of ``TERMS``, with the qubits and the angle of ``gate``."""
    if term.islower():
        return [Gate(KINDS[term], *gate.qubits)]
    if (name := f"r{term.lower()}") in KINDS:
        return [gate._replace(kind=KINDS[name])]
    if "Y" not in term:
        return term_gates(term[::-1], gate._replace(qubit=gate.partner, partner=gate.qubit))
    # Qiskit has no gate for this pair. A quarter turn about Z takes X to Y.
    turn = Gate(RZ, gate.qubits[term.index("Y")], offset=pi / 2)
    return [turn._replace(offset=-pi / 2), *term_gates(term.replace("Y", "X"), gate), turn]


@dataclass(frozen=True, eq=False)
class TermSpace:
    """``features`` (2, columns) has the pool's index of each column, standardised and in its own units."""

    features: np.ndarray
    vocabulary: Vocabulary

    @classmethod
    def over(
        cls,
        extractor: FeatureExtractor,
        pool: np.ndarray,
        kinds: Collection[int] = range(len(GATES)),
        max_width: int = MAX_WIDTH,
        max_layers: int | None = None,
    ) -> "TermSpace":
        """Maps of the gate ``kinds`` over the pool's columns or, if it has none, its leading components."""
        scaled = raw = np.arange(extractor.num_columns or min(len(extractor.spreads), _COMPONENTS))
        if extractor.num_columns and len(extractor.raw_features) == len(scaled):
            is_angle = np.abs(pool[:, extractor.raw_features]).max(axis=0) <= _LARGEST_RAW
            raw = np.where(is_angle, extractor.raw_features, scaled)
        varies = np.ptp(pool[:, scaled], axis=0) > 0
        features = np.array([scaled, raw])[:, varies if varies.any() else slice(1)][:, :_MAX_COLUMNS]

        wires = {True: Gate(NONE, 0), False: Gate(NONE, 0, 1)}
        usable = [t for t in _DRAWN if all(g.kind in kinds for g in term_gates(t, wires[len(t) == 1]))]
        drawn = np.array(sorted(map(TERMS.index, usable)), np.int64)
        singles, pairs, fixed = np.split(drawn, np.searchsorted(drawn, [FIRST_PAIR, CZ_TERM]))
        width = min(max_width, MAX_WIDTH, features.shape[1]) if len(pairs) + len(fixed) else 1
        layers = max_layers or MAX_REPEATS * (MAX_TERMS + 1)
        words = Vocabulary(features.shape[1], singles, pairs, fixed, H in kinds, _RAW_SHARE, width, layers)
        return cls(features, words)

    def pack(self, maps: np.ndarray) -> np.ndarray:
        is_used = np.arange(MAX_TERMS) < maps[:, :1, COUNT]
        terms = (maps[:, 1:] - _TERM_LEAST) * is_used[..., None]
        return _BIT_LAYOUT.pack(maps[:, 0, :WEIGHT] - _HEADER_LEAST, terms)

    def unpack(self, bits: np.ndarray) -> np.ndarray:
        """The map of each bit string. Any bits give a map that the vocabulary allows."""
        words, maps = self.vocabulary, np.zeros((len(bits), MAX_TERMS + 1, FIELDS), np.int64)
        (head, rest), headers, terms = _BIT_LAYOUT.unpack(bits), maps[:, 0], maps[:, 1:]
        headers[:, :WEIGHT], terms[:] = head + _HEADER_LEAST, rest + _TERM_LEAST
        most = [words.max_width, MAX_REPEATS, EACH_BLOCK * words.has_hadamard, MAX_TERMS, 1, MAX_LOG_C]
        headers[:, : LOG_C + 1] = np.minimum(headers[:, : LOG_C + 1], most)
        maps[..., COLUMN:WEIGHT] %= words.columns
        terms[..., QUBIT : PARTNER + 1] %= headers[:, WIDTH, None, None]
        terms[..., FORM] %= 3

        kinds, is_single = terms[..., KIND], terms[..., QUBIT] == terms[..., PARTNER]
        for where, allowed in ((is_single, words.singles), (~is_single, np.r_[words.pairs, words.fixed])):
            if (unknown := where & ~np.isin(kinds, allowed)).any():
                kinds[unknown] = allowed[kinds[unknown] % len(allowed)]
        return maps

    def circuit(self, genes: np.ndarray) -> Circuit:
        """The map's gates, over the pool's features. Gates past the limit on layers are left out."""
        header, *terms = genes.tolist()
        features = self.features[header[RAW]].tolist()
        formulas: dict[str, int] = {}
        block: list[Gate] = []
        for term in terms[: header[COUNT]]:
            formula, scale = _angle(term, features) if term[KIND] < CZ_TERM else ("", 0.0)
            column = formulas.setdefault(formula, len(formulas)) if scale else NONE
            partner = term[PARTNER] if term[KIND] >= FIRST_PAIR else NONE
            offset = 2 * pi * term[OFFSET] / OFFSET_STEPS
            if scale or offset or term[KIND] >= CZ_TERM:
                block += term_gates(
                    TERMS[term[KIND]], Gate(NONE, term[QUBIT], partner, column, scale, offset)
                )

        gates, layers = [], [0] * header[WIDTH]
        for repeat in range(header[REPEATS]):
            starts_with_h = header[HADAMARDS] == EACH_BLOCK or (header[HADAMARDS] and not repeat)
            for gate in [Gate(H, qubit) for qubit in range(header[WIDTH] * starts_with_h)] + block:
                if all(layers[qubit] < self.vocabulary.max_layers for qubit in gate.qubits):
                    gates.append(gate)
                    for qubit in gate.qubits:
                        layers[qubit] += 1
        return Circuit.from_gates(header[WIDTH], gates, formulas)


def _angle(term: list[int], features: list[int]) -> tuple[str, float]:
    """A term's formula and the factor in front of it, which is 0 if the term reads nothing."""
    names = [f"x{features[column]}" for column in term[COLUMN:WEIGHT]]
    if term[FORM] != SUM:
        factors = sorted(names[:2] if term[FORM] == PRODUCT else [f"({pi} - {name})" for name in names[:2]])
        return "*".join(factors), term[WEIGHT] / UNIT
    sums: dict[str, float] = {}
    for name, weight in zip(names, term[WEIGHT:], strict=True):
        sums[name] = sums.get(name, 0.0) + weight / UNIT
    parts = sorted((name, weight) for name, weight in sums.items() if weight)
    if len(parts) < 2:
        return parts[0] if parts else ("", 0.0)
    return " + ".join(f"{weight}*{name}" for name, weight in parts), 1.0
