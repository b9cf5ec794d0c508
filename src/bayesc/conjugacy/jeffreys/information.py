"""The Fisher information of one value of a law, from its density alone."""

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from itertools import product

import numpy as np

from bayesc.conjugacy.jeffreys.scores import score_moment
from bayesc.conjugacy.separate import Piece, split
from bayesc.conjugacy.symbolic.asking import ask_sympy
from bayesc.conjugacy.symbolic.trees import to_node, to_tree
from bayesc.errors import SpecError
from bayesc.expr import (
    CONDITIONS,
    ELEMENTWISE,
    Callback,
    Node,
    affine,
    derivative,
    leaves,
    ops,
    push_takes,
    substitute,
    walk,
)
from bayesc.families import Family, Law, Plain

_STEPS = CONDITIONS | {"sign", "where", "floor", "maximum", "minimum", "call"}
_NOT_FOR_SYMPY = _STEPS | {"log_Phi"}  # on a ratio of Normal tails it works for minutes, and finds nothing
_X = ops.unknown("x")

Information = dict[tuple[Node, Node], Node]  # by pairs of the places where the variable is mentioned


def information(law: Law, variable: Node) -> Information:
    """About `variable`, with the other unknowns held fixed."""
    if isinstance(law, Plain) and any(rank for part, rank in law.ranked_nodes() if variable.attr in part.unknowns):
        return _of_vectors(law, variable)
    if isinstance(law, Plain) and not any(rank for _, rank in law.ranked_nodes()):
        return _chained(law.args, variable, lambda j, k: _in_arguments(law, j, k))
    if any(rank for _, rank in law.ranked_nodes()):
        raise _beyond_reach(law, variable)
    blanks = {part: ops.unknown(f"a{i}") for i, part in enumerate(law.nodes()) if part.op != "number"}
    blank = law.map(lambda part: blanks.get(part, part))
    entry = cache(lambda j, k: _by_quadrature(blank, list(blanks.values()), j, k, *blanks))
    return _chained(list(blanks), variable, entry)


def _chained(arguments: Sequence[Node], variable: Node, entry: Callable[[int, int], Node]) -> Information:
    """The chain rule, from the information about each pair of arguments."""
    partials = [
        (j, leaf, derivative(argument, leaf))
        for j, argument in enumerate(map(push_takes, arguments))
        for leaf in leaves(argument)
        if variable.attr in leaf.unknowns
    ]
    found: Information = {}
    for (j, first, by_first), (k, second, by_second) in product(partials, repeat=2):
        term = push_takes(entry(min(j, k), max(j, k))) * by_first * by_second
        found[first, second] = found.get((first, second), ops.ZERO) + term
    return found


def _in_arguments(law: Plain, j: int, k: int) -> Node:
    return substitute(_entry(law.family, j, k), dict(zip(_blanks(law.family), law.args, strict=True)))


def _blanks(family: Family) -> list[Node]:
    return [ops.unknown(f"argument {name}") for name in family.arguments]


@cache
def _entry(family: Family, j: int, k: int) -> Node:
    """The expected curvature where sympy can find it, else the covariance of the scores by quadrature."""
    blanks = _blanks(family)
    law = family(*blanks)
    density, domains = law.log_density(_X), dict(zip(blanks, family.arguments.values(), strict=True))
    moving = frozenset().union(*(slack.unknowns for slack in law.support_constraints(_X)))
    regular = [blank for blank in blanks if not domains[blank].discrete and blank.attr not in moving]
    scores = {blank: derivative(density, blank) for blank in regular}
    if not any(
        node.op in _NOT_FOR_SYMPY and {"x", blanks[k].attr} <= node.unknowns for node in walk([scores[blanks[j]]])
    ):
        curvature = -derivative(scores[blanks[j]], blanks[k])
        if (plain := _at_the_mean(curvature, scores[blanks[j]])) is not None:
            return plain
        symbols = {_X: "x"}
        target, *trees = (
            to_tree(node, lambda node: node.op in ELEMENTWISE and node.op != "call", symbols)
            for node in (curvature, *scores.values())
        )
        domains[_X] = family.support
        if symbols.keys() <= domains.keys():
            positive = {name: domains[node].lower >= 0 for node, name in symbols.items()}
            if (mean := ask_sympy("expectation", target, trees, "x", positive)) is not None:
                return to_node(mean, {name: node for node, name in symbols.items()})
    return _with_powers_apart(law, j, k)


def _at_the_mean(curvature: Node, score: Node) -> Node | None:
    """Where both are linear in the value, whose mean then makes the score 0. A single power needs no sympy to tidy."""
    form, linear = affine(score, _X.unknowns), affine(curvature, _X.unknowns)
    if form is None or linear is None or _X not in form.slopes:
        return None
    mean = linear.offset - linear.slopes.get(_X, ops.ZERO) * form.offset / form.slopes[_X]
    return (
        mean if all(ops.split_power(factor)[0].op in ("number", "unknown") for factor in ops.factors_of(mean)) else None
    )


def _with_powers_apart(law: Plain, j: int, k: int) -> Node:
    """A location or a scale enters the information as a whole power, which is taken out of the integral."""
    blanks, domains = list(law.args), list(law.family.arguments.values())
    moment = partial(score_moment, law, blanks)
    shares = np.array([0.3, 0.45, 0.8])
    trial = [
        np.round(6 + 8 * shares) if domain.discrete else shares if domain.upper <= 1 else 1 + i + 3 * shares
        for i, domain in enumerate(domains)
    ]
    values = moment(j, k, *trial)
    if j != k and (np.abs(values) <= 1e-10 * np.sqrt(moment(j, j, *trial) * moment(k, k, *trial))).all():
        return ops.ZERO
    powers, standard = [], list(blanks)
    for i, domain in enumerate(domains):
        if not domain.discrete and domain.upper == np.inf:
            with np.errstate(all="ignore"):
                exponents = np.log2(moment(j, k, *trial[:i], 2 * trial[i], *trial[i + 1 :]) / values)
            whole = np.round(exponents[0])
            if np.allclose(exponents, whole, rtol=0, atol=1e-7):
                powers.append(blanks[i] ** float(whole))
                standard[i] = ops.ONE
    return ops.mul(*powers, _by_quadrature(law, blanks, j, k, *standard))


def _by_quadrature(law: Law, blanks: list[Node], j: int, k: int, *values: Node) -> Node:
    return ops.call(Callback("information", partial(score_moment, law, blanks, j, k)), *values)


def log_likelihood_pieces(law: Law, variable: Node) -> list[Piece]:
    """Those that hold `variable`. The law's value is a symbol with no name."""
    density = push_takes(law.log_density(ops.data("", None, law.shape)))
    return [piece for piece in split(density, variable.unknowns) if piece.function is not ops.ONE]


def _of_vectors(law: Plain, variable: Node) -> Information:
    family = law.family
    varying = [i for i, argument in enumerate(law.args) if variable.attr in argument.unknowns]
    if len(varying) == 1 and list(family.arguments.values())[varying[0]].shares:
        chances, blank = law.args[varying[0]], ops.unknown("chances", law.args[varying[0]].shape)
        alone = family(*(blank if argument is chances else argument for argument in law.args))
        if all(piece.function.op == "log" for piece in log_likelihood_pieces(alone, blank)):
            # A density that is linear in log p has the curvature count / p^2, and each count has the mean total * p.
            total, cells = family.total(ops, *law.args) if family.total else 1, _columns(chances)
            return _chained(cells, variable, lambda j, k: total / cells[j] if j == k else ops.ZERO)
    pieces = log_likelihood_pieces(law, variable)
    random = [piece.function for piece in pieces if any(map(_is_value, walk([piece.coefficient])))]
    mentions = {leaf for piece in pieces for leaf in leaves(piece.function)}
    if len(set(random)) != 1 or len(mentions) != 1 or any(map(_is_value, walk(mentions))):
        raise _beyond_reach(law, variable)
    # The log density is T f + g, and its gradient has a mean of 0, which gives the mean of the statistic T.
    (leaf,), fixed = mentions, ops.add(*(piece.node for piece in pieces if piece.function is not random[0]))
    f, g = derivative(random[0], leaf), derivative(fixed, leaf)
    return {(leaf, leaf): g * derivative(f, leaf) / f - derivative(g, leaf)}


def _is_value(node: Node) -> bool:
    return node.op == "data" and not node.attr and not node.settled


def _columns(vector: Node) -> list[Node]:
    """Each position along the last axis, as an element-wise expression wherever the vector was written as a list."""
    size = vector.shape[-1]
    if vector.op == "concatenate" and vector.attr == vector.ndim - 1:
        return [column for part in vector.args for column in _columns(part)]
    if vector.op == "reshape" and vector.shape == (*vector.args[0].shape, 1):
        return [_unreduced(vector.args[0])]
    if vector.op == "broadcast" or vector.op in ELEMENTWISE:
        spread = [_columns(arg) if arg.shape else [_unreduced(arg)] for arg in vector.args]
        columns = [[found[j % len(found)] for found in spread] for j in range(size)]
        return [args[0] if vector.op == "broadcast" else ops.rebuild(vector, args) for args in columns]
    return [ops.subscript(vector, (..., j)) for j in range(size)]


def _unreduced(node: Node) -> Node:
    """With the sums that normalise a vector of probabilities written out."""
    joins: dict[str, Callable[[Node, Node], Node]] = {"sum": ops.add, "logsumexp": ops.logaddexp}
    sums = [leaf for leaf in leaves(node) if leaf.op in joins and leaf.attr == (leaf.ndim,)]
    return substitute(node, {leaf: reduce(joins[leaf.op], _columns(leaf.args[0])) for leaf in sums})


def _beyond_reach(law: Law, variable: Node) -> SpecError:
    return SpecError(
        f"the Fisher information about {variable.attr} in this {law.name} has no form that bayesc can derive",
        fix=f"give {variable.attr} another prior, such as Flat()",
    )
