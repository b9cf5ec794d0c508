"""Refuses a batch that would be read as something other than it means, given what came before it."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bayesc.data import Column, Dataset
from bayesc.data.dataset import Unread
from bayesc.data.meeting import unaliased
from bayesc.data.settings import Settings, bind_settings
from bayesc.data.wants import Want, listed, loosely
from bayesc.errors import DataError, in_shell
from bayesc.model import Program
from bayesc.model.levels import refuse_respelt
from bayesc.model.misspellings import refuse_misspelt
from bayesc.model.spec.joined import meetings
from bayesc.updating.history import History, may_vary, outcomes_in, readers, unused_headers


def settings_as_table(program: Program, earlier: History, settings: Settings) -> tuple[list[Any], Settings]:
    """Only a table is joined, so outcomes that are set with their key become one. The other settings stay."""
    if not (earlier.lookups and settings):
        return [], settings
    keys = {own for lookup in earlier.lookups for own, _ in lookup.key}
    keys |= {loosely(name) for one in meetings(program) if one.kind == "lookup" for name in one.anchors}
    texts = [settings] if isinstance(settings, str) else settings if isinstance(settings, Iterable) else ()
    names = [str(text).partition("=")[0].strip(" `") for text in texts]
    wanted = {want.name for want in program.wants}
    others = [Want(name, labels=True) for name in names if name not in wanted and loosely(name) in keys]
    columns = bind_settings([*program.wants, *others], settings)
    if keys.isdisjoint(map(loosely, columns)) or not (outcomes := outcomes_in(program, columns)):
        return [], settings
    by_row = {*map(unaliased, earlier.rows), *(name for reader in outcomes for name in reader.anchors)}
    values = {name: _as_given(column) for name, column in columns.items()}
    table = {name: x for name, x in values.items() if name in by_row or loosely(name) in keys}
    return [table], {name: x for name, x in values.items() if name not in table}


def _as_given(column: Column) -> Any:
    return np.asarray(column.values if column.texts is None else np.array(column.texts)[column.values]).tolist()


def checked_batch(program: Program, earlier: History, dataset: Dataset, unread: Unread | None) -> Unread | None:
    """What is still unread is checked as it comes."""
    tables = {column.origin.name: column.origin.headers for column in dataset.values()}
    tables |= {unread.table.name: unread.table.headers} if unread else {}
    given = {*dataset, *(want.name for want in (unread.chosen if unread else ()))}
    refuse_misspelt(program, given, tables)
    for source, headers in tables.items():
        _refuse_renamed(program, earlier, given, source, headers)
    check_spelling(program, earlier, dataset)
    if unread is None:
        return None
    names = [want.name for want in unread.chosen]

    def checked(columns: list[Column]) -> list[Column]:
        check_spelling(program, earlier, dict(zip(names, columns, strict=True)))
        return columns

    return unread._replace(first=list(map(checked, unread.first)), rest=map(checked, unread.rest))


def check_spelling(program: Program, earlier: History, batch: Mapping[str, Column]) -> None:
    for name in (name for name in batch if unaliased(name) in program.as_labels):
        known = [one for own, one in earlier.dataset.items() if unaliased(own) == unaliased(name)]
        if known and all(one.kind in ("label", "flag") and not one.given.ordered for one in known):
            refuse_respelt([level for one in known for level in one.labels().levels], batch[name], "the earlier data")


def _refuse_renamed(program: Program, earlier: History, given: set[str], source: str, headers: Iterable[str]) -> None:
    """A number such as `n` may be left out of a batch, unless a column that is new and unused could be meant for it."""
    new = [header for header in unused_headers(program, headers) if loosely(header) not in earlier.unused]
    observed = [reader for reader in readers(program) if reader.outcome and not given.isdisjoint(reader.anchors)]
    for name in (name for reader in observed for name in reader.names) if new else ():
        old = earlier.dataset.get(name)
        if old and not (old.shape or name in given or name in earlier.rows) and may_vary(program, name):
            codes, levels = old.labels()
            value = levels[int(codes)] if codes >= 0 else ""
            setting = in_shell(f"{name}={value}")
            raise DataError(
                f"{source} has no column {name}, and has a new column that nothing uses: {listed(new)}",
                fix=f"if that holds {name}, rename it; if {name} is still {value}, add --set {setting}",
            )
