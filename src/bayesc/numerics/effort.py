"""Expensive methods say what they have really computed, as polynomials and shared factors hide that from a caller."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[float], None] | None] = ContextVar("listener", default=None)


def spend(work: float) -> None:
    """In the units of an operation's cost."""
    if listener := _listener.get():
        listener(work)


@contextmanager
def heard_by(listener: Callable[[float], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
