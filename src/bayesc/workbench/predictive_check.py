"""A posterior predictive check: could the fitted model have made data like these?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bayesc.errors import Span
from bayesc.expr import Array
from bayesc.families import Law, Plain
from bayesc.families.laws.law import Drawing
from bayesc.fit.draws import generator
from bayesc.fit.fitted import Fitted
from bayesc.model import Observation
from bayesc.report import numbers
from bayesc.report.tables import PrintedTable
from bayesc.workbench.findings import Findings, abridged
from bayesc.workbench.observed import rows_of
from bayesc.workbench.replicates import Batch, ObservedRows, Replicator, has_classes, is_periodic, levels_of, plain_rows

SURPRISING = 0.01  # in either tail


class Check(Findings):
    """`statistics` holds, by outcome and statistic, its value in the data and in replicates of them.

    `p` is the chance that a replicate's is the greater, with ties shared.
    """

    def __init__(self) -> None:
        self.statistics: dict[str, dict[str, dict[str, Any]]] = {}
        self.warnings: list[str] = []

    def _fields(self) -> dict[str, Any]:
        return {"statistics": self.statistics}

    def _sections(self) -> list[str | PrintedTable]:
        entries = [(outcome, *entry) for outcome, statistics in self.statistics.items() for entry in statistics.items()]
        header = ["outcome", "statistic", "observed", "95% of replicates", "P(greater)", ""]
        return [abridged(header, entries, lambda entry: _row(*entry), "<<><><")]


def _row(outcome: str, name: str, found: dict[str, Any]) -> list[str]:
    values = [found["observed"], *found["replicated"]]
    unit = (values[2] - values[1]) / 4
    if 0 < values[1] < unit / 10:  # as a least value may be, which must not print as 0
        unit = min(x for x in values if x > 0)
    if all(x.is_integer() and abs(x) < 1e15 for x in values):
        values = list(map(int, values))
    figures = [numbers.against(values[0], unit, 2), numbers.intervals([values[1:]], unit, 2)]
    return [outcome, name, *figures, f"{found['p']:.3f}", "surprising" * found["surprising"]]


def check(posterior: Fitted) -> Check:
    """Replicates each outcome at draws from the posterior. A censored value is filled in afresh at each draw."""
    observations, rng, result = rows_of(posterior, "a predictive check"), generator(posterior), Check()
    replicator = Replicator(posterior, rng)
    statements: dict[tuple[str, Span], list[Observation]] = {}  # one has several where vectors lack some cells
    for observation in observations:
        statements.setdefault((observation.name, observation.span), []).append(observation)
    names = [name for name, _ in statements]
    for position, ((name, _), own) in enumerate(statements.items()):
        if names.count(name) > 1:
            name += f" ({1 + names[:position].count(name)})"
        if own[0].feeds_back:
            result.warnings.append(f"each step of {name} is replicated from the observed steps before it")
        parts = [(observation, plain_rows(observation, rng)) for observation in own]
        for _, rows in parts:
            if rows.among:
                result.warnings.append(f"{name} is checked on a random {rows.x.shape[0]:,} of its {rows.among:,} rows")
        if parts := [(observation, rows) for observation, rows in parts if rows.x.size]:
            for suffix, statistics in _gathered(parts, replicator, levels_of(posterior, own[0])).items():
                judged = {one: _judge(*np.concatenate(batches, 1)) for one, batches in statistics.items()}
                result.statistics[name + suffix] = judged
    return result


def _gathered(
    parts: list[tuple[Observation, ObservedRows]], replicator: Replicator, levels: Sequence[str] | None
) -> dict[str, dict[str, list[Array]]]:
    """By element and statistic, its values in each batch of draws. An element is pooled over the rows that show it."""
    size = sum(rows.x.size for _, rows in parts)
    gathered: dict[str, dict[str, list[Array]]] = {}
    for batches in zip(*(replicator.batches(rows, size) for _, rows in parts), strict=True):
        elements: dict[str, list[list[Array]]] = {}
        for (observation, rows), batch in zip(parts, batches, strict=True):
            for index, pair, moments in _series(rows.drawn, batch, replicator.rng):
                if (suffix := observation.key_of(index)) is not None:
                    elements.setdefault(suffix, []).append([pair, *moments])
        for suffix, pieces in elements.items():
            pair, *moments = (np.concatenate(arrays, axis=-1) for arrays in zip(*pieces, strict=True))
            for statistic, both in _statistics(pair, moments, parts[0][1].drawn, levels).items():
                if _is_known(statistic, parts[0][0]):
                    gathered.setdefault(suffix, {}).setdefault(statistic, []).append(both)
    return gathered


def _is_known(statistic: str, observation: Observation) -> bool:
    """A summary tells only the mean, and perhaps the sd."""
    published = observation.summary
    return not published or statistic in ("mean", "value") or (statistic == "sd" and published.sd is not None)


def _series(law: Law, batch: Batch, rng: np.random.Generator) -> Iterator[tuple[tuple[int, ...], Array, list[Array]]]:
    """For each element of one value: the data and their replicates, of shape (2, draws, rows), and their moments."""
    pair = np.stack(np.broadcast_arrays(*(np.moveaxis(x, -1, 0) for x in (batch.observed, batch.replicated))))
    count, outer, moments = pair.shape[1], pair.ndim - law.domain.rank, []
    if isinstance(law, Plain) and law.family.mean and law.family.variance:
        args = law.arguments_at(Drawing(batch.at, pair.shape[1:outer], rng))
        moments = [np.broadcast_to(f(*args), pair.shape[1:]) for f in (law.family.mean, law.family.variance)]
    for index in np.ndindex(pair.shape[outer:]):
        place = (..., *index)
        yield index, pair[place].reshape(2, count, -1), [moment[place].reshape(count, -1) for moment in moments]


@np.errstate(all="ignore")
def _statistics(pair: Array, moments: list[Array], law: Law, levels: Sequence[str] | None) -> dict[str, Array]:
    if is_periodic(law):
        return {"mean cosine": np.cos(pair).mean(axis=-1), "mean sine": np.sin(pair).mean(axis=-1)}
    if has_classes(law):
        names = levels or range(int(law.domain.upper) + 1)
        return {f"share of {name}": np.mean(pair == k, axis=-1) for k, name in enumerate(names)}
    if pair.shape[-1] == 1:
        return {"value": pair[..., 0]}
    found = {"mean": pair.mean(axis=-1)}
    if not (law.domain.discrete and law.domain.lower == 0 and law.domain.upper == 1):
        found |= {"sd": pair.std(axis=-1, ddof=1), "min": pair.min(axis=-1), "max": pair.max(axis=-1)}
        if (law.domain.discrete and law.domain.lower <= 0) or law.has_points:
            found["share of zeros"] = np.mean(pair == 0, axis=-1)
        if moments and np.isfinite(moments[1]).all():
            found["dispersion"] = np.mean(np.nan_to_num((pair - moments[0]) ** 2 / moments[1]), axis=-1)
    return found


def _judge(observed: Array, replicated: Array) -> dict[str, Any]:
    tied = np.isclose(replicated, observed, rtol=1e-12, atol=0)
    p = float(np.mean(np.where(tied, 0.5, replicated > observed)))
    return {
        "observed": float(np.median(observed)),
        "replicated": np.quantile(replicated, [0.025, 0.975], method="inverted_cdf").tolist(),
        "p": p,
        "surprising": min(p, 1 - p) < SURPRISING,
    }
