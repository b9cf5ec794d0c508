"""The values of a variable that the laws which depend on it allow."""

from collections.abc import Iterator, Sequence
from math import inf, pi

import numpy as np

from bayesc.expr import Array, Interval, Node, evaluate, interval, ops, push_takes, variable_of
from bayesc.expr.solve import as_bound, function_domains
from bayesc.families import Law, Plain
from bayesc.numerics.roots import least

_MAGNITUDES = np.concatenate([10.0 ** np.arange(-12, -2), np.arange(1, 100) / 100, 10.0 ** np.arange(0, 12, 0.125)])
_PROBES = np.concatenate([-_MAGNITUDES[::-1], _MAGNITUDES])
_MOST_PROBED = 10_000


def allowed(variable: Node, laws: Sequence[Law]) -> Interval:
    """The hull of those values. A limit that moves with another unknown is left to the laws' own constraints."""
    if all(_is_angle(variable, law) for law in laws):
        return -pi, pi
    slacks = [_bare(push_takes(slack), variable) for law in laws for slack in _slacks(law)]
    slacks = [slack for slack in dict.fromkeys(slacks) if slack.unknowns == variable.unknowns]
    lower, upper, curved = -inf, inf, []
    for slack in slacks:
        if (bound := as_bound(slack)) is None:
            curved.append(slack)
        elif bound[1].settled and bound[2].settled:
            slopes, offsets = np.broadcast_arrays(bound[1].value, bound[2].value)
            low, high = _linear_limits(slopes, offsets, bool(variable.shape))
            lower, upper = max(lower, low), min(upper, high)
    curved = [slack for slack in curved if interval(slack, {variable.attr: (lower, upper)})[0] < 0]
    curved = [slack for slack in curved if slack.size <= _MOST_PROBED and not slack.has_symbols]
    return _searched(variable, curved, lower, upper) if curved else (lower, upper)


def _is_angle(variable: Node, law: Law) -> bool:
    """Whether it is just the centre of a family on the circle, so that one turn holds all of its values."""
    if not (isinstance(law, Plain) and law.family.periodic):
        return False
    held = [variable_of(arg) for arg in law.args if variable.attr in arg.unknowns]
    return held == [variable] and variable.attr in law.bounds()[0].unknowns


def _slacks(law: Law) -> Iterator[Node]:
    """What must not be negative: the law's own constraints, and whatever a log or a root is taken of."""
    yield from law.argument_constraints()
    yield from (ops.split_scalar(matrix)[0] for matrix, rank in law.ranked_nodes() if rank == 2)
    yield from function_domains(law.nodes())


def _bare(slack: Node, variable: Node) -> Node:
    """The same sign in fewer factors: other unknowns and symbols multiply it as scales and exposures do."""
    kept = [factor for factor in ops.factors_of(ops.core(slack)) if factor.settled or variable.attr in factor.unknowns]
    powers = map(ops.split_power, kept)
    return ops.mul(*(base if exponent % 2 == 1 else base**exponent for base, exponent in powers))


def _linear_limits(slope: Array, offset: Array, several: bool) -> Interval:
    """Every row limits a single number. Elements that each have their own rows share only the loosest limit."""
    roots = -offset[slope != 0] / slope[slope != 0] + 0.0
    rising = slope[slope != 0] > 0
    if several and roots.size:
        return float(roots.min()) if rising.all() else -inf, inf if rising.any() else float(roots.max())
    return float(roots[rising].max(initial=-inf)), float(roots[~rising].min(initial=inf))


def _searched(variable: Node, slacks: list[Node], lower: float, upper: float) -> Interval:
    def holds(points: Array) -> Array:
        values = {variable.attr: np.broadcast_to(points, variable.shape + points.shape)}
        return np.all([(evaluate(slack, values) > 0).reshape(-1, len(points)).all(axis=0) for slack in slacks], axis=0)

    def edge(inside: float, outside: float) -> float:
        ends = np.sort([inside, outside])[:, None]
        found = least(lambda x, _: holds(x) == (outside < inside), ends[0], ends[1])[0]
        return 0.0 if abs(found) < 1e-14 else float(f"{found:.14g}")

    anchored = [_PROBES, lower + _MAGNITUDES, upper - _MAGNITUDES]
    points = np.unique([x for x in np.concatenate(anchored) if lower < x < upper])
    good = np.flatnonzero(holds(points)) if points.size else points
    if not good.size:
        return lower, upper
    first, last = good[0], good[-1]
    return (
        edge(points[first], points[first - 1]) if first else lower,
        edge(points[last], points[last + 1]) if last + 1 < len(points) else upper,
    )
