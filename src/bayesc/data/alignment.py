"""Several pandas series go together by their index, as they would in one frame."""

from collections.abc import Iterable, Sequence
from typing import Any

from bayesc.data.wants import Want, loosely
from bayesc.errors import DataError


def aligned(pairs: Iterable[tuple[Any, Any]], wants: Sequence[Want]) -> list[tuple[Any, Any]]:
    """The names and values of a mapping, with each wanted series in the order of the first that is as long."""
    found, firsts = list(pairs), dict[int, tuple[Any, Any]]()
    for position, (name, values) in enumerate(found):
        if hasattr(values, "iloc") and any(loosely(str(name)) == loosely(want.name) for want in wants):
            first, index = firsts.setdefault(len(values), (name, values.index))
            if not index.equals(values.index):
                found[position] = name, _in_order_of(index, values, f"{first} and {name}")
    return found


def _in_order_of(index: Any, values: Any, names: str) -> Any:
    """An index of bare numbers may name the rows, or be left over from a filter or a sort."""
    shared = values.index.isin(index) if values.index.nlevels == index.nlevels else None
    named = all(one.name is not None or one.dtype.kind not in "iuf" for one in (index, values.index))
    if shared is None or not (shared.any() if named else shared.all()):
        return values
    if named and shared.all() and index.is_unique and values.index.is_unique:
        return values.reindex(index)
    raise DataError(
        f"the rows of {names} could go together by position or by their pandas index, and the two differ",
        fix="for the index, put them in one DataFrame; for positions, give each as .to_numpy()",
    )
