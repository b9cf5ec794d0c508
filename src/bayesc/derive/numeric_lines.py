"""The lines of a derivation that put the data's numbers into its formulas."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesc.derive.document import Line
from bayesc.derive.formal import marginal
from bayesc.derive.weight import weight, weight_of_mixture
from bayesc.derive.writer import Writer
from bayesc.expr import Node, Shape, ops, substitute, walk
from bayesc.families import Law, Mixture
from bayesc.model.graph import Quantity
from bayesc.notation.text import Notation
from bayesc.plan.part import Part

_MOST_ELEMENTS = 5
_WEIGHTS = {
    "prior_sample_size": "prior sample size",
    "data_sample_size": "data sample size",
    "data_weight": "weight of the data",
}


def statistics(write: Writer, laws: Sequence[Law]) -> list[Line]:
    """The values of the sums and symbols in these formulas."""

    def is_arithmetic(node: Node) -> bool:
        return node.op in ("add", "mul", "pow", "maximum") or bool(node.unknowns)

    nodes = walk([node for law in laws for node in law.nodes()], is_arithmetic)
    named = [node for node in nodes if not (is_arithmetic(node) or node.settled or node.shape)]
    known = {node: value for node in named if (value := write.posteriors.formal.value(node)) is not None}

    def listed(notation: Notation) -> str:
        return notation.signs[","].join(f"{notation(node)} = {notation(_rounded(x))}" for node, x in known.items())

    return write.line("data", listed) if known else []


def posteriors(write: Writer, part: Part, quantities: Sequence[Quantity]) -> list[Line]:
    """The first few elements' marginals, from a closed form with data."""
    lines, count = list[Line](), 0
    for quantity in quantities:
        x = quantity.node
        own = next((one.law for one in part.conditionals if one.node is x and not one.law.unknowns), None)
        law = own or marginal(part.definitions.get(quantity.name, x), list(part.conditionals))
        function = None if law else write.posteriors.subjects.get(quantity.name)
        if function is not None:
            law = next(step.laws[0].law for step in part.steps if quantity.name in step.names)
        shape = x.shape[: x.ndim - law.domain.rank] if law else ()
        if law is None or law.unknowns or (shape and law.domain.rank):
            continue
        for position in range(min(math.prod(shape), _MOST_ELEMENTS - len(lines))):
            element = ops.take(x, position) if shape else x
            subject = element if function is None else substitute(function, {x: element})
            lines += write.law("" if lines else "in numbers", subject, _element(law, shape, position))
        count += math.prod(shape)
    return lines + [Line(f"and {count - len(lines):,} more")] * (0 < len(lines) < count)


def weights(write: Writer, name: str, facts: dict[str, Any]) -> list[Line]:
    """What the prior and the data are each worth: in numbers where the data give them. They go into `facts` too."""
    found, lines = write.posteriors, []
    law = found.in_turn.get(name)
    prior = found.formal.prior(name) if law else None
    if isinstance(law, Mixture) and isinstance(prior, Mixture):
        sizes = weight_of_mixture(found, law, prior, name)
    else:
        sizes = weight(found, law) if law and prior and prior.proper else None
    for (key, words), node in zip(_WEIGHTS.items(), sizes or (), strict=False):
        value = found.formal.value(node)
        if value is None or not np.isfinite(value).all():
            facts[key] = found.text.or_ellipsis(node)
            lines += write.formula(words, node)
        else:
            facts[key] = value.tolist()
            ends = dict.fromkeys(_rounded(end, 4) for end in (value.min(), value.max()))
            lines += write.line(words, lambda n, ends=ends: n.signs["to"].join(map(n, ends)))  # type: ignore[misc]
    return lines


def _element(law: Law, shape: Shape, position: int) -> Law:
    def at_position(node: Node, rank: int) -> Node:
        one_value = node.shape[max(node.ndim - rank, 0) :]
        return _rounded(np.broadcast_to(node.value, shape + one_value)[np.unravel_index(position, shape)])

    return law.map_ranked(at_position)


def _rounded(values: ArrayLike, digits: int = 7) -> Node:
    """To some significant digits, but with the whole part kept."""
    exact = np.asarray(values, float)
    short = [float(f"{x:.{digits}g}" if abs(x) < 10**digits else f"{x:.1f}") for x in exact.flat]
    return ops.as_node(np.reshape(short, exact.shape))
