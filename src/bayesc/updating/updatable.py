"""A fit that remembers what an update needs of its data."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from bayesc.errors import MethodError
from bayesc.fit.fitted import Fitted

if TYPE_CHECKING:
    from bayesc.updating.history import History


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


U = TypeVar("U", bound=Updatable)
