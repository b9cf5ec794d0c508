"""How numba compiles the loops that are the same for every model."""

from collections.abc import Callable
from functools import cache
from typing import Any

# Sums may be reordered, so that they vectorise, while inf and nan keep their meaning.
ARITHMETIC = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
_kept: list[Any] = []  # machine code lives only as long as its function


def compiled_once(decorator: Callable[..., Any], signature: Any, function: Any, **options: Any) -> Any:
    """Compiled now, or loaded from an earlier run."""
    try:
        return decorator(signature, cache=True, **ARITHMETIC, **options)(function)
    except RuntimeError:  # numba has nowhere to write
        return decorator(signature, **ARITHMETIC, **options)(function)


@cache
def kernel_address(function: Any, arrays: int) -> int:
    """Of a function that takes pointers to so many arrays of doubles, and then one to their sizes."""
    from numba import cfunc, types

    signature = types.void(*[types.CPointer(types.float64)] * arrays, types.CPointer(types.int64))
    _kept.append(compiled_once(cfunc, signature, function))
    return _kept[-1].address
