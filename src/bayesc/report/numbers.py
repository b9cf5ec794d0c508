"""Figures with as many digits as mean something. A value may be "inf" or None, as in JSON."""

import math
from collections.abc import Iterable, Sequence

from bayesc.errors import plural

Value = float | str | None


def number(value: Value, digits: int = 4) -> str:
    """To some significant digits. A whole part is never cut short for an exponent that would be no shorter."""
    if value is None or isinstance(value, str):
        return value or "undefined"
    if math.isnan(value):
        return "undefined"
    return f"{value:.0f}" if 10**digits - 1 <= abs(value) < 1e9 else f"{value:.{digits}g}"


def against(value: Value, unit: float, digits: int = 3) -> str:
    """To the decimal place that gives `unit`, such as an sd or an error, that many significant digits."""
    if not isinstance(value, float) or not math.isfinite(value):
        return str(value) if isinstance(value, int) else number(value)
    if not 0 < unit < math.inf:
        return number(value, 10)
    if not value:
        return "0"
    decimals = digits - 1 - math.floor(math.log10(unit))
    significant = math.floor(math.log10(abs(value))) + 1 + decimals
    if decimals <= 9 and 1e-5 <= max(abs(value), unit) < 1e12 and significant <= 16:
        return f"{value:z.{max(decimals, 0)}f}"
    return f"{value:.{min(max(significant, 2), 16) - 1}e}"


def intervals(ends: Iterable[Sequence[Value]], unit: float, digits: int = 3) -> str:
    return " ".join(f"[{against(lower, unit, digits)}, {against(upper, unit, digits)}]" for lower, upper in ends)


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {plural(noun, count)}"
