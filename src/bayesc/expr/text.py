"""An expression as it could be written in a spec.

`spelt` gives the keys of saved statistics, so its text is part of the file format and must not change. A message that
should show an operation otherwise does so through the `spell` of its record.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from bayesc.expr.algebra import core, factors_of, split_power
from bayesc.expr.node import Node, walk
from bayesc.expr.operations.record import record_of
from bayesc.expr.reuse import reused

_OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _POWER, _ATOM = range(8)
_OPERATORS = {
    "or": (" or ", _OR),
    "and": (" and ", _AND),
    "less": (" < ", _COMPARISON),
    "less_equal": (" <= ", _COMPARISON),
    "equal": (" == ", _COMPARISON),
    "div": (" / ", _PRODUCT),
    "matmul": (" @ ", _PRODUCT),
    "pow": ("^", _POWER),
}
_TEMPLATES = {
    "softplus": "log(1 + exp({0}))",
    "log1mexp": "log(1 - exp({0}))",
    "log_Phi": "log(Phi({0}))",
    "lpoch": "(lgamma({0} + {1}) - lgamma({0}))",
    "maximum": "max({0}, {1})",
    "minimum": "min({0}, {1})",
    "segment_sum": "sum({0})",
}
_LONGEST = 400  # of a part: shared parts could make the text exponentially longer than the graph


class _Formula(NamedTuple):
    text: str
    precedence: int = _ATOM

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


@reused
def show(root: Node) -> str:
    return spelt(root, _as_its_record_says)


def spelt(root: Node, instead: Callable[[Node, list[str]], str | None] = lambda node, texts: None) -> str:
    """`instead` may give a node another text, from those of its arguments."""
    done: dict[Node, _Formula] = {}
    for node in walk([root]):
        texts = [done[arg].text for arg in node.args]
        formula = _Formula(own) if (own := instead(node, texts)) else _spelt(node, texts, done)
        done[node] = formula if node is root or len(formula.text) <= _LONGEST else _Formula("...")
    return done[root].text


def _as_its_record_says(node: Node, texts: list[str]) -> str | None:
    return node.attr if node.op == "length" else record_of(node).spell(node, texts) if texts else None


def _spelt(node: Node, texts: list[str], done: Mapping[Node, _Formula]) -> _Formula:
    op, args = node.op, [done[arg] for arg in node.args]
    match op:
        case "number":
            return _number(node.attr)
        case "data" | "unknown":
            return _Formula(node.attr or "data")
        case "broadcast" | "reshape":
            return args[0]
        case "sum" if node.settled and not node.shape and core(node.args[0]).op == "number":
            return _number(float(node.value))
        case "add":
            return _sum([arg.within(_SUM) for arg in args])
        case "mul" | "weigh":
            return _product([factor for arg in node.args for factor in factors_of(arg)], done)
        case "pow" if node.args[1].op == "number":
            return _product([node], done)
        case "log1p":
            return _Formula(f"log({_sum(['1', args[0].within(_SUM)]).text})")
        case "take":
            return _Formula(texts[0] if texts[1] == "data" else f"{args[0].within(_ATOM)}[{texts[1]}]")
        case "not":
            return _Formula(f"not {args[0].within(_NOT)}", _NOT)
        case "concatenate":
            return _Formula(f"[{', '.join(texts)}]")
    if op in _OPERATORS:
        sign, precedence = _OPERATORS[op]
        left = precedence + 1 if precedence in (_POWER, _COMPARISON) else precedence
        return _Formula(args[0].within(left) + sign + args[1].within(precedence + 1), precedence)
    if op in _TEMPLATES:
        return _Formula(_TEMPLATES[op].format(*texts))
    return _Formula(f"{node.attr.name if op == 'call' else op}({', '.join(texts)})")


def _number(value: float) -> _Formula:
    return _Formula(f"{value:.12g}", _SUM if value < 0 else _ATOM)


def _sum(terms: list[str]) -> _Formula:
    first, *others = sorted(terms, key=lambda term: term.startswith("-"))
    signed = [f"- {term[1:]}" if term.startswith("-") else f"+ {term}" for term in others]
    return _Formula(" ".join([first, *signed]), _SUM)


def _product(factors: Sequence[Node], done: Mapping[Node, _Formula]) -> _Formula:
    scale = math.prod(factor.attr for factor in factors if factor.op == "number")
    powers = [split_power(factor) for factor in factors if factor.op != "number"]
    numerator = [_number(abs(scale))] if abs(scale) != 1 else []
    numerator += [_power(done[base], exponent) for base, exponent in powers if exponent > 0]
    denominator = [_power(done[base], -exponent) for base, exponent in powers if exponent <= 0]
    if len(numerator) == 1 and not denominator and scale > 0:
        return numerator[0]
    above = " * ".join(factor.within(_PRODUCT) for factor in numerator) or "1"
    text = " / ".join([above, *(factor.within(_POWER) for factor in denominator)])
    return _Formula(f"-{text}", _SUM) if scale < 0 else _Formula(text, _PRODUCT)


def _power(base: _Formula, exponent: float) -> _Formula:
    if exponent == 1:
        return base
    if exponent == 0.5:
        return _Formula(f"sqrt({base.text})")
    return _Formula(f"{base.within(_ATOM)}^{exponent:.12g}", _POWER)
