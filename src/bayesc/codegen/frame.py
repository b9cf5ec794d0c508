"""What every compiled density has, whichever way it fills the vector lanes.

    double density(double *point, double *gradient, double *workspace)
    void batch(double *points, double *gradients, double *workspace, double *values, int64 count)

The workspace starts with the address of a table, which holds every number from the data and the address of every
array and function, so the code depends on nothing but the model's structure.
"""

from typing import Any

from bayesc.codegen.assembly import LANES, Assembly
from bayesc.codegen.tape import Value


class Module:
    """`text`, and what it needs: a `table` of numbers, arrays and calling values, and `size` doubles of workspace."""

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
