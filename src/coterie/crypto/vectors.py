"""Machine operations for kernels that Numba does not find by itself. None checks its bounds."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from coterie.arrays import Ints

LANES = 8  # words in a cache line

RowOperation = Callable[[Any, Any, Any, Any], None]


def aligned_zeros(*shape: int) -> Ints:
    """Starts at a cache line."""
    spare = np.zeros(math.prod(shape) + LANES, np.int64)
    skip = -spare.ctypes.data // 8 % LANES
    return spare[skip : skip + len(spare) - LANES].reshape(shape)


def address(context: Any, builder: Any, kind: Any, array: Any, row: Any, index: Any) -> Any:
    """Of an array's row `index`, where a row has the machine type `row`."""
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, row.as_pointer()), [index])


@intrinsic  # type: ignore[untyped-decorator]
def add_pair(_: Any, target: Any, i: Any, source: Any, j: Any) -> Any:
    """Add pair j of the floats in `source` to pair i of `target`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pair = ir.VectorType(ir.DoubleType(), 2)
        places = [
            address(context, builder, signature.args[at], args[at], pair, args[at + 1])
            for at in (0, 2)
        ]
        ours, theirs = (builder.load(place, align=8) for place in places)
        builder.store(builder.fadd(ours, theirs), places[0], align=8)

    return types.void(target, types.int64, source, types.int64), build


def xor_of_rows(count: int, kept: Sequence[int]) -> RowOperation:
    """f(target, i, source, positions) XORs into row i of `target` the `count` rows of `source`
    that row i of the uint16 `positions` names. Rows have a word for each in `kept`, the mask that
    the target's goes through first."""
    vector = ir.VectorType(ir.IntType(64), len(kept))

    def operation(_: Any, target: Any, i: Any, source: Any, positions: Any) -> Any:
        return types.void(target, types.int64, source, positions), build

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def of(at: int, row: Any, index: Any) -> Any:
            return address(context, builder, signature.args[at], args[at], row, index)

        target, index = of(0, vector, args[1]), args[1].type
        total = builder.and_(builder.load(target, align=8), vector(list(kept)))
        first = builder.mul(args[1], index(count))
        for j in range(count):
            position = builder.load(of(3, ir.IntType(16), builder.add(first, index(j))))
            line = of(2, vector, builder.zext(position, index))
            total = builder.xor(total, builder.load(line, align=8))
        builder.store(total, target, align=8)

    compiled: RowOperation = intrinsic(operation)
    return compiled


@intrinsic  # type: ignore[untyped-decorator]
def popcount(_: Any, word: Any) -> Any:
    return word(word), lambda _context, builder, _signature, args: builder.ctpop(args[0])
