"""The posterior after each batch of data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayesc.data import Dataset
from bayesc.data.reading import UNSETTLED
from bayesc.errors import BayesError, MethodError
from bayesc.expr import Array
from bayesc.fit.fitted import Fitted
from bayesc.fit.stages import Timings
from bayesc.report import plots
from bayesc.workbench.pictures.choosing import across, elements, of_parameters

_MOST_BATCHES = 8


def batches(posterior: Fitted, names: list[str], batches: Any = _MOST_BATCHES) -> Figure:
    """`batches` is a number of equal parts of the rows; or the earlier posteriors, in a list or by label."""
    axis = "batch"
    if isinstance(batches, int):
        steps, axis = _refits(posterior, batches), "rows"
    elif isinstance(batches, Mapping):
        steps = {str(label): step for label, step in batches.items()}
    else:
        earlier = batches if isinstance(batches, Sequence) else [batches]
        steps = {str(number): step for number, step in enumerate(earlier, 1)}
    if not all(isinstance(step, Fitted) for step in steps.values()):
        raise MethodError("each batch must be a posterior", fix="keep what each `update` returns")
    if posterior not in steps.values():
        steps[str(len(steps) + 1) if isinstance(batches, Sequence) else "last"] = posterior
    chosen = elements(posterior, names or [each.key for each in of_parameters(posterior)], 4)
    return plots.batches({each.key: across(steps, each, posterior) for each in chosen}, posterior.options.level, axis)


def _refits(posterior: Fitted, count: int) -> dict[str, Fitted]:
    """The posterior of ever more of the first rows of the outcomes' table."""
    dataset, observations = posterior.dataset, posterior.graph.observations
    columns = [dataset[name] for one in observations for name in one.columns if name in dataset and dataset[name].shape]
    if not columns or count < 1 or any(one.densities is not None for one in observations):
        raise MethodError(
            "there are no rows at hand to split into batches",
            fix="give the data as a table, or in Python pass the earlier posteriors as `batches`",
        )
    table = columns[0]
    beside = [
        name for name, other in dataset.items() if other.origin is table.origin and other.shape[:1] == table.shape[:1]
    ]
    order, steps = _in_order(posterior, beside, table.shape[0]), {}
    for end in np.unique(np.ceil(np.linspace(0, table.shape[0], min(count, table.shape[0]) + 1)))[1:-1].astype(int):
        first = Dataset(dataset | {name: dataset[name].select(order[:end]) for name in beside})
        try:
            steps[str(end)] = posterior.model.fit_dataset(first, posterior.options, Timings())
        except BayesError:  # too few rows may leave it improper, or lack a level that the spec names
            continue
    return steps | {str(table.shape[0]): posterior}


def _in_order(posterior: Fitted, table: list[str], length: int) -> Array:
    """Rows in time arrive by their steps, and any others as they stand."""
    program = posterior.model.program
    for time in (one["column"] for one in posterior.graph.steps):
        for name in (name for name in program.behind([time]) if name in table):
            column = posterior.dataset[name].under(posterior.graph.readings.get(name, UNSETTLED))
            return np.argsort(column.labels().codes, kind="stable")
    return np.arange(length)
