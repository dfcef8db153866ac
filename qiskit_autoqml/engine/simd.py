"""SIMD registers as a numba type, so that compiled code over several samples reads like scalar code.

LLVM's own vectoriser does not help here: the loops over samples are short, and it cannot prove that
the halves of a state vector do not overlap. A ``Vector`` is one register, or ``TILE`` of them.
A register has 4 float64 lanes, and 8 float32 lanes or 16 with AVX-512. LLVM lowers it to what the
processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array

# Callers do not pass an intrinsic's first argument, which its annotations cannot say.
intrinsic: Callable[..., Any] = extending.intrinsic

HAS_AVX512 = "+avx512f" in (config.CPU_FEATURES or binding.get_host_cpu_features().flatten())  # type: ignore[attr-defined]
TILE = 4
_CACHE_LINE = 64


def lanes_of(dtype: Any) -> int:
    # Double precision serves single rows and wide states, where more lanes would only be more padding.
    return 4 if np.dtype(dtype).itemsize == 8 else 16 if HAS_AVX512 else 8


class Vector(types.Type):
    def __init__(self, dtype: Any, registers: int = 1, size: int = 0) -> None:
        self.dtype, self.registers = dtype, registers
        self.lanes = size * 8 // dtype.bitwidth or lanes_of(dtype.name)
        super().__init__(f"Vector({dtype}, {registers}, {self.lanes})")

    @property
    def register(self) -> Any:
        return ir.VectorType(ir.DoubleType() if self.dtype.bitwidth == 64 else ir.FloatType(), self.lanes)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.ArrayType(vector.register, vector.registers))


def broadcast(builder: Any, vector: Vector, scalar: Any) -> Any:
    first = builder.insert_element(vector.register(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.lanes)(None))


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code that applies ``emit`` to each register, with scalar arguments broadcast."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = signature.return_type

        def register(value: Any, kind: Any, index: int) -> Any:
            if isinstance(kind, Vector):
                return builder.extract_value(value, index)
            return broadcast(builder, vector, context.cast(builder, value, kind, vector.dtype))

        results = [
            emit(builder, *(register(v, kind, index) for v, kind in zip(values, signature.args, strict=True)))
            for index in range(vector.registers)
        ]
        return cgutils.pack_array(builder, results)

    return generate


def _widest(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def _define_operator(functions: tuple[Any, Any], instruction: str) -> None:
    # "contract" lets a product and a sum fuse; nothing else about IEEE arithmetic is relaxed.
    generate = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    for function in functions:
        type_callable(function)(lambda context: lambda a, b: _widest(a, b))
        for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(function, *operands)(generate)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul, operator.imul), "fmul")
_define_operator((operator.truediv, operator.itruediv), "fdiv")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The address of element ``values[1]`` of the C-contiguous array ``values[0]``, counted flat."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(data, [context.cast(builder, values[1], signature.args[1], types.intp)])


def _reader(array: Any, index: Any, registers: int, spread: bool = False, size: int = 0) -> Any:
    if array.layout != "C":
        return None
    vector = Vector(array.dtype, registers, size)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = _address(context, builder, signature, values)
        if spread:
            scalars = [builder.load(builder.gep(start, [ir.IntType(32)(i)])) for i in range(registers)]
            return cgutils.pack_array(builder, [broadcast(builder, vector, s) for s in scalars])
        register = builder.load(builder.bitcast(start, vector.register.as_pointer()), align=4)
        return cgutils.pack_array(builder, [register] * registers)

    return vector(array, index), generate


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """One register of consecutive elements, from a flat index."""
    return _reader(array, index, 1)


@intrinsic
def load_wide(typing: Any, array: Any, index: Any) -> Any:
    """512 bits of elements on any processor: one register with AVX-512, and otherwise two."""
    return _reader(array, index, 1, size=64)


@intrinsic
def load_columns(typing: Any, array: Any, index: Any) -> Any:
    """A tile whose registers all hold the same consecutive elements."""
    return _reader(array, index, TILE)


@intrinsic
def load_rows(typing: Any, array: Any, index: Any) -> Any:
    """A tile whose register ``r`` is filled with element ``index + r``."""
    return _reader(array, index, TILE, spread=True)


def _write(context: Any, builder: Any, signature: Any, values: Any) -> None:
    vector, address = signature.args[2], _address(context, builder, signature, values)
    for part in range(vector.registers):
        if part:
            address = builder.gep(address, [values[3]])
        target = builder.bitcast(address, vector.register.as_pointer())
        builder.store(builder.extract_value(values[2], part), target, align=4)


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a register at a flat index."""
    fits = (
        array.layout == "C"
        and isinstance(vector, Vector)
        and (vector.dtype, vector.registers) == (array.dtype, 1)
    )
    return (types.void(array, index, vector), _write) if fits else None


@intrinsic
def store_tile(typing: Any, array: Any, index: Any, tile: Any, stride: Any) -> Any:
    """Write a tile's registers ``stride`` elements apart."""
    signature = types.void(array, index, Vector(array.dtype, TILE), types.intp)
    return (signature, _write) if array.layout == "C" else None


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(picks))(picks))


@intrinsic
def transpose(typing: Any, source: Any, start: Any, target: Any, to: Any) -> Any:
    """Copy a square of one register's side, transposed, between flat indices of two matrices of one shape."""
    vector = Vector(source.dtype)
    side = range(vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def rows(first: int) -> list[Any]:
            array = context.make_array(source)(context, builder, values[first])
            stride, at = builder.extract_value(array.shape, 1), values[first + 1]
            places = (builder.add(at, builder.mul(stride, stride.type(row))) for row in side)
            return [
                builder.bitcast(builder.gep(array.data, [p]), vector.register.as_pointer()) for p in places
            ]

        registers, step = [builder.load(row, align=4) for row in rows(0)], len(side)
        # Each round swaps the off-diagonal blocks of every square of side 2 * step.
        while step := step // 2:
            for row in (row for row in side if not row & step):
                low = [len(side) + lane - step if lane & step else lane for lane in side]
                pair = registers[row], registers[row + step]
                registers[row] = _shuffle(builder, *pair, low)
                registers[row + step] = _shuffle(builder, *pair, [pick + step for pick in low])
        for register, row in zip(registers, rows(2), strict=True):
            builder.store(register, row, align=4)

    return types.void(source, types.intp, source, types.intp), generate


@intrinsic
def empty_like(typing: Any, model: Any, shape: Any) -> Any:
    """``np.empty(shape, model.dtype)`` that starts at a cache line, as a load across two costs double."""
    kind = types.Array(model.dtype, len(shape), "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, lengths = context.make_array(kind)(context, builder), cgutils.unpack_tuple(builder, values[1])
        sizes = [context.get_constant(types.intp, model.dtype.bitwidth // 8)]
        for length in reversed(lengths):
            sizes.insert(0, builder.mul(sizes[0], length))
        memory = context.nrt.meminfo_alloc_aligned(builder, sizes[0], _CACHE_LINE)
        cgutils.guard_memory_error(context, builder, memory, "Allocation failed (probably too large).")
        data = builder.bitcast(context.nrt.meminfo_data(builder, memory), array.data.type)
        return populate_array(array, data, lengths, sizes[1:], sizes[-1], memory)._getvalue()

    return kind(model, types.UniTuple(types.intp, len(shape))), generate


@intrinsic
def lanes(typing: Any, array: Any) -> Any:
    """How many of the array's elements fill a register, as a constant."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, Vector(array.dtype).lanes)


@intrinsic
def full_like(typing: Any, vector: Any, value: Any) -> Any:
    return vector(vector, value), _lanewise(lambda builder, _, value: value)


@intrinsic
def if_greater(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """``then if a > b else otherwise``, lane by lane."""
    generate = _lanewise(lambda builder, a, b, x, y: builder.select(builder.fcmp_ordered(">", a, b), x, y))
    return _widest(a, b, then, otherwise)(a, b, then, otherwise), generate


def _call(builder: Any, name: str, result: Any, register: Any, **flags: Any) -> Any:
    suffix = f"v{register.type.count}{register.type.element.intrinsic_name}"
    kind = ir.FunctionType(result, [register.type])
    function = cgutils.get_or_insert_function(builder.module, kind, f"{name}.{suffix}")
    return builder.call(function, [register], **flags)


@intrinsic
def rint(typing: Any, vector: Any) -> Any:
    return vector(vector), _lanewise(lambda builder, value: _call(builder, "llvm.rint", value.type, value))


@intrinsic
def sqrt(typing: Any, vector: Any) -> Any:
    return vector(vector), _lanewise(lambda builder, value: _call(builder, "llvm.sqrt", value.type, value))


@intrinsic
def largest(typing: Any, vector: Any) -> Any:
    """The largest lane of a register that holds no NaN."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        register = builder.extract_value(values[0], 0)
        return _call(builder, "llvm.vector.reduce.fmax", register.type.element, register, fastmath=["nnan"])

    return vector.dtype(vector), generate


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of a register's lanes, added in pairs."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        register, step = builder.extract_value(values[0], 0), vector.lanes
        while step := step // 2:
            swap = [lane ^ step for lane in range(vector.lanes)]
            register = builder.fadd(register, _shuffle(builder, register, register, swap))
        return builder.extract_element(register, ir.IntType(32)(0))

    return vector.dtype(vector), generate


@intrinsic
def eight_lanes_on(typing: Any, vector: Any) -> Any:
    """The register rotated by eight lanes, which changes nothing unless it has sixteen."""
    picks = [(lane + 8) % vector.lanes for lane in range(vector.lanes)]
    return vector(vector), _lanewise(lambda builder, value: _shuffle(builder, value, value, picks))


@intrinsic
def parity(typing: Any, bits: Any) -> Any:
    """1 if an odd number of bits is set, otherwise 0."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.and_(builder.ctpop(values[0]), values[0].type(1))

    return types.int64(types.int64), generate


@intrinsic
def take_ticket(typing: Any, counter: Any) -> Any:
    """Add 1 to ``counter[0]`` (int64) atomically and return its old value, so threads can share a queue."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", data, ir.IntType(64)(1), "monotonic")

    return types.int64(counter), generate
