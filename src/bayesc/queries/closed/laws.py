"""Closed forms: the law of each element of an expression, from what the families declare about themselves."""

from collections.abc import Callable
from itertools import islice

import numpy as np

from bayesc import families
from bayesc.conjugacy.separate import with_last_axes
from bayesc.expr import Node, Shape, bottlenecks, element_index, elements_of, ops, push_takes, variable_of
from bayesc.families import Compound, Law, Plain, Point, Truncated
from bayesc.families.markov import MarkovChain
from bayesc.model.kinds import Kind, kind_of
from bayesc.queries.closed.normals import GAUSSIAN, normal_law
from bayesc.queries.closed.scaling import as_monomial
from bayesc.queries.network import Network, is_family

_POWERS = {-1: ["reciprocal"], 2: ["square"], 0.5: ["sqrt"], -2: ["square", "reciprocal"], -0.5: ["reciprocal", "sqrt"]}
_IMAGES = {"complement": lambda x: 1 - x, "odds": lambda x: x / (1 - x), "exp": ops.exp, "log": ops.log}
_UNMOVED = (-np.inf, 0, np.inf)  # by a scale
_KEYWORDS = {("sigma", "var"): 2, ("sigma", "precision"): -2, ("rate", "scale"): -1}  # each is a power of the other


def law_of(node: Node, network: Network) -> Law | None:
    """The law of each element, with as many of the network's variables integrated out as closed forms allow.

    It holds given the unknowns in its arguments, and says nothing of how the elements depend on each other.
    """
    node = ops.core(node)
    if not network.hides(node):
        return None
    if node.op != "unknown" or network.variables[node.attr].law.name in GAUSSIAN:
        normal = normal_law(node, network)
        if normal and (law := _collapsed(*normal)).unknowns <= node.unknowns | network.mentioned(node):
            return law
    found = _given_the_rest(push_takes(node), network)
    return found and _collapsed(found, network)


def _given_the_rest(node: Node, network: Network) -> Law | None:
    op = node.op
    if op == "unknown":
        return _of_elements(network.variables[node.attr].law, node)
    if op in ("take", "reshape"):
        index = node.args[1] if op == "take" else ops.as_node(ops.positions(node.shape))
        law = law_of(node.args[0], network) if index.settled else None
        return law and gathered(law, node.args[0].shape, index)
    for inner in islice(bottlenecks(node, network.hides), 1, 3):
        for name, function in _IMAGES.items():
            if function(inner) is node and (law := _image(law_of(inner, network), name)):
                return law
    if op == "pow":
        base, k = ops.split_power(node)
        law = law_of(as_monomial(base, network), network) if k in _POWERS else None
        return _image(law, *_POWERS.get(k, ()))
    if op == "mul":
        return _through_one(node, network, _scaled)
    if op in ("add", "sum"):
        return _of_total(node, network) or (_through_one(node, network, _shifted) if op == "add" else None)
    return None


def _of_elements(law: Law, x: Node) -> Law | None:
    if not law.domain.rank:
        return law
    if isinstance(law, MarkovChain):
        return law.each()
    if not isinstance(law, Plain):
        return None
    if law.name == "Multinomial":
        return families.BINOMIAL(with_last_axes(law.args[0], 1), law.args[1])
    if law.name in ("Dirichlet", "DirichletMultinomial"):
        alpha = ops.broadcast(law.args[-1], x.shape[-1:])
        shapes = alpha, with_last_axes(ops.total_last(alpha), 1) - alpha
        if law.name == "Dirichlet":
            return families.BETA(*shapes)
        return families.BETA_BINOMIAL(with_last_axes(law.args[0], 1), *shapes)
    if law.name == "MvStudentT":
        nu, mu, scale = law.args
        diagonal = ops.take(scale, ops.positions(scale.shape).diagonal(0, -2, -1))
        return families.STUDENT_T(with_last_axes(nu, 1), mu, ops.sqrt(diagonal))
    return None


def gathered(law: Law, shape: Shape, index: Node) -> Law:
    def at_index(part: Node, rank: int) -> Node:
        if not rank or part.ndim == 1:
            return part if rank else elements_of(part, shape, index)
        rows = ops.positions((*shape, part.shape[-1])).reshape(-1, part.shape[-1])[index.value.astype(np.intp)]
        return ops.take(ops.broadcast(part, (*shape, part.shape[-1])), rows)

    return law.map_ranked(at_index)


def _image(law: Law | None, *maps: str) -> Law | None:
    for name in maps:
        law = _general(law) if isinstance(law, Plain) and name not in law.family.images else law
        law = law.family.images[name](*law.args) if isinstance(law, Plain) and name in law.family.images else None
    return law


def _general(law: Plain) -> Plain:
    """As a member of the widest family that holds it: an Exponential as a Gamma."""
    return ("identity" in law.family.images and law.family.images["identity"](*law.args)) or law


def _through_one(node: Node, network: Network, change: Callable[[Node, Node, Network], Law | None]) -> Law | None:
    """Takes each random operand of a sum or product in turn as the variable, with the others held fixed."""
    random = [arg for arg in node.args if network.hides(arg)]
    for arg in random if len(random) < 3 else ():
        rest = ops.build(node.op, *(other for other in node.args if other is not arg))
        if law := change(arg, rest, network.given(rest)):
            return law
    return None


def _scaled(x: Node, scale: Node, network: Network) -> Law | None:
    low, high = network.interval(scale)
    never_zero = scale.value.all() if scale.settled else kind_of(scale, network) == Kind.CONTINUOUS
    if low < 0 < high or not never_zero:
        return None
    law = law_of(x, network)
    if isinstance(law, Truncated) and isinstance(base := law.base, Plain) and low >= 0 and scale.unknowns:
        ends = [end if end.settled and np.isin(end.value, _UNMOVED).all() else scale * end for end in law.bounds()]
        return base.family.scaled and Truncated(base.family.scaled(scale, *base.args), *ends)
    if low < 0:
        law, scale = _image(law, "negative"), -scale
    if scale is ops.ONE or not isinstance(law, Plain):
        return law if scale is ops.ONE else None
    return law.family.scaled(scale, *law.args) if law.family.scaled else None


def _shifted(x: Node, shift: Node, network: Network) -> Law | None:
    law = law_of(x, network)
    return law.family.shifted(shift, *law.args) if isinstance(law, Plain) and law.family.shifted else None


def _of_total(node: Node, network: Network) -> Law | None:
    """The sum of distinct elements of variables of one family, or of one Dirichlet."""
    terms, laws = node.args, [network.law(variable_of(term)) for term in node.args]
    plain = [law for law in laws if isinstance(law, Plain)]
    if node.shape or len(plain) < len(terms) or not all(term.args[1].settled for term in terms if term.op == "take"):
        return None
    picks = [(variable_of(term), ops.as_node(element_index(term, term.shape))) for term in terms]
    elements = [(x, i) for x, index in picks for i in index.value.ravel().tolist()]
    if len(set(elements)) < len(elements) or not network.ancestors(*plain).isdisjoint(node.unknowns):
        return None
    if len(node.unknowns) == 1 and plain[0].name == "Dirichlet" and picks[0][0].ndim == 1:
        inside = np.isin(np.arange(picks[0][0].size), [i for _, i in elements])
        shapes = (ops.total(plain[0].args[0] * chosen) for chosen in (inside, ~inside))
        return Point(1) if inside.all() else families.BETA(*shapes)
    parts = [_general(law) for law in plain]
    if not all(part.family.additive for part in parts):
        return None
    args = [
        [elements_of(arg, x.shape, index) for arg in part.args] for part, (x, index) in zip(parts, picks, strict=True)
    ]
    if len({(part.name, *rest) for part, (_, *rest) in zip(parts, args, strict=True)}) > 1:
        return None
    total = ops.add(*(_total(first, term.shape) for (first, *_), term in zip(args, terms, strict=True)))
    return None if any(arg.shape for arg in args[0][1:]) else Plain(parts[0].family, [total, *args[0][1:]])


def _total(x: Node, shape: Shape) -> Node:
    scale, rest = ops.split_scalar(x) if x.shape else (x, ops.ONE)
    return scale * ops.total(ops.broadcast(rest, shape))


def _collapsed(law: Law, network: Network) -> Law:
    """With the variables in its arguments integrated out, one after another, for as long as a compound is known."""
    while isinstance(law, Plain) and network.hides(law):
        facts = [fact for fact in families.compounds() if fact.likelihood == law.name]
        found = next(filter(None, (_compounded(law, fact, network) for fact in facts)), None)
        if not found:
            break
        law = found
    return law


def _compounded(law: Plain, fact: Compound, network: Network) -> Law | None:
    arguments = dict(zip(law.family.arguments, law.args, strict=True))
    powers = {name: _KEYWORDS.get((name, fact.argument), name == fact.argument) for name in arguments}
    name = next((name for name, k in powers.items() if k), None)
    if name is None:
        return None
    value = arguments.pop(name) ** float(powers[name])
    local = network.given(*arguments.values())
    mixing = local.law(value) if law.family.arguments[name].rank else law_of(as_monomial(value, local), local)
    if isinstance(mixing, Plain) and mixing.name != fact.mixing:
        mixing = _general(mixing)
    return fact.law(*mixing.args, *arguments.values()) if is_family(mixing, fact.mixing) else None
