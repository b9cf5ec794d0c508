"""A separate fit for each level of a column. Every column is read as it would be in one fit of all the rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from bayesc.api.fitting import Timings
from bayesc.api.posterior import Groups
from bayesc.data import Dataset, ReadOptions, Want, bind
from bayesc.data.meeting import unaliased
from bayesc.data.settings import Settings
from bayesc.data.wants import listed
from bayesc.engines.result import Options
from bayesc.errors import BayesError, DataError, nearest

if TYPE_CHECKING:
    from bayesc.api.model import Model


def fit_by(
    model: Model,
    by: str,
    sources: Sequence[Any],
    settings: Settings,
    read: ReadOptions,
    new_sources: Sequence[Any] | None,
    options: Options,
) -> Groups:
    program = model.program
    own = next((want for want in program.wants if want.name == by), None)
    wants = [*(want for want in program.wants if want is not own), (own or Want(by))._replace(kind="data", labels=True)]
    dataset = bind(wants, sources, settings, read)
    if by not in dataset:
        raise DataError(f"the data have no column {by} to split the fit by", fix="check its name")

    def for_the_spec(rows: Dataset) -> Dataset:
        return rows if own else Dataset({name: column for name, column in rows.items() if unaliased(name) != by})

    parts = {level: rows for level, rows in dataset.split(by) if rows[by].values.size}
    new_parts = {}
    if new_sources is not None:
        readings = {name: column.reading for name, column in dataset.items()}
        every_new_row = bind(wants, new_sources, (), read._replace(sheet=None), readings, dataset.lookups)
        new_parts = _new_rows_of(list(parts), by, every_new_row)
    posteriors = {}
    for level, rows in parts.items():
        new_rows = for_the_spec(new_parts[level]) if level in new_parts else None
        try:
            posteriors[level] = model.fit_dataset(for_the_spec(rows), options, Timings(), predict=new_rows)
        except BayesError as error:
            raise type(error)(f"where {by} is {level}: {error.cause}", error.span, error.fix) from None
    return Groups(by, posteriors)


def _new_rows_of(levels: list[str], by: str, new_rows: Dataset) -> dict[str, Dataset]:
    """Each row goes to the fit of its own level. Rows that have no such column go to every fit."""
    if by not in new_rows:
        return dict.fromkeys(levels, new_rows)
    if not new_rows[by].shape:
        parts = dict.fromkeys(new_rows[by].labels().levels, new_rows)
    else:
        parts = {level: rows for level, rows in new_rows.split(by) if rows[by].values.size}
    known = set(levels)
    if stranger := next((level for level in parts if level not in known), None):
        close = nearest(stranger, levels)
        raise DataError(
            f"{parts[stranger][by].place(0)}: no fit was made where {by} is {stranger}, only for {listed(levels)}",
            fix=f"did you mean {close}?" if close else f"remove the row, or index the parameters by {by} in one fit",
        )
    return parts
