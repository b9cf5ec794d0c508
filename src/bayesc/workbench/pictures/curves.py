"""Chooses the lines that a `curve` plot shows."""

from matplotlib.figure import Figure

from bayesc.errors import MethodError
from bayesc.fit.fitted import Fitted
from bayesc.report.plots.bands import Curve, bands
from bayesc.workbench.pictures import along, regression, survival
from bayesc.workbench.pictures.fitted_values import FittedValues, with_rows
from bayesc.workbench.prior_predictive import predictors_of

_MOST_PANELS = 6


def curve(posterior: Fitted, names: list[str]) -> Figure:
    found = {title: one for name in names for title, one in _required(posterior, name).items()}
    if not (found := found or _of_model(posterior) or _regressions(posterior)):
        fix = "a curve is of a series, a process, a censored time, or rows with a numeric predictor; or name a vector"
        raise MethodError("nothing in this model lies along a number or through time", fix=fix)
    return _drawn(posterior, found)


def by_default(posterior: Fitted, names: list[str]) -> Figure | None:
    """None unless a line is plainly the picture of these names, or of the model."""
    if names:
        each = [_named(posterior, name, asked=False) for name in names]
        return _drawn(posterior, {title: one for found in each for title, one in found.items()}) if all(each) else None
    found = _of_model(posterior) or (_regressions(posterior) if _is_simple_regression(posterior) else {})
    return _drawn(posterior, found) if found and not any(one.note.startswith("at ") for one in found.values()) else None


def _drawn(posterior: Fitted, curves: dict[str, Curve]) -> Figure:
    return bands(dict(list(curves.items())[:_MOST_PANELS]), posterior.options.level)


def _is_simple_regression(posterior: Fitted) -> bool:
    """One unknown times an exposure is a rate, whose density says more. A second column may count the trials."""
    observations = with_rows(posterior)
    if len(observations) != 1 or len(observations[0].law.unknowns) < 2 or posterior.graph.having("query"):
        return False
    return 1 <= len(predictors_of(posterior, observations[0].name, fewest=3)) <= 2


def _of_model(posterior: Fitted) -> dict[str, Curve]:
    fitted = FittedValues(posterior)
    found = {f"survival curve of {name}": one for name, one in survival.survival_curves(posterior, fitted).items()}
    lines, shown, columns = {}, set(), [one["column"] for one in posterior.graph.steps]
    for quantity in along.lines_of(posterior)[:_MOST_PANELS]:
        places = along.places_of(posterior, quantity)
        assert places
        lines[quantity.name], outcomes = along.of_variable(posterior, quantity, places, fitted)
        shown.update(outcomes)
        columns += [places.column] if quantity.role == "parameter" else []
    for column in dict.fromkeys(columns):
        found |= along.of_outcomes(posterior, column, fitted, shown)
    return found | dict(sorted(lines.items(), key=lambda pair: not pair[1].data))


def _regressions(posterior: Fitted) -> dict[str, Curve]:
    outcomes = dict.fromkeys(one.name for one in with_rows(posterior))
    return {title: one for name in outcomes for title, one in _against_predictors(posterior, name).items()}


def _against_predictors(posterior: Fitted, name: str) -> dict[str, Curve]:
    shares = any(one.name == name and one.law.name == "Binomial" for one in posterior.graph.observations)
    curves = regression.fitted_curves(posterior, name)
    return {f"{'share of ' if shares else ''}{name} against {predictor}": one for predictor, one in curves.items()}


def _named(posterior: Fitted, name: str, asked: bool) -> dict[str, Curve]:
    quantity, fitted = posterior.graph.quantities.get(name), FittedValues(posterior)
    if any(one.name == name for one in posterior.graph.observations) and (
        asked or not quantity or along.places_of(posterior, quantity)
    ):
        if survivals := survival.survival_curves(posterior, fitted).get(name):
            return {f"survival curve of {name}": survivals}
        for time in posterior.graph.steps:
            if found := along.of_outcomes(posterior, time["column"], fitted).get(name):
                return {name: found}
        if curves := _against_predictors(posterior, name):
            return curves
    if quantity and quantity.role != "query" and (places := along.places_of(posterior, quantity, asked)):
        return {name: along.of_variable(posterior, quantity, places, fitted)[0]}
    if name in posterior.model.program.downstream and (not quantity or (asked and quantity.role == "derived")):
        return _against_predictors(posterior, name)
    return {}


def _required(posterior: Fitted, name: str) -> dict[str, Curve]:
    if not (found := _named(posterior, name, asked=True)):
        posterior.quantity(name)  # a misspelt name has a better message
        fix = "name a series, a process, a vector over a column of numbers, or an outcome that has a numeric predictor"
        raise MethodError(f"{name} does not lie along a number or through time", fix=fix)
    return found
