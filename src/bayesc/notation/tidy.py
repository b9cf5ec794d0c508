"""Rewrites a formula as a person would write it, with the same value: Σ(c y - 1) becomes c Σy - n."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayesc.conjugacy.symbolic.asking import ask_sympy
from bayesc.conjugacy.symbolic.trees import to_node, to_tree
from bayesc.expr import FUNCTIONS, Node, ops, substitute, walk
from bayesc.families import Censored, Domain, Plain
from bayesc.model.graph import ROWS, Observation
from bayesc.notation.counts import SUMS, is_count, is_rows

_NEGLIGIBLE = 1e-200  # a floor below this only guards a division


class Tidier:
    """Outcomes lie in their supports, and `lengths` has the count to write for a `length` node."""

    def __init__(self, observations: Sequence[Observation], lengths: Mapping[Node, Node] | None = None) -> None:
        self._lengths = lengths or {}
        self._widths = {count for length, count in self._lengths.items() if length is not ROWS.formula}
        self._supports: dict[Node, Domain] = {
            one.value: (one.law.base if isinstance(one.law, Censored) else one.law).domain for one in observations
        }
        laws = [one.law for one in observations if isinstance(one.law, Plain)]
        self._scales = {
            ops.core(node) for law in laws for key, node in law.written.items() if law.family.keywords[key].lower >= 0
        }
        self._done: dict[Node, Node] = {}

    def __call__(self, root: Node) -> Node:
        for node in walk([root], lambda node: node not in self._done):
            if is_count(node) and node in self._lengths.values():
                self._done[node] = node
            elif node not in self._done:
                self._done[node] = ops.broadcast(
                    self._rewritten(node, [self._done[arg] for arg in node.args]), node.shape
                )
        signs = [node for node in walk([self._done[root]]) if node.op == "abs" and node.args[0] in self._scales]
        return substitute(self._done[root], {node: node.args[0] for node in signs})

    def _rewritten(self, node: Node, args: list[Node]) -> Node:
        op = node.op
        if is_rows(node):
            return ops.ONE
        if not args:
            return self._lengths.get(node, _plain_number(node))
        if op in ("mul", "weigh", "div"):
            return self._product([args[0], args[1] ** -1] if op == "div" else args)
        if op == "add":
            return ops.add(*(term for arg in args for term in _spread(arg)))
        if op == "maximum" and any(arg.op == "number" and 0 < arg.attr < _NEGLIGIBLE for arg in args):
            return next(arg for arg in args if arg.op != "number")
        if op in SUMS:
            return _linear(node, args, self._lengths)
        if op == "pow" and args[1].op == "number":
            scale, base = _signed(ops.core(args[0]))
            return scale ** args[1] * base ** args[1] if scale.attr > 0 or args[1].attr % 1 == 0 else args[0] ** args[1]
        if op in ("sin", "cos") and ops.split_number(args[0])[0] < 0:
            return (-1 if op == "sin" else 1) * ops.build(op, -args[0])
        if op in ("reshape", "take", "transpose") and ops.core(args[0]).op == "mul":
            scale, rest = ops.split_scalar(ops.core(args[0]))
            sign, rest = _signed(rest)
            return sign * scale * ops.rebuild(node, [ops.broadcast(rest, args[0].shape), *args[1:]])
        if op == "mahalanobis" and ops.split_number(ops.core(args[0]))[0] == -1:
            return ops.mahalanobis(-args[0], args[1])
        if op == "matmul":
            (a, left), (b, right) = (ops.split_scalar(arg) for arg in args)
            return a * b * (left @ right)
        return self._decided(ops.rebuild(node, args))

    def _product(self, args: list[Node]) -> Node:
        factors = [factor for arg in args for factor in ops.factors_of(ops.core(arg))]
        factors.sort(key=lambda factor: factor in self._widths)  # n * len(m)
        chosen = {part: part.args[1] for part in walk(factors) if part.op == "where" and part.args[0] in factors}
        if chosen:  # a flag that multiplies the whole settles the choices made on it
            return self(substitute(ops.mul(*factors), chosen))
        product = ops.mul(*(part for factor in factors for part in _signed(factor)))
        return ops.add(*_spread(product))

    def _decided(self, node: Node) -> Node:
        """A comparison of an outcome with a number, if its support decides it."""
        test = ops.core(node)
        outcomes = [arg for arg in test.args if arg in self._supports]
        if test.op in ("less", "less_equal") and outcomes and any(arg.op == "number" for arg in test.args):
            lower, upper = self._supports[outcomes[0]][:2]
            ends = np.array([lower, upper])
            ends = ends if self._supports[outcomes[0]].discrete else np.nextafter(ends, ends[::-1])
            answers = FUNCTIONS[test.op].compute(*(ends if arg in outcomes else arg.value for arg in test.args))
            if answers[0] == answers[1]:
                return ops.number(float(answers[0]))
        return _plain_number(node)


def _plain_number(node: Node) -> Node:
    """What holds no name and has one value throughout is that number."""
    named = node.settled and any(part.op == "data" and part.attr for part in walk([node]))
    if node.settled and not named and node.size and node.ndim < 2 and (node.value == node.value.flat[0]).all():
        return ops.number(float(node.value.flat[0]))
    return node


def _spread(node: Node) -> list[Node]:
    """The terms of a sum, or of a number times a sum."""
    scale, rest = ops.split_number(ops.core(node))
    return [scale * term for term in ops.terms_of(rest)]


def _signed(node: Node) -> tuple[Node, Node]:
    """A sum as a number times a plainer sum: one whose terms are mostly positive, and not all halves."""
    if node.op != "add":
        return ops.ONE, node
    scales = [ops.split_number(term)[0] for term in node.args]
    common = (-1 if sum(np.sign(scales)) < 0 else 1) * (0.5 if all(scale % 1 == 0.5 for scale in scales) else 1)
    return ops.number(common), ops.add(*(term * (1 / common) for term in node.args))


def _linear(node: Node, args: list[Node], lengths: Mapping[Node, Node]) -> Node:
    """A sum over rows, term by term, with what is the same in every row taken outside."""
    marks = [part for part in walk([node.args[0]], lambda part: part.op not in SUMS or part.shape) if is_rows(part)]
    rows = next((mark for mark in marks if mark.shape == node.args[0].shape[: mark.ndim] and mark.shape), None)
    terms, pending = [], [(ops.ONE, ops.core(args[0]))]
    while pending:
        scale, part = pending.pop()
        outside = {factor: _outside(node, factor) for factor in ops.factors_of(part)}
        scale = ops.mul(scale, *(found for found in outside.values() if found is not None))
        inside = ops.mul(*(factor for factor, found in outside.items() if found is None))
        if inside.op == "add":
            pending += [(scale, term) for term in reversed(inside.args)]
        elif complements := [f for f in ops.factors_of(inside) if f.op == "add" and f.args[0] is ops.ONE]:
            pending += [(scale, inside / complements[0] * term) for term in reversed(complements[0].args)]
        else:
            terms.append(scale * _plain_number(_summed(node, inside, args, rows, lengths)))
    return ops.add(*terms)


def _outside(total: Node, factor: Node) -> Node | None:
    """The factor as it stands outside the sum, or None if it varies within it."""
    if not factor.shape:
        return factor
    if total.op == "segment_sum":
        return factor.args[0] if factor.op == "take" and factor.args[1] is total.args[1] else None
    padded = (1,) * (total.args[0].ndim - factor.ndim) + factor.shape
    if any(padded[axis] > 1 for axis in total.attr) or (0 in total.attr and factor.shape == total.args[0].shape):
        return None
    kept = tuple(length for axis, length in enumerate(padded) if axis not in total.attr)
    return ops.reshape(factor, kept[-factor.ndim :])


def _summed(total: Node, inside: Node, args: list[Node], rows: Node | None, lengths: Mapping[Node, Node]) -> Node:
    shape = total.args[0].shape
    if inside.op == "mul" and inside.ndim == 1:  # in one order, so that like sums are one node
        inside = ops.mul(*sorted(inside.args, key=repr))
    if total.op == "segment_sum":
        return ops.segment_sum(rows if inside is ops.ONE and rows is not None else inside, args[1], total.shape)
    if inside.op in SUMS and inside.shape == shape and not total.shape and not is_count(inside):
        return ops.total(inside.args[0])
    if inside is not ops.ONE:
        return ops.total(ops.broadcast(inside, shape), total.attr)
    counted = range(rows.ndim) if rows is not None and set(range(rows.ndim)) <= set(total.attr) else ()
    copies = substitute(ops.mul(*(shape[axis] for axis in total.attr if axis not in counted)), lengths)
    return copies * ops.total(rows) if counted and rows is not None else copies


def centred(root: Node) -> Node:
    """With each Σ(y - m)², where m is a posterior mean, as Σ(y - ȳ)² and what the prior's distance from ȳ adds."""
    changed = {}
    for node in walk([root]):
        if node.op == "add" and (found := _about_the_mean(node)) is not None:
            changed[node] = found
    return substitute(root, changed)


def _is_square_with_count(node: Node) -> bool:
    return ops.split_power(node)[1] == 2 and any(map(is_count, walk([node])))


def _about_the_mean(node: Node) -> Node | None:
    squares = [
        (term, factor)
        for term in node.args
        for factor in ops.factors_of(term)
        if factor.op == "sum" and not factor.shape and ops.split_power(factor.args[0])[1] == 2
    ]
    if len(squares) != 1:
        return None
    ((term, square),) = squares
    deviation = ops.split_power(square.args[0])[0]
    y = ops.add(*(part for part in ops.terms_of(deviation) if part.shape))
    centre = y - deviation
    counts = [part for part in walk([centre]) if is_count(part)]
    others = [
        other for other in node.args if other is not term and any(map(_is_square_with_count, ops.factors_of(other)))
    ]
    if len(counts) != 1 or y.op == "add" or not others or ops.core(centre).shape:
        return None
    (count,), mean, scale = counts, ops.data("", None), term / square
    between = ops.add(scale * count * (mean - ops.core(centre)) ** 2, *others)
    sign, plain = ops.split_number(y)
    symbols: dict[Node, str] = {}
    between = substitute(between, {ops.total(plain): count * mean / sign})
    tree = to_tree(between, lambda part: part.op in ("add", "mul", "pow"), symbols)
    factors = ask_sympy("factors", tree, list(symbols.values()), dict.fromkeys(symbols.values(), False))
    average = sign * ops.total(plain) * count**-1
    named = {name: average if part is mean else part for part, name in symbols.items()}
    rest = [other for other in node.args if other is not term and other not in others]
    return ops.add(*rest, scale * ops.total((y - average) ** 2), to_node(["mul", *factors], named))
