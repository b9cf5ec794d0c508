"""A sum over rows as one loop of LLVM with a point in each vector lane, and its derivatives as a second loop.

The steps of a recurrence must wait for each other, so only this layout fills the lanes for them. Nothing is stored for
each row, but for the states of one block of steps on the way back.
"""

import ctypes
import math
import threading
from collections.abc import Callable
from functools import cached_property

import numpy as np

from bayesc.codegen.adjoint import differentiate
from bayesc.codegen.assembly import LANES, TILE, Assembly, number
from bayesc.codegen.elementary import decay, expand
from bayesc.codegen.instructions import compute
from bayesc.codegen.loops import aligned_zeros
from bayesc.codegen.lowering import is_inline
from bayesc.codegen.machine import function_address
from bayesc.codegen.tape import Tape, Value, reachable
from bayesc.expr import CONDITIONS, Array, Node, ops, walk
from bayesc.expr.operations.scan import input_at, read_at, rows_read
from bayesc.expr.row_sums import RowSum

_TILES_KEPT = 1 << 17  # of states, for the way back: 8 MB
_CACHED = 1 << 15  # numbers of the data that stay in the processor's cache while all the points pass over them
_LARGE = 2.0**300  # a running product is scaled back when it is past this, or its reciprocal
_PARAMETERS = ("ptr %numbers", "ptr %carried", "ptr %columns", "ptr %trace", "i64 %groups", "i64 %first", "i64 %rows")
_LOOP = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4, *[ctypes.c_int64] * 4)


class NotInline(Exception):
    """A row needs a function that only Python has."""


class LaneSum:
    """Its methods take the values of `numbers`, which are nodes of one element, with a column for each point."""

    def __init__(self, form: RowSum) -> None:
        self.numbers: list[Node] = []
        self._form, self._tape, self._columns = form, Tape(), list[Array]()
        self._width = form.scan.shape[1] if form.scan is not None else 0
        self._done: dict[Node, Value] = {}
        self._scratch = threading.local()
        # Only what is picked from the first buffer is differentiated: the states before a step, then the numbers.
        self._varying, self._fixed, self._data, self._carried = (self._tape.make("point", (), 1, k) for k in range(4))
        self._before = [self._leaf(self._varying, k) for k in range(self._width)]
        self._after = self._step(form.scan) if form.scan is not None else []
        self._terms = [(self._value(factor), self._value(x)) for factor, x in form.terms]
        self._addresses = np.array([0, *(column.ctypes.data for column in self._columns)], np.int64)
        self._forward, instructions = self._compiled(self._forward_updates(), backwards=False)
        self.cost = instructions * form.rows // LANES

    def totals(self, numbers: Array) -> Array:
        tiles = _in_tiles(numbers)
        carried = self._at_start(len(tiles))
        trace, rows = aligned_zeros(LANES * (1 + self._width)), self._form.rows
        length = max(1, _CACHED // max(1, len(self._columns))) if len(tiles) > 1 else rows
        for first in range(0, rows, length):
            self._run(self._forward, tiles, carried, trace, first, min(length, rows - first), 0)
        return self._finished(carried)[: numbers.shape[1]]

    def with_derivatives(self, numbers: Array) -> tuple[Array, Array]:
        """The totals, and their derivatives by the numbers."""
        tiles, width, rows = _in_tiles(numbers), self._width, self._form.rows
        length = min(_TILES_KEPT // width, rows) if width else rows
        blocks = [(first, min(length, rows - first), width) for first in range(0, rows, length)]
        carried = self._at_start(len(tiles))
        if (trace := getattr(self._scratch, "trace", None)) is None:
            trace = self._scratch.trace = aligned_zeros(LANES * (1 + length * width))
        adjoints = np.zeros((len(tiles), width + len(numbers), LANES))
        for own, forth, back in zip(tiles[:, None], carried[:, None], adjoints[:, None], strict=True):
            checkpoints = []
            for block in blocks:
                checkpoints.append(forth.copy())
                self._run(self._forward, own, forth, trace, *block)
            for block, checkpoint in zip(blocks[::-1], checkpoints[::-1], strict=True):
                if block is not blocks[-1]:
                    self._run(self._forward, own, checkpoint, trace, *block)
                self._run(self._reverse, own, back, trace, *block)
        derivatives = adjoints[:, width:].swapaxes(0, 1).reshape(len(numbers), -1)
        return self._finished(carried)[: numbers.shape[1]], derivatives[:, : numbers.shape[1]]

    def _run(self, loop: Callable[..., None], tiles: Array, carried: Array, trace: Array, *block: int) -> None:
        loop(
            tiles.ctypes.data,
            carried.ctypes.data,
            self._addresses[1:].ctypes.data,
            trace.ctypes.data,
            len(tiles),
            *block,
        )

    def _at_start(self, groups: int) -> Array:
        carried = np.zeros((groups, self._width + 3, LANES))
        carried[:, -2:] = 1
        return carried

    @np.errstate(all="ignore")
    def _finished(self, carried: Array) -> Array:
        return (carried[:, -3] + np.log(carried[:, -2]) - np.log(carried[:, -1])).ravel()

    def _forward_updates(self) -> list[Value]:
        """The states, the total, and the two parts of a ratio whose logarithm is added at the end, not at each row."""
        tape, terms = self._tape, []
        total, above, below = (self._leaf(self._carried, self._width + k) for k in range(3))

        def scaled(product: Value, is_past: Value, bound: float, sign: int) -> Value:
            terms.append(tape.where(is_past, sign * math.log(bound), 0))
            return tape.where(is_past, product * (1 / bound), product)

        for factor, x in self._terms:
            if factor.equals(-1) and x.op == "softplus":
                terms.append(-tape.where(x.args[0] > 0, x.args[0], 0))
                below = below + below * decay(tape, x.args[0])
                below = scaled(below, below > _LARGE, _LARGE, -1)
            elif factor.equals(1) and x.op == "log" and x.args[0] in self._after:  # the scale of a forward pass
                above = above * x.args[0]
                above = scaled(above, above < 1 / _LARGE, 1 / _LARGE, 1)
                above = scaled(above, above > _LARGE, _LARGE, 1)
            else:
                terms.append(factor * x)
        return [*self._after, total + tape.combine("add", terms), above, below]

    @cached_property
    def _reverse(self) -> Callable[..., None]:
        """It carries the adjoints of the states, and the derivatives so far."""
        tape, count = self._tape, self._width + len(self.numbers)
        tape.formulas = {}
        carried = [self._leaf(self._carried, k) for k in range(count)]
        later = [tape.weigh(adjoint, state) for adjoint, state in zip(carried, self._after, strict=False)]
        step = tape.combine("add", [*(factor * x for factor, x in self._terms), *later])
        gradient = differentiate(tape, tape.make("sum", (step,), 0), self._varying)
        shares = {at.start: x for at, x in zip(gradient.attr, gradient.args, strict=True) if len(at) == LANES}
        updates = [
            shares.get(k * LANES, tape.literal(0)) + (carried[k] if k >= self._width else 0) for k in range(count)
        ]
        return self._compiled(updates, backwards=True)[0]

    def _leaf(self, buffer: Value, position: int) -> Value:
        return self._tape.make("pick", (buffer,), LANES, range(position * LANES, (position + 1) * LANES))

    def _column(self, values: Array) -> Value:
        self._columns.append(np.asarray(values, float))
        return self._leaf(self._data, len(self._columns) - 1)

    def _number(self, node: Node) -> Value:
        if node.settled and (value := self._tape.constant(np.ravel(node.value))).op == "literal":
            return value
        self.numbers.append(ops.reshape(node, ()))
        return self._leaf(self._fixed if node.settled else self._varying, self._width + len(self.numbers) - 1)

    def _step(self, scan: Node) -> list[Value]:
        inner = {input_at(k): self._value(x) for k, x in enumerate(scan.args[:-1])}
        inner |= {read_at(k): self._before[state or 0] for k, state in enumerate(rows_read(scan))}
        for node in walk(scan.attr.states, lambda node: not node.settled):
            if node not in inner:
                inner[node] = self._tape.literal(float(node.value)) if node.settled else self._applied(node, inner)
        return [inner[state] for state in scan.attr.states]

    def _value(self, root: Node) -> Value:
        done, states = self._done, self._form.states

        def opens(node: Node) -> bool:
            return node.size > 1 and not (node.settled or node in done or node in states or node.op == "matmul")

        for node in walk([root], opens):
            if node in done:
                continue
            if node.size == 1:
                done[node] = self._number(node)
            elif node.settled:
                values = node.value
                done[node] = (
                    self._column(values) if (values != values[0]).any() else self._number(ops.number(float(values[0])))
                )
            elif node in states:
                done[node] = (self._before if states[node][1] else self._after)[states[node][0]]
            elif node.op == "matmul":
                columns = enumerate(np.asarray(node.args[0].value, float).T)
                products = [self._column(x) * self._value(ops.take(node.args[1], k)) for k, x in columns]
                done[node] = self._tape.combine(
                    "add", [self._tape.combine("add", products[k::4]) for k in range(min(4, len(products)))]
                )
            else:
                done[node] = self._applied(node, done)
        return done[root]

    def _applied(self, node: Node, done: dict[Node, Value]) -> Value:
        args = [done[arg] for arg in node.args]
        if node.op in ("add", "mul", "broadcast"):
            return self._tape.combine(node.op, args)
        if not is_inline(node) or node.op == "digamma":  # whose derivative is not
            raise NotInline
        return self._tape.apply(node.op, *args)

    def _compiled(self, updates: list[Value], backwards: bool) -> tuple[Callable[..., None], int]:
        """A loop that updates its carried tiles at each row, and how many instructions a row takes.

        Forwards it leaves the states before each step in the trace, `%stride` tiles apart. Backwards it reads them.
        """
        code, width, updates = Assembly(), self._width, expand(self._tape, updates)
        columns: list[str] = []
        for k, column in enumerate(self._columns):  # those of one matrix share a register
            follows = k and column.strides[0] > 8 and self._addresses[k + 1] - self._addresses[k] == 8
            columns.append(columns[-1] if follows else code.load("ptr", code.offset("%columns", k)))

        def tiles_at(pointer: str, row: str, stride: int | str, count: int) -> list[str]:
            start = code.offset(pointer, code.let(f"mul i64 {row}, {stride}"), TILE)
            return [code.offset(start, k, TILE) for k in range(count)]

        with code.loop("%groups", 1) as group:
            numbers = [
                code.load(TILE, at) for at in tiles_at("%numbers", group.index, len(self.numbers), len(self.numbers))
            ]
            places = tiles_at("%carried", group.index, len(updates), len(updates))
            firsts, last = [code.load(TILE, at) for at in places], code.let("sub i64 %rows, 1")
            with code.loop("%rows", 1) as loop:
                first_line, carried = len(code.lines), [loop.carry(TILE, first) for first in firsts]
                step = code.let(f"sub i64 {last}, {loop.index}") if backwards else loop.index
                row, trace = code.let(f"add i64 %first, {step}"), tiles_at("%trace", step, "%stride", width)
                before = [code.load(TILE, at) for at in trace] if backwards else carried[:width]
                for state, at in zip(before, () if backwards else trace, strict=False):
                    code.store(TILE, state, at)
                data = []
                for k, (base, column) in enumerate(zip(columns, self._columns, strict=True)):
                    start = code.offset(base, code.let(f"mul i64 {row}, {column.strides[0]}"), "i8")
                    data.append(code.splat(code.load("double", code.offset(start, k - columns.index(base)))))
                leaves = {self._varying: before + numbers, self._fixed: before + numbers}
                results = _emitted(code, updates, leaves | {self._data: data, self._carried: carried})
                for name, result in zip(carried, results, strict=True):
                    loop.update(name, result)
                instructions = len(code.lines) - first_line
            for result, at in zip(results, places, strict=True):
                code.store(TILE, result, at)
        return _LOOP(function_address(code.function([*_PARAMETERS, "i64 %stride"]))), instructions


def _emitted(code: Assembly, roots: list[Value], leaves: dict[Value, list[str]]) -> list[str]:
    registers: dict[Value, str] = {}

    def as_number(value: Value) -> str:
        return (
            code.let(f"uitofp <{LANES} x i1> {registers[value]} to {TILE}")
            if value.op in CONDITIONS
            else registers[value]
        )

    def as_flag(value: Value) -> str:
        return (
            registers[value]
            if value.op in CONDITIONS
            else code.let(f"fcmp une {TILE} {registers[value]}, zeroinitializer")
        )

    for value in reachable(roots, lambda value: value.op != "pick"):
        if value.op == "pick":
            registers[value] = leaves[value.args[0]][value.attr.start // LANES]
        elif value.known:
            registers[value] = number(float(value.attr), True)
        else:
            wide = Value(value.tape, value.op, value.args, LANES, value.attr)
            registers[value] = compute(code, wide, as_number, as_flag)
    return [as_number(root) for root in roots]


def _in_tiles(numbers: Array) -> Array:
    """(groups, numbers, lanes). Spare lanes repeat the last point."""
    count = numbers.shape[1]
    chosen = np.minimum(np.arange(-(-count // LANES) * LANES), count - 1)
    return np.ascontiguousarray(numbers[:, chosen].reshape(len(numbers), -1, LANES).swapaxes(0, 1))
