"""What a compiled loop is made of: its code, and the functions and constants that the code names."""

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

ENTRY = "bayesc_entry"
# What the entry of a loop calls, all from Python's stable ABI.
PYTHON_FUNCTIONS = (
    "PyBool_FromLong", "PyCapsule_GetPointer", "PyEval_RestoreThread", "PyEval_SaveThread", "PyFloat_AsDouble",
    "PyFloat_FromDouble", "PyLong_AsLongLong", "PyLong_FromLongLong", "PyObject_GetAttrString", "PyObject_IsTrue",
    "PyTuple_GetItem", "Py_BuildValue", "Py_DecRef", "Py_IncRef",
)  # fmt: skip


def inlined(function: F) -> F:
    """Marks a function whose code is copied into each compiled caller."""
    vars(function)["inlined"] = True
    return function


def taught_by(teach: Callable[[], None]) -> Callable[[F], F]:
    """Marks a function whose body is not compiled, since `teach`, in the same file, tells numba what it does."""

    def mark(function: F) -> F:
        vars(function)["teach"] = teach
        return function

    return mark


def named_by(function: Any) -> dict[str, Any]:
    """The globals and enclosed variables that a function may read. A loop among them stands for its function."""
    found = {name: function.__globals__[name] for name in _names(function.__code__) if name in function.__globals__}
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    found |= {name: cell.cell_contents for name, cell in cells}
    return {name: inspect.getattr_static(value, "loop_function", value) for name, value in found.items()}


def fingerprint(function: Any) -> Iterator[Any]:
    """Plain values that change whenever the function's machine code would."""
    functions = [function]
    for one in functions:  # the list grows
        if hasattr(one, "teach"):
            yield one.__name__, Path(one.__code__.co_filename).read_bytes()
            continue
        yield _code(one.__code__), one.__defaults__, hasattr(one, "inlined")
        for name, value in named_by(one).items():
            if isinstance(value, FunctionType):
                functions += [value] * (value not in functions)
                yield name, functions.index(value)
            elif isinstance(value, ModuleType):
                yield name, value.__name__, [_constant(vars(value).get(key)) for key in _names(one.__code__)]
            else:
                yield name, _constant(value)


def _names(code: CodeType) -> list[str]:
    return [*code.co_names, *(name for one in code.co_consts if isinstance(one, CodeType) for name in _names(one))]


def _code(code: CodeType) -> tuple[Any, ...]:
    constants = [_code(one) if isinstance(one, CodeType) else one for one in code.co_consts]
    return code.co_code, code.co_argcount, code.co_names, code.co_freevars, constants


def _constant(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, tuple):
        return getattr(value, "_fields", ()), [_constant(one) for one in value]
    if isinstance(value, int | float | str | np.generic):
        return value
    return getattr(value, "__name__", None), getattr(value, "_fields", ())
