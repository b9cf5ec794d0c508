"""What every source of data offers, and the simplest one: a mapping of names to values."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

from bayesc.data.column import Column, Origin
from bayesc.data.wants import Want
from bayesc.errors import DataError

Chosen = Mapping[Want, int]
Item = TypeVar("Item")


class SourceTable:
    """A source whose headers are known and whose values are still to be read, once."""

    name: str
    headers: Sequence[str]
    done: float | None = 1.0  # the share that has been read once a batch is given; None if that is unknown
    sheet: str | None = None  # of a workbook
    cluster: Any = None  # a Dask DataFrame, which need not be brought here
    tallying = False  # while it is set, a batch may hold just its distinct rows, with counts in their origin

    def batches(self, chosen: Chosen) -> Iterator[list[Column]]:
        """The columns at the chosen positions, some rows at a time. No batch is empty, and there is at least one."""
        empty = True
        for columns in self._batches(chosen):
            batch = [column.under(want.reading) for want, column in zip(chosen, columns, strict=True)]
            if any(column.values.size for column in batch):
                empty, batch[0].origin.headers, batch[0].origin.sheet = False, self.headers, self.sheet
                yield batch
        if empty:
            raise DataError(f"{self.name} has no rows", fix="give at least one row of data")

    def _batches(self, chosen: Chosen) -> Iterator[list[Column]]:
        raise NotImplementedError


class MappingTable(SourceTable):
    def __init__(self, name: str, pairs: Sequence[tuple[Any, Any]], *, tabular: bool = False) -> None:
        self.name, self.headers = name, [str(key) for key, _ in pairs]
        self._pairs, self._tabular = pairs, tabular

    def values_at(self, position: int) -> Any:
        return self._pairs[position][1]

    def _batches(self, chosen: Chosen) -> Iterator[list[Column]]:
        origin = Origin(self.name, tabular=self._tabular)
        yield [Column.of(self.headers[at], self._pairs[at][1], origin) for at in chosen.values()]


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, each made in another thread while the last is in use."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as maker:
        coming = maker.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = maker.submit(next, items, None)
            yield item
