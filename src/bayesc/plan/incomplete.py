"""Parts the rows whose predictors are all known from those in which an unknown stands for a missing one.

The complete rows then reduce to statistics, and in the others the unknown stands alone, where a kernel can match it.
"""

import numpy as np

from bayesc.conjugacy.kernels.matching import in_order
from bayesc.expr import Array, Node, find, ops, substitute
from bayesc.model.graph import Observation
from bayesc.model.rows import select_rows
from bayesc.model.statements.partial import patterns

_MOST_PATTERNS = 16  # each is a term of its own to plan and to compile; past this, the incomplete rows stay together


def by_completeness(observation: Observation) -> list[Observation]:
    """Observations whose densities sum to this one's."""
    law, x = observation.law, observation.value
    if observation.densities is not None or observation.summary or x.ndim != law.domain.rank + 1:
        return [observation]
    choices = [node for node in find(law.nodes(), "where") if _fills_gaps(node, x.shape[0])]
    if not choices:
        return [observation]
    flags = np.column_stack([choice.args[0].value != 0 for choice in choices])
    found = list(patterns(flags))
    if len(found) <= _MOST_PATTERNS:
        return [_rows_of(observation, rows, dict(zip(choices, own, strict=True))) for own, rows in found]
    incomplete = np.asarray(flags.any(axis=1))
    complete = [] if incomplete.all() else [_rows_of(observation, ~incomplete, dict.fromkeys(choices, False))]
    return [*complete, _rows_of(observation, incomplete, {})]


def _fills_gaps(choice: Node, length: int) -> bool:
    flag, unknown, rest = choice.args
    picks = unknown.op == "take" and unknown.args[0].op == "unknown"
    by_row = flag.shape == unknown.shape == rest.shape == (length,)
    if not (picks and by_row and flag.op == "data" and flag.settled and (rest.settled or rest.op == "where")):
        return False
    return bool(((flag.value == 0) | (flag.value == 1)).all())


def _rows_of(observation: Observation, mask: Array, taken: dict[Node, bool]) -> Observation:
    rows, cuts = np.flatnonzero(mask), dict[Node, Node]()
    decided = {select_rows(x.args[0], rows, cuts): ops.broadcast(float(held), rows.shape) for x, held in taken.items()}

    def chosen(node: Node, rank: int) -> Node:
        if node.ndim <= rank or node.shape[0] != len(mask):
            return node
        return without_idle_gathers(substitute(select_rows(node, rows, cuts), decided))

    return observation.mapped(chosen)


def without_idle_gathers(node: Node) -> Node:
    """v[g] is v itself where g takes each element in turn, as in the prior of another variable over g."""
    gathers = [x for x in find([node], "take") if x.unknowns and x.shape == x.args[0].shape]
    return substitute(node, {x: x.args[0] for x in gathers if in_order(x)})
