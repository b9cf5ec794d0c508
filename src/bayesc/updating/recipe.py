"""What a posterior was made from. This is pickled in place of its graph and its marginals, which hold code."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bayesc.data import Dataset
from bayesc.fit.stages import Randomness, Timings, randomness_of
from bayesc.updating.updatable import Updatable

if TYPE_CHECKING:
    from bayesc.updating.history import History


_ATTRIBUTES = ("model", "options", "changes", "later_rows", "stands_for", "batch_sheets", "_library")


class Recipe:
    """It unpickles as the posterior. It holds no marginal, so one that names it as its source makes no cycle."""

    def __init__(self, posterior: Updatable) -> None:
        fit, self._attributes = posterior.fit, {name: getattr(posterior, name) for name in _ATTRIBUTES}
        self._data = posterior.history if posterior.from_history else posterior.dataset
        self._solved, self._warnings = (fit.joint.options.seed, fit.planned, fit.solved), fit.graph.warnings

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        attributes = self._attributes | {"options": replace(self._attributes["options"], progress=None)}
        return remade, (self._data, attributes, randomness_of(*self._solved), self._warnings)


def remade(data: Dataset | History, attributes: dict[str, Any], randomness: Randomness, warnings: tuple) -> Any:
    """A sampler's draws are replayed. A closed form or a grid is worked out again, to the same numbers."""
    from bayesc.updating.learning import solved
    from bayesc.updating.predicting import at_rows

    model, options, changes, later_rows = (attributes[name] for name in _ATTRIBUTES[:4])
    if isinstance(data, dict):
        posterior = model.fit_dataset(data, options, Timings(), randomness, **changes)
    else:
        posterior = solved(model, data, options, randomness=randomness, **changes)
    if later_rows is not None:
        posterior = at_rows(posterior, later_rows)
    posterior.fit = posterior.fit._replace(graph=replace(posterior.graph, warnings=warnings))
    vars(posterior).update(attributes)
    return posterior
