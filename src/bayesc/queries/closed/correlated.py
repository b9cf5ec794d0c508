"""Puts a Normal family in the place of each `CorrelatedNormal`, which needs no covariance if it can be helped."""

from collections.abc import Collection

from bayesc.expr import Node, affine, variable_of
from bayesc.families.laws.correlated import CorrelatedNormal
from bayesc.plan.part import Conditional
from bayesc.queries.closed.normals import is_standard, standardised
from bayesc.queries.network import Network


def for_each_element(node: Node, network: Network) -> Network:
    """A network in which each element of the node has its own right law, although they may not have it together."""
    variables = network.conditionals(node)
    laws = {one.node: one.law for one in variables if isinstance(one.law, CorrelatedNormal)}
    if not laws:
        return network

    def replacing(joined: Collection[Node]) -> Network:
        found = ((x, law.joint() if x in joined else law.elements()) for x, law in laws.items())
        return network.adding(*(Conditional(x, law) for x, law in found if law))

    whole, inner = standardised(node, apart := replacing(()))
    form = affine(whole, {name for name, one in inner.variables.items() if is_standard(one.law)})
    if form is None:
        return network
    mentions = [variable_of(leaf).attr.rstrip("\n") for leaf in form.slopes]
    mixed = {z.attr.rstrip("\n") for z in form.matrices}
    joined = [x for x in laws if x.attr in mixed or mentions.count(x.attr) > 1]
    return replacing(joined) if joined else apart
