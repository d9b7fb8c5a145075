"""Eight numbers as one value, for inner loops too short for the compiler to vectorise by itself.

LLVM splits the value over narrower registers where it must. Arrays are C-ordered, and an index is flat.
Complex lanes are a vector of real parts and one of imaginary parts. Loading, storing, `multiply_add`,
`add_square` and `scaled_conjugate` serve both fields, and all else is for real lanes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from nbopt._compiler.intrinsics import intrinsic
from nbopt._compiler.jit import jit
from nbopt._types import Array, Floats

LANES = 8
LAST_TAG = 2**24 - 1
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INT = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.is_complex = isinstance(dtype, types.Complex)
        self.layout = ir.LiteralStructType([_VECTOR] * 2) if self.is_complex else _VECTOR
        super().__init__(f"nbopt.Lanes({dtype})")


_real = _Lanes(types.float64)
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.layout))


@jit.inline
def padded(length: int) -> int:
    """The least multiple of the lane count that holds `length`."""
    return -(-length // LANES) * LANES


@jit.helper
def aligned_zeros(n_rows: int, width: int) -> Floats:
    """A table that starts on a cache line, so that no load straddles two."""
    memory = np.zeros(n_rows * width + LANES)
    first = -np.int64(memory.ctypes.data) // 8 % LANES
    return memory[first : first + n_rows * width].reshape(n_rows, width)


def _parts(builder: Any, value: Any) -> list[Any]:
    is_complex = isinstance(value.type, ir.LiteralStructType)
    return [builder.extract_value(value, k) for k in range(2)] if is_complex else [value]


def _joined(builder: Any, parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else cgutils.make_anonymous_struct(builder, parts)


def _shuffle(builder: Any, a: Any, b: Any, order: Any) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT, len(order)), list(order)))


def _broadcast(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.VectorType(number.type, LANES)(ir.Undefined), number, _INT(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _address(context: Any, builder: Any, signature: Any, values: Any, count: int = LANES) -> Any:
    """Point at `count` entries of the array in the first argument, from the index in the second."""
    array, index = context.make_array(signature.args[0])(context, builder, values[0]), values[1]
    if context.enable_boundscheck:
        for checked in (index, builder.add(index, index.type(count - 1))):
            cgutils.do_boundscheck(context, builder, checked, array.nitems)
    doubles = ir.VectorType(ir.DoubleType(), count * signature.args[0].dtype.bitwidth // 64)
    return builder.bitcast(builder.gep(array.data, [index]), doubles.as_pointer())


def _is_flat(array: Any) -> bool:
    fields = types.float64, types.complex128
    return isinstance(array, types.Array) and array.dtype in fields and array.layout == "C"


def _entries(array: Array, index: int) -> Array:
    return array.reshape(-1)[index : index + LANES]


@intrinsic(lambda array, index: _entries(array, index).copy())
def load(context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = builder.load(_address(context, builder, signature, values), align=8)
        if not signature.return_type.is_complex:
            return stored
        return _joined(builder, [_shuffle(builder, stored, stored, range(k, 2 * LANES, 2)) for k in range(2)])

    return (_Lanes(array.dtype)(array, types.intp), generate) if _is_flat(array) else None


@intrinsic(lambda array, index: np.full(LANES, array.flat[index]))
def repeat(context: Any, array: Any, index: Any) -> Any:
    """One entry of the array in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        entry = builder.load(_address(context, builder, signature, values, 1), align=8)
        return _joined(
            builder, [_shuffle(builder, entry, entry, [k] * LANES) for k in range(entry.type.count)]
        )

    return (_Lanes(array.dtype)(array, types.intp), generate) if _is_flat(array) else None


@intrinsic(lambda array, index, value: np.copyto(_entries(array, index), value))
def store(context: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored, *imaginary = _parts(builder, values[2])
        if imaginary:
            order = [lane + k * LANES for lane in range(LANES) for k in range(2)]
            stored = _shuffle(builder, stored, imaginary[0], order)
        builder.store(stored, _address(context, builder, signature, values), align=8)
        return context.get_dummy_value()

    return (types.void(array, types.intp, _Lanes(array.dtype)), generate) if _is_flat(array) else None


@intrinsic(lambda array, index: None)
def prefetch(context: Any, array: Any, index: Any) -> Any:
    """Start to bring the lanes at an index into the cache."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[_INT] * 3])
        read, keep, data = map(_INT, (0, 3, 1))
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, read, keep, data])
        return context.get_dummy_value()

    return (types.void(array, types.intp), generate) if _is_flat(array) else None


@intrinsic(lambda like: np.zeros(LANES, like.dtype))
def zeros(context: Any, like: Any) -> Any:
    """Zeros in the field of an array."""
    kind = _Lanes(like.dtype)
    return kind(like), lambda *_: ir.Constant(kind.layout, None)


@intrinsic(lambda number: np.full(LANES, number, float))
def spread(context: Any, number: Any) -> Any:
    """The number in every lane."""
    return _real(types.float64), lambda context, builder, signature, values: _broadcast(builder, values[0])


def _fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


@intrinsic(lambda a, b, c: a * b + c)
def multiply_add(context: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c`` of lanes or floats, which the compiler may fuse but not regroup with its neighbours."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right, sums = (_parts(builder, value) for value in values)
        sums = [_fused(builder, left[0], factor, part) for factor, part in zip(right, sums, strict=True)]
        if len(sums) == 2:
            sums[0] = _fused(builder, builder.fneg(left[1]), right[1], sums[0])
            sums[1] = _fused(builder, left[1], right[0], sums[1])
        return _joined(builder, sums)

    kind = a if isinstance(a, _Lanes) else types.float64
    return kind(kind, kind, kind), generate


@intrinsic(lambda total, value: total + value.real**2 + value.imag**2)
def add_square(context: Any, total: Any, value: Any) -> Any:
    """Add the squared moduli to real lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = values[0]
        for part in _parts(builder, values[1]):
            sums = _fused(builder, part, part, sums)
        return sums

    return _real(_real, value), generate


@intrinsic(lambda value, scale: value.conj() * scale)
def scaled_conjugate(context: Any, value: Any, scale: Any) -> Any:
    """``conj(value) * scale``, for real lanes `scale`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        real, *imaginary = (builder.fmul(part, values[1]) for part in _parts(builder, values[0]))
        return _joined(builder, [real, *map(builder.fneg, imaginary)])

    return value(value, _real), generate


@intrinsic(lambda value: 1 / np.sqrt(value))
def inverse_root(context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        sqrt = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f64")
        return builder.fdiv(_VECTOR([1.0] * LANES), builder.call(sqrt, values))

    return _real(_real), generate


@intrinsic(lambda value: not value.all())
def any_zero(context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = builder.fcmp_ordered("==", values[0], _VECTOR(None))
        return builder.icmp_unsigned("!=", builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(LANES)(0))

    return types.boolean(_real), generate


@intrinsic(lambda test, limit, value: np.where(test > limit, value, 0.0))
def if_above(context: Any, test: Any, limit: Any, value: Any) -> Any:
    """`value` in the lanes where `test` is above `limit`, and 0 in the others."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", values[0], values[1]), values[2], _VECTOR(None))

    return _real(_real, _real, _real), generate


def _by_lane(combine: Callable[[Any, Any, Any], Any], twin: Callable[[Any, Any], Any]) -> Any:
    def typed(context: Any, a: Any, b: Any) -> Any:
        return _real(_real, _real), lambda context, builder, signature, values: combine(builder, *values)

    return intrinsic(twin)(typed)


def _across_lanes(combine: Callable[[Any, Any, Any], Any], twin: Callable[[Any], Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        for distance in (4, 2, 1):
            partners = _shuffle(builder, value, value, [lane ^ distance for lane in range(LANES)])
            value = combine(builder, value, partners)
        return builder.extract_element(value, _INT(0))

    def typed(context: Any, value: Any) -> Any:
        return types.float64(_real), generate

    return intrinsic(twin)(typed)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _smaller_if_positive(builder: Any, least: Any, value: Any) -> Any:
    positive = builder.fcmp_ordered(">", value, _VECTOR([0.0] * LANES))
    return builder.select(positive, _smaller(builder, value, least), least)


def _tagging(step: int) -> Any:
    """Overwrite the last bits of each lane with a number, so that a maximum says where it came from.

    The number rises by `step` from lane to lane. Of positive values that agree to 4e-9, the one with the
    least number is the largest.
    """
    bits, steps = ir.VectorType(ir.IntType(64), LANES), step * np.arange(LANES)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        tags = builder.add(_broadcast(builder, values[1]), bits(steps.tolist()))
        filled = builder.or_(builder.bitcast(values[0], bits), bits([LAST_TAG] * LANES))
        return builder.bitcast(builder.xor(filled, tags), _VECTOR)

    @intrinsic(lambda value, tag: ((value.view(np.int64) | LAST_TAG) ^ (int(tag) + steps)).view(float))
    def typed(context: Any, value: Any, tag: Any) -> Any:
        return _real(_real, types.int64), generate

    return typed


@jit.inline
def tag_of(value: Any) -> Any:
    """The number that `tagged` or `numbered` left in a float, or in each float of an array."""
    return ~np.float64(value).view(np.int64) & LAST_TAG


tagged = _tagging(0)
numbered = _tagging(1)
add = _by_lane(ir.IRBuilder.fadd, np.add)
minus = _by_lane(ir.IRBuilder.fsub, np.subtract)
times = _by_lane(ir.IRBuilder.fmul, np.multiply)
over = _by_lane(ir.IRBuilder.fdiv, np.divide)
larger = _by_lane(_larger, lambda a, b: np.where(a > b, a, b))
smaller = _by_lane(_smaller, lambda a, b: np.where(a < b, a, b))
smaller_if_positive = _by_lane(_smaller_if_positive, lambda a, b: np.where((b > 0) & (b < a), b, a))
lane_sum = _across_lanes(ir.IRBuilder.fadd, np.sum)
lane_max = _across_lanes(_larger, np.max)
lane_min = _across_lanes(_smaller, np.min)
