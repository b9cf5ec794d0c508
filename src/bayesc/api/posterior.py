"""A fitted model with its conveniences: tables, pictures, updates and files."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesc.api import frames
from bayesc.data import Dataset
from bayesc.data.options import ReadOptions
from bayesc.data.settings import Settings
from bayesc.errors import MethodError
from bayesc.fit.answers import answer_of
from bayesc.fit.compiled import rows_or_ahead, sources_of, split_options
from bayesc.fit.groups import FittedGroups
from bayesc.fit.stages import Fit
from bayesc.marginals import Marginal
from bayesc.report import files, text
from bayesc.report.strict import FORMAT
from bayesc.report.summary import LONGEST_VECTOR
from bayesc.report.tables import printable
from bayesc.updating.recipe import Recipe
from bayesc.updating.updatable import Updatable

if TYPE_CHECKING:
    from bayesc.updating.bandit import Live
    from bayesc.updating.filtering import Filter
    from bayesc.updating.history import History


class Shown:
    """What a posterior and a set of them have in common: a table, pictures and a report."""

    summary: Callable[..., str]

    def __repr__(self) -> str:
        return self.summary()

    def plot(self, kind: str | None = None, names: Any = None, path: Any = None, **more: Any) -> Any:
        """A matplotlib figure: posterior, curve, forest, batches, predictive, trace, joint or graph."""
        from bayesc.workbench.pictures.kinds import plot

        return plot(self, kind, names, path, **more)

    def report(self, path: str | PathLike[str], command: str | None = None, *, title: str | None = None) -> None:
        """Writes one HTML file that needs no network. `command` is shown there as the way to repeat it."""
        from bayesc.workbench import pages

        pages.report(self, path, command, title)


class Posterior(Shown, Updatable):
    """Summaries and answers are computed when they are asked for."""

    _library = frames.DEFAULT_LIBRARY

    def answering_in(self, library: str | None) -> Self:
        """Sets the library of the tables that it gives, unless that is None."""
        if library:
            self._library = library
        return self

    def __getitem__(self, name: str) -> Marginal:
        marginal = super().__getitem__(name)
        marginal.made_by = operator.getitem, (Recipe(self), name)
        return marginal

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return Recipe(self).__reduce__()

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A fit never changes, so it is shared."""
        return self.__copy__()

    def predict(self, rows: Any = None, *, ahead: int | None = None, **options: Any) -> Posterior:
        """This posterior with predictions, and each derived quantity, at new rows or for steps `ahead`.

        Nothing is fitted again. The options say how a file is read: encoding, dates and key.
        """
        from bayesc.updating.predicting import at_rows

        read = ReadOptions.taken_from(options)
        for name in options:
            raise MethodError(f"predict has no option {name}", fix="give the options of a fit to `fit`")
        new_rows = self.model.bind_new_rows(rows_or_ahead(rows, ahead), read, self.dataset)
        if new_rows is None:
            raise MethodError("there is nowhere to predict", fix="give new rows, or a number of steps as ahead=")
        return at_rows(self, new_rows).answering_in(self._library).answering_in(frames.library_of(rows))

    def sample(self, count: int = 1, seed: int | np.random.Generator | None = None, *, frame: bool = False) -> Any:
        """Joint draws by name, in the first axis; or with `frame`, a table that has a column for each element."""
        draws = super().sample(count, seed)
        return self._as_frame(draws) if frame else draws

    def _as_frame(self, draws: dict[str, Any]) -> Any:
        columns: dict[str, Any] = {}
        for name, values in draws.items():
            columns.update(zip(self.labels(name), values.reshape(len(values), -1).T, strict=True))
        return frames.frame(columns, self._library)

    def to_frame(self, level: float | None = None) -> Any:
        """The rows of `bayesc run --csv`, as a table of the library that the data came in, or else of polars."""
        return frames.of_answer(self.to_dict(level), self._library)

    def to_dict(self, level: float | None = None) -> dict[str, Any]:
        """What `bayesc run --json` prints."""
        return answer_of(self, level)

    def summary(self, level: float | None = None, sketches: bool = False) -> str:
        """The table that `bayesc run` prints; `sketches` draws each density in block characters."""
        return text.render(answer_of(self, level, LONGEST_VECTOR), self.__getitem__ if sketches else None)

    def _repr_html_(self) -> str:
        from bayesc.report import page

        return page.fragment(answer_of(self, most=LONGEST_VECTOR))

    def to_arviz(self) -> Any:
        """Draws of the posterior, the prior and the data, with their log densities and the sampler's statistics."""
        from bayesc.workbench.arviz import to_arviz

        return to_arviz(self)

    def update(self, data: Any = None, *, set: Settings = (), ahead: int | None = None, **options: Any) -> Posterior:
        """The posterior that one fit on all the data so far would give. This one is unchanged."""
        if not (set or options) and ahead is None and (later := self._without_a_fit(data)):
            return later
        from bayesc.updating.learning import learn

        read, checked = split_options(vars(self.options) | options)
        later = learn(self.model, self.history, sources_of(data), set, read, checked, rows_or_ahead(None, ahead))
        return later.answering_in(frames.library_of(data) or self._library)

    def _without_a_fit(self, data: Any) -> Posterior | None:
        if self._filter and (filtered := self._filter.after(data)):
            return FilteredPosterior(filtered, frames.library_of(data) or self._library)
        from bayesc.updating import bandit

        live = None if isinstance(self, DeferredPosterior) else bandit.begin(self, data)
        return LivePosterior(live, self._library) if live else None

    @cached_property
    def _filter(self) -> Filter | None:
        if not self.model.program.timing:
            return None
        from bayesc.updating import filtering

        return filtering.begin(self)

    def save(self, path: str | PathLike[str], *, force: bool = False) -> None:
        """Writes the spec and the statistics as JSON, for `bayesc.restore` and `bayesc update`.

        Only with `force` does it replace another kind of file, or a posterior that has taken more updates than this.
        """
        from bayesc.updating import saving

        files.check_writable(path, self.files)
        saving.save(self, path, force)


class DeferredPosterior(Posterior):
    """A posterior that is fitted only if need be."""

    from_history = True

    def __init__(self, live: Live | Filter, library: str) -> None:
        self.model, self.options, self._live, self._library = live.model, live.options, live, library

    @cached_property
    def history(self) -> History:
        return self._live.history

    @cached_property
    def fit(self) -> Fit:  # type: ignore[override]
        from bayesc.updating.learning import solved

        return solved(self.model, self.history, self.options, noted=True).fit

    @property
    def dataset(self) -> Dataset:  # type: ignore[override]
        return self.history.dataset


class FilteredPosterior(DeferredPosterior):
    """A long series that takes further steps, and gives its evidence and its last state, without its earlier steps."""

    _live: Filter

    @property
    def _filter(self) -> Filter:
        return self._live

    @property
    def log_evidence(self) -> float | None:
        return self._live.log_evidence

    def __getitem__(self, name: str) -> Marginal:
        if (marginal := self._live.marginal(name)) is None:
            return super().__getitem__(name)
        marginal.made_by = operator.getitem, (self, name)
        return marginal


class LivePosterior(DeferredPosterior):
    """A posterior that takes single rows and gives draws in microseconds."""

    _live: Live

    def _without_a_fit(self, data: Any) -> Posterior | None:
        live = self._live.after(data)
        return LivePosterior(live, self._library) if live else None

    def sample(self, count: int = 1, seed: int | np.random.Generator | None = None, *, frame: bool = False) -> Any:
        draws = self._live.sample(count, seed) if type(count) is int and count > 0 else super().sample(count, seed)
        return self._as_frame(draws) if frame else draws


class Groups(Shown, FittedGroups[Posterior]):
    """A separate posterior for each level of the column `by`."""

    def to_dict(self, level: float | None = None) -> dict[str, Any]:
        return {"format": FORMAT, "by": self.by, "groups": {key: one.to_dict(level) for key, one in self.items()}}

    def summary(self, level: float | None = None, sketches: bool = False) -> str:
        return "\n\n".join(f"{self.heading(key)}\n{one.summary(level, sketches)}" for key, one in self.items())

    def to_frame(self, level: float | None = None) -> Any:
        return frames.of_answer(self.to_dict(level), next(iter(self.values()))._library)

    def _repr_html_(self) -> str:
        from bayesc.report import page

        bodies = {level: one._repr_html_() for level, one in list(self.items())[: page.MOST_GROUPS]}
        return page.by_group(self.by, bodies, len(self))

    def heading(self, level: str) -> str:
        return printable(f"{self.by} = {level}")
