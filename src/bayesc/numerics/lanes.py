"""Rows of `LANES` doubles, or of `FEW`, which compiled loops keep in the processor's vector registers.

numba does not vectorise a short loop within a long function, so `_teach_numba` gives it such a row as a type, with the
four operators and the functions below.
"""

import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from bayesc.numerics.arrays import Array
from bayesc.numerics.loop_source import taught_by

LANES, FEW = 16, 4
_INSTRUCTIONS = ("fadd", "fsub", "fmul", "fdiv")


@cache
def _teach_numba() -> None:
    _teach_row(LANES, load, store)
    _teach_row(FEW, load_few, store_few)


def _teach_row(width: int, load: Callable[..., Any], store: Callable[..., Any]) -> None:
    from llvmlite import ir
    from numba import extending, types
    from numba.core.cgutils import get_or_insert_function

    vector, integer = ir.VectorType(ir.DoubleType(), width), ir.IntType(32)

    class Row(types.Type):
        pass

    row = Row(f"{width} lanes")
    extending.register_model(Row)(lambda manager, kind: extending.models.PrimitiveModel(manager, kind, vector))

    def spread(builder: Any, value: Any) -> Any:
        if value.type != ir.DoubleType():
            return value
        first = builder.insert_element(vector(None), value, integer(0))
        return builder.shuffle_vector(first, first, ir.VectorType(integer, width)(None))

    def define(function: Callable[..., Any], result: Any, code: Callable[..., Any], *forms: tuple[Any, ...]) -> None:
        def lowered(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
            if isinstance(signature.args[0], types.Array):
                data = context.make_array(signature.args[0])(context, builder, values[0]).data
                position = context.cast(builder, values[1], signature.args[1], types.intp)
                rows = data if signature.args[0].ndim == 1 else builder.bitcast(data, vector.as_pointer())
                values = [builder.gep(rows, [position]), *values[2:]]
            found = code(builder, *(spread(builder, value) for value in values))
            return context.get_dummy_value() if result is types.none else found

        def typed(a: Any, b: Any = None, c: Any = None) -> Any:
            return result if function in (load, store, few) or row in (a, b) else None

        extending.type_callable(function)(lambda context: typed)
        for form in forms:
            extending.lower_builtin(function, *form)(lowered)

    def nonzero(builder: Any, value: Any) -> Any:
        return builder.fcmp_unordered("!=", value, vector(None))

    def has_any(builder: Any, value: Any) -> Any:
        bits = builder.bitcast(nonzero(builder, value), ir.IntType(width))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    def intrinsic(name: str, builder: Any, value: Any) -> Any:
        prototype = ir.FunctionType(vector, [vector])
        return builder.call(get_or_insert_function(builder.module, prototype, f"llvm.{name}.v{width}f64"), [value])

    pairs, place = [(Row, Row), (Row, types.Float), (types.Float, Row)], (types.Array, types.Integer)
    for function, name in zip((operator.add, operator.sub, operator.mul, operator.truediv), _INSTRUCTIONS, strict=True):
        define(function, row, lambda builder, a, b, name=name: getattr(builder, name)(a, b, flags=["contract"]), *pairs)
    define(below, row, lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<", a, b), vector), *pairs)
    define(any_lane, types.boolean, has_any, (Row,))
    define(where, row, lambda builder, a, b, c: builder.select(nonzero(builder, a), b, c), (Row, types.Any, types.Any))
    for unary in (sqrt, log):
        define(unary, row, partial(intrinsic, unary.__name__), (Row,))
    if width == FEW:
        define(few, row, lambda builder, value: value, (types.Float,))
    define(load, row, lambda builder, address: spread(builder, builder.load(address, align=8)), place)
    define(store, types.none, lambda builder, address, value: builder.store(value, address, 8), (*place, types.Any))


@taught_by(_teach_numba)
def load(rows: Array, position: int | np.integer) -> Array:
    return rows[position].copy()


@taught_by(_teach_numba)
def store(rows: Array, position: int | np.integer, row: Array | float) -> None:
    rows[position] = row


@taught_by(_teach_numba)
def load_few(rows: Array, position: int | np.integer) -> Array:
    """An element of a vector fills all the lanes."""
    return rows[position] * np.ones(FEW)


@taught_by(_teach_numba)
def store_few(rows: Array, position: int | np.integer, row: Array | float) -> None:
    rows[position] = row


@taught_by(_teach_numba)
def few(value: float) -> Array:
    return np.full(FEW, value)


@taught_by(_teach_numba)
def where(condition: Array, chosen: Array | float, otherwise: Array | float) -> Array:
    return np.where(condition, chosen, otherwise)


@taught_by(_teach_numba)
def sqrt(row: Array) -> Array:
    return np.sqrt(row)


@taught_by(_teach_numba)
def log(row: Array) -> Array:
    return np.log(row)


@taught_by(_teach_numba)
def below(one: Array | float, other: Array | float) -> Array:
    """1 in each lane where it holds, and else 0."""
    return 1.0 * (one < other)  # type: ignore[return-value]


@taught_by(_teach_numba)
def any_lane(row: Array) -> bool:
    return bool(row.any())
