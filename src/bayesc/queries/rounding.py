"""Rewrites that keep rounding from deciding a comparison: of values at a bound, of a ratio with 1, or a tie."""

import numpy as np

from bayesc import marginals
from bayesc.expr import COMPARISONS, Node, evaluate, gather, ops, push_takes, record_of, rewritten, substitute_all, walk
from bayesc.model.kinds import Kind, kind_of
from bayesc.queries.integrate import folding
from bayesc.queries.network import Network, is_family

_PILED = 1e-9  # the probability, beyond what doubles can tell from a bound, that would show in an answer


def ordered_on_the_line(roots: list[Node], network: Network) -> tuple[list[Node], Network]:
    """Betas, or Gammas, that are only compared with each other, as their logits or logarithms: the order is the same.

    After ten successes in ten under a vague prior, most of a Beta lies within 1e-16 of 1.
    """
    variables = network.conditionals(*roots)
    laws = [one.law for one in variables]
    alike = any(all(is_family(law, name) and not law.unknowns for law in laws) for name in ("Beta", "Gamma"))
    if not (laws and alike and any(_is_piled(marginals.of_law(law)) for law in laws)):
        return roots, network
    compared = [rewritten(root, lambda node: _as_order(node, network)) for root in roots]
    orders = [node for node in walk(compared) if node.op in COMPARISONS and all(map(_keeps_order, node.args))]
    if network.ancestors(*substitute_all(compared, {order: network.fresh(order.shape) for order in orders})):
        return roots, network
    for one in variables:
        network = folding.known(one.node, marginals.OnLine(marginals.of_law(one.law, one.node.shape)), network)
    return compared, network


def _is_piled(law: marginals.Marginal) -> bool:
    return bool(
        np.any(law.cdf(1e-280) > _PILED) or (np.all(law.support()[1] == 1) and np.any(law.sf(1 - 1e-12) > _PILED))
    )


def _keeps_order(node: Node) -> bool:
    """Whether it only picks among the values of variables."""
    record = record_of(node)
    args = record.operands(node) if record.indexed and node.args[-1].settled else node.args
    picks = record.keeps_values or node.op in ("maximum", "minimum")
    return node.op == "unknown" or (picks and all(map(_keeps_order, args)))


def _as_order(node: Node, network: Network) -> Node:
    """`a - b > 0`, `a / b > 1` and `(a - b) / b > 0` as `a > b`, for positive variables."""
    if node.op not in COMPARISONS:
        return node
    terms = [ops.split_number(term) for term in ops.terms_of(node.args[0] - node.args[1])]
    if len(terms) == 1:
        sums = [factor for factor in ops.factors_of(terms[0][1]) if network.interval(factor)[0] < 0]
        terms = [ops.split_number(terms[0][0] * term) for term in ops.terms_of(sums[0])] if len(sums) == 1 else []
    if len(terms) != 2 or terms[0][0] != -terms[1][0]:
        return node
    (_, right), (_, left) = sorted(terms, key=lambda term: term[0])
    powers = sorted(map(ops.split_power, ops.factors_of(left / right)), key=lambda pair: -pair[1])
    if [power for _, power in powers] != [1, -1] or not all(_keeps_order(base) for base, _ in powers):
        return node
    return ops.apply(node.op, powers[0][0], powers[1][0])


def with_exact_ratios(root: Node) -> Node:
    """In `a / a[k]` element `k` is 1, which a product with a reciprocal misses by a rounding error."""

    def exact(node: Node) -> Node:
        factors = node.args if node.op == "mul" and node.shape else ()
        for below in (factor for factor in factors if ops.split_power(factor)[1] == -1):
            base = below.args[0]
            picks = [part for part in walk([base]) if part.op == "take" and part.unknowns and part.args[1].settled]
            for above, pick in ((above, pick) for above in factors for pick in picks):
                index = pick.args[1]
                fits = above.shape == pick.args[0].shape and index.shape == base.shape and above.size > base.size
                if fits and push_takes(gather(above, index)) is push_takes(base):
                    rest = ops.mul(*(factor for factor in factors if factor is not above and factor is not below))
                    return ops.where(ops.equal(ops.positions(above.shape), index), rest, node)
        return node

    return rewritten(root, exact)


def with_exact_ties(root: Node, network: Network) -> Node:
    """`k / 35 > 0.4` must be false at k = 14, however the quotient is rounded."""

    def tolerant(node: Node) -> Node:
        if node.op not in COMPARISONS or not network.ancestors(node):
            return node
        left, right = node.args
        if max(kind_of(side, network) for side in node.args if not side.settled) != Kind.DISCRETE:
            return node
        terms = [term for side in node.args for term in ops.terms_of(side)]
        if sum(not term.settled for term in terms) == 1:  # nothing random cancels
            terms = [term for term in terms if term.settled]
        size = ops.add(*map(ops.abs, terms))
        slack = 1e-11 * np.nan_to_num(np.quantile(evaluate(size, network.pilot(size)), 0.9, axis=-1), posinf=0)
        if node.op == "equal":
            return ops.logical_and(left <= right + slack, right <= left + slack)
        return left + slack < right if node.op == "less" else left <= right + slack

    return rewritten(root, tolerant)
