"""Expressions made from others: substitution, gathers moved inward, a batch axis, and derivatives."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from bayesc.expr import ops
from bayesc.expr.dependence import passes
from bayesc.expr.functions import FUNCTIONS
from bayesc.expr.node import Node, Operand, Shape, find, walk
from bayesc.expr.operations.batch import Batch
from bayesc.expr.operations.record import RELATIVE_STEP, record_of


def substitute_all(roots: Sequence[Node], replacements: Mapping[Node, Node], elementwise: bool = False) -> list[Node]:
    """The roots with some of their nodes replaced, simplified afresh.

    `elementwise` values hold for one element only, and so not where a reduction or a gather reads the others.
    """
    if not replacements:
        return list(roots)
    into_settled, done = any(node.settled for node in replacements), dict(replacements)

    def enters(node: Node) -> bool:
        return node not in replacements and (into_settled or not node.settled) and (not elementwise or passes(node))

    for node in walk(roots, enters):
        if node not in done and not done.keys().isdisjoint(node.args) and (not elementwise or passes(node)):
            done[node] = ops.rebuild(node, [done.get(arg, arg) for arg in node.args])
    return [done.get(root, root) for root in roots]


def substitute(root: Node, replacements: Mapping[Node, Node], elementwise: bool = False) -> Node:
    return substitute_all([root], replacements, elementwise)[0]


def rewritten(root: Node, change: Callable[[Node], Node]) -> Node:
    """With `change` applied to each random node, arguments first."""
    done: dict[Node, Node] = {}
    for node in walk([root], lambda node: not node.settled):
        if node.args and not node.settled:
            args = [done.get(arg, arg) for arg in node.args]
            done[node] = change(node if args == list(node.args) else ops.rebuild(node, args))
    return done.get(root, root)


def leaves(root: Node) -> list[Node]:
    """The random nodes that `root` is an element-wise function of."""
    return [node for node in walk([root], _is_random_and_elementwise) if node.unknowns and not passes(node)]


def _is_random_and_elementwise(node: Node) -> bool:
    return bool(node.unknowns) and passes(node)


def with_leaves(roots: Sequence[Node], opens: Callable[[Node], bool], change: Callable[[Node], Node]) -> list[Node]:
    """Element-wise expressions, with `change` applied to each largest part that fails `opens`, and no broadcasts."""
    done: dict[Node, Node] = {}
    for node in walk(roots, opens):
        if not opens(node):
            done[node] = change(node)
        elif node.op == "broadcast":
            done[node] = done[node.args[0]]
        else:
            done[node] = ops.rebuild(node, [done[arg] for arg in node.args])
    return [done[root] for root in roots]


def gather(root: Node, index: Operand) -> Node:
    """`take(root, index)`, with the gather applied to the leaves of an element-wise expression."""
    at = ops.as_node(index)

    def taken(leaf: Node) -> Node:
        return ops.take(ops.broadcast(leaf, root.shape), at) if leaf.shape else leaf

    return ops.broadcast(with_leaves([root], _is_random_and_elementwise, taken)[0], at.shape)


def elements_of(part: Node, shape: Shape, index: Operand) -> Node:
    """A gather from `part` broadcast to `shape`. What is one number throughout stays one."""
    return ops.core(gather(ops.broadcast(part, shape), index) if ops.core(part).shape else part)


def push_takes(root: Node) -> Node:
    """The same expression with each gather moved to the leaves: exp(a)[g] becomes exp(a[g])."""

    def is_late(node: Node) -> bool:
        return node.op == "take" and _is_random_and_elementwise(node.args[0])

    if not any(map(is_late, find([root], "take"))):
        return root
    return rewritten(root, lambda node: gather(*node.args) if is_late(node) else node)


def for_each(root: Node, z: Node, values: Node) -> Node:
    """`root` with each of the values in place of the unknown `z`, along a new first axis."""
    batch = Batch(values.shape[0])
    batch[z] = values
    for node in walk([root], lambda node: z.attr in node.unknowns):
        if node is z or z.attr not in node.unknowns:
            continue
        if (batched := record_of(node).batched(node, batch)) is None:
            each = ([ops.subscript(batch[x], k) if x in batch else x for x in node.args] for k in range(batch.count))
            batched = ops.stack([ops.rebuild(node, args) for args in each])
        batch[node] = ops.broadcast(batched, (batch.count, *node.shape))
    return batch.full(root)


def summands(
    roots: Sequence[Node], z: Node, is_whole: Callable[[Node], bool] = lambda node: False
) -> Iterator[tuple[Node, Node]]:
    """Weights and nodes whose products add up to the roots' elements, taken apart as far as they hold the unknown."""
    pending = [(ops.ONE, root) for root in roots]
    while pending:
        weight, node = pending.pop()
        holders = [factor for factor in ops.factors_of(node) if z.attr in factor.unknowns]
        if not holders or is_whole(node):
            yield weight, node
        elif node.op == "add":
            pending += [(weight, ops.broadcast(term, node.shape)) for term in node.args]
        elif node.op in ("sum", "broadcast", "reshape"):
            pending.append((weight * (node.size // node.args[0].size or 1), node.args[0]))
        elif node.op == "concatenate":
            pending += [(weight, part) for part in node.args]
        elif node.op == "mul" and len(holders) == 1 and not (scale := node / holders[0]).shape:
            pending.append((weight * scale, holders[0]))
        else:
            yield weight, node


def element_index(leaf: Node, shape: tuple[int, ...]) -> np.ndarray:
    """For `x` or `take(x, index)` broadcast to `shape`: which element of `x` stands at each position."""
    index = leaf.args[1].value.astype(np.intp, copy=False) if leaf.op == "take" else ops.positions(leaf.shape)
    return index if index.shape == shape else np.broadcast_to(index, shape)


def partials(node: Node) -> list[Node]:
    """The derivative of an element-wise node by each of its arguments."""
    if node.op in ("add", "broadcast"):
        return [ops.ONE] * len(node.args)
    if node.op == "mul":
        return [ops.mul(*node.args[:i], *node.args[i + 1 :]) for i in range(len(node.args))]
    if node.op == "call":
        return [_central_difference(node, i) for i in range(len(node.args))]
    rule = FUNCTIONS[node.op].partials
    return [ops.as_node(partial) for partial in rule(ops, node, *node.args)] if rule else [ops.ZERO] * len(node.args)


def _central_difference(node: Node, i: int) -> Node:
    x = node.args[i]
    step = RELATIVE_STEP * ops.where(ops.equal(x, 0), 1, ops.abs(x))
    up, down = (ops.rebuild(node, [*node.args[:i], x + shift, *node.args[i + 1 :]]) for shift in (step, -step))
    return (up - down) / (2 * step)


def derivative(root: Node, leaf: Node) -> Node:
    """The element-wise derivative by one of `leaves(root)`, with the others held fixed."""
    derivatives = {leaf: ops.ONE}
    for node in walk([root], _is_random_and_elementwise):
        if node is not leaf and passes(node) and any(arg in derivatives for arg in node.args):
            pairs = zip(node.args, partials(node), strict=True)
            chain = ops.weigh if node.op == "where" else ops.mul  # the branch not taken may be undefined
            derivatives[node] = ops.add(
                *(chain(partial, derivatives[arg]) for arg, partial in pairs if arg in derivatives)
            )
    return ops.broadcast(derivatives.get(root, ops.ZERO), root.shape)
