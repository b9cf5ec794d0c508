"""Averages over one Multinomial outcome, by a sum over the ways to share out its total."""

import numpy as np

from bayesc.expr import evaluate
from bayesc.families import Plain
from bayesc.plan import condition
from bayesc.queries.network import Intractable
from bayesc.workbench.design.analysis import Analysis
from bayesc.workbench.design.averages import Averages
from bayesc.workbench.design.truth import Truth

_MOST_WAYS = 4_000_000
_LOST = 1e-8  # the mass of the least likely ways, which are not answered
_BUDGET = 2e8  # in evaluations of an integrand: about 20 s


def composed(analysis: Analysis, truth: Truth) -> Averages:
    (statistic,) = analysis.study.statistics
    node, law = statistic.node, truth.network.law(statistic.node)
    if not isinstance(law, Plain) or not law.family.total or law.args[0].unknowns or node.ndim != 1:
        raise Intractable
    *random, seen = truth.network.conditionals(node)
    if truth.network.engines(node) or (marginal := condition(random, [seen])) is None:
        raise Intractable
    total = int(law.args[0].value)
    if (total + 1) ** (node.size - 1) > _MOST_WAYS:
        raise Intractable
    first = np.indices([total + 1] * (node.size - 1), float).reshape(node.size - 1, -1)
    ways = np.vstack([first, total - first.sum(axis=0)])[:, first.sum(axis=0) <= total]
    masses = np.exp(evaluate(marginal.log_density, {node.attr: ways}))
    order = masses.argsort()
    kept = order[masses[order].cumsum() > _LOST]
    if len(kept) * analysis.cost > _BUDGET:
        raise Intractable
    outputs = analysis.outputs({node.attr: ways[:, kept]})
    means = outputs @ masses[kept] / masses[kept].sum()
    likeliest_count = max(np.bincount(row.astype(np.intp), masses).max() for row in ways)
    return Averages("exact", means, _LOST * np.abs(outputs).max(axis=1), np.ones(1), float(likeliest_count))
