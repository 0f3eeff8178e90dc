"""Array types, and the one way kernels are compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Bytes: TypeAlias = NDArray[np.uint8]
Words: TypeAlias = NDArray[np.uint64]  # wrap on overflow, as shares must
Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use and cache on disk. Kernels free the GIL for the links' threads."""
    compiled = partial(numba.njit, nogil=True, error_model="numpy")
    try:
        return cast(F, compiled(cache=True)(function))
    except RuntimeError:
        # Neither the install nor the user's cache is writable. A cache is code, so a folder that
        # others can write to, such as the temporary one, is no place for it.
        return cast(F, compiled(cache=False)(function))


@kernel
def warm_up() -> None:
    """Numba's first call takes half a second. Parties that make it early do not wait in turn."""


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def spans(count: int, size: int) -> list[slice]:
    """range(count) in consecutive slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
