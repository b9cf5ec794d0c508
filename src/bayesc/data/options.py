"""What a user may say about how the sources of data are read."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from bayesc.data.reading import DateOrder
from bayesc.errors import DataError, check_type


class ReadOptions(NamedTuple):
    encoding: str | None = None  # of text files
    sheet: str | None = None  # of workbooks
    dates: DateOrder | None = None  # for text that allows both
    key: tuple[str, ...] = ()  # the columns on which two tables are joined

    @staticmethod
    def taken_from(keywords: dict[str, Any]) -> "ReadOptions":
        """Removes `encoding`, `sheet`, `dates` and `key` from the keywords of a call, and checks them."""
        encoding, sheet, dates, key = (keywords.pop(name, None) for name in ReadOptions._fields)
        if sheet is not None:
            check_type(sheet, str, "a sheet is chosen by its name", 'write it like sheet="2026"')
        if dates not in (None, "dmy", "mdy"):
            raise DataError(
                f"there is no order of dates {dates!r}", fix="give dmy for day first, or mdy for month first"
            )
        key = [key] if isinstance(key, str) else [] if key is None else key
        if not (isinstance(key, Sequence) and all(isinstance(name, str) for name in key)):
            raise DataError(f"the key is {key!r}", fix='give the name of a column, or a list of them: key="county"')
        return ReadOptions(encoding, sheet, dates, tuple(key))


DEFAULTS = ReadOptions()
