"""A compiled spec, and the ways to get one."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING, Any

from bayesc.api.frames import library_of
from bayesc.api.posterior import Groups, Posterior
from bayesc.data.settings import Settings
from bayesc.errors import SpecError, check_type
from bayesc.fit.compiled import Compiled, rows_or_ahead, sources_of, split_options
from bayesc.syntax.reading import plain_text
from bayesc.updating.first_fit import fit_data

if TYPE_CHECKING:
    from bayesc.derive.document import Document


class Model(Compiled[Posterior]):
    """A spec that has been parsed and checked, ready to be fitted to any data."""

    def __init__(self, text: str, source: str = "<spec>") -> None:
        super().__init__(text, source, Posterior)

    def __repr__(self) -> str:
        return self.text.strip()

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return Model, (self.text, self.source)

    def _repr_html_(self) -> str:
        from bayesc.report import page

        return page.code(self.text.strip())

    def fit(
        self,
        data: Any = None,
        *,
        set: Settings = (),
        predict: Any = None,
        ahead: int | None = None,
        keep_rows: bool = False,
        **options: Any,
    ) -> Posterior:
        """The posterior, given a mapping, a pandas, polars or Arrow table, a path, or a list of these.

        `predict` gives new rows at which to predict the outcome, and `ahead` a number of steps by which to continue
        every series. A large file is reduced to statistics as it is read, unless `keep_rows` is set for checks and
        plots that need the rows. The options are those of `bayesc run`:
        encoding, sheet, dates, key, method, level, seed, draws, chains and threads.
        """
        posterior = fit_data(self, data, set, options, rows_or_ahead(predict, ahead), keep_rows)
        return posterior.answering_in(library_of(data))

    def start(self, levels: Any = None, *, set: Settings = (), **options: Any) -> Posterior:
        """The prior, ready for `update`, with the levels and constants that the data name: `{"arm": ["A", "B"]}`."""
        from bayesc.updating import learning

        return learning.start(self, sources_of(levels), set, *split_options(options)).answering_in(library_of(levels))

    def fit_by(
        self,
        column: str,
        data: Any,
        *,
        set: Settings = (),
        predict: Any = None,
        ahead: int | None = None,
        **options: Any,
    ) -> Groups:
        """A separate fit for each level of a column. A row of `predict` is predicted by the fit of its own level."""
        from bayesc.fit.splitting import fit_by

        check_type(column, str, "a column's name is text", 'give it before the data, as in fit_by("site", data)')
        read, checked = split_options(options)
        new_sources = rows_or_ahead(None if predict is None else sources_of(predict), ahead)
        fits = fit_by(self, column, sources_of(data), set, read, new_sources, checked)
        return Groups(column, {level: one.answering_in(library_of(data)) for level, one in fits.items()})

    def explain(self, data: Any = None, *, set: Settings = (), plot: Any = None, **options: Any) -> Document:
        """For each variable the rule and its derivation, or why none applies, and the method that will run.

        `plot` names a file in which to draw the model's graph.
        """
        from bayesc.fit.explain import explain

        dataset = self.bind(data, set, split_options(options)[0])
        if plot is not None:
            from bayesc.workbench.pictures import graph

            graph.save(self, dataset, plot)
        return explain(self, dataset)

    def emit(self, to: str = "python", *, dialect: str | None = None) -> str:
        """Stand-alone source for the update, in `python` or `sql`, which may be for one database."""
        from bayesc.emit.source import emit

        return emit(self.program, to, dialect)


def compile(text: str) -> Model:
    """The model that a spec's text describes."""
    if isinstance(text, str) and text.endswith(".bayes") and "~" not in text:
        raise SpecError(f"{text} is the name of a file, and not a spec", fix="read it with bayesc.load")
    return Model(text)


def load(path: str | PathLike[str]) -> Model:
    """The model in a `.bayes` file."""
    from bayesc.syntax.files import read_spec

    return Model(plain_text(read_spec(path)), str(path))


def restore(path: str | PathLike[str], **options: Any) -> Posterior:
    """The posterior that `save` wrote. The options of its fit hold, but for those given here."""
    from bayesc.updating import saving

    return saving.restore(Model, path, options)
