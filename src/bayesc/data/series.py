"""The columns of table libraries, with their nullable and categorical types."""

from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesc.data.cells import MISSING
from bayesc.data.column import Column, Origin
from bayesc.data.labels import WHOLE_LIMIT, label_of, text_of
from bayesc.data.reading import UNSETTLED, Reading
from bayesc.data.table import Chosen, Table

if TYPE_CHECKING:
    import polars as pl

_COUNT = "count"
_LEAST_SAVING = 4  # tallying goes on while it shortens a batch this many times


def from_series(header: str, native: Any, origin: Origin) -> Column | None:
    """A pandas, polars or Arrow series as a column; None for anything else."""
    import narwhals as nw

    pd = nw.dependencies.get_pandas()
    if pd and isinstance(native, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        series = pd.Series(native, copy=False)
        ordered = series.dtype.name == "category" and series.cat.ordered
        return _from_pandas(header, series, origin).under(_order_of(series.cat.categories) if ordered else UNSETTLED)
    if hasattr(native, "__arrow_c_array__") or nw.dependencies.is_into_series(native):
        import polars as pl

        column = from_polars(header, native if isinstance(native, pl.Series) else pl.Series(native), origin)
        return column.under(arrow_order(native))
    return None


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


class _Tally(Origin):
    """The distinct rows of a batch. Where one first stands is looked up only if a message needs it."""

    def __init__(self, origin: Origin, rows: "pl.LazyFrame", distinct: "pl.DataFrame") -> None:
        super().__init__(origin.name, origin.rows, tabular=True, marks=origin.marks)
        self._all, self._distinct, self.counts = rows, distinct.drop(_COUNT), distinct[_COUNT].to_numpy()

    def locate(self, position: int) -> tuple[str, int]:
        row = self._distinct.slice(position, 1)
        alike = self._all.with_row_index(_COUNT).join(row.lazy(), on=row.columns, nulls_equal=True)
        return super().locate(alike.select(_COUNT).min().collect().item())


def read_frame(table: Table, rows: "pl.LazyFrame", chosen: Chosen, origin: Origin, tally: bool) -> list[Column]:
    """The chosen columns of a batch, whose own are named by their positions in the table."""
    import polars as pl

    from bayesc.data.raw_keys import RawKeys

    if tally:
        frame = rows.group_by(pl.all()).len(_COUNT).collect(engine="streaming")
        origin = _Tally(origin, rows, frame)
        if len(frame) * _LEAST_SAVING > frame[_COUNT].sum():
            table.tallying = False
    else:
        frame = rows.collect()
    columns = []
    for want, at in chosen.items():
        series = frame[str(at)]
        if series.dtype == pl.String and want.only_key:
            columns.append(RawKeys(table.headers[at].strip(), origin, series))
            continue
        if series.dtype == pl.String and not want.labels:
            series = _as_numbers(series, origin.marks)
        columns.append(from_polars(table.headers[at].strip(), series, origin))
    return columns


def _as_numbers(texts: "pl.Series", marks: str) -> "pl.Series":
    """Numbers, if each text is plainly one or is missing. Otherwise the texts, for the rules of `cells` to judge."""
    import polars as pl

    if "," in marks and texts.str.contains(".", literal=True).any():
        return texts
    plain = texts.str.strip_chars()
    numbers = (plain.str.replace(",", ".", literal=True) if marks == "," else plain).cast(pl.Float64, strict=False)
    others = plain.filter(numbers.is_null()).drop_nulls()
    return numbers if others.is_in([*MISSING, "#N/A"]).all() else texts


def from_polars(header: str, series: "pl.Series", origin: Origin) -> Column:
    import polars as pl

    dtype = series.dtype
    if dtype.is_float() or (dtype.is_integer() and _fits_numpy(series)):
        return Column.of(header, series.to_numpy(), origin)
    if isinstance(dtype, pl.Decimal) and (dtype.scale or not (series.cast(pl.Float64).abs() >= WHOLE_LIMIT).any()):
        return Column(header, origin, series.cast(pl.Float64).to_numpy())
    if dtype == pl.Boolean and not series.has_nulls():
        return Column(header, origin, series.to_numpy())
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration, pl.Null):
        return Column.of(header, series.to_list(), origin)
    if dtype == pl.Datetime:  # as Python writes it
        series = series.cast(pl.String).str.replace(r"\.0+($|[+-])", "$1").str.strip_suffix(" 00:00:00")
    if dtype not in (pl.Categorical, pl.Enum):
        series = series.cast(pl.String).cast(pl.Categorical)
    distinct = series.unique().drop_nulls()
    distinct = distinct.gather(distinct.cast(pl.String).arg_sort())  # Python would take far longer to sort them
    numbers = distinct.to_physical().to_numpy()
    absent = int(numbers.max(initial=0)) + 1
    codes = series.to_physical().cast(pl.UInt32).fill_null(absent).to_numpy()
    position = np.full(absent + 1, len(numbers))
    position[numbers] = np.arange(len(numbers))
    column = Column.of_texts(header, origin, position.take(codes), distinct.to_list() + [""] * series.has_nulls())
    return column.under(_order_of(dtype.categories)) if isinstance(dtype, pl.Enum) else column


def _fits_numpy(integers: "pl.Series") -> bool:
    """NumPy has no integers of 128 bits, and holds those with gaps as doubles, in which two long keys may be equal."""
    if "128" in str(integers.dtype):
        return False
    return not (integers.has_nulls() and (integers.cast(float).abs() >= WHOLE_LIMIT).any())


def from_texts(header: str, texts: list[str], origin: Origin) -> Column:
    import polars as pl

    return from_polars(header, pl.Series(texts, dtype=pl.String), origin)


def _from_pandas(header: str, series: Any, origin: Origin) -> Column:
    kind = series.dtype.kind
    if kind in "biuf" and not series.hasnans:
        return Column.of(header, series.to_numpy(), origin)
    if kind == "f" or (kind in "iu" and not (abs(series.astype(float)) >= WHOLE_LIMIT).any()):
        return Column.of(header, series.to_numpy(float, na_value=np.nan), origin)
    try:
        codes, distinct = series.factorize(sort=series.dtype.name in ("str", "string"))
    except (TypeError, NotImplementedError):  # its cells are lists
        return Column.of(header, series.tolist(), origin)
    texts = list(map(text_of, distinct.tolist()))
    if codes.min(initial=0) < 0:
        codes, texts = codes + 1, ["", *texts]
    return Column.of_texts(header, origin, codes, texts)
