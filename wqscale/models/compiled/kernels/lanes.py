"""Vectors of numbers, 32 unless said otherwise, as Numba values, which LLVM maps onto the processor's SIMD.

Numba vectorises only simple loops, and never keeps a vector in registers from one loop to the next.
These take the usual operators, with a scalar on the right standing for itself in every lane. Positions
count elements from the start of a C-contiguous array, whatever its shape.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 32
MANY_LANES = 128
"""For bytes, of which 32 would not fill one register."""

I32 = ir.IntType(32)
intrinsic: Any = extending.intrinsic  # untyped, as callers leave out the first argument


class Lanes(types.Type):
    def __init__(self, element: Any, length: int = LANES) -> None:
        self.element, self.length = element, length
        super().__init__(f"Lanes({element}, {length})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.element).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.length))


def pick(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes)))


def repeat(builder: Any, scalar: Any, length: int = LANES) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, length)(None), scalar, I32(0))
    return pick(builder, first, first, [0] * length)


def _vector(context: Any, builder: Any, value: Any, given: Any, wanted: Lanes) -> Any:
    if given == wanted:
        return value
    return repeat(builder, context.cast(builder, value, given, wanted.element), wanted.length)


def address_of(context: Any, builder: Any, kind: Any, array: Any, position: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [position])


def load_vector(builder: Any, address: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=1)


def _define(symbol: Callable[..., Any], on_floats: str, on_unsigned: str) -> None:
    """Give vectors an operator, as the name of an LLVM instruction or the sign of a comparison."""
    compares = not on_unsigned.rstrip("_").isalpha()

    @type_callable(symbol)
    def result_type(_: Any) -> Any:
        def typer(left: Any, right: Any) -> Lanes | None:
            if isinstance(left, Lanes) and (right == left or isinstance(right, types.Number)):
                return Lanes(types.boolean, left.length) if compares else left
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
    return Lanes(scalar)(scalar), lambda context, builder, signature, values: repeat(builder, values[0])


def _loader(length: int) -> Any:
    def load(_: Any, array: Any, position: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            address = address_of(context, builder, array, *values)
            return load_vector(builder, address, context.get_value_type(signature.return_type))

        return Lanes(array.dtype, length)(array, types.intp), generate

    return intrinsic(load)


load, load_many = _loader(LANES), _loader(MANY_LANES)


@intrinsic
def store(_: Any, array: Any, position: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = address_of(context, builder, array, *values[:2])
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, Lanes(array.dtype, vector.length)), generate


@intrinsic
def where(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """As in NumPy. `condition` is a comparison of vectors, or a uint32 with a bit for each lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mask = builder.bitcast(values[0], ir.VectorType(ir.IntType(1), otherwise.length))
        return builder.select(mask, _vector(context, builder, values[1], chosen, otherwise), values[2])

    return otherwise(condition, chosen, otherwise), generate


@intrinsic
def anywhere(_: Any, condition: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.icmp_unsigned("!=", builder.bitcast(values[0], I32), I32(0))

    return types.boolean(condition), generate


@intrinsic
def exp2(_: Any, power: Any) -> Any:
    """2 ** power: to 2e-7 in float32 and 1e-13 in float64, and kept within 2 ** -60 to 2 ** 60."""
    width = power.element.bitwidth
    mantissa, degree = (23, 6) if width == 32 else (52, 11)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def constant(number: float) -> Any:
            return repeat(builder, values[0].type.element(number))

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
        exponent = builder.shl(builder.bitcast(rounded, bits), repeat(builder, bits.element(mantissa)))
        return builder.bitcast(builder.add(builder.bitcast(result, bits), exponent), x.type)

    return power(power), generate
