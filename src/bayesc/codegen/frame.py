"""What every compiled density has, whichever way it fills the vector lanes.

    double density(double *point, double *gradient, double *workspace)
    void batch(double *points, double *gradients, double *workspace, double *values, int64 count)

The workspace starts with the address of a table, which holds every number from the data and the address of every
array and function, so the code depends on nothing but the model's structure.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayesc.codegen.assembly import LANES, Assembly
from bayesc.codegen.tape import Call, Value
from bayesc.expr import Array


class InPython(NamedTuple):
    function: Callable[..., None]
    lengths: list[int]  # of the flat arrays that it takes, of which the first is an output


class Module:
    """`text`, and what it needs: a `table` of numbers, arrays and functions, and `size` doubles of workspace."""

    def __init__(self, lanes: int = LANES) -> None:
        self.text = ""
        self.table: list[Any] = []
        self.size = LANES
        self.cost = 0  # instructions run for one point
        self._code = Assembly(lanes)
        self._table = self._code.load("ptr", "%work")
        self._entries: dict[Any, int] = {}
        self._offsets: dict[Value, int] = {}  # of the buffers in the workspace

    def _entry(self, content: Any, key: Any = None) -> str:
        """Load a new entry of the table, or the one that was made for `key`."""
        position = len(self.table) if key is None else self._entries.setdefault(key, len(self.table))
        if position == len(self.table):
            self.table.append(content() if key is not None else content)
        return self._code.load(
            "double" if isinstance(content, float) else "ptr", self._code.offset(self._table, position)
        )

    def _room(self, value: Value, size: int) -> str:
        """The address of its buffer in the workspace."""
        if value not in self._offsets:
            self._offsets[value] = self.size
            self.size += size
        return self._code.offset("%work", self._offsets[value])

    def _call(self, sink: Value, buffer_of: Callable[[Value], str], lanes: int = 1) -> None:
        """A callback works element by element, so it can take all the lanes as one array."""
        code, call = self._code, sink.attr
        if sink.op == "callback":
            call = Call(partial(_store, call.function), None, (sink.length,), None)
        pointers = [code.offset(buffer_of(sink), sum(call.outputs[:k])) for k in range(len(call.outputs))]
        pointers += map(buffer_of, sink.args)
        if call.sizes is None:
            lengths = [lanes * length for length in (*call.outputs, *(arg.length for arg in sink.args))]
            function = self._entry(InPython(call.function, lengths))
            self.cost += 20_000 + 200 * sink.length
        else:
            function = self._entry(call.function)
            pointers.append(self._entry(np.array(call.sizes, np.int64)))
            self.cost += 200 + sink.length * call.sizes[-1]
        code.call(function, *pointers)

    def _finish(self, result: str, stride: int) -> None:
        """In a batch, the points and the gradients lie `stride` apart."""
        code, batch = self._code, Assembly()
        with batch.loop("%count", 1) as loop:
            start = batch.let(f"mul i64 {loop.index}, {stride}")
            point, gradient = batch.offset("%points", start), batch.offset("%gradients", start)
            value = batch.let(f"call double @density(ptr {point}, ptr {gradient}, ptr %work)")
            batch.store("double", value, batch.offset("%values", loop.index))
        # Without `alignstack`, a vector that is spilled to the stack would straddle two cache lines.
        self.text = "\n".join([
            *code.declarations,
            "define double @density(ptr %point, ptr %gradient, ptr %work) noinline nounwind alignstack(64) {",
            *code.lines, f"ret double {result}", "}",
            "define void @batch(ptr %points, ptr %gradients, ptr %work, ptr %values, i64 %count) nounwind {",
            *batch.lines, "ret void", "}",
        ])  # fmt: skip


def _store(function: Callable[..., Array], result: Array, *operands: Array) -> None:
    result[:] = function(*operands)
