"""A fit that remembers what an update needs of its data."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

from bayesc.data import Dataset
from bayesc.errors import MethodError
from bayesc.fit.fitted import Fitted

if TYPE_CHECKING:
    from bayesc.updating.history import History


Waiting = tuple[Any, "Waiting"] | None  # the latest batch, and the rest, which posteriors can share without copying


def in_order(waiting: Waiting) -> list[Any]:
    batches = []
    while waiting:
        batch, waiting = waiting
        batches.append(batch)
    return batches[::-1]


class Updatable(Fitted):
    from_history = False  # it was fitted to its history, in which statistics may stand for rows

    @cached_property
    def history(self) -> History:
        """What an update needs of the data seen so far."""
        from bayesc.updating.history import History

        if self.stands_for != "posterior":
            fix = "write the spec that you want, and use its `fit`, or `start` for a prior that will be updated"
            raise MethodError("a prior, or one run of a sensitivity analysis, cannot be updated or saved", fix=fix)
        return History.of(self.model.program, self.dataset, self.graph)

    def fitted_to(self, history: History, predict: Dataset | None) -> Self:
        self.history, self.from_history, self.changes = history, True, {"predict": predict}
        return self


U = TypeVar("U", bound=Updatable)
