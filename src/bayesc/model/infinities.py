"""Whether an infinity on the way leaves an expression finite, as 1 / dose does in emax / (1 + ed50 / dose)."""

import numpy as np

from bayesc.expr import Node, evaluate, walk
from bayesc.expr.stable import stabilised

_TRIAL_VALUES = np.array([0.7, -0.7])


def absorbs_infinities(root: Node) -> bool:
    """Whether `root` is finite where all its unknowns are positive, or where all are negative."""
    leaves = [node for node in walk([root], lambda node: not node.settled) if not node.settled]
    if root.settled or any(node.op in ("data", "query") for node in leaves):
        return False
    unknowns = [node for node in leaves if node.op == "unknown"]
    # Each has its own value, so that no difference of two is 0.
    trial = {x.attr: np.broadcast_to(_TRIAL_VALUES / (1 + k / 7), (*x.shape, 2)) for k, x in enumerate(unknowns)}
    values = evaluate(stabilised(root), trial)
    return bool(np.isfinite(values).reshape(-1, values.shape[-1]).all(0).any())
