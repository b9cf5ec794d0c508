"""What every result of the workbench can do: print itself, in a terminal or a notebook, and become JSON."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from bayesc.report.strict import FORMAT, strict
from bayesc.report.summary import shown, with_gap
from bayesc.report.tables import PrintedTable, printable

MOST_ROWS = 80
T = TypeVar("T")


def abridged(header: Sequence[str], items: Sequence[T], row_of: Callable[[T], list[str]], align: str) -> PrintedTable:
    """A row for each item, or of very many for the first and the last few."""
    return PrintedTable(header, with_gap(list(map(row_of, shown(items, MOST_ROWS))), len(items)), align)


class Findings(ABC):
    warnings: Sequence[str] = ()
    _problems: Sequence[str] = ()

    @property
    def problems(self) -> Sequence[str]:
        """The accuracy checks that have failed in what has been computed so far."""
        return self._problems

    @abstractmethod
    def _fields(self) -> dict[str, Any]: ...

    @abstractmethod
    def _sections(self) -> list[str | PrintedTable]:
        """Lines and tables. A table with no rows is left out."""

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        fields = self._fields()
        return strict({"format": FORMAT, **fields, "warnings": list(self.warnings), "problems": list(self.problems)})

    def summary(self) -> str:
        return "\n\n".join(part.text() if isinstance(part, PrintedTable) else printable(part) for part in self._shown())

    __repr__ = summary

    def _repr_html_(self) -> str:
        from bayesc.report import page

        return page.parts(self._shown())

    def _shown(self) -> list[str | PrintedTable]:
        sections = [part for part in self._sections() if not isinstance(part, PrintedTable) or part.rows]
        return [*sections, *(f"warning: {text}" for text in self.warnings)]
