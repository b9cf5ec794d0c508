"""The separate fits of the levels of a column."""

from collections.abc import Mapping

from bayesc.fit.fitted import F


class FittedGroups(dict[str, F]):
    def __init__(self, by: str, posteriors: Mapping[str, F]) -> None:
        super().__init__(posteriors)
        self.by = by

    @property
    def problems(self) -> list[str]:
        return [f"{self.by} = {level}: {problem}" for level, one in self.items() for problem in one.problems]
