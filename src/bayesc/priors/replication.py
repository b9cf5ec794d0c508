"""A posterior predictive check: could the fitted model have made data like these?"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesc.api.posterior import Posterior
from bayesc.expr import Array, Node, ops
from bayesc.families import Censored, Law, Plain, Truncated
from bayesc.families.laws.law import Drawing
from bayesc.model import Observation
from bayesc.priors.draws import draws_of, generator, rows_of
from bayesc.priors.findings import Findings, abridged
from bayesc.report import numbers
from bayesc.report.tables import Table

SURPRISING = 0.01  # in either tail
_MOST_REPLICATES, _FEWEST_REPLICATES = 2000, 200
_NUMBERS_DRAWN, _CELLS = 4_000_000, 1 << 20
_MOST_EXPANDED = 1_000_000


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
                unit = (found["replicated"][1] - found["replicated"][0]) / 4
                figures = [
                    numbers.against(found["observed"], unit, 2),
                    numbers.intervals([found["replicated"]], unit, 2),
                ]
                rows.append([outcome, name, *figures, f"{found['p']:.3f}", "surprising" * found["surprising"]])
        header = ["outcome", "statistic", "observed", "95% of replicates", "p", ""]
        return [Table(header, abridged(rows), "<<><><").without_empty_columns()]


def check(posterior: Posterior) -> Check:
    """Replicates each outcome at draws from the posterior. A censored value is filled in afresh at each draw."""
    observations, rng, result = rows_of(posterior, "a predictive check"), generator(posterior), Check()
    values, count = draws_of(posterior, _MOST_REPLICATES, rng)
    for position, observation in enumerate(observations):
        name = observation.name
        if sum(other.name == name for other in observations) > 1:
            name += f" ({1 + sum(other.name == name for other in observations[:position])})"
        law, x = _unweighted(observation)
        if law is None:
            result.warnings.append(f"{name} is not checked: a summary, or weights like its own, stand for no rows")
            continue
        replicates = int(np.clip(_NUMBERS_DRAWN // x.size, _FEWEST_REPLICATES, _MOST_REPLICATES))
        chosen = rng.permutation(max(count, replicates))[:replicates] % count
        batches = np.array_split(chosen, min(replicates, replicates * x.size // _CELLS + 1))
        gathered: dict[str, dict[str, list[Array]]] = {}
        for batch in batches:
            at = {key: values[key][..., batch] for key in law.unknowns}
            for suffix, pair, moments in _series(law, x, at, len(batch), rng):
                for statistic, both in _statistics(pair, moments, law).items():
                    gathered.setdefault(name + suffix, {}).setdefault(statistic, []).append(both)
        for key, statistics in gathered.items():
            result.statistics[key] = {one: _judge(*np.concatenate(parts, 1)) for one, parts in statistics.items()}
    return result


def _unweighted(observation: Observation) -> tuple[Law | None, Node]:
    """A frequency table as the rows that it stands for."""
    law, x, weight = observation.law, observation.value, observation.weight
    if observation.summary or weight is None:
        return None if observation.summary else law, x
    shape = x.shape[: x.ndim - law.domain.rank]
    counts = np.broadcast_to(weight.value, shape).ravel()
    if (counts != np.floor(counts)).any() or not 0 < counts.sum() <= _MOST_EXPANDED:
        return None, x
    rows = np.repeat(np.arange(len(counts)), counts.astype(np.intp))

    def repeated(node: Node, rank: int) -> Node:
        inner = node.shape[node.ndim - rank :]
        if node.shape == inner and node is not x:
            return node
        return ops.subscript(ops.reshape(ops.broadcast(node, shape + inner), (len(counts), *inner)), rows)

    return law.map_ranked(repeated), repeated(x, law.domain.rank)


def _series(
    law: Law, x: Node, at: dict[str, Array], count: int, rng: np.random.Generator
) -> Iterator[tuple[str, Array, list[Array]]]:
    """For each element of one value: the data and their replicates, of shape (2, draws, rows), and their moments."""
    observed, rank = x.value[..., None], law.domain.rank
    if isinstance(law, Censored):
        observed = _completed(law, x, at, count, rng)
        law = law.base
    pair = np.moveaxis(np.stack(np.broadcast_arrays(observed, law.draw(at, x.shape, count, rng))), -1, 1)
    inner, moments = x.shape[x.ndim - rank :], []
    if isinstance(law, Plain) and law.family.mean and law.family.variance:
        drawing, family = Drawing(at, (count, *x.shape[: x.ndim - rank]), rng), law.family
        args = [
            drawing.array(arg, domain.rank) for arg, domain in zip(law.args, family.arguments.values(), strict=True)
        ]
        moments = [np.broadcast_to(f(*args), pair.shape[1:]) for f in (law.family.mean, law.family.variance)]
    for index in np.ndindex(inner):
        suffix, place = f"[{','.join(map(str, index))}]" * bool(index), (..., *index)
        yield suffix, pair[place].reshape(2, count, -1), [moment[place].reshape(count, -1) for moment in moments]


def _completed(law: Censored, x: Node, at: dict[str, Array], count: int, rng: np.random.Generator) -> Array:
    cases = {case: law.cases(x).get(case, ops.ZERO).value > 0 for case in ("exact", "right", "left", "between")}
    lower = np.where(cases["exact"] | cases["left"], -np.inf, x.value + cases["right"] * law.domain.discrete)
    upper = np.where(
        cases["left"], x.value, np.where(cases["between"], law.upper.value if law.upper is not None else 0, np.inf)
    )
    return np.where(
        cases["exact"][..., None], x.value[..., None], Truncated(law.base, lower, upper).draw(at, x.shape, count, rng)
    )


@np.errstate(all="ignore")
def _statistics(pair: Array, moments: list[Array], law: Law) -> dict[str, Array]:
    if isinstance(law, Plain) and law.family.periodic:
        return {"mean cosine": np.cos(pair).mean(axis=-1), "mean sine": np.sin(pair).mean(axis=-1)}
    if law.name == "Categorical":
        return {f"share of level {k}": np.mean(pair == k, axis=-1) for k in range(int(law.domain.upper) + 1)}
    if pair.shape[-1] == 1:
        return {"value": pair[..., 0]}
    found = {"mean": pair.mean(axis=-1)}
    if not ((pair == 0) | (pair == 1)).all():
        found |= {"sd": pair.std(axis=-1, ddof=1), "min": pair.min(axis=-1), "max": pair.max(axis=-1)}
        if law.domain.discrete or law.has_points:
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
