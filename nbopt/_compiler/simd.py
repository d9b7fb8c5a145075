"""Eight floats as one value, for inner loops too short for the compiler to vectorise by itself.

LLVM splits the value over narrower registers where it must. `load` and `store` take a flat index into
a C-ordered float64 array.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from nbopt._compiler.jit import jit
from nbopt._types import Floats

LANES = 8
LAST_TAG = 2**24 - 1
VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_SHUFFLE = ir.VectorType(ir.IntType(32), LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("nbopt.Lanes")


_lanes = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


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


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, index = context.make_array(signature.args[0])(context, builder, values[0]), values[1]
    if context.enable_boundscheck:
        for checked in (index, builder.add(index, index.type(LANES - 1))):
            cgutils.do_boundscheck(context, builder, checked, array.nitems)
    return builder.bitcast(builder.gep(array.data, [index]), VECTOR.as_pointer())


def _is_flat(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float64 and array.layout == "C"


@intrinsic
def load(context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return (_lanes(array, types.intp), generate) if _is_flat(array) else None


@intrinsic
def store(context: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=8)
        return context.get_dummy_value()

    return (types.void(array, types.intp, _lanes), generate) if _is_flat(array) else None


@intrinsic
def prefetch(context: Any, array: Any, index: Any) -> Any:
    """Start to bring the lanes at an index into the cache."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        read, keep, data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"),
            [pointer, read, keep, data],
        )
        return context.get_dummy_value()

    return (types.void(array, types.intp), generate) if _is_flat(array) else None


@intrinsic
def spread(context: Any, number: Any) -> Any:
    """The number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(VECTOR(ir.Undefined), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _SHUFFLE([0] * LANES))

    return _lanes(types.float64), generate


@intrinsic
def multiply_add(context: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c`` of lanes or floats, which the compiler may fuse but not regroup with its neighbours."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        product = builder.fmul(values[0], values[1], flags=["contract"])
        return builder.fadd(product, values[2], flags=["contract"])

    kind = _lanes if a == _lanes else types.float64
    return kind(kind, kind, kind), generate


def _by_lane(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def typed(context: Any, a: Any, b: Any) -> Any:
        return _lanes(_lanes, _lanes), lambda context, builder, signature, values: combine(builder, *values)

    return intrinsic(typed)


def _across_lanes(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        for distance in (4, 2, 1):
            partners = _SHUFFLE([lane ^ distance for lane in range(LANES)])
            value = combine(builder, value, builder.shuffle_vector(value, value, partners))
        return builder.extract_element(value, ir.IntType(32)(0))

    def typed(context: Any, value: Any) -> Any:
        return types.float64(_lanes), generate

    return intrinsic(typed)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _smaller_if_positive(builder: Any, least: Any, value: Any) -> Any:
    positive = builder.fcmp_ordered(">", value, VECTOR([0.0] * LANES))
    return builder.select(positive, _smaller(builder, value, least), least)


@intrinsic
def if_above(context: Any, test: Any, limit: Any, value: Any) -> Any:
    """`value` in the lanes where `test` is above `limit`, and 0 in the others."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", values[0], values[1]), values[2], VECTOR(None))

    return _lanes(_lanes, _lanes, _lanes), generate


def _tagging(step: int) -> Any:
    """Overwrite the last bits of each lane with a number, so that a maximum says where it came from.

    The number rises by `step` from lane to lane. Of positive values that agree to 4e-9, the one with the
    least number is the largest.
    """
    bits = ir.VectorType(ir.IntType(64), LANES)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(bits(ir.Undefined), values[1], ir.IntType(32)(0))
        tags = builder.shuffle_vector(first, first, _SHUFFLE([0] * LANES))
        tags = builder.add(tags, bits([step * lane for lane in range(LANES)]))
        filled = builder.or_(builder.bitcast(values[0], bits), bits([LAST_TAG] * LANES))
        return builder.bitcast(builder.xor(filled, tags), VECTOR)

    def typed(context: Any, value: Any, tag: Any) -> Any:
        return _lanes(_lanes, types.int64), generate

    return intrinsic(typed)


@jit.inline
def tag_of(value: Any) -> Any:
    """The number that `tagged` or `numbered` left in a float, or in each float of an array."""
    return ~np.float64(value).view(np.int64) & LAST_TAG


tagged = _tagging(0)
numbered = _tagging(1)
add = _by_lane(ir.IRBuilder.fadd)
minus = _by_lane(ir.IRBuilder.fsub)
times = _by_lane(ir.IRBuilder.fmul)
over = _by_lane(ir.IRBuilder.fdiv)
larger = _by_lane(_larger)
smaller = _by_lane(_smaller)
smaller_if_positive = _by_lane(_smaller_if_positive)
lane_sum = _across_lanes(ir.IRBuilder.fadd)
lane_max = _across_lanes(_larger)
lane_min = _across_lanes(_smaller)
