"""A spec that has been parsed and checked, and the steps from its data to a fit."""

from collections.abc import Callable, Mapping, Sized
from typing import Any, Generic

from bayesc import syntax
from bayesc.data import Dataset, bind
from bayesc.data.options import DEFAULTS, ReadOptions
from bayesc.data.reading import Readings
from bayesc.data.settings import Settings
from bayesc.engines.result import Options
from bayesc.errors import MethodError
from bayesc.expr import Array, Node
from bayesc.expr.operations.record import COMPILED_STEPS
from bayesc.fit.fitted import F
from bayesc.fit.stages import FRESH, Randomness, Timings, checked_options, fit_graph
from bayesc.model import Ahead, check, elaborate


def _compiled_scan(node: Node) -> Callable[..., Array] | None:
    from bayesc.codegen.lowering import lower
    from bayesc.codegen.recurrence import compiled_step

    return compiled_step(node, lower)


COMPILED_STEPS["scan"] = _compiled_scan


class Compiled(Generic[F]):
    """Every fit of it is a `result_type`, so that `bayesc.Model` gets whole posteriors back from the layers below."""

    def __init__(self, text: str, source: str, result_type: type[F]) -> None:
        self.text, self.source, self.result_type = text, source, result_type
        self.program = check(syntax.parse(text, source))

    def bind(
        self, data: Any = None, set: Settings = (), read: ReadOptions = DEFAULTS, readings: Readings | None = None
    ) -> Dataset:
        """The columns that this spec takes from one source of data, or from a list of them."""
        return bind(self.program.wants, sources_of(data), set, read, readings)

    def fit_dataset(
        self, dataset: Dataset, options: Options, timings: Timings, earlier: Randomness = FRESH, **changes: Any
    ) -> F:
        """`changes` go to `model.elaborate`: other constants or priors, or new rows."""
        with timings.of("model"):
            graph = elaborate(self.program, dataset, **changes)
        fitted = self.result_type(self, dataset, options, fit_graph(graph, options, timings, earlier))
        fitted.changes = changes
        return fitted

    def bind_new_rows(self, predict: Any, read: ReadOptions, fitted: Dataset) -> Dataset | None:
        if predict is None or isinstance(predict, Ahead):
            return predict
        return bind(self.program.wants, sources_of(predict), read=read._replace(sheet=None), lookups=fitted.lookups)


def split_options(given: Mapping[str, Any]) -> tuple[ReadOptions, Options]:
    """The keywords of a call, checked: those that say how its data are read, and those of its fit."""
    rest = dict(given)
    return ReadOptions.taken_from(rest), checked_options(**rest)


def rows_or_ahead(predict: Any, ahead: int | None) -> Any:
    """The rows to predict at, which `ahead` gives as a number of steps."""
    if ahead is None:
        return predict
    if predict is not None:
        raise MethodError("both predict and ahead say where to predict", fix="give one of them")
    if isinstance(ahead, bool) or not (hasattr(ahead, "__index__") and ahead >= 1):
        raise MethodError(f"ahead is {ahead!r}", fix="give a number of steps, of at least 1")
    return Ahead(int(ahead))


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
