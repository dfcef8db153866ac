"""The price of a circuit: a term for its size, which the search adds to its loss.

Prices are in the unit of the loss. Summed over the rows, they rise with the square root of the number of
rows, so more data buys a larger circuit, but not at any cost.
"""

import math
from typing import Any

# The price of a rotation, and how many rotations each measured qubit and each CX or CZ counts for.
ROTATION_PRICE, _QUBIT, _ENTANGLER = 0.05, 2, 5
_BASE_ROWS = 200


def device_price(qubits: int, gates: int, entanglers: int, num_rows: int) -> float:
    """The mean loss that a circuit has to save. A rotation is one gate, however many features it reads."""
    return price_level(num_rows) * ROTATION_PRICE * device_cost(qubits, gates, entanglers) / num_rows


def device_cost(qubits: int, gates: int, entanglers: Any) -> Any:
    """A circuit's size, in rotations."""
    return _QUBIT * qubits + gates + _ENTANGLER * entanglers


def price_level(num_rows: int) -> float:
    return math.sqrt(max(1.0, num_rows / _BASE_ROWS))
