"""Sums out, one after another, the steps of a chain that matter only through the next, as those of a forecast do."""

from collections import Counter
from collections.abc import Sequence

from bayesc.expr import Node, ops, substitute
from bayesc.families import Law, Mixture, Point
from bayesc.plan.part import Conditional


def without_passing_steps(variables: Sequence[Conditional], root: Node) -> list[Conditional]:
    """The variables are in order. A choice goes if nothing depends on it but the chances of one later choice."""
    uses = Counter([*root.unknowns, *(name for one in variables for name in one.law.unknowns)])
    kept: dict[str, Conditional] = {}
    for variable in variables:
        if own := _choices(variable.law):
            chances, values = own
            for name in sorted(variable.law.unknowns & kept.keys()):
                if uses[name] == 1 and (earlier := _choices(kept[name].law)):
                    x = kept.pop(name).node
                    cases = [
                        (weight, {x: ops.broadcast(value, x.shape)}) for weight, value in zip(*earlier, strict=True)
                    ]
                    chances = [ops.add(*(ops.weigh(w, substitute(p, case)) for w, case in cases)) for p in chances]
                    variable = Conditional(variable.node, Mixture(chances, list(map(Point, values))))
        kept[variable.node.attr] = variable
    return list(kept.values())


def _choices(law: Law) -> tuple[list[Node], list[Node]] | None:
    """The chances and the values, if those are few and known."""
    if law.name == "Bernoulli":
        return [1 - law.nodes()[0], law.nodes()[0]], [ops.ZERO, ops.ONE]
    if not isinstance(law, Mixture):
        return None
    values = [part.value for part in law.parts if isinstance(part, Point) and part.value.settled]
    return (list(law.weights), values) if len(values) == len(law.parts) else None
