"""Work on expressions that hold no data, such as the priors, which is the same for every fit of a spec."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

from bayesc.expr.node import RECORDER, Node

_KEPT = 2048  # results of each function; a small model asks for under a hundred
_PLAIN, _KEY_ITEMS = frozenset({bool, int, float, str, frozenset}), frozenset({int, float, tuple})
_CACHES: list[Any] = []

F = TypeVar("F", bound=Callable[..., Any])


def reused(function: F) -> F:
    """Keeps the results of a function whose arguments are literal nodes, or plain values that hold no nodes.

    It must depend on nothing but its arguments, and nobody may change what it returns. With other arguments it is
    just called, and if it then reads their data, a recorded plan calls it again on the data of each fit.
    """
    recalled = kept(function, _KEPT)

    @wraps(function)
    def call(*args: Any) -> Any:
        for arg in args:
            if not (arg.literal if arg.__class__ is Node else arg.__class__ in _PLAIN or _is_key(arg)):
                return function(*args) if (recorder := RECORDER.get()) is None else recorder.call(function, args)
        return recalled(*args)

    return cast(F, call)


def kept(function: F, most: int) -> F:
    """With its latest results kept until `forget`."""
    _CACHES.append(cache := lru_cache(most)(function))
    return cast(F, cache)


def forget() -> None:
    for cache in _CACHES:
        cache.cache_clear()


def _is_key(arg: Any) -> bool:
    """A shape, bounds, or pairs of names and bounds. A `Dimension` is no `int` here, as its trial size may differ."""
    return arg.__class__ is tuple and _KEY_ITEMS.issuperset(map(type, arg))
