"""The `levels` statement: what it may name, and the labels that it gives."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from bayesc.data import Reading, label_of
from bayesc.errors import SpecError, nearest
from bayesc.model.spec.calls import check_calls
from bayesc.model.spec.signatures import is_call
from bayesc.model.values import Cells
from bayesc.syntax import Statement, Tree, quoted

if TYPE_CHECKING:
    from bayesc.model.expressions.evaluator import Evaluator
    from bayesc.model.spec.program import Program


def check_levels(program: Program, statement: Statement) -> None:
    """A name that the spec does not use may still be the column that a fit is split by, unless it looks misspelt."""
    name, span = statement.name, statement.name_span
    variable = program.variables.get(name)
    if variable is None and name not in program.mentions:
        if close := nearest(name, [*program.mentions, *program.variables]):
            raise SpecError(f"{name} is given levels, but the spec does not use it", span, f"did you mean {close}?")
    elif variable and not variable.observe and _has_no_labels(program, name):
        fix = "declare the levels of the column that it is grouped by, or of the Categorical outcome that it serves"
        raise SpecError(f"{name} is not a column of labels, so it has no levels", span, fix)
    for tree in check_calls(statement.body):
        if tree.kind == "call" or tree.value in program.downstream:
            raise SpecError(f"levels must be known before the fit, and {tree.text} is not", tree.span, "list them")


def _has_no_labels(program: Program, name: str) -> bool:
    variable = program.variables[name]
    if not variable.random:
        return name in program.downstream or bool(variable.first.groups)
    return bool(variable.laws[0][1].rank) or (name in program.parents and not variable.has_family("Categorical"))


def written_levels(statement: Statement) -> Reading | None:
    """Those of a list of plain values, which are known without data."""
    body = statement.body
    if body.kind == "numbers":
        return _checked(statement, list(map(label_of, body.value)))
    if body.kind == "list" and body.args and all(item.kind in ("string", "number") for item in body.args):
        return _checked(statement, [label_of(item.value) for item in body.args])
    return None


def declared_levels(facts: Evaluator, statement: Statement) -> Reading:
    if written := written_levels(statement):
        return written
    body: Tree = statement.body
    item = facts.item(body)
    if facts.inputs.symbolic and isinstance(item, Cells) and item.name not in facts.inputs.dataset and item.name:
        raise facts.inputs.needs_data(body)
    column = facts.inputs.as_cells(item, body).column
    if column is None or len(column.shape) != 1:
        fix = f'write levels {quoted(statement.name)} = ["a", "b"], or seq(1, 5) for numbers'
        raise SpecError(f"levels are a list, which {body.text} is not", body.span, fix)
    found = column.labels().spelt()
    occurring = is_call(body, "sort")  # so a value may occur in many rows
    return _checked(statement, list(dict.fromkeys(found)) if occurring else found)


def _checked(statement: Statement, labels: list[str]) -> Reading:
    span = statement.body.span
    if "" in labels:
        raise SpecError(f"a level of {statement.name} is empty", span, "remove it: an empty value is a missing one")
    label, count = Counter(labels).most_common(1)[0]
    if count > 1:
        raise SpecError(f"{label} is among the levels of {statement.name} twice", span, "name each level once")
    return Reading.declared(labels)
