"""A variable rewritten as a function of simpler ones, where those have closed forms that it lacks."""

from bayesc.expr import Node, ops, substitute
from bayesc.families import Plain
from bayesc.plan.part import Conditional
from bayesc.queries.closed.laws import law_of
from bayesc.queries.network import Network


def constructed(node: Node, network: Network) -> tuple[Node, Network] | None:
    """For an expression of one variable: a LogNormal of unknown variance, say, is the exponential of a StudentT."""
    if len(node.unknowns) != 1 or not (variable := network.variables.get(next(iter(node.unknowns)))):
        return None
    x, law = variable.node, variable.law
    if not (isinstance(law, Plain) and law.family.construction and network.hides(law)) or network.engines(node):
        return None
    function, laws = law.family.construction(**law.written)
    pieces = [Conditional(ops.unknown(f"{x.attr}\n\t{i}", x.shape), piece) for i, piece in enumerate(laws)]
    value, wider = function(*(piece.node for piece in pieces)), network.adding(*pieces)
    if value.unknowns != {piece.node.attr for piece in pieces}:
        return None
    closed = [piece.law if not piece.law.unknowns else law_of(piece.node, wider) for piece in pieces]
    if any(one is None or one.unknowns for one in closed):
        return None
    return substitute(node, {x: value}), wider
