"""Machine operations for kernels that Numba does not find by itself. None checks its bounds."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 8  # words in a cache line


def _row_operation(name: str, kind: Any, words: int) -> Callable[[Any, Any, Any, Any], None]:
    """f(target, i, source, j) combines row j of `source` into row i of `target`, as one vector."""

    def operation(_: Any, target: Any, i: Any, source: Any, j: Any) -> Any:
        return types.void(target, types.int64, source, types.int64), build

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def address(at: int) -> Any:
            data = context.make_array(signature.args[at])(context, builder, args[at]).data
            rows = builder.bitcast(data, ir.VectorType(kind, words).as_pointer())
            return builder.gep(rows, [args[at + 1]])

        ours, theirs = (builder.load(address(at), align=8) for at in (0, 2))
        builder.store(getattr(builder, name)(ours, theirs), address(0), align=8)

    compiled: Callable[[Any, Any, Any, Any], None] = intrinsic(operation)
    return compiled


add_row = _row_operation("add", ir.IntType(64), LANES)
xor_block = _row_operation("xor", ir.IntType(64), 2)
add_pair = _row_operation("fadd", ir.DoubleType(), 2)


@intrinsic  # type: ignore[untyped-decorator]
def popcount(_: Any, word: Any) -> Any:
    return word(word), lambda _context, builder, _signature, args: builder.ctpop(args[0])
