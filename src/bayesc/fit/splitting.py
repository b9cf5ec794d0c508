"""A separate fit for each level of a column. Every column is read as it would be in one fit of all the rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from bayesc.data import Dataset, ReadOptions, Want, bind
from bayesc.data.meeting import unaliased
from bayesc.data.reading import Readings
from bayesc.data.settings import Settings
from bayesc.data.wants import listed
from bayesc.engines.result import Options
from bayesc.errors import BayesError, DataError, meant
from bayesc.fit.compiled import Compiled
from bayesc.fit.fitted import F, Fitted
from bayesc.fit.stages import Timings
from bayesc.model import Ahead, Program, elaborate


def fit_by(
    model: Compiled[F],
    by: str,
    sources: Sequence[Any],
    settings: Settings,
    read: ReadOptions,
    new_sources: Sequence[Any] | Ahead | None,
    options: Options,
) -> dict[str, F]:
    program = model.program
    own = next((want for want in program.wants if want.name == by), None)
    splitting = (own or Want(by, reading=program.written_reading(by)))._replace(kind="data", labels=True)
    wants = [*(want for want in program.wants if want is not own), splitting]
    dataset = bind(wants, sources, settings, read)
    if by not in dataset:
        raise DataError(f"the data have no column {by} to split the fit by", fix="check its name")

    def for_the_spec(rows: Dataset) -> Dataset:
        return rows if own else Dataset({name: column for name, column in rows.items() if unaliased(name) != by})

    settled, obstacle = _settled_by_all_rows(program, for_the_spec(dataset))
    labelled = [want.name for want in program.wants if want.labels and want.name in dataset]
    dataset |= {name: dataset[name].under(dataset[name].reading) for name in labelled}
    dataset |= {name: dataset[name].under(reading) for name, reading in settled.items()}
    parts = dict(dataset.split(by))
    new_parts = {}
    if new_sources is not None and not isinstance(new_sources, Ahead):
        readings = {name: column.form for name, column in dataset.items()}
        every_new_row = bind(wants, new_sources, (), read._replace(sheet=None), readings, dataset.lookups)
        new_parts = _new_rows_of(list(parts), by, every_new_row)
    posteriors = {}
    for level, rows in parts.items():
        new_rows = for_the_spec(new_parts[level]) if level in new_parts else None
        new_rows = new_sources if isinstance(new_sources, Ahead) else new_rows
        try:
            posteriors[level] = model.fit_dataset(for_the_spec(rows), options, Timings(), predict=new_rows)
        except BayesError as error:
            raise type(error)(f"where {by} is {level}: {error.cause}", error.span, error.fix) from None
    if obstacle and _are_read_differently(posteriors.values()):
        raise obstacle
    return posteriors


def _settled_by_all_rows(program: Program, dataset: Dataset) -> tuple[Readings, BayesError | None]:
    """What the model settles about the columns; or why the rows make no one fit, which each level's still may."""
    if not any(want.labels for want in program.wants):
        return {}, None
    try:
        return {name: one for name, one in elaborate(program, dataset).readings.items() if name in dataset}, None
    except BayesError as fault:
        return {}, fault


def _are_read_differently(posteriors: Iterable[Fitted]) -> bool:
    found: dict[str, set[Any]] = {}
    for posterior in posteriors:
        for name, reading in posterior.graph.readings.items():
            found.setdefault(name, set()).add((reading.base, reading.levels if reading.ordered else None))
    return any(len(readings) > 1 for readings in found.values())


def _new_rows_of(levels: list[str], by: str, new_rows: Dataset) -> dict[str, Dataset]:
    """Each row goes to the fit of its own level. Rows that have no such column go to every fit."""
    if by not in new_rows:
        return dict.fromkeys(levels, new_rows)
    if not new_rows[by].shape:
        parts = dict.fromkeys(new_rows[by].labels().levels, new_rows)
    else:
        parts = dict(new_rows.split(by, may_stand_alone=True))
    known = set(levels)
    if stranger := next((level for level in parts if level not in known), None):
        raise DataError(
            f"{parts[stranger][by].place(0)}: no fit was made where {by} is {stranger}, only for {listed(levels)}",
            fix=meant(stranger, levels, f"remove the row, or index the parameters by {by} in one fit"),
        )
    return parts
