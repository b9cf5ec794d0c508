"""Catches an outcome whose column is misspelt, which would otherwise be predicted from its prior."""

import re
from collections.abc import Mapping

from bayesc.data import Column
from bayesc.errors import DataError
from bayesc.model.program import Program
from bayesc.syntax import quoted

_ALIKE = 0.8  # difflib's ratio: one slip in five letters or more passes it, and `calls` beside `next_calls` does not


def refuse_misspelt(program: Program, dataset: Mapping[str, Column]) -> None:
    """Of the variables that nothing depends on and no data give, beside the columns that nothing uses."""
    lacking = [name for name in program.leaves if name not in dataset and not program.variables[name].observe]
    if not lacking:
        return
    used = {column.header.strip() for column in dataset.values()} | program.variables.keys() | set(program.free)
    for origin in dict.fromkeys(column.origin for column in dataset.values()):
        for header in origin.headers:
            name = None if header.strip() in used else next((name for name in lacking if _is_near(name, header)), None)
            if name:
                raise DataError(
                    f"no data give {name}, and {origin.name} has an unused column {header}",
                    program.variables[name].first.name_span,
                    f"if that column holds its values, add observe {quoted(name)} = {quoted(header)}; "
                    f"to predict {name} without it, give the variable a name less like the column's",
                )


def _is_near(name: str, header: str) -> bool:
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
