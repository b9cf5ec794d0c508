"""The LLVM instructions for each element-wise primitive, on a scalar or a tile."""

import math
import struct
from collections.abc import Callable

from bayesc.codegen.assembly import Assembly, integer, number, of_width
from bayesc.codegen.elementary import INTRINSICS
from bayesc.codegen.tape import Value, reachable
from bayesc.expr import CONDITIONS

_ARITHMETIC = {"add": "fadd contract", "mul": "fmul contract", "div": "fdiv"}
_ARITHMETIC |= {"less": "fcmp olt", "less_equal": "fcmp ole", "equal": "fcmp oeq"}
_FRACTION_BITS = 52
(_LEAST_MANTISSA,) = struct.unpack("q", struct.pack("d", math.sqrt(0.5)))


class Registers(dict[Value, str]):
    """Where each value is: as a flag if it is a condition, and else as a number. A scalar has `scalar_lanes`."""

    def __init__(self, code: Assembly, scalar_lanes: int = 0) -> None:
        self._code, self._scalar_lanes = code, scalar_lanes

    def number(self, value: Value, lanes: int = 0) -> str:
        """Spread over so many lanes, if it has none."""
        own = self._lanes(value)
        if value.op == "literal":
            return number(value.attr, own or lanes)
        register = self[value]
        if value.op in CONDITIONS:
            register = self._code.let(f"uitofp {of_width('i1', own)} {register} to {of_width('double', own)}")
        return self._code.splat(register) if lanes and not own else register

    def scalar(self, root: Value, read: Callable[[Value], str]) -> str:
        """Computes what it still lacks. `read` gives the register of a constant, or of an element of a buffer."""
        for value in reachable([root], lambda value: value not in self and value.op != "pick"):
            if not (value.length or value in self or value.op == "literal"):
                self[value] = read(value) if value.op in ("constant", "pick") else self.compute(value)
        return self.number(root)

    def compute(self, value: Value) -> str:
        """From its arguments' registers."""
        code, op, args, lanes = self._code, value.op, value.args, self._lanes(value)
        real, flag = of_width("double", lanes), of_width("i1", lanes)
        if op == "not":
            return code.let(f"icmp eq {flag} {self._flag(args[0], lanes)}, zeroinitializer")
        if op in ("and", "or"):
            return code.let(f"{op} {flag} {self._flag(args[0], lanes)}, {self._flag(args[1], lanes)}")
        if op == "where":
            condition, chosen, otherwise = self._flag(args[0], lanes), *(self.number(x, lanes) for x in args[1:])
            return code.let(f"select {flag} {condition}, {real} {chosen}, {real} {otherwise}")
        if op == "mul" and args[0].equals(-1):
            return code.let(f"fneg contract {real} {self.number(args[1], lanes)}")
        operands = [self.number(arg, lanes) for arg in args]
        if op in _ARITHMETIC:
            return code.let(f"{_ARITHMETIC[op]} {real} {', '.join(operands)}")
        return (
            code.math(INTRINSICS[op], real, *operands) if op in INTRINSICS else _on_bits(code, op, operands[0], lanes)
        )

    def _lanes(self, value: Value) -> int:
        return self._code.lanes if value.length else self._scalar_lanes

    def _flag(self, value: Value, lanes: int) -> str:
        if value.op not in CONDITIONS:
            return self._code.let(f"fcmp une {of_width('double', lanes)} {self.number(value, lanes)}, zeroinitializer")
        return self._code.splat(self[value], "i1") if lanes and not self._lanes(value) else self[value]


def _on_bits(code: Assembly, op: str, operand: str, lanes: int) -> str:
    real, integral = of_width("double", lanes), of_width("i64", lanes)

    def apply(instruction: str, bits: str, amount: int) -> str:
        return code.let(f"{instruction} {integral} {bits}, {integer(amount, lanes)}")

    bits = code.let(f"bitcast {real} {operand} to {integral}")
    if op == "two_to":
        return code.let(f"bitcast {integral} {apply('shl', bits, _FRACTION_BITS)} to {real}")
    # The mantissa lies within a factor of sqrt(2) of 1.
    bits = apply("sub", bits, _LEAST_MANTISSA)
    if op == "mantissa":
        fraction = apply("and", bits, (1 << _FRACTION_BITS) - 1)
        return code.let(f"bitcast {integral} {apply('add', fraction, _LEAST_MANTISSA)} to {real}")
    short = of_width("i32", lanes)  # AVX2 converts no 64-bit integers
    exponent = code.let(f"trunc {integral} {apply('ashr', bits, _FRACTION_BITS)} to {short}")
    return code.let(f"sitofp {short} {exponent} to {real}")
