"""The survival curve of a censored outcome, beside Kaplan and Meier's estimate from the same rows."""

from __future__ import annotations

import numpy as np

from bayesc.expr import Array, evaluate, ops
from bayesc.families import Censored, Truncated
from bayesc.fit.fitted import Fitted
from bayesc.model import Observation
from bayesc.report.plots.bands import Band, Curve, Seen
from bayesc.workbench.pictures.along import MOST_LINES
from bayesc.workbench.pictures.fitted_values import FittedValues, with_rows

_TIMES = 60


def lifetimes(posterior: Fitted) -> list[Observation]:
    """Positive values that are censored on the right alone. With late entry or weights, the estimate would differ."""
    return [
        one
        for one in with_rows(posterior)
        if isinstance(law := one.law, Censored) and not isinstance(law.base, Truncated) and one.weight is None
        if law.base.domain.lower >= 0 and not law.base.domain.discrete and one.value.value.max() > 0
        if not any(flags.value.any() for case, flags in law.cases(one.value).items() if case in ("left", "between"))
    ]


def survival_curves(posterior: Fitted, fitted: FittedValues) -> dict[str, Curve]:
    """A group's curve is the mean of those of its rows, which is what the estimate is of."""
    observations, found = lifetimes(posterior), {}
    for name in dict.fromkeys(one.name for one in observations):
        own = [one for one in observations if one.name == name][:MOST_LINES]
        times = np.linspace(0, max(one.value.value.max() for one in own), _TIMES + 1)
        bands, data = [], []
        for one in own:
            assert isinstance(one.law, Censored)
            groups = (
                _groups(posterior, one) if len(own) == 1 else {_condition(posterior, one): np.arange(one.value.size)}
            )
            values, count = fitted.draws_for(one.law.base, one.value.size * 8)
            curves = np.ones((len(groups), count, len(times)))
            for step, time in enumerate(times[1:].tolist(), 1):
                alive = np.exp(evaluate(one.law.base.log_mass(time, np.inf), values))
                curves[..., step] = [
                    np.broadcast_to(alive, (one.value.size, count))[rows].mean(0) for rows in groups.values()
                ]
            censored = np.broadcast_to(one.law.cases(one.value).get("right", ops.ZERO).value > 0, one.value.shape)
            for (group, rows), draws in zip(groups.items(), curves, strict=True):
                bands.append(Band(times, fitted.quantiles(draws), group=group))
                data.append(Seen(*_kaplan_meier(one.value.value[rows], censored[rows]), group, "Kaplan-Meier"))
        condition = _condition(posterior, own[0]) if len(own) == 1 else ""
        found[name] = Curve(name, bands, data, f"where {condition}" if condition else "")
    return found


def _condition(posterior: Fitted, observation: Observation) -> str:
    statements = (statement for statement, _ in posterior.model.program.variables[observation.name].laws)
    own = (one.condition for one in statements if one.span.start <= observation.span.start < one.span.end)
    return next((condition.text for condition in own if condition), "")


def _groups(posterior: Fitted, observation: Observation) -> dict[str, Array]:
    """The rows of each level of the first column that has a few, and that the distribution reads."""
    program, dataset = posterior.model.program, posterior.dataset
    for name in program.behind_definitions(program.variables[observation.name].needs):
        if name not in dataset or posterior.graph.roles.get(name) not in ("group", "predictor"):
            continue
        if len(dataset[name].shape) == 1:
            codes, labels = dataset[name].labels()
            codes = codes if observation.rows is None else codes[observation.rows]
            present = np.unique(codes)
            if codes.shape == observation.value.shape and present[0] >= 0 and 1 < len(present) <= MOST_LINES:
                return {f"{name} = {labels[code]}": np.flatnonzero(codes == code) for code in present}
    return {"": np.arange(observation.value.size)}


def _kaplan_meier(times: Array, censored: Array) -> tuple[Array, Array]:
    from scipy import stats

    estimate = stats.ecdf(stats.CensoredData.right_censored(times, censored)).sf
    return np.append(0, estimate.quantiles), np.append(1, estimate.probabilities)
