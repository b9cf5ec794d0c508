"""Takes a loop through numba to object code that needs only the C library and Python."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import CellType, FunctionType
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import types
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import register_jitable

from bayesc.numerics import machine_code
from bayesc.numerics.loop_arguments import python_function, reader, to_object, type_of
from bayesc.numerics.loop_source import ENTRY, PYTHON_FUNCTIONS, named_by

_SETTINGS = {"OPT": type(numba.config.OPT)(0), "DISABLE_JIT": False, "BOUNDSCHECK": None}
_TRAP = 'declare void @llvm.trap() define void @"%s"() { call void @llvm.trap() unreachable }'
_C_LIBRARY = re.compile(
    r"llvm\..*|calloc|free|mem(set|cpy|move)|a?(sin|cos|tan)h?|atan2|exp(2|m1)?|log(2|10|1p)?|erfc?|[lt]gamma|pow|sqrt|"
    r"cbrt|hypot|fmod|ldexp|floor|ceil|trunc|nextafter"
)


def compile_loop(function: Callable[..., Any], arguments: tuple[Any, ...], reorder: bool) -> bytes:
    """Its entry takes the tuple of arguments. It returns the result, or that tuple after an exception."""
    body, read = _for_numba(function, reorder), reader(type_of(arguments))
    release, acquire = python_function("PyEval_SaveThread", 0), python_function("PyEval_RestoreThread", 1)
    keep = python_function("Py_IncRef", 1)

    def entry(address: int) -> int:
        values = read(address)
        thread = release()
        try:
            result = body(*values)
        except Exception:
            acquire(thread)
            keep(address)
            return address
        acquire(thread)
        return to_object(result)

    return _object_code(entry, function.__name__)


@cache
def _for_numba(function: Any, reorder: bool) -> Any:
    """A copy that numba can call, and that calls such copies. It counts no references, so it can make no array."""
    if hasattr(function, "teach"):
        function.teach()
        return function
    named = {
        name: _for_numba(value, reorder) if _is_loop_code(value) and value is not function else value
        for name, value in named_by(function).items()
    }
    cells = tuple(CellType(named[name]) for name in function.__code__.co_freevars)
    copy = FunctionType(function.__code__, function.__globals__ | named, None, function.__defaults__, cells)
    fastmath = {"contract", "reassoc"} if reorder else {"contract"}
    inlined = hasattr(function, "inlined")  # numba marks it, since llvmlite 0.45 puts the mark on the result and aborts
    return register_jitable(fastmath=fastmath, error_model="numpy", forceinline=inlined, _nrt=False)(copy)


def _is_loop_code(value: Any) -> bool:
    return isinstance(value, FunctionType) and value.__module__.partition(".")[0] not in ("numba", "numpy")


class _Library(JITCodeLibrary):
    """Holds a function's IR, linked to that of its callees. It is never run, so it needs no machine code."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _Codegen(JITCPUCodegen):
    _library_class = _Library

    def set_env(self, name: str, environment: Any) -> None:
        """There is no machine code to hold its address."""


@cache
def _hasty_codegen() -> Any:
    return _Codegen("bayesc")


@contextmanager
def _unoptimised() -> Iterator[None]:
    """numba would optimise each function, and make machine code of it, again within each of its callers.

    Other uses of numba in this process keep their settings and their code generator.
    """
    with global_compiler_lock:
        context, before = cpu_target.target_context, {name: getattr(numba.config, name) for name in _SETTINGS}
        context.refresh()
        vars(numba.config).update(_SETTINGS)
        context.codegen = _hasty_codegen
        try:
            yield
        finally:
            vars(numba.config).update(before)
            del context.codegen


def _object_code(entry: Callable[..., Any], name: str) -> bytes:
    """With only the entry in sight, LLVM finds that no array has a count of references, and drops numba's runtime."""
    with _unoptimised():
        compiled = numba.cfunc(types.int64(types.int64))(entry)
    module = llvm.parse_assembly(re.sub(r"\bnoinline\b", "inlinehint", compiled.inspect_llvm()))
    for value in (*module.functions, *module.global_variables):
        if value.name == compiled.native_name:
            value.name = ENTRY
        elif not value.is_declaration:
            value.linkage = "internal"
    machine = machine_code.target_machine(*machine_code.host())
    for level in (1, 3):  # the first finds the constants that the second passes from function to function
        passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=level))
        passes.getModulePassManager().run(module, passes)
    unreached = []
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration or value.name in PYTHON_FUNCTIONS or _C_LIBRARY.fullmatch(value.name):
            continue
        if not str(value).lstrip().startswith("declare void"):
            raise TypeError(f"the loop {name} needs numba's runtime, perhaps to make an array: {value.name}")
        unreached.append(value.name)  # with nothing to allocate, the code that frees is dead, if not provably so
    for symbol in unreached:
        module.link_in(llvm.parse_assembly(_TRAP % symbol))
    return bytes(machine.emit_object(module))
