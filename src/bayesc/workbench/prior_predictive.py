"""The model before any data are seen."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayesc.data import Column, Dataset, Origin
from bayesc.data.settings import Settings
from bayesc.errors import DataError, check_type
from bayesc.expr import Array
from bayesc.families import Law, Mixture, Plain, Point, Truncated
from bayesc.families.laws.law import Drawing
from bayesc.fit.compiled import Compiled, split_options
from bayesc.fit.fitted import F, Fitted
from bayesc.fit.stages import Timings, fit_graph
from bayesc.model import Program, elaborate
from bayesc.syntax import quoted
from bayesc.workbench.observed import check_model

_POINTS = 200
_MOST_PANELS = 6


class Curves(NamedTuple):
    """An outcome's expected value along one predictor, with a row of `y` for each draw from the prior."""

    x: Array
    y: Array
    observed_x: Array | None
    observed_y: Array | None


def prior(model: Compiled[F], data: Any = None, *, set: Settings = (), **options: Any) -> F:
    """The prior, with each outcome as a prediction and each query answered. Data give only predictors and sizes."""
    check_model(model, "prior")
    read, checked = split_options(options)
    dataset = model.bind(data, set, read)
    refuse_set_parameters(model.program, dataset)
    before = model.fit_dataset(dataset, checked, Timings(), mode="prior")
    before.stands_for = "prior"
    return before


def refuse_set_parameters(program: Program, dataset: Dataset) -> None:
    """The prior observes nothing, so the value would be dropped. An outcome's values still give its size."""
    for want in program.wants:
        name, column = want.name, dataset.get(want.name)
        if column is None or want.kind == "data" or program.variables[name].observe:
            continue
        if want.kind == "parent" or not (column.shape or program.has_random_parent(name)):
            raise DataError(
                f"{column.origin.name} gives {name}, but that is a parameter, which the prior leaves unknown",
                want.span,
                f"to generate data at that value, use bayesc design --truth {name}=VALUE; to hold it there, write "
                f"{quoted(name)} = VALUE in the spec, in place of its ~ statement",
            )


def prior_curves(before: Fitted, count: int = 40) -> dict[str, Curves]:
    """What a regression's prior believes: along each predictor, with the other columns held at a typical row."""
    check_type(before, Fitted, "prior_curves takes a prior", "give what `priors.prior` returns")
    dataset, program = before.dataset, before.model.program
    rng = np.random.default_rng(before.options.seed)
    found: dict[str, Curves] = {}
    for outcome, name in ((leaf, column) for leaf in program.leaves for column in predictors_of(before, leaf)):
        x = dataset[name].numbers()
        if len(found) == _MOST_PANELS:
            break
        grid = grid_along(x)
        rows = rows_along(dataset, program.columns_of(outcome), name, grid)
        graph = elaborate(program, dataset, mode="prior", predict=rows)
        needed = {key: one for key, one in graph.quantities.items() if key not in program.leaves}  # not every old row
        extended = fit_graph(replace(graph, quantities=needed), before.options)
        values = extended.joint.draw(count, rng)
        new = [q for q in extended.graph.quantities.values() if q.name not in before.graph.quantities]
        for law in [q.law for q in new if q.law and q.shown == outcome and q.node.shape == grid.shape]:
            with np.errstate(all="ignore"):
                y = np.broadcast_to(centre(law, Drawing(values, (count, len(grid)), rng)), (count, len(grid)))
            if (y == y[:, :1]).all():  # the column sets only the spread, or the number of trials
                continue
            shown = outcome in dataset and dataset[outcome].shape == x.shape and law.name != "Binomial"
            seen = (x, dataset[outcome].numbers()) if shown and dataset[outcome].numeric else (None, None)
            found[f"{outcome} against {name}"] = Curves(grid, y, *seen)
    return found


def predictors_of(posterior: Fitted, name: str, fewest: int = 2) -> list[str]:
    """The columns of numbers that a variable reads, with at least so many distinct values."""
    dataset, roles = posterior.dataset, posterior.graph.roles
    return [
        column
        for column in posterior.model.program.columns_of(name)
        if roles.get(column) == "predictor" and len(dataset[column].shape) == 1 and dataset[column].numeric
        if len(np.unique(dataset[column].numbers())) >= fewest
    ]


def grid_along(x: Array) -> Array:
    distinct = np.unique(x)
    discrete = len(distinct) == 2 or (distinct == np.floor(distinct)).all()
    some = distinct[np.unique(np.linspace(0, len(distinct) - 1, _POINTS).astype(int))]
    return some if discrete else np.linspace(distinct[0], distinct[-1], _POINTS)  # it may be a size, or an index


def rows_along(dataset: Dataset, names: tuple[str, ...], varied: str, grid: Array) -> Dataset:
    rows, origin, length = Dataset(), Origin("the curve"), dataset[varied].shape[0]
    for name in names:
        if name == varied:
            rows[name] = Column.of(name, grid, origin)
        elif name in dataset and dataset[name].shape[:1] == (length,):
            column = dataset[name]
            keys = column.numbers() if column.numeric and len(column.shape) == 1 else np.zeros(length)
            rows[name] = column.select(np.full(len(grid), np.argsort(keys)[length // 2])).within(origin)
    return rows


def centre(law: Law, drawing: Drawing) -> Array:
    """The mean, or the median if there is none; of a Binomial, the chance of a success."""
    of = drawing.array
    if isinstance(law, Mixture):
        return np.asarray(sum(of(w) * centre(part, drawing) for w, part in zip(law.weights, law.parts, strict=True)))
    if isinstance(law, Point):
        return of(law.value)
    if isinstance(law, Truncated):
        return centre(law.base, drawing)
    assert isinstance(law, Plain)
    family, args = law.family, law.arguments_at(drawing)
    if family.name == "Binomial":
        return args[1]
    mean = family.mean(*args) if family.mean else np.array(np.nan)
    return mean if np.isfinite(mean).any() else family.tails_or_quadrature.quantile(0.5, *args)
