"""Compiles a module for this processor, and binds the code to its data."""

import ctypes
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from bayesc.codegen.frame import InPython, Module
from bayesc.codegen.loops import aligned_zeros
from bayesc.expr import Array
from bayesc.numerics.machine_code import address, host, load, target_machine

_BATCH = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4, ctypes.c_int64)


class Loaded:
    """A module in memory, bound to its data."""

    def __init__(self, module: Module) -> None:
        self.text, self.cost, self._workspace_size = module.text, module.cost, module.size
        self.failure: BaseException | None = None  # what a callback raised, which machine code cannot pass on
        self._kept: list[Any] = []
        self._table = np.array([self._word(entry) for entry in module.table], np.int64)
        self._engine = _load(module.text, *host())
        self.address: int = self._engine.get_function_address("density")
        self._batch = _BATCH(self._engine.get_function_address("batch"))

    def workspace(self) -> Array:
        """Scratch memory, of which each thread needs its own."""
        workspace = aligned_zeros(self._workspace_size)
        workspace.view(np.int64)[0] = self._table.ctypes.data
        return workspace

    def __call__(self, points: Array) -> tuple[Array, Array]:
        points = np.ascontiguousarray(points, float)
        values, gradients, workspace = np.empty(len(points)), np.empty_like(points), self.workspace()
        if len(points):
            self._batch(
                points.ctypes.data, gradients.ctypes.data, workspace.ctypes.data, values.ctypes.data, len(points)
            )
        if self.failure:
            raise self.failure
        return values, gradients

    def _word(self, entry: float | Array | str | InPython) -> int:
        if isinstance(entry, float):
            return int(np.float64(entry).view(np.int64))
        if isinstance(entry, np.ndarray):
            self._kept.append(entry)
            return entry.ctypes.data
        return function_address(entry) if isinstance(entry, str) else self._in_python(*entry)

    def _in_python(self, function: Callable[..., None], lengths: list[int]) -> int:
        """The address at which machine code can call it."""
        kinds: list[Any] = [ctypes.c_double * length for length in lengths]

        def call(*addresses: int) -> None:
            arrays = [
                np.frombuffer(memoryview(kind.from_address(at))) for kind, at in zip(kinds, addresses, strict=True)
            ]
            try:
                with np.errstate(all="ignore"):
                    function(*arrays)
            except BaseException as error:
                self.failure, arrays[0][:] = error, np.nan

        self._kept.append(ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(lengths))(call))
        return ctypes.cast(self._kept[-1], ctypes.c_void_p).value or 0


@cache
def function_address(text: str) -> int:
    """Of the function `run` of a small module."""
    return address("run", text, lambda: object_code(text, *host()))


def object_code(text: str, triple: str, processor: str, features: str) -> bytes:
    """The text is already as tight as LLVM's passes would make it, so only its code generator runs."""
    module = llvm.parse_assembly(text)
    module.triple = triple
    module.verify()
    return target_machine(triple, processor, features).emit_object(module)


@lru_cache(maxsize=64)
def _load(text: str, *target: str) -> Any:
    return load(text, target, lambda: object_code(text, *target))
