"""Maximum likelihood, with Wald intervals, to set beside the posterior."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from scipy import special

from bayesc.api.posterior import Posterior
from bayesc.expr import Array, Program, substitute_all
from bayesc.families import REAL, Flat
from bayesc.model import Observation, Quantity
from bayesc.plan.blocks import connected
from bayesc.plan.part import Free, Part
from bayesc.plan.problem import Problem
from bayesc.plan.unconstrain import Unconstrained, unconstrain
from bayesc.priors.climbing import Summit, climb
from bayesc.priors.draws import draws_of, estimated, generator, log_likelihood, observations_of
from bayesc.priors.findings import Findings, abridged
from bayesc.report import numbers, summary
from bayesc.report.tables import Table

MOST_DIMENSIONS = 1000
_DRAWS = 64
_NOTICEABLE = 1e-4  # a change, in posterior standard deviations


class Classical(Findings):
    """`estimates` holds each element's `estimate`, `se` and `interval`, or a `note` on why one is missing."""

    def __init__(self, posterior: Posterior, estimates: dict[str, dict[str, Any]], warnings: list[str]) -> None:
        self.posterior, self.estimates, self.warnings = posterior, estimates, warnings

    def _fields(self) -> dict[str, Any]:
        return {"level": self.posterior.options.level, "estimates": self.estimates}

    def _sections(self) -> list[str | Table]:
        answer, rows = self.posterior.to_dict(), []
        for key, found in self.estimates.items():
            entry = answer["variables"][key]
            unit = summary.unit_of(entry)
            own = ["" if found[name] is None else numbers.against(found[name], unit) for name in ("estimate", "se")]
            interval = numbers.intervals([found["interval"]], unit) if found["interval"] else found["note"]
            rows.append(
                [key, *own, interval, numbers.against(entry["mean"], unit), numbers.intervals([entry["eti"]], unit)]
            )
        level = numbers.percent(answer["level"])
        header = ["variable", "max. likelihood", "se", f"{level} Wald interval", "posterior mean", f"{level} credible"]
        return [Table(header, abridged(rows), "<>><><")]


def classical(posterior: Posterior) -> Classical:
    """With every prior dropped. So groups are not pooled, and what enters only through a prior has no estimate."""
    graph, observations = posterior.graph, observations_of(posterior, "a maximum-likelihood estimate")
    seen = frozenset().union(*(observation.law.unknowns for observation in observations))
    parameters = {quantity.name: quantity for quantity in graph.having("parameter") if quantity.name in seen}
    quantities = [q for q in estimated(graph) if q.node.unknowns and q.node.unknowns <= seen]
    links = [*(one.law.unknowns for one in observations), *(quantity.node.unknowns for quantity in quantities)]
    values, _ = draws_of(posterior, _DRAWS, generator(posterior))
    estimates: dict[str, dict[str, Any]] = {}
    warnings = []
    for names in connected(list(parameters), links):
        own = [parameters[name] for name in names]
        if any(quantity.law and quantity.law.domain.discrete for quantity in own):
            warnings.append(f"no Wald interval for {summary.listed(names)}: an unknown among them is discrete")
        elif sum(quantity.node.size for quantity in own) > MOST_DIMENSIONS:
            warnings.append(f"no estimate for {summary.listed(names)}: they hold over {MOST_DIMENSIONS:,} numbers")
        else:
            rows = [one for one in observations if not one.law.unknowns.isdisjoint(names)]
            wanted = [quantity for quantity in quantities if not quantity.node.unknowns.isdisjoint(names)]
            estimates |= dict(_estimates(own, rows, wanted, values, posterior.options.level))
    ordered = {key: estimates[key] for key in _keys(quantities) if key in estimates}
    return Classical(posterior, ordered, warnings)


def _estimates(
    parameters: Sequence[Quantity],
    observations: Sequence[Observation],
    wanted: Sequence[Quantity],
    values: dict[str, Array],
    level: float,
) -> Iterator[tuple[str, dict[str, Any]]]:
    problem = Problem()
    for quantity in parameters:
        domain = quantity.law.domain if quantity.law and quantity.law.domain.kind != "real" else REAL
        problem.declare(Free(quantity.node, domain, *Flat(*domain[:2]).bounds(), Flat()))
    likelihood = log_likelihood(problem, observations)
    scale = unconstrain(Part(tuple(problem.free.values()), likelihood))
    likelihood, *nodes = substitute_all([likelihood, *(quantity.node for quantity in wanted)], scale.natural)
    program = Program(nodes)

    def measure(points: Array) -> Array:
        found = program(scale.split(points.T))
        return np.concatenate([x.reshape(-1, len(points)) for x in found]).T

    starts = _unconstrained(scale, values)
    summit = climb(likelihood, scale.unknowns, starts)
    spreads = np.concatenate([values[quantity.name].std(axis=-1).ravel() for quantity in wanted])
    return zip(_keys(wanted), _by_delta_method(measure, summit, spreads, level), strict=True)


def _keys(quantities: Sequence[Quantity]) -> list[str]:
    return list(chain.from_iterable(quantity.keys() for quantity in quantities))


@np.errstate(all="ignore")
def _unconstrained(scale: Unconstrained, values: dict[str, Array]) -> Array:
    """The posterior's draws on the unconstrained scale, one to a row."""
    columns = []
    for change in scale.changes:
        free = change.free
        draws, *bounds = (np.moveaxis(x, -1, 0) for x in Program([free.node, free.lower, free.upper])(values))
        points = change.invert(draws, *(x.reshape(len(x), *(1,) * (draws.ndim - x.ndim), *x.shape[1:]) for x in bounds))
        columns.append(np.nan_to_num(points, posinf=30, neginf=-30).reshape(len(points), -1))
    return np.concatenate(columns, axis=1)


@np.errstate(all="ignore")
def _by_delta_method(
    measure: Callable[[Array], Array], summit: Summit, spreads: Array, level: float
) -> Iterator[dict[str, Any]]:
    steps = np.diag(summit.steps)
    here, *near = measure(summit.point + np.concatenate([0 * steps[:1], steps, -steps]))
    slopes = np.subtract(*np.split(np.array(near), 2)).T / (2 * summit.steps)
    errors = np.linalg.norm(slopes @ summit.root, axis=1)
    running = np.abs(slopes @ summit.onward) > _NOTICEABLE * spreads
    loose = np.linalg.norm(slopes @ summit.flat, axis=1) > _NOTICEABLE * spreads
    at_edge = summit.runs_away & (errors < 10 * _NOTICEABLE * spreads)
    z = float(special.ndtri((1 + level) / 2))
    for i, (x, se) in enumerate(zip(here.tolist(), errors.tolist(), strict=True)):
        found: dict[str, Any] = {"estimate": None, "se": None, "interval": None, "note": None}
        if not summit.smooth:
            yield found | {"note": "no smooth maximum"}
        elif loose[i] or not math.isfinite(x + se):
            yield found | {"note": "not identified"}
        elif running[i]:
            yield found | {"note": "no finite maximum"}
        elif at_edge[i]:
            yield found | {"estimate": round(x, 5 - math.floor(math.log10(spreads[i]))) + 0.0, "note": "on a boundary"}
        else:
            yield found | {"estimate": x, "se": se, "interval": [x - z * se, x + z * se]}
