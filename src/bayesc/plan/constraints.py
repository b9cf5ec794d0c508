"""Turns "this must not be negative" into nothing if it always holds, else into a bound on an unknown, else a guard."""

from functools import reduce
from itertools import pairwise

import numpy as np

from bayesc.conjugacy.separate import normalise, split
from bayesc.errors import ImproperError, Span
from bayesc.expr import (
    Interval,
    Node,
    element_index,
    evaluate,
    find,
    interval,
    leaves,
    ops,
    push_takes,
    substitute,
    variable_of,
    walk,
)
from bayesc.expr.reuse import reused
from bayesc.expr.solve import as_bound, function_domains
from bayesc.expr.stable import stabilised
from bayesc.families import Law
from bayesc.families.nodes import greater, is_always, lesser, rounded_down, rounded_up
from bayesc.plan.part import Escape, Factor
from bayesc.plan.problem import Problem

_PROBED_ELEMENTS = 1 << 20
_STRETCHES, _MOST_CORNERS, _FEW_SLACKS = 16, 64, 8
ROUNDING = 1e-12


def constrain(problem: Problem, name: str, span: Span | None, law: Law, x: Node, weight: Node | None = None) -> None:
    """Confines the unknowns to where `x` has a density under `law`. Rows of no weight confine nothing."""
    counted = None if weight is None or not weight.settled or is_always(weight) else weight > 0
    for slack in law.support_constraints(x):
        _impose(problem, name, span, respelled(slack, law, problem), counted)
    for slack in _in_doubt(list(dict.fromkeys([*law.argument_constraints(), *function_domains(law.nodes())])), problem):
        # Symbols in an argument are taken to be in order.
        if slack.has_symbols:
            continue
        stable, factors = respelled(slack, law, problem), len(problem.factors)
        fails = _impose(problem, name, span, stable, counted)
        if fails or len(problem.factors) > factors:
            problem.escapes.append(Escape(name, span, stable if counted is None else ops.weigh(counted, stable), fails))
        if fails:
            problem.warnings.append(
                f"an argument of {name}'s distribution leaves its domain where {slack!r} < 0: "
                "the density is 0 there, and the prior is not renormalised"
            )


def respelled(node: Node, law: Law, problem: Problem) -> Node:
    """A density or a slack of `law`, safe from rounding. A family's own formulas are so already."""
    written = law.name == "Density" or any(arg.args and arg.unknowns for arg in law.nodes())
    return stabilised(node, problem.ranges) if written else node


def _in_doubt(slacks: list[Node], problem: Problem) -> list[Node]:
    """Those of a long chain of functions share their nodes, so one pass clears many at once."""
    if len(slacks) <= _FEW_SLACKS:
        return slacks
    if not can_fail(reduce(ops.minimum, (ops.reduce("min", slack) for slack in slacks)), problem):
        return []
    half = len(slacks) // 2
    return _in_doubt(slacks[:half], problem) + _in_doubt(slacks[half:], problem)


def can_fail(slack: Node, problem: Problem) -> bool:
    """Whether the free unknowns can make it negative, as far as interval arithmetic tells."""
    return not problem.free.keys().isdisjoint(slack.unknowns) and _may_be_negative(slack, problem.ranges)


@reused
def _may_be_negative(slack: Node, ranges: dict[str, Interval]) -> bool:
    return not interval(slack, ranges)[0] >= 0


def _impose(problem: Problem, name: str, span: Span | None, slack: Node, counted: Node | None) -> bool:
    """Returns whether the constraint rules anything out."""
    if not can_fail(slack, problem):
        return False
    for term in ops.terms_of(slack):
        scale, extreme = ops.split_number(term)
        if extreme.op == ("maximum" if scale < 0 else "minimum"):  # it must hold for each of the two
            return max(_impose(problem, name, span, slack - term + scale * arg, counted) for arg in extreme.args)
    slack = push_takes(slack)
    bound = as_bound(slack)
    if bound and _can_tighten(problem, *bound):
        return _tighten(problem, name, span, *bound, counted)
    if _holds_at_corners(slack, problem):
        return False
    seen_to_fail = False
    if not slack.has_symbols:
        count = max(2, min(256, _PROBED_ELEMENTS // max(slack.size, 1)))
        values = evaluate(slack, problem.probes(find([slack], "unknown"), count))
        seen_to_fail = not (values >= -ROUNDING).all()
        if (values >= 0).all() and np.ptp(values, axis=-1).max() < ROUNDING:
            return False  # an identity, such as p + (1 - p) = 1
        if not seen_to_fail and len(slack.unknowns) == 1 and _always_holds(slack, problem):
            return False
    guard = ops.where(slack >= (0 if seen_to_fail else -ROUNDING), 0, -np.inf)
    problem.add(Factor(guard if counted is None else ops.weigh(counted, guard), (name,)))
    return seen_to_fail


def _holds_at_corners(slack: Node, problem: Problem) -> bool:
    """What is affine in a bounded part is least at one of that part's ends, as g + (1 - g) p is."""
    pending = [slack]
    for _ in range(_MOST_CORNERS):
        corner = pending.pop()
        if not interval(corner, problem.ranges)[0] >= -ROUNDING * (corner is not slack):
            ranges = ((part, interval(part, problem.ranges)) for part in _affine_parts(corner))
            part, ends = next((pair for pair in ranges if np.isfinite(pair[1]).all()), (corner, ()))
            if not ends:
                return False
            pending += [substitute(corner, {part: ops.number(end)}, elementwise=True) for end in ends]
        if not pending:
            return True
    return False


def _affine_parts(root: Node) -> list[Node]:
    """The random nodes that only sums and products take in, and that never multiply themselves."""

    def is_polynomial(node: Node) -> bool:
        return bool(node.unknowns) and node.op in ("add", "mul", "broadcast")

    held: dict[Node, set[Node]] = {}
    curved: set[Node] = set()
    for node in walk([root], is_polynomial):
        held[node] = set() if is_polynomial(node) or not node.unknowns else {node}
        curved.update(walk(node.args) if held[node] else ())
        for arg in node.args if is_polynomial(node) else ():
            curved |= held[node] & held[arg] if node.op == "mul" else set()
            held[node] |= held[arg]
    return [node for node in held if node in held[root] and node not in curved]


def _always_holds(slack: Node, problem: Problem) -> bool:
    """Of a function of one unknown. Interval arithmetic is tighter on short stretches, as 1 - 2 p (1 - p) needs."""
    (name,) = slack.unknowns
    x, mentions = problem.free[name].node, [leaf for leaf in leaves(slack) if leaf.unknowns]
    one_value = not x.shape or (len(mentions) == 1 and variable_of(mentions[0]) is x)
    if one_value and np.isfinite(ends := problem.ranges[name]).all():
        stretches = pairwise(np.linspace(*ends, _STRETCHES + 1).tolist())
        if all(interval(slack, {name: stretch})[0] >= 0 for stretch in stretches):
            return True
    return _has_positive_factors(slack, problem)


def _has_positive_factors(slack: Node, problem: Problem) -> bool:
    """As 1 - x / (1 + x) has: its logarithm, in normal form, is defined everywhere."""
    logs = [
        part
        for piece in split(ops.log(slack), slack.unknowns)
        for part in normalise(piece, slack.unknowns, problem.ranges)
    ]
    defined = not any(can_fail(inner, problem) for inner in function_domains(piece.function for piece in logs))
    return defined and all(np.isfinite(piece.coefficient.value).all() for piece in logs)


def _can_tighten(problem: Problem, leaf: Node, slope: Node, offset: Node) -> bool:
    """With symbols, only where the direction of the bound is plain, and there is one bound."""
    free = problem.free[variable_of(leaf).attr]
    known = (slope.settled and offset.settled) or (slope.op == "number" and not free.node.shape)
    return known and free.domain.kind in ("real", "integer")


def _tighten(
    problem: Problem, name: str, span: Span | None, leaf: Node, slope: Node, offset: Node, counted: Node | None
) -> bool:
    free = problem.free[variable_of(leaf).attr]
    limit = -offset / slope
    if limit.settled and slope.settled:
        if counted is not None:
            slope, offset = slope * counted, ops.weigh(counted, offset)
        if (ops.equal(slope, 0) * (offset < 0)).value.any():
            raise _impossible(name, free.name, span)
        lower, upper = _extreme(limit, slope > 0, leaf, np.maximum), _extreme(limit, slope < 0, leaf, np.minimum)
    else:
        lower = ops.reduce("max", limit) if slope.attr > 0 else -ops.INFINITY
        upper = ops.reduce("min", limit) if slope.attr < 0 else ops.INFINITY
    if free.domain.discrete:
        lower, upper = rounded_up(lower - 1e-9), rounded_down(upper + 1e-9)
    lower, upper = greater(free.lower, lower), lesser(free.upper, upper)
    empty = lower > upper if free.domain.discrete else lower >= upper
    if empty.settled and empty.value.any():
        raise _impossible(name, free.name, span)
    problem.narrow(free.name, lower, upper)
    return lower is not free.lower or upper is not free.upper


def _extreme(limit: Node, applies: Node, leaf: Node, tighter: np.ufunc) -> Node:
    """For each element of the unknown, the tightest of the limits that apply to it."""
    variable, loosest = variable_of(leaf), -np.inf if tighter is np.maximum else np.inf
    if not applies.value.any():
        return ops.number(loosest)
    limits = ops.where(applies, limit, loosest)
    if not variable.shape:
        return ops.reduce("max" if tighter is np.maximum else "min", limits)
    shape = ops.joint_shape(limits.shape, leaf.shape)
    result = np.full(variable.size, loosest)
    tighter.at(result, element_index(leaf, shape).ravel(), np.broadcast_to(limits.value, shape).ravel())
    return ops.as_node(result.reshape(variable.shape))


def _impossible(name: str, unknown: str, span: Span | None) -> ImproperError:
    return ImproperError(
        f"{name} is impossible, with probability zero, for every value of {unknown} that the model allows",
        span,
        f"check the data of {name}, or give {unknown} a prior whose support reaches further",
    )
