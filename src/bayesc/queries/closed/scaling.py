"""Expressions that scale as a power of one variable, and what follows from that."""

from bayesc import families
from bayesc.expr import COMPARISONS, Node, leaves, ops, passes, record_of, substitute, walk
from bayesc.plan.part import Conditional
from bayesc.queries.network import Network, is_family

_ALIKE = COMPARISONS | {"add", "concatenate", "abs", "maximum", "minimum", "where"}


def _degree(root: Node, leaf: Node, by_element: bool) -> float | None:
    """The k for which scaling the leaf by c scales the root by c^k; `by_element` if each element has its own c."""
    degrees = {leaf: 1.0}
    for node in walk([root], lambda node: node is not leaf and leaf.unknowns <= node.unknowns):
        if node is not leaf and leaf.unknowns <= node.unknowns:
            degree = _of_operation(node, [degrees.get(arg, 0.0) for arg in node.args]) if node.args else None
            if degree is None or (by_element and not passes(node)):
                return None
            degrees[node] = degree
    return degrees.get(root)


def _of_operation(node: Node, degrees: list[float]) -> float | None:
    op = node.op
    if not any(degrees) or op in ("mul", "matmul", "weigh"):
        return sum(degrees)
    if op in _ALIKE and not (op == "where" and degrees[0]):
        pairs = list(zip(degrees, node.args, strict=True))[op == "where" :]
        alike = {degree for degree, arg in pairs if ops.core(arg) is not ops.ZERO}
        return alike.pop() * (op not in COMPARISONS) if len(alike) == 1 else None
    if any(degrees[1:]):
        return None
    if op == "pow" and node.args[1].op == "number":
        return degrees[0] * node.args[1].attr
    record = record_of(node)
    return None if record.degree is None or len(record.operands(node)) > 1 else degrees[0] * record.degree


def as_monomial(node: Node, network: Network) -> Node:
    """As a power of one positive variable times the rest, if it can be."""
    variables = [network.variables[name].node for name in node.unknowns if name in network.variables]
    if len(variables) != 1 or network.interval(variables[0])[0] < 0:
        return node
    leaf = next(filter(network.hides, leaves(node))) if variables[0].shape else variables[0]
    degree = _degree(node, leaf, bool(leaf.shape))
    return leaf**degree * substitute(node, {leaf: ops.broadcast(1, leaf.shape)}) if degree is not None else node


def with_gammas(node: Node, network: Network) -> tuple[Network, Node] | None:
    """A Dirichlet is independent Gammas over their sum, which an expression that scales with it need not know.

    Gives a network with the Gammas in its place, and the factor by which that inflates the expression's mean.
    """
    variables = network.conditionals(node)
    for x, law in ((variable.node, variable.law) for variable in variables):
        if not is_family(law, "Dirichlet") or x.ndim != 1 or law.unknowns:
            continue
        degree = _degree(node, x, False)
        if degree is not None and degree >= 0 and not any(x.attr in other.law.unknowns for other in variables):
            total = ops.total(ops.broadcast(law.args[0], x.shape))
            inflation = ops.exp(ops.lpoch(total, degree)) if degree else ops.ONE
            return network.adding(Conditional(x, families.GAMMA(law.args[0], 1))), inflation
    return None


def spread_of(variable: Conditional) -> Node | None:
    """The power of a variable that is the root of an InverseGamma, if there is one."""
    if is_family(variable.law, "Gamma", "InverseGamma"):
        return variable.node ** (0.5 if variable.law.name == "InverseGamma" else -0.5)
    return None
