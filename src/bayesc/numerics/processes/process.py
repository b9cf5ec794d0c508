"""Independent processes with one kernel, each on its own points, and the way in which each is solved."""

from functools import cached_property
from typing import Any

import numpy as np

from bayesc.numerics import effort
from bayesc.numerics.arrays import Array
from bayesc.numerics.grouping import groups_by_size
from bayesc.numerics.processes.evidence import Evidence
from bayesc.numerics.processes.kernels import Kernel

MOST_DENSE = 5000  # points of one process: its matrix takes 200 MB, and each factor of it a second
WORTH_A_SPECTRUM = 10  # cases, as one eigendecomposition takes about as long as so many Cholesky factors
_AT_ONCE = 1 << 22  # numbers in the covariances of all the points with some combinations
_FILTERED_FROM = 100  # points, below which loading the compiled filter takes longer than it saves


class Process:
    """`points` is (points, coordinates), and `groups` numbers the process of each from 0."""

    def __init__(self, kernel: Kernel, points: Array, groups: Array) -> None:
        self.kernel, self.points, self.groups, self.size = kernel, points, groups, len(points)
        sizes = np.bincount(groups)
        self.group_count, self.largest = len(sizes), int(sizes.max())
        self.filtered = kernel.is_markov and points.shape[1] == 1 and self.largest >= _FILTERED_FROM
        self.held = self.size if self.filtered else int(sizes @ sizes)  # numbers, while it is solved
        self.work = 20 * self.size if self.filtered else 3 * self.held + int(sizes**2 @ sizes) // 100
        self.many_cases: dict[Any, Any] = {}  # by what the cases share
        self.stacks = list(groups_by_size(groups, np.lexsort((points[:, 0], groups))))

    @cached_property
    def _dense(self) -> list[Any]:
        from bayesc.numerics.processes.dense import Dense

        return [
            Dense(self.kernel, self.points[members], WORTH_A_SPECTRUM, self.work * members.size // self.size)
            for _, members in self.stacks
        ]

    @cached_property
    def _solvers(self) -> list[Any]:
        if not self.filtered:
            return self._dense
        from bayesc.numerics.processes.markov import Markov

        return [Markov(self.kernel, self.points[members]) for _, members in self.stacks]

    def _each(self, task: str, seen: Evidence) -> list[tuple[Array, tuple[Array, ...]]]:
        return [
            (at, getattr(solver, task)(_of_stack(seen, groups, at)))
            for solver, (groups, at) in zip(self._solvers, self.stacks, strict=True)
        ]

    def _by_point(self, task: str, seen: Evidence) -> Array:
        found = self._each(task, seen)
        first = found[0][1][0]
        whole = np.empty((len(first), self.size, *first.shape[3:]))
        for at, parts in found:
            whole[:, at] = parts[0]
        return whole

    def decompose(self, seen: Evidence) -> None:
        """Keeps the eigendecompositions that serve these cases at any amplitude and noise."""
        for solver, (groups, at) in zip(self._dense, self.stacks, strict=True) if not self.filtered else ():
            list(solver.with_spectra(_of_stack(seen, groups, at), fewest=1))

    def is_thin(self, arguments: Array) -> bool:
        """Whether its matrix has a low rank at one set of arguments, so that each length costs little."""
        return not self.filtered and self._dense[0].thin_root(arguments) is not None

    def whiten(self, seen: Evidence) -> tuple[Array, Array]:
        """Columns whose inner products are the values' under the inverse of K + 1 / h; and log det(I + h K)."""
        found = self._each("whiten", seen)
        effort.spend(self.work * seen.case_count * self.filtered)
        columns = [whitened.reshape(len(whitened), -1, whitened.shape[-1]) for _, (whitened, _) in found]
        return np.concatenate(columns, 1), np.hstack([logs for _, (_, logs) in found]).sum(1)

    def smooth(self, seen: Evidence) -> Array:
        """The posterior mean, for each column."""
        return self._by_point("smooth", seen)

    def variances(self, seen: Evidence) -> Array:
        return self._by_point("variances", seen)

    def combined(self, seen: Evidence, whole: bool = False) -> Array:
        """The posterior variance of the combination that each column weighs; if `whole`, their covariance."""
        unseen = np.flatnonzero(((seen.weights == 0) & seen.values.any(-1)).any(0))
        step, found = max(1, _AT_ONCE // (self.size * (seen.values.shape[-1] + len(unseen)))), []
        for start in range(0, seen.case_count, step):
            some = seen.cases(slice(start, start + step))
            product = self._times_covariance(some, unseen)
            found.append(some.values.mT @ product if whole else np.maximum((some.values * product).sum(1), 0))
        return np.concatenate(found)

    def _times_covariance(self, seen: Evidence, unseen: Array) -> Array:
        """Smoothing multiplies by the covariance times h. Where h is 0, it takes what is explained off the prior's."""
        divisors = seen.weights.copy()
        divisors[:, unseen] = 0
        columns = seen.values / np.where(divisors > 0, divisors, np.inf)[..., None]
        if not len(unseen):
            return self.smooth(seen._replace(values=columns)) / seen.scale[:, None, None]
        apart = np.linalg.norm(self.points[:, None] - self.points[unseen], axis=-1)
        prior = self.kernel.covariance(np, apart, seen.arguments.swapaxes(0, 1)[..., None, self.groups[unseen]])
        prior = (prior * (self.groups[:, None] == self.groups[unseen])) @ seen.values[:, unseen]
        return prior + self.smooth(seen._replace(values=columns / seen.scale[:, None, None] - prior))

    def gradient(self, seen: Evidence, of_gram: Array, of_log: float, moved: Array) -> tuple[Array, Array, Array]:
        """What the derivatives of one case's `whiten` need, given the adjoints of its inner products and logarithm.

        That is the residuals and the variances at the points that are seen; and, for each of the slightly `moved` sets
        of arguments, a number that changes as the function does.
        """
        if self.filtered:
            ends = np.zeros(0)
            if len(moved):
                whitened, logs = self.whiten(seen._replace(arguments=moved))
                ends = (whitened @ of_gram * whitened).sum((1, 2)) + of_log * logs
            return (seen.values - self.smooth(seen))[0], self.variances(seen)[0], ends
        residuals, variances, ends = np.empty(seen.values.shape[1:]), np.empty(self.size), np.zeros(len(moved))
        for solver, (groups, at) in zip(self._dense, self.stacks, strict=True):
            found = solver.gradient(_of_stack(seen, groups, at), of_gram, of_log, moved[..., groups])
            residuals[at], variances[at], ends = found[0][0], found[1][0], ends + found[2]
        return residuals, variances, ends

    def colour(self, arguments: Array, values: Array, nugget: float, transposed: bool = False) -> Array:
        """The values times the Cholesky factor of K, whose diagonal gains the share `nugget`."""
        seen = Evidence(arguments, np.array([1 / nugget]), np.ones((1, self.size)), values)
        return self._by_point("colour_transposed" if transposed else "colour", seen)

    @cached_property
    def factor_places(self) -> tuple[Array, Array]:
        """The rows and the columns of the entries of that factor."""
        pairs = [[members[:, k].ravel() for k in np.tril_indices(members.shape[1])] for _, members in self.stacks]
        rows, columns = np.hstack(pairs)
        return rows, columns

    def factor(self, arguments: Array, nugget: float) -> Array:
        """Those entries, for each case."""
        lowers = (
            solver.root(arguments[..., groups], nugget)
            for solver, (groups, _) in zip(self._dense, self.stacks, strict=True)
        )
        return np.hstack([lower[..., np.tri(lower.shape[-1], dtype=bool)].reshape(len(lower), -1) for lower in lowers])

    def draw(self, seen: Evidence, count: int, rng: np.random.Generator) -> Array:
        """From the posterior, less its mean: a draw from the prior, less what noisy sight of it would tell."""
        shape = (1, self.size, count) if seen.case_count == 1 else (count, self.size, 1)
        drawn = self.colour(seen.arguments, rng.standard_normal(shape), 1e-13)
        if seen.weights.any():
            precisions = (seen.scale[:, None] * seen.weights)[..., None]
            noise = rng.standard_normal(shape) / np.sqrt(np.where(precisions > 0, precisions, 1))
            drawn -= self.smooth(seen._replace(values=drawn + noise))
        return drawn[0].T if seen.case_count == 1 else drawn[..., 0]


def _of_stack(seen: Evidence, groups: Array, members: Array) -> Evidence:
    return Evidence(seen.arguments[..., groups], seen.scale, seen.weights[:, members], seen.values[:, members])
