"""Names that a module imports only when they are first used, so that a run loads only what it needs."""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any


def on_demand(own: dict[str, Any], package: str, homes: Mapping[str, Sequence[str]]) -> Callable[[str], Any]:
    """The `__getattr__` of the module whose globals are `own`. `homes` has the names in each module of `package`."""

    def find(name: str) -> Any:
        for home, names in homes.items():
            if name in (names or [home]):  # with no names, the module itself
                with uncollected():
                    module = import_module(f"{package}.{home}")
                return own.setdefault(name, getattr(module, name) if names else module)
        raise AttributeError(f"module {own['__name__']!r} has no attribute {name!r}")

    return find


@contextmanager
def uncollected() -> Iterator[None]:
    """For work that makes many objects and little garbage, which would take longer to look for than they do to make."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
