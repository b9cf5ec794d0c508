"""How numba compiles the loops that are the same for every model."""

from collections.abc import Callable
from typing import Any

# Sums may be reordered, so that they vectorise, while inf and nan keep their meaning.
ARITHMETIC = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def compiled_once(decorator: Callable[..., Any], signature: Any, function: Any, **options: Any) -> Any:
    """Compiled now, or loaded from an earlier run. With no signature, that waits for the first call."""
    try:
        return decorator(signature, cache=True, **ARITHMETIC | options)(function)
    except RuntimeError:  # numba has nowhere to write
        return decorator(signature, **ARITHMETIC | options)(function)
