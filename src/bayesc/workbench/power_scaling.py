"""Raises the prior and the likelihood to powers near 1, and sees how far each moves the posterior.

The measure and its threshold are those of Kallioinen, Paananen, Bürkner and Vehtari's power-scaling diagnostic.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from bayesc import marginals
from bayesc.errors import MethodError
from bayesc.expr import Array, Program, ops
from bayesc.fit.answers import answer_of
from bayesc.fit.draws import draws_of, generator
from bayesc.fit.fitted import Fitted
from bayesc.plan import prior_law
from bayesc.plan.problem import Problem
from bayesc.report.numbers import against
from bayesc.report.tables import PrintedTable
from bayesc.workbench.findings import MOST_ROWS, Findings, abridged
from bayesc.workbench.observed import estimated, log_likelihood, observations_of
from bayesc.workbench.replicates import is_periodic, on_turn

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SENSITIVE = 0.05
POWERS = (0.8, 1.25)
_NUDGE = 1.01
_DRAWS, _FEWEST_DRAWS = 20_000, 1000
_MOST_WORK = 200_000_000  # elements computed in the likelihood
_CELLS = 1 << 16
_LEAST_SHARE = 0.05  # of the draws, as the effective number that must be left after weighting
_NOISY = 0.02  # an error that could decide a diagnosis
_MOST_PANELS = 8
_LABELS = [f"{part}^{power}" for part in ("prior", "likelihood") for power in POWERS]


class Logs(NamedTuple):
    """What is raised to a power, at each draw: one row for all the elements of a variable, or a row for each."""

    prior: Array
    likelihood: Array


class PowerScaling(Findings):
    """`variables` holds each element's two sensitivities with their errors, its diagnosis, and its mean's shifts."""

    def __init__(self, posterior: Fitted, draws: dict[str, tuple[Array, Logs]]) -> None:
        self.posterior, self._draws, self.warnings = posterior, draws, posterior.warnings
        self.variables: dict[str, dict[str, Any]] = {}
        for name, (x, logs) in draws.items():
            keys = posterior.labels(name)
            for rows in np.array_split(np.arange(len(x)), min(len(x), x.size // _CELLS + 1)):
                own = Logs(*(log if len(log) == 1 else log[rows] for log in logs))
                self.variables |= zip((keys[i] for i in rows), _judged(x[rows], own), strict=True)

    @property
    def problems(self) -> list[str]:
        return self.posterior.problems

    def _fields(self) -> dict[str, Any]:
        return {"runs": [answer_of(self.posterior)], "power_scaling": self.variables}

    def _sections(self) -> list[str | PrintedTable]:
        means = [mean for name in self._draws for mean in np.ravel(self.posterior[name].mean()).tolist()]
        units = [unit for x, _ in self._draws.values() for unit in x.std(axis=-1).tolist()]
        entries = list(zip(self.variables, means, units, strict=True))
        header = ["variable", *Logs._fields, "diagnosis", "mean", *_LABELS]
        tally = Counter(found["diagnosis"] or "no diagnosis" for found in self.variables.values())
        totals = "in all: " + "; ".join(f"{verdict} for {count:,}" for verdict, count in tally.items())
        return [
            f"Sensitivity to a power of the prior and of the likelihood ({SENSITIVE} or more counts), and the means:",
            abridged(header, entries, lambda entry: self._row(*entry), "<>><"),
            *([totals] if len(entries) > MOST_ROWS else []),
        ]

    def _row(self, key: str, mean: float, unit: float) -> list[str]:
        found = self.variables[key]
        shifted = [against(mean + found["shifts"][one], unit, 2) if one in found["shifts"] else "" for one in _LABELS]
        scores = [_with_error(found[part], found["errors"][part]) for part in Logs._fields]
        return [key, *scores, found["diagnosis"] or "-", against(mean, unit, 2), *shifted]

    def plot(self) -> Figure:
        from bayesc.report import plots

        panels = {}
        elements = ((name, i) for name, (x, _) in self._draws.items() for i in range(len(x)))
        for key, (name, i) in islice(zip(self.variables, elements, strict=True), _MOST_PANELS):
            (x, logs), unscaled = self._draws[name], self.posterior[key]
            weights = _weights(Logs(*(log[i % len(log)] for log in logs)))
            usable = self.variables[key]["shifts"]
            panels[key] = {"posterior": unscaled} | {label: _like(unscaled, x[i], weights[label]) for label in usable}
        return plots.overlay(panels)


def _with_error(score: float, error: float) -> str:
    return f"{score:.3f}" if error < _NOISY else f"{score:.2f} ± {error:.2f}"


def power_scaling(posterior: Fitted) -> PowerScaling:
    """Reweights the posterior's draws. The law of a layer of groups is structure, and is not scaled as a prior."""
    observations, graph = observations_of(posterior, "power scaling"), posterior.graph
    parameters = graph.having("parameter")
    laws = {
        quantity.node: prior_law(quantity, parameters, observations)
        for quantity in parameters
        if not (quantity.law and quantity.law.unknowns and quantity.node.size > 1)
    }
    prior = ops.add(*(ops.total(law.log_density(x)) for x, law in laws.items()))
    program = Program([prior, log_likelihood(Problem(), observations)])
    wanted = int(np.clip(_MOST_WORK // max(program.cost, 1), _FEWEST_DRAWS, _DRAWS))
    values, count = draws_of(posterior, wanted, generator(posterior))
    totals = np.array([np.broadcast_to(log, count) for log in program(values)])
    usable = np.isfinite(totals).all(axis=0)  # a draw may round to the very edge of its support
    if usable.sum() < count / 2:
        fix = "give other priors to compare, with --prior or --vary"
        raise MethodError("too many draws round to the edge of their support to be reweighted", fix=fix)
    after = {one.node: one.law for part in posterior.fit.planned for one in part.conditionals}
    draws = {}
    for quantity in estimated(graph):
        x, logs = quantity.node, totals[:, None]
        if x.shape and x in laws and x in after and not (laws[x].unknowns or after[x].unknowns or laws[x].domain.rank):
            # Each element is independent of the rest, whose terms would add only noise.
            both = Program([law.log_density(x) for law in (laws[x], after[x])])(values)
            before, later = (np.broadcast_to(log, (*x.shape, count)).reshape(-1, count) for log in both)
            logs = np.array([before, later - before])
        rows = values[quantity.name].reshape(-1, count)[:, usable]
        if quantity.law and is_periodic(quantity.law):
            rows = on_turn(rows, np.reshape(posterior[quantity.name].median(), (-1, 1)))
        draws[quantity.name] = rows, Logs(*logs[..., usable])
    return PowerScaling(posterior, draws)


def _weights(logs: Logs) -> dict[str, Array]:
    scaled = (special.softmax((power - 1) * log, axis=-1) for log in logs for power in POWERS)
    return dict(zip(_LABELS, scaled, strict=True))


def _judged(x: Array, logs: Logs) -> Iterator[dict[str, Any]]:
    """Of each row of draws."""
    count, order = x.shape[-1], x.argsort(axis=-1)
    gaps, centred = np.diff(np.take_along_axis(x, order, -1)), x - x.mean(axis=-1, keepdims=True)
    scores, errors, shifts = [], [], {}
    for log in logs:
        ordered = np.take_along_axis(log, order, -1)
        nudged = (_distance(gaps, special.softmax((a - 1) * ordered, axis=-1)) for a in (1 / _NUDGE, _NUDGE))
        scores.append(np.add(*nudged) / (2 * math.log2(_NUDGE)))
        # The score that weights of this spread would get if they had nothing to do with the variable.
        errors.append(np.broadcast_to(log.std(axis=-1) * math.sqrt(math.log(2) / 8 / count), len(x)))
    for label, weights in _weights(logs).items():
        enough = 1 / np.sum(weights**2, axis=-1) > _LEAST_SHARE * count
        shifts[label] = np.where(enough, np.sum(weights * centred, axis=-1), np.nan).tolist()
    for i, (score, error) in enumerate(zip(np.transpose(scores).tolist(), np.transpose(errors).tolist(), strict=True)):
        yield dict(zip(Logs._fields, score, strict=True)) | {
            "errors": dict(zip(Logs._fields, error, strict=True)),
            "diagnosis": _diagnosis(score, error),
            "shifts": {label: row[i] for label, row in shifts.items() if not math.isnan(row[i])},
        }


def _diagnosis(scores: list[float], errors: list[float]) -> str | None:
    to_prior, to_likelihood = (
        None if error >= _NOISY and score < SENSITIVE + 3 * error else score >= SENSITIVE
        for score, error in zip(scores, errors, strict=True)
    )
    if to_prior is None:
        return "too noisy to tell"
    verdicts = {True: "possible conflict", False: "prior dominates", None: "sensitive to the prior"}
    return verdicts[to_likelihood] if to_prior else None


def _like(unscaled: marginals.Marginal, x: Array, weights: Array) -> marginals.Marginal:
    """Weighted draws as a distribution that is discrete, or has a spike, where the unscaled one does."""
    on_atom = np.asarray(unscaled.atom(x) > 0.01) | unscaled.discrete
    if on_atom.all() or not on_atom.any():
        return marginals.ProbabilityTable(x, weights) if on_atom.any() else marginals.from_points(x, weights)
    atoms, rest = weights[on_atom], weights[~on_atom]
    parts = [marginals.ProbabilityTable(x[on_atom], atoms), marginals.from_points(x[~on_atom], rest / rest.sum())]
    return marginals.Mixture(np.array([atoms.sum(), rest.sum()]), parts)


@np.errstate(all="ignore")
def _distance(gaps: Array, weights: Array) -> Array:
    """The cumulative Jensen-Shannon distance between rows of ordered draws with and without the weights."""
    even, found = np.arange(1, weights.shape[-1]) / weights.shape[-1], np.zeros(len(gaps))
    for widths, masses in ((gaps, weights), (gaps[:, ::-1], weights[:, ::-1])):
        tilted = np.cumsum(masses[:, :-1], axis=-1)
        middle = (even + tilted) / 2
        divergence = np.vecdot(widths, even * np.log2(even / middle) + tilted * np.log2(tilted / middle + 1e-300))
        found = np.fmax(found, np.sqrt(divergence / (2 * np.vecdot(widths, middle))))
    return found
