"""Expensive methods say what they have really computed, as polynomials and shared factors hide that from a caller."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from itertools import count

_listeners: ContextVar[tuple[Callable[[float], None], ...]] = ContextVar("listeners", default=())


def spend(work: float) -> None:
    """In the units of an operation's cost."""
    for listener in _listeners.get():
        listener(work)


@contextmanager
def heard_by(listener: Callable[[float], None]) -> Iterator[None]:
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)


def counted(tell: Callable[[float], None], expected: float) -> AbstractContextManager[None]:
    """Tells what share of the factors that are expected has been taken. Past that, the end always seems near."""
    taken = count(1)
    return heard_by(lambda _: tell((done := next(taken)) / max(expected, 1.15 * done)))
