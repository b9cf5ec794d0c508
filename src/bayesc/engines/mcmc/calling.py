"""What the loops that numba compiles have in common: how they call a model's density, and when they give up a move."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

DIVERGENT = 1000.0  # an error of energy


@intrinsic
def call_density(context: Any, function: Any, inputs: Any, outputs: Any, workspace: Any) -> Any:
    """The log density, given the addresses of the function, a point, its gradient and a workspace."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        prototype = ir.FunctionType(ir.DoubleType(), [ir.IntType(64)] * 3)
        return builder.call(builder.inttoptr(args[0], prototype.as_pointer()), args[1:])

    return types.float64(types.int64, types.int64, types.int64, types.int64), emit
