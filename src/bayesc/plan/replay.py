"""A plan that is made once for a structure, and filled with each new set of data.

The structure of the arguments is all of them but the values in their `data` nodes. While a plan is recorded, those
values may be read only within `reused` functions. A tape has these calls, and the steps that build their arguments
and the result. A replay makes each call on the new data, and holds only if every answer has the structure that it had
before: the planner would then have done just the same. Whatever cannot be recorded is planned afresh every time.
"""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from types import MethodType, NoneType
from typing import Any, TypeVar

from bayesc.conjugacy.kernels.table import Kernel
from bayesc.errors import Span
from bayesc.expr import Node, ops, walk
from bayesc.expr.node import RECORDER, intern
from bayesc.expr.reuse import kept
from bayesc.families import Family, Law
from bayesc.families.domains.structure import Structure
from bayesc.model.graph import Observation, Quantity
from bayesc.plan.part import Conditional, Escape, Factor, Free, Part, Step

_MOST_STRUCTURES, _MOST_TAPES = 256, 3  # a tape for each way in which the values have decided
_LARGEST = 1 << 16  # elements of a node. Past it planning is no part of the time, and constants would fill memory
_ATOMS = frozenset({NoneType, bool, int, float, str, Span, Family, Kernel})
_RECORDS = (Law, Structure, Quantity, Observation, Part, Step, Free, Conditional, Escape, Factor)

T = TypeVar("T")
Maker = tuple[Any, ...]  # a function and its first arguments. The parts come last


class _Opaque(Exception):
    """It may hold data other than in nodes."""


def replayed(function: Callable[..., T], *args: Any) -> T:
    """`function(*args)`. A structure is recorded when it is met for the second time, so a single fit pays little."""
    given = _Items()
    try:
        tapes = _tapes_for((function, given.structure(args)))
    except (_Opaque, RecursionError):
        return function(*args)
    for tape in filter(None, tapes):
        if found := tape.replay(given):
            return found[0]
    is_wanted = 0 < len(tapes) <= _MOST_TAPES and RECORDER.get() is None
    recorder = _Recorder(given) if is_wanted else None
    token = RECORDER.set(recorder or RECORDER.get())
    try:
        result = function(*args)
    finally:
        RECORDER.reset(token)
    if len(tapes) <= _MOST_TAPES:
        tapes.append(recorder.finished(result) if recorder else None)
    return result


_tapes_for: Callable[[Hashable], list["_Tape | None"]] = kept(lambda structure: [], _MOST_STRUCTURES)


class _Items:
    """The objects that are new in each fit, numbered in the order in which they are met."""

    def __init__(self, earlier: "_Items | None" = None, constants: set[Node] | None = None) -> None:
        self.items: list[Any] = list(earlier.items) if earlier else []
        self.numbers: dict[int, int] = dict(earlier.numbers) if earlier else {}
        self.constants = constants or set()

    def add(self, x: Any) -> None:
        self.numbers[id(x)] = len(self.items)
        self.items.append(x)

    def structure(self, x: Any) -> Hashable:
        """Of what is no atom. Its nodes and records are added, and those met before are given by number."""
        if x.__class__ is Node and (x.literal or x in self.constants):
            return x
        if (number := self.numbers.get(id(x))) is not None:
            return (number,)
        maker, parts = _taken_apart(x)
        found = (maker, *[part if part.__class__ in _ATOMS else self.structure(part) for part in parts])
        if maker[0] is not _container and maker[0] is not _mapping:
            self.add(x)
        return found


class _Tape:
    def __init__(self) -> None:
        # A maker, its parts, the items that go in their gaps, and for a call the structure of its answer.
        self.steps: list[tuple[Maker, list[Any], list[tuple[int, int]], Hashable]] = []
        self.constants: set[Node] = set()

    def replay(self, given: _Items) -> list[Any] | None:
        """The result, in a list; None if the new values decide something otherwise."""
        made = _Items(given, self.constants)
        items = made.items
        for (make, *first), parts, gaps, expected in self.steps:
            parts = parts.copy()
            for position, number in gaps:
                parts[position] = items[number]
            if expected is None:
                made.add(make(*first, parts))
            else:
                try:
                    if made.structure([make(*parts)]) != expected:
                        return None
                except (_Opaque, RecursionError):
                    return None
        return parts


class _Recorder:
    """Hears of each value that is read, and of each call of a `reused` function."""

    def __init__(self, given: _Items) -> None:
        self._tape, self._made = _Tape(), _Items(given)
        self._made.constants = self._tape.constants
        self._asked: set[Hashable] = set()
        self._is_in_call = self._has_read = False  # `_has_read` stays true if no call on the tape accounts for it

    def reads(self, node: Node) -> None:
        self._has_read = self._has_read or any(id(x) in self._made.numbers for x in walk([node]))

    def call(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        if self._is_in_call or self._has_read:
            return function(*args)
        self._is_in_call = True
        try:
            answer = function(*args)
        finally:
            self._is_in_call = False
        # Bounds computed from the data would let the tape serve those data alone.
        if self._has_read and not (isinstance(answer, tuple) and float in map(type, answer)):
            with suppress(_Opaque, RecursionError):
                self._add_call(function, args, answer)
                self._has_read = False
        return answer

    def finished(self, result: Any) -> _Tape | None:
        with suppress(_Opaque, RecursionError):
            if not self._has_read:
                self._tape.steps.append(((_container, list), *self._with_gaps([result]), None))
                return self._tape
        return None

    def _add_call(self, function: Callable[..., Any], args: tuple[Any, ...], answer: Any) -> None:
        parts, gaps = self._with_gaps(args)
        question = function, *map(id, parts), *gaps
        if not (isinstance(answer, bool) and question in self._asked):
            self._tape.steps.append(((function,), parts, gaps, self._made.structure([answer])))
            self._asked.add(question)

    def _with_gaps(self, parts: Sequence[Any]) -> tuple[list[Any], list[tuple[int, int]]]:
        """The parts that are the same in every fit; and the position and the number of each of the others."""
        numbers = {k: number for k, part in enumerate(parts) if (number := self._number(part)) is not None}
        return [None if k in numbers else part for k, part in enumerate(parts)], list(numbers.items())

    def _number(self, x: Any) -> int | None:
        """Puts on the tape the steps that build it, unless it is a constant."""
        if x.__class__ in _ATOMS or (x.__class__ is Node and (x.literal or x in self._tape.constants)):
            return None
        if id(x) not in self._made.numbers:
            maker, whole = _taken_apart(x)
            parts, gaps = self._with_gaps(whole)
            if gaps:
                self._tape.steps.append((maker, parts, gaps, None))
                self._made.add(x)
            elif isinstance(x, Node):
                self._tape.constants.add(x)
        return self._made.numbers.get(id(x))


def _taken_apart(x: Any) -> tuple[Maker, Sequence[Any]]:
    kind = x.__class__
    if kind is Node:
        if x.attr.__class__ is Node:  # a solver that holds data
            return (_solved, x.op, x.shape), [x.attr, *x.args]
        is_plain = x.attr.__class__ in _ATOMS or x.op in ops.REDUCTIONS
        if not is_plain or x.size.__class__ is not int or x.size > _LARGEST or x.has_symbols:
            raise _Opaque
        return (_node, x.op, x.shape, x.attr), x.args
    if kind is dict:
        return (_mapping,), [*x, *x.values()]
    if kind is list or kind is frozenset or isinstance(x, tuple):
        return (_container, getattr(kind, "_make", kind)), x
    if kind is MethodType:
        return (_method, x.__func__), [x.__self__]
    if isinstance(x, _RECORDS):
        return (_record, kind, tuple(vars(x))), [*vars(x).values()]
    raise _Opaque


def _node(op: str, shape: tuple[int, ...], attr: Hashable, args: list[Node]) -> Node:
    return intern(op, tuple(args), shape, attr)


def _solved(op: str, shape: tuple[int, ...], parts: list[Node]) -> Node:
    return _node(op, shape, parts[0], parts[1:])


def _container(make: Callable[[list[Any]], T], parts: list[Any]) -> T:
    return make(parts)


def _mapping(parts: list[Any]) -> dict[Any, Any]:
    return dict(zip(parts, parts[len(parts) // 2 :], strict=False))


def _method(function: Callable[..., Any], owner: list[Any]) -> MethodType:
    return MethodType(function, *owner)


def _record(kind: type[T], names: tuple[str, ...], parts: list[Any]) -> T:
    record = object.__new__(kind)
    vars(record).update(zip(names, parts, strict=True))
    return record
