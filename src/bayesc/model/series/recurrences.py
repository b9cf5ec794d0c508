"""Solves computed series that read their own earlier steps."""

from collections.abc import Sequence

from bayesc.errors import SpecError
from bayesc.expr import Node, ops, substitute_all
from bayesc.model.series.statements import Member
from bayesc.model.values import Axes, Value, describe, plain_axes, shape_of


def stand_in(member: Member, axes: Axes, number: int = 0) -> Value:
    """An unknown that stands for a whole series in the formulas that are to give it."""
    scope, name, law = member.scope, f"{member.name} so far, {number}", member.outline(()).law
    scope.laws[name], scope.ranges[name] = law, (law.domain.lower, law.domain.upper)
    scope.observed.add(name)  # it has no prior whose support could be checked
    return Value(ops.unknown(name, shape_of(axes)), axes)


def solved(members: Sequence[Member], stand_ins: Sequence[Node], formulas: Sequence[Value]) -> list[Value]:
    from bayesc.expr.recurrences import NoRecurrenceError, solve_recurrences

    for member, node, formula in zip(members, stand_ins, formulas, strict=True):
        span = member.variable.first.span
        if formula.node.shape != node.shape:
            had, has = describe(plain_axes(node.shape[1:])), describe(formula.axes[1:])
            raise SpecError(f"{member.name} starts with {had}, but then has {has}", span, "give them the same size")
    try:
        found = solve_recurrences({node: formula.node for node, formula in zip(stand_ins, formulas, strict=True)})
    except NoRecurrenceError as fault:
        cause = f"{members[0].name} cannot be computed step by step: {fault}"
        raise SpecError(cause, members[0].variable.first.span, "let each step read only those before it") from None
    nodes = substitute_all(stand_ins, found)
    return [formula._replace(node=node) for formula, node in zip(formulas, nodes, strict=True)]
