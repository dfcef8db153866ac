"""Fixed gates, given as matrices, applied to states that are already there.

``states.py`` runs one circuit for many rows, a row in each lane of a register. Here each state may have a
circuit of its own, so the lanes hold two of its qubits: those that the next gates leave alone for longest.
"""

import numpy as np

from qiskit_autoqml.circuits.gates import NONE
from qiskit_autoqml.engine.simd import full_like, load, store
from qiskit_autoqml.support.compiling import compiled, inner

# Two qubits fill the lanes, and a gate needs two more.
LEAST_QUBITS = 4
# Bits 0 and 1 of a stored index pick the lane, and this one the real or the imaginary part.
_PART_BIT = 2
_IMAGINARY = 1 << _PART_BIT


@inner
def _absorb(block: np.ndarray, entries: np.ndarray, at: int, first: int, second: int) -> None:
    """Multiply onto ``block`` the gate at ``entries[at:]``, on its bits ``first`` and ``second``."""
    size, mask = (2, 1 << first) if second == NONE else (4, 3)
    for column in range(4):
        old = block[0, column], block[1, column], block[2, column], block[3, column]
        for row in range(4):
            own_row = (row >> first & 1) | (0 if second == NONE else (row >> second & 1) << 1)
            total = 0j
            for own in range(size):
                source = row & ~mask | (own & 1) << first | (own >> 1) << (1 - first)
                total += entries[at + size * own_row + own] * old[source]
            block[row, column] = total


@compiled
def fused(wires: np.ndarray, entries: np.ndarray, num_qubits: int) -> tuple[np.ndarray, np.ndarray]:
    """Gates multiplied into few 4 x 4 blocks: each block's two qubits, and the blocks.

    A row of ``wires`` has a gate's qubits, the second ``NONE`` if it has one. ``entries`` has the gates'
    matrices one after another. The first qubit is a matrix's least significant bit, as in Qiskit.
    """
    pairs = np.empty((len(wires), 2), np.int64)
    blocks = np.empty((len(wires), 4, 4), np.complex128)
    latest = np.empty(num_qubits, np.int64)
    latest[:] = NONE
    count = at = 0
    for gate in range(len(wires)):
        first, second = wires[gate, 0], wires[gate, 1]
        block = latest[first]
        if block == NONE or (second != NONE and latest[second] != block):
            partner = second if second != NONE else first ^ 1 if first ^ 1 < num_qubits else first - 1
            block = latest[first] = latest[partner] = count
            pairs[block, 0], pairs[block, 1] = first, partner
            for cell in range(16):
                blocks[block, cell >> 2, cell & 3] = 1.0 if cell % 5 == 0 else 0.0
            count += 1
        bit = 0 if pairs[block, 0] == first else 1
        _absorb(blocks[block], entries, at, bit, NONE if second == NONE else 1 - bit)
        at += 4 if second == NONE else 16
    return pairs[:count], blocks[:count]


@inner
def _spread(index: int, low: int, high: int) -> int:
    """``index`` with a zero put in at each of two bits, given as powers of two."""
    index += index & -low
    return index + (index & -high)


@inner
def _exchange(state: np.ndarray, held: np.ndarray, first: int, second: int) -> None:
    """Exchange two bits of the stored index. ``held`` says what each bit stands for."""
    low, high = (1 << first, 1 << second) if first < second else (1 << second, 1 << first)
    for count in range(len(state) >> 2 if low != high else 0):
        index = _spread(count, low, high)
        a, b = np.uint64(index + low), np.uint64(index + high)
        state[a], state[b] = state[b], state[a]
    held[first], held[second] = held[second], held[first]


@inner
def _bit_of(held: np.ndarray, qubit: int) -> int:
    bit = 0
    while held[bit] != qubit:
        bit += 1
    return bit


@inner
def _least_needed(pairs: np.ndarray, start: int, held: np.ndarray) -> int:
    """The bit, above the lanes, whose qubit the blocks from ``start`` on leave alone for longest."""
    unseen = 0
    for bit in range(_PART_BIT + 1, len(held)):
        unseen |= 1 << held[bit]
    for block in range(start, len(pairs)):
        for side in range(2):
            if unseen & ~(1 << pairs[block, side]):
                unseen &= ~(1 << pairs[block, side])
        if not unseen & (unseen - 1):
            break
    bit = len(held) - 1
    while not unseen >> held[bit] & 1:
        bit -= 1
    return bit


@inner
def _apply(state: np.ndarray, block: np.ndarray, first: int, second: int) -> None:
    """Apply a block to the two bits of the stored index that are worth ``first`` and ``second``."""
    low, high = (first, second) if first < second else (second, first)
    steps = 0, first, second, first + second
    for count in range(0, len(state) >> 2, 2 * _IMAGINARY):
        at = _spread(count, low, high)
        a, b, c, d = at, at + first, at + second, at + first + second
        real = load(state, a), load(state, b), load(state, c), load(state, d)
        a, b, c, d = a + _IMAGINARY, b + _IMAGINARY, c + _IMAGINARY, d + _IMAGINARY
        imag = load(state, a), load(state, b), load(state, c), load(state, d)
        for row in range(4):
            x = y = full_like(real[0], 0.0)
            for column in range(4):
                entry = block[row, column]
                x = x + entry.real * real[column] - entry.imag * imag[column]
                y = y + entry.real * imag[column] + entry.imag * real[column]
            store(state, at + steps[row], x)
            store(state, at + steps[row] + _IMAGINARY, y)


@compiled
def apply_blocks(states: np.ndarray, num_qubits: int, pairs: np.ndarray, blocks: np.ndarray) -> None:
    """Apply :func:`fused` blocks in place. A row of ``states`` is a complex state viewed as float64."""
    held = np.empty(num_qubits + 1, np.int64)
    for row in range(len(states)):
        state = states[row]
        for bit in range(len(held)):
            held[bit] = bit - 1
        _exchange(state, held, 0, _PART_BIT)
        for block in range(len(pairs)):
            for side in range(2):
                lane = _bit_of(held, pairs[block, side])
                if lane < _PART_BIT:
                    _exchange(state, held, lane, _least_needed(pairs, block, held))
            first, second = _bit_of(held, pairs[block, 0]), _bit_of(held, pairs[block, 1])
            _apply(state, blocks[block], 1 << first, 1 << second)
        for bit in range(len(held)):
            _exchange(state, held, bit, _bit_of(held, bit - 1))


@compiled
def fill_bloch_vectors(states: np.ndarray, qubits: np.ndarray, out: np.ndarray) -> None:
    """Fill ``out`` (rows, qubits, 3) with the expectations of X, Y and Z in complex ``states``."""
    for row in range(len(states)):
        for place in range(len(qubits)):
            step, cross, z = 1 << qubits[place], 0j, 0.0
            for count in range(states.shape[1] >> 1):
                index = count + (count & -step)
                u, v = states[row, np.uint64(index)], states[row, np.uint64(index + step)]
                cross += u.conjugate() * v
                z += (u.real * u.real + u.imag * u.imag) - (v.real * v.real + v.imag * v.imag)
            out[row, place, 0], out[row, place, 1], out[row, place, 2] = 2 * cross.real, 2 * cross.imag, z
