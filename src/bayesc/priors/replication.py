"""A posterior predictive check: could the fitted model have made data like these?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bayesc.api.draws import generator
from bayesc.api.posterior import Posterior
from bayesc.api.replicates import Batch, Replicator, is_periodic, levels_of, plain_rows, replicate_count
from bayesc.expr import Array
from bayesc.families import Censored, Law, Plain
from bayesc.families.laws.law import Drawing
from bayesc.model import Observation
from bayesc.priors.findings import MOST_ROWS, Findings
from bayesc.priors.observed import rows_of
from bayesc.report import numbers
from bayesc.report.summary import shown_of, with_gap
from bayesc.report.tables import Table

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

    def _sections(self) -> list[str | Table]:
        rows = []
        for outcome, statistics in self.statistics.items():
            for name, found in statistics.items():
                values = [found["observed"], *found["replicated"]]
                unit = (values[2] - values[1]) / 4
                if 0 < values[1] < unit / 10:  # as a least value may be, which must not print as 0
                    unit = min(x for x in values if x > 0)
                if all(x.is_integer() and abs(x) < 1e15 for x in values):
                    values = list(map(int, values))
                figures = [numbers.against(values[0], unit, 2), numbers.intervals([values[1:]], unit, 2)]
                rows.append([outcome, name, *figures, f"{found['p']:.3f}", "surprising" * found["surprising"]])
        header = ["outcome", "statistic", "observed", "95% of replicates", "P(greater)", ""]
        return [
            Table(
                header, with_gap([rows[i] for i in shown_of(len(rows), MOST_ROWS)], len(rows)), "<<><><"
            ).without_empty_columns()
        ]


def check(posterior: Posterior) -> Check:
    """Replicates each outcome at draws from the posterior. A censored value is filled in afresh at each draw."""
    observations, rng, result = rows_of(posterior, "a predictive check"), generator(posterior), Check()
    replicator = Replicator(posterior, rng)
    for position, observation in enumerate(observations):
        name, rows = observation.name, plain_rows(observation, rng)
        if sum(other.name == name for other in observations) > 1:
            name += f" ({1 + sum(other.name == name for other in observations[:position])})"
        if rows.among:
            result.warnings.append(f"{name} is checked on a random {rows.x.shape[0]:,} of its {rows.among:,} rows")
        if not rows.x.size:
            continue
        law = rows.law.base if isinstance(rows.law, Censored) else rows.law
        levels = levels_of(posterior, observation)
        gathered: dict[str, dict[str, list[Array]]] = {}
        for batch in replicator.batches(rows, replicate_count(rows.x.size)):
            for suffix, pair, moments in _series(law, batch, rng):
                for statistic, both in _statistics(pair, moments, law, levels).items():
                    if _is_known(statistic, observation):
                        gathered.setdefault(name + suffix, {}).setdefault(statistic, []).append(both)
        for key, statistics in gathered.items():
            result.statistics[key] = {one: _judge(*np.concatenate(parts, 1)) for one, parts in statistics.items()}
    return result


def _is_known(statistic: str, observation: Observation) -> bool:
    """A summary tells only the mean, and perhaps the sd."""
    published = observation.summary
    return not published or statistic in ("mean", "value") or (statistic == "sd" and published.sd is not None)


def _series(law: Law, batch: Batch, rng: np.random.Generator) -> Iterator[tuple[str, Array, list[Array]]]:
    """For each element of one value: the data and their replicates, of shape (2, draws, rows), and their moments."""
    pair = np.stack(np.broadcast_arrays(*(np.moveaxis(x, -1, 0) for x in (batch.observed, batch.replicated))))
    count, outer, moments = pair.shape[1], pair.ndim - law.domain.rank, []
    if isinstance(law, Plain) and law.family.mean and law.family.variance:
        drawing, family = Drawing(batch.at, pair.shape[1:outer], rng), law.family
        args = [
            drawing.array(arg, domain.rank) for arg, domain in zip(law.args, family.arguments.values(), strict=True)
        ]
        moments = [np.broadcast_to(f(*args), pair.shape[1:]) for f in (law.family.mean, law.family.variance)]
    for index in np.ndindex(pair.shape[outer:]):
        suffix, place = f"[{','.join(map(str, index))}]" * bool(index), (..., *index)
        yield suffix, pair[place].reshape(2, count, -1), [moment[place].reshape(count, -1) for moment in moments]


@np.errstate(all="ignore")
def _statistics(pair: Array, moments: list[Array], law: Law, levels: Sequence[str] | None) -> dict[str, Array]:
    if is_periodic(law):
        return {"mean cosine": np.cos(pair).mean(axis=-1), "mean sine": np.sin(pair).mean(axis=-1)}
    if law.name == "Categorical":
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
