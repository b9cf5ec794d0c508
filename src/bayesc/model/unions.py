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
from bayesc.model.functions import REDUCTIONS
from bayesc.model.graph import Axis
from bayesc.model.levels import Levels, positions_of, refuse_respelt
from bayesc.model.values import Cells
from bayesc.syntax import Statement, Tree

if TYPE_CHECKING:
    from bayesc.model.inputs import Inputs
    from bayesc.model.spec.declared import Variable
    from bayesc.model.spec.program import Program

Names = tuple[str, ...]


def indexing_columns(program: Program) -> dict[Names, list[Names]]:
    """For the columns that some variable is declared over, the other columns that stand in their place as an index."""
    found: dict[Names, list[Names]] = {}
    for statement in program.spec.statements if program.group_columns else ():
        for _, own, names in _indexed_by_others(program, statement):
            if names not in found.setdefault(own, []):
                found[own].append(names)
    return found


def with_own_levels_only(program: Program) -> set[str]:
    """The grouped variables that no other column indexes, though one indexes another variable over their columns.

    Those that meet such a variable level by level have to share its levels, and are not among them.
    """
    candidates = {one.name for one in program.order if _aliased(program, one.first.columns) in program.indexes}
    indexed: set[str] = set()
    together: list[set[str]] = []
    for statement in program.spec.statements if candidates else ():
        trees = list(statement.body.walk())
        picked = [tree.args[0] for tree in trees if tree.kind == "index" and not statement.groups]
        bare = [tree.value for tree in trees if tree.kind == "name" and not any(tree is one for one in picked)]
        names = {statement.name, *program.behind(bare, lambda one: not one.first.groups)}
        together.append(names & candidates)
        indexed.update(variable.name for variable, _, _ in _indexed_by_others(program, statement))
    while more := {name for names in together if names & indexed for name in names} - indexed:
        indexed |= more
    return candidates - indexed


def _indexed_by_others(program: Program, statement: Statement) -> Iterator[tuple[Variable, Names, Names]]:
    """Each grouped variable that is indexed by other columns, with its own columns and those. Edges index a map."""
    root = statement.body
    if statement.kind == "random" and root.value == "ICAR" and len(statement.columns) == 1:
        own = _aliased(program, statement.columns)
        for name in _aliased(program, [one.value for one in root.keywords["edges"].args if one.kind == "name"]):
            if (name,) != own:
                yield program.variables[statement.name], own, (name,)
    for tree in (tree for tree in root.walk() if tree.kind == "index"):
        base, *indexes = tree.args
        for variable in _grouped_in(program, base) if indexes[0].kind == "name" else ():
            own = _aliased(program, variable.first.columns)
            names = _aliased(program, [one.value for one in indexes[: len(own)] if one.kind == "name"])
            if len(names) == len(own) and names != own:
                yield variable, own, names


def _aliased(program: Program, names: Sequence[str]) -> Names:
    return tuple(program.aliases(name)[-1] for name in names)


def _grouped_in(program: Program, root: Tree) -> Iterator[Variable]:
    """The variables whose levels the first axis of an expression can run over."""
    pending, seen = [root], set()
    while pending:
        for tree in pending.pop().walk(_keeps_axes):
            variable = program.variables.get(tree.value) if tree.kind == "name" else None
            if variable and variable.name not in seen:
                seen.add(variable.name)
                if variable.first.groups:
                    yield variable
                elif not variable.random:
                    pending.append(variable.first.body)


def _keeps_axes(tree: Tree) -> bool:
    reduces = (tree.kind == "call" and tree.value in REDUCTIONS) or (tree.kind == "product" and "@" in tree.value)
    return not reduces and tree.kind != "index"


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
                axis = Axis(axis.length + len(added), [*(axis.labels or ()), *added], axis.columns)
    return axis


def _other_columns(inputs: Inputs, own: Names) -> Iterator[tuple[Names, list[Column]]]:
    """A single value or a list that is set beside a table only picks among the levels."""
    dataset = inputs.dataset
    in_table = any(dataset[name].origin.tabular for name in own if name in dataset)
    for names in inputs.program.indexes.get(own, ()):
        columns = [dataset[name] for name in names if name in dataset and not inputs.program.is_computed(name)]
        if len(columns) == len(names) and all(one.shape and (one.origin.tabular or not in_table) for one in columns):
            yield names, columns
