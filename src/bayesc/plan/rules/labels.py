"""Sums discrete unknowns out of a density, one at a time. Each comes back as a Categorical conditional.

Labels, whose elements are independent given the other unknowns, are summed element by element. Any other discrete
unknown is summed over all its joint values, if they are few enough.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesc import families
from bayesc.errors import MethodError
from bayesc.expr import ELEMENTWISE, Array, Interval, Node, Shape, interval, ops, substitute, walk
from bayesc.plan.part import Conditional, Free, Part

_MOST_VALUES = 100_000
_MOST_TERMS = 50_000_000  # the values, times the elements that are computed for each


def sum_out(part: Part, wanted: Callable[[Free], bool] = lambda free: True) -> Part:
    """The part without those of its discrete unknowns that are `wanted`. A MethodError says why one cannot go."""
    ranges = ranges_of(part)
    for free in reversed(part.free):
        if free.domain.discrete and wanted(free):
            part = _without(part, free, *ranges[free.name])
    return part


def ranges_of(part: Part) -> dict[str, Interval]:
    """Bounds on every element of each free unknown."""
    ranges: dict[str, Interval] = {}
    for free in part.free:
        ranges[free.name] = interval(free.lower, ranges)[0], interval(free.upper, ranges)[1]
    return ranges


def capped(part: Part, span: int) -> tuple[Part, dict[Node, float]]:
    """The part with `span` values for each count that has no upper bound; and the greatest value of each such count."""
    caps = {}
    for position, free in enumerate(part.free):
        lower, upper = ranges_of(part)[free.name] if free.domain.discrete else (0, 0)
        if upper == np.inf and lower > -np.inf:
            caps[free.node] = span + (float(free.lower.value.max()) if free.lower.settled else lower)
            bounded = replace(free, upper=ops.minimum(free.upper, caps[free.node]))
            part = replace(part, free=(*part.free[:position], bounded, *part.free[position + 1 :]))
    return part, caps


def _refusal(free: Free, reason: str, fix: str) -> MethodError:
    return MethodError(f"the sampler must sum out the discrete unknown {free.name}, but {reason}", fix=fix)


def _without(part: Part, free: Free, lower: float, upper: float) -> Part:
    z, others = free.node, tuple(other for other in part.free if other is not free)
    if upper - lower >= _MOST_VALUES:
        reason = (
            "no bound holds its posterior" if np.isinf(upper - lower) else f"it has {upper - lower + 1:,.0f} values"
        )
        raise _refusal(
            free, reason, f"narrow its prior, as by Truncated(..., upper=), to {_MOST_VALUES:,} values or fewer"
        )
    for other in others:
        if free.name in other.lower.unknowns | other.upper.unknowns:
            raise _refusal(free, f"the range of {other.name} depends on it", f"give {other.name} a range that does not")
    choices = np.arange(np.ceil(lower), np.floor(upper) + 1)
    terms = ops.terms_of(part.log_density)
    held = [term for term in terms if free.name in term.unknowns]
    inside = ops.as_node(1)
    for bound, loosest, slack in ((free.lower, lower, z - free.lower), (free.upper, upper, free.upper - z)):
        inside *= 1 if bound.settled and (bound.value == loosest).all() else slack >= 0

    labelled = _by_element(held, z) if z.size > 1 and not free.domain.rank else None
    if labelled is None:
        if z.size * np.log(len(choices)) > np.log(_MOST_VALUES):
            reason = f"its {z.size} elements depend on each other, and have too many joint values"
            raise _refusal(free, reason, "use a continuous prior in its place, or let each data row use one element")
        values = choices[np.indices((len(choices),) * z.size).reshape(z.size, -1).T].reshape(-1, *z.shape)
        pieces, inside = held, ops.reduce("min", ops.broadcast(inside, z.shape))
    else:
        values, pieces = choices.reshape(-1, *(1,) * z.ndim), labelled
    widest = max(
        node.size for node in walk([z, *pieces], lambda node: free.name in node.unknowns) if free.name in node.unknowns
    )
    if len(values) * widest > _MOST_TERMS:
        raise _refusal(free, f"its {len(values):,} values are too many for so many rows", "narrow its prior")

    body = ops.broadcast(ops.where(inside, ops.add(*pieces), -np.inf), () if labelled is None else z.shape)
    table = _for_each(body, z, ops.broadcast(ops.as_node(values), (len(values), *z.shape)))
    table = ops.where(table > -np.inf, table, -np.inf)  # a value whose density is NaN must not spoil the others
    law = families.CATEGORICAL(logit=ops.take(table, np.moveaxis(ops.positions(table.shape), 0, -1)))
    density = ops.add(*(term for term in terms if term not in held), ops.total(ops.reduce("logsumexp", table, 0)))
    if body.shape == z.shape and choices[0] == 0:
        return replace(part, free=others, log_density=density, conditionals=(Conditional(z, law), *part.conditionals))
    choice = ops.unknown(f"{free.name}.value", body.shape)
    value = choice + choices[0] if body.shape == z.shape else ops.take(values, choice * z.size + ops.positions(z.shape))
    later = [Conditional(c.node, c.law.map(lambda node: substitute(node, {z: value}))) for c in part.conditionals]
    definitions = {name: substitute(node, {z: value}) for name, node in part.definitions.items()} | {free.name: value}
    conditionals = (Conditional(choice, law), *later)
    return replace(part, free=others, log_density=density, conditionals=conditionals, definitions=definitions)


def _by_element(terms: list[Node], z: Node) -> list[Node] | None:
    """The terms of a density, shared out among the elements of `z`; None if one of them ties two elements together."""
    pieces, pending = [], [(ops.ONE, term) for term in terms]
    while pending:
        weight, node = pending.pop()
        if z.attr not in node.unknowns:  # any element may carry it
            pieces.append(ops.segment_sum(weight * ops.total(node), 0, z.shape))
            continue
        holders = [factor for factor in ops.factors_of(node) if z.attr in factor.unknowns]
        if (owners := _owners(node, z)) is not None:
            in_place = owners.shape == z.shape and (owners == ops.positions(z.shape)).all()
            pieces.append(weight * (node if in_place else ops.segment_sum(node, np.maximum(owners, 0), z.shape)))
        elif node.op == "add":
            pending += [(weight, ops.broadcast(term, node.shape)) for term in node.args]
        elif node.op in ("sum", "broadcast", "reshape"):
            pending.append((weight * (node.size // node.args[0].size or 1), node.args[0]))
        elif node.op == "mul" and len(holders) == 1 and not (rest := node / holders[0]).shape:
            pending.append((weight * rest, holders[0]))
        else:
            return None
    return pieces


def _owners(root: Node, z: Node) -> Array | None:
    """The one element of `z` on which each element of `root` depends, or -1; None if there are several."""
    owners: dict[Node, Array] = {z: ops.positions(z.shape)}
    for node in walk([root], lambda node: z.attr in node.unknowns):
        if node is z or z.attr not in node.unknowns:
            continue
        own = [owners.get(arg, np.broadcast_to(-1, arg.shape)) for arg in node.args]
        if node.op in ELEMENTWISE or node.op == "broadcast":
            rivals = np.stack([np.broadcast_to(each, node.shape) for each in own])
        elif node.op == "take" and node.args[0] not in owners:
            rivals = own[1][None]
        elif node.op == "take" and node.args[1].settled:
            rivals = own[0].ravel()[node.args[1].value.astype(np.intp)][None]
        elif node.op in ("reshape", "concatenate"):
            rivals = (np.concatenate(own, node.attr) if node.op == "concatenate" else own[0]).reshape(1, *node.shape)
        elif node.op == "segment_sum" and node.args[1].settled:
            segments, greatest = node.args[1].value.astype(np.intp), np.full(node.size, -1)
            np.maximum.at(greatest, segments, own[0])
            if ((own[0] != greatest[segments]) & (own[0] >= 0)).any():
                return None
            rivals = greatest.reshape(1, *node.shape)
        elif node.op in ops.REDUCTIONS:
            rivals = np.moveaxis(own[0], node.attr, range(len(node.attr))).reshape(-1, *node.shape)
        else:
            return None
        owners[node] = np.asarray(rivals.max(0))
        if ((rivals != owners[node]) & (rivals >= 0)).any():
            return None
    return owners[root]


def _for_each(root: Node, z: Node, values: Node) -> Node:
    """`root` with each of the values in place of `z`, along a new first axis."""
    count, done = values.shape[0], {z: values}

    def lifted(node: Node, rank: int) -> Node:
        """With the new axis in front of `rank` others, if it has that axis."""
        if node not in done:
            return node
        core = ops.core(done[node])  # the values stay a short column for as long as they can
        padding = (1,) * (rank - node.ndim)
        shape = (1,) * (node.ndim + 1 - core.ndim) + core.shape
        return ops.reshape(core, (shape[0], *padding, *shape[1:]))

    def full(node: Node) -> Node:
        return done[node] if node in done else ops.broadcast(node, (count, *node.shape))

    def shifted(index: Node, size: int, shape: Shape) -> Node:
        return ops.broadcast(
            lifted(index, len(shape)) + size * np.arange(count).reshape(-1, *(1,) * len(shape)), (count, *shape)
        )

    for node in walk([root], lambda node: z.attr in node.unknowns):
        if node is z or z.attr not in node.unknowns:
            continue
        op, args, shape = node.op, node.args, (count, *node.shape)
        if op in ELEMENTWISE:
            new = ops.rebuild(node, [lifted(arg, node.ndim) for arg in args])
        elif op == "broadcast":
            new = lifted(args[0], node.ndim)
        elif op == "take" and args[0] in done:
            new = ops.take(done[args[0]], shifted(args[1], args[0].size, node.shape))
        elif op == "take":  # a value that is out of range has density 0 by another term
            new = ops.take(args[0], ops.minimum(ops.maximum(done[args[1]], 0), args[0].size - 1))
        elif op == "segment_sum":
            new = ops.segment_sum(done[args[0]], shifted(args[1], node.size, args[1].shape), shape)
        elif op in ops.REDUCTIONS:
            new = ops.reduce(op, done[args[0]], tuple(axis + 1 for axis in node.attr))
        elif op == "concatenate":
            new = ops.concatenate([full(arg) for arg in args], node.attr + 1)
        elif op == "reshape":
            new = ops.reshape(done[args[0]], shape)
        else:
            new = ops.reshape(ops.rebuild(node, _as_stacks(node, [full(arg) for arg in args])), shape)
        done[node] = ops.broadcast(new, shape)
    return full(root)


def _as_stacks(node: Node, args: list[Node]) -> list[Node]:
    """The arguments of a matrix operation, shaped so that their new first axes line up."""
    shapes = [arg.shape for arg in node.args]
    if node.op == "matmul" and len(shapes[1]) == 1:
        shapes[1] += (1,)
    owned = [1, 2] if node.op == "mahalanobis" else [2] * len(args)
    outer = max(0, *(len(shape) - own for shape, own in zip(shapes, owned, strict=True)))
    return [
        ops.reshape(arg, (arg.shape[0], *(1,) * (outer + own - len(shape)), *shape))
        for arg, shape, own in zip(args, shapes, owned, strict=True)
    ]
