"""A cache line of words as one value in a kernel, so that it can stay in a register.

Arrays are contiguous, with LANES words in a row. Nothing checks its bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from coterie.crypto.vectors import LANES, address

_VECTOR = ir.VectorType(ir.IntType(64), LANES)


class _Line(types.Type):  # type: ignore[misc]
    pass


_LINE = _Line("line")
register_model(_Line)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _row(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return address(context, builder, signature.args[0], args[0], _VECTOR, args[1])


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, row: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_row(context, builder, signature, args), align=8)

    return _LINE(array, types.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, row: Any, line: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _row(context, builder, signature, args), align=8)

    return types.void(array, types.int64, _LINE), build


@intrinsic  # type: ignore[untyped-decorator]
def add(_: Any, array: Any, row: Any, line: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place = _row(context, builder, signature, args)
        builder.store(builder.add(builder.load(place, align=8), args[2]), place, align=8)

    return types.void(array, types.int64, _LINE), build


@intrinsic  # type: ignore[untyped-decorator]
def plus(_: Any, left: Any, right: Any) -> Any:
    return _LINE(_LINE, _LINE), lambda _context, builder, _signature, args: builder.add(*args)
