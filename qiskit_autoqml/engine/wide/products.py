"""Products of small complex matrices, one matrix in each lane of the widest register.

Matrix product states are bound by arithmetic, so they use 512-bit registers where the processor has them.
An *element* is a register of real parts followed by one of imaginary parts. Indices count elements.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import register_jitable

from qiskit_autoqml.engine.simd import HAS_AVX512, Vector, broadcast, intrinsic

LANES = 8 if HAS_AVX512 else 4
# Floats in an element.
ELEMENT = 2 * LANES
# A tile's sums take half of the processor's 32 or 16 registers.
_TILE_ROWS, _TILE_COLUMNS = 4 if HAS_AVX512 else 2, 2
_VECTOR = Vector(types.float64, size=8 * LANES)
_REGISTER = _VECTOR.register


@register_jitable
def empty_elements(count: int) -> np.ndarray:
    """Room for elements. It starts at a cache line, as a load that straddles two costs double."""
    room = np.empty(count * ELEMENT + 8)
    start = -(np.int64(room.ctypes.data) // 8) % 8
    return room[start : start + count * ELEMENT]


def _data(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return context.make_array(kind)(context, builder, array).data


def _parts(builder: Any, data: Any, index: Any) -> list[Any]:
    """The addresses of an element's two registers."""
    pair = builder.bitcast(data, ir.ArrayType(_REGISTER, 2).as_pointer())
    return [builder.gep(pair, [index, ir.IntType(32)(part)]) for part in range(2)]


@intrinsic
def read(typing: Any, array: Any, index: Any) -> Any:
    """An element's real and imaginary parts."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = _parts(builder, _data(context, builder, array, values[0]), values[1])
        parts = [cgutils.pack_array(builder, [builder.load(address, align=8)]) for address in addresses]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_VECTOR, 2)(array, types.intp), generate


@intrinsic
def write(typing: Any, array: Any, index: Any, real: Any, imag: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        addresses = _parts(builder, _data(context, builder, array, values[0]), values[1])
        for address, part in zip(addresses, values[2:], strict=True):
            builder.store(builder.extract_value(part, 0), address, align=8)

    return types.void(array, types.intp, _VECTOR, _VECTOR), generate


class _Matrix:
    """Addresses in a matrix that is given as (array, first element, row stride, column stride)."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array, *numbers = cgutils.unpack_tuple(builder, value)
        self.builder, self.data = builder, _data(context, builder, kind[0], array)
        self.first, self.row_stride, self.column_stride = numbers

    def at(self, row: Any, column: Any) -> list[Any]:
        b = self.builder
        index = b.add(self.first, b.add(b.mul(row, self.row_stride), b.mul(column, self.column_stride)))
        return _parts(b, self.data, index)


def _emit_tile(builder: Any, matrices: Any, lane: Any, rows: list, columns: list, depth: Any) -> None:
    """The product's entries at ``rows`` and ``columns``, summed in registers."""
    out, left, right = matrices
    fma = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_REGISTER, [_REGISTER] * 3), f"llvm.fmuladd.v{LANES}f64"
    )

    def left_part(address: Any) -> Any:
        if lane is None:
            return builder.load(address, align=8)
        scalar = builder.load(builder.gep(builder.bitcast(address, ir.DoubleType().as_pointer()), [lane]))
        return broadcast(builder, _VECTOR, scalar)

    def variable() -> Any:
        return cgutils.alloca_once_value(builder, _REGISTER(None))

    def add(total: Any, a: Any, b: Any) -> None:
        builder.store(builder.call(fma, [a, b, builder.load(total)]), total)

    sums = [[(variable(), variable()) for _ in columns] for _ in rows]
    with cgutils.for_range(builder, depth) as loop:
        factors = [[builder.load(part, align=8) for part in right.at(loop.index, j)] for j in columns]
        for part in range(2):
            for i, row_sums in zip(rows, sums, strict=True):
                a = left_part(left.at(i, loop.index)[part])
                for (br, bi), (real, imag) in zip(factors, row_sums, strict=True):
                    if part == 0:
                        add(real, a, br)
                        add(imag, a, bi)
                    else:
                        add(real, builder.fneg(a) if lane is None else a, bi)
                        add(imag, a if lane is None else builder.fneg(a), br)
    for i, row_sums in zip(rows, sums, strict=True):
        for j, totals in zip(columns, row_sums, strict=True):
            for address, total in zip(out.at(i, j), totals, strict=True):
                builder.store(builder.load(total), address, align=8)


def _in_tiles(builder: Any, count: Any, size: int, emit: Any) -> None:
    """Call ``emit`` with the indices of each whole tile of ``range(count)``, and of what is left over."""
    number = count.type
    whole = builder.and_(count, number(-size))
    with cgutils.for_range_slice(builder, number(0), whole, number(size)) as (start, _):
        emit([builder.add(start, number(i)) for i in range(size)])
    for rest in range(1, size):
        with builder.if_then(builder.icmp_signed("==", builder.sub(count, whole), number(rest))):
            emit([builder.add(whole, number(i)) for i in range(rest)])


@intrinsic
def multiply(typing: Any, out: Any, left: Any, right: Any, shape: Any, lane: Any) -> Any:
    """``out = left @ right``, where ``shape`` is the rows, the depth and the columns.

    Each matrix is (array, first element, row stride, column stride). If ``lane`` is not ``None``, every
    lane takes the complex conjugate of that lane of ``left``.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        matrices = [_Matrix(context, builder, signature.args[i], values[i]) for i in range(3)]
        height, depth, width = cgutils.unpack_tuple(builder, values[3])
        chosen = None if lane == types.none else values[4]

        def emit_rows(rows: list) -> None:
            _in_tiles(
                builder,
                width,
                _TILE_COLUMNS,
                lambda columns: _emit_tile(builder, matrices, chosen, rows, columns, depth),
            )

        _in_tiles(builder, height, _TILE_ROWS, emit_rows)

    return types.void(out, left, right, shape, lane), generate
