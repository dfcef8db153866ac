"""The bit strings of Altares-López, García-Ripoll and Ribeiro's AutoQML, and what they decode to."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit

from qiskit_autoqml.circuits.circuit import FEATURE, KIND, OFFSET, PARTNER, QUBIT, SCALE
from qiskit_autoqml.circuits.gates import CX, NONE, RX, RY, RZ
from qiskit_autoqml.kernel_search.designs import Designs
from qiskit_autoqml.support.compiling import compiled
from qiskit_autoqml.support.messages import positive_integer

GENE_BITS = 7
# By the value of a gene's first three bits.
_KINDS = np.array([RX, RY, RZ, RZ, NONE, CX, RX, RY])
_READS_DATA = np.array([True, True, False, True, False, False, False, False])


@dataclass(frozen=True)
class PaperGenome:
    """``num_genes`` gate genes of 7 bits, after a 7-bit component count if ``has_header``."""

    num_qubits: int
    num_genes: int
    num_features: int
    has_header: bool = False

    @property
    def num_bits(self) -> int:
        return GENE_BITS * (self.num_genes + self.has_header)

    def decode(self, bits: np.ndarray) -> Designs:
        """Decode a (genomes, num_bits) boolean array."""
        shape, components = (len(bits), self.num_genes), np.full(len(bits), self.num_features)
        gates, angles = np.empty((*shape, 4), np.int32), np.empty((*shape, 2))
        _decode(np.ascontiguousarray(bits), self.num_qubits, gates, angles, components)
        return Designs(self.num_qubits, gates, angles, np.ones(len(bits)), components)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.random((count, self.num_bits)) < 0.5


@compiled
def _decode(
    bits: np.ndarray, num_qubits: int, gates: np.ndarray, angles: np.ndarray, components: np.ndarray
) -> None:
    """Fill ``gates`` and ``angles``. A gene before the gates' is a header, which may lower ``components``."""
    header = bits.shape[1] // GENE_BITS - gates.shape[1]
    for genome in range(len(bits)):
        qubit = feature = 0
        for g in range(-header, gates.shape[1]):
            gene = 0
            for bit in range(GENE_BITS):
                gene = 2 * gene + bits[genome, (g + header) * GENE_BITS + bit]
            if g < 0:
                components[genome] = min(components[genome], (gene >> 1) + 1)
                continue
            kind, reads = _KINDS[gene >> 4], _READS_DATA[gene >> 4]
            kind = NONE if kind == CX and num_qubits == 1 else kind
            next_qubit = qubit + 1 if qubit + 1 < num_qubits else 0
            angle = ((gene & 15) + 1) * (np.pi / 8) * ((kind != NONE) & (kind != CX))
            gate, parts = gates[genome, g], angles[genome, g]
            gate[KIND], gate[QUBIT], gate[PARTNER] = kind, qubit, next_qubit if kind == CX else NONE
            gate[FEATURE] = feature if reads else NONE
            parts[SCALE], parts[OFFSET] = angle * reads, angle * (not reads)
            qubit, feature = next_qubit, feature + reads if feature + reads < components[genome] else 0


def decode_genome(bits: Any, num_qubits: int = 6, num_features: int = 45) -> QuantumCircuit:
    """The feature map that the paper's gate genes stand for.

    Parameters
    ----------
    bits : str or sequence of 0 and 1
        Seven bits for each gate, without the component count. Gene ``i`` acts on qubit ``i % num_qubits``.
    num_qubits : int
    num_features : int
        The ``k``-th data gate reads ``x[k % num_features]``.

    Examples
    --------
    >>> circuit = decode_genome("0010111" "1010000", num_qubits=2, num_features=3)
    >>> [gate.name for gate in circuit.data]
    ['ry', 'cx']
    """
    positive_integer("num_qubits", num_qubits)
    positive_integer("num_features", num_features)
    values = np.array(list("".join(bits.split()))) if isinstance(bits, str) else np.asarray(bits)
    zero, one = ("0", "1") if values.dtype.kind == "U" else (0, 1)
    if values.ndim != 1 or not ((values == zero) | (values == one)).all():
        raise ValueError("bits must be a string or a flat sequence of only 0 and 1.")
    if not len(values) or len(values) % GENE_BITS:
        raise ValueError(
            f"bits has length {len(values)}, but each gate takes {GENE_BITS} bits. "
            f"Pass a positive multiple of {GENE_BITS}, such as {GENE_BITS * num_qubits} for one layer."
        )
    genome = PaperGenome(num_qubits, len(values) // GENE_BITS, num_features)
    return genome.decode((values == one)[None]).circuit(0).to_qiskit(ParameterVector("x", num_features))
