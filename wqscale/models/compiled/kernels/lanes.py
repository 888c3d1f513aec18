"""Vectors of 32 numbers as Numba values, which LLVM maps onto whatever SIMD the processor has.

Numba vectorises only simple loops, and never keeps a vector in registers from one loop to the next.
These take the usual operators, with a scalar on the right standing for 32 copies of itself. Positions
count elements from the start of a C-contiguous array, whatever its shape.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 32
SHUFFLED_TABLE = 256
"""Up to this size, shuffling a table through registers beats gathering from memory."""

_I32 = ir.IntType(32)
intrinsic: Any = extending.intrinsic  # untyped, as callers leave out the first argument


class Lanes(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Lanes({element})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.element).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


def _pick(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(lanes)), list(lanes)))


def _repeat(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, _I32(0))
    return _pick(builder, first, first, [0] * LANES)


def _vector(context: Any, builder: Any, value: Any, given: Any, wanted: Lanes) -> Any:
    return value if given == wanted else _repeat(builder, context.cast(builder, value, given, wanted.element))


def _address(context: Any, builder: Any, kind: Any, array: Any, position: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [position])


def _load(builder: Any, address: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=1)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _define(symbol: Callable[..., Any], on_floats: str, on_unsigned: str) -> None:
    """Give vectors an operator, as the name of an LLVM instruction or the sign of a comparison."""
    compares = not on_unsigned.rstrip("_").isalpha()

    @type_callable(symbol)
    def result_type(_: Any) -> Any:
        def typer(left: Any, right: Any) -> Lanes | None:
            if isinstance(left, Lanes) and (right == left or isinstance(right, types.Number)):
                return Lanes(types.boolean) if compares else left
            return None

        return typer

    @lower_builtin(symbol, Lanes, Lanes)
    @lower_builtin(symbol, Lanes, types.Number)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes, given = signature.args
        operands = values[0], _vector(context, builder, values[1], given, lanes)
        floats = isinstance(lanes.element, types.Float)
        if compares:
            return (builder.fcmp_ordered if floats else builder.icmp_unsigned)(on_unsigned, *operands)
        if floats:
            return getattr(builder, on_floats)(*operands, flags=["contract"])
        return getattr(builder, on_unsigned)(*operands)


_define(operator.add, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.mul, "fmul", "mul")
_define(operator.truediv, "fdiv", "udiv")
_define(operator.and_, "", "and_")
_define(operator.or_, "", "or_")
_define(operator.xor, "", "xor")
_define(operator.lt, "<", "<")
_define(operator.gt, ">", ">")


@intrinsic
def spread(_: Any, scalar: Any) -> Any:
    """`scalar` in every lane."""
    return Lanes(scalar)(scalar), lambda context, builder, signature, values: _repeat(builder, values[0])


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, array, *values)
        return _load(builder, address, context.get_value_type(signature.return_type))

    return Lanes(array.dtype)(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, position: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, array, *values[:2])
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, Lanes(array.dtype)), generate


@intrinsic
def where(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """As in NumPy. `condition` is a comparison of vectors, or a uint32 with a bit for each lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mask = builder.bitcast(values[0], ir.VectorType(ir.IntType(1), LANES))
        return builder.select(mask, _vector(context, builder, values[1], chosen, otherwise), values[2])

    return otherwise(condition, chosen, otherwise), generate


@intrinsic
def anywhere(_: Any, condition: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.icmp_unsigned("!=", builder.bitcast(values[0], _I32), _I32(0))

    return types.boolean(condition), generate


@intrinsic
def take(_: Any, table: Any, start: Any, size: Any, index: Any) -> Any:
    """`table[start + index]` for uint32 indices below `size`, in a float32 table padded by one vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = _address(context, builder, table, *values[:2])
        size, index = values[2:]
        if "+avx512f" not in context.codegen().magic_tuple()[2]:
            return _gather(builder, first, index)
        floats = ir.VectorType(ir.FloatType(), LANES)
        found = cgutils.alloca_once(builder, floats)
        with builder.if_else(builder.icmp_signed("<=", size, size.type(SHUFFLED_TABLE))) as (small, large):
            with small:
                builder.store(_shuffle(builder, first, index), found)
                step = size.type(LANES)
                with cgutils.for_range_slice(builder, step, size, step) as (part, _):
                    here = builder.icmp_unsigned(">=", index, _repeat(builder, builder.trunc(part, _I32)))
                    shuffled = _shuffle(builder, builder.gep(first, [part]), index)
                    builder.store(builder.select(here, shuffled, builder.load(found)), found)
            with large:
                builder.store(_gather(builder, first, index), found)
        return builder.load(found)

    return Lanes(types.float32)(table, types.intp, types.intp, Lanes(types.uint32)), generate


def _gather(builder: Any, first: Any, index: Any) -> Any:
    # Plain loads through memory: the gather instruction is slower on most processors.
    indices = cgutils.alloca_once(builder, index.type)
    builder.store(index, indices)
    indices = builder.bitcast(indices, _I32.as_pointer())
    found = ir.VectorType(ir.FloatType(), LANES)(None)
    for lane in map(_I32, range(LANES)):
        offset = builder.zext(builder.load(builder.gep(indices, [lane])), ir.IntType(64))
        found = builder.insert_element(found, builder.load(builder.gep(first, [offset])), lane)
    return found


def _shuffle(builder: Any, first: Any, index: Any) -> Any:
    """The 32 floats at `first`, looked up by the low five bits of `index` with AVX-512."""
    half = ir.VectorType(ir.FloatType(), 16)
    low, high = (_load(builder, builder.gep(first, [_I32(offset)]), half) for offset in (0, 16))
    indices = (_pick(builder, index, index, lanes) for lanes in (range(16), range(16, 32)))
    a, b = (_call(builder, "llvm.x86.avx512.vpermi2var.ps.512", half, low, i, high) for i in indices)
    return _pick(builder, a, b, range(LANES))


@intrinsic
def exp2(_: Any, power: Any) -> Any:
    """2 ** power: to 2e-7 in float32 and 1e-13 in float64, and kept within 2 ** -60 to 2 ** 60."""
    width = power.element.bitwidth
    mantissa, degree = (23, 6) if width == 32 else (52, 11)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def constant(number: float) -> Any:
            return _repeat(builder, values[0].type.element(number))

        x = values[0]
        for sign, limit in ((">", constant(-60)), ("<", constant(60))):
            x = builder.select(builder.fcmp_ordered(sign, x, limit), x, limit)
        # Adding this leaves the nearest integer in the lowest bits, from where it shifts into the exponent.
        rounder = constant(1.5 * 2**mantissa)
        rounded = builder.fadd(x, rounder)
        fraction = builder.fsub(x, builder.fsub(rounded, rounder))
        series = [constant(math.log(2) ** k / math.factorial(k)) for k in range(degree + 1)]
        result = series.pop()
        for term in reversed(series):
            result = builder.fadd(
                builder.fmul(result, fraction, flags=["contract"]), term, flags=["contract"]
            )
        bits = ir.VectorType(ir.IntType(width), LANES)
        exponent = builder.shl(builder.bitcast(rounded, bits), _repeat(builder, bits.element(mantissa)))
        return builder.bitcast(builder.add(builder.bitcast(result, bits), exponent), x.type)

    return power(power), generate
