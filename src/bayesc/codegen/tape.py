"""A flat program of scalars and vectors, in which equal values are one object. A scalar broadcasts against a vector.

| op | args | attr |
| --- | --- | --- |
| `literal` | | the number, which is written into the code |
| `constant`, `setting` | | an array, read through a pointer; a setting's may change between calls |
| `point` | | |
| `add`, `mul`, a key of `FUNCTIONS` or a primitive of `elementary` | its operands | |
| `sum` | a vector | |
| `sum_of_logs` | a vector | whether its elements lie between 1 and 2 |
| `carried` | what must be ready before its loop | which `State` of a recurrence |
| `pick` | a buffer | `Where` to read |
| `place`, `peak` | pieces, which are added into a buffer, or of which it keeps the greatest | `Where` each goes |
| `kernel` | buffers | a `Call` |
| `callback` | buffers | a `Callback` |
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial, reduce
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bayesc.expr import FUNCTIONS, Array, Callback
from bayesc.reach import reached

BUFFERS = frozenset({"constant", "setting", "point", "place", "peak", "kernel", "callback"})
_CHEAP = frozenset({"add", "mul", "less", "less_equal", "equal"})
_COMPUTE: dict[str, Callable[..., Array]] = {"add": np.add, "mul": np.multiply, "sqrt": np.sqrt}
_COMPUTE |= {op: function.compute for op, function in FUNCTIONS.items()}


class IndexMap:
    """For each element of a vector, its position in a buffer; or, as a matrix, its weight on each position."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def __len__(self) -> int:
        return len(self.array)


Where: TypeAlias = int | range | IndexMap


class Call(NamedTuple):
    """Of functions that take flat arrays. An output holds what the last call left in it.

    function(result, *operands, sizes)
    reverse(*shares, adjoint, result, *operands, sizes)
    """

    function: Any  # the text of its LLVM, or a Python function
    reverse: Any
    outputs: tuple[int, ...]  # their lengths; they lie end to end in one buffer
    sizes: tuple[int, ...] | None  # None if the function is in Python, and takes no sizes
    recurrence: Any = None  # the form of a `scan`


def extent(where: Where) -> int:
    return 0 if isinstance(where, int) else len(where)


def positions_of(where: Where) -> Array:
    if isinstance(where, range):
        return np.arange(where.start, where.stop, where.step)
    return where.array if isinstance(where, IndexMap) else np.array([where])


class Value:
    """A vector of `length` elements, or a scalar if that is 0."""

    __slots__ = ("args", "attr", "known", "length", "op", "order", "tape")

    def __init__(self, tape: Tape, op: str, args: tuple[Value, ...], length: int, attr: Any) -> None:
        self.tape, self.op, self.args, self.length, self.attr = tape, op, args, length, attr
        self.order = tape.count = tape.count + 1
        self.known = op in ("literal", "constant")

    def equals(self, number: float) -> bool:
        return self.op == "literal" and self.attr == number

    def __add__(self, other: Operand) -> Value:
        return self.tape.apply("add", self, other)

    def __mul__(self, other: Operand) -> Value:
        return self.tape.apply("mul", other, self)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Value:
        return self * -1

    def __sub__(self, other: Operand) -> Value:
        return self + -other

    def __rsub__(self, other: Operand) -> Value:
        return -self + other

    def __truediv__(self, other: Operand) -> Value:
        return self.tape.apply("div", self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return self.tape.apply("div", other, self)

    def __pow__(self, other: Operand) -> Value:
        return self.tape.apply("pow", self, other)

    def __lt__(self, other: Operand) -> Value:
        return self.tape.apply("less", self, other)

    def __le__(self, other: Operand) -> Value:
        return self.tape.apply("less_equal", self, other)

    def __gt__(self, other: Operand) -> Value:
        return self.tape.apply("less", other, self)

    def __ge__(self, other: Operand) -> Value:
        return self.tape.apply("less_equal", other, self)


Operand: TypeAlias = Value | float


class Tape:
    """Builds values. Each element-wise function is a method, so a tape can be the `m` of a formula."""

    def __init__(self) -> None:
        self.count = 0
        self.formulas: dict[str, Callable[..., Value]] = {}  # functions to be replaced by their formulas from now on
        self._values: dict[Hashable, Value] = {}
        self._applied: dict[Hashable, Value] = {}
        self._index_maps: dict[bytes, IndexMap] = {}

    def close(self) -> None:
        """Let go of the values, each of which holds the tape, so that their arrays are freed at once."""
        self._values, self._applied = {}, {}

    def __getattr__(self, op: str) -> Callable[..., Value]:
        return partial(self.apply, op)

    def make(self, op: str, args: tuple[Value, ...], length: int, attr: Hashable = None) -> Value:
        key = (op, args, length, attr)
        if (value := self._values.get(key)) is None:
            value = self._values[key] = Value(self, op, args, length, attr)
        return value

    def literal(self, number: Operand) -> Value:
        return number if isinstance(number, Value) else self.make("literal", (), 0, float(number))

    def constant(self, values: Array) -> Value:
        """Only the plainest numbers enter the code, so that it serves other data too."""
        if values.size > 1 and not (values.flat[0] == values.flat[-1] and (values == values.flat[0]).all()):
            return Value(self, "constant", (), values.size, values)
        number = float(values.flat[0])
        plain = (abs(number) <= 8 and number % 0.5 == 0) or abs(number) == np.inf
        return self.literal(number) if plain else Value(self, "constant", (), 0, np.array(number))

    def locate(self, positions: Array) -> Where:
        """The simplest form of some positions."""
        first, count = int(positions[0]), len(positions)
        step = int(positions[min(1, count - 1)]) - first
        if positions[-1] == first + step * (count - 1) and (np.diff(positions) == step).all():
            return range(first, first + step * count, step) if step else first
        compact = positions.astype(np.int32).tobytes()
        return self._index_maps.setdefault(compact, IndexMap(np.frombuffer(compact, np.int32)))

    def apply(self, op: str, *operands: Operand) -> Value:
        key = (op, operands, op in self.formulas)
        if (value := self._applied.get(key)) is None:
            args = tuple(map(self.literal, operands))
            value = self._simplify(op, *args) or (self._fold(op, args) if args[0].known else None)
            if value is None and op in self.formulas:
                value = self.formulas[op](self, *args)
            value = self._applied[key] = value or self.make(op, args, max([arg.length for arg in args]))
        return value

    def _fold(self, op: str, args: tuple[Value, ...]) -> Value | None:
        """None too if the result would be one more column to store and load, where one instruction gives it."""
        if not all(arg.known for arg in args) or op not in _COMPUTE:
            return None
        with np.errstate(all="ignore"):
            result = np.asarray(_COMPUTE[op](*(np.asarray(arg.attr, float) for arg in args)))
        value = self.literal(float(result)) if all(arg.op == "literal" for arg in args) else self.constant(result)
        return None if value.length and op in _CHEAP and not all(arg.length for arg in args) else value

    def _simplify(self, op: str, x: Value, *others: Value) -> Value | None:
        if op == "abs" and _is_negation(x):
            return self.abs(x.args[1])
        if op == "where" and x.op == "literal":
            return others[0] if x.attr else others[1]
        if op == "pow" and (others[0].equals(0) or others[0].equals(1)):
            return x if others[0].attr else self.literal(1)
        if op not in ("add", "mul", "weigh"):
            return None
        y = others[0]
        if op == "weigh":
            safe = (x.known and np.all(x.attr)) or (y.known and np.isfinite(y.attr).all())
            return self.mul(x, y) if safe or x.equals(0) else None
        if y.known and not x.known:
            return self.apply(op, y, x)
        for first, second in ((x, y), (y, x)) if x.known else ():
            if first.equals(0 if op == "add" else 1):
                return second
            if op == "mul" and first.equals(0):
                return first
        if op == "mul" and x.op == "literal" and y.op == "mul" and y.args[0].op == "literal":
            return self.mul(x * y.args[0], y.args[1])
        if op == "mul" and x.op != "literal":  # with the sign outside, a product and its negative share their functions
            if _is_negation(x):
                return -self.mul(x.args[1], y)
            if _is_negation(y):
                return -self.mul(x, y.args[1])
        return None

    def combine(self, op: str, values: Iterable[Value]) -> Value:
        """A sum or product, with the scalars taken first so that they stay out of the loop."""
        return reduce(partial(self.apply, op), sorted(values, key=lambda value: (value.length > 0, not value.known)))

    def total(self, value: Value, length: int) -> Value:
        """The sum of `value` broadcast to `length`."""
        if not value.length:
            return value * self.constant(np.array(max(length, 1)))
        if value.known:
            return self.constant(np.sum(value.attr, dtype=float))
        if value.op == "mul" and value.args[0].op == "literal":
            return value.args[0] * self.total(value.args[1], length)
        return self.make("sum", (value,), 0)

    def stored(self, value: Value, length: int) -> Value:
        """A buffer that holds `value` broadcast to `length`."""
        if value.op in BUFFERS and value.length == length:
            return value
        return self.place([(value, range(length))], length)

    def pick(self, value: Value, where: Where) -> Value:
        if not value.length and not is_matrix(where):
            return value
        if where == range(value.length):
            return value
        size = where.array.shape[1] if isinstance(where, IndexMap) and is_matrix(where) else value.length
        return self.make("pick", (self.stored(value, size),), extent(where), where)

    def place(self, pieces: Sequence[tuple[Value, Where]], length: int, op: str = "place") -> Value:
        return self.make(op, tuple(value for value, _ in pieces), length, tuple(where for _, where in pieces))

    def callback(self, callback: Callback, *operands: Value) -> Value:
        length = max(operand.length for operand in operands)
        size = max(length, 1)
        result = self.make("callback", tuple(self.stored(operand, size) for operand in operands), size, callback)
        return result if length else self.pick(result, 0)

    def kernel(self, call: Call, operands: Sequence[tuple[Value, int]]) -> Value:
        return self.make("kernel", tuple(self.stored(*operand) for operand in operands), sum(call.outputs), call)


def _is_negation(value: Value) -> bool:
    return value.op == "mul" and value.args[0].equals(-1)


def is_matrix(where: Any) -> bool:
    return isinstance(where, IndexMap) and where.array.ndim == 2


def is_overwritten(buffer: Value) -> bool:
    """Whether it is just one value, stored."""
    return buffer.op == "place" and buffer.attr == (range(buffer.length),)


def is_computed(value: Value) -> bool:
    """Whether it is a vector that a loop computes element by element, and does not read."""
    return value.length > 0 and value.op != "pick" and value.op not in BUFFERS


def terms_of(root: Value) -> list[tuple[float, Value]]:
    """Of a sum, each with the literal that multiplies it."""
    terms, stack = [], [(1.0, root)]
    while stack:
        factor, value = stack.pop()
        if value.op == "add":
            stack += [(factor, arg) for arg in reversed(value.args)]
        elif value.op == "mul" and value.args[0].op == "literal":
            stack.append((factor * value.args[0].attr, value.args[1]))
        else:
            terms.append((factor, value))
    return terms


def rebuilt(roots: Sequence[Value], replace: Callable[[Value], Value]) -> list[Value]:
    """With each value replaced, arguments first."""
    done: dict[Value, Value] = {}
    for value in reachable(roots):
        args = tuple([done[arg] for arg in value.args])
        done[value] = replace(
            value if args == value.args else value.tape.make(value.op, args, value.length, value.attr)
        )
    return [done[root] for root in roots]


def reachable(roots: Iterable[Value], enter: Callable[[Value], Any] = bool) -> list[Value]:
    """The values under `roots`, arguments first. The arguments of a value that fails `enter` are passed over."""
    return sorted(reached(roots, lambda value: value.args if enter(value) else ()), key=attrgetter("order"))
