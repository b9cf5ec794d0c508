"""A prior's normaliser and its posterior's nearly cancel at large hyperparameters, so they are taken together."""

from collections.abc import Sequence
from itertools import permutations

from bayesc.conjugacy.separate import split
from bayesc.expr import Node, Shape, find, ops, substitute_all
from bayesc.expr.operations.reductions import term_by_term
from bayesc.families import Law, Plain


def merged(nodes: Sequence[Node], prior: Law, posterior: Law) -> list[Node]:
    """Nodes with the same total, in which lgamma(a + k) meets lgamma(a), and (a + k) log(b + n) meets a log(b)."""
    if not (isinstance(prior, Plain) and isinstance(posterior, Plain) and prior.unknowns):
        return list(nodes)
    operands = [node.args[0] for node in find(nodes, "lgamma")]
    spread = {node: terms for node in operands if (terms := term_by_term(node)) is not node}
    by_shape: dict[Shape, list[Node]] = {}
    for node in substitute_all(nodes, spread):
        for piece in split(node, node.unknowns):
            by_shape.setdefault(piece.shape, []).append(ops.weigh(piece.coefficient, piece.function))
    return [ops.broadcast(_pair_logs(ops.add(*terms), prior, posterior), shape) for shape, terms in by_shape.items()]


def _pair_logs(total: Node, prior: Plain, posterior: Plain) -> Node:
    if prior.family is not posterior.family or "log" not in total.operations:
        return total
    for (a, a_k), (b, b_n) in permutations(zip(prior.args, posterior.args, strict=True), 2):
        k, n = a_k - a, b_n - b
        rest = total - a * ops.log(b) + a_k * ops.log(b_n)
        both_gone = len(ops.terms_of(ops.core(rest))) <= len(ops.terms_of(ops.core(total))) - 2
        if a.unknowns and b.unknowns and not k.unknowns and not n.unknowns and both_gone:
            return rest - a * ops.log1p(n / b) - ops.weigh(k, ops.log(b_n))
    return total
