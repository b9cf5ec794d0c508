"""An expression as it could be written in a spec."""

import math

from bayesc.expr.algebra import core, factors_of, split_power
from bayesc.expr.node import Node, walk

_OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _POWER, _ATOM = range(8)
_INFIX = {
    "or": (" or ", _OR),
    "and": (" and ", _AND),
    "less": (" < ", _COMPARISON),
    "less_equal": (" <= ", _COMPARISON),
    "equal": (" == ", _COMPARISON),
    "div": (" / ", _PRODUCT),
    "matmul": (" @ ", _PRODUCT),
    "pow": ("^", _POWER),
}
_FORMS = {
    "softplus": "log(1 + exp({0}))",
    "log1mexp": "log(1 - exp({0}))",
    "log_Phi": "log(Phi({0}))",
    "lpoch": "(lgamma({0} + {1}) - lgamma({0}))",
    "maximum": "max({0}, {1})",
    "minimum": "min({0}, {1})",
    "segment_sum": "sum({0})",
}
_LONGEST = 400

Text = tuple[str, int]  # with the precedence of its outermost operator


def show(root: Node) -> str:
    texts: dict[Node, Text] = {}
    for node in walk([root]):
        text, precedence = _text(node, texts)
        # Shared subexpressions could make the text exponentially longer than the graph.
        texts[node] = (text, precedence) if len(text) <= _LONGEST or node is root else ("...", _ATOM)
    return texts[root][0]


def _within(text: Text, precedence: int) -> str:
    return text[0] if text[1] >= precedence else f"({text[0]})"


def _number(value: float) -> Text:
    return f"{value:.12g}", _SUM if value < 0 else _ATOM


def _text(node: Node, texts: dict[Node, Text]) -> Text:
    op, args = node.op, [texts[arg] for arg in node.args]
    if op == "number":
        return _number(node.attr)
    if not args:
        return node.attr or "data", _ATOM
    if op in ("broadcast", "reshape"):
        return args[0]
    if op == "sum" and node.settled and core(node.args[0]).op == "number" and not node.shape:
        return _number(float(node.value))
    if op == "add":
        terms = sorted((_within(arg, _SUM) for arg in args), key=lambda term: term.startswith("-"))
        return terms[0] + "".join(f" - {t[1:]}" if t.startswith("-") else f" + {t}" for t in terms[1:]), _SUM
    if op == "weigh":
        return _product(node.args, texts)
    if op == "mul" or split_power(node)[0] is not node:
        return _product((node,), texts)
    if op == "log1p":
        inner = _within(args[0], _SUM)
        return f"log(1 - {inner[1:]})" if inner.startswith("-") else f"log(1 + {inner})", _ATOM
    if op == "take":
        return f"{_within(args[0], _ATOM)}[{args[1][0]}]" if args[1][0] != "data" else args[0][0], _ATOM
    if op == "not":
        return f"not {_within(args[0], _NOT)}", _NOT
    if op in _INFIX:
        sign, precedence = _INFIX[op]
        left = _within(args[0], precedence + (precedence in (_POWER, _COMPARISON)))
        return left + sign + _within(args[1], precedence + 1), precedence
    plain = [text for text, _ in args]
    if op in _FORMS:
        return _FORMS[op].format(*plain), _ATOM
    if op == "concatenate":
        return f"[{', '.join(plain)}]", _ATOM
    if op == "query":
        return f"{node.attr.kind}({plain[0]})", _ATOM
    return f"{node.attr.name if op == 'call' else op}({', '.join(plain)})", _ATOM


def _product(operands: tuple[Node, ...], texts: dict[Node, Text]) -> Text:
    factors = [factor for operand in operands for factor in factors_of(operand)]
    scale = math.prod(factor.attr for factor in factors if factor.op == "number")
    above, below = [] if abs(scale) == 1 else [_number(abs(scale))], list[tuple[str, int]]()
    for factor in (factor for factor in factors if factor.op != "number"):
        base, exponent = split_power(factor)
        text = texts[base]
        if abs(exponent) == 0.5:
            text = f"sqrt({text[0]})", _ATOM
        elif abs(exponent) != 1:
            text = f"{_within(text, _ATOM)}^{abs(exponent):.12g}", _POWER
        (above if exponent > 0 else below).append(text)
    if len(above) == 1 and not below and scale > 0:
        return above[0]
    product = " * ".join(_within(text, _PRODUCT) for text in above) or "1"
    product += "".join(f" / {_within(text, _POWER)}" for text in below)
    return (f"-{product}", _SUM) if scale < 0 else (product, _PRODUCT)
