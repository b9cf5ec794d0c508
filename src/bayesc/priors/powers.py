"""Raises the prior and the likelihood to powers near 1, and sees how far each moves the posterior.

The measure and its threshold are those of Kallioinen, Paananen, Bürkner and Vehtari's power-scaling diagnostic.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from bayesc import marginals
from bayesc.api.draws import draws_of, generator
from bayesc.api.posterior import Posterior
from bayesc.expr import Array, Program, ops
from bayesc.plan import prior_law
from bayesc.plan.problem import Problem
from bayesc.priors.findings import Findings, abridged
from bayesc.priors.observed import estimated, log_likelihood, observations_of
from bayesc.report.numbers import against
from bayesc.report.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SENSITIVE = 0.05
POWERS = (0.8, 1.25)
_NUDGE = 1.01
_DRAWS = 20_000
_LEAST_SHARE = 0.05  # of the draws, as the effective number that must be left after weighting
_MOST_PANELS = 8
_VERDICTS = {
    (True, True): "possible conflict",
    (True, False): "prior dominates",
    (False, True): "",
    (False, False): "",
}


class PowerScaling(Findings):
    """`variables` holds each element's two sensitivities, its diagnosis, and its mean under each power."""

    def __init__(self, posterior: Posterior, draws: dict[str, Array], logs: dict[str, Array]) -> None:
        self.posterior, self._draws, self.warnings = posterior, draws, posterior.warnings
        self._weights = {
            f"{part}^{power}": weights
            for part, log in logs.items()
            for power in POWERS
            if 1 / np.sum((weights := special.softmax((power - 1) * log)) ** 2) > _LEAST_SHARE * len(log)
        }
        nudges = {part: [special.softmax((a - 1) * log) for a in (1 / _NUDGE, _NUDGE)] for part, log in logs.items()}
        self.variables: dict[str, dict[str, Any]] = {}
        for key, x in draws.items():
            order = np.argsort(x)
            scores = {
                part: sum(_distance(x[order], weights[order]) for weights in pair) / (2 * math.log2(_NUDGE))
                for part, pair in nudges.items()
            }
            verdict = _VERDICTS[scores["prior"] >= SENSITIVE, scores["likelihood"] >= SENSITIVE]
            shifts = {label: float(weights @ (x - x.mean())) for label, weights in self._weights.items()}
            self.variables[key] = scores | {"diagnosis": verdict or None, "shifts": shifts}

    @property
    def problems(self) -> list[str]:
        return self.posterior.problems

    def _fields(self) -> dict[str, Any]:
        return {"runs": [self.posterior.to_dict()], "power_scaling": self.variables}

    def _sections(self) -> list[str | Table]:
        names = [quantity.name for quantity in estimated(self.posterior.graph)]
        centres = [mean for name in names for mean in np.ravel(self.posterior[name].mean()).tolist()]
        rows = []
        for (key, found), mean in zip(self.variables.items(), centres, strict=True):
            unit, means = float(np.std(self._draws[key])), [mean + shift for shift in (0.0, *found["shifts"].values())]
            scores = [f"{found[part]:.3f}" for part in ("prior", "likelihood")]
            rows.append([key, *scores, found["diagnosis"] or "-", *(against(x, unit, 2) for x in means)])
        header = ["variable", "prior", "likelihood", "diagnosis", "mean", *self._weights]
        return [
            f"Sensitivity to a power of the prior and of the likelihood ({SENSITIVE} or more counts), and the means:",
            Table(header, abridged(rows), "<>><"),
        ]

    def plot(self) -> Figure:
        from bayesc.report import plots

        def scaled(key: str) -> dict[str, marginals.Marginal]:
            return {label: _like(self.posterior[key], self._draws[key], w) for label, w in self._weights.items()}

        keys = list(self.variables)[:_MOST_PANELS]
        return plots.overlay({key: {"posterior": self.posterior[key], **scaled(key)} for key in keys})


def power_scaling(posterior: Posterior) -> PowerScaling:
    """Reweights the posterior's draws. The law of a layer of groups is structure, and is not scaled as a prior."""
    observations, graph = observations_of(posterior, "power scaling"), posterior.graph
    likelihood, parameters = log_likelihood(Problem(), observations), graph.having("parameter")
    priors = [
        ops.total(prior_law(quantity, parameters, observations).log_density(quantity.node))
        for quantity in parameters
        if not (quantity.law and quantity.law.unknowns and quantity.node.size > 1)
    ]
    values, count = draws_of(posterior, _DRAWS, generator(posterior))
    found = Program([ops.add(*priors), likelihood])(values)
    logs = np.array([np.broadcast_to(log, count) for log in found])
    usable = np.isfinite(logs).all(axis=0)  # a draw may round to the very edge of its support
    draws = {
        key: row[usable]
        for quantity in estimated(graph)
        for key, row in zip(quantity.keys(), values[quantity.name].reshape(-1, count), strict=True)
    }
    return PowerScaling(posterior, draws, dict(zip(("prior", "likelihood"), logs[:, usable], strict=True)))


def _like(unscaled: marginals.Marginal, x: Array, weights: Array) -> marginals.Marginal:
    """Weighted draws as a distribution that is discrete, or has a spike, where the unscaled one does."""
    on_atom = np.asarray(unscaled.atom(x) > 0.01) | unscaled.discrete
    if on_atom.all() or not on_atom.any():
        return marginals.Table(x, weights) if on_atom.any() else marginals.from_points(x, weights)
    atoms, rest = weights[on_atom], weights[~on_atom]
    parts = [marginals.Table(x[on_atom], atoms), marginals.from_points(x[~on_atom], rest / rest.sum())]
    return marginals.Mixture(np.array([atoms.sum(), rest.sum()]), parts)


def _distance(ordered: Array, weights: Array) -> float:
    """The cumulative Jensen-Shannon distance between the draws with and without the weights."""
    widths, even = np.diff(ordered), np.arange(1, len(ordered)) / len(ordered)
    found = [0.0]
    for gaps, masses in ((widths, weights), (widths[::-1], weights[::-1])):
        tilted = np.cumsum(masses[:-1])
        middle = (even + tilted) / 2
        divergence = gaps @ (special.rel_entr(even, middle) + special.rel_entr(tilted, middle)) / math.log(2)
        if divergence > 0:
            found.append(math.sqrt(divergence / (2 * gaps @ middle)))
    return max(found)
