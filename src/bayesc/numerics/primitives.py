"""What a compiled loop may do besides arithmetic: call an address, and borrow memory."""

from functools import cache
from typing import Any

import numpy as np

from bayesc.numerics.arrays import Array
from bayesc.numerics.loop_source import inlined, taught_by


@cache
def _teach_numba() -> None:
    from llvmlite import ir
    from numba import carray, types
    from numba.extending import intrinsic, overload

    calloc = types.ExternalFunction("calloc", types.voidptr(types.int64, types.int64))
    release = types.ExternalFunction("free", types.void(types.uintp))

    @intrinsic
    def call_with(typing: Any, function: Any, addresses: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
            words = [builder.extract_value(values[1], k) for k in range(len(addresses))]
            prototype = ir.FunctionType(ir.DoubleType(), [word.type for word in words])
            return builder.call(builder.inttoptr(values[0], prototype.as_pointer()), words)

        return types.float64(types.int64, types.UniTuple(types.int64, len(addresses))), emit

    def allocate(shape, dtype=np.float64):  # type: ignore[no-untyped-def]
        count = 1
        for length in shape:
            count *= length
        array = carray(calloc(max(count, 1), 8), shape, dtype)
        if not array.ctypes.data:
            raise MemoryError
        return array

    overload(call)(lambda function, *addresses: lambda function, *addresses: call_with(function, addresses))
    returns_array = {"_nrt": True}  # without it, numba lets a function return only an array that it was given
    overload(borrow, returns_array)(lambda shape, dtype=np.float64: allocate)
    overload(give_back)(lambda array: lambda array: release(array.ctypes.data))


@taught_by(_teach_numba)
def call(function: int, *addresses: int | np.int64) -> float:
    """Calls machine code that takes pointers, such as a model's density."""
    raise TypeError("only compiled code can call an address")


@inlined
def address_of(array: Array) -> np.int64:
    return np.int64(array.ctypes.data)


@taught_by(_teach_numba)
def borrow(shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    """An array of zeros. Compiled code must `give_back` each, on every path."""
    return np.zeros(shape, dtype)


@taught_by(_teach_numba)
def give_back(array: Array) -> None:
    """Frees what `borrow` gave."""
