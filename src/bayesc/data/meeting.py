"""What the joining of tables needs to know of a spec: which names go together row by row."""

from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

_MARK = " @ "


class Meeting(NamedTuple):
    """Names whose values are combined row by row, so that their tables have to be joined.

    | kind | where | whose rows | `anchors` |
    | --- | --- | --- | --- |
    | `outcome` | a variable's statements | the outcome's | the outcome's data |
    | `groups` | a statement declared over columns | those of the statements that index it | those columns |
    | `lookup` | what is indexed in `rating[home]` | those of the meeting that it is `inside` | the index |
    | `whole` | a reduction, a mask or a fixed position | those of the names' own table | |
    """

    label: str  # the variable's name, or the expression as written
    kind: Literal["outcome", "groups", "lookup", "whole"]
    names: tuple[str, ...]
    anchors: tuple[str, ...] = ()
    indexes: tuple[str, ...] = ()  # the names that index or group something there
    inside: str = ""
    latent: tuple[tuple[str, str], ...] = ()  # (name, variable) for a name read through a variable with no groups
    others: tuple[str, ...] = ()  # of groups: the other columns that index their variable
    over: tuple[str, ...] = ()  # of a whole: the column of the grouped variable in it, as in sum(rate * people)
    plain: bool = False  # a lookup of one column by grouping columns, which means that column beside them


def looked_up_by_group(meeting: Meeting, meetings: Iterable[Meeting]) -> list[str]:
    """The `u` of `a[g] ~ Normal(u[g], 1)`, which means what a bare `u` would."""
    inner = (one for one in meetings if one.plain and (one.inside, one.anchors) == (meeting.label, meeting.anchors))
    return [name for one in inner for name in one.names]


def alias(name: str, label: str) -> str:
    """What a dataset calls a column that one meeting reads on other rows than the name itself has."""
    return f"{name}{_MARK}{label}"


def unaliased(name: str) -> str:
    return name.partition(_MARK)[0]


def spoken(name: str) -> str:
    """For a message."""
    own, _, label = name.partition(_MARK)
    return f"the {own} of {label}" if label else name


def has_aliases(names: Iterable[str]) -> bool:
    return any(_MARK in name for name in names)


def row_aliases(meetings: Collection[Meeting], given: Collection[str]) -> list[str]:
    """The aliases that have a value for each row of an outcome. The others are constants."""
    names = (alias(name, one.label) for one in meetings if one.kind != "whole" for name in one.names)
    groups = (alias(name, one.label) for one in meetings if one.kind == "groups" for name in one.anchors)
    return [name for name in dict.fromkeys([*names, *groups]) if name in given]
