"""Variables whose elements lie along a number or through time: series, processes and computed curves."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from bayesc.errors import BayesError
from bayesc.expr import Array
from bayesc.fit.fitted import Fitted
from bayesc.model import Quantity
from bayesc.model.series.steps import StepLabels
from bayesc.report.plots.bands import Band, Curve, Seen, shares
from bayesc.syntax import Tree
from bayesc.workbench.pictures.fitted_values import FittedValues, observed_scale, with_rows

MOST_LINES = 6
_MOST_POINTS = 500  # of a line: about one to a pixel
_FEWEST_POINTS = 4
_MOST_DRAWN = 100_000  # unknowns, of which the fewest draws that give a band take 160 MB


class Places(NamedTuple):
    """Where each element of a vector lies, and the line that it is on."""

    column: str
    x: Array
    groups: Array


def coordinates(labels: Sequence[str]) -> Array | None:
    """Numbers or dates, if the labels are either."""
    for kind in (float, "datetime64[s]"):
        with suppress(ValueError):
            return np.array(labels, dtype=kind)
    return None


def places_of(posterior: Fitted, quantity: Quantity, asked: bool = False) -> Places | None:
    """Levels that merely are numbers, as those of counties may be, make a line only if one is `asked` for."""
    if len(quantity.axes) != 1:
        return None
    (axis,), program = quantity.axes, posterior.model.program
    variable = program.variables.get(quantity.shown or quantity.name)
    if isinstance(axis.labels, StepLabels):
        return _split(axis.labels, axis.labels.steps.columns, axis.labels.steps.time)
    if variable is None or axis.rows:
        return None
    if not axis.labels:
        return None if variable.random else _along_a_sequence(posterior, variable.first.body, axis.length)
    numbers = program.coordinates if variable.has_family("GaussianProcess") else ()
    if not variable.random:
        numbers = {*_used_as_numbers(variable.first.body), *program.coordinates}
    along = [column for column in axis.columns if column in numbers] or (axis.columns[-1:] if asked else ())
    return _split(axis.labels, axis.columns, along[0]) if len(along) == 1 else None


def _used_as_numbers(body: Tree) -> list[str]:
    return body.names(lambda tree: tree.kind != "index")


def _split(labels: Sequence[str], columns: tuple[str, ...], along: str) -> Places | None:
    if along == columns[0]:
        pairs = [label.partition(",")[::2] for label in labels]
    else:
        pairs = [label.rpartition(",")[::-2] for label in labels]
    x = coordinates([own for own, _ in pairs])
    if x is None and isinstance(labels, StepLabels):  # declared steps, such as the names of seasons
        x = labels.steps.times[slice(None) if labels.positions is None else labels.positions].astype(float)
    return None if x is None else Places(along, x, np.array([rest for _, rest in pairs]))


def _along_a_sequence(posterior: Fitted, body: Tree, length: int) -> Places | None:
    """As in sf(Weibull(shape, scale), seq(0, 30)), whether the sequence is written there or has a name."""
    variables = posterior.model.program.variables
    found = {}
    for tree in body.walk():
        source = variables[tree.value].first.body if tree.kind == "name" and tree.value in variables else tree
        if (source.kind, source.value) == ("call", "seq"):
            with suppress(BayesError):
                found[tree.text] = posterior.graph.read(tree.span.excerpt).node.value
    if len(found) != 1:
        return None
    ((text, x),) = found.items()
    return Places(text, x.astype(float), np.full(length, "")) if x.shape == (length,) else None


def lines_of(posterior: Fitted) -> list[Quantity]:
    """The variables that are lines by their nature, apart from their own forecasts."""
    quantities = posterior.graph.quantities
    return [
        one
        for one in quantities.values()
        if one.role in ("parameter", "derived") and not one.hidden and one.node.size >= _FEWEST_POINTS
        if one.shown in (None, one.name) and places_of(posterior, one)
    ]


def forecasts_of(posterior: Fitted, name: str) -> list[Quantity]:
    found = (one for one in posterior.graph.quantities.values() if (one.shown or one.name) == name and not one.hidden)
    return [one for one in found if one.name != name or one.role == "prediction"]


def bands_of(posterior: Fitted, quantity: Quantity, kind: str, groups: Sequence[str]) -> list[Band]:
    places, found = places_of(posterior, quantity, asked=True), []
    for group in groups if places else ():
        assert places
        own = np.flatnonzero(places.groups == group)
        own = thinned(own[np.argsort(places.x[own])])
        if not len(own):
            continue
        marginal = posterior.marginal_at(quantity, own)
        if marginal.discrete and quantity.role == "parameter":  # the quantiles of a state would only jump
            quantiles = np.tile(marginal.mean(), (5, 1))
        else:
            quantiles = marginal.quantile(shares(posterior.options.level)[:, None])
        found.append(Band(places.x[own], quantiles, kind, group))  # type: ignore[arg-type]
    return found


def thinned(positions: Array) -> Array:
    return positions[
        np.unique(np.linspace(0, len(positions) - 1, min(len(positions), _MOST_POINTS)).round().astype(int))
    ]


def of_variable(posterior: Fitted, quantity: Quantity, places: Places, fitted: FittedValues) -> tuple[Curve, list[str]]:
    """With the data of each outcome whose expected value it is; and the names of those outcomes."""
    every = list(dict.fromkeys(places.groups.tolist()))
    groups, data, outcomes = every[:MOST_LINES], [], []
    bands = bands_of(posterior, quantity, "forecast" if quantity.role == "prediction" else "fit", groups)
    for later in forecasts_of(posterior, quantity.name):
        bands += bands_of(posterior, later, "forecast", groups) if later is not quantity else []
    for observation in with_rows(posterior):
        if (positions := fitted.elements_behind(observation, quantity)) is None:
            continue
        outcomes.append(observation.name)
        for group in groups:
            own = places.groups[positions] == group
            data.append(Seen(places.x[positions[own]], observed_scale(observation)[own], group))
        for later in forecasts_of(posterior, observation.name) if observation.law.name != "Binomial" else ():
            bands += bands_of(posterior, later, "values", groups)
    notes = [f"the first {len(groups)} of {len(every):,} lines"] if len(every) > len(groups) else []
    if quantity.law and quantity.law.domain.discrete and quantity.role == "parameter":
        notes.append("the line is the mean")
    return Curve(places.column, bands, data, "; ".join(notes)), outcomes


def of_outcomes(
    posterior: Fitted, column: str, fitted: FittedValues, skipped: Collection[str] = ()
) -> dict[str, Curve]:
    """Each outcome that has one row at each value of the column: its expected value, its data and its forecast."""
    found: dict[str, Curve] = {}
    size = sum(one.node.size for one in posterior.graph.quantities.values())
    if column not in posterior.dataset or size > _MOST_DRAWN:
        return found
    reading = posterior.graph.readings.get(column)
    codes, labels = (posterior.dataset[column].under(reading) if reading else posterior.dataset[column]).labels()
    if (places := coordinates(labels)) is None:
        return found
    for observation in with_rows(posterior):
        outcome = next((posterior.dataset[name] for name in observation.columns if name in posterior.dataset), None)
        if outcome is None or outcome.shape != codes.shape or observation.name in (*found, *skipped):
            continue
        own = codes if observation.rows is None else codes[observation.rows]
        if own.shape != observation.value.shape or len(np.unique(own)) < len(own):
            continue
        x = places[own]
        rows = thinned(np.argsort(x))
        bands = fitted.bands(observation.law, len(x), x[rows], rows)
        for later in forecasts_of(posterior, observation.name) if observation.law.name != "Binomial" else ():
            bands += bands_of(posterior, later, "forecast", [""])
        if bands:
            found[observation.name] = Curve(column, bands, [Seen(x, observed_scale(observation))])
    return found
