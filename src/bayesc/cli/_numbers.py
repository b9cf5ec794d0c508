"""Numbers, lists and ranges in the values of options."""

import math

from bayesc.errors import SpecError

_MOST_VALUES = 100_000


def number_in(text: str, option: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise SpecError(f"{option} takes numbers, and {text.strip()!r} is not one", fix="write it like 0.25 or 1e-3")
    return value


def named_values(text: str, option: str) -> tuple[str, list[float]]:
    name, equals, values = text.partition("=")
    if not equals:
        fix = f'write it like {option} "a=1,2,5" or {option} n=10:100:10'
        raise SpecError(f"{option} {text} gives no values", fix=fix)
    return name.strip(" `"), values_in(values, option)


def values_in(text: str, option: str) -> list[float]:
    return [value for part in text.strip("[] ").split(",") for value in _range(part, option)]


def _range(text: str, option: str) -> list[float]:
    first, *rest = (number_in(part, option) for part in text.split(":", 2))
    if not rest:
        return [first]
    last, step = (*rest, 1.0)[:2]
    if not (step > 0 and 0 <= (last - first) / step < _MOST_VALUES):
        fix = f"write FIRST:LAST:STEP, rising in at most {_MOST_VALUES:,} steps"
        raise SpecError(f"{option} cannot step through {text}", fix=fix)
    return [float(f"{first + i * step:.12g}") for i in range(math.floor((last - first) / step + 1e-9) + 1)]
