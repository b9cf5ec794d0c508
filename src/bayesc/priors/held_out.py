"""Leave-one-out cross-validation: how well the other rows predict each row."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from bayesc.api.draws import draws_of, generator
from bayesc.api.fitting import Fit, fit_graph
from bayesc.api.posterior import Posterior
from bayesc.errors import DataError, ImproperError
from bayesc.expr import Array, Node, Program, gather, ops, walk
from bayesc.model import Graph, Observation
from bayesc.plan import plan
from bayesc.plan.densities import row_density
from bayesc.priors.findings import Findings
from bayesc.priors.observed import rows_of
from bayesc.priors.smoothing import by_importance
from bayesc.report.numbers import counted
from bayesc.report.tables import Table

_DRAWS, _FEWEST_DRAWS = 8000, 400  # among very many rows each sways little, and few draws serve
_CELLS, _CACHED_CELLS = 1 << 21, 1 << 18
_MOST_WORK = 5e8  # elements computed to leave every row out of a closed form
_UNSAFE_SHAPE = 0.7
_FEW_ROWS = {"exact": 500, "grid": 40, "mcmc": 0}  # so few that each is refitted
_MOST_REFITS = {"exact": 1000, "grid": 200, "mcmc": 20}


class LeaveOneOut(Findings):
    """`pointwise` is each row's log density given all the others, and `counts` is how often the row counts."""

    def __init__(self, pointwise: Array, counts: Array, method: str, refits: int, problems: list[str]) -> None:
        self.pointwise, self.counts, self.method, self.refits = pointwise, counts, method, refits
        self.elpd, self.se = total_and_error(pointwise, counts)
        self.figures = {"elpd": self.elpd, "se": self.se, "method": method, "refits": refits}
        self._problems = problems

    def _fields(self) -> dict[str, Any]:
        return self.figures

    def _sections(self) -> list[str | Table]:
        error = f" ± {self.se:.2f}" if self.se > 0 else ""
        return [f"leave-one-out log density {self.elpd:.2f}{error} ({self.method})"]


@np.errstate(all="ignore")
def total_and_error(pointwise: Array, counts: Array) -> tuple[float, float]:
    rows, total = counts.sum(), counts @ pointwise
    spread = counts @ (pointwise - total / rows) ** 2
    return float(total), math.sqrt(rows * spread / (rows - 1)) if rows > 1 else math.nan


def leave_one_out(posterior: Posterior) -> LeaveOneOut:
    """Exact for a closed form. Otherwise by importance sampling, with a refit for each row at which that is unsafe."""
    observations = rows_of(posterior, "leave-one-out")
    for observation in observations:
        if observation.summary:
            cause = f"no row of {observation.name} can be left out: only their summary is known"
            raise DataError(cause, observation.span, "give the rows themselves")
    wanted = int(_MOST_WORK / 10 / sum(observation.value.size for observation in observations))
    values, _ = draws_of(posterior, min(max(wanted, _FEWEST_DRAWS), _DRAWS), generator(posterior))
    sets = [_Rows(posterior, position, values) for position in range(len(observations))]
    unsafe = sum(int(rows.unsafe.sum()) for rows in sets)
    problems, refits = [], unsafe if unsafe <= _MOST_REFITS[posterior.method] else 0
    if unsafe > refits:
        problems.append(f"leave-one-out is unreliable: {counted(unsafe, 'row')} each sway the posterior too much")
    for rows in sets:
        for kind in np.flatnonzero(rows.unsafe).tolist() if refits else ():
            rows.scores[kind] = rows.by_refit(kind, problems)
    pointwise = np.concatenate([rows.scores[rows.kinds] for rows in sets])
    counts = np.concatenate([rows.weights / rows.removed for rows in sets])
    sampled = posterior.method == "mcmc" or any(rows.sampled for rows in sets)
    return LeaveOneOut(pointwise, counts, "psis" if sampled else posterior.method, refits, problems)


class _Rows:
    """The rows of one observation. Those with the same likelihood are of one kind, and are scored once."""

    def __init__(self, posterior: Posterior, position: int, values: dict[str, Array]) -> None:
        self.posterior, self.position = posterior, position
        self.observation = observation = posterior.graph.observations[position]
        self.density = row_density(replace(observation, weight=None))
        self.all_weights = weights_of(observation, self.density.shape).ravel()
        used = np.flatnonzero(self.all_weights)
        self.weights = self.all_weights[used]
        self.removed = np.minimum(self.weights, 1)  # of a row that counts many times, one count is left out
        marks = np.column_stack([self._marks(values)[used], self.removed])
        first, self.kinds = _kinds(marks)
        self.examples, self.steps = used[first], self.removed[first]
        exact = self._in_closed_form() if posterior.method == "exact" else None
        few = len(first) * len(posterior.graph.observations) <= _FEW_ROWS[posterior.method]
        self.sampled = exact is None and not few
        if self.sampled:
            self.scores, self.unsafe = self._by_importance(values)
        else:
            self.scores = np.zeros(len(first)) if exact is None else exact
            self.unsafe = np.full(len(first), exact is None)

    def _marks(self, values: dict[str, Array]) -> Array:
        """What tells rows apart: their data, and their densities at a few draws, which differ with their unknowns."""
        density, observation = self.density, self.observation
        inputs = walk([density, observation.value, *observation.law.nodes()], lambda node: not node.settled)
        data = [node.value for node in inputs if node.settled and node.shape[: density.ndim] == density.shape]
        probes = _at(density, {name: x[..., :: max(x.shape[-1] // 4, 1)] for name, x in values.items()})
        return np.column_stack([probes, *(array.reshape(density.size, -1) for array in data)])

    def _with_weights(self, weights: Node) -> Graph:
        graph, changed = self.posterior.graph, replace(self.observation, weight=weights, densities=None)
        if weights.unknowns:
            changed = replace(changed, densities=(row_density(changed),))
        observations = list(graph.observations)
        observations[self.position] = changed
        return replace(graph, observations=tuple(observations))

    def _without(self, kinds: Array) -> Array:
        """The weights with one row of each of these kinds left out in turn, in the last axis."""
        weights = np.repeat(self.all_weights[:, None], len(kinds), axis=1)
        weights[self.examples[kinds], np.arange(len(kinds))] -= self.steps[kinds]
        return weights.reshape(*self.density.shape, len(kinds))

    def _in_closed_form(self) -> Array | None:
        """Plans once with the weights as unknowns, and computes the evidence without each row in one batch."""
        graph, count = self.posterior.graph, len(self.examples)
        bounds = self.observation.law.support_constraints(self.observation.value)
        improper = any(quantity.law and not quantity.law.proper for quantity in graph.quantities.values())
        if count * self.density.size > _MOST_WORK or improper or any(slack.unknowns for slack in bounds):
            return None
        weights = ops.unknown("`weights`", self.density.shape)
        parts = plan(self._with_weights(weights))
        program = Program([ops.add(*(part.log_density for part in parts))])
        if any(part.free for part in parts) or count * program.cost > _MOST_WORK:
            return None
        batches = np.array_split(np.arange(count), min(count, count * self.density.size // _CELLS + 1))
        less = [np.broadcast_to(program({weights.attr: self._without(kinds)})[0], len(kinds)) for kinds in batches]
        (whole,) = program({weights.attr: self.all_weights.reshape(*self.density.shape, 1)})
        scores = whole - np.concatenate(less)
        return scores if np.isfinite(scores).all() else None

    def _by_importance(self, values: dict[str, Array]) -> tuple[Array, Array]:
        count = max((x.shape[-1] for x in values.values()), default=1)
        batches = np.array_split(np.arange(len(self.examples)), len(self.examples) * count // _CACHED_CELLS + 1)
        scores, shapes = [], []
        for kinds in batches:
            logs = self.steps[kinds, None] * _at(gather(self.density, ops.as_node(self.examples[kinds])), values)
            score, shape = by_importance(logs)
            scores.append(score)
            shapes.append(shape)
        return np.concatenate(scores), ~(np.concatenate(shapes) <= _UNSAFE_SHAPE)

    def by_refit(self, kind: int, problems: list[str]) -> float:
        posterior, weights = self.posterior, self._without(np.array([kind]))[..., 0]
        try:
            less = fit_graph(self._with_weights(ops.data("weight", weights)), posterior.options)
        except ImproperError:  # the other rows leave an improper prior improper, and it predicts nothing
            return -math.inf
        problems += [text for _, result in less.solved if result for text in result.problems if text not in problems]
        if not any(result and result.method == "mcmc" for fit in (less, posterior.fit) for _, result in fit.solved):
            return _log_mass(posterior.fit) - _log_mass(less)
        values = less.joint.draw(_DRAWS, generator(posterior))
        logs = self.steps[kind] * _at(gather(self.density, ops.as_node(self.examples[[kind]])), values)
        return float(special.logsumexp(logs) - math.log(logs.size))


def _kinds(marks: Array) -> tuple[Array, Array]:
    """As `np.unique` gives the index and the inverse of rows, but far sooner: one sort brings equal rows together."""
    mixer = np.random.default_rng(0).normal(size=marks.shape[1])
    order = np.argsort((np.nan_to_num(marks, posinf=0, neginf=0) * mixer).sum(axis=1), kind="stable")
    ordered = marks[order]
    starts = np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))
    kinds = np.empty_like(order)
    kinds[order] = np.cumsum(starts) - 1
    return order[starts], kinds


def weights_of(observation: Observation, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(1.0 if observation.weight is None else observation.weight.value, shape).astype(float)


def _at(density: Node, values: dict[str, Array]) -> Array:
    """A row for each element, and a column for each draw."""
    return Program([density])(values)[0].reshape(density.size, -1)


def _log_mass(fit: Fit) -> float:
    """The log evidence, but for the constant of an improper prior, which cancels in a ratio."""
    return fit.exact_evidence + sum(float(result.log_evidence) for _, result in fit.solved if result)
