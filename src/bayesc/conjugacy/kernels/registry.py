"""The rules in force: the built-in ones, and then those of plugins."""

from collections.abc import Iterator

from bayesc import families
from bayesc.conjugacy.kernels.table import BUILT_IN, Kernel, added


def rules() -> Iterator[Kernel]:
    """Callers stop at the first rule that fits, so plugins need be loaded only once the built-in ones run out."""
    yield from BUILT_IN
    load_plugins()
    yield from (added[name] for name in sorted(added))  # the order of registration decides nothing


def load_plugins() -> None:
    from bayesc.conjugacy.kernels import plugins

    plugins.load()


families.on_unknown_name(load_plugins)
