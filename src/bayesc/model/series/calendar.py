"""Numbers the values of a time column, so that each step is one more than the step before."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesc.data import Column, Reading
from bayesc.data.labels import WHOLE_LIMIT
from bayesc.errors import DataError
from bayesc.expr import Array
from bayesc.model.graph import Axis
from bayesc.model.levels import positions_of
from bayesc.numerics.grouping import tally
from bayesc.syntax import quoted

_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_DAYS = {"week": 7, "day": 1}
_LAST_DAY = 31  # as the day of the month, it stands for the last day of each


class Calendar(NamedTuple):
    name: str  # of the column
    step: str  # `1`, `level`, or a unit of dates
    phase: int = 0  # the day of the week, or the month of the quarter or year, on which the steps fall
    day: int = 1  # of the month
    monthly_labels: bool = False  # the dates are written as 2024-03
    levels: Sequence[str] = ()

    @property
    def words(self) -> str:
        return {"1": "1", "level": "one of its declared levels"}.get(self.step, f"a {self.step}")

    def times(self, column: Column) -> Array:
        """Refuses a value that is no step."""
        times, fits = self.read(column)
        if not fits.all():
            position = int(np.argmin(fits))
            codes, labels = column.labels()
            if codes.flat[position] < 0:
                raise DataError(f"{column.place(position)}: the step is missing", fix="fill it in, or remove the row")
            cause = f"{labels[codes.flat[position]]} is no step of {self.name}, whose step is {self.words}"
            raise DataError(f"{column.place(position)}: {cause}", fix=f"correct it; or {declaring(self.name)}")
        return times

    def read(self, column: Column) -> tuple[Array, Array]:
        """The times, and which of the values are steps at all."""
        if self.step == "level":
            codes, labels = column.labels()
            table = positions_of(Axis(len(self.levels), self.levels), labels, by_number=column.texts is None)
            times = np.append(table, -1)[codes]
            return times, times >= 0
        if self.step == "1":
            numbers = column.numbers()
            fits = np.abs(numbers) < WHOLE_LIMIT
            times = np.where(fits, numbers, 0).astype(np.int64)
            return times, fits & (times == numbers)
        moments = _moments(column)
        known = ~np.isnat(moments)
        return self._of_dates(np.where(known, moments, np.datetime64(0, "us")), known)

    def _of_dates(self, moments: Array, known: Array | bool = True) -> tuple[Array, Array]:
        unit, length = ("D", _DAYS[self.step]) if self.step in _DAYS else ("M", _MONTHS[self.step])
        times = (moments.astype(f"datetime64[{unit}]").astype(np.int64) - self.phase) // length
        return times, known & (self._dates(times) == moments)

    def _dates(self, times: Array) -> Array:
        if self.step in _DAYS:
            return np.asarray(times * _DAYS[self.step] + self.phase).astype("datetime64[D]")
        months = np.asarray(times * _MONTHS[self.step] + self.phase).astype("datetime64[M]")
        last_days = (months + 1).astype("datetime64[D]") - 1
        return np.asarray(np.minimum(months.astype("datetime64[D]") + (self.day - 1), last_days))

    def labels(self, times: Array) -> list[str]:
        if self.step == "level":
            return [self.levels[time] for time in times.tolist()]
        if self.step == "1":
            return list(map(str, times.tolist()))
        return list(np.datetime_as_string(self._dates(times), "M" if self.monthly_labels else "D").tolist())

    def column(self, times: Array) -> Column:
        """What a table with a row for each of these steps would hold."""
        if self.step == "1":
            return Column.of(self.name, times)
        codes, distinct = tally(times)
        column = Column.of(self.name, self.labels(distinct)).select(codes)
        return column.under(Reading.declared(self.levels)) if self.step == "level" else column


def declaring(name: str) -> str:
    return f"to take the values that occur as the steps, write levels {quoted(name)} = sort({quoted(name)})"


def _moments(column: Column) -> Array:
    if column.texts is None:
        raise column.not_dates()
    return (column if column.kind == "date" else column.under(Reading("date"))).dates()


def calendar_of(name: str, columns: Sequence[Column]) -> Calendar:
    """The first column is the one that the series are declared over, and the others also index them."""
    own = columns[0]
    if own.given.ordered:
        return Calendar(name, "level", levels=own.given.levels or ())
    if own.kind == "date":
        calendar = _of_dates(name, columns)
    elif own.numeric:
        calendar = Calendar(name, "1")
    elif own.meaning.dates is not None and getattr(own.meaning.dates, "resembles", False):
        raise own.not_dates()
    else:
        cause = f"{own.place()}: its values are neither integers nor dates, so they have no order as steps"
        raise DataError(cause, fix=f'list the steps in order: levels {quoted(name)} = ["...", "..."]')
    _check_spacing(calendar, own, tally(np.concatenate([calendar.times(one).ravel() for one in columns]))[1])
    return calendar


def _of_dates(name: str, columns: Sequence[Column]) -> Calendar:
    """With the longest step that fits all the dates, unless an earlier fit has settled it."""
    own = columns[0]
    moments = np.concatenate([_moments(column).ravel() for column in columns])
    moments = np.unique(moments[~np.isnat(moments)])
    days, months = moments.astype("datetime64[D]"), moments.astype("datetime64[M]")
    if (days != moments).any():
        raise DataError(f"{own.place()}: it has times of day, and the shortest step is a day", fix=declaring(name))
    at_ends = ((days + 1).astype("datetime64[M]") != months).all()
    day = _LAST_DAY if at_ends else int((days - months).astype(np.int64).max()) + 1
    monthly_labels = len(own.labels().levels[0]) == len("2024-03")
    steps = [*_MONTHS, *_DAYS] if len(moments) > 1 else ["month" if monthly_labels else "day"]
    for step in [own.given.step] if own.given.step else steps:
        count, length = (days[0], _DAYS[step]) if step in _DAYS else (months[0], _MONTHS[step])
        calendar = Calendar(name, step, int(count.astype(np.int64)) % length, day, monthly_labels)
        if calendar._of_dates(moments)[1].all():
            break
    return calendar


def _check_spacing(calendar: Calendar, column: Column, times: Array) -> None:
    """A step that fits only in form would give another model than the one that was meant."""
    name, gaps = calendar.name, np.diff(times)
    if not len(gaps):
        return
    count, common = int(times[-1] - times[0]) + 1, int(np.gcd.reduce(gaps))
    is_coarser = common > 1 and not column.given.step
    telling = int(np.argmin(gaps) if is_coarser else np.argmax(gaps))
    before, after = calendar.labels(times[telling : telling + 2])
    fix = f"{declaring(name)}; or list all the steps with `levels`"
    start = f"{column.place()}: the step of {name} would be {calendar.words}"
    if is_coarser:
        raise DataError(f"{start}, but every gap is a multiple of {common} steps ({before}, then {after})", fix=fix)
    if 2 * len(times) < count:
        cause = f"{start}, and most steps would have no row: {count - len(times):,} of {count:,}"
        raise DataError(f"{cause} ({before}, then {after})", fix=fix)
