"""Takes a log density apart into pieces: a coefficient that is free of some unknowns, times a function of them."""

from collections.abc import Mapping, Set
from typing import NamedTuple

from bayesc.conjugacy.symbolic.asking import ask_sympy
from bayesc.conjugacy.symbolic.trees import Tree, is_dense, to_node
from bayesc.expr import (
    CONDITIONS,
    ELEMENTWISE,
    Interval,
    Node,
    Shape,
    find,
    interval,
    ops,
    substitute,
    variable_of,
    walk,
)
from bayesc.expr.reuse import reused

# What sympy can do something with. A function that holds anything else, or passes these sizes, stays as it is.
_ALGEBRAIC = frozenset(
    {"add", "mul", "weigh", "pow", "div", "exp", "expm1", "log", "log1p", "log1mexp", "softplus"}
    | {"logistic", "logit", "sin", "cos", "abs"}
)
_LOGARITHMS = frozenset({"log", "log1p", "logit", "softplus", "log1mexp"})
_MOST_NODES, _MOST_SYMBOLS, _MOST_CONDITIONS, _HIGHEST_POWER, _LONGEST_LIST = 40, 5, 4, 8, 64


class Piece(NamedTuple):
    """coefficient * function, summed over an array of `shape`."""

    coefficient: Node
    function: Node  # ops.ONE for what is free of the unknowns
    shape: Shape

    @property
    def node(self) -> Node:
        return ops.broadcast(ops.weigh(self.coefficient, self.function), self.shape)


def split(density: Node, names: Set[str]) -> list[Piece]:
    """The pieces that show once products are spread over sums. A square is never expanded."""
    return list(_split(density, density.unknowns.intersection(names)))


@reused
def _split(density: Node, names: frozenset[str]) -> list[Piece]:
    found: dict[tuple[Node, Shape], list[Node]] = {}
    pending = [(ops.ONE, ops.ONE, density, density.shape)]
    while pending:
        weight, scale, node, shape = pending.pop()
        op = node.op
        if names.isdisjoint(node.unknowns):
            term = _product(scale, node)
            found.setdefault((ops.ONE, shape), []).append(term if weight is ops.ONE else ops.weigh(weight, term))
        elif op in ("add", "broadcast"):
            free, bound = _partition(node.args, names)
            parts = [ops.add(*free), *bound] if len(free) > 1 else [*free, *bound]
            pending += [(weight, scale, part, shape) for part in reversed(parts)]
        elif op == "weigh" and names.isdisjoint(node.args[0].unknowns):
            pending.append((weight * node.args[0], scale, node.args[1], shape))
        elif op == "weigh":
            pending.append((weight, scale, ops.mul(*node.args), shape))
        elif op == "mul" and (parts_of := _partition(node.args, names))[0]:
            pending.append((weight, _product(scale, *parts_of[0]), _product(ops.ONE, *parts_of[1]), shape))
        elif op == "sum" and node.attr[0] == node.ndim:
            inner = node.args[0].shape[node.ndim :]
            weight, scale = (with_last_axes(part, len(inner)) for part in (weight, scale))
            pending.append((weight, scale, node.args[0], shape + inner))
        else:
            found.setdefault((node, shape), []).append(scale if weight is ops.ONE else weight * scale)
    return [
        Piece(ops.core(parts[0] if len(parts) == 1 else ops.add(*parts)), function, shape)
        for (function, shape), parts in found.items()
    ]


def _product(scale: Node, *factors: Node) -> Node:
    """Most scales are 1, and then one factor need not be built anew."""
    return factors[0] if scale is ops.ONE and len(factors) == 1 else ops.mul(scale, *factors)


def with_last_axes(x: Node, count: int) -> Node:
    """`x` with axes of length 1 after its own. A factor that is one number stays in sight."""
    if not count or not x.shape:
        return x
    scale, rest = ops.split_scalar(x)
    return scale * ops.reshape(rest, x.shape + (1,) * count)


def _partition(nodes: tuple[Node, ...], names: Set[str]) -> tuple[list[Node], list[Node]]:
    """Those that are free of the unknowns, and the rest."""
    parts: tuple[list[Node], list[Node]] = [], []
    for node in nodes:
        parts[not names.isdisjoint(node.unknowns)].append(node)
    return parts


def normalise(piece: Piece, names: Set[str], ranges: Mapping[str, Interval]) -> list[Piece]:
    """The same sum with each function in normal form, so that any spelling of it gives the same pieces."""
    function = piece.function
    if function.op == "lpoch" and ops.core(function.args[1]) is ops.ONE:  # lgamma(x + 1) - lgamma(x)
        logs = split(piece._replace(function=ops.log(function.args[0])).node, names)
        return [part for log in logs for part in normalise(log, names, ranges)]

    def opens(node: Node) -> bool:
        return node.op in ELEMENTWISE and not names.isdisjoint(node.unknowns)

    nodes = list(walk([function], opens))
    if len(nodes) > _MOST_NODES:
        return [piece]
    for node in nodes:
        if _is_short_list(node) and not names.isdisjoint(node.unknowns):
            return _by_elements(piece, node, names, ranges)
    tests = [node.args[0] for node in nodes if node.op == "where" and opens(node)]
    tests += [node for node in nodes if node.op in CONDITIONS and not opens(node)]
    if tests and len(set(tests)) <= _MOST_CONDITIONS and names.isdisjoint(tests[0].unknowns):
        return _by_cases(piece, tests[0], names, ranges)
    if is_normal(function, names) or any(opens(node) and not _is_algebraic(node) for node in nodes):
        return [piece]

    symbols: dict[Node, str] = {}
    tree = _abstract(function, names, symbols)
    if len(symbols) > _MOST_SYMBOLS or is_dense(tree):
        return [piece]
    kinds = {name: _kind(node, names, ranges) for node, name in symbols.items()}
    named = {name: node for node, name in symbols.items()}
    pairs = ask_sympy("normal_form", tree, kinds)
    total = ops.add(*(to_node(coefficient, named) * to_node(rest, named) for coefficient, rest in pairs))
    return split(ops.broadcast(ops.weigh(piece.coefficient, total), piece.shape), names)


def is_normal(function: Node, names: Set[str]) -> bool:
    """Whether sympy would leave it as it is, which is so of most functions, and spares importing it."""
    if function.op in ("exp", "softplus"):
        return not any(node.unknowns for node in find(function.args, *_LOGARITHMS))
    if function.op == "log1p":  # of a multiple of x^k, or of a square
        scale, rest = ops.split_number(function.args[0])
        powers = [ops.split_power(f) for f in ops.factors_of(rest) if not names.isdisjoint(f.unknowns)]
        return all((k > 0 and base.op not in ELEMENTWISE) or (k == 2 and scale > 0) for base, k in powers)
    inner = function.args[0] if function.op in ("log", "sin", "cos") else ops.split_power(function)[0]
    if function.op == "pow" and inner.op == "log":
        inner = inner.args[0]
    return inner.op not in ELEMENTWISE


def _is_algebraic(node: Node) -> bool:
    base, exponent = ops.split_power(node)
    return node.op in _ALGEBRAIC and (base.op != "add" or abs(exponent) <= _HIGHEST_POWER)


def _is_short_list(leaf: Node) -> bool:
    listed = variable_of(leaf)
    fixed = leaf is listed or leaf.args[1].settled
    return fixed and listed.op == "concatenate" and len(listed.args) == listed.size <= _LONGEST_LIST


def _by_cases(piece: Piece, test: Node, names: Set[str], ranges: Mapping[str, Interval]) -> list[Piece]:
    """The piece where a condition holds, and where it does not."""
    opposite = {"less": ops.less_equal, "less_equal": ops.less}.get(test.op)
    opposites = [ops.logical_not(test), *([opposite(*test.args[::-1])] if opposite else [])]
    chosen = [node for node in walk([piece.function]) if node.op == "where" and node.args[0] is test]
    cases = []
    for holds in (True, False):
        values = dict.fromkeys(opposites, ops.number(not holds))
        values |= {test: ops.number(holds)} if test.op in CONDITIONS else {x: x.args[2 - holds] for x in chosen}
        cases.append((ops.where(test, holds, not holds), values))
    return _in_each_case(piece, cases, names, ranges)


def _by_elements(piece: Piece, leaf: Node, names: Set[str], ranges: Mapping[str, Interval]) -> list[Piece]:
    """The piece at each element of a list such as [p, 1 - p]."""
    listed = variable_of(leaf)
    index = leaf.args[1] if leaf.op == "take" else ops.as_node(ops.positions(leaf.shape))
    cases = [(ops.equal(index, i), {leaf: ops.take(listed, i)}) for i in range(listed.size)]
    return _in_each_case(piece, cases, names, ranges)


def _in_each_case(
    piece: Piece, cases: list[tuple[Node, dict[Node, Node]]], names: Set[str], ranges: Mapping[str, Interval]
) -> list[Piece]:
    whole = ops.add(
        *(ops.weigh(piece.coefficient * flag, substitute(piece.function, x, elementwise=True)) for flag, x in cases)
    )
    return [part for one in split(ops.broadcast(whole, piece.shape), names) for part in normalise(one, names, ranges)]


def _abstract(node: Node, names: Set[str], symbols: dict[Node, str], in_exponent: bool = False) -> Tree:
    """The tree of a function, with one symbol for each leaf and for each stretch that is free of the unknowns."""
    free = names.isdisjoint(node.unknowns)
    if node.op == "number":
        return node.attr
    # An exponent is spelt out, so that the 1 / k in it can cancel a k.
    if node.op not in _ALGEBRAIC or (free and not (in_exponent and all(len(arg.args) < 3 for arg in node.args))):
        return symbols.setdefault(node, f"{'c' if free else 'x'}{len(symbols)}")
    args = list(node.args)
    if node.op in ("add", "mul") and not free and not in_exponent:
        fixed = [arg for arg in args if arg.op != "number" and names.isdisjoint(arg.unknowns)]
        args = [arg for arg in args if arg not in fixed] + ([ops.build(node.op, *fixed)] if fixed else [])
    spelt = [in_exponent and not free or (node.op == "pow" and i == 1) for i in range(len(args))]  # noqa: RUF021
    return [node.op, *(_abstract(arg, names, symbols, flag) for arg, flag in zip(args, spelt, strict=True))]


def _kind(node: Node, names: Set[str], ranges: Mapping[str, Interval]) -> str:
    if names.isdisjoint(node.unknowns):
        return "constant"
    lower, upper = interval(node, ranges)
    return "real" if lower < 0 else "unit" if upper <= 1 else "positive"
