"""What a posterior expects of an outcome, row by row, from joint draws."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from bayesc.expr import Array
from bayesc.families import Law, Mixture, Plain, Point
from bayesc.families.laws.law import Drawing
from bayesc.fit.draws import draws_of, generator
from bayesc.fit.fitted import Fitted
from bayesc.model import Observation, Quantity
from bayesc.report.plots.bands import Band, shares
from bayesc.workbench.prior_predictive import centre
from bayesc.workbench.replicates import has_rows

_DRAWS = 4000  # the ends of a 95% band then wobble by a hundredth of its width
_CELLS = 4_000_000  # computed at once


def with_rows(posterior: Fitted) -> list[Observation]:
    """The observations that are a column of numbers."""
    return [
        one
        for one in posterior.graph.observations
        if has_rows(one) and not one.summary and one.value.ndim == 1 and one.value.settled and not one.ragged
    ]


def has_centre(law: Law) -> bool:
    """The classes of a Categorical have no mean, and that of a wrapped law is not that of its base."""
    if isinstance(law, Mixture):
        return all(has_centre(part) and part.name != "Binomial" for part in law.parts)
    return isinstance(law, Point) or (isinstance(law, Plain) and law.proper and law.family.chances is None)


def observed_scale(observation: Observation) -> Array:
    """The values on the scale of their expectation: for a Binomial, as shares."""
    law = observation.law
    with np.errstate(all="ignore"):
        trials = law.args[0] if isinstance(law, Plain) and law.name == "Binomial" else None
        return np.asarray(
            observation.value.value / (1 if trials is None else trials.value if trials.settled else np.nan)
        )


class FittedValues:
    def __init__(self, posterior: Fitted) -> None:
        self._posterior, self._rng = posterior, generator(posterior)
        self._shares = shares(posterior.options.level)

    @cached_property
    def values(self) -> dict[str, Array]:
        return draws_of(self._posterior, _DRAWS, self._rng)[0]

    @cached_property
    def _one_draw(self) -> dict[str, Array]:
        return self._posterior.fit.joint.draw(1, self._rng)

    def draws_for(self, law: Law, rows: int) -> tuple[dict[str, Array], int]:
        """Of a law's unknowns, and their number: fewer for many rows."""
        drawn = min((self.values[name].shape[-1] for name in law.unknowns), default=_DRAWS)
        count = min(drawn, max(_CELLS // rows, 100))
        chosen = np.arange(count) * drawn // count
        return {name: self.values[name][..., chosen] for name in law.unknowns}, count

    def quantiles(self, draws: Array) -> Array:
        """Of draws in the first axis."""
        return np.asarray(np.quantile(draws, self._shares, axis=0, method="inverted_cdf"))

    def _centres(self, law: Law, values: dict[str, Array], size: tuple[int, int]) -> Array:
        with np.errstate(all="ignore"):
            return np.broadcast_to(centre(law, Drawing(values, size, self._rng)), size)

    def bands(self, law: Law, length: int, x: Array, rows: Array) -> list[Band]:
        """At some of a law's `length` rows: of the expected value, and of a new observation unless it is a share."""
        if not has_centre(law):
            return []
        values, count = self.draws_for(law, length)
        found = [Band(x, self.quantiles(self._centres(law, values, (count, length))[:, rows]))]
        if law.name not in ("Binomial", "Bernoulli"):
            found.append(Band(x, self.quantiles(law.draw(values, (length,), count, self._rng)[rows].T), "values"))
        return found

    def elements_behind(self, observation: Observation, quantity: Quantity) -> Array | None:
        """For each row, the element that is its expected value; None unless there is one. A single draw tells."""
        if not has_centre(observation.law) or quantity.name not in self._one_draw:
            return None
        elements = self._one_draw[quantity.name][..., 0]
        (expected,) = self._centres(observation.law, self._one_draw, (1, observation.value.size))
        order = np.argsort(elements)
        if not np.diff(elements[order]).all():
            return None
        positions = order[np.searchsorted((elements[order][1:] + elements[order][:-1]) / 2, expected)]
        return positions if np.allclose(elements[positions], expected, rtol=1e-13, atol=0) else None
