"""Looking up a vector of indices in a table, by shuffling small tables through registers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from wqscale.models.compiled.kernels.lanes import (
    I32,
    LANES,
    Lanes,
    address_of,
    intrinsic,
    load_vector,
    pick,
    repeat,
)

SHUFFLED_TABLE = 256
"""Up to this size, AVX-512 shuffles a table faster than it is gathered from memory."""
BYTE_SHUFFLED_TABLE = 128
"""The same for AVX2."""

_FLOATS, _BYTES = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(8), LANES)


@intrinsic
def take(_: Any, table: Any, start: Any, size: Any, index: Any) -> Any:
    """`table[start + index]` for unsigned indices below `size`, in a float32 table padded by one vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = address_of(context, builder, table, *values[:2])
        size, index = values[2], builder.zext(values[3], ir.VectorType(I32, LANES))
        if not _has(context, "avx512f"):
            return _gather(builder, first, index)
        found = cgutils.alloca_once(builder, _FLOATS)
        with builder.if_else(builder.icmp_signed("<=", size, size.type(SHUFFLED_TABLE))) as (small, large):
            with small:
                builder.store(_shuffle(builder, first, index), found)
                step = size.type(LANES)
                with cgutils.for_range_slice(builder, step, size, step) as (part, _):
                    here = builder.icmp_unsigned(">=", index, repeat(builder, builder.trunc(part, I32)))
                    shuffled = _shuffle(builder, builder.gep(first, [part]), index)
                    builder.store(builder.select(here, shuffled, builder.load(found)), found)
            with large:
                builder.store(_gather(builder, first, index), found)
        return builder.load(found)

    return Lanes(types.float32)(table, types.intp, types.intp, index), generate


@intrinsic
def shuffles_bytes(_: Any, size: Any) -> Any:
    """Whether `take_by_bytes` is the faster on this processor, for a table of this size."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        suits = _has(context, "avx2") and not _has(context, "avx512f")
        return builder.icmp_signed("<=", values[0], values[0].type(BYTE_SHUFFLED_TABLE * suits))

    return types.boolean(types.intp), generate


@intrinsic
def take_by_bytes(_: Any, planes: Any, start: Any, size: Any, index: Any) -> Any:
    """As `take`, where `shuffles_bytes`. Each 16 floats are stored as their first bytes, second bytes..."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not _has(context, "avx2"):
            return _FLOATS(None)  # never reached
        first = address_of(context, builder, planes, *values[:2])
        size, byte = values[2], _BYTES.element
        # Interleaving works within each half of a register. This order of the indices makes up for that.
        index = builder.bitcast(builder.trunc(values[3], _BYTES), ir.VectorType(I32, 8))
        index = builder.bitcast(pick(builder, index, index, [0, 2, 4, 6, 1, 3, 5, 7]), _BYTES)
        within = cgutils.alloca_once_value(builder, index)
        found = [cgutils.alloca_once_value(builder, _BYTES(None)) for _ in range(4)]
        with cgutils.for_range_slice(builder, size.type(0), size, size.type(16)) as (part, _):
            # An index outside this part gains its highest bit, for which the shuffle gives zero.
            index = builder.load(within)
            builder.store(builder.sub(index, repeat(builder, byte(16))), within)
            index = _call(builder, "llvm.uadd.sat.v32i8", _BYTES, index, repeat(builder, byte(0x70)))
            for number, plane in enumerate(found):
                offset = builder.add(builder.mul(part, size.type(4)), size.type(16 * number))
                sixteen = load_vector(builder, builder.gep(first, [offset]), ir.VectorType(byte, 16))
                twice = pick(builder, sixteen, sixteen, [*range(16)] * 2)
                shuffled = _call(builder, "llvm.x86.avx2.pshuf.b", _BYTES, twice, index)
                builder.store(builder.or_(builder.load(plane), shuffled), plane)
        a, b, c, d = map(builder.load, found)
        ab, cd = _interleave(builder, a, b, 8), _interleave(builder, c, d, 8)
        words = [*_interleave(builder, ab[0], cd[0], 16), *_interleave(builder, ab[1], cd[1], 16)]
        low, high = pick(builder, words[0], words[1], range(32)), pick(builder, words[2], words[3], range(32))
        return builder.bitcast(pick(builder, low, high, range(64)), _FLOATS)

    return Lanes(types.float32)(planes, types.intp, types.intp, index), generate


def _has(context: Any, extension: str) -> bool:
    return f"+{extension}" in context.codegen().magic_tuple()[2].split(",")


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _interleave(builder: Any, first: Any, second: Any, bits: int) -> list[Any]:
    """AVX2's unpacking of two registers: the low parts of both their halves, and then the high parts."""
    length = 256 // bits
    first, second = (
        builder.bitcast(each, ir.VectorType(ir.IntType(bits), length)) for each in (first, second)
    )
    lanes = np.arange(2 * length).reshape(2, 2, 2, -1)  # register, half, part, element
    return [pick(builder, first, second, part.ravel().tolist()) for part in lanes.transpose(2, 1, 3, 0)]


def _gather(builder: Any, first: Any, index: Any) -> Any:
    # Plain loads: the gather instruction is slower on most processors.
    found = _FLOATS(None)
    for lane in map(I32, range(LANES)):
        offset = builder.zext(builder.extract_element(index, lane), ir.IntType(64))
        found = builder.insert_element(found, builder.load(builder.gep(first, [offset])), lane)
    return found


def _shuffle(builder: Any, first: Any, index: Any) -> Any:
    """The 32 floats at `first`, looked up by the low five bits of `index` with AVX-512."""
    half = ir.VectorType(ir.FloatType(), 16)
    low, high = (load_vector(builder, builder.gep(first, [I32(offset)]), half) for offset in (0, 16))
    indices = (pick(builder, index, index, lanes) for lanes in (range(16), range(16, 32)))
    a, b = (_call(builder, "llvm.x86.avx512.vpermi2var.ps.512", half, low, i, high) for i in indices)
    return pick(builder, a, b, range(LANES))
