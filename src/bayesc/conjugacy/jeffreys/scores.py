"""Second moments of a law's scores by tanh-sinh quadrature, for the Fisher information that has no closed form."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayesc.errors import SpecError
from bayesc.expr import Array, Node, Program, derivative, evaluate, ops
from bayesc.families import Law, Mixture, Plain, Point, Truncated
from bayesc.numerics.rules import tanh_sinh

_MOST_TERMS, _BATCH = 600, 256

# The tanh-sinh rule on each half of the probability scale, since a density may have a kink at its median.
_HALF, _HALF_WEIGHTS = tanh_sinh(51)
_CHANCES = np.concatenate([_HALF / 2, 1 - _HALF / 2]).clip(max=1 - 2e-16)[:, None]
_WEIGHTS = np.tile(_HALF_WEIGHTS / 2, 2)[:, None]


@np.errstate(all="ignore")
def score_moment(law: Law, blanks: Sequence[Node], j: int, k: int, *values: Array) -> Array:
    """The mean of the product of two scores, at each of the `values` of the law's unknowns, which are `blanks`."""
    arrays = np.broadcast_arrays(*values)
    distinct, back = np.unique(np.stack([array.ravel() for array in arrays]), axis=1, return_inverse=True)
    density = law.log_density(ops.unknown("x"))
    program = Program([derivative(density, blanks[j]) * derivative(density, blanks[k])])
    moments = []
    for start in range(0, distinct.shape[1], _BATCH):
        known = {blank.attr: row[start : start + _BATCH] for blank, row in zip(blanks, distinct, strict=True)}
        x, weights = np.broadcast_arrays(*_rule(law, known))
        (products,) = program({name: np.resize(row, x.size) for name, row in known.items()} | {"x": x.ravel()})
        terms = weights * np.broadcast_to(products, x.size).reshape(x.shape)
        moments.append(np.where(np.isfinite(terms) | (weights > 1e-9), terms, 0).sum(axis=0))
    return np.concatenate(moments)[back].reshape(arrays[0].shape)


def _rule(law: Law, known: Mapping[str, Array]) -> tuple[Array, Array]:
    """Values of the law along the first axis, and their probabilities."""
    count = len(next(iter(known.values())))

    def at(node: Node) -> Array:
        return np.broadcast_to(evaluate(node, known), count)

    if isinstance(law, Point):
        return at(law.value)[None], np.ones((1, count))
    if isinstance(law, Mixture):
        points, weights = zip(*(_rule(part, known) for part in law.parts), strict=True)
        shares = [at(share) * weight for share, weight in zip(law.weights, weights, strict=True)]
        return np.concatenate(points), np.concatenate(shares)
    base = law.base if isinstance(law, Truncated) else law
    if not isinstance(base, Plain):
        raise SpecError(f"Jeffreys() cannot be derived from a {law.name} {base.name}", fix="give another prior")
    args, (lower, upper) = [at(arg) for arg in base.args], map(at, law.bounds())
    if not law.domain.discrete:
        from bayesc.families.quadrature import tails_by_quadrature  # slow to import, and seldom needed

        tails = base.family.tails or tails_by_quadrature(base.family)
        return tails.quantile_between(_CHANCES, lower, upper, *args), _WEIGHTS * np.ones(count)
    x, widths = _counts(lower, upper, base.family.mean(*args) if base.family.mean else np.nan)
    rows = {name: np.resize(row, x.size) for name, row in known.items()} | {"x": x.ravel()}
    chances = np.exp(evaluate(law.log_density(ops.unknown("x")), rows)).reshape(x.shape)
    return x, np.where(widths > 0, widths * chances, 0)


def _counts(lower: Array, upper: Array, mean: Array | float) -> tuple[Array, Array]:
    """Integers, each of width 1, and beyond them nodes for an integral, as the steps there are all but smooth."""
    x = np.maximum(lower, -_MOST_TERMS // 2) + np.arange(min(np.max(upper - lower) + 1, _MOST_TERMS))[:, None]
    start = x[-1] + 0.5
    room, reach = (
        np.maximum(upper + 0.5 - start, 0),
        np.where(np.isfinite(mean) & (mean > 2 * start), mean - start, start),
    )
    odds = reach * _CHANCES / (1 - _CHANCES)
    far = 1 / (1 / odds + 1 / room)
    widths = _WEIGHTS * far**2 / odds / _CHANCES / (1 - _CHANCES)
    return np.concatenate([x, start + far]), np.concatenate([x <= upper, widths])
