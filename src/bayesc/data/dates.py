"""How the text of a column's cells reads as dates."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from bayesc.data.reading import DateOrder

_MONTHS = (
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
)
_MONTH_NUMBERS = {name[:length]: i for i, name in enumerate(_MONTHS, 1) for length in (3, None)} | {"sept": 9}

# Patterns are kept as text, so that a run with no dates compiles only the first.
_DIGITS_OR_MONTH = r"(?i)\d{1,4}[-/.]\d|.{0,18}(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).{0,8}\d\d"
_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY, _NAME, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<m>[a-z]{3,9})\.?", r"(?P<y>\d{4}|\d\d)"
_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap]m)?"
_TIME = rf"(?:(?:T|,? +){_CLOCK} ?(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?"
_FORMS = [
    f"(?ai){_WEEKDAY}{form}{_TIME}"
    for form in (
        r"(?P<a>\d\d?)(?P<s>[-/.])(?P<b>\d\d?)(?P=s)(?P<y>\d{4})",
        r"(?P<a>\d\d?(?=[-/])|\d\d(?=\.\d\d))(?P<s>[-/.])(?P<b>\d\d?)(?P=s)(?P<y>\d\d)",  # 1.2.10 is a version
        r"(?P<y>\d{4})(?P<s>[-/.])(?P<m>\d\d?|[a-z]{3})(?P=s)(?P<d>\d\d?)",
        rf"{_DAY}[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
        rf"{_NAME}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}",
    )
] + [r"(?a)(?P<y>\d{4})-(?P<m>\d\d)", rf"(?ai){_NAME},?[-/ ](?P<y>\d{{4}})"]

WRITE_ISO = "write the dates as ISO does, like 2026-03-25"


class Date(NamedTuple):
    moment: datetime  # a month stands at its first day
    label: str  # as ISO writes it


class Dates(NamedTuple):
    dates: Sequence[Date | None]  # one for each text; None for an empty one
    order: DateOrder | None  # None if no text depends on it


class NoDates(NamedTuple):
    """Why the texts are not dates: the one at `position` is none, or could be two."""

    position: int
    cause: str
    fix: str
    resembles: bool = True  # some of the texts are dates


def may_be_date(text: str) -> bool:
    """A quick test that most other labels fail."""
    return len(text) > 5 and re.match(_DIGITS_OR_MONTH, text) is not None


def read_dates(texts: Sequence[str], order: DateOrder | None = None) -> Dates | NoDates:
    """The one reading that fits every text. With an `order`, no other is tried."""
    is_iso = re.compile(_ISO).fullmatch
    dates: list[Date | None] = [None] * len(texts)
    numbered: dict[int, dict[str, str]] = {}  # the fields of those that do not say which is the day
    for position, text in enumerate(texts):
        if not text:
            continue
        fields = None if (iso := is_iso(text)) else _fields(text)
        if fields and "a" in fields:
            numbered[position] = fields
            continue
        dates[position] = date = _date(fields, None) if fields else _iso_date(text) if iso else None
        if date is None:
            return NoDates(position, "is not a date", WRITE_ISO, bool(fields or numbered or any(dates)))
    zoned = [date.moment.tzinfo is not None for date in dates if date]
    if any(zoned) and not all(zoned):
        position = next(i for i, date in enumerate(dates) if date and not date.moment.tzinfo)
        return NoDates(position, "has no time zone, and other values have one", "give one to all of them, or to none")
    return _in_one_order(texts, dates, numbered, order) if numbered else Dates(dates, None)


def date_of(text: str, order: DateOrder | None = None) -> Date | None:
    """None unless the text is a date with one reading."""
    found = read_dates([text], order) if may_be_date(text) else None
    return found.dates[0] if isinstance(found, Dates) else None


def seconds_of_day(text: str) -> float | None:
    """Of a time with no date, such as 9:30 or 2:15 PM."""
    found = re.fullmatch(f"(?ai){_CLOCK}", text)
    date = found and _date(found.groupdict() | {"y": "1970", "m": "1", "d": "1"}, None)
    return (date.moment - datetime(1970, 1, 1)).total_seconds() if date else None


def _in_one_order(
    texts: Sequence[str], dates: list[Date | None], numbered: dict[int, dict[str, str]], order: DateOrder | None
) -> Dates | NoDates:
    orders: list[str] = [order] if order else ["dmy", "mdy"]
    if not order and all(len(fields["y"]) == len(fields["a"]) == 2 for fields in numbered.values()):
        orders.append("ymd")
    tried = {one: {position: _date(fields, one) for position, fields in numbered.items()} for one in orders}
    fitting = [one for one in orders if all(tried[one].values())]
    if not fitting:
        return _misfit(texts, tried)
    first = tried[fitting[0]]
    for position, date in first.items():
        labels = dict.fromkeys(found.label for one in fitting if (found := tried[one][position]))
        if len(labels) > 1:
            fix = f"give --dates dmy if the day is first, or --dates mdy if the month is; or {WRITE_ISO}"
            return NoDates(position, f"is ambiguous: it may be {' or '.join(labels)}", fix)
        dates[position] = date
    return Dates(dates, {"dmy": "dmy", "mdy": "mdy"}.get(fitting[0]) if len(fitting) == 1 else None)  # type: ignore[arg-type]


def _misfit(texts: Sequence[str], tried: dict[str, dict[int, Date | None]]) -> NoDates:
    failures = {order: [position for position, date in dates.items() if not date] for order, dates in tried.items()}
    if hopeless := set.intersection(*map(set, failures.values())):
        first = "" if len(tried) > 1 else f" with the {'day' if 'dmy' in tried else 'month'} first"
        return NoDates(min(hopeless), f"is not a date{first}, or its century is in doubt", WRITE_ISO)
    cause = f"has the month first, but {texts[failures['mdy'][0]]!r} has the day first"
    return NoDates(failures["dmy"][0], cause, WRITE_ISO)


def _fields(text: str) -> dict[str, str] | None:
    return next((found.groupdict() for form in _FORMS if (found := re.fullmatch(form, text))), None)


def _date(fields: dict[str, str], order: str | None) -> Date | None:
    if order:
        fields = fields | dict(zip(order, (fields["a"], fields["b"], fields["y"]), strict=True))
    year, month = _year(fields["y"]), _MONTH_NUMBERS.get(fields["m"].lower(), fields["m"])
    text = f"{year}-{month:0>2}-{fields.get('d', '1'):0>2}"
    if fields.get("hour"):
        hour, half, zone = int(fields["hour"]), (fields["half"] or "").lower(), (fields.get("zone") or "").upper()
        if half and hour > 12:
            return None
        hour = hour % 12 + 12 * (half == "pm") if half else hour
        text += f"T{hour:02}:{fields['minute']}:{fields['second'] or '00'}{'Z' if zone.isalpha() else zone}"
    date = _iso_date(text)
    return Date(date.moment, text[:7]) if date and "d" not in fields else date


def _year(digits: str) -> str:
    """Two digits are read only where spreadsheets, which turn at 30, and POSIX, which turns at 69, agree."""
    if len(digits) != 2:
        return digits
    return f"20{digits}" if digits < "30" else f"19{digits}" if digits >= "69" else ""


def _iso_date(text: str) -> Date | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return Date(moment, moment.isoformat().removesuffix("T00:00:00"))
