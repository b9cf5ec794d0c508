"""A compiled spec."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from bayesc import model as checker
from bayesc import syntax
from bayesc.api.fitting import Timings, checked_options, fit_graph
from bayesc.api.posterior import Posterior
from bayesc.data import Dataset, bind
from bayesc.errors import SpecError

Settings = Mapping[str, Any] | Sequence[str]


class Model:
    """A spec that has been parsed and checked, ready to be fitted to any data."""

    def __init__(self, text: str, source: str = "<spec>") -> None:
        self.text, self.source = text, source
        self.program = checker.check(syntax.parse(text, source))

    def __repr__(self) -> str:
        return self.text.strip()

    def bind(self, data: Any = None, set: Settings = (), encoding: str | None = None) -> Dataset:
        """The columns that this spec takes from one source of data, or from a list of them."""
        sources = [] if data is None else list(data) if isinstance(data, list | tuple) else [data]
        return bind(self.program.wants, sources, set, encoding)

    def fit(
        self, data: Any = None, *, set: Settings = (), encoding: str | None = None, predict: Any = None, **options: Any
    ) -> Posterior:
        """The posterior, given a mapping, a pandas, polars or Arrow table, a path, or a list of these.

        The options are those of `bayesc run`: method, level, seed, draws, chains and threads.
        """
        timings = Timings()
        with timings.of("data"):
            dataset = self.bind(data, set, encoding)
        return self.fit_dataset(dataset, timings, predict=predict, **options)

    def fit_dataset(self, dataset: Dataset, timings: Timings, **options: Any) -> Posterior:
        predict = options.pop("predict", None)
        checked = checked_options(**options)
        with timings.of("model"):
            graph = checker.elaborate(self.program, dataset, predict=predict)
        return Posterior(self, dataset, checked, fit_graph(graph, checked, timings))


def compile(text: str) -> Model:
    """The model that a spec's text describes."""
    return Model(text)


def load(path: str | PathLike[str]) -> Model:
    """The model in a `.bayes` file."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SpecError(
            f"cannot read {path}: {error.strerror}", fix="check the path, or give the text with -e"
        ) from None
    except UnicodeError as error:
        raise SpecError(f"cannot read {path}: {error}", fix="save the spec as UTF-8") from None
    return Model(text, str(path))
