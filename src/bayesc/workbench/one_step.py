"""Scores rival models of a series by what each step predicts of the next.

The log density of the steps from k on, each given those before it, is the evidence of all the data less that of the
steps before k. The constant of an improper prior cancels.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesc.errors import DataError, ImproperError
from bayesc.expr import Array
from bayesc.fit.fitted import Fitted
from bayesc.fit.periods import during, times_of
from bayesc.fit.stages import fit_graph
from bayesc.workbench.loo import total_and_error
from bayesc.workbench.observed import check_normalised

# A step's own score takes a fit, of about 5 ms in closed form, 15 ms on a grid of two dimensions and 0.2 s on three.
_MOST_REFITS = {0: 500, 1: 200, 2: 200, 3: 30}


class Rival:
    """One model, and the log mass of its data before any step."""

    def __init__(self, name: str, posterior: Fitted, times: Mapping[str, Array]) -> None:
        self.name, self.posterior, self.times = name, posterior, times
        self.problems: list[str] = []
        self._masses = {math.inf: (posterior.fit.log_mass, posterior.fit.log_mass_error)}
        for one in posterior.graph.observations:
            check_normalised(one, "steps")

    def counts(self, steps: Array) -> Array:
        """How many values it observes at each of these steps."""
        found = np.zeros(len(steps))
        for one in self.posterior.graph.observations:
            own = times_of(one, self.times)
            assert own is not None
            weights = one.weights() * math.prod(one.value.shape[len(one.outer_shape) :])
            found += np.bincount(np.searchsorted(steps, own.ravel()), weights.reshape(len(own), -1).sum(1), len(steps))
        return found

    def mass_before(self, step: float) -> tuple[float, float]:
        """With its error. It is infinite while an improper prior is still improper."""
        if step not in self._masses:
            graph = during(self.posterior.graph, self.times, stop=step)
            if not graph.observations:
                return (math.inf if self.posterior.log_evidence is None else 0.0), 0.0
            try:
                fit = fit_graph(graph, self.posterior.options)
            except ImproperError:
                self._masses[step] = math.inf, 0.0
            else:
                self._masses[step] = fit.log_mass, fit.log_mass_error
                self.problems += fit.problems
        return self._masses[step]

    def can_predict(self, step: float) -> bool:
        return self.mass_before(step)[0] < math.inf


class OneStep:
    """`steps` are those that all the rivals are scored on. The first `learn` steps with data are never among them."""

    def __init__(self, posteriors: Mapping[str, Fitted], times: Mapping[str, Array], learn: int) -> None:
        self.rivals = [Rival(name, posterior, times) for name, posterior in posteriors.items()]
        seen = [times_of(one, times) for posterior in posteriors.values() for one in posterior.graph.observations]
        steps = np.unique(np.concatenate([own.ravel() for own in seen if own is not None]))
        every = np.unique(np.concatenate(list(times.values())))
        if learn >= len(every) or every[learn] > steps[-1]:
            cause = f"after {learn} steps to learn from, none is left to score"
            raise DataError(cause, fix=f"give --learn less than {np.searchsorted(every, steps[-1]) + 1}")
        counts = np.array([rival.counts(steps) for rival in self.rivals])
        unlike = np.flatnonzero(~np.isclose(counts, counts[0]).all(axis=0))
        # Lags are conditioned on at the beginning. Rivals that still differ half way are of different data.
        start = unlike[-1] + 1 if len(unlike) and 2 * unlike[-1] < len(steps) else 0
        steps = steps[start:]
        self.steps = self._predictable(steps[steps >= every[learn]])

    def _predictable(self, steps: Array) -> Array:
        for rival in self.rivals:
            end = 1
            while not rival.can_predict(steps[end - 1]):
                if end == len(steps):
                    cause = f"{rival.name} predicts no step: its prior is improper until it has seen them all"
                    raise ImproperError(cause, fix="give it proper priors")
                end = min(2 * end, len(steps))
            steps = steps[bisect_left(steps, True, end // 2, end - 1, key=rival.can_predict) :]
        return steps

    def figures(self) -> list[dict[str, Any]]:
        """For each rival. A standard error is NaN where the steps' own scores would take too many fits."""
        ends = [(rival.mass_before(self.steps[0]), rival.mass_before(math.inf)) for rival in self.rivals]
        totals = [whole - before for (before, _), (whole, _) in ends]
        for rival, total in zip(self.rivals, totals, strict=True):
            if not math.isfinite(total):
                raise ImproperError(f"the steps of {rival.name} have no finite score", fix="give it proper priors")
        best, found = int(np.argmax(totals)), []
        scores = [self._scores(rival) for rival in self.rivals]
        for rival, total, own, (before, whole) in zip(self.rivals, totals, scores, ends, strict=True):
            found.append(
                {
                    "elpd": total,
                    "se": total_and_error(own, np.ones(len(own)))[1],
                    "difference": total - totals[best],
                    "difference_se": total_and_error(own - scores[best], np.ones(len(own)))[1],
                    "method": rival.posterior.method,
                    "error": math.hypot(before[1], whole[1]),
                }
            )
        return found

    def _scores(self, rival: Rival) -> Array:
        dimension = max(part.dimension for part, _ in rival.posterior.fit.solved)
        if rival.posterior.method == "mcmc" or len(self.steps) > _MOST_REFITS.get(dimension, 0):
            return np.full(len(self.steps), np.nan)
        return np.diff([rival.mass_before(step)[0] for step in (*self.steps.tolist(), math.inf)])
