"""Refuses a batch that would be read as something other than it means, given what came before it."""

from collections.abc import Iterable, Mapping

from bayesc.data import Column, Dataset
from bayesc.data.dataset import Unread
from bayesc.data.wants import listed, loosely
from bayesc.errors import DataError
from bayesc.model import Program
from bayesc.model.levels import refuse_respelt
from bayesc.model.misspellings import refuse_misspelt
from bayesc.updating.history import History, may_vary, readers, unused_headers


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
    for name in (want.name for want in program.wants if want.labels and want.name in batch):
        known = earlier.dataset.get(name)
        if known and known.kind == "label" and not known.given.ordered:
            refuse_respelt(known.labels().levels, batch[name], "the earlier data")


def _refuse_renamed(program: Program, earlier: History, given: set[str], source: str, headers: Iterable[str]) -> None:
    """A number such as `n` may be left out of a batch, unless a column that is new and unused could be meant for it."""
    new = [header for header in unused_headers(program, headers) if loosely(header) not in earlier.unused]
    observed = [reader for reader in readers(program) if reader.outcome and not given.isdisjoint(reader.anchors)]
    for name in (name for reader in observed for name in reader.names) if new else ():
        old = earlier.dataset.get(name)
        if old and not (old.shape or name in given or name in earlier.rows) and may_vary(program, name):
            value = _shown(old)
            raise DataError(
                f"{source} has no column {name}, and has a new column that nothing uses: {listed(new)}",
                fix=f"if that holds {name}, rename it; if {name} is still {value}, add --set {name}={value}",
            )


def _shown(constant: Column) -> str:
    codes, levels = constant.labels()
    return levels[int(codes)] if codes >= 0 else ""
