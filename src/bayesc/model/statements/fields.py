"""The laws that tie together all the levels of a grouped variable: a map's `ICAR`, and a `GaussianProcess`."""

from bayesc.errors import SpecError
from bayesc.families import Law
from bayesc.model.expressions.evaluator import Evaluator
from bayesc.model.spec.distributions import Distribution
from bayesc.syntax import quoted

_OVER = {"ICAR": "area", "GaussianProcess": "x"}


def check_place(scope: Evaluator, distribution: Distribution) -> None:
    """Refuses a field that is not the whole law of an unknown, declared over columns."""
    field = next(part for part in distribution.nested() if part.name in _OVER)
    span, usage = field.tree.span, f"[{_OVER[field.name]}] ~ {field.name}(...)"
    if field is not distribution:
        raise SpecError(f"{field.name} cannot stand inside {distribution.name}", span, f"declare f{usage}, and use f")
    statement = scope.inputs.program.statement_of(distribution)
    name = quoted(statement.name)
    if statement.name in scope.observed:
        fix = f"write f{usage} and {name} ~ Normal(f[{_OVER[field.name]}], sigma)"
        raise SpecError(f"{name} is observed, and {field.name} is a law for what is not seen directly", span, fix)
    if not statement.groups or "size" in field.options:
        raise SpecError(
            f"{field.name} needs the column that {name} runs over, and no size", span, f"write {name}{usage}"
        )
    if scope.inputs.symbolic:
        raise scope.inputs.needs_data(field.tree)


def law_of(scope: Evaluator, distribution: Distribution) -> Law:
    """At rows to predict at, it is the law of the levels that the fit has not, given those that it has."""
    statement = scope.inputs.program.statement_of(distribution)
    with scope.grouped(statement) as group:
        if distribution.name == "ICAR":
            from bayesc.model.statements import maps

            return maps.law_of(scope, statement, distribution, group.axis)
        from bayesc.model.statements import processes

        return processes.law_of(scope, statement, distribution, group.axis)
