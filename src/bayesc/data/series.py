"""The columns of table libraries, with their nullable and categorical types."""

import sys
from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayesc.data.labels import WHOLE_LIMIT, factorize, label_of, text_of
from bayesc.data.reading import UNSETTLED, Reading

if TYPE_CHECKING:
    import polars as pl

_SHORT = 2000  # rows, which Python codes sooner than polars can plan its queries
_SAMPLED = 1 << 14  # rows, which show a thousand levels of like size many times each


class Unpacked(NamedTuple):
    """A series in plain parts: an array or a list of values; or, with `texts`, each value's position among those."""

    values: Any
    texts: list[str] | None = None
    order: Reading = UNSETTLED
    rows: Any = None  # the index of a pandas series


def from_series(native: Any) -> Unpacked | None:
    """Of a pandas, polars or Arrow series; None for anything else."""
    if type(native) is getattr(sys.modules.get("polars"), "Series", None):
        return from_polars(native)
    import narwhals as nw

    pd = nw.dependencies.get_pandas()
    if pd and isinstance(native, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        series = pd.Series(native, copy=False)
        ordered = series.dtype.name == "category" and series.cat.ordered
        order = _order_of(series.cat.categories) if ordered else UNSETTLED
        return _from_pandas(series)._replace(order=order, rows=native.index if hasattr(native, "iloc") else None)
    if hasattr(native, "__arrow_c_array__") or nw.dependencies.is_into_series(native):
        import polars as pl

        unpacked = from_polars(pl.Series(native))
        return unpacked._replace(order=arrow_order(native).over(unpacked.order))
    return None


def cell_names(frame: Any) -> tuple[str, ...]:
    """The columns of a pandas or polars frame, if each has a name of its own."""
    names = tuple(getattr(frame, "columns", ()))
    return names if all(isinstance(name, str) for name in names) and len(set(names)) == len(names) else ()


def _order_of(categories: Iterable[Any]) -> Reading:
    """Categories that read as one label are one level, and one that reads as a gap is none."""
    texts = (one.isoformat().removesuffix("T00:00:00") if isinstance(one, datetime) else one for one in categories)
    return Reading.declared(dict.fromkeys(filter(None, map(label_of, texts))))


def arrow_order(array: Any) -> Reading:
    """The levels of an ordered Arrow dictionary, which polars does not keep."""
    if not getattr(getattr(array, "type", None), "ordered", False):
        return UNSETTLED
    chunks = getattr(array, "chunks", [array])
    return _order_of(level for chunk in chunks for level in chunk.dictionary.to_pylist())


def from_polars(series: "pl.Series") -> Unpacked:
    import polars as pl

    dtype = series.dtype
    if dtype.is_float() or (dtype.is_integer() and _fits_numpy(series)):
        return Unpacked(series.to_numpy())
    if isinstance(dtype, pl.Decimal) and (dtype.scale or not (series.cast(pl.Float64).abs() >= WHOLE_LIMIT).any()):
        return Unpacked(series.cast(pl.Float64).to_numpy())
    if dtype == pl.Boolean and not series.has_nulls():
        return Unpacked(series.to_numpy())
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration, pl.Null):
        return Unpacked(series.to_list())
    if dtype == pl.Datetime:  # as Python writes it
        series = series.cast(pl.String).str.replace(r"\.0+($|[+-])", "$1").str.strip_suffix(" 00:00:00")
    if dtype == pl.String and len(series) <= _SHORT and not series.has_nulls():
        return Unpacked(*factorize(series.to_list()))
    if dtype == pl.String and (found := _by_sampled_levels(series)):
        return found
    if dtype not in (pl.Categorical, pl.Enum):
        series = series.cast(pl.String).cast(pl.Categorical)
    distinct = series.unique().drop_nulls()
    distinct = distinct.gather(distinct.cast(pl.String).arg_sort())  # Python would take far longer to sort them
    numbers = distinct.to_physical().to_numpy()
    absent = int(numbers.max(initial=0)) + 1
    codes = series.to_physical().cast(pl.UInt32).fill_null(absent).to_numpy()
    position = np.full(absent + 1, len(numbers))
    position[numbers] = np.arange(len(numbers))
    order = _order_of(dtype.categories) if isinstance(dtype, pl.Enum) else UNSETTLED
    return Unpacked(position.take(codes), distinct.to_list() + [""] * series.has_nulls(), order)


def _by_sampled_levels(texts: "pl.Series") -> Unpacked | None:
    """In one pass, where a sample of a long column shows all of its levels. Finding them in every row takes three."""
    from bayesc.data.hashing import HashTable

    if len(texts) < 8 * _SAMPLED or texts.has_nulls():
        return None
    counts = texts.gather_every(len(texts) // _SAMPLED).alias("level").value_counts()
    if (counts["count"] == 1).any():  # levels that were seen once are the sign of others that were missed
        return None
    levels = counts["level"].sort()
    codes = HashTable([levels]).find([texts])
    return None if codes is None else Unpacked(codes, levels.to_list())


def _fits_numpy(integers: "pl.Series") -> bool:
    """NumPy has no integers of 128 bits, and holds those with gaps as doubles, in which two long keys may be equal."""
    if "128" in type(integers.dtype).__name__:
        return False
    return not (integers.has_nulls() and (integers.cast(float).abs() >= WHOLE_LIMIT).any())


def from_texts(texts: list[str]) -> Unpacked:
    import polars as pl

    return from_polars(pl.Series(texts, dtype=pl.String))


def _from_pandas(series: Any) -> Unpacked:
    kind = series.dtype.kind
    if kind in "biuf" and not series.hasnans:
        return Unpacked(series.to_numpy())
    if kind == "f" or (kind in "iu" and not (abs(series.astype(float)) >= WHOLE_LIMIT).any()):
        return Unpacked(series.to_numpy(float, na_value=np.nan))
    try:
        codes, distinct = series.factorize(sort=series.dtype.name in ("str", "string"))
    except (TypeError, NotImplementedError):  # its cells are lists
        return Unpacked(series.tolist())
    texts = list(map(text_of, distinct.tolist()))
    if codes.min(initial=0) < 0:
        codes, texts = codes + 1, ["", *texts]
    return Unpacked(codes, texts)
