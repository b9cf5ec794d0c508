"""A fitted model with its conveniences: tables, pictures, updates and files."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesc.data import Dataset
from bayesc.data.options import ReadOptions
from bayesc.data.settings import Settings
from bayesc.expr import Array
from bayesc.fit.answers import answer_of
from bayesc.fit.compiled import rows_or_ahead, sources_of
from bayesc.fit.groups import FittedGroups
from bayesc.fit.stages import Fit, checked_options
from bayesc.report import files, text
from bayesc.report.strict import FORMAT
from bayesc.report.summary import LONGEST_VECTOR
from bayesc.report.tables import printable
from bayesc.updating.updatable import Updatable

if TYPE_CHECKING:
    from bayesc.updating.bandit import Live
    from bayesc.updating.history import History


class Shown:
    """What a posterior and a set of them have in common: a table, pictures and a report."""

    summary: Callable[..., str]

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from bayesc.workbench import pages

        return pages.display(self)

    def plot(self, kind: str | None = None, names: Any = None, path: Any = None, **more: Any) -> Any:
        """A matplotlib figure: posterior, forest, batches, predictive, trace or joint. A `path` saves it too."""
        from bayesc.workbench.pictures.kinds import plot

        return plot(self, kind, names, path, **more)

    def report(self, path: str | PathLike[str], command: str | None = None) -> None:
        """Writes one HTML file that needs no network. `command` is shown there as the way to repeat it."""
        from bayesc.workbench import pages

        pages.report(self, path, command)


class Posterior(Shown, Updatable):
    """Summaries and answers are computed when they are asked for."""

    def to_dict(self, level: float | None = None) -> dict[str, Any]:
        """What `bayesc run --json` prints."""
        return answer_of(self, level)

    def summary(self, level: float | None = None, sketches: bool = False) -> str:
        """The table that `bayesc run` prints; `sketches` draws each density in block characters."""
        return text.render(answer_of(self, level, LONGEST_VECTOR), self.__getitem__ if sketches else None)

    def to_arviz(self) -> Any:
        """Draws, sampler statistics, observed data and the pointwise log likelihood, for ArviZ."""
        from bayesc.workbench.arviz import to_arviz

        return to_arviz(self)

    def update(self, data: Any = None, *, set: Settings = (), ahead: int | None = None, **options: Any) -> Posterior:
        """The posterior that one fit on all the data so far would give. This one is unchanged."""
        from bayesc.updating.learning import learn

        if not (set or options) and ahead is None and (live := self._after_one_row(data)):
            return LivePosterior(live)
        read = ReadOptions.taken_from(options)
        checked = checked_options(**vars(self.options) | options)
        return learn(self.model, self.history, sources_of(data), set, read, checked, rows_or_ahead(None, ahead))

    def _after_one_row(self, data: Any) -> Live | None:
        from bayesc.updating import bandit

        return bandit.begin(self, data)

    def save(self, path: str | PathLike[str], *, force: bool = False) -> None:
        """Writes the spec and the statistics as JSON, for `bayesc.restore` and `bayesc update`.

        Only with `force` does it replace another kind of file, or a posterior that has taken more updates than this.
        """
        from bayesc.updating import saving

        files.check_writable(path, self.files)
        saving.save(self, path, force)


class LivePosterior(Posterior):
    """A posterior that takes single rows and gives draws in microseconds, and is fitted only if need be."""

    def __init__(self, live: Live) -> None:
        self.model, self.options, self._live = live.model, live.options, live

    @cached_property
    def history(self) -> History:
        return self._live.history

    @cached_property
    def fit(self) -> Fit:  # type: ignore[override]
        return self._live.fit()

    @property
    def dataset(self) -> Dataset:  # type: ignore[override]
        return self.history.dataset

    def update(self, data: Any = None, **options: Any) -> Posterior:
        if not options and (live := self._live.after(data)):
            return LivePosterior(live)
        return super().update(data, **options)

    def _after_one_row(self, data: Any) -> None:
        """Its own rules have been tried already."""

    def sample(self, count: int = 1, seed: int | np.random.Generator | None = None) -> dict[str, Array]:
        return self._live.sample(count, seed) if type(count) is int and count > 0 else super().sample(count, seed)


class Groups(Shown, FittedGroups[Posterior]):
    """A separate posterior for each level of the column `by`."""

    def to_dict(self, level: float | None = None) -> dict[str, Any]:
        return {"format": FORMAT, "by": self.by, "groups": {key: one.to_dict(level) for key, one in self.items()}}

    def summary(self, level: float | None = None, sketches: bool = False) -> str:
        return "\n\n".join(f"{self.heading(key)}\n{one.summary(level, sketches)}" for key, one in self.items())

    def heading(self, level: str) -> str:
        return printable(f"{self.by} = {level}")
