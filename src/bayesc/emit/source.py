"""A conjugate model's update as stand-alone source."""

from __future__ import annotations

from bayesc import model as checker
from bayesc import syntax
from bayesc.emit import predictions, python, sql
from bayesc.emit.dialects import DIALECTS
from bayesc.emit.updates import Updates
from bayesc.errors import MethodError


def emit(written: checker.Program, to: str, dialect: str | None = None) -> str:
    if to not in ("python", "sql"):
        raise MethodError(f"cannot emit {to!r}", fix="choose python or sql")
    if dialect is not None and to != "sql":
        raise MethodError("only SQL has dialects", fix="add --to sql, or drop the dialect")
    if dialect is not None and dialect not in DIALECTS:
        raise MethodError(f"there is no dialect {dialect!r}", fix=f"choose one of {', '.join(DIALECTS)}")
    spec = written.spec
    for statement in spec.statements:
        if statement.condition is not None:
            fix = "declare the unknown over a column, as in p[arm], or choose the rows before the update"
            raise MethodError("emitted source cannot choose rows by a condition", statement.condition.span, fix)
    marks = [
        one._replace(body=syntax.Tree("name", one.name, (), one.name_span)) if _holds_data(written, one) else one
        for one in spec.statements
    ]
    program = checker.check(spec._replace(statements=tuple(marks)))
    if predicted := predictions.predictions_of(program):
        program = checker.check(spec._replace(statements=predictions.without(program, predicted)))
    for name, statement in program.levels.items():
        if program.is_computed(program.aliases(name)[-1]):
            raise MethodError(f"emitted source cannot give levels to {name}, which is computed", statement.span)
    graph = checker.elaborate(program, {}, sample=True)
    if not (graph.observations and graph.having("parameter")):
        raise MethodError("this model has no outcome that depends on a parameter, so it has no update")
    declared = {name: reading.levels for name, reading in graph.readings.items() if reading.levels}
    updates = Updates(graph, declared, predicted)
    if to == "python":
        return python.source(updates, spec.text)
    return sql.source(updates, spec.text, DIALECTS[dialect or "standard"])


def _holds_data(program: checker.Program, statement: syntax.Statement) -> bool:
    """Whether it is an `observe` with values of its own, in whose place the source takes a column."""
    if statement.kind != "observe":
        return False
    variable = program.variables[statement.name]
    return bool(variable.summary) or program.can_compute(variable.source)
