"""An outcome, or a quantity that has a value for each row, along one predictor."""

from __future__ import annotations

import numpy as np

from bayesc.errors import BayesError, listed
from bayesc.fit.fitted import Fitted
from bayesc.model import Observation
from bayesc.report.plots.bands import Band, Curve, Seen
from bayesc.updating.predicting import at_rows
from bayesc.workbench.pictures.along import MOST_LINES
from bayesc.workbench.pictures.fitted_values import FittedValues, has_centre, observed_scale, with_rows
from bayesc.workbench.prior_predictive import grid_along, predictors_of, rows_along


def fitted_curves(posterior: Fitted, name: str) -> dict[str, Curve]:
    """By predictor, with the other columns held at a typical row. One that moves only the spread is left out."""
    program, dataset, found = posterior.model.program, posterior.dataset, dict[str, Curve]()
    observations = [one for one in with_rows(posterior) if one.name == name]
    if program.timing or not with_rows(posterior) or not all(has_centre(one.law) for one in observations):
        return found
    outcomes = [one.name for one in with_rows(posterior) if name in program.behind([one.name])]
    columns = tuple(dict.fromkeys(column for one in (name, *outcomes) for column in program.columns_of(one)))
    for predictor in predictors_of(posterior, name, fewest=3)[:MOST_LINES]:
        x = dataset[predictor].numbers()
        grid = grid_along(x[np.isfinite(x)])
        rows = rows_along(dataset, columns, predictor, grid)
        try:
            bands = _bands(at_rows(posterior, rows), name, grid)
        except BayesError:  # as where a value between two rows is out of an argument's domain
            continue
        if not bands or not np.ptp(bands[0].quantiles[2]):
            continue
        trials = {one.law.args[0].attr for one in observations if one.law.name == "Binomial"}  # type: ignore[attr-defined]
        others = [one for one in program.columns_of(name) if one in rows and one not in (predictor, *trials)]
        held = [
            f"{one} = {rows[one].labels().levels[rows[one].labels().codes[0]]}"
            for one in others
            if posterior.graph.roles.get(one) != "outcome" and len(rows[one].shape) == 1
        ]
        data = [seen for one in observations if (seen := _seen(one, x))]
        found[predictor] = Curve(predictor, bands, data, f"at {listed(held, 3)}" if held else "")
    return found


def _bands(later: Fitted, name: str, grid: np.ndarray) -> list[Band]:
    fitted = FittedValues(later)
    for one in later.graph.quantities.values():
        if (one.shown or one.name) == name and one.node.shape == grid.shape and one.role != "parameter":
            if one.law:
                return fitted.bands(one.law, len(grid), grid, np.arange(len(grid)))
            return [Band(grid, fitted.quantiles(fitted.values[one.name].T))]
    return []


def _seen(observation: Observation, x: np.ndarray) -> Seen | None:
    own = x if observation.rows is None else x[observation.rows]
    return Seen(own, observed_scale(observation)) if own.shape == observation.value.shape else None
