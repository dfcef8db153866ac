"""Qiskit's Z, ZZ and Pauli feature maps, with two repetitions, over features of the pool."""

from collections.abc import Sequence
from itertools import combinations, pairwise
from math import pi

from qiskit_autoqml.circuits.circuit import Circuit, Gate
from qiskit_autoqml.circuits.gates import KINDS, NONE, H

# Entangled maps on more qubits than this are slow to simulate, and their kernels are near the identity.
MAX_ENTANGLED = 8
# Each map's Pauli strings, and whether its pairs form a chain.
_MAPS = (
    (("Z",), False),
    (("Z", "ZZ"), False),
    (("Z", "ZZ"), True),
    (("Z", "YY"), False),
    (("X", "Y", "ZZ"), False),
)


def pauli_map(features: Sequence[int], paulis: Sequence[str], is_chain: bool) -> Circuit:
    """``pauli_feature_map`` up to a global phase, with one gate for each term."""
    qubits = range(len(features))
    block = [Gate(H, qubit) for qubit in qubits]
    formulas = {f"x{feature}": qubit for qubit, feature in enumerate(features)}
    for pauli in paulis:
        kind = KINDS[f"r{pauli.lower()}"]
        if len(pauli) == 1:
            block += [Gate(kind, qubit, NONE, qubit, 2.0) for qubit in qubits]
            continue
        for a, b in pairwise(qubits) if is_chain else combinations(qubits, 2):
            product = f"({pi} - x{features[a]})*({pi} - x{features[b]})"
            block.append(Gate(kind, a, b, formulas.setdefault(product, len(formulas)), 2.0))
    return Circuit.from_gates(len(features), 2 * block, formulas)


def library_maps(features: Sequence[int], entangled: Sequence[int]) -> list[Circuit]:
    """The Z map over ``features``, and the maps with pairs over ``entangled``."""
    maps = [pauli_map(features, *_MAPS[0])] if len(features) else []
    for paulis, is_chain in _MAPS[1:]:
        # On two qubits, the chain is every pair.
        if len(entangled) > 1 + is_chain:
            maps.append(pauli_map(entangled, paulis, is_chain))
    return maps
