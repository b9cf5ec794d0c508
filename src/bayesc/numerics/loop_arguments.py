"""The code by which a compiled loop reads its arguments from Python objects, and makes one of its result."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_WORD, _INT, _DOUBLE = ir.IntType(64), ir.IntType(32), ir.DoubleType()  # an object is held as its address, in a word
_DATA, _SHAPE, _STRIDES = 0, 2, 3  # words of NumPy's PyArrayObject, after the header of every object
_BIT_GENERATOR = ("state", "fnptr_next_uint64", "fnptr_next_uint32", "fnptr_next_double")  # as in NumPy's bitgen_t


def type_of(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return types.Array(numba.from_dtype(value.dtype), value.ndim, "C" if value.flags.c_contiguous else "A")
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([type_of(one) for one in value], type(value))
    if isinstance(value, np.random.Generator):
        return numba.typeof(value)
    for kinds, kind in (
        (bool | np.bool_, types.boolean),
        (int | np.integer, types.int64),
        (float | np.float32, types.float64),
    ):
        if isinstance(value, kinds):
            return kind
    if value is None:
        return types.none
    raise TypeError(f"a compiled loop cannot take a {type(value).__name__}")


def reader(kind: Any) -> Any:
    """A function for compiled code, from the address of an object to its value."""

    def emit(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
        return _read(context, builder, kind, values[0])

    return intrinsic(lambda typing, address: (kind(types.int64), emit))


@intrinsic
def to_object(typing: Any, kind: Any) -> Any:
    return types.int64(kind), lambda context, builder, signature, values: _object(context, builder, kind, values[0])


def python_function(name: str, count: int) -> Any:
    """One that takes so many addresses. Its result, if it has one, is an address too."""
    return types.ExternalFunction(name, types.int64(*[types.int64] * count))


def _call(builder: Any, name: str, *values: Any, result: Any = _WORD) -> Any:
    prototype = ir.FunctionType(result, [value.type for value in values], var_arg=name == "Py_BuildValue")
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), values)


def _word(builder: Any, address: Any, position: int) -> Any:
    return builder.load(builder.inttoptr(builder.add(address, _WORD(8 * position)), _WORD.as_pointer()))


def _read(context: Any, builder: Any, kind: Any, address: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        items = [_call(builder, "PyTuple_GetItem", address, _WORD(k)) for k in range(len(kind))]
        values = [_read(context, builder, *pair) for pair in zip(kind, items, strict=True)]
        return context.make_tuple(builder, kind, values)
    if isinstance(kind, types.Array):
        return _read_array(context, builder, kind, builder.add(address, _WORD(object.__basicsize__)))
    if kind == types.float64:
        return _call(builder, "PyFloat_AsDouble", address, result=_DOUBLE)
    if kind == types.int64:
        return _call(builder, "PyLong_AsLongLong", address)
    if kind == types.boolean:
        return builder.trunc(_call(builder, "PyObject_IsTrue", address, result=_INT), ir.IntType(1))
    return context.get_dummy_value() if kind == types.none else _read_generator(context, builder, kind, address)


def _read_array(context: Any, builder: Any, kind: Any, fields: Any) -> Any:
    shape, strides = (
        [_word(builder, _word(builder, fields, field), axis) for axis in range(kind.ndim)]
        for field in (_SHAPE, _STRIDES)
    )
    element = context.get_data_type(kind.dtype)
    itemsize, count = _WORD(context.get_abi_sizeof(element)), _WORD(1)
    for axis in reversed(range(kind.ndim)):
        if kind.layout == "C":  # NumPy gives an axis of one element any stride
            strides[axis] = builder.mul(itemsize, count)
        count = builder.mul(count, shape[axis])
    return _structure(
        context, builder, kind, data=builder.inttoptr(_word(builder, fields, _DATA), element.as_pointer()),
        nitems=count, itemsize=itemsize,
        shape=cgutils.pack_array(builder, shape, _WORD), strides=cgutils.pack_array(builder, strides, _WORD),
    )  # fmt: skip


def _read_generator(context: Any, builder: Any, kind: Any, address: Any) -> Any:
    for name in ("bit_generator", "capsule"):
        address = _call(builder, "PyObject_GetAttrString", address, context.insert_const_string(builder.module, name))
        _call(builder, "Py_DecRef", address)  # its owner keeps it alive
    state = _call(builder, "PyCapsule_GetPointer", address, context.insert_const_string(builder.module, "BitGenerator"))
    fields = {name: _word(builder, state, k) for k, name in enumerate(_BIT_GENERATOR)}
    bits = _structure(context, builder, numba.typeof(np.random.PCG64(0)), **fields)
    return _structure(context, builder, kind, bit_generator=bits)


def _structure(context: Any, builder: Any, kind: Any, **fields: Any) -> Any:
    """Its other fields are null, so nothing counts references to it."""
    model = context.data_model_manager[kind]
    value = model.get_value_type()(None)
    for name, field in fields.items():
        value = model.set(builder, value, field, name)
    return value


def _object(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == types.none:
        return _call(builder, "Py_BuildValue", context.insert_const_string(builder.module, ""))
    for family, widest, name in (
        (types.Boolean, types.int64, "PyBool_FromLong"),
        (types.Integer, types.int64, "PyLong_FromLongLong"),
        (types.Float, types.float64, "PyFloat_FromDouble"),
    ):
        if isinstance(kind, family):
            return _call(builder, name, context.cast(builder, value, kind, widest))
    raise TypeError(f"a compiled loop cannot return {kind}")
