"""Puts a question to sympy, unless its answer is remembered."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

from bayesc import cache


def ask_sympy(function: str, *arguments: Any) -> Any:
    """What that function of `calculus` returns for plain data. Only the first call ever made imports sympy."""
    return _answer(function, json.dumps(arguments))


@lru_cache(maxsize=4096)
def _answer(function: str, arguments: str) -> Any:
    def compute() -> Any:
        from bayesc.conjugacy.symbolic import calculus

        return getattr(calculus, function)(*json.loads(arguments))

    sources = tuple(Path(__file__).with_name(name) for name in ("calculus.py", "symbols.py"))
    return cache.remember(function, arguments, compute, sources)
