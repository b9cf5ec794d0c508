"""Reading and adding to a tile of scattered positions. Tiles of one position, or of neighbours, take a short cut."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesc.codegen.assembly import LANES, TILE, Assembly
from bayesc.codegen.tape import Where, positions_of
from bayesc.expr import Array

_MOSTLY = 0.5  # the share of the tiles from which a short cut repays its branch


class Tiles(NamedTuple):
    table: Array  # a row for each tile: its positions, and then whether it has the usual stride
    stride: int | None  # 0 or 1, if most tiles have it


def tiles_of(where: Where) -> Tiles:
    positions = positions_of(where)
    tiles = np.pad(positions.astype(np.int32), (0, -len(positions) % LANES), "edge").reshape(-1, LANES)
    for stride in (0, 1):
        if (regular := (np.diff(tiles) == stride).all(1)).mean() > _MOSTLY:
            return Tiles(np.column_stack([tiles, regular]), stride)
    return Tiles(tiles, None)


class Scattered:
    """The places in `buffer` of the tile that starts at element `index`. `table` is the address of the tiles'."""

    def __init__(self, code: Assembly, buffer: str, tiles: Tiles, table: str, index: str) -> None:
        self._code, self._buffer, self._stride = code, buffer, tiles.stride
        number = code.let(f"udiv exact i64 {index}, {LANES}")
        self._row = code.offset(table, code.let(f"mul i64 {number}, {tiles.table.shape[1]}"), "i32")

    def pointer(self, lane: int) -> str:
        return self._code.offset(self._buffer, self._code.let(f"zext i32 {self._entry(lane)} to i64"))

    def read(self) -> str:
        code = self._code
        return self._either(
            lambda: code.load(TILE, self.pointer(0)) if self._stride else code.splat(self._load(0)),
            lambda: code.tile_of([self._load(lane) for lane in range(LANES)]),
        )

    def add(self, amounts: str) -> None:
        code = self._code

        def add_to(lane: int, kind: str, amount: str) -> str:
            code.accumulate(kind, amount, self.pointer(lane))
            return "poison"

        def each_lane() -> str:
            for lane, amount in enumerate(code.lanes_of(amounts)):
                add_to(lane, "double", amount)
            return "poison"

        self._either(
            lambda: add_to(0, TILE, amounts) if self._stride else add_to(0, "double", code.sum_of(amounts)), each_lane
        )

    def _entry(self, column: int) -> str:
        return self._code.load("i32", self._code.offset(self._row, column, "i32"))

    def _load(self, lane: int) -> str:
        return self._code.load("double", self.pointer(lane))

    def _either(self, regular: Callable[[], str], irregular: Callable[[], str]) -> str:
        if self._stride is None:
            return irregular()
        return self._code.branch(self._code.let(f"icmp ne i32 {self._entry(LANES)}, 0"), regular, irregular)
