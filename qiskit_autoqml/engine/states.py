"""State preparation, one SIMD register of samples at a time.

Three things keep passes over the state few. A qubit's rotations are multiplied together until a CX
needs them. A qubit enters the state vector only then, so the vector starts small. And a CX moves no
data: it only changes which stored index stands for which basis state.

Arrays are *panels* of shape (blocks, values, lanes): sample ``s`` is ``[s // lanes, :, s % lanes]``.
"""

from math import factorial
from typing import Any

import numpy as np

from qiskit_autoqml.circuits.circuit import FEATURE, KIND, OFFSET, PARTNER, QUBIT, SCALE, Circuit
from qiskit_autoqml.circuits.gates import CX, NONE, RX, RY
from qiskit_autoqml.circuits.simplify import OVERLAP
from qiskit_autoqml.engine.plan import Plan, uses_bloch_vectors
from qiskit_autoqml.engine.simd import (
    empty_like,
    full_like,
    if_greater,
    lanes,
    lanes_of,
    load,
    parity,
    rint,
    store,
)
from qiskit_autoqml.support.compiling import compiled, inner
from qiskit_autoqml.support.memory import require_memory

_SINE = tuple((-1) ** k / factorial(2 * k + 1) for k in range(10, -1, -1))
_COSINE = tuple((-1) ** k / factorial(2 * k) for k in range(10, -1, -1))
# 2 pi in three parts. The first is short, so that its multiples are exact.
_TURN = (6.28125, 2 * np.pi - 6.28125, 2.4492935982947064e-16)
# Columns of the frame. A qubit's value is the parity of `index & READ`, and `index ^ FLIP` flips it alone.
_FLIP, _READ, _PENDING = range(3)


def to_panels(X: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
    """Rows as panels, padded with zero rows."""
    width = lanes_of(dtype)
    blocks = -(-len(X) // width)
    padded = np.zeros((blocks * width, X.shape[1]), dtype)
    padded[: len(X)] = X
    return np.ascontiguousarray(padded.reshape(blocks, width, X.shape[1]).transpose(0, 2, 1))


def from_panels(panels: np.ndarray) -> np.ndarray:
    """Panels as rows, padding included."""
    blocks, values, width = panels.shape
    return np.ascontiguousarray(panels.transpose(0, 2, 1)).reshape(blocks * width, values)


@inner
def cos_sin(angle: Any) -> tuple[Any, Any]:
    """Cosine and sine of a vector. libm has only scalar ones, which would cost more than the gates."""
    turns = rint(angle * (0.5 / np.pi))
    half = (angle - turns * _TURN[0] - turns * _TURN[1] - turns * _TURN[2]) * 0.5
    # Past about 1e17, rounding leaves many turns and the series would overflow. Such an angle is only noise.
    half = if_greater(half * half, full_like(half, 9.0), full_like(half, 0.0), half)
    square = half * half
    sine, cosine = full_like(half, _SINE[0]), full_like(half, _COSINE[0])
    for k in range(1, len(_SINE)):
        sine = sine * square + _SINE[k]
        cosine = cosine * square + _COSINE[k]
    sine *= half
    return 1.0 - 2.0 * sine * sine, 2.0 * sine * cosine


@inner
def load_complex(array: np.ndarray, index: int) -> tuple[Any, Any]:
    at = 2 * lanes(array) * index
    return load(array, at), load(array, at + lanes(array))


@inner
def store_complex(array: np.ndarray, index: int, real: Any, imag: Any) -> None:
    at = 2 * lanes(array) * index
    store(array, at, real)
    store(array, at + lanes(array), imag)


@inner
def _pair(count: int, flip: int, read: int) -> tuple[int, int]:
    """The ``count``-th pair of stored indices at which a qubit is 0 and 1."""
    index = count + (count & -(flip & -flip))
    index ^= flip & -parity(index & read)
    return index, index ^ flip


@inner
def _rotate(pending: np.ndarray, qubit: int, kind: int, cos: Any, sin: Any) -> None:
    """Multiply a rotation onto the qubit's pending gate [[a, -b*], [b, a*]], kept as (a, b)."""
    ar, ai = load_complex(pending, 2 * qubit)
    br, bi = load_complex(pending, 2 * qubit + 1)
    if kind == RX:
        ar, ai, br, bi = cos * ar + sin * bi, cos * ai - sin * br, cos * br + sin * ai, cos * bi - sin * ar
    elif kind == RY:
        ar, ai, br, bi = cos * ar - sin * br, cos * ai - sin * bi, cos * br + sin * ar, cos * bi + sin * ai
    else:
        ar, ai, br, bi = cos * ar + sin * ai, cos * ai - sin * ar, cos * br - sin * bi, cos * bi + sin * br
    store_complex(pending, 2 * qubit, ar, ai)
    store_complex(pending, 2 * qubit + 1, br, bi)


@inner
def _clear(pending: np.ndarray, qubit: int) -> None:
    nothing = full_like(load(pending, 0), 0.0)
    store_complex(pending, 2 * qubit, nothing + 1.0, nothing)
    store_complex(pending, 2 * qubit + 1, nothing, nothing)


@inner
def _flush(state: np.ndarray, size: int, pending: np.ndarray, frame: np.ndarray, qubit: Any) -> Any:
    """Apply the qubit's pending gate to the state of ``size`` amplitudes, and return the new size."""
    ar, ai = load_complex(pending, 2 * qubit)
    br, bi = load_complex(pending, 2 * qubit + 1)
    flip, read = frame[qubit, _FLIP], frame[qubit, _READ]
    if flip == 0:
        for index in range(size):
            ur, ui = load_complex(state, index)
            store_complex(state, index, ar * ur - ai * ui, ar * ui + ai * ur)
            store_complex(state, index + size, br * ur - bi * ui, br * ui + bi * ur)
        frame[qubit, _FLIP] = frame[qubit, _READ] = size
        size *= 2
    elif frame[qubit, _PENDING]:
        for count in range(size >> 1):
            low, high = _pair(count, flip, read)
            ur, ui = load_complex(state, low)
            vr, vi = load_complex(state, high)
            store_complex(
                state, low, ar * ur - ai * ui - br * vr - bi * vi, ar * ui + ai * ur - br * vi + bi * vr
            )
            store_complex(
                state, high, br * ur - bi * ui + ar * vr + ai * vi, br * ui + bi * ur + ar * vi - ai * vr
            )
    frame[qubit, _PENDING] = 0
    _clear(pending, qubit)
    return size


@inner
def _write_bloch(state: np.ndarray, size: int, flip: int, read: int, out: np.ndarray, at: int) -> None:
    x = y = z = full_like(load(state, 0), 0.0)
    for count in range(size >> 1):
        low, high = _pair(count, flip, read)
        ur, ui = load_complex(state, low)
        vr, vi = load_complex(state, high)
        x += ur * vr + ui * vi
        y += ur * vi - ui * vr
        z += ur * ur + ui * ui - vr * vr - vi * vi
    store(out, at, 2.0 * x)
    store(out, at + lanes(out), 2.0 * y)
    store(out, at + 2 * lanes(out), z)


@compiled
def embed_panels(plan: Plan, columns: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Fill the panels ``out`` with the embedding of the panels ``columns``, and return the last frame."""
    gates, angles, step = plan.gates, plan.angles, lanes(out)
    widest = 1
    for cluster in range(len(plan.widths)):
        if plan.widths[cluster] > widest:
            widest = plan.widths[cluster]
    state = empty_like(out, (2 * step << widest,))
    pending = empty_like(out, (4 * step * widest,))
    halves = empty_like(out, (2 * step * len(gates),))
    frame = np.empty((widest, 3), np.int64)
    nothing = full_like(load(state, 0), 0.0)

    for block in range(len(out)):
        for g in range(len(gates)):
            feature = gates[g, FEATURE]
            if feature != NONE or block == 0:
                x = nothing if feature == NONE else load(columns, (block * columns.shape[1] + feature) * step)
                cos, sin = cos_sin(x * (0.5 * angles[g, SCALE]) + 0.5 * angles[g, OFFSET])
                store_complex(halves, g, cos, sin)

        for cluster in range(len(plan.widths)):
            width, size = plan.widths[cluster], np.int64(1)
            store_complex(state, size - 1, nothing + 1.0, nothing)
            for qubit in range(width):
                frame[qubit, _FLIP] = frame[qubit, _PENDING] = 0
                _clear(pending, qubit)
            for g in range(plan.starts[cluster], plan.starts[cluster + 1]):
                kind, qubit, target = gates[g, KIND], gates[g, QUBIT], gates[g, PARTNER]
                if kind == CX:
                    for side in range(2):
                        size = _flush(state, size, pending, frame, np.int64(gates[g, QUBIT + side]))
                    frame[target, _READ] ^= frame[qubit, _READ]
                    frame[qubit, _FLIP] ^= frame[target, _FLIP]
                else:
                    cos, sin = load_complex(halves, g)
                    _rotate(pending, qubit, kind, cos, sin)
                    frame[qubit, _PENDING] = 1
            for qubit in range(width):
                size = _flush(state, size, pending, frame, qubit)

            at = (block * out.shape[1] + plan.offsets[cluster]) * step
            if uses_bloch_vectors(plan.kernel_kind, width):
                for qubit in range(width):
                    _write_bloch(state, size, frame[qubit, _FLIP], frame[qubit, _READ], out, at)
                    at += 3 * step
            else:
                for index in range(2 * size):
                    store(out, at + index * step, load(state, index * step))
    return frame


def statevectors(circuit: Circuit, X: np.ndarray) -> np.ndarray:
    """The state of all the circuit's qubits for each row of ``X``: complex, (rows, 2**qubits)."""
    circuit, width = circuit.elementary(), circuit.num_qubits
    require_memory(
        48.0 * (len(X) + 4) * 2.0**width,
        f"Holding {len(X)} states of {width} qubits",
        "Use fewer qubits or rows.",
    )
    bounds = np.array([0, len(circuit)]), np.array([width]), np.array([0, 2 << width])
    columns = to_panels(circuit.columns(X))
    out = np.empty((len(columns), 2 << width, columns.shape[2]))
    frame = embed_panels(Plan(circuit.gates, circuit.angles, *bounds, OVERLAP), columns, out)
    stored_at = np.zeros(1, np.int64)
    for flip in frame[:, _FLIP]:
        stored_at = np.concatenate([stored_at, stored_at ^ flip])
    return from_panels(out)[: len(X)].view(np.complex128).take(stored_at, axis=1, mode="clip")
