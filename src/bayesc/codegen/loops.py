"""A tape as LLVM for one point, with its vectors in fused loops over tiles. Every buffer is padded with zeros."""

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from bayesc.codegen.assembly import LANES, TILE, Loop, number, of_width
from bayesc.codegen.frame import Module
from bayesc.codegen.gathers import Scattered, tiles_of
from bayesc.codegen.instructions import Registers
from bayesc.codegen.schedule import Pass, Task, schedule
from bayesc.codegen.tape import BUFFERS, IndexMap, Value, Where, is_overwritten
from bayesc.expr import Array

_CACHED, _MOST_DECIMALS = 30_000, 8  # numbers that stay near the processor as doubles, and digits after the point
_FLAGS = of_width("i1", LANES)
_LANE_NUMBERS = "<" + ", ".join(f"i64 {lane}" for lane in range(LANES)) + ">"


def aligned_zeros(*shape: int) -> Array:
    """An array that starts on a cache line, with a tile to spare after it."""
    size = math.prod(shape)
    room = np.zeros(size + 2 * LANES)
    start = -room.ctypes.data // 8 % LANES
    return room[start : start + size].reshape(shape)


def _padded(count: int) -> int:
    return -(-count // LANES) * LANES


class RowsInLanes(Module):
    def __init__(self, point: Value, log_density: Value, gradient: Value) -> None:
        super().__init__()
        code, self._registers = self._code, Registers(self._code)
        self._design, self._tiles = cache(_packed), cache(tiles_of)
        self._index = ""  # of the loop being written
        code.copy("%point", self._buffer(point), point.length)
        passes = schedule([log_density, gradient])
        self._kept = {value for one in passes for value in one.recalled}
        for one in passes:
            if one.tasks[0].length:
                self._pass(one)
            else:
                for task in one.tasks:
                    self._single(task)
        code.copy(self._buffer(gradient), "%gradient", gradient.length)
        self._finish(self._scalar(log_density), point.length)
        self.cost += len(code.lines)

    def _buffer(self, value: Value) -> str:
        if value.op == "setting":
            return self._entry(value.attr)
        if value.op == "constant":
            return self._entry(lambda: np.pad(value.attr.astype(float), (0, LANES)), value)
        return self._room(value, _padded(value.length) + LANES)

    def _clear(self, sink: Value) -> None:
        """Prepare a buffer that is met for the first time."""
        if sink.op != "sum" and sink not in self._offsets:
            buffer = self._buffer(sink)
            if not is_overwritten(sink):
                with self._code.loop(sink.length) as loop:
                    self._code.store(TILE, number(_neutral(sink), True), self._code.offset(buffer, loop.index))

    def _scalar(self, root: Value) -> str:
        return self._registers.scalar(root, self._read)

    def _read(self, leaf: Value) -> str:
        if leaf.op == "constant":
            return self._entry(float(leaf.attr))
        return self._code.load("double", self._code.offset(self._buffer(leaf.args[0]), leaf.attr))

    def _single(self, task: Task) -> None:
        code, sink = self._code, task.sink
        if sink.op in ("place", "peak"):
            self._clear(sink)
            target = code.offset(self._buffer(sink), sink.attr[task.position])
            code.accumulate("double", self._scalar(task.source), target, sink.op == "peak")
        else:
            self._call(sink, self._buffer)

    def _pass(self, one: Pass) -> None:
        code, tasks, values, length = self._code, one.tasks, one.values, one.tasks[0].length
        for value in values:
            if not value.length:
                self._scalar(value)
        for task in tasks:
            self._clear(task.sink)
        # The data are laid out tile by tile, so that one stream brings all the columns.
        columns = [value for value in values if value.length and value.op == "constant"]
        data = self._entry(lambda: _tiles([column.attr for column in columns], length), (length, *columns))
        sums, first_line = {}, len(code.lines) - code.rare
        with code.loop(length) as loop:
            self._index = loop.index
            tile = code.offset(data, code.let(f"mul i64 {loop.index}, {len(columns)}"))
            for position, column in enumerate(columns):
                self._registers[column] = code.load(TILE, code.offset(tile, position * LANES))
            for value in values:
                if value.length and value.op != "constant":
                    self._registers[value] = self._vector(value, value in one.recalled)
                    if value in self._kept and value not in one.recalled:
                        code.store(TILE, self._registers[value], code.offset(self._buffer(value), loop.index))
            left = code.splat(code.let(f"sub i64 {length}, {loop.index}"), "i64")
            inside = code.let(f"icmp ult {of_width('i64', LANES)} {_LANE_NUMBERS}, {left}")
            for task in tasks:
                amount = self._registers.number(task.source, LANES)
                if task.sink.op == "sum":
                    sums[task.sink] = self._add_up(loop, amount, inside if length % LANES else None)
                    continue
                if length % LANES:
                    neutral = number(_neutral(task.sink), True)
                    amount = code.let(f"select {_FLAGS} {inside}, {TILE} {amount}, {TILE} {neutral}")
                self._write(task.sink, task.sink.attr[task.position], amount)
        self.cost += (len(code.lines) - code.rare - first_line) * (length // LANES)
        self._registers |= {sink: code.sum_of(total) for sink, total in sums.items()}

    def _add_up(self, loop: Loop, amount: str, inside: str | None) -> str:
        old = loop.carry(TILE, "zeroinitializer")
        new = self._code.add(TILE, amount, old)
        if inside:
            new = self._code.let(f"select {_FLAGS} {inside}, {TILE} {new}, {TILE} {old}")
        loop.update(old, new)
        return new

    def _vector(self, value: Value, recalled: bool) -> str:
        code = self._code
        if recalled or value.op in BUFFERS:
            return code.load(TILE, code.offset(self._buffer(value), self._index))
        if value.op != "pick":
            return self._registers.compute(value)
        buffer, where = self._buffer(value.args[0]), value.attr
        if isinstance(where, range) and where.step == 1:
            return code.load(TILE, code.offset(code.offset(buffer, where.start), self._index))
        if isinstance(where, range) or where.array.ndim == 1:
            return self._places(buffer, where).read()
        rows, totals = self._design_rows(where), []
        with code.loop(where.array.shape[1]) as across:
            weights = code.load(TILE, code.offset(buffer, across.index))
            for row in rows:
                total = across.carry(TILE, "zeroinitializer")
                totals.append(code.multiply_add(row(across.index), weights, total))
                across.update(total, totals[-1])
        return self._in_units(where, code.tile_of([code.sum_of(total) for total in totals]))

    def _write(self, sink: Value, where: Where, amount: str) -> None:
        code, buffer = self._code, self._buffer(sink)
        if is_overwritten(sink):
            code.store(TILE, amount, code.offset(buffer, self._index))
        elif isinstance(where, range) and where.step == 1 and sink.op == "place":
            code.accumulate(TILE, amount, code.offset(code.offset(buffer, where.start), self._index))
        elif isinstance(where, IndexMap) and where.array.ndim == 2:
            rows, weights = (
                self._design_rows(where),
                [code.splat(lane) for lane in code.lanes_of(self._in_units(where, amount))],
            )
            with code.loop(sink.length) as across:
                target = code.offset(buffer, across.index)
                total = code.load(TILE, target)
                for row, weight in zip(rows, weights, strict=True):
                    total = code.multiply_add(row(across.index), weight, total)
                code.store(TILE, total, target)
        elif sink.op == "place":
            self._places(buffer, where).add(amount)
        else:
            places = self._places(buffer, where)
            for lane, scalar in enumerate(code.lanes_of(amount)):
                code.accumulate("double", scalar, places.pointer(lane), greatest=True)

    def _places(self, buffer: str, where: Where) -> Scattered:
        tiles = self._tiles(where)
        return Scattered(self._code, buffer, tiles, self._entry(lambda: tiles.table, where), self._index)

    def _design_rows(self, design: IndexMap) -> list[Callable[[str], str]]:
        """For each of this tile's rows of a wide matrix, what loads a tile of it from a column on."""
        code, matrix = self._code, self._design(design)[0]
        kind, width = "double" if matrix.dtype == float else f"i{8 * matrix.itemsize}", matrix.shape[1]

        def load(row: str, column: str) -> str:
            tile = code.let(f"load {of_width(kind, LANES)}, ptr {code.offset(row, column, kind)}, align 2")
            return tile if kind == "double" else code.let(f"sitofp {of_width(kind, LANES)} {tile} to {TILE}")

        self.cost += design.array.size // 4
        start = code.offset(self._entry(lambda: matrix, design), code.let(f"mul i64 {self._index}, {width}"), kind)
        return [partial(load, code.offset(start, lane * width, kind)) for lane in range(LANES)]

    def _in_units(self, design: IndexMap, tile: str) -> str:
        return self._code.let(f"fmul {TILE} {tile}, {self._code.splat(self._entry(self._design(design)[1]))}")


def _packed(weights: IndexMap) -> tuple[Array, float]:
    """A padded matrix, and its unit. Memory bounds a large product, so decimals of few digits are held as integers."""
    design, matrix, unit = weights.array, None, 1.0
    shape = _padded(design.shape[0]), _padded(design.shape[1])
    for power in 10.0 ** np.arange(_MOST_DECIMALS + 1) if design.size > _CACHED else ():
        if all((np.round(rows * power) / power == rows).all() for rows in (design[:1], design)):
            if (largest := max(design.max(), -design.min()) * power) < 2**31 - 1:
                matrix, unit = np.zeros(shape, np.int16 if largest < 2**15 - 1 else np.int32), float(1 / power)
                design = np.round(design * power)
            break
    matrix = aligned_zeros(*shape) if matrix is None else matrix
    matrix[: design.shape[0], : design.shape[1]] = design
    return matrix, unit


def _neutral(sink: Value) -> float:
    return -math.inf if sink.op == "peak" else 0.0


def _tiles(columns: list[Array], length: int) -> Array:
    """The last row is repeated to fill the last tile, since other numbers could be slow to compute with."""
    full = length // LANES
    tiles = aligned_zeros(_padded(length) // LANES, len(columns), LANES)
    for position, column in enumerate(columns):
        tiles[:full, position] = column[: full * LANES].reshape(full, LANES)
        tiles[full:, position] = column[np.minimum(np.arange(LANES) + full * LANES, length - 1)]
    return tiles
