"""A compiled spec."""

from __future__ import annotations

from collections.abc import Mapping, Sized
from contextlib import ExitStack, suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesc import model as checker
from bayesc import syntax
from bayesc.api.posterior import Groups, Posterior
from bayesc.data import Dataset, bind
from bayesc.data.binding import opened
from bayesc.data.column import MOST_COPIED
from bayesc.data.options import DEFAULTS, ReadOptions
from bayesc.data.reading import Readings
from bayesc.data.settings import Settings
from bayesc.engines.result import Options
from bayesc.errors import SpecError, check_type, checked_path, nearest
from bayesc.fit.stages import Timings, checked_options, fit_graph
from bayesc.model.spec.joined import rows_apart

if TYPE_CHECKING:
    from bayesc.api.explain import Explanation


class Model:
    """A spec that has been parsed and checked, ready to be fitted to any data."""

    def __init__(self, text: str, source: str = "<spec>") -> None:
        self.text, self.source = text, source
        self.program = checker.check(syntax.parse(text, source))

    def __repr__(self) -> str:
        return self.text.strip()

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return Model, (self.text, self.source)

    def _repr_html_(self) -> str:
        from bayesc.workbench import pages

        return pages.display(self)

    def bind(
        self, data: Any = None, set: Settings = (), read: ReadOptions = DEFAULTS, readings: Readings | None = None
    ) -> Dataset:
        """The columns that this spec takes from one source of data, or from a list of them."""
        return bind(self.program.wants, sources_of(data), set, read, readings)

    def fit(
        self,
        data: Any = None,
        *,
        set: Settings = (),
        predict: Any = None,
        keep_rows: bool = False,
        **options: Any,
    ) -> Posterior:
        """The posterior, given a mapping, a pandas, polars or Arrow table, a path, or a list of these.

        `predict` gives new rows at which to predict the outcome. A large file is reduced to statistics as it is read,
        unless `keep_rows` is set for checks and plots that need the rows. The options are those of `bayesc run`:
        encoding, sheet, dates, key, method, level, seed, draws, chains and threads.
        """
        read = ReadOptions.taken_from(options)
        checked, timings = checked_options(**options), Timings()
        if keep_rows:
            dataset = self.bind(data, set, read)
            dataset |= {name: column.copied() for name, column in dataset.items()}
            return self.fit_dataset(dataset, checked, timings, predict=self._new_rows(predict, read, dataset))
        with ExitStack() as files:
            with timings.of("data"):
                dataset, unread = files.enter_context(opened(self.program.wants, sources_of(data), set, read))
                new_rows = self._new_rows(predict, read, dataset)
            if rows_apart(self.program, dataset):  # for which no statistics can stand
                dataset |= {name: column.copied() for name, column in dataset.items()}
            elif unread or any(column.values.size > MOST_COPIED for column in dataset.values()):
                from bayesc import updating

                return updating.fit_large(self, dataset, unread, checked, timings, new_rows)
        return self.fit_dataset(dataset, checked, timings, predict=new_rows)

    def start(self, levels: Any = None, *, set: Settings = (), **options: Any) -> Posterior:
        """The prior, ready for `update`, with the levels and constants that the data name: `{"arm": ["A", "B"]}`."""
        from bayesc import updating

        read = ReadOptions.taken_from(options)
        return updating.start(self, sources_of(levels), set, read, checked_options(**options))

    def fit_by(
        self,
        column: str,
        data: Any,
        *,
        set: Settings = (),
        predict: Any = None,
        **options: Any,
    ) -> Groups:
        """A separate fit for each level of a column. A row of `predict` is predicted by the fit of its own level."""
        from bayesc.api.splitting import fit_by

        check_type(column, str, "a column's name is text", 'give it before the data, as in fit_by("site", data)')
        read = ReadOptions.taken_from(options)
        new_sources = None if predict is None else sources_of(predict)
        return fit_by(self, column, sources_of(data), set, read, new_sources, checked_options(**options))

    def fit_dataset(self, dataset: Dataset, options: Options, timings: Timings, **changes: Any) -> Posterior:
        """`changes` go to `model.elaborate`: other constants or priors, or new rows."""
        with timings.of("model"):
            graph = checker.elaborate(self.program, dataset, **changes)
        return Posterior(self, dataset, options, fit_graph(graph, options, timings))

    def _new_rows(self, predict: Any, read: ReadOptions, fitted: Dataset) -> Dataset | None:
        if predict is None:
            return None
        return bind(self.program.wants, sources_of(predict), read=read._replace(sheet=None), lookups=fitted.lookups)

    def explain(self, data: Any = None, *, set: Settings = (), **options: Any) -> Explanation:
        """For each variable the rule and its derivation, or why none applies, and the method that will run."""
        from bayesc.api.explain import explain

        read = ReadOptions.taken_from(options)
        checked_options(**options)
        return explain(self, self.bind(data, set, read))

    def emit(self, to: str = "python", *, dialect: str | None = None) -> str:
        """Stand-alone source for the update, in `python` or `sql`, which may be for one database."""
        from bayesc.api.emit import emit

        return emit(self, to, dialect)


def sources_of(data: Any) -> list[Any]:
    if isinstance(data, list | tuple) and not (
        data and is_record(data[0]) and is_record(data[-1]) and all(isinstance(row, Mapping) for row in data)
    ):
        return list(data)
    return [] if data is None else [data]


def is_record(source: Any) -> bool:
    """One row of a list of rows, as opposed to one table of a list of tables."""
    return isinstance(source, Mapping) and not any(
        isinstance(value, Sized) and not isinstance(value, str) and getattr(value, "ndim", 1)
        for value in source.values()
    )


def compile(text: str) -> Model:
    """The model that a spec's text describes."""
    if isinstance(text, str) and text.endswith(".bayes") and "~" not in text:
        raise SpecError(f"{text} is the name of a file, and not a spec", fix="read it with bayesc.load")
    return Model(text)


def load(path: str | PathLike[str]) -> Model:
    """The model in a `.bayes` file."""
    file = checked_path(path)
    if file.suffix.lower() in (".csv", ".tsv", ".json", ".parquet", ".xlsx"):
        raise SpecError(f"{path} holds data, and not a spec", fix="name the .bayes file first, and this with --data")
    try:
        text = file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SpecError(f"cannot read {path}: {error.strerror}", fix=_fix_for_missing(file)) from None
    except UnicodeError as error:
        raise SpecError(f"cannot read {path}: {error}", fix="save the spec as UTF-8") from None
    return Model(text, str(path))


def _fix_for_missing(file: Path) -> str:
    if "~" in str(file)[1:]:
        return "give a spec's text after -e, or to bayesc.compile"
    with suppress(OSError):
        if close := nearest(file.name, (other.name for other in file.parent.glob("*.bayes") if other != file)):
            return f"did you mean {file.parent / close}?"
    return "check the path"
