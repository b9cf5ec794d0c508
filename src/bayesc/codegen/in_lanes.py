"""A tape as LLVM with a point in each vector lane: every number is a tile, and a loop takes one row at a time.

For many points this is the quicker layout. Nothing is gathered, and even the steps of a recurrence fill the lanes.
"""

import math
from collections.abc import Hashable, Mapping

import numpy as np

from bayesc.codegen.assembly import Loop, number, of_width
from bayesc.codegen.frame import Module
from bayesc.codegen.instructions import Registers
from bayesc.codegen.schedule import Task, passes
from bayesc.codegen.tape import BUFFERS, Value, Where, reachable

_RANGE = 2.0**900  # a running product stays between this and its reciprocal
_READ = BUFFERS | {"pick", "carried"}


class PointsInLanes(Module):
    """It reads a tile for each element of the `point`, and leaves one for each of the `results` in `%gradient`.

    `updates` has the next value of each `carried` one, by its `State`.
    """

    def __init__(self, point: Value, results: Value, updates: Mapping[Hashable, Value], lanes: int) -> None:
        super().__init__(lanes)
        code, self._updates, self._registers = self._code, updates, Registers(self._code, lanes)
        self._keeps_states = results.length > 1  # for the way back
        code.copy("%point", self._place(point, 0), point.length * lanes)
        for tasks in passes([results]):
            for call in (task.sink for task in tasks if task.sink.op == "callback"):
                self._call(call, lambda buffer: self._place(buffer, 0), lanes)
            if others := [task for task in tasks if task.sink.op != "callback"]:
                self._pass(others)
        code.copy(self._place(results, 0), "%gradient", results.length * lanes)
        self._finish("0.0", (1 + point.length) * lanes)

    def _place(self, buffer: Value, position: int | str) -> str:
        code = self._code
        return code.offset(self._room(buffer, max(buffer.length, 1) * code.lanes), position, code.tile)

    def _read(self, buffer: Value, position: int | str) -> str:
        code = self._code
        if buffer.op != "constant":
            return code.load(code.tile, self._place(buffer, position))
        if not buffer.length:
            return code.splat(self._entry(float(buffer.attr)))
        column = np.asarray(buffer.attr, float)  # read where it lies, so that large data are not copied
        return code.splat(
            code.load("double", code.offset(self._entry(column), position, f"[{column.strides[0]} x i8]"))
        )

    def _position(self, where: Where, row: str) -> int | str:
        code = self._code
        if isinstance(where, int):
            return where
        if isinstance(where, range):
            return code.let(f"add i64 {where.start}, {code.let(f'mul i64 {row}, {where.step}')}")
        position = code.load("i32", code.offset(self._entry(where.array), row, "i32"))
        return code.let(f"zext i32 {position} to i64")

    def _value(self, value: Value, row: str) -> str:
        if value.op == "pick":
            return self._read(value.args[0], self._position(value.attr, row))
        if value.op in _READ:
            return self._read(value, row)
        if value.op in ("exp", "log"):
            return self._by_library(value.op, self._registers.number(value.args[0]))
        return self._registers.compute(value)

    def _by_library(self, op: str, x: str) -> str:
        """The C library takes a call for each lane, so those are written out once, in a function."""
        tile, name = self._code.tile, f"{op}.v{self._code.lanes}f64"
        self._code.declarations[f"declare {tile} @llvm.{name}({tile})"] = None
        body = f"%y = call {tile} @llvm.{name}({tile} %x) ret {tile} %y"
        self._code.declarations[f"define internal {tile} @{name}({tile} %x) noinline nounwind {{ {body} }}"] = None
        return self._code.let(f"call {tile} @{name}({tile} {x})")

    def _pass(self, tasks: list[Task]) -> None:
        code, registers, length = self._code, self._registers, tasks[0].length
        values, carried = self._needed([task.source for task in tasks])
        for value in values:
            if not value.length and value not in registers and value.op != "literal":
                registers[value] = self._value(value, "")
        for sink in dict.fromkeys(task.sink for task in tasks if task.sink not in self._offsets):
            with code.loop(max(sink.length, 1), 1) as loop:
                neutral = number(-math.inf if sink.op == "peak" else 0, True)
                code.store(code.tile, neutral, self._place(sink, loop.index))
        with code.loop(max(length, 1), 1) as loop:
            is_backward = any(state.attr.backward for state in carried)
            row = code.let(f"sub i64 {length - 1}, {loop.index}") if is_backward else loop.index
            for value in values:
                if value in carried:
                    registers[value] = loop.carry(code.tile, "zeroinitializer")
                    if self._keeps_states and not is_backward:
                        code.store(code.tile, registers[value], self._place(value, row))
                elif value.length:
                    registers[value] = self._value(value, row)
            for state in carried:
                loop.update(registers[state], registers.number(self._updates[state.attr]))
            ends = [self._do(task, loop, row) for task in tasks]
        for task, end in zip(tasks, ends, strict=True):
            if task.sink.op == "sum":
                registers[task.sink] = end
            elif task.sink.op == "sum_of_logs":
                registers[task.sink] = self._accumulate(task.sink, 0, self._by_library("log", end))

    def _needed(self, sources: list[Value]) -> tuple[list[Value], list[Value]]:
        """All that a pass reads or computes, and the states that it carries. Going back, it reads the forward ones."""

        def is_computed(value: Value) -> bool:
            return value.op not in _READ and (value.length > 0 or value not in self._registers)

        carried: list[Value] = []
        while True:
            values = reachable([*sources, *(self._updates[state.attr] for state in carried)], is_computed)
            states = [value for value in values if value.op == "carried"]
            states = [state for state in states if state.attr.backward] or states
            if states == carried:
                return values, carried
            carried = states

    def _do(self, task: Task, loop: Loop, row: str) -> str:
        code, sink, amount = self._code, task.sink, self._registers.number(task.source)
        if sink.op in BUFFERS:
            return self._accumulate(sink, self._position(sink.attr[task.position], row), amount)
        old = loop.carry(code.tile, number(sink.op != "sum", True))
        new = code.add(code.tile, old, amount) if sink.op == "sum" else self._times(sink, old, amount, row)
        loop.update(old, new)
        return new

    def _times(self, sink: Value, product: str, factor: str, row: str) -> str:
        """The next running product of a sum of logarithms. Only when some lane may leave the range are any taken."""
        code, flags = self._code, of_width("i1", self._code.lanes)
        following = code.let(f"fmul {code.tile} {product}, {factor}")
        if sink.attr:  # it at most doubles
            inside = code.let(f"icmp ne i64 {code.let(f'and i64 {row}, 511')}, 511")
        else:
            high = code.let(f"fcmp ogt {code.tile} {following}, {number(_RANGE, True)}")
            low = code.let(f"fcmp olt {code.tile} {following}, {number(1 / _RANGE, True)}")
            outside = code.let(f"bitcast {flags} {code.let(f'or {flags} {high}, {low}')} to i{code.lanes}")
            inside = code.let(f"icmp eq i{code.lanes} {outside}, 0")

        def afresh() -> str:
            self._accumulate(sink, 0, self._by_library("log", product))
            total = self._accumulate(sink, 0, self._by_library("log", factor))
            # It is 1, or NaN in a lane that is lost, which then never comes here again.
            return code.multiply_add(total, "zeroinitializer", number(1, True))

        return code.branch(inside, lambda: following, afresh)

    def _accumulate(self, sink: Value, position: int | str, amount: str) -> str:
        return self._code.accumulate(self._code.tile, amount, self._place(sink, position), sink.op == "peak")
