"""How many observations a prior is worth, and so how much of the posterior is the data's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesc.derive.posteriors import Posteriors
from bayesc.expr import Node, ops, substitute, walk
from bayesc.families import Law, Mixture, Plain, Truncated
from bayesc.notation.counts import is_count, is_rows


class Weight(NamedTuple):
    prior: Node  # its effective sample size
    data: Node  # in the same unit: rows, trials, events or exposure
    share: Node  # the data's part of the two


def before_data(node: Node) -> Node:
    """A posterior's argument when no row counts."""
    return substitute(node, {rows: ops.broadcast(0, rows.shape) for rows in walk([node]) if is_rows(rows)})


def weight(posteriors: Posteriors, posterior: Law) -> Weight | None:
    """From the size of the posterior: that function of its arguments which grows with the rows, whatever they hold."""
    posterior = posterior.base if isinstance(posterior, Truncated) else posterior
    if not isinstance(posterior, Plain):
        return None
    outcomes = {one.value for one in posteriors.graph.observations}
    names = {one.name for one in posteriors.graph.observations}
    for size, is_total in _sizes(posterior):
        whole, prior = (ops.core(posteriors.formula(node)) for node in (size, before_data(size)))
        gain = ops.core(posteriors.formula(whole - prior))
        if gain is ops.ZERO or whole.unknowns or not (is_total or outcomes.isdisjoint(walk([gain]))):
            continue
        counts = [factor for factor in ops.factors_of(gain) if is_count(factor) and factor.args[0].attr in names]
        samples = [ops.total(rows) for rows in walk([size]) if is_rows(rows)]
        if not counts and posterior.name == "Normal" and len(samples) == 1 and not gain.shape:  # of the mean precision
            counts = [posteriors.formula(samples[0]) if samples[0].op != "sum" else samples[0]]
        unit = gain / counts[0] if counts and not is_total else ops.ONE
        return Weight(*(ops.core(posteriors.formula(node)) for node in (prior / unit, gain / unit, gain / whole)))
    return None


def weight_of_mixture(posteriors: Posteriors, posterior: Mixture, prior: Mixture, name: str) -> Weight | None:
    """Where the prior is known in numbers, and its parts are of one family that counts the data's own unit."""
    from bayesc.marginals.sample_size import effective_sample_size

    first, parts = weight(posteriors, posterior.parts[0]), [part for part in prior.parts if isinstance(part, Plain)]
    if first is None or len(parts) < len(prior.parts) or len({part.name for part in parts}) > 1:
        return None
    nodes = [first.prior, *prior.weights, *(argument for part in parts for argument in part.args)]
    values = [posteriors.formal.value(node) for node in nodes]
    numbers = [float(value.item()) for value in values if value is not None and value.size == 1]
    of_counts = all(one.law.domain.discrete for one in posteriors.graph.observations if name in one.law.unknowns)
    family = parts[0].family
    if len(numbers) < len(nodes) or family.sample_size is None or not (of_counts or family.location_and_scale):
        return None
    shares, arguments = numbers[1 : len(parts) + 1], np.reshape(numbers[len(parts) + 1 :], (len(parts), -1)).tolist()
    size = effective_sample_size(family, shares, arguments)
    if size is None:
        return None
    worth = ops.number(size * numbers[0] / family.sample_size(1.0, *arguments[0]))
    return Weight(worth, first.data, first.data / (first.data + worth))


def _sizes(law: Plain) -> Iterator[tuple[Node, bool]]:
    """Each with whether it is a total of pseudo-counts."""
    if law.family.support.shares:
        yield ops.total_last(law.args[0]), True
    elif law.name in ("Normal", "LogNormal"):
        factors = ops.factors_of(ops.core(law.args[1] ** -2))  # a variance that prior and data share cancels
        yield ops.mul(*(factor for factor in factors if not factor.unknowns)), False
    else:
        ranks = [domain.rank for domain in law.family.arguments.values()]
        yield from ((argument, False) for argument, rank in zip(law.args, ranks, strict=True) if not rank)
        if law.name == "Beta":
            yield ops.add(*law.args), False
