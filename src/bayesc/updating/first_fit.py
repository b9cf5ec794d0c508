"""The fit of a model to its data: on the rows if they are few, and else on their statistics."""

from contextlib import ExitStack
from typing import Any

from bayesc.data.binding import opened
from bayesc.data.column import MOST_COPIED
from bayesc.data.settings import Settings
from bayesc.fit.compiled import Compiled, sources_of, split_options
from bayesc.fit.stages import Timings
from bayesc.model.spec.joined import rows_apart
from bayesc.updating.updatable import U


def fit_data(
    model: Compiled[U],
    data: Any,
    settings: Settings,
    options: dict[str, Any],
    predict: Any = None,
    keep_rows: bool = False,
) -> U:
    (read, checked), timings = split_options(options), Timings()
    if keep_rows or model.program.timing:  # no statistics stand for rows in time
        dataset = model.bind(data, settings, read)
        dataset |= {name: column.copied() for name, column in dataset.items()}
        return model.fit_dataset(dataset, checked, timings, predict=model.bind_new_rows(predict, read, dataset))
    with ExitStack() as files:
        with timings.of("data"):
            dataset, unread = files.enter_context(opened(model.program.wants, sources_of(data), settings, read))
            new_rows = model.bind_new_rows(predict, read, dataset)
        if rows_apart(model.program, dataset):  # for which no statistics can stand
            dataset |= {name: column.copied() for name, column in dataset.items()}
        elif unread or any(column.values.size > MOST_COPIED for column in dataset.values()):
            from bayesc.updating.learning import fit_large

            return fit_large(model, dataset, unread, checked, timings, new_rows)
    return model.fit_dataset(dataset, checked, timings, predict=new_rows)
