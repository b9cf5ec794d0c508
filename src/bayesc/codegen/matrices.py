"""Products, Cholesky factors and triangular inverses of stacks of matrices, as calls of LLVM written for their sizes.

A row of a small matrix is a few tiles. Large ones go to BLAS and LAPACK, whose addresses come in the call's `sizes`.
"""

import ctypes
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from typing import NamedTuple

from bayesc.codegen.assembly import LANES, TILE, Assembly, number
from bayesc.codegen.tape import Call

_WIDEST_ROW = 32  # that stays in a few registers
_LARGEST_PRODUCT = 20_000  # multiplications, from which BLAS repays its call
_ROUTINES = ("dgemm", "dpotrf", "dtrtri")


class _Matrix(NamedTuple):
    pointer: str
    rows: int
    columns: int
    flipped: bool = False  # it lies in memory as its transpose

    @property
    def transposed(self) -> "_Matrix":
        return _Matrix(self.pointer, self.columns, self.rows, not self.flipped)


@lru_cache
def product_call(count: int, rows: int, inner: int, columns: int, varying: tuple[bool, bool]) -> Call:
    def forward(code: _Algebra, product: _Matrix, left: _Matrix, right: _Matrix) -> None:
        code.multiply(left, right, product)

    def reverse(code: _Algebra, *matrices: _Matrix) -> None:
        to_left, to_right, adjoint, _, left, right = matrices
        if varying[0]:
            code.multiply(adjoint, right.transposed, to_left)
        if varying[1]:
            code.multiply(left.transposed, adjoint, to_right)

    return _call(forward, reverse, count, (rows, columns), (rows, inner), (inner, columns))


@lru_cache
def cholesky_call(count: int, side: int) -> Call:
    """NaN appears where a matrix is not positive definite."""

    def reverse(code: _Algebra, share: _Matrix, adjoint: _Matrix, lower: _Matrix, _: _Matrix) -> None:
        inverse, middle, half = (code.scratch(side, side) for _ in range(3))
        code.invert(inverse, lower)
        code.multiply(lower.transposed, adjoint, half)
        code.fill(middle, lambda i, j: code.times(0.5, code.lower(i, j, code.get(half, i, j), code.get(half, j, i))))
        code.multiply(middle, inverse, half)
        code.multiply(inverse.transposed, half, share)

    return _call(_Algebra.cholesky, reverse, count, (side, side), (side, side))


@lru_cache
def inverse_call(count: int, side: int) -> Call:
    """Of lower triangles."""

    def reverse(code: _Algebra, share: _Matrix, adjoint: _Matrix, inverse: _Matrix, _: _Matrix) -> None:
        code.multiply(adjoint, inverse.transposed, half := code.scratch(side, side))
        code.multiply(inverse.transposed, half, share)
        code.fill(share, lambda i, j: code.lower(i, j, code.times(-1, code.get(share, i, j))))

    return _call(_Algebra.invert, reverse, count, (side, side), (side, side))


def _call(
    forward: Callable[..., None],
    reverse: Callable[..., None],
    count: int,
    result: tuple[int, int],
    *operands: tuple[int, int],
) -> Call:
    codes = _Algebra(forward, count, result, *operands), _Algebra(reverse, count, *operands, result, result, *operands)
    routines = _addresses() if any(code.calls_out for code in codes) else ()
    # The last size tells the cost of each element of the result.
    sizes = (*routines, operands[0][1] // 2 + 1)
    return Call(codes[0].text, codes[1].text, (count * math.prod(result),), sizes)


@cache
def _addresses() -> tuple[int, ...]:
    from scipy import LowLevelCallable
    from scipy.linalg import cython_blas, cython_lapack

    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    unwrap = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))
    found = map(LowLevelCallable.from_cython, (cython_blas, cython_lapack, cython_lapack), _ROUTINES)
    return tuple(int(unwrap(routine.function, routine.signature.encode())) for routine in found)


class _Algebra(Assembly):
    """The `text` of a function that does what `write` writes, for each of `count` sets of matrices of these shapes."""

    def __init__(self, write: Callable[..., None], count: int, *shapes: tuple[int, int]) -> None:
        super().__init__()
        self.calls_out = False
        self._first: list[str] = []  # instructions that come before every loop
        self._borrowed: list[str] = []
        with self.loop(count, 1) as stack:
            starts = [self.let(f"mul i64 {stack.index}, {math.prod(shape)}") for shape in shapes]
            write(self, *(_Matrix(self.offset(f"%m{k}", starts[k]), *shape) for k, shape in enumerate(shapes)))
        for pointer in self._borrowed:
            self.call("@free", pointer)
        self.declarations |= dict.fromkeys(["declare ptr @malloc(i64)", "declare void @free(ptr)"])
        self.lines[1:1] = self._first
        self.text = self.function([*(f"%m{k}" for k in range(len(shapes))), "%sizes"])

    def scratch(self, rows: int, columns: int) -> _Matrix:
        self._borrowed.append(self._reserve(f"call ptr @malloc(i64 {8 * (rows * columns + LANES)})"))
        return _Matrix(self._borrowed[-1], rows, columns)

    def get(self, matrix: _Matrix, i: str, j: str) -> str:
        return self.load("double", self._place(matrix, i, j))

    def times(self, factor: float, value: str) -> str:
        return self.let(f"fmul double {number(factor, False)}, {value}")

    def lower(self, i: str, j: str, value: str, above: str = "0.0") -> str:
        return self.let(f"select i1 {self.let(f'icmp ule i64 {j}, {i}')}, double {value}, double {above}")

    def fill(self, matrix: _Matrix, value: Callable[[str, str], str]) -> None:
        with self.loop(matrix.rows, 1) as i, self.loop(matrix.columns, 1) as j:
            self.store("double", value(i.index, j.index), self._place(matrix, i.index, j.index))

    def multiply(self, left: _Matrix, right: _Matrix, product: _Matrix) -> None:
        if product.columns > _WIDEST_ROW or left.rows * left.columns * right.columns > _LARGEST_PRODUCT:
            # BLAS lays matrices out by columns, so it is asked for the transpose of the product.
            first, second = ((one.pointer, one.rows if one.flipped else one.columns) for one in (right, left))
            flips = (b"T" if one.flipped else b"N" for one in (right, left))
            sizes = product.columns, product.rows, left.columns
            self._routine("dgemm", *flips, *sizes, 1.0, *first, *second, 0.0, product.pointer, product.columns)
            return
        if right.flipped:
            self.fill(copy := self.scratch(right.rows, right.columns), partial(self.get, right))
            right = copy
        with self.loop(product.rows, 1) as i:
            self._store_row(self._combination(left, i.index, right, left.columns), product, i.index)

    def cholesky(self, lower: _Matrix, matrix: _Matrix) -> None:
        if lower.rows > _WIDEST_ROW:
            return self._by_lapack("dpotrf", (b"U",), lower, matrix)
        upper = self.scratch(lower.rows, lower.rows)
        with self._substituting(upper.transposed, upper) as (i, known):
            self._store_row(rest := self._less(self._row(matrix, i), known), upper, i)
            self._divide(rest, self.math("sqrt", "double", self.get(upper, i, i)), upper, i)
        return self.fill(lower, lambda i, j: self.lower(i, j, self.get(upper, j, i)))

    def invert(self, inverse: _Matrix, lower: _Matrix) -> None:
        if lower.rows > _WIDEST_ROW:
            return self._by_lapack("dtrtri", (b"U", b"N"), inverse, lower)
        self.fill(
            identity := self.scratch(lower.rows, lower.rows), lambda i, j: self.lower(i, j, self.lower(j, i, "1.0"))
        )
        with self._substituting(lower, inverse) as (i, known):
            return self._divide(self._less(self._row(identity, i), known), self.get(lower, i, i), inverse, i)

    @contextmanager
    def _substituting(self, weights: _Matrix, result: _Matrix) -> Iterator[tuple[str, list[str]]]:
        """A loop over the rows of `result`, with the combination of those before each."""
        with self.loop(result.rows, 1) as i:
            self._store_row(["zeroinitializer"] * len(_starts(result)), result, i.index)
            yield i.index, self._combination(weights, i.index, result, self.let(f"add i64 {i.index}, 1"))

    def _combination(self, weights: _Matrix, i: str, rows: _Matrix, count: int | str) -> list[str]:
        """Of the first so many `rows`, by row `i` of the weights."""
        with self.loop(count, 1) as k:
            weight, totals = self.splat(self.get(weights, i, k.index)), []
            for tile in self._row(rows, k.index):
                totals.append(self.multiply_add(weight, tile, before := k.carry(TILE, "zeroinitializer")))
                k.update(before, totals[-1])
        return totals

    def _row(self, matrix: _Matrix, i: str) -> list[str]:
        """Its last tile runs on into the next row, or into the tile that every buffer has to spare."""
        return [self.load(TILE, self._place(matrix, i, str(start))) for start in _starts(matrix)]

    def _store_row(self, row: list[str], target: _Matrix, i: str) -> None:
        for start, tile in zip(_starts(target), row, strict=True):
            width = min(LANES, target.columns - start)
            lanes = ", ".join(f"i32 {lane}" for lane in range(width))
            cut = self.let(f"shufflevector {TILE} {tile}, {TILE} poison, <{width} x i32> <{lanes}>")
            self.store(f"<{width} x double>", cut, self._place(target, i, str(start)))

    def _less(self, row: list[str], other: list[str]) -> list[str]:
        return [self.let(f"fsub {TILE} {x}, {y}") for x, y in zip(row, other, strict=True)]

    def _divide(self, row: list[str], divisor: str, target: _Matrix, i: str) -> None:
        self._store_row([self.let(f"fdiv {TILE} {tile}, {self.splat(divisor)}") for tile in row], target, i)

    def _by_lapack(self, name: str, options: tuple[bytes, ...], result: _Matrix, matrix: _Matrix) -> None:
        """A routine that works in place on a triangle, which is the upper one to LAPACK."""
        self.fill(result, lambda i, j: self.lower(i, j, self.get(matrix, i, j)))
        status = self._reserve("alloca i32")
        self._routine(name, *options, result.rows, result.pointer, result.rows, status)
        failed = self.let(f"icmp ne i32 {self.load('i32', status)}, 0")
        first = self.let(f"select i1 {failed}, double {number(math.nan, False)}, double {self.get(result, '0', '0')}")
        self.store("double", first, result.pointer)

    def _routine(self, name: str, *arguments: bytes | int | float | str) -> None:
        """Fortran takes everything by its address. A string is an address already."""
        self.calls_out, pointers = True, []
        for one in arguments:
            pointers.append(one if isinstance(one, str) else self._reserve("alloca double"))
            if isinstance(one, float):
                self.store("double", number(one, False), pointers[-1])
            elif not isinstance(one, str):
                self.store(*(("i8", str(one[0])) if isinstance(one, bytes) else ("i32", str(one))), pointers[-1])
        self.call(self.load("ptr", self.offset("%sizes", _ROUTINES.index(name))), *pointers)

    def _reserve(self, instruction: str) -> str:
        self._first.append(f"{(name := f'%room{len(self._first)}')} = {instruction}")
        return name

    def _place(self, matrix: _Matrix, i: str, j: str) -> str:
        row, column, width = (j, i, matrix.rows) if matrix.flipped else (i, j, matrix.columns)
        return self.offset(self.offset(matrix.pointer, self.let(f"mul i64 {row}, {width}")), column)


def _starts(matrix: _Matrix) -> range:
    return range(0, matrix.columns, LANES)
