"""Machine code for this processor: made by LLVM, kept in the cache, and loaded into the process."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from bayesc.cache import remember

_kept: list[Any] = []  # machine code lives only as long as its engine


@cache
def host() -> tuple[str, str, str]:
    """The triple, name and features of this processor."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def target_machine(triple: str, processor: str, features: str) -> Any:
    return llvm.Target.from_triple(triple).create_target_machine(processor, features, opt=2, jit=True)


def load(key: str, target: tuple[str, ...], build: Callable[[], bytes], sources: tuple[str | Path, ...] = ()) -> Any:
    """An engine that holds the object code of `build()`, for as long as it lives. The rest is as for `remember`."""
    digest = hashlib.sha256(repr((key, target)).encode()).hexdigest()
    code = bytes.fromhex(remember("code", digest, lambda: build().hex(), sources))
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(*target))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


def address(name: str, key: str, build: Callable[[], bytes], sources: tuple[str | Path, ...] = ()) -> int:
    """Of a function that stays loaded for good."""
    _kept.append(engine := load(key, host(), build, sources))
    return int(engine.get_function_address(name))
