"""Which vectors and matrices take their width, or their levels, from the data of an outcome."""

from collections.abc import Mapping
from typing import NamedTuple

from bayesc.model.spec.declared import Variable
from bayesc.model.spec.distributions import Argument
from bayesc.syntax import Tree


class Widths(NamedTuple):
    outcomes: dict[str, list[Variable]]  # for each such variable, those whose data say how wide it is
    ranks: dict[str, int]  # a Flat or Jeffreys variable that is passed straight for a vector or a matrix is one


def widths(variables: Mapping[str, Variable], random: list[Variable]) -> Widths:
    found = Widths({}, {})
    for variable in random:
        for name in (
            _dirichlets_behind(variables, variable) if variable.has_family("Categorical", "Multinomial") else ()
        ):
            found.outcomes.setdefault(name, []).append(variable)
        for argument in _vector_arguments(variable):
            tree = argument.tree.args[0] if argument.tree.kind == "index" else argument.tree
            other = _named(variables, tree)
            prior = other.laws[0][1] if other and other.random else None
            if prior and prior.name in ("Flat", "Jeffreys") and not prior.options:
                found.ranks[tree.value] = argument.domain.rank
                found.outcomes.setdefault(tree.value, []).append(variable)
    return found


def _vector_arguments(variable: Variable) -> list[Argument]:
    """Those that have an element for each category or coordinate, as cut points have not."""
    parts = [part for part in variable.parts() if part.family and not part.family.ordinal]
    return [argument for part in parts for argument in part.arguments if argument.domain.rank]


def _named(variables: Mapping[str, Variable], tree: Tree) -> Variable | None:
    return variables.get(tree.value) if tree.kind == "name" else None


def _dirichlets_behind(variables: Mapping[str, Variable], variable: Variable) -> list[str]:
    """Those that are used whole: not a Mixture's weights, nor one of which an element is picked."""

    def is_whole(tree: Tree) -> bool:
        base = _named(variables, tree.args[0]) if tree.kind == "index" else None
        return not (base and base.random and not base.first.groups and not base.laws[0][1].options)

    found: dict[str, None] = {}
    pending = [variable]
    while pending:
        current = pending.pop()
        roots = [argument.tree for argument in _vector_arguments(current)] if current.random else [current.first.body]
        for other in (_named(variables, tree) for root in roots for tree in root.walk(is_whole)):
            if other and other.name not in found and (not other.random or other.has_family("Dirichlet")):
                found[other.name] = None
                pending.append(other)
    return [name for name in found if variables[name].random]
