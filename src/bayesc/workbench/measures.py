"""Whether rival models score the same values in the same units: by probabilities, or by densities."""

from collections.abc import Mapping

import numpy as np

from bayesc.errors import DataError
from bayesc.expr import Array, Node
from bayesc.families import Censored, Law, Mixture, Point, Truncated
from bayesc.fit.fitted import Fitted
from bayesc.model import Observation
from bayesc.report.numbers import number


def unlike_measures(posteriors: Mapping[str, Fitted]) -> list[str]:
    """Warnings. A density stands in roughly for the probability of an integer, but not for that of a point."""
    on_points = {name: _values_on_points(posterior) for name, posterior in posteriors.items()}
    for name, values in on_points.items():
        for rival, posterior in posteriors.items() if values.size else ():
            densities = [_values_with_a_density(one) for one in posterior.graph.observations]
            unmatched = np.setdiff1d(np.intersect1d(values, np.concatenate(densities)), on_points[rival])
            if unmatched.size:
                value = number(float(unmatched[0]))
                raise DataError(
                    f"{name} gives the value {value} a probability, by a point mass, and {rival} gives it only a "
                    "density, so which model wins would depend on the units of the data",
                    fix=f"give {rival} a Point({value}) in a Mixture too, or censor such values in both",
                )
    kinds = {frozenset(one.law.domain.discrete for one in fit.graph.observations) for fit in posteriors.values()}
    text = "some models give the data probabilities and others densities, which compare only roughly"
    return [text] if len(kinds) > 1 else []


def _values_on_points(posterior: Fitted) -> Array:
    """The observed values that have a probability under a law that is otherwise continuous."""
    mixed = [one for one in posterior.graph.observations if one.law.has_points and not one.law.domain.discrete]
    return np.unique(
        np.concatenate([[], *(one.value.value[_exact(one) & _atoms(one.law, one.value)] for one in mixed)])
    )


def _values_with_a_density(observation: Observation) -> Array:
    law, x = observation.law, observation.value
    return np.zeros(0) if law.domain.discrete else x.value[_exact(observation) & ~_atoms(law, x)]


def _exact(observation: Observation) -> Array:
    """A censored value has a probability under any model."""
    law, x = observation.law, observation.value
    if not isinstance(law, Censored):
        return np.ones(x.shape, bool)
    exact = law.cases(x).get("exact")
    return np.broadcast_to(False if exact is None else exact.value != 0, x.shape)


def _atoms(law: Law, x: Node) -> Array:
    if isinstance(law, Censored | Truncated):
        return _atoms(law.base, x)
    if isinstance(law, Mixture):
        return np.logical_or.reduce([_atoms(part, x) for part in law.parts])
    allowed = law.allows(x) if isinstance(law, Point) or (law.domain.discrete and not law.domain.rank) else None
    return np.broadcast_to(allowed is not None and allowed.settled and allowed.value != 0, x.shape)
