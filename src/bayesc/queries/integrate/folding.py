"""Replaces a subexpression by one new variable, so that fewer are left to integrate over."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from bayesc.expr import Node, leaves, ops, passes, substitute, walk
from bayesc.marginals import Marginal
from bayesc.model.kinds import Kind, kind_of
from bayesc.plan.part import Conditional
from bayesc.queries.closed.laws import law_of
from bayesc.queries.integrate import events
from bayesc.queries.integrate.integrals import Ledger, cost_of
from bayesc.queries.network import Known, Network
from bayesc.reach import connected

_MOST_TRIALS = 60

Tabulator = Callable[[Node, Network], Marginal]


def independent_groups(nodes: list[Node], network: Network) -> list[list[Node]]:
    """The nodes, in groups that share no random variable."""
    links = [[f"\t{i}", *network.ancestors(node)] for i, node in enumerate(nodes)]
    groups = connected(list(dict.fromkeys(name for link in links for name in link)), links)
    return [[nodes[int(name)] for name in group if name[0] == "\t"] for group in groups]


def _pieces(root: Node, network: Network) -> Iterator[tuple[Node, Node, Node]]:
    """From the top down: a random subexpression, a new unknown, and the root with the one in place of the other."""
    for node in islice(reversed(list(walk([root], network.is_random))), 10 * _MOST_TRIALS):
        if node.op != "broadcast" and network.is_random(node):
            for piece, rest in [(node, []), *_partial(node, root, network)]:
                stand_in = network.fresh(piece.shape)
                yield piece, stand_in, substitute(root, {node: _joined(node.op, [stand_in, *rest])})


def _is_elementwise(root: Node, x: Node) -> bool:
    return all(leaf is x or x.attr not in leaf.unknowns for leaf in leaves(root))


def _partial(node: Node, root: Node, network: Network) -> list[tuple[Node, list[Node]]]:
    """Parts of a long sum, product or extreme that are independent of all else, each with the operands left over."""
    if node.op not in ("add", "mul", *events.EXTREMES) or len(operands := events.operands(node)) < 3:
        return []
    elsewhere = network.ancestors(substitute(root, {node: network.fresh(node.shape)}))
    groups = ((group, network.ancestors(*group)) for group in independent_groups(operands, network))
    own = [group for group, behind in groups if behind and behind.isdisjoint(elsewhere)]
    choices = [own, own[: (len(own) + 1) // 2], *([group] for group in own)]
    chosen = dict.fromkeys(tuple(operand for group in choice for operand in group) for choice in choices)
    return [
        (_joined(node.op, list(part)), [operand for operand in operands if operand not in part])
        for part in chosen
        if 1 < len(part) < len(operands)
    ]


def _joined(op: str, operands: list[Node]) -> Node:
    while len(operands) > 1:
        operands = [ops.build(op, *operands)] if op in ("add", "mul") else [ops.build(op, *operands[:2]), *operands[2:]]
    return operands[0]


def by_closed_form(root: Node, network: Network, ledger: Ledger) -> tuple[Node, Network] | None:
    """Folds a subexpression that has a closed form, given the variables that are used elsewhere as well."""
    before = network.conditionals(root)
    if len(before) == 1 and all(leaf.op == "unknown" for leaf in leaves(root)) and not network.hides(before[0].law):
        return None
    for piece, stand_in, remainder in islice(_pieces(root, network), _MOST_TRIALS):
        ledger.search(len(network.ancestors(piece)))
        # The elements of the piece may depend on each other, so they must not meet.
        apart = not piece.shape or _is_elementwise(remainder, stand_in)
        if apart and (law := law_of(piece, network.given(remainder))):
            folded = network.adding(Conditional(stand_in, law))
            after = folded.conditionals(remainder)
            mixes = piece.op != "unknown" and (not passes(piece) or (piece.shape and len(leaves(piece)) > 1))
            if len(after) < len(before) or (len(after) == 1 and mixes):
                return remainder, folded
    return None


def by_table(root: Node, network: Network, tabulate: Tabulator, ledger: Ledger) -> tuple[Node, Network] | None:
    """Folds a subexpression that is independent of all the rest into a table of its distribution."""
    everything = network.ancestors(root)
    for piece, stand_in, remainder in _pieces(root, network):
        own = network.ancestors(piece)
        if (len(own) < 2 and not network.engines(piece)) or not _is_elementwise(remainder, stand_in):
            continue
        if (
            network.is_closed(piece)
            and (own != everything or cost_of(remainder) > 1 == cost_of(piece))
            and own.isdisjoint(network.ancestors(remainder))
        ):
            kind = kind_of(piece, network)
            if kind == Kind.CONTINUOUS or (kind == Kind.INTEGER and piece.op not in events.CONDITIONS):
                ledger.expect_tables(len(own))
                return remainder, known(stand_in, tabulate(piece, network), network, kind == Kind.INTEGER)
    return None


def by_table_of_argument(root: Node, network: Network, tabulate: Tabulator) -> tuple[Node, Network] | None:
    """Folds a law's one random argument, if a grid lies behind it and behind nothing else."""
    variables = network.conditionals(root)
    for variable in variables:
        random = [argument for argument in variable.law.nodes() if argument.unknowns]
        if len(random) == 1 and network.engines(*random) and network.is_closed(*random):
            stand_in = network.fresh(random[0].shape)
            changed = Conditional(variable.node, variable.law.substituted({random[0]: stand_in}))
            apart = network.adding(changed).ancestors(root).isdisjoint(network.ancestors(*random))
            if apart and kind_of(random[0], network) == Kind.CONTINUOUS:
                folded = known(stand_in, tabulate(random[0], network), network)
                first = folded.variables[stand_in.attr]
                return root, folded.holding([first, *(changed if one is variable else one for one in variables)])
    return None


def tabled(root: Node, piece: Node, marginal: Marginal, network: Network) -> tuple[Node, Network]:
    """With a new variable in place of the piece, whose marginal this is."""
    stand_in = network.fresh(piece.shape)
    return substitute(root, {piece: stand_in}), known(stand_in, marginal, network, marginal.integer)


def known(stand_in: Node, marginal: Marginal, network: Network, integer: bool = False) -> Network:
    index = ops.as_node(np.arange(marginal.size).reshape(marginal.shape))
    return network.adding(Conditional(stand_in, Known(marginal, index, integer)))
