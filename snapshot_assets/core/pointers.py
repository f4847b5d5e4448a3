"""Raw memory for the kernels. Indexing an array costs Numba a test for negative numbers at every byte."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

Array = np.ndarray[Any, Any]
Pointer = Any

F = TypeVar("F", bound=Callable[..., Any])

SLACK = 16
"""`copy` reads and writes up to this many bytes past the end."""


def kernel(function: F) -> F:
    """Compiled once and kept on disk, or once in each process where no folder can be written."""
    compiled = njit(function, nogil=True, no_cfunc_wrapper=True)
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(F, compiled)


def step(function: F) -> F:
    """A part of a kernel. Python never calls it, and it allocates nothing, so it counts no references."""
    return cast(
        F, njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, _nrt=False)
    )


@intrinsic  # type: ignore[untyped-decorator]
def pointer(_: Any, place: Any, kind: Any) -> Any:
    """An address as a pointer to numbers of that kind."""
    result = types.CPointer(kind.instance_type)
    return result(place, kind), lambda context, code, _, given: code.inttoptr(
        given[0], context.get_value_type(result)
    )


@intrinsic  # type: ignore[untyped-decorator]
def place_of(_: Any, start: Any, item: Any) -> Any:
    """The address of an item that a pointer leads to."""
    return types.int64(start, item), lambda context, code, _, given: code.ptrtoint(
        code.gep(given[0], [given[1]]), context.get_value_type(types.int64)
    )


@intrinsic  # type: ignore[untyped-decorator]
def trailing_zeros(_: Any, number: Any) -> Any:
    return number(number), lambda context, code, _, given: code.cttz(
        given[0], context.get_constant(types.boolean, True)
    )


@step
def address(array: Array) -> Any:
    return np.int64(array.ctypes.data)


@step
def copy(target: int, source: int, size: int) -> None:
    """Short texts, 16 bytes at a time."""
    for done in range(0, size, SLACK):
        given, taken = pointer(source + done, np.int64), pointer(target + done, np.int64)
        taken[0], taken[1] = given[0], given[1]
