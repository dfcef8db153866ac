"""The gate table: everything that the rest of the package knows about a kind of gate."""

from math import pi
from typing import NamedTuple

import numpy as np

# The elementary kinds, which the engine and the devices run.
RX, RY, RZ, CX = range(4)
# No gate, no second qubit or no feature.
NONE = -1


class Step(NamedTuple):
    """An elementary gate in an expansion. ``wires`` index the qubits of the expanded gate.

    A rotation whose ``angle`` is ``None`` takes the expanded gate's angle.
    """

    kind: int
    wires: tuple[int, ...]
    angle: float | None = 0.0


class GateType(NamedTuple):
    """``name`` is Qiskit's, and ``expansion`` equals the gate up to a fixed global phase.

    ``cost`` is the number of CX or CZ gates that a device needs for it. A rotation has the Pauli string
    ``axes``, whose first letter acts on its first qubit; a gate without an angle has none.
    """

    name: str
    num_qubits: int
    cost: int
    axes: str
    expansion: tuple[Step, ...]


def _inside(before: list[Step], middle: Step) -> tuple[Step, ...]:
    """``before``, then ``middle``, then the inverse of ``before``."""
    return (*before, middle, *(step._replace(angle=-(step.angle or 0.0)) for step in reversed(before)))


_CX = Step(CX, (0, 1))
_Y_TO_X = [Step(RZ, (0,), pi / 2), Step(RZ, (1,), pi / 2)]

# A gate's kind is its place here. Model files store kinds, so a new entry goes at the end.
GATES = (
    GateType("rx", 1, 0, "X", (Step(RX, (0,), None),)),
    GateType("ry", 1, 0, "Y", (Step(RY, (0,), None),)),
    GateType("rz", 1, 0, "Z", (Step(RZ, (0,), None),)),
    GateType("cx", 2, 1, "", (_CX,)),
    GateType("rxx", 2, 2, "XX", _inside([_CX], Step(RX, (0,), None))),
    GateType("ryy", 2, 2, "YY", _inside([*_Y_TO_X, _CX], Step(RX, (0,), None))),
    GateType("rzz", 2, 2, "ZZ", _inside([_CX], Step(RZ, (1,), None))),
    GateType("h", 1, 0, "", (Step(RZ, (0,), pi), Step(RY, (0,), pi / 2))),
    GateType("cz", 2, 1, "", _inside([Step(RY, (1,), pi / 2)], _CX)),
    GateType("rzx", 2, 2, "ZX", _inside([Step(RY, (1,), -pi / 2), _CX], Step(RZ, (1,), None))),
)
KINDS = {gate.name: kind for kind, gate in enumerate(GATES)}
RXX, RYY, RZZ, H, CZ = (KINDS[name] for name in ("rxx", "ryy", "rzz", "h", "cz"))


def gate_type(kind: int) -> GateType:
    if not 0 <= kind < len(GATES):
        raise ValueError(f"There is no gate of kind {kind}; the gate table has {len(GATES)} kinds.")
    return GATES[kind]


def two_qubit_costs(kinds: np.ndarray) -> np.ndarray:
    """The ``cost`` of each kind, and 0 for ``NONE``."""
    return np.array([*(gate.cost for gate in GATES), 0])[kinds]
