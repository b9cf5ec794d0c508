"""Puts variables after those that they need, and refuses a cycle."""

from collections.abc import Callable, Iterable, Mapping

from bayesc import reach
from bayesc.errors import SpecError
from bayesc.model.spec.declared import Variable


def in_order(
    variables: Mapping[str, Variable], names: Iterable[str], needs: Callable[[Variable], Iterable[str]]
) -> list[Variable]:
    """The variables among `names` and behind them, each after those that it needs; else in the order given."""
    try:
        found = reach.in_order(names, lambda name: needs(variables[name]) if name in variables else ())
    except reach.Cycle as cycle:
        raise _cycle([variables[name] for name in cycle.args]) from None
    return [variables[name] for name in found if name in variables]


def _cycle(members: list[Variable]) -> SpecError:
    names = [member.name for member in members]
    chain = " -> ".join([*names[:20], *["..."] * (len(names) > 20), names[0]])
    fix = "break one link"
    if len(members) == 1 and members[0].random:
        fix += "; to use its own data, as in Multinomial(sum(v), p), name them v and write observe y = v"
    elif [member.has_family("Density") for member in members if member.random] == [True]:
        fix += "; a name stands for its value only inside Density(...), so pass it to a function: Density(log=f(y))"
    elif sum(member.random for member in members) > 1:
        fix += "; for a prior that uses an outcome's column y, rename the outcome: z ~ ... with observe z = y"
    return SpecError(f"{names[0]} depends on itself, in a cycle: {chain}", members[0].first.span, fix)
