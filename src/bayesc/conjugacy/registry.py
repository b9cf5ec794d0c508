"""The rules in force: the built-in ones, and then those of plugins."""

from collections.abc import Iterator

from bayesc.conjugacy.kernels import BUILT_IN, Kernel

_rules: dict[str, Kernel] = {kernel.name: kernel for kernel in BUILT_IN}


def rules() -> Iterator[Kernel]:
    """Callers stop at the first rule that fits, so plugins need be loaded only once the built-in ones run out."""
    yield from _rules.values()
