"""A conjugate model's update as stand-alone source."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bayesc import model as checker
from bayesc import syntax
from bayesc.errors import MethodError
from bayesc.report.algebra import python, sql
from bayesc.report.algebra.updates import Updates

if TYPE_CHECKING:
    from bayesc.api.model import Model

_LANGUAGES = {"python": python.source, "sql": sql.source}


def emit(model: Model, to: str) -> str:
    """The source takes the data of every outcome, so `observe x = ...` only marks `x` as one."""
    if to not in _LANGUAGES:
        raise MethodError(f"cannot emit {to!r}", fix=f"choose {' or '.join(_LANGUAGES)}")
    spec = syntax.parse(model.text, model.source)
    for statement in spec.statements:
        if statement.condition is not None:
            fix = "declare the unknown over a column, as in p[arm], or choose the rows before the update"
            raise MethodError("emitted source cannot choose rows by a condition", statement.condition.span, fix)
    marks = [
        one._replace(body=syntax.Tree("name", one.name, (), one.name_span)) if one.kind == "observe" else one
        for one in spec.statements
    ]
    graph = checker.elaborate(checker.check(spec._replace(statements=tuple(marks))), {}, sample=True)
    if not (graph.observations and graph.having("parameter")):
        raise MethodError("this model has no outcome that depends on a parameter, so it has no update")
    derived = [one for one in spec.statements if one.kind == "observe" and one.body.kind != "name"]
    notes = [
        f"give the data of {one.name} as {one.body.text}"
        for one in derived
        if any(t.kind == "name" for t in one.body.walk())
    ]
    return _LANGUAGES[to](Updates(graph), "\n".join([model.text.strip(), *notes]))
