"""The keys under which statistics are saved: the formula that each one multiplies, as in `log(1 - p[g])`.

Saved files hold these texts, so their spelling is part of the file format. That is why it shares nothing with the
printer for messages, which is free to change. Keys are compared without regard to the order of sums and products.
"""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bayesc.expr import Node, ops, walk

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
_LONGEST = 400  # of a part of a key: shared parts could make the text exponentially longer than the graph
_SQUARES = "squares of ("
_HELD = "\0"  # stands for a space inside brackets, so that splitting passes over it


class _Formula(NamedTuple):
    text: str
    precedence: int = _ATOM

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


def key_of(root: Node) -> str:
    """The key of a sum whose coefficient multiplies this function."""
    done: dict[Node, _Formula] = {}
    for node in walk([root]):
        formula = _spelt(node, done)
        done[node] = formula if node is root or len(formula.text) <= _LONGEST else _Formula("...")
    return done[root].text


def key_of_squares(features: Sequence[Node], spread: Sequence[Node]) -> str:
    return f"{_SQUARES}{', '.join(map(key_of, features))}) by {' and '.join(map(key_of, spread))}"


def matching_key(saved: str, keys: Sequence[str]) -> str | None:
    """The one key that names the same term as a saved one does."""
    if saved in keys:
        return saved
    same = [key for key in keys if _unordered(key) == _unordered(saved)]
    return same[0] if len(same) == 1 else None


def feature_order(saved: str, key: str) -> list[int]:
    """For each feature of a square's key, its position in the matching saved key."""
    waiting: list[str | None] = [*_features(saved)[0]]
    order = []
    for feature in _features(key)[0]:
        order.append(waiting.index(feature))
        waiting[order[-1]] = None
    return order


def _unordered(key: str) -> tuple[list[str], str]:
    features, rest = _features(key)
    return sorted(features), rest


def _features(key: str) -> tuple[list[str], str]:
    """The features of a square, if it is one, and the rest of the key. Each has its sums and products sorted."""
    if not key.startswith(_SQUARES):
        return [], _sorted(_nested(key))
    features, _, spread = _nested(key.removeprefix(_SQUARES)).partition(") by ")
    return [_sorted(feature) for feature in features.split(", ")], _sorted(spread)


def _nested(text: str) -> str:
    """With the inside of each pair of parentheses sorted, and closed to further splitting. A label stays as it is."""
    text = re.sub(r"\[[^]]*\]", lambda found: found[0].replace(" ", _HELD), text)
    stack = [""]
    for token in re.split(r"([()])", text):
        if token == "(":
            stack.append("")
        elif token == ")" and len(stack) > 1:
            inside = _sorted(stack.pop()).replace(" ", _HELD)
            stack[-1] += f"({inside})"
        else:
            stack[-1] += token
    return "(".join(stack)


def _sorted(text: str) -> str:
    parts = re.split(r"(, | or | and |\bnot | <=? | == )", text)
    parts[::2] = map(_sorted_sum, parts[::2])
    return "".join(parts)


def _sorted_sum(text: str) -> str:
    signed = f"- {text[1:]}" if text.startswith("-") else f"+ {text}"
    return " ".join(sorted(term[:2] + _sorted_product(term[2:]) for term in re.split(r" (?=[+-] )", signed)))


def _sorted_product(text: str) -> str:
    return text if " @ " in text else " ".join(sorted(re.split(r" (?=[*/] )", f"* {text}")))


def _spelt(node: Node, done: Mapping[Node, _Formula]) -> _Formula:
    op, args = node.op, [done[arg] for arg in node.args]
    texts = [arg.text for arg in args]
    match op:
        case "number":
            return _number(node.attr)
        case "data" | "unknown":
            return _Formula(node.attr or "data")
        case "broadcast" | "reshape":
            return args[0]
        case "sum" if node.settled and not node.shape and ops.core(node.args[0]).op == "number":
            return _number(float(node.value))
        case "add":
            return _sum([arg.within(_SUM) for arg in args])
        case "mul" | "weigh":
            return _product([factor for arg in node.args for factor in ops.factors_of(arg)], done)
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
    powers = [ops.split_power(factor) for factor in factors if factor.op != "number"]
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
