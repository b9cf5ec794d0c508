"""Maximum likelihood, with Wald intervals, to set beside the posterior."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayesc.codegen import Compiled
from bayesc.errors import listed
from bayesc.expr import Array, Program, substitute_all
from bayesc.families import REAL, Flat
from bayesc.fit.answers import answer_of
from bayesc.fit.draws import draws_of, generator
from bayesc.fit.fitted import Fitted
from bayesc.model import Observation, Quantity
from bayesc.numerics.optimise import WithGradient
from bayesc.plan.parameters.unconstrain import unconstrain
from bayesc.plan.part import Free, Part
from bayesc.plan.problem import Problem
from bayesc.reach import connected
from bayesc.report import numbers, summary
from bayesc.report.tables import PrintedTable
from bayesc.workbench.findings import Findings, abridged
from bayesc.workbench.maxima import Maximum, best_integers, can_collapse, highest, kinks, nearest_maximum
from bayesc.workbench.observed import estimated, log_likelihood, observations_of

MOST_DIMENSIONS = 1000
_DRAWS = 64
_NOTICEABLE = 1e-4  # a change, in posterior standard deviations
_LOCAL = "a local maximum"

Estimate = dict[str, Any]
Measure = Callable[[Array], Array]  # of a row for each point: a row of all that is to be estimated


class Classical(Findings):
    """`estimates` holds each element's `estimate`, `se` and `interval`, or a `note` on why one is missing."""

    def __init__(self, posterior: Fitted, estimates: dict[str, Estimate], warnings: list[str]) -> None:
        self.posterior, self.estimates, self.warnings = posterior, estimates, warnings

    def _fields(self) -> dict[str, Any]:
        return {"level": self.posterior.options.level, "estimates": self.estimates}

    def _sections(self) -> list[str | PrintedTable]:
        answer = answer_of(self.posterior)
        level = numbers.percent(answer["level"])
        header = ["variable", "max. likelihood", "se", f"{level} Wald interval", "posterior mean", f"{level} ETI"]
        return [abridged(header, list(self.estimates), lambda key: self._row(key, answer["variables"][key]), "<>><><")]

    def _row(self, key: str, entry: summary.Entry) -> list[str]:
        found, unit = self.estimates[key], summary.unit_of(entry)
        estimate = found["estimate"]
        if isinstance(entry["median"], int) and estimate is not None:
            estimate = round(estimate)
        own = ["" if x is None else numbers.against(x, unit) for x in (estimate, found["se"])]
        interval = numbers.intervals([found["interval"]], unit) if found["interval"] else found["note"]
        interval += f", at {_LOCAL}" if found["interval"] and found["note"] else ""
        return [key, *own, interval, numbers.against(entry["mean"], unit), numbers.intervals([entry["eti"]], unit)]


def classical(posterior: Fitted) -> Classical:
    """With every prior dropped. So groups are not pooled, and what enters only through a prior has no estimate."""
    observations, graph = observations_of(posterior, "a maximum-likelihood estimate"), posterior.graph
    seen = frozenset().union(*(observation.law.unknowns for observation in observations))
    parameters = {quantity.name: quantity for quantity in graph.having("parameter") if quantity.name in seen}
    quantities = [q for q in estimated(graph) if q.node.unknowns and q.node.unknowns <= seen]
    links = [*(one.law.unknowns for one in observations), *(quantity.node.unknowns for quantity in quantities)]
    values, _ = draws_of(posterior, _DRAWS, generator(posterior))
    estimates: dict[str, Estimate] = {}
    warnings, outcomes = [], {observation.name for observation in observations}
    links += [seen & {q.name, *q.law.unknowns} for q in parameters.values() if q.law and q.shown in outcomes]
    for names in connected(list(parameters), links):
        own = [parameters[name] for name in names]
        if gaps := sorted({str(quantity.shown) for quantity in own if quantity.shown in outcomes}):
            # Maximising over each missing value, in place of averaging over it, would bias the rest.
            warnings.append(f"no estimate for {listed(names)}: {listed(gaps)} has missing values")
        elif sum(quantity.node.size for quantity in own if _is_discrete(quantity)) > 1:
            warnings.append(f"no estimate for {listed(names)}: they hold several discrete unknowns")
        elif sum(quantity.node.size for quantity in own) > MOST_DIMENSIONS:
            warnings.append(f"no estimate for {listed(names)}: they hold over {MOST_DIMENSIONS:,} numbers")
        else:
            rows = [one for one in observations if not one.law.unknowns.isdisjoint(names)]
            wanted = [quantity for quantity in quantities if not quantity.node.unknowns.isdisjoint(names)]
            estimates |= dict(_estimates(own, rows, wanted, values, posterior.options.level))
    if local := [key for key, found in estimates.items() if found["note"] == _LOCAL]:
        cause = "the likelihood rises higher elsewhere, without a maximum there"
        warnings.append(f"the estimates of {listed(local)} are at {_LOCAL}: {cause}")
    ordered = {key: estimates[key] for key in _keys(quantities) if key in estimates}
    return Classical(posterior, ordered, warnings)


def _estimates(
    parameters: Sequence[Quantity],
    observations: Sequence[Observation],
    wanted: Sequence[Quantity],
    values: dict[str, Array],
    level: float,
) -> Iterator[tuple[str, Estimate]]:
    problem = Problem()
    for quantity in sorted(parameters, key=_is_discrete, reverse=True):
        law = quantity.law
        domain = law.domain if law and law.domain.kind != "real" else REAL
        kept = law and domain.discrete and all(end.settled for end in law.bounds())  # the values that can be meant
        problem.declare(Free(quantity.node, domain, *(law if law and kept else Flat(*domain[:2])).bounds(), Flat()))
    likelihood = log_likelihood(problem, observations)
    scale = unconstrain(Part(tuple(problem.free.values()), likelihood))
    likelihood, *nodes = substitute_all([likelihood, *(quantity.node for quantity in wanted)], scale.natural)
    program = Program(nodes)

    def measure(points: Array) -> Array:
        found = program(scale.split(points.T))
        return np.concatenate([x.reshape(-1, len(points)) for x in found]).T

    with np.errstate(all="ignore"):  # a draw may have rounded to a bound
        starts = np.nan_to_num(scale.inverted(values), posinf=30, neginf=-30).T.copy()
    surface, first = Compiled(likelihood, scale.unknowns), scale.changes[0].free
    spreads = np.concatenate([values[quantity.name].std(axis=-1).ravel() for quantity in wanted])
    unbounded = any(can_collapse(observation.law) for observation in observations)
    search = _Search(spreads, level, Program([likelihood]).cost, unbounded)
    if not first.domain.discrete:
        return zip(_keys(wanted), search.at_top(surface, measure, starts), strict=True)
    jumps = np.concatenate([np.full(q.node.size, first.name in q.node.unknowns) for q in wanted])
    return zip(_keys(wanted), search.profiled(first, jumps, surface, measure, starts), strict=True)


def _is_discrete(quantity: Quantity) -> bool:
    return quantity.law is not None and quantity.law.domain.discrete


def _without_interval(note: str, estimate: float | None = None) -> Estimate:
    return {"estimate": estimate, "se": None, "interval": None, "note": note}


class _Search(NamedTuple):
    spreads: Array  # the posterior's, of all that is to be estimated
    level: float
    cost: float  # these two are for `highest`
    unbounded: bool

    def at_top(self, surface: WithGradient, measure: Measure, starts: Array) -> list[Estimate]:
        maximum, starts, local = highest(surface, starts, self.cost, self.unbounded)
        if not starts.size:
            return [_without_interval("discrete", x) for x in measure(starts[:1])[0].tolist()]
        if maximum.smooth:
            estimates = _by_delta_method(measure, maximum, self.spreads, self.level)
            return [one | {"note": _LOCAL} if local and not one["note"] else one for one in estimates]
        if (points := kinks(surface, maximum, starts)) is None:
            return [_without_interval("no smooth maximum") for _ in self.spreads]
        found = measure(points)
        agreed = np.ptp(found, axis=0) <= 10 * _NOTICEABLE * self.spreads
        return [
            _without_interval("at a kink", x) if firm else _without_interval("not identified")
            for x, firm in zip(found[0].tolist(), agreed, strict=True)
        ]

    def profiled(
        self, integer: Free, jumps: Array, surface: WithGradient, measure: Measure, starts: Array
    ) -> list[Estimate]:
        """The first coordinate is an integer, and `jumps` marks what depends on it. The rest take its best value."""

        def beside(k: float, points: Array) -> Array:
            return np.column_stack([np.full(len(points), k), points])

        def given(k: float) -> WithGradient:
            def section(points: Array) -> tuple[Array, Array]:
                values, gradients = surface(beside(k, points))
                return values, gradients[:, 1:]

            return section

        lower, upper = integer.lower.value.item(), integer.upper.value.item()
        rest = starts[:, 1:] if starts.shape[1] > 1 else np.empty((1, 0))
        best = best_integers(lambda k: nearest_maximum(given(k), rest).log_likelihood, lower, upper, starts[:, 0])
        if not best:
            return [_without_interval("no finite maximum") for _ in jumps]
        found = self.at_top(given(best[0]), lambda points: measure(beside(best[0], points)), rest)
        note = "on a boundary" if best[0] in (lower, upper) and upper - lower > 1 else "discrete"
        note = note if len(best) == 1 else f"the least of {len(best)} that tie"
        return [
            _without_interval(note, one["estimate"]) if jump and one["estimate"] is not None else one
            for one, jump in zip(found, jumps, strict=True)
        ]


def _keys(quantities: Sequence[Quantity]) -> list[str]:
    return list(chain.from_iterable(map(Quantity.keys, quantities)))


@np.errstate(all="ignore")
def _by_delta_method(measure: Measure, maximum: Maximum, spreads: Array, level: float) -> Iterator[Estimate]:
    steps = np.diag(maximum.steps)
    here, *near = measure(maximum.point + np.concatenate([0 * steps[:1], steps, -steps]))
    gradients = np.subtract(*np.split(np.array(near), 2)).T / (2 * maximum.steps)
    errors = np.linalg.norm(gradients @ maximum.root, axis=1)
    running = np.abs(gradients @ maximum.onward) > _NOTICEABLE * spreads
    loose = np.linalg.norm(gradients @ maximum.flat, axis=1) > _NOTICEABLE * spreads
    at_edge = (maximum.runs_away or maximum.flat.size > 0) & (errors < 10 * _NOTICEABLE * spreads)
    z = float(special.ndtri((1 + level) / 2))
    for i, (x, se) in enumerate(zip(here.tolist(), errors.tolist(), strict=True)):
        if loose[i] or not math.isfinite(x + se):
            yield _without_interval("not identified")
        elif running[i]:
            yield _without_interval("no finite maximum")
        elif at_edge[i]:
            yield _without_interval("on a boundary", round(x, 5 - math.floor(math.log10(spreads[i]))) + 0.0)
        else:
            yield {"estimate": x, "se": se, "interval": [x - z * se, x + z * se], "note": None}
