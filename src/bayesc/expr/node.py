"""The expression graph that every later stage reads. Build nodes with `bayesc.expr.ops`, never directly.

| op | args | attr |
| --- | --- | --- |
| `number` | | the float |
| `data` | | its name; holds an array, or none when it stands for a symbol |
| `unknown` | | its name |
| `length` | | the name of a `Dimension` |
| `add`, `mul` | two or more; a number, if any, comes first | |
| a key of `FUNCTIONS` | its operands, broadcast as in NumPy | |
| `call` | the same | a `Callback` |
| any other | see its record in `operations/` | |
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any, ClassVar, NamedTuple, TypeAlias
from weakref import ref

import numpy as np

from bayesc.numerics.arrays import Array

Shape: TypeAlias = tuple[int, ...]
Interval: TypeAlias = tuple[float, float]
EVERYTHING: Interval = (-math.inf, math.inf)
_NO_NAMES: frozenset[str] = frozenset()
_LITERAL, _LARGEST_LITERAL = frozenset({"number", "unknown", "sum"}), 1024
RECORDER: ContextVar[Any] = ContextVar("recorder", default=None)  # while `plan/replay.py` records a plan


class Callback(NamedTuple):
    """An element-wise NumPy function with no formula in the graph, such as a rare CDF."""

    name: str
    function: Callable[..., Array]


class Query(NamedTuple):
    """`P`, `E` or `Q`, as a function of the predictions that it is given."""

    kind: str
    given: tuple[str, ...] = ()


@lru_cache(maxsize=4096)
def _joined(op: str, first: frozenset[str], second: frozenset[str]) -> frozenset[str]:
    """A graph has few distinct sets of operations, so its nodes share them."""
    return first | second | {op}


class Node:
    """An immutable expression of a known shape. Equal expressions are one object, so `is` compares them."""

    __slots__ = (
        *("__weakref__", "op", "args", "shape", "attr", "held"),
        *("size", "ndim", "settled", "literal", "unknowns", "operations"),  # these follow from the others
    )
    __array_ufunc__ = None  # makes `array * node` call __rmul__
    settled: bool
    literal: bool
    unknowns: frozenset[str]
    operations: frozenset[str]  # its own `op` and those under it, of all that is not settled

    def __init__(self, op: str, args: tuple[Node, ...], shape: Shape, attr: Any, held: Array | None = None) -> None:
        self.op, self.args, self.shape, self.attr, self.held = op, args, shape, attr, held
        self.size, self.ndim = (math.prod(shape), len(shape)) if shape else (1, 0)
        unknowns = operations = _NO_NAMES
        # A literal node is the same for any data, and so small that keeping it costs nothing.
        literal = (
            (op in _LITERAL or (attr is None and op != "data"))
            and type(self.size) is int
            and self.size <= _LARGEST_LITERAL
        )
        for arg in args:
            literal = literal and arg.literal
            if not arg.settled:
                operations = _joined(op, operations, arg.operations)
                if not arg.unknowns <= unknowns:
                    unknowns = unknowns | arg.unknowns if unknowns else arg.unknowns
        if op == "query" or (held is None and not args):
            operations = _joined(op, operations, _NO_NAMES)
            unknowns = frozenset(attr.given if op == "query" else [attr] if op == "unknown" else ())
        self.unknowns, self.literal, self.operations = unknowns, literal, operations
        self.settled = not operations  # `value` exists: it holds no unknown, symbol or query

    @property
    def has_symbols(self) -> bool:
        """Whether it holds data that have no values."""
        return "data" in self.operations

    @property
    def value(self) -> Array:
        """The array that a settled node stands for, computed once."""
        if (recorder := RECORDER.get()) is not None:
            recorder.reads(self)
        return self.settle() if self.held is None else self.held

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value: use m.where(condition, a, b)")

    # What builds, evaluates or prints nodes must import this class, so `operators` supplies these.
    settle: ClassVar[Callable[[Node], Array]]
    __neg__: ClassVar[Callable[[Node], Node]]
    __add__: ClassVar[Binary]
    __radd__: ClassVar[Binary]
    __sub__: ClassVar[Binary]
    __rsub__: ClassVar[Binary]
    __mul__: ClassVar[Binary]
    __rmul__: ClassVar[Binary]
    __truediv__: ClassVar[Binary]
    __rtruediv__: ClassVar[Binary]
    __pow__: ClassVar[Binary]
    __rpow__: ClassVar[Binary]
    __matmul__: ClassVar[Binary]
    __rmatmul__: ClassVar[Binary]
    __lt__: ClassVar[Binary]
    __le__: ClassVar[Binary]
    __gt__: ClassVar[Binary]
    __ge__: ClassVar[Binary]


Operand: TypeAlias = Node | float | Array
Binary: TypeAlias = Callable[[Node, Operand], Node]

_interned: dict[Hashable, ref[Node]] = {}  # a WeakValueDictionary would take a tenth of a small fit


def intern(op: str, args: tuple[Node, ...], shape: Shape, attr: Hashable = None) -> Node:
    key = (op, args, shape, attr)
    known = _interned.get(key)
    if known is None or (node := known()) is None:
        node = Node(op, args, shape, attr, np.asarray(attr) if op == "number" else None)
        _interned[key] = ref(node, partial(_interned.pop, key))
    return node


def walk(roots: Iterable[Node], enter: Callable[[Node], Any] | None = None) -> Iterator[Node]:
    """Each node under `roots` once, arguments first. The arguments of a node that fails `enter` are passed over."""
    seen: set[Node] = set()
    stack: list[tuple[Node, Iterator[Node]]] = []
    siblings = iter(roots)
    while True:
        for node in siblings:
            if node not in seen:
                seen.add(node)
                if node.args and (enter is None or enter(node)):
                    stack.append((node, siblings))
                    siblings = iter(node.args)
                    break
                yield node
        else:
            if not stack:
                return
            node, siblings = stack.pop()
            yield node


def find(roots: Iterable[Node], *ops: str) -> list[Node]:
    """The unsettled nodes of these operations under `roots`, arguments first. What holds none is not entered."""
    holding = [root for root in roots if not root.operations.isdisjoint(ops)]
    nodes = walk(holding, lambda node: not node.operations.isdisjoint(ops)) if holding else ()
    return [node for node in nodes if node.op in ops and not node.settled]


def chained(node: Node) -> list[Node]:
    """The arguments of a chain of one operation, such as maximum(maximum(a, b), c)."""
    found, pending = [], [node]
    while pending:
        part = pending.pop()
        if part.op == node.op:
            pending += reversed(part.args)
        else:
            found.append(part)
    return found
