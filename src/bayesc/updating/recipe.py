"""What a posterior was made from. This is pickled in place of its graph and its marginals, which hold code."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from bayesc.data import Dataset
from bayesc.engines.result import Options
from bayesc.fit.compiled import Compiled
from bayesc.fit.stages import Randomness, Solved, Timings, randomness_of
from bayesc.plan.part import Part

if TYPE_CHECKING:
    from bayesc.updating.history import History


class Recipe(NamedTuple):
    """It unpickles as the posterior. It holds no marginal, so one that names it as its source makes no cycle."""

    model: Compiled
    data: Dataset | History
    options: Options
    changes: Mapping[str, Any]
    later_rows: Dataset | None
    seed: int | None
    planned: Sequence[Part]
    solved: Sequence[Solved]
    warnings: tuple[str, ...]
    attributes: dict[str, Any]

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        randomness = randomness_of(self.seed, self.planned, self.solved)
        options, changes = replace(self.options, progress=None), dict(self.changes)
        made_from = self.model, self.data, options, changes, self.later_rows, randomness
        return remade, (*made_from, self.warnings, self.attributes)


def remade(
    model: Compiled,
    data: Dataset | History,
    options: Options,
    changes: dict[str, Any],
    later_rows: Dataset | None,
    randomness: Randomness,
    warnings: tuple[str, ...],
    attributes: dict[str, Any],
) -> Any:
    """A sampler's draws are replayed. A closed form or a grid is worked out again, to the same numbers."""
    from bayesc.updating.learning import solved
    from bayesc.updating.predicting import at_rows

    if isinstance(data, dict):
        posterior = model.fit_dataset(data, options, Timings(), randomness, **changes)
    else:
        posterior = solved(model, data, options, randomness=randomness, **changes)
    if later_rows is not None:
        posterior = at_rows(posterior, later_rows)
    posterior.fit = posterior.fit._replace(graph=replace(posterior.graph, warnings=warnings))
    vars(posterior).update(attributes)
    return posterior
