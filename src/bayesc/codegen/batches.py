"""A log density at many points at once, and what is first rewritten on its tape to suit a point in each lane."""

import threading
import weakref
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from bayesc.codegen.adjoint import adjoints
from bayesc.codegen.assembly import LANES
from bayesc.codegen.elementary import expand, one_plus_decay
from bayesc.codegen.in_lanes import PointsInLanes
from bayesc.codegen.lowering import lower
from bayesc.codegen.machine import Loaded
from bayesc.codegen.schedule import SINKS
from bayesc.codegen.tape import Tape, Value, is_matrix, is_overwritten, reachable, rebuilt, terms_of
from bayesc.expr import Array
from bayesc.expr.operations.scan import input_at, read_at

_MOST_COLUMNS = 64  # of a data matrix, each of which is written out
_MOST_STORED = 1 << 16  # elements in all buffers, of which each is a tile: up to 32 MB
_SHORT = 250  # values; a longer program has enough to do meanwhile, and compiles slowly in many lanes
_WORTH_NARROWING = 2e7  # instructions in one pass over the rows: about what a second module costs


class State(NamedTuple):
    """What a `carried` value is: a state before each step, or on the way back its adjoint after each."""

    scan: Value
    position: int
    backward: bool = False


class Batched:
    """Points are rows. Where the density is 0, its logarithm may come as NaN."""

    def __init__(self, tape: Tape, point: Value, root: Value) -> None:
        self._tape, self._point, self._lock = tape, point, threading.Lock()
        weakref.finalize(self, tape.close)
        self._updates: dict[Hashable, Value] = {}
        self._modules: dict[tuple[int, bool], Loaded] = {}
        (self._root,) = rebuilt([root], self._written_out)
        self._value = _with_products(self._root)
        self._alone = expand(tape, [tape.place([(self._value, 0)], 1), *self._updates.values()])
        self._values = reachable(self._alone)
        self.cost = 2 * sum(max(x.length, 1) for x in self._values) // LANES  # about as `Module.cost` counts
        self.lanes = LANES * (8 if len(self._values) < _SHORT else 2)  # vectors side by side hide each other's waits

    @property
    def is_possible(self) -> bool:
        """Not if some part takes one point at a time, or too much would be stored."""
        stored = sum(x.length for x in self._values if x.op in ("place", "peak", "callback"))
        return stored <= _MOST_STORED and not any(
            x.op in ("kernel", "setting") or is_matrix(x.attr) for x in self._values
        )

    def __call__(self, points: Array) -> Array:
        is_wasteful = -len(points) % self.lanes > len(points) / 4 and self.lanes * self.cost > _WORTH_NARROWING
        return self._run(points, LANES if is_wasteful else self.lanes, False)[:, 0]

    def with_gradient(self, points: Array) -> tuple[Array, Array]:
        found = self._run(points, LANES, True)
        return found[:, 0], found[:, 1:]

    def _run(self, points: Array, lanes: int, gradient: bool) -> Array:
        """A row of results for each point. Spare lanes repeat the last point."""
        with self._lock:
            if (lanes, gradient) not in self._modules:
                (results, *following), states = self._differentiated() if gradient else (self._alone, self._updates)
                module = PointsInLanes(self._point, results, dict(zip(states, following, strict=True)), lanes)
                self._modules[lanes, gradient] = Loaded(module)
        count, size = points.shape
        padded = np.empty((-(-count // lanes) * lanes, 1 + size))
        padded[:count, :size], padded[count:, :size] = points, points[-1:]
        tiles = self._modules[lanes, gradient](padded.reshape(-1, lanes, 1 + size).swapaxes(1, 2))[1]
        return tiles.swapaxes(1, 2).reshape(-1, 1 + size)[:count]

    def _differentiated(self) -> tuple[list[Value], dict[Hashable, Value]]:
        """A state counts toward the density, and through its adjoint toward the later steps."""
        tape, size = self._tape, self._point.length
        states = [x for x in reachable([self._root, *self._updates.values()]) if x.op == "carried"]
        later = [tape.make("carried", (), x.length, x.attr._replace(backward=True)) for x in states]
        passed = [
            tape.total(tape.weigh(y, self._updates[x.attr]), x.length) for x, y in zip(states, later, strict=True)
        ]
        gradient, *shares = adjoints(tape, tape.combine("add", [self._root, *passed]), [self._point, *states])
        updates = self._updates | {x.attr: share for x, share in zip(later, shares, strict=True)}
        results = tape.place([(self._value, 0), (gradient, range(1, 1 + size))], 1 + size)
        ready = (self._value, *(x for x in reachable(shares) if x.op in SINKS))  # before the way back begins
        roots = rebuilt(
            [results, *updates.values()], lambda x: tape.make(x.op, ready, x.length, x.attr) if x in later else x
        )
        return expand(tape, roots), updates

    def _written_out(self, value: Value) -> Value:
        """A product with a data matrix as a sum over its columns, and a recurrence as values that a loop carries."""
        if value.op == "callback":  # its data need lanes too
            args = (self._tape.place([(x, range(x.length))], x.length) if x.known else x for x in value.args)
            return self._tape.make(value.op, tuple(args), value.length, value.attr)
        if value.op != "pick":
            return value
        tape, (source,), where = self._tape, value.args, value.attr
        if is_matrix(where) and source.length <= _MOST_COLUMNS:
            return tape.combine("add", [tape.constant(x) * tape.pick(source, k) for k, x in enumerate(where.array.T)])
        if source.op != "kernel" or not (form := source.attr.recurrence) or None in form.reads:
            return value
        width = len(form.body.states)
        steps = source.length // width - 1
        if not (isinstance(where, range) and where.step == width and len(where) == steps):
            return value
        if self._updates and State(source, 0) not in self._updates:  # the way back is scheduled for only one
            return value
        inputs = tuple(x.args[0] if is_overwritten(x) else x for x in source.args[:-1])
        before = [tape.make("carried", inputs, steps, State(source, k)) for k in range(width)]
        leaves = {input_at(k): x for k, x in enumerate(inputs)}
        leaves |= {read_at(k): before[state] for k, state in enumerate(form.reads)}
        if not self._updates:
            self._updates |= {x.attr: lower(tape, own, leaves) for x, own in zip(before, form.body.states, strict=True)}
        state = before[where.start % width]
        return state if where.start < width else self._updates[state.attr]


def _with_products(root: Value) -> Value:
    """With each sum of logarithms as the logarithm of a product, unless a large factor would magnify its rounding."""
    tape, terms = root.tape, []
    for outer, total in terms_of(root):
        if total.op != "sum":
            terms.append(outer * total)
            continue
        others = [tape.literal(0)]
        for factor, x in terms_of(total.args[0]):
            if x.op in ("log", "log1p") and x.length:
                product = tape.make("sum_of_logs", (x.args[0] + (x.op == "log1p"),), 0, False)
                terms.append(outer * factor * product)
                continue
            if x.op == "softplus" and x.length:
                terms.append(outer * factor * tape.make("sum_of_logs", (one_plus_decay(tape, x.args[0]),), 0, True))
                x = tape.where(x.args[0] > 0, x.args[0], 0)
            others.append(factor * x)
        terms.append(outer * tape.total(tape.combine("add", others), total.args[0].length))
    return tape.combine("add", terms)
