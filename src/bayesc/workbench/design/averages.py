"""What the sums, the integrals and the simulation have in common."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayesc.errors import SpecError
from bayesc.expr import Array, Node, evaluate, ops
from bayesc.queries.network import distribution
from bayesc.workbench.design.statistics import Statistic
from bayesc.workbench.design.study import Study
from bayesc.workbench.design.truth import Truth


class Averages(NamedTuple):
    """Of the rows of `Study.outputs_at`, at the look where the study ends."""

    method: str
    means: Array
    errors: Array
    stopped: Array  # the chance of ending at each look
    step: float = 0.0  # the most by which one more count is likely to move a probability
    simulations: int = 0


def transition(earlier: Statistic, later: Statistic, before: Array, after: Array, arguments: Sequence[float]) -> Array:
    """The density of a total's earlier values (columns) given its later ones (rows).

    A total is sufficient, so this is the same at any `arguments` that the analysis does not know. The chance that a
    study is still running, given its totals, therefore serves every truth.
    """
    assert earlier.total and later.total
    total = later.total._replace(arguments=tuple(map(ops.number, arguments)))
    if total.amount == earlier.total.amount:
        return np.equal.outer(after, before).astype(float)

    def log_density(amount: float, x: Array) -> Array:
        if not amount:
            return np.where(x == 0, 0.0, -np.inf)
        return np.asarray(distribution(total.law(amount), ()).log_density(x))

    gaps, added = np.subtract.outer(after, before), total.amount - earlier.total.amount
    if later.law.domain.discrete:  # each gap occurs many times
        least = gaps.min()
        logs = log_density(added, np.arange(least, gaps.max() + 1))[(gaps - least).astype(np.intp)]
    else:
        logs = log_density(added, gaps)
    logs += log_density(earlier.total.amount, before)
    logs -= log_density(total.amount, after)[:, None]
    return np.exp(logs, out=logs)


def check_accumulation(looks: Sequence[Study], truth: Truth, name: str) -> None:
    """Refuses looks at a name that does not simply add data."""
    last = looks[-1]
    nodes = [node for one in last.statistics for node in truth.law(one.law).nodes()]
    drawn = truth.network.draw(nodes, 3, np.random.default_rng(0), {})

    def same(one: Node, other: Node, rows: int | None = None) -> bool:
        x, y = (value_under(node, truth, drawn) for node in (one, other))
        return bool(np.allclose(x, y[:rows] if y.shape != x.shape else y, rtol=1e-12, atol=0))

    def extends(later: Statistic, earlier: Statistic) -> bool:
        if earlier.total and later.total:
            alike = all(map(same, earlier.total.arguments, later.total.arguments))
            return alike and later.total.amount >= earlier.total.amount
        rows = earlier.node.shape[0] if earlier.node.shape else None
        pairs = zip(earlier.law.nodes(), later.law.nodes(), strict=True)
        grows = later.node.ndim == earlier.node.ndim and later.node.size >= earlier.node.size
        return grows and all(same(one, other, rows) for one, other in pairs)

    def amounts(study: Study) -> list[float]:
        return [one.total.amount if one.total else one.node.size for one in study.statistics]

    for earlier, later in pairwise(looks):
        grows = len(earlier.statistics) == len(later.statistics) and amounts(earlier) != amounts(later)
        if not (grows and all(map(extends, later.statistics, earlier.statistics))):
            raise SpecError(
                f"--looks needs a name that counts rows, trials or exposure, and {name} does not",
                fix=f"use --vary {name}=... for separate studies, or --looks rows=... for a sample that grows",
            )


def value_under(node: Node, truth: Truth, drawn: dict[str, Array]) -> Array:
    """With the draws in the last axis."""
    node = truth.node(node)
    return np.asarray(node.value, float)[..., None] if node.settled else evaluate(node, drawn)
