"""A grouped variable has the levels of every column that indexes it, as in `skill[home] - skill[away]`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bayesc.data import Column
from bayesc.data.labels import in_order
from bayesc.data.meeting import spoken
from bayesc.errors import listed
from bayesc.expr import Array
from bayesc.model.graph import Axis
from bayesc.model.levels import Levels, positions_of, refuse_respelt
from bayesc.model.spec.indexes import Names
from bayesc.model.values import Cells

if TYPE_CHECKING:
    from bayesc.model.inputs import Inputs


def with_other_levels(inputs: Inputs, codes: Array, own: Levels) -> tuple[Array, Levels]:
    """The codes of a grouping column among all the levels of its variables. Declared levels gain none."""
    others = {} if own.ordered else {name: found[0] for (name,), found in _other_columns(inputs, (own.name,))}
    if not others:
        return codes, own
    lacking = [_not_among(own, column.labels().levels, column.texts is None) for column in others.values()]
    labels = in_order(list(set(own).union(*lacking)))
    _check_spelling_and_note(inputs, own, others)
    declared = [column.labels().levels for column in others.values() if column.given.ordered]
    if declared and own.column and set(labels) == set(declared[0]):
        labels, ordered = list(declared[0]), True
    elif len(labels) == len(own):
        return codes, own
    else:
        ordered = False
    whole = Levels(labels, own.name, ordered, own.column)
    return np.append(positions_of(Axis(len(whole), whole), own, by_number=False), -1)[codes], whole


def _not_among(known: Sequence[str], labels: Sequence[str], by_number: bool) -> list[str]:
    found = positions_of(Axis(len(known), known), labels, by_number)
    return [label for label, position in zip(labels, found.tolist(), strict=True) if position < 0]


def _check_spelling_and_note(inputs: Inputs, own: Levels, others: dict[str, Column]) -> None:
    """A label that only one column has may be a slip, so the output names it."""
    columns = {own.name: own.column, **others} if own.column else others
    levels = {name: column.labels().levels for name, column in columns.items()}
    for name, column in columns.items():
        rest = list(dict.fromkeys(label for other, labels in levels.items() if other != name for label in labels))
        whose = " and ".join(spoken(other) for other in levels if other != name)
        if column.given.ordered:
            continue
        refuse_respelt(rest, column, whose)
        if alone := _not_among(rest, levels[name], column.texts is None):
            count = "a level that only" if len(alone) == 1 else "levels that only"
            inputs.warn(f"{count} {spoken(name)} has, and not {whose}: {listed(alone, 50)}")


def with_other_pairs(inputs: Inputs, axis: Axis, names: Sequence[str]) -> Axis:
    """The combinations of a variable over several columns, and then those that only its other indexes have."""
    for others, columns in _other_columns(inputs, tuple(names)):
        if len({column.shape for column in columns}) == 1:
            cells = [inputs.labels(Cells(name, column)) for name, column in zip(others, columns, strict=True)]
            labels = inputs.combined(cells).levels or ()
            if added := _not_among(axis.labels or (), labels, by_number=True):
                for name, column in zip(names, columns, strict=True):
                    if name in inputs.dataset:
                        refuse_respelt(inputs.dataset[name].labels().levels, column, name)
                inputs.warn(
                    f"levels that only {', '.join(others)} have, and not {', '.join(names)}: {listed(added, 50)}"
                )
                axis = axis.extended(added)
    return axis


def _other_columns(inputs: Inputs, own: Names) -> Iterator[tuple[Names, list[Column]]]:
    """A single value or a list that is set beside a table only picks among the levels."""
    dataset = inputs.dataset
    in_table = any(dataset[name].origin.tabular for name in own if name in dataset)
    for names in inputs.program.indexes.get(own, ()):
        columns = [dataset[name] for name in names if name in dataset and not inputs.program.is_computed(name)]
        if len(columns) == len(names) and all(one.shape and (one.origin.tabular or not in_table) for one in columns):
            yield names, columns
