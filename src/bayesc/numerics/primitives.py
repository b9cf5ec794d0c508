"""What a compiled loop may do besides arithmetic: call an address, see memory as an array, and borrow memory."""

from functools import cache
from typing import Any

import numpy as np

from bayesc.numerics.arrays import Array
from bayesc.numerics.loop_source import taught_by


@cache
def _teach_numba() -> None:
    from llvmlite import ir
    from numba import carray, types
    from numba.extending import intrinsic, overload

    calloc = types.ExternalFunction("calloc", types.voidptr(types.int64, types.int64))
    release = types.ExternalFunction("free", types.void(types.voidptr))

    @intrinsic
    def call_with(typing: Any, function: Any, addresses: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
            words = [builder.extract_value(values[1], k) for k in range(len(addresses))]
            prototype = ir.FunctionType(ir.DoubleType(), [word.type for word in words])
            return builder.call(builder.inttoptr(values[0], prototype.as_pointer()), words)

        return types.float64(types.int64, types.UniTuple(types.int64, len(addresses))), emit

    @intrinsic
    def data(typing: Any, array: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
            return builder.bitcast(
                context.make_array(array)(context, builder, values[0]).data, ir.IntType(8).as_pointer()
            )

        return types.voidptr(array), emit

    @intrinsic
    def to_integer(typing: Any, pointer: Any) -> Any:
        return types.int64(pointer), lambda context, builder, _, values: builder.ptrtoint(values[0], ir.IntType(64))

    def allocate(shape, dtype=np.float64):  # type: ignore[no-untyped-def]
        count = 1
        for length in shape:
            count *= length
        memory = calloc(max(count, 1), 8)
        if not to_integer(memory):
            raise MemoryError
        return carray(memory, shape, dtype)

    overload(call)(lambda function, *addresses: lambda function, *addresses: call_with(function, addresses))
    overload(address_of)(lambda array: lambda array: to_integer(data(array)))
    returns_array = {"_nrt": True}  # without it, numba lets a function return only an array that it was given
    overload(view, returns_array)(lambda pointer, shape: lambda pointer, shape: carray(pointer, shape))
    overload(borrow, returns_array)(lambda shape, dtype=np.float64: allocate)
    overload(give_back)(lambda array: lambda array: release(data(array)))


@taught_by(_teach_numba)
def call(function: int, *addresses: int) -> float:
    """Calls machine code that takes pointers, such as a model's density."""
    raise TypeError("only compiled code can call an address")


@taught_by(_teach_numba)
def address_of(array: Array) -> int:
    return array.ctypes.data


@taught_by(_teach_numba)
def view(pointer: Any, shape: tuple[int, ...]) -> Array:
    """The array that starts at one of a kernel's pointers."""
    return pointer[: np.prod(shape)].reshape(shape)


@taught_by(_teach_numba)
def borrow(shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    """An array of zeros. Compiled code must `give_back` each, on every path."""
    return np.zeros(shape, dtype)


@taught_by(_teach_numba)
def give_back(array: Array) -> None:
    """Frees what `borrow` gave."""
