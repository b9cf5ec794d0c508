"""When each value of a series' data was seen, for the commands that take the rows in the order of time."""

from bayesc.expr import Array
from bayesc.model.graph import Chronology
from bayesc.model.series.evaluator import SeriesEvaluator
from bayesc.model.series.steps import Steps, steps_of
from bayesc.model.values import Cells, Item


def chronology(scope: SeriesEvaluator) -> Chronology | None:
    """None unless the spec has just one time column."""
    timeline = scope.timeline
    known = list(timeline.laid_out.values())
    if len({steps.time for steps in known}) != 1:
        return None
    found = {name: _times(scope, data, known) for name, data in timeline.outcomes.items() if data is not None}
    reaches: dict[str, int] = {}
    for reader, lags in timeline.timing.lags.items():
        for lag in lags if reader in timeline.columns else ():
            if lag.time == known[0].time:
                name = lag.base.name or lag.base.text
                reaches[name] = max(reaches.get(name, 0), int(scope.lags(lag).max()))
    times = {name: own for name, own in found.items() if own is not None}
    return Chronology(known[0].time, times, reaches, known[0].calendar.labels)


def _times(scope: SeriesEvaluator, data: Item, known: list[Steps]) -> Array | None:
    if own := steps_of(data):
        return own.times
    for steps in known:
        if scope.timeline.is_by_row(data, steps):
            return steps.table.times
    dataset = scope.inputs.dataset
    for (name,) in scope.inputs.program.indexes.get((known[0].time,), ()):  # another table's column of steps
        column = dataset.get(name)
        if column and isinstance(data, Cells) and data.column and column.origin is data.column.origin:
            return known[0].calendar.times(column) if column.shape == data.column.shape[:1] else None
    return None
