"""The LLVM instructions for each element-wise primitive, on a scalar or a tile."""

import math
import struct
from collections.abc import Callable

from bayesc.codegen.assembly import LANES, Assembly, integer, of_width
from bayesc.codegen.elementary import INTRINSICS
from bayesc.codegen.tape import Value

_ARITHMETIC = {"add": "fadd contract", "mul": "fmul contract", "div": "fdiv"}
_ARITHMETIC |= {"less": "fcmp olt", "less_equal": "fcmp ole", "equal": "fcmp oeq"}
_FRACTION_BITS = 52
(_LEAST_MANTISSA,) = struct.unpack("q", struct.pack("d", math.sqrt(0.5)))


def compute(code: Assembly, value: Value, as_number: Callable[[Value], str], as_flag: Callable[[Value], str]) -> str:
    """The register that holds `value`: a flag if it is a condition, and else a number."""
    op, args, wide = value.op, value.args, value.length > 0
    real, integral, flag = (of_width(kind, wide) for kind in ("double", "i64", "i1"))
    if op == "not":
        return code.let(f"icmp eq {flag} {as_flag(args[0])}, zeroinitializer")
    if op in ("and", "or"):
        return code.let(f"{op} {flag} {as_flag(args[0])}, {as_flag(args[1])}")
    if op == "where":
        return code.let(f"select {flag} {as_flag(args[0])}, {real} {as_number(args[1])}, {real} {as_number(args[2])}")
    if op == "mul" and args[0].equals(-1):
        return code.let(f"fneg contract {real} {as_number(args[1])}")
    operands = [as_number(arg) for arg in args]
    if op in _ARITHMETIC:
        return code.let(f"{_ARITHMETIC[op]} {real} {', '.join(operands)}")
    if op in INTRINSICS:
        name = f"{INTRINSICS[op]}.{f'v{LANES}' if wide else ''}f64"
        return code.intrinsic(name, real, *((real, operand) for operand in operands))

    def on_bits(instruction: str, bits: str, amount: int) -> str:
        return code.let(f"{instruction} {integral} {bits}, {integer(amount, wide)}")

    bits = code.let(f"bitcast {real} {operands[0]} to {integral}")
    if op == "two_to":
        return code.let(f"bitcast {integral} {on_bits('shl', bits, _FRACTION_BITS)} to {real}")
    # The mantissa lies within a factor of sqrt(2) of 1.
    bits = on_bits("sub", bits, _LEAST_MANTISSA)
    if op == "mantissa":
        fraction = on_bits("and", bits, (1 << _FRACTION_BITS) - 1)
        return code.let(f"bitcast {integral} {on_bits('add', fraction, _LEAST_MANTISSA)} to {real}")
    short = of_width("i32", wide)  # AVX2 converts no 64-bit integers
    exponent = code.let(f"trunc {integral} {on_bits('ashr', bits, _FRACTION_BITS)} to {short}")
    return code.let(f"sitofp {short} {exponent} to {real}")
