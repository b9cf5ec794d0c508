"""The names of a spec, each bound to the column that gives it."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from bayesc.data.column import Column, Origin
from bayesc.data.sources import open_table
from bayesc.data.stacking import stack
from bayesc.data.table import Table
from bayesc.data.wants import Want, match
from bayesc.errors import DataError, nearest

Settings = Mapping[str, Any] | Sequence[str]

_MOST_LISTED = 30


class Dataset(dict[str, Column]):
    """The column of each name that the data gave."""

    def split(self, by: str) -> Iterator[tuple[str, "Dataset"]]:
        """For each level of the column `by`, its rows of that table, with everything else whole."""
        key = self[by]
        if len(key.shape) != 1:
            raise DataError(f"{key.place()}: a fit is split by a column of labels, one for each row")
        codes, levels = key.labels()
        if (codes < 0).any():
            raise DataError(f"{key.place(int(np.argmin(codes)))}: the group is missing", fix="fill it in")
        beside = [name for name, other in self.items() if other.origin is key.origin and other.shape[:1] == key.shape]
        for name in beside:
            _ = self[name].numeric  # a column's decimal mark is settled by all of its rows
        groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        for level, rows in zip(levels, groups, strict=True):
            yield level, Dataset(self | {name: self[name].select(rows) for name in beside})


def bind(
    wants: Sequence[Want], sources: Sequence[Any] = (), settings: Settings = (), encoding: str | None = None
) -> Dataset:
    """Read what `wants` names from `sources` (paths, `-`, mappings, tables) and `settings` (`name=value` texts, or a
    mapping of Python values)."""
    dataset = bind_settings(wants, settings)
    for source in sources:
        with open_table(source, wants, encoding) as table:
            chosen = choose(wants, table, dataset)
            dataset |= whole(chosen, table.batches(chosen))
    return dataset


def whole(chosen: Mapping[Want, int], batches: Iterable[Sequence[Column]]) -> Dataset:
    """Batches of the chosen columns as one dataset."""
    columns = stack(list(batches), [want.labels for want in chosen])
    return Dataset(zip([want.name for want in chosen], columns, strict=True))


def choose(wants: Sequence[Want], table: Table, taken: Dataset) -> dict[Want, int]:
    """The position in `table` of each name that it gives, none of which may be `taken`."""
    chosen = match(wants, table.headers, table.name)
    if not chosen:
        wanted = [want.name for want in wants if want.kind != "parent"]
        close = [(name, header) for name in wanted if (header := nearest(name, table.headers))]
        raise DataError(
            f"{table.name} gives none of the names that the spec wants: "
            f"its columns are {_listed(table.headers)}, and the spec wants {_listed(wanted)}",
            fix=f"is {close[0][1]} meant for {close[0][0]}? Rename one" if close else "rename a column or a name",
        )
    for want in chosen:
        if want.name in taken:
            raise DataError(
                f"{want.name} is given twice: by {taken[want.name].origin.name} and by {table.name}",
                fix="give it once; to add rows to a fit, join the files or use `update`",
            )
    return chosen


def bind_settings(wants: Sequence[Want], settings: Settings) -> Dataset:
    dataset = Dataset()
    if not settings:
        return dataset
    known = {want.name: want for want in wants}
    pairs = settings.items() if isinstance(settings, Mapping) else [_parse(text, known) for text in settings]
    for name, value in pairs:
        if name not in known:
            close = nearest(str(name), known)
            fix = f"did you mean {close}?" if close else f"the names that can be set are {_listed(list(known))}"
            raise DataError(f"{name} is set, but the spec does not use it as data", fix=fix)
        if name in dataset:
            raise DataError(f"{name} is set twice", fix="set it once")
        dataset[name] = Column.of(name, value, Origin("--set"))
    return dataset


def _parse(setting: str, known: Mapping[str, Want]) -> tuple[str, Any]:
    name, equals, text = (part.strip() for part in setting.partition("="))
    name = name.strip("`")
    if not (name and equals and text):
        raise DataError(f"--set {setting} gives no value to a name", fix="write it as --set name=value")
    if not text.startswith(("[", '"')):
        if "," in text and name in known and not known[name].labels:
            raise DataError(
                f"--set {setting} is ambiguous: the comma may part values, group thousands or be a decimal mark",
                fix=f"write a list as {name}=[{text}], and a number with a point and no commas",
            )
        return name, text
    try:
        return name, json.loads(text)
    except (ValueError, RecursionError):
        fix = 'write a list as [1, 2, 3] or ["a", "b"]'
        raise DataError(f"--set {name}: {text[:60]} is not a JSON list", fix=fix) from None


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(name[:60] for name in names[:_MOST_LISTED] if name) or "none"
    return shown + (f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else "")
