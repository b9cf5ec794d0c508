"""An operation's kernel, as a function that machine code can call."""

from functools import cache
from typing import Any

from bayesc.numerics.jit import ARITHMETIC, compiled_once

__all__ = ["ARITHMETIC", "compiled_once", "kernel_address"]

_kept: list[Any] = []  # machine code lives only as long as its function


@cache
def kernel_address(function: Any, arrays: int) -> int:
    """Of a function that takes pointers to so many arrays of doubles, and then one to their sizes."""
    from numba import cfunc, types

    signature = types.void(*[types.CPointer(types.float64)] * arrays, types.CPointer(types.int64))
    _kept.append(compiled_once(cfunc, signature, function))
    return _kept[-1].address
