"""Finds where an expression is a monotone function of one subexpression."""

from collections.abc import Callable

import numpy as np

from bayesc import marginals
from bayesc.expr import Array, Node, derivative, ops, substitute
from bayesc.expr.solve import breaks, solve
from bayesc.marginals import Marginal
from bayesc.queries.integrate.batches import as_function, at_scores
from bayesc.queries.integrate.integrals import Template

_X, _Y = ops.unknown("\tx"), ops.unknown("\ty")
_PROBES = np.linspace(-4, 4, 9)


def transformed(root: Node, inner: Node, base: Marginal) -> Marginal | None:
    """The distribution of `root`, which depends on nothing random but `inner`, if the one determines the other."""
    stand_in = ops.unknown(_X.attr, inner.shape)
    template = Template([substitute(root, {inner: stand_in})], frozenset([_X.attr]))
    body, base = template.roots[0], base.broadcast_to(root.shape)
    constants = tuple(np.asarray(node.value, float) for node in template.parameters)
    found, (roots, unsolved) = breaks(body, _X), solve(body, _Y, _X)
    if found.unsolved or unsolved or not roots:
        return None

    def compiled(node: Node, variable: Node) -> Callable[..., Array]:
        return as_function(node, [variable, *template.parameters.values()])

    lower, upper = base.support()
    for point in (compiled(point, _X)(lower, *constants) for point in found.points):
        if ((lower < point) & (point < upper)).any():
            return None
    gradient, forward = derivative(body, _X), compiled(body, _X)
    x = at_scores(base, _PROBES.reshape(-1, *(1,) * root.ndim))
    y, gradients = forward(x, *constants), compiled(gradient, _X)(x, *constants)
    if np.isnan(y[1:-1]).any() or not np.abs(np.nan_to_num(gradients)).max(axis=0).all():
        return None
    # A function that turns has a second root within the support, somewhere in its range.
    candidates = [compiled(root, _Y) for root in roots]
    with np.errstate(all="ignore"):
        back = np.array([inverse(y, *constants) for inverse in candidates])
    inside = (lower <= back) & (back <= upper)
    best = int(inside.reshape(len(roots), -1).sum(axis=1).argmax())
    rivals = np.delete(back, best, axis=0)
    if ((lower < rivals) & (rivals < upper) & np.isclose(forward(rivals, *constants), y, 1e-6, 0)).any():
        return None
    if not np.allclose(forward(back[best], *constants), y, 1e-6, 0, equal_nan=True):
        return None
    function = marginals.Monotone(forward, candidates[best], compiled(ops.log(ops.abs(gradient)), _X), constants)
    return marginals.Transformed(base, function)
