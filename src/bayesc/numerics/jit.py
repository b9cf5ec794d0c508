"""Compiled loops that are the same for every model. numba compiles each once; later runs only load its machine code.

A loop is a plain function under `@loop`, and the plain functions that it calls are compiled with it. It takes arrays,
numbers, random generators and tuples of these, named or not, and returns a number or nothing. It
runs without the GIL. Each new combination of types, ranks and layouts is compiled afresh.

numba's runtime is not there, so a loop cannot make an array with NumPy, or assign to a slice. It may take views, and
`primitives` has what else it may use.
"""

import ctypes
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, update_wrapper
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from bayesc.numerics import loop_source

_ENTRY = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)

while_compiling: Callable[[], AbstractContextManager[Any]] = nullcontext  # the command line shows a line here
_lock = threading.RLock()


class Loop:
    """With `reorder`, sums may be reordered so that they vectorise. inf and nan always keep their meaning."""

    def __init__(self, function: Callable[..., Any], reorder: bool) -> None:
        update_wrapper(self, function)
        self.loop_function, self._reorder = function, reorder
        self._entries: dict[tuple[Any, ...], Any] = {}

    def __call__(self, *arguments: Any) -> Any:
        kinds = _kinds(arguments)
        result = (self._entries.get(kinds) or self._entry(kinds, arguments))(arguments)
        if result is arguments:
            raise RuntimeError(f"the compiled loop {self.loop_function.__name__} raised an exception")
        return result

    def _entry(self, kinds: tuple[Any, ...], arguments: tuple[Any, ...]) -> Any:
        with _lock:
            if kinds not in self._entries:
                self._entries[kinds] = _ENTRY(_address(self.loop_function, self._reorder, kinds, arguments))
        return self._entries[kinds]


@cache
def loop(function: Callable[..., Any], reorder: bool = True) -> Loop:
    return Loop(function, reorder)


def _kinds(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """What machine code takes on trust about its arguments."""
    kinds: list[Any] = []
    for value in values:
        kind = type(value)
        if kind is np.ndarray:
            kinds += value.dtype, value.ndim, value.flags.c_contiguous
        elif kind in _NUMBERS:
            kinds.append(_NUMBERS[kind])
        elif isinstance(value, tuple):
            kinds.append((getattr(kind, "_fields", ()), _kinds(value)))
        elif isinstance(value, np.ndarray):
            kinds += _kinds((np.asarray(value),))
        else:
            kinds.append(kind.__name__)
    return tuple(kinds)


_NUMBERS = {
    np.dtype(code).type: name
    for name, codes in (("float", "fd"), ("int", np.typecodes["AllInteger"]), ("bool", "?"))
    for code in codes
} | {float: "float", int: "int", bool: "bool"}


def _address(function: Callable[..., Any], reorder: bool, kinds: Any, arguments: tuple[Any, ...]) -> int:
    from bayesc.numerics import machine_code

    def build() -> bytes:
        with while_compiling():
            from bayesc.numerics import loop_compiler

            return loop_compiler.compile_loop(function, arguments, reorder)

    _link_python()
    key = repr((list(loop_source.fingerprint(function)), reorder, kinds, np.__version__))
    return machine_code.address(loop_source.ENTRY, key, build, _compiler_files())


@cache
def _compiler_files() -> tuple[Path, ...]:
    numba = find_spec("numba")
    assert numba and numba.origin
    return Path(numba.origin), *(Path(__file__).with_name(f"loop_{part}.py") for part in ("compiler", "arguments"))


@cache
def _link_python() -> None:
    from llvmlite.binding import add_symbol

    for name in loop_source.PYTHON_FUNCTIONS:
        add_symbol(name, ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value)
