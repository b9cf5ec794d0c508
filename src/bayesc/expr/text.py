"""An expression as it could be written in a spec."""

import math

from bayesc.expr.algebra import factors_of, split_power
from bayesc.expr.node import Node, walk
from bayesc.expr.operations.record import record_of
from bayesc.expr.reuse import reused
from bayesc.expr.spelling import AND, ATOM, COMPARISON, NOT, OR, POWER, PRODUCT, SUM, Text, number_text, within

_INFIX = {
    "or": (" or ", OR),
    "and": (" and ", AND),
    "less": (" < ", COMPARISON),
    "less_equal": (" <= ", COMPARISON),
    "equal": (" == ", COMPARISON),
    "div": (" / ", PRODUCT),
    "pow": ("^", POWER),
}
_FORMS = {
    "softplus": "log(1 + exp({0}))",
    "log1mexp": "log(1 - exp({0}))",
    "log_Phi": "log(Phi({0}))",
    "lpoch": "(lgamma({0} + {1}) - lgamma({0}))",
    "maximum": "max({0}, {1})",
    "minimum": "min({0}, {1})",
}
_LONGEST = 400


@reused
def show(root: Node) -> str:
    texts: dict[Node, Text] = {}
    for node in walk([root]):
        text, precedence = _text(node, texts)
        # Shared subexpressions could make the text exponentially longer than the graph.
        texts[node] = (text, precedence) if len(text) <= _LONGEST or node is root else ("...", ATOM)
    return texts[root][0]


def _text(node: Node, texts: dict[Node, Text]) -> Text:
    op, args = node.op, [texts[arg] for arg in node.args]
    if op == "number":
        return number_text(node.attr)
    if not args:
        return node.attr or "data", ATOM
    if op == "add":
        terms = sorted((within(arg, SUM) for arg in args), key=lambda term: term.startswith("-"))
        return terms[0] + "".join(f" - {t[1:]}" if t.startswith("-") else f" + {t}" for t in terms[1:]), SUM
    if op == "weigh":
        return _product(node.args, texts)
    if op == "mul" or split_power(node)[0] is not node:
        return _product((node,), texts)
    if op == "log1p":
        inner = within(args[0], SUM)
        return f"log(1 - {inner[1:]})" if inner.startswith("-") else f"log(1 + {inner})", ATOM
    if op == "not":
        return f"not {within(args[0], NOT)}", NOT
    if op in _INFIX:
        sign, precedence = _INFIX[op]
        left = within(args[0], precedence + (precedence in (POWER, COMPARISON)))
        return left + sign + within(args[1], precedence + 1), precedence
    plain = [text for text, _ in args]
    if op in _FORMS:
        return _FORMS[op].format(*plain), ATOM
    if op == "call":
        return f"{node.attr.name}({', '.join(plain)})", ATOM
    return record_of(node).spell(node, args)


def _product(operands: tuple[Node, ...], texts: dict[Node, Text]) -> Text:
    factors = [factor for operand in operands for factor in factors_of(operand)]
    scale = math.prod(factor.attr for factor in factors if factor.op == "number")
    above, below = [] if abs(scale) == 1 else [number_text(abs(scale))], list[tuple[str, int]]()
    for factor in (factor for factor in factors if factor.op != "number"):
        base, exponent = split_power(factor)
        text = texts[base]
        if abs(exponent) == 0.5:
            text = f"sqrt({text[0]})", ATOM
        elif abs(exponent) != 1:
            text = f"{within(text, ATOM)}^{abs(exponent):.12g}", POWER
        (above if exponent > 0 else below).append(text)
    if len(above) == 1 and not below and scale > 0:
        return above[0]
    product = " * ".join(within(text, PRODUCT) for text in above) or "1"
    product += "".join(f" / {within(text, POWER)}" for text in below)
    return (f"-{product}", SUM) if scale < 0 else (product, PRODUCT)
