"""Catches an outcome whose column is misspelt, which would otherwise be predicted from its prior."""

import re
from collections.abc import Collection, Iterable, Mapping

from bayesc.data.wants import loosely
from bayesc.errors import DataError
from bayesc.model.spec.program import Program
from bayesc.syntax import quoted

_ALIKE = 0.8  # difflib's ratio: one slip in five letters or more passes it, and `calls` beside `next_calls` does not


def refuse_misspelt(program: Program, given: Collection[str], tables: Mapping[str, Iterable[str]]) -> None:
    """Of the variables that nothing depends on and that are not `given`, beside the unused headers of each table."""
    lacking = [name for name in program.leaves if name not in given and not program.variables[name].observe]
    used = {loosely(want.name) for want in program.wants} if lacking else set()
    for table, headers in tables.items() if lacking else ():
        for header in (header for header in headers if loosely(header) not in used):
            if name := next((name for name in lacking if is_near(name, header)), None):
                raise DataError(
                    f"no data give {name}, and {table} has an unused column {header}",
                    program.variables[name].first.name_span,
                    f"if that column holds its values, rename it, or add observe {quoted(name)} = {quoted(header)}; "
                    f"to predict {name} without it, give the variable a name less like the column's",
                )


def is_near(name: str, header: str) -> bool:
    from difflib import SequenceMatcher

    own, other = _letters(name), _letters(header)
    if not own or own in (other, _letters(re.split(r"[(\[]", header)[0])):  # as in `Weight (kg)`
        return bool(own)
    if len(own) == len(other) > 2 and len(slips := [i for i, letter in enumerate(own) if letter != other[i]]) == 2:
        first, second = slips
        if second == first + 1 and (own[first], own[second]) == (other[second], other[first]):
            return True
    return len(other) <= 2 * len(own) and SequenceMatcher(None, own, other).ratio() >= _ALIKE


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
