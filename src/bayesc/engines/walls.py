"""Finds posterior mass that lies against a wall which only rounding has built.

Rays from the centre through some of the posterior's points are bisected to where the density ends. The values of
every node on the two sides then tell an overflow, an underflow or a cancellation from a bound that the model has.
"""

from collections.abc import Callable

import numpy as np

from bayesc.expr import Array, Node, Program, ops, show, walk
from bayesc.numerics.optimise import LogDensity
from bayesc.numerics.roots import least

RAYS = 32
_REACH = 6.0  # times a point's distance from the centre, which takes the farthest rays past all but 1e-6 of the mass
_STEPS = 2.0**20  # along a ray: few enough that a true crossing of 0 is still far wider than rounding
_NEGLIGIBLE = 10.0  # a deficit of log density against the lowest of the points, beside what the dimension explains
_NOISE = 64 * np.finfo(float).eps  # of a sum, relative to its largest term
_TINY = 1e-290
_GROWING = frozenset({"exp", "expm1", "pow", "mul", "add", "sum", "prod", "lgamma"})
_LONGEST_QUOTE = 80


def rounding_walls(
    log_density: LogDensity,
    points: Array,
    density: Node,
    values_at: Callable[[Array], dict[str, Array]],
    moving: Array | bool = True,
) -> list[str]:
    """A problem, if there is one. `points` are draws in columns, and `values_at` gives `density` its unknowns there."""
    steps = _REACH * (points - points.mean(1, keepdims=True)) * np.reshape(moving, (-1, 1))
    ended = ~np.isfinite(log_density(points + steps))
    if not ended.any():
        return []
    lowest = log_density(points).min() - _NEGLIGIBLE - len(points) / 4
    origins, step, ones = points[:, ended], steps[:, ended] / _STEPS, np.ones(np.count_nonzero(ended))

    def is_outside(count: Array, ray: Array) -> Array:
        return ~np.isfinite(log_density(origins[:, ray] + count * step[:, ray]))

    count = least(is_outside, ones, _STEPS * ones, integer=True)
    inside, outside = origins + (count - 1) * step, origins + count * step
    at_wall = log_density(inside)
    nodes = list(walk([density], lambda node: not node.settled))
    for ray in np.argsort(-at_wall)[: min(4, np.count_nonzero(at_wall > lowest))]:
        sides = values_at(np.column_stack([inside[:, ray], outside[:, ray]]))
        if cause := _cause(dict(zip(nodes, Program(nodes)(sides), strict=True))):
            return [
                f"rounding cuts the posterior off at a wall that the model does not have, as {cause} in double "
                "precision: rescale the data, or write that expression with logistic, softmax or logarithms"
            ]
    return []


@np.errstate(all="ignore")
def _cause(values: dict[Node, Array]) -> str | None:
    """`values` hold each node just inside a wall and just outside it, arguments first."""
    for node, value in values.items():
        if not (node.unknowns and node.args):
            continue
        inside, outside = value[..., 0], value[..., -1]
        if node.op in _GROWING and (np.isinf(outside) & np.isfinite(inside) & (np.abs(inside) > 1 / _TINY)).any():
            return f"{_quoted(node)} overflows"
        if ((outside == 0) & (inside != 0) & (np.abs(inside) < _TINY)).any():
            return f"{_quoted(node)} underflows"
        if node.op == "block_mass" and np.isnan(outside).any() and np.isfinite(values[node.args[0]]).all():
            return "the sds of a large Gaussian block differ by too large a factor to be told apart"
        terms = [values[arg] for arg in node.args]
        if node.op == "add" and _cancels(value, sum(map(np.abs, terms))):
            return f"the terms of {_quoted(node)} cancel"
        if node.op in ("log1p", "logit", "probit") and _cancels(1 - np.abs(terms[0]), 1):
            return f"{_quoted(node.args[0])} rounds to 1 in size"
    return None


def _cancels(total: Array, size: Array | int) -> bool:
    noise = (np.abs(total) < _NOISE * size).all(-1)
    return bool((noise & (np.sign(total[..., 0]) != np.sign(total[..., -1]))).any())


def _quoted(node: Node) -> str:
    """An unknown's coordinate on the real line is not what the spec calls by its name, so that is never quoted."""
    text = show(ops.core(node))
    names = " and ".join(sorted({name.strip("`") for name in node.unknowns}))
    return text if len(text) < _LONGEST_QUOTE and "`" not in text else f"an expression of {names}"
