"""From Numba's IR to LLVM's, in a fraction of the instructions.

For each ``a[i]`` Numba copies the array's header to the stack and reads it back. Building, printing and
parsing such code, only for LLVM to remove it, would be a third of a compilation.
"""

import operator
from functools import cached_property, reduce
from typing import Any

from numba import types
from numba.core import cgutils, ir
from numba.np.arrayobj import populate_array

from nbopt._compiler.variables import LeanVariables

_SCALAR = types.Number, types.Boolean


class LeanLower(LeanVariables):
    """Indexing, arithmetic and ``range``, which are nearly all that kernels hold, are emitted directly."""

    def lower_block(self, block: Any) -> None:
        super().lower_block(block)
        # A jump to a block that is already lowered closes a loop.
        if any(self.blkmap[label].instructions for label in block.terminator.get_targets()):
            self.builder.block.terminator.set_metadata("llvm.loop", self._loop_hints)

    @cached_property
    def _loop_hints(self) -> Any:
        """A vectorised loop leaves only a few iterations over, and those are not worth unrolling."""
        node = self.module.add_metadata
        hints = (
            node(["llvm.loop.unroll.runtime.disable"]),
            node(["llvm.loop.isvectorized", cgutils.int32_t(1)]),
        )
        loop = node([node(["llvm.loop.vectorize.followup_epilogue", *hints])])
        loop.operands = (loop, *loop.operands)  # LLVM wants a loop's node to name itself first
        return loop

    def lower_expr(self, kind: Any, expression: Any) -> Any:
        direct = getattr(self, f"_direct_{expression.op}", None)
        value = direct(kind, expression) if direct else None
        return super().lower_expr(kind, expression) if value is None else value

    def lower_getitem(self, kind: Any, expression: Any, array: Any, index: Any, signature: Any) -> Any:
        pointer = self._item_pointer(array, index)
        if pointer is None:
            return super().lower_getitem(kind, expression, array, index, signature)
        dtype = self.typeof(array.name).dtype
        return self.context.cast(
            self.builder, self.context.unpack_value(self.builder, dtype, pointer), dtype, kind
        )

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> None:
        pointer = self._item_pointer(array, index)
        if pointer is None:
            super().lower_setitem(array, index, value, signature)
        else:
            dtype = self.typeof(array.name).dtype
            self.context.pack_value(self.builder, dtype, self._cast_var(value, dtype), pointer)

    def _field(self, array: Any, name: str) -> Any:
        place = self.context.data_model_manager[self.typeof(array.name)].get_field_position(name)
        return self.builder.extract_value(self.loadvar(array.name), place)

    def _item_pointer(self, array: Any, index: Any) -> Any:
        """None unless `index` has an integer for each axis of an array of numbers."""
        kind, index_kind, builder = self.typeof(array.name), self.typeof(index.name), self.builder
        kinds = list(index_kind) if isinstance(index_kind, types.BaseTuple) else [index_kind]
        if not (
            type(kind) is types.Array
            and isinstance(kind.dtype, _SCALAR)
            and kind.aligned
            and len(kinds) == kind.ndim
            and all(isinstance(each, types.Integer) for each in kinds)
            and not self.context.enable_boundscheck
        ):
            return None
        value = self.loadvar(index.name)
        places = [value] if kinds == [index_kind] else cgutils.unpack_tuple(builder, value, kind.ndim)
        shape = cgutils.unpack_tuple(builder, self._field(array, "shape"))
        for axis, each in enumerate(kinds):
            place = self.context.cast(builder, places[axis], each, types.intp)
            if each.signed and not self._counts_from_zero(index, axis):
                from_end = builder.icmp_signed("<", place, place.type(0))
                place = builder.select(from_end, builder.add(place, shape[axis]), place)
            places[axis] = place
        strides = cgutils.unpack_tuple(builder, self._field(array, "strides")) if kind.layout == "A" else None
        data = self._field(array, "data")
        return cgutils.get_item_pointer2(self.context, builder, data, shape, strides, kind.layout, places)

    def _direct_static_getitem(self, kind: Any, expression: Any) -> Any:
        if isinstance(self.typeof(expression.value.name), types.Array) and expression.index_var is not None:
            signature = self.fndesc.calltypes[expression]
            if isinstance(kind, _SCALAR) and signature is not None:
                return self.lower_getitem(kind, expression, expression.value, expression.index_var, signature)
        return None

    def _direct_getattr(self, kind: Any, expression: Any) -> Any:
        if isinstance(self.typeof(expression.value.name), types.Array) and expression.attr == "shape":
            return self._field(expression.value, "shape")
        return None

    def _direct_binop(self, kind: Any, expression: Any) -> Any:
        signature = self.fndesc.calltypes[expression]
        if not all(isinstance(each, _SCALAR) for each in signature.args):
            return None
        function = expression.fn if expression.op == "binop" else expression.immutable_fn
        if function is operator.pow:
            return self._small_power(kind, expression, signature.return_type)
        operands = list(map(self._cast_var, (expression.lhs, expression.rhs), signature.args))
        try:
            result = self.context.get_function(function, signature)(self.builder, operands)
        except NotImplementedError:  # an overload, which Numba looks up by its type
            return None
        return self.context.cast(self.builder, result, signature.return_type, kind)

    _direct_inplace_binop = _direct_binop

    def _small_power(self, kind: Any, expression: Any, result_kind: Any) -> Any:
        exponent = getattr(self.typeof(expression.rhs.name), "literal_value", None)
        if exponent not in (2, 3):
            return None
        multiply = self.context.get_function(operator.mul, result_kind(result_kind, result_kind))
        factors = [self._cast_var(expression.lhs, result_kind)] * exponent
        power = reduce(lambda a, b: multiply(self.builder, (a, b)), factors)
        return self.context.cast(self.builder, power, result_kind, kind)

    def _direct_call(self, kind: Any, expression: Any) -> Any:
        function = getattr(self.typeof(expression.func.name), "typing_key", None)
        if expression.vararg or expression.kws:
            return None
        if function is len and isinstance(self.typeof(expression.args[0].name), types.Array):
            length = self.builder.extract_value(self._field(expression.args[0], "shape"), 0)
            return self.context.cast(self.builder, length, types.intp, kind)
        if function == "array.ravel" and (array := self.typeof(expression.func.name).this).layout == "C":
            return self._flattened(array, self.loadvar(expression.func.name), kind)
        if function is range and kind == types.range_state64_type and len(expression.args) < 3:
            one = self.context.get_constant(types.int64, 1)
            ends = [one.type(0), *(self._cast_var(each, types.int64) for each in expression.args)]
            return cgutils.pack_struct(self.builder, [*ends[-2:], one])
        return None

    def _flattened(self, kind: Any, value: Any, flat_kind: Any) -> Any:
        array = self.context.make_array(kind)(self.context, self.builder, value)
        flat = self.context.make_array(flat_kind)(self.context, self.builder)
        populate_array(
            flat, array.data, [array.nitems], [array.itemsize], array.itemsize, array.meminfo, array.parent
        )
        self.incref(kind, value)
        return flat._getvalue()

    def _origin(self, name: str) -> Any:
        """The one expression that a variable can hold, through any copies, or None."""
        value, *others = self.definitions[name]
        if others or not isinstance(value, ir.Var | ir.Expr):
            return None
        return self._origin(value.name) if isinstance(value, ir.Var) else value

    def _range_arguments(self, name: str) -> int:
        """How many arguments made the range that a variable holds or iterates over. Unknown is 0."""
        value = self._origin(name)
        if value is None or value.op not in ("call", "getiter", "iternext", "pair_first"):
            return 0
        if value.op != "call":
            return self._range_arguments(value.value.name)
        is_range = getattr(self.typeof(value.func.name), "typing_key", None) is range
        is_plain = not value.vararg and self.fndesc.calltypes[value].return_type == types.range_state64_type
        return len(value.args) if is_range and is_plain else 0

    def _counts_from_zero(self, index: Any, axis: int) -> bool:
        value = self._origin(index.name)
        if value is not None and value.op == "build_tuple":
            index = value.items[axis]
        return self._range_arguments(index.name) == 1

    def _direct_getiter(self, kind: Any, expression: Any) -> Any:
        if self._range_arguments(expression.value.name) not in (1, 2):
            return None
        builder = self.builder
        start, stop, one = cgutils.unpack_tuple(builder, self.loadvar(expression.value.name), 3)
        place = cgutils.alloca_once_value(builder, start)
        count = cgutils.alloca_once_value(builder, builder.sub(stop, start))
        return cgutils.pack_struct(builder, [place, stop, one, count])

    def _direct_iternext(self, kind: Any, expression: Any) -> Any:
        if self._range_arguments(expression.value.name) not in (1, 2):
            return None
        builder = self.builder
        place, stop, one, _ = cgutils.unpack_tuple(builder, self.loadvar(expression.value.name), 4)
        value = builder.load(place)
        is_valid = builder.icmp_signed("<", value, stop)
        with builder.if_then(is_valid):  # only in this form does LLVM see that the numbers never fall
            builder.store(builder.add(value, one, flags=["nsw"]), place)
        return cgutils.pack_struct(builder, [value, is_valid])

    def _direct_pair_first(self, kind: Any, expression: Any) -> Any:
        if not isinstance(kind, _SCALAR):
            return None
        return self.builder.extract_value(
            self.loadvar(expression.value.name), int(expression.op == "pair_second")
        )

    _direct_pair_second = _direct_pair_first
