"""What is settled once about a column, and then holds for every later part of it."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

Kind = Literal["number", "flag", "label", "date"]
DateOrder = Literal["dmy", "mdy"]


class Reading(NamedTuple):
    """A field that is None is not settled, so the column's own values decide it."""

    kind: Kind | None = None
    levels: tuple[str, ...] | None = None  # in order; unless `ordered`, only those seen so far, and more may come
    ordered: bool = False  # the levels and their order were given, so any other value is an error
    base: int | None = None  # the code that stands for the first category of an outcome
    dates: DateOrder | None = None  # which comes first in text such as 03/04/2026
    mark: str | None = None  # the decimal mark
    na_is_level: bool | None = None  # whether NA and its kin are labels, and not gaps
    per_level: bool | None = None  # a plain vector with a value for each level of a column, and not for each row
    cells: tuple[str, ...] | None = None  # of a matrix that was a data frame: the names of its columns
    verbatim: bool | None = None  # only from a saved state of format 1: `1.0` is not `1`, and text has its sorted order
    any_angle: bool | None = None  # likewise: an angle that is computed from it may pass a full turn
    step: str | None = None  # of a time column: `1`, `day`, `week`, `month`, `quarter` or `year`

    @staticmethod
    def declared(levels: Any) -> "Reading":
        """The reading of a column that has just these levels, in this order."""
        from bayesc.data.labels import label_of

        return Reading(levels=tuple(map(label_of, levels)), ordered=True)

    def over(self, other: "Reading") -> "Reading":
        """This reading, with `other` for whatever it leaves open. Levels in a given order outrank those only seen."""
        if self is UNSETTLED and other is UNSETTLED:
            return self
        merged = Reading(*(theirs if mine is None else mine for mine, theirs in zip(self, other, strict=True)))  # type: ignore[arg-type]
        return merged._replace(levels=other.levels, ordered=True) if other.ordered and not self.ordered else merged

    def to_json(self) -> dict[str, Any]:
        fields = {name: list(value) if isinstance(value, tuple) else value for name, value in self._asdict().items()}
        return {name: value for name, value in fields.items() if value is not self._field_defaults[name]}

    @staticmethod
    def from_json(fields: Mapping[str, Any]) -> "Reading":
        reading = Reading(**fields)
        lists = {name: tuple(fields[name]) for name in ("levels", "cells") if fields.get(name) is not None}
        return reading._replace(**lists)  # type: ignore[arg-type]


UNSETTLED = Reading()
Readings = Mapping[str, Reading]  # by the spec's name for each column
