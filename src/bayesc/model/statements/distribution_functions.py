"""`cdf`, `sf`, `density` and `quantile` of a distribution that is written in an expression."""

from math import inf

import numpy as np

from bayesc.errors import SpecError
from bayesc.expr import Node, interval, ops
from bayesc.families import UNIT, Law
from bayesc.families.laws.quantiles import quantile
from bayesc.model.domains import check_argument
from bayesc.model.expressions.evaluator import Evaluator
from bayesc.model.spec.distributions import read_distribution
from bayesc.model.statements import laws
from bayesc.model.values import Value, shape_of
from bayesc.syntax import Tree

_LOG_TINY = -700


def of_distribution(scope: Evaluator, tree: Tree) -> Value:
    name, (written, point) = tree.value, tree.args
    draft = laws.draft(scope, scope, distribution := read_distribution(written))
    if draft.vector and draft.vector.labels:
        cause = f"the values of {written.text} are labels, and {name} needs a distribution of numbers"
        raise SpecError(cause, written.span, "index its probabilities by the label")
    (x, *nodes), axes = scope.aligned([scope.value(point), *draft.values], [point, *draft.trees], [0, *draft.ranks])
    law = laws.build(scope, distribution, iter(nodes))
    if not law.proper:
        raise SpecError(f"{written.text} is improper, so it has no {name}", written.span, "give a proper distribution")
    if name == "quantile":
        check_argument(scope, x, UNIT, "quantile's p", point)
    result = _FUNCTIONS[name](law, x)
    slacks = [] if draft.vector else law.argument_constraints()
    for slack in [*slacks, *((x, 1 - x) if name == "quantile" and x.unknowns else ())]:
        if (
            interval(slack, scope.ranges)[0] < 0
        ):  # a formula may go on past its domain, and this root makes it undefined
            result = result * ops.sqrt(2 * (slack >= 0) - 1)
    return Value(ops.broadcast(result, shape_of(axes)), axes)


def _exp(log: Node) -> Node:
    """A constant that would underflow stays an exponential, so that its logarithm can still be taken."""
    return ops.exp(ops.data("", log.value) if log.op == "number" and -inf < log.attr < _LOG_TINY else log)


def _survival(law: Law, x: Node) -> Node:
    """`log_mass` includes its ends, so it starts just above a value that has a probability."""
    if law.domain.discrete:
        x = ops.floor(x) + 1
    elif law.has_points:
        x = x + ops.maximum(ops.abs(x) * float(np.finfo(float).eps), float(np.finfo(float).tiny))
    return _exp(law.log_mass(x, inf))


_FUNCTIONS = {
    "cdf": lambda law, x: _exp(law.log_mass(-inf, x)),
    "sf": _survival,
    "density": lambda law, x: _exp(law.log_density_anywhere(x)),
    "quantile": quantile,
}
