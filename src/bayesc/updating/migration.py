"""Format 1 saved no readings. This gives its columns those that the release which wrote it took for granted.

That release sorted every column's levels, matched any vector to them by position, counted an outcome's codes from 0
unless there was one for each category, and knew no dates. A reading is fixed only where today's rules would differ, so
that any other column still takes new levels.
"""

from collections.abc import Iterator
from itertools import product
from math import tau
from typing import Any

import numpy as np

from bayesc.data import Column
from bayesc.data.cells import is_missing
from bayesc.data.reading import Reading
from bayesc.errors import BayesError
from bayesc.model import Program
from bayesc.model.spec.declared import Variable
from bayesc.model.spec.signatures import is_call, reduces_rows
from bayesc.model.statements.supports import FULL_TURN, written_directions
from bayesc.reach import reached
from bayesc.syntax import Tree
from bayesc.updating.condensing import elaborated
from bayesc.updating.history import History
from bayesc.updating.released_rows import with_rows_as_released

_FROM_ZERO = Reading(base=0)
_MOST_CODED = 8  # columns, whose two readings are tried in every combination


def with_readings_of_format_1(program: Program, history: History) -> History:
    plain = {name: _as_written(column) for name, column in history.dataset.items() if name in program.as_labels}
    fixed = {name: _as_sorted(column) for name, column in plain.items()}

    history = history.with_columns(plain)
    history = with_rows_as_released(program, history, _under(history, fixed))
    plain = history.dataset

    def keys_under(readings: dict[str, Reading]) -> Any:
        """How the unknowns are printed; None if the spec cannot be read so."""
        try:
            graph = elaborated(program, _under(history, readings))
        except BayesError:
            return None
        return [quantity.keys() for quantity in graph.quantities.values() if any(one.labels for one in quantity.axes)]

    coded = [name for name in fixed if _holds_codes(program, name, plain[name])][:_MOST_CODED]
    for choice in product(*([fixed[name], _FROM_ZERO] for name in coded)):
        readings = fixed | dict(zip(coded, choice, strict=True))
        if (fitted := keys_under(readings)) is not None:
            break
    else:
        return history  # the fit will say what is wrong
    for name in fixed:
        unordered = readings | {name: readings[name]._replace(levels=None, ordered=False)}
        readings = unordered if keys_under(unordered) == fitted else readings
        if len(plain[name].labels().levels) == len(fixed[name].levels or ()):  # no two of its levels would merge
            usual = readings | {name: readings[name]._replace(verbatim=None)}
            readings = usual if keys_under(usual) == fitted else readings
    return _under(history, readings)


def spec_of_format_1(program: Program) -> str:
    """That release took any mean direction for radians, which one past a full turn now has to say."""
    text, parts = program.spec.text, [part for variable in program.order for part in variable.parts()]
    trees = [tree for part in parts for tree in written_directions(program, part)]
    edits = {
        tree.span: f"1 * {tree.span.excerpt}"
        for tree in trees
        if not (tree.value in program.downstream if tree.kind == "name" else _is_small_number(tree))
    }
    edits |= {tree.span: repr(np.fmod(tree.value, tau).tolist()) for tree in _written_angles(program)}
    for statement in (one.first for one in program.order if one.first.groups and _is_one_total(program, one)):
        column = statement.groups[0].span.excerpt  # that release let one total serve for every level
        edits[statement.body.span] = f"({statement.body.span.excerpt}) + 0 * ({column} == {column})"
    for span in sorted(edits, key=lambda span: -span.start):
        text = text[: span.start] + edits[span] + text[span.end :]
    return text


def _is_one_total(program: Program, variable: Variable) -> bool:
    """Whether it is defined by whole sums or means, and otherwise only by single numbers."""

    def trees(name: str) -> list[Tree]:
        one = program.variables.get(name)
        return one.first.body.walk(lambda tree: not reduces_rows(tree)) if one and not one.random else []

    names = reached([variable.name], lambda name: (tree.value for tree in trees(name) if tree.kind == "name"))
    for other in map(program.variables.get, list(names)[1:]):
        if other is None or other.first.groups or any(law.options or law.rank for _, law in other.laws):
            return False
    found = [tree for name in names for tree in trees(name)]
    has_vector = any(tree.kind in ("list", "numbers") or is_call(tree, "seq") for tree in found)
    return not has_vector and any(is_call(tree, "sum", "mean") for tree in found)


def _written_angles(program: Program) -> Iterator[Tree]:
    """The numbers of `observe y = [10, 350]`, which have the same density within one turn."""
    for variable in program.order:
        trees = list(variable.observe.body.walk()) if variable.observe and variable.has_family("VonMises") else []
        if all(tree.kind in ("list", "negative", "number", "numbers") for tree in trees):
            yield from (tree for tree in trees if not tree.args and np.abs(tree.value).max(initial=0) > FULL_TURN)


def _is_small_number(tree: Tree) -> bool:
    return all(one.kind == "negative" or (one.kind == "number" and one.value <= FULL_TURN) for one in tree.walk())


def _under(history: History, readings: dict[str, Reading]) -> History:
    return history.with_columns({name: history.dataset[name].under(reading) for name, reading in readings.items()})


def _as_written(column: Column) -> Column:
    """Its dates are just text, and its NA is a level."""
    if column.texts is None or (column.numeric and not any(text and is_missing(text) for text in column.texts)):
        return column
    return column.under(Reading(kind="label", na_is_level=True))


def _as_sorted(column: Column) -> Reading:
    """Where `1.0` never stood beside `1`, merging them changes no number, and lets a batch spell it either way."""
    merged, written = column.labels().levels, column.under(Reading(verbatim=True)).labels().levels
    if len(written) == len(merged) and written != merged:
        return Reading(levels=tuple(merged), ordered=True)
    return Reading(levels=tuple(written), ordered=True, verbatim=True)


def _holds_codes(program: Program, name: str, column: Column) -> bool:
    """Whether it may number the categories of an outcome, or the elements of a vector."""
    outcomes = [one for one in program.variables.values() if one.random and one.has_family("Categorical")]
    trees = (tree for statement in program.spec.statements for tree in statement.body.walk() if tree.kind == "index")
    indexes = {program.aliases(one.value)[-1] for tree in trees for one in tree.args[1:] if one.kind == "name"}
    return column.numeric and (name in indexes or any(name == one.name or name in one.source for one in outcomes))
