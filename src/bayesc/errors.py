"""Every fault that a user can cause, each with its place, its cause and its fix."""

import os
import re
from collections.abc import Iterable, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

_WIDEST_QUOTE = _LONGEST_NAME = 120


class Span(NamedTuple):
    """The characters `start` to `end` of a spec's `text`; `source` names its file."""

    source: str
    text: str
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.text.rfind("\n", 0, self.start)

    @property
    def excerpt(self) -> str:
        return self.text[self.start : self.end]

    def quote(self) -> str:
        """The line, with carets under the span."""
        at = self.column - 1
        line = self.text[self.start - at :].partition("\n")[0].rstrip().replace("\t", " ")
        skipped = max(0, at - _WIDEST_QUOTE // 2) if len(line) > _WIDEST_QUOTE else 0
        line, at = line[skipped : skipped + _WIDEST_QUOTE], at - skipped
        return f"    {line}\n    {' ' * at}{'^' * max(1, min(self.end - self.start, len(line) - at))}"


class BayesError(Exception):
    """A fault in a spec, in data or in a request."""

    def __init__(self, cause: str, span: Span | None = None, fix: str | None = None) -> None:
        super().__init__(cause, span, fix)
        self.cause, self.span, self.fix = cause, span, fix

    def __str__(self) -> str:
        span = self.span
        lines = [f"{span.source}:{span.line}:{span.column}: {self.cause}", span.quote()] if span else [self.cause]
        return "\n".join([*lines, f"fix: {self.fix}"] if self.fix else lines)


class SpecError(BayesError):
    """The spec cannot be read, or means nothing."""


class DataError(BayesError):
    """The data cannot be read, or do not fit the spec."""


class ImproperError(BayesError):
    """The posterior is no distribution: its mass is infinite, or zero."""


class MethodError(BayesError):
    """The method or option asked for cannot serve this model."""


class StateError(BayesError):
    """A saved posterior cannot be read or written."""


class PluginError(BayesError):
    """A family or rule was refused."""


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is most likely a misspelling of."""
    import difflib

    by_folded = {other.casefold(): other for other in known}
    close = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    return by_folded[close[0]] if close else None


def meant(name: str, known: Iterable[str], otherwise: str) -> str:
    """The fix for a name that may be a misspelling of a known one."""
    return f"did you mean {close}?" if (close := nearest(name, known)) else otherwise


def listed(names: Sequence[str], most: int = 6) -> str:
    """For a sentence: all of them, or the first few and how many more. One that runs on is cut short."""
    shown = [name[:_LONGEST_NAME] for name in names[: most - (len(names) > most)]]
    return ", ".join(filter(None, shown)) + (f" and {len(names) - len(shown):,} more" if len(names) > most else "")


def plural(noun: str, count: int) -> str:
    """The noun as it is written after this count."""
    return noun if count == 1 else f"{noun}s"


def in_shell(word: str) -> str:
    """As it must be typed. Double quotes serve in every shell, unless the word has a sign that works within them."""
    if re.fullmatch(r"[\w./:=+-]+", word):
        return word
    if not re.search(r'["$`!]|\\(\\|$)', word):
        return f'"{word}"'
    import shlex

    return shlex.quote(word)


def check_type(value: object, kind: Any, what: str, fix: str) -> None:
    """Of an argument of a public call. `what` names it and its type, as in "a spec is text"."""
    if not isinstance(value, kind):
        raise MethodError(f"{what}, not {type(value).__name__}", fix=fix)


def checked_path(path: object) -> Path:
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not (isinstance(name, str) and name and "\0" not in name):
        raise MethodError(f"{path!r} is not the name of a file", fix="give a path")
    return Path(name)


def checked_number(value: Any, what: str) -> float:
    if isinstance(value, Real):
        return float(value)
    raise MethodError(f"{what} must be a number, and it is {value!r}", fix="give an int or a float")


def checked_numbers(values: Any, what: str) -> list[float]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise MethodError(f"{what} must be a list of numbers, and not {values!r}", fix="write them like [1, 2]")
    return [checked_number(value, f"each of {what}") for value in values]
