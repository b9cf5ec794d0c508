"""With one count as the outcome, the counts at which each decision holds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesc.queries.network import Intractable
from bayesc.workbench.design.analysis import Analysis
from bayesc.workbench.design.lattice import blocks_of
from bayesc.workbench.design.spread import spread_of
from bayesc.workbench.design.truth import Truth

_MOST_COUNTS = 10_000_000

Boundary = list[dict[str, Any]]


def boundary_of(looks: Sequence[Analysis], truths: Sequence[Sequence[Truth]]) -> Boundary | None:
    """For each look, runs of counts as [first, last]. A run that outlasts every plausible count ends in None."""
    study = looks[0].study
    if len(study.statistics) != 1 or study.statistics[0].node.shape or not study.statistics[0].law.domain.discrete:
        return None
    if study.statistics[0].law.name == "NegativeBinomial" != getattr(study.outcomes[0].law, "name", ""):
        return None  # it counts the failures of Geometric rows, which is not their sum
    try:
        return [_at_look(look, [own[k] for own in truths]) for k, look in enumerate(looks)] if study.decisions else None
    except Intractable:
        return None


def _at_look(look: Analysis, truths: Sequence[Truth]) -> dict[str, Any]:
    study, (statistic,) = look.study, look.study.statistics
    low, high = statistic.law.domain[:2]
    last = high
    if np.isinf(high):
        last = 3 * max(spread_of([statistic.node], truth.network).ends(0)[1] for truth in truths) + 100
    if not last - low <= _MOST_COUNTS:
        raise Intractable
    counts = range(int(low), int(last) + 1)
    holds = np.zeros((len(study.decisions), len(counts) + 2), np.int8)
    for (where,), outputs in blocks_of(look, (counts,)):
        holds[:, 1:-1][:, where] = outputs[study.decisions]
    found = {}
    for row, line in zip(study.decisions, holds, strict=True):
        runs = (np.flatnonzero(np.diff(line)).reshape(-1, 2) + counts.start - np.array([0, 1])).tolist()
        found[study.keys[row]] = [[first, None if end == last != high else end] for first, end in runs]
    name = f"sum({statistic.outcome})" if statistic.node.attr != statistic.outcome else statistic.outcome
    return {"count": name, "range": [counts.start, None if np.isinf(high) else counts[-1]], "decisions": found}
