"""`nbopt._compiler.simd` for code that serves both fields: a pack is one set of lanes, or two.

The loops over starts are too short for LLVM's vectoriser, whose set-up would cost more than they do.
Arrays are flat and contiguous, and a pack is the eight entries from an index on.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from nbopt._compiler.simd import LANES, VECTOR

_INT = ir.IntType(32)
_FUSED = ("contract",)


class _Pack(types.Type):
    """One vector of real parts and, in the complex field, one of imaginary parts."""

    def __init__(self, dtype: Any) -> None:
        self.is_complex = isinstance(dtype, types.Complex)
        self.layout = ir.LiteralStructType([VECTOR] * (1 + self.is_complex))
        super().__init__(f"nbopt_pack_{dtype}")


@register_model(_Pack)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pack: _Pack) -> None:
        super().__init__(manager, pack, pack.layout)


def _parts(builder: Any, pack: Any) -> list[Any]:
    return [builder.extract_value(pack, k) for k in range(len(pack.type.elements))]


def _shuffle(builder: Any, a: Any, b: Any, order: Any) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT, len(order)), list(order)))


def _address(context: Any, builder: Any, signature: Any, values: Any, count: int) -> Any:
    """Point at `count` entries of the array in the first argument, from the index in the second."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    if context.enable_boundscheck:
        for index in (values[1], builder.add(values[1], values[1].type(count - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems, 0)
    doubles = count * signature.args[0].dtype.bitwidth // 64
    pointee = ir.VectorType(ir.DoubleType(), doubles)
    return builder.bitcast(builder.gep(array.data, [values[1]]), pointee.as_pointer())


@intrinsic
def zeros(context: Any, like: Any) -> Any:
    """A pack of zeros in the field of an array."""
    pack = _Pack(like.dtype)
    return pack(like), lambda *_: ir.Constant(pack.layout, None)


@intrinsic
def load(context: Any, array: Any, index: Any) -> Any:
    pack = _Pack(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = builder.load(_address(context, builder, signature, values, LANES), align=8)
        step = 1 + pack.is_complex
        parts = [_shuffle(builder, stored, stored, range(k, step * LANES, step)) for k in range(step)]
        return cgutils.make_anonymous_struct(builder, parts)

    return pack(array, types.intp), generate


@intrinsic
def repeat(context: Any, array: Any, index: Any) -> Any:
    """A pack of copies of one entry."""
    pack = _Pack(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        entry = builder.load(_address(context, builder, signature, values, 1), align=8)
        parts = [_shuffle(builder, entry, entry, [k] * LANES) for k in range(1 + pack.is_complex)]
        return cgutils.make_anonymous_struct(builder, parts)

    return pack(array, types.intp), generate


@intrinsic
def store(context: Any, array: Any, index: Any, pack: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = _parts(builder, values[2])
        order = [lane + k * LANES for lane in range(LANES) for k in range(len(parts))]
        stored = _shuffle(builder, parts[0], parts[-1], order)
        builder.store(stored, _address(context, builder, signature, values, LANES), align=8)
        return context.get_dummy_value()

    return types.void(array, types.intp, pack), generate


def _add_product(builder: Any, total: Any, a: Any, b: Any) -> Any:
    return builder.fadd(total, builder.fmul(a, b, flags=_FUSED), flags=_FUSED)


@intrinsic
def add_product(context: Any, total: Any, a: Any, b: Any) -> Any:
    """Return ``total + a * b``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, left, right = (_parts(builder, value) for value in values)
        sums = [_add_product(builder, part, left[0], other) for part, other in zip(sums, right, strict=True)]
        if total.is_complex:
            sums[0] = _add_product(builder, sums[0], builder.fneg(left[1]), right[1])
            sums[1] = _add_product(builder, sums[1], left[1], right[0])
        return cgutils.make_anonymous_struct(builder, sums)

    return total(total, a, b), generate


@intrinsic
def add_square(context: Any, total: Any, pack: Any) -> Any:
    """Add the squared moduli to a real pack."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        [sums] = _parts(builder, values[0])
        for part in _parts(builder, values[1]):
            sums = _add_product(builder, sums, part, part)
        return cgutils.make_anonymous_struct(builder, [sums])

    return total(total, pack), generate


@intrinsic
def inverse_root(context: Any, pack: Any) -> Any:
    """Return ``1 / sqrt(pack)`` for a real pack."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(VECTOR, [VECTOR])
        sqrt = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f64")
        root = builder.call(sqrt, _parts(builder, values[0]))
        return cgutils.make_anonymous_struct(builder, [builder.fdiv(VECTOR([1.0] * LANES), root)])

    return pack(pack), generate


@intrinsic
def scaled_conjugate(context: Any, pack: Any, scale: Any) -> Any:
    """Return ``conj(pack) * scale`` for a real pack `scale`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        [factor] = _parts(builder, values[1])
        real, *imaginary = (builder.fmul(part, factor) for part in _parts(builder, values[0]))
        return cgutils.make_anonymous_struct(builder, [real, *map(builder.fneg, imaginary)])

    return pack(pack, scale), generate


@intrinsic
def any_zero(context: Any, pack: Any) -> Any:
    """Whether a real pack holds a zero."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = builder.fcmp_ordered("==", _parts(builder, values[0])[0], VECTOR(None))
        return builder.icmp_unsigned("!=", builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(LANES)(0))

    return types.boolean(pack), generate
