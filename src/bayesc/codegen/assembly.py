"""LLVM's text, one instruction at a time. A tile is a vector of `LANES` doubles."""

import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

LANES = 8
TILE = f"<{LANES} x double>"
_USUALLY = '!{!"branch_weights", i32 16, i32 1}'


def of_width(kind: str, lanes: int) -> str:
    return f"<{lanes} x {kind}>" if lanes else kind


def number(value: float, wide: int) -> str:
    bits = "0x" + struct.pack(">d", value).hex().upper()
    return f"splat (double {bits})" if wide else bits


def integer(value: int, wide: int) -> str:
    return f"splat (i64 {value})" if wide else str(value)


class Loop:
    """A loop that runs at least once. `carried` holds the type, first value and next value of each of its variables."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.index = ""
        self.carried: dict[str, list[str]] = {}

    def carry(self, kind: str, first: str) -> str:
        name = f"%{self.label}.{len(self.carried)}"
        self.carried[name] = [kind, first]
        return name

    def update(self, name: str, value: str) -> None:
        self.carried[name].append(value)


class Assembly:
    """The body of one function."""

    def __init__(self, lanes: int = LANES) -> None:
        self.lanes, self.tile = lanes, of_width("double", lanes)
        self.lines = ["start:"]
        self.declarations: dict[str, None] = {}
        self.rare = 0  # the lines that seldom run
        self._block = "start"

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def let(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def intrinsic(self, name: str, result: str, *arguments: tuple[str, str], flags: str = "") -> str:
        self.declarations[f"declare {result} @llvm.{name}({', '.join(kind for kind, _ in arguments)})"] = None
        return self.let(f"call {flags} {result} @llvm.{name}({', '.join(map(' '.join, arguments))})")

    def math(self, name: str, kind: str, *operands: str) -> str:
        suffix = "f64" if kind == "double" else f"v{self.lanes}f64"
        return self.intrinsic(f"{name}.{suffix}", kind, *((kind, operand) for operand in operands))

    def offset(self, pointer: str, count: int | str, kind: str = "double") -> str:
        return self.let(f"getelementptr {kind}, ptr {pointer}, i64 {count}") if count else pointer

    def load(self, kind: str, pointer: str) -> str:
        return self.let(f"load {kind}, ptr {pointer}, align {4 if kind == 'i32' else 8}")

    def store(self, kind: str, value: str, pointer: str) -> None:
        self.do(f"store {kind} {value}, ptr {pointer}, align 8")

    def accumulate(self, kind: str, amount: str, pointer: str, greatest: bool = False) -> str:
        """Add to what is stored, or keep the greater."""
        old = self.load(kind, pointer)
        new = self.math("maximum", kind, old, amount) if greatest else self.add(kind, old, amount)
        self.store(kind, new, pointer)
        return new

    def copy(self, source: str, target: str, count: int | str) -> None:
        size = self.let(f"mul i64 8, {count}")
        self.declarations["declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)"] = None
        self.do(f"call void @llvm.memcpy.p0.p0.i64(ptr {target}, ptr {source}, i64 {size}, i1 false)")

    def splat(self, value: str, kind: str = "double") -> str:
        wide = of_width(kind, self.lanes)
        first = self.let(f"insertelement {wide} poison, {kind} {value}, i64 0")
        return self.let(f"shufflevector {wide} {first}, {wide} poison, <{self.lanes} x i32> zeroinitializer")

    def tile_of(self, scalars: list[str]) -> str:
        tile = "poison"
        for lane, scalar in enumerate(scalars):
            tile = self.let(f"insertelement {TILE} {tile}, double {scalar}, i64 {lane}")
        return tile

    def lanes_of(self, tile: str) -> list[str]:
        return [self.let(f"extractelement {TILE} {tile}, i64 {lane}") for lane in range(LANES)]

    def sum_of(self, tile: str) -> str:
        name = f"vector.reduce.fadd.v{LANES}f64"
        return self.intrinsic(name, "double", ("double", "-0.0"), (TILE, tile), flags="reassoc")

    def add(self, kind: str, x: str, y: str) -> str:
        return self.let(f"fadd contract {kind} {x}, {y}")

    def multiply_add(self, x: str, y: str, total: str) -> str:
        return self.add(self.tile, self.let(f"fmul contract {self.tile} {x}, {y}"), total)

    @contextmanager
    def loop(self, stop: int | str, step: int = LANES) -> Iterator[Loop]:
        loop, before = Loop(f"loop{len(self.lines)}"), self._block
        self.do(f"br label %{loop.label}")
        self._begin(loop.label)
        header = len(self.lines) - 1
        loop.index = loop.carry("i64", "0")
        yield loop
        following = self.let(f"add nuw nsw i64 {loop.index}, {step}")
        loop.update(loop.index, following)
        for name, (kind, first, last) in loop.carried.items():
            self.lines[header] += f"\n{name} = phi {kind} [{first}, %{before}], [{last}, %{self._block}]"
        self.do(f"br i1 {self.let(f'icmp ult i64 {following}, {stop}')}, label %{loop.label}, label %{loop.label}.end")
        self._begin(f"{loop.label}.end")

    def branch(self, condition: str, usual: Callable[[], str], otherwise: Callable[[], str]) -> str:
        """The tile that is computed by one of two pieces of code."""
        label, incoming = f"branch{len(self.lines)}", []
        self.do(f"br i1 {condition}, label %{label}.0, label %{label}.1, !prof {_USUALLY}")
        for side, write in enumerate((usual, otherwise)):
            first = len(self.lines)
            self._begin(f"{label}.{side}")
            incoming.append(f"[{write()}, %{self._block}]")
            self.do(f"br label %{label}.end")
        self.rare += len(self.lines) - first
        self._begin(f"{label}.end")
        return self.let(f"phi {self.tile} {', '.join(incoming)}")

    def function(self, pointers: Iterable[str]) -> str:
        """The text of a module in which this is the function `run`."""
        head = f"define void @run({', '.join(f'ptr {name}' for name in pointers)}) nounwind {{"
        return "\n".join([*self.declarations, head, *self.lines, "ret void", "}"])

    def call(self, function: str, *pointers: str) -> None:
        self.do(f"call void {function}({', '.join(f'ptr {pointer}' for pointer in pointers)})")

    def _begin(self, label: str) -> None:
        self.do(f"{label}:")
        self._block = label
