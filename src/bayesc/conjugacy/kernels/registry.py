"""The kernels in force: the built-in ones, and then those of plugins."""

from collections.abc import Callable, Iterator, Sequence

from bayesc import families
from bayesc.conjugacy.kernels.matching import Term, misfits
from bayesc.conjugacy.kernels.table import BUILT_IN, Kernel, added


def kernels() -> Iterator[Kernel]:
    """Callers stop at the first kernel that fits, so plugins need be loaded only once the built-in ones run out."""
    yield from BUILT_IN
    load_plugins()
    yield from (added[name] for name in sorted(added))  # the order of registration decides nothing


def fitting(terms: Sequence[Term], wanted: Callable[[Kernel], bool] = lambda kernel: True) -> Iterator[Kernel]:
    """Those of the wanted kernels whose bases hold all the terms."""
    return (kernel for kernel in kernels() if wanted(kernel) and not any(misfits(terms, kernel)))


def load_plugins() -> None:
    from bayesc.conjugacy.kernels import plugins

    plugins.load()


families.on_unknown_name(load_plugins)
