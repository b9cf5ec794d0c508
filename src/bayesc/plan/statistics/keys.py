"""The keys under which statistics are saved: the formula that each one multiplies, as in `log(1 - p[g])`.

Saved files hold these texts, so their spelling is part of the file format. It is that of `expr.text.spelt`.
Keys are compared without regard to the order of sums and products.
"""

import re
from collections.abc import Sequence

from bayesc.expr import Node
from bayesc.expr.text import spelt

_SQUARES = "squares of ("
_HELD = "\0"  # stands for a space inside brackets, so that splitting passes over it


def key_of_squares(features: Sequence[Node], spread: Sequence[Node]) -> str:
    return f"{_SQUARES}{', '.join(map(spelt, features))}) by {' and '.join(map(spelt, spread))}"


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
