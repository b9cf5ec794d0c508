"""Which vectors and matrices take their width, or their levels, from the data of an outcome."""

from collections.abc import Mapping
from typing import NamedTuple

from bayesc.model.spec.declared import Variable
from bayesc.model.spec.distributions import Argument
from bayesc.reach import reached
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
            other = variables.get(tree.name)
            prior = other.laws[0][1] if other and other.random else None
            if prior and prior.name in ("Flat", "Jeffreys") and not prior.options:
                found.ranks[tree.value] = argument.domain.rank
                found.outcomes.setdefault(tree.value, []).append(variable)
    return found


def _vector_arguments(variable: Variable) -> list[Argument]:
    """Those that have an element for each category or coordinate, as cut points have not."""
    parts = [part for part in variable.parts() if part.family and not part.family.ordinal]
    return [argument for part in parts for argument in part.arguments if argument.domain.rank]


def _dirichlets_behind(variables: Mapping[str, Variable], variable: Variable) -> list[str]:
    """Those that are used whole: not a Mixture's weights, nor one of which an element is picked."""

    def is_whole(tree: Tree) -> bool:
        base = variables.get(tree.args[0].name) if tree.kind == "index" else None
        return not (base and base.random and not base.first.groups and not base.laws[0][1].options)

    def sources(current: Variable) -> list[Variable]:
        roots = [argument.tree for argument in _vector_arguments(current)] if current.random else [current.first.body]
        others = [variables[name] for root in roots for name in root.names(is_whole) if name in variables]
        return [other for other in others if not other.random or other.has_family("Dirichlet")]

    return [other.name for other in reached(sources(variable), sources) if other.random]
