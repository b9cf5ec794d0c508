"""A process over a grid of its kernel's arguments and its noise, from far fewer factors than the grid has points."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from bayesc.numerics.arrays import Array
from bayesc.numerics.interpolation import MOMENT_TOLERANCE, TOLERANCE, Interpolated, Mass
from bayesc.numerics.processes.evidence import Evidence, triangles
from bayesc.numerics.processes.process import WORTH_A_SPECTRUM, Process

Task: TypeAlias = Callable[[Evidence], Array]  # with a row for each case

_ROUNDING = 1e-11  # of a result, relative to its size
_WIDEST = 1.2  # of the log length of a smooth kernel: past it a polynomial needs more lengths than a lattice has
_NO_VARIANCE = 1e-300  # in place of 0, which has no logarithm
_AT_ONCE = 1 << 20  # numbers in the whitened values


def roots(process: Process, seen: Evidence) -> Array:
    """For each case, a flattened triangle R with R'R = values' (K + 1 / h)^-1 values; and then log det(I + h K)."""
    side, step = seen.values.shape[-1], max(1, _AT_ONCE // seen.values[0].size)
    found = np.zeros((seen.case_count, side * side + 1))
    for start in range(0, seen.case_count, step):
        some = slice(start, start + step)
        whitened, found[some, -1] = process.whiten(seen.cases(some))
        found[some, :-1] = triangles(whitened).reshape(len(whitened), -1)
    return found


class ManyCases:
    """For cases that differ from `first` only in the scale, and in the `varying` arguments, which all groups share.

    The coordinates are logarithms, with each amplitude taken against the noise: the scale then needs few terms.
    """

    def __init__(self, process: Process, first: Evidence, varying: list[int]) -> None:
        self._process, self._first, self._varying = process, first, varying
        self._is_amplitude = np.isin(varying, [term[0].first for term in process.kernel.terms])
        self._shapes = [place for place in varying if place not in process.kernel.amplitudes]
        self._side = first.values.shape[-1]
        self._roots = Interpolated(self._root_outputs, self._root_tolerance)
        self._by_spectra = False
        self._means: Interpolated | None = None
        self._mass: Mass | None = None  # over which moments are interpolated, if they are
        self._variances: dict[bytes, Interpolated] = {}  # by the combinations that they are of

    def focus(self, seen: Evidence, weights: Array) -> None:
        """Errors will count by these weights."""
        mass, typical = Mass(self._coordinates(seen), weights), seen.cases(np.array([weights.argmax()]))
        shortest = seen.arguments[weights > 0.2 * weights.max()].min(0)
        self._by_spectra = False
        if len(self._shapes) == 1 and self._process.kernel.is_smooth:
            is_wide = np.ptp(np.log(seen.arguments[:, self._shapes])) > _WIDEST
            self._by_spectra = bool(is_wide) or self._process.is_thin(shortest)
        self._means, self._mass, self._variances = None, None, {}

        def of_means(_: Array) -> Array:
            # A column but the last is a coefficient, of an unknown whose sd is about 1 over its pivot.
            pivots = np.abs(roots(self._process, typical)[0, :-1][:: self._side + 1])
            sds = np.sqrt(self._process.variances(typical)[0])
            return MOMENT_TOLERANCE * np.outer(sds, np.append(pivots[:-1], 1)).ravel()

        def means(at: Array) -> Array:
            return self._process.smooth(self._sharing(at)).reshape(len(at), -1)

        if self._shapes and not self._by_spectra:  # else a few eigendecompositions serve all
            self._roots.focus(mass)
            self._means, self._mass = Interpolated(means, of_means, mass=mass), mass

    def roots(self, seen: Evidence) -> Array:
        if self._by_spectra:
            return roots(self._process, seen)
        most = np.inf
        if not self._process.filtered and len(self._shapes) < 2:
            most = WORTH_A_SPECTRUM * (len(np.unique(seen.arguments[:, self._shapes, 0], axis=0)) - 1)
        found, served = self._roots(self._coordinates(seen), slice(None), most)
        if served.any():
            uppers, diagonal = found[:, :-1].reshape(-1, self._side, self._side), np.arange(self._side)
            pivots = np.exp(uppers[:, diagonal, diagonal])
            uppers[:, diagonal, diagonal] = 1
            found[:, :-1] = (uppers * pivots[..., None]).reshape(len(found), -1)
        return _completed(found, served, seen, lambda rest: roots(self._process, rest))

    def means(self, seen: Evidence) -> Array:
        if not self._means:
            return self._process.smooth(seen)
        found, served = self._means(self._coordinates(seen), slice(None), 0)
        return _completed(found.reshape(len(found), -1, self._side), served, seen, self._process.smooth)

    def variances(self, seen: Evidence, exact: Task) -> Array:
        """Of the points, or of the combinations that the values weigh: whichever `exact` gives."""
        if not self._mass:
            return exact(seen)
        values = seen.values

        def logs(at: Array) -> Array:
            return np.log(exact(self._sharing(at)._replace(values=values)) + _NO_VARIANCE)

        if (key := values.tobytes()) not in self._variances:
            self._variances[key] = Interpolated(logs, lambda x: np.full(len(x), MOMENT_TOLERANCE), mass=self._mass)
        found, served = self._variances[key](self._coordinates(seen), slice(None), 0)
        return _completed(np.exp(found), served, seen, exact)

    def _root_outputs(self, coordinates: Array) -> Array:
        """Each row of the triangle over its pivot, in whose place stands the logarithm."""
        found, diagonal = roots(self._process, self._sharing(coordinates)), np.arange(self._side)
        uppers = found[:, :-1].reshape(-1, self._side, self._side).copy()
        pivots = uppers[:, diagonal, diagonal]
        uppers /= pivots[..., None]
        uppers[:, diagonal, diagonal] = np.log(np.abs(pivots))
        return np.column_stack([uppers.reshape(len(found), -1), found[:, -1]])

    def _root_tolerance(self, typical: Array) -> Array:
        pivots = np.exp(typical[:-1][:: self._side + 1])
        shares = np.outer(1 / pivots, np.append(pivots[:-1], 1))
        shares[-1, -1] = 1 / (1 + pivots[-1] ** 2)
        return TOLERANCE * np.append(shares, 2) + _ROUNDING * np.abs(typical)

    def _coordinates(self, seen: Evidence) -> Array:
        logs = np.empty((seen.case_count, 1 + len(self._varying)))
        logs[:, 0], logs[:, 1:] = np.log(seen.scale), np.log(seen.arguments[:, self._varying, 0])
        logs[:, 1:] += self._is_amplitude * logs[:, :1] / 2
        return logs

    def _cases(self, coordinates: Array) -> Evidence:
        arguments = self._first.arguments.repeat(len(coordinates), 0)
        logs = coordinates[:, 1:] - self._is_amplitude * coordinates[:, :1] / 2
        arguments[:, self._varying] = np.exp(logs)[..., None]
        return self._first._replace(arguments=arguments, scale=np.exp(coordinates[:, 0]))

    def _sharing(self, coordinates: Array) -> Evidence:
        """The nodes of a polynomial have few distinct lengths, so each repays its eigendecomposition."""
        seen = self._cases(coordinates)
        if len(self._shapes) == 1:
            self._process.decompose(seen)
        return seen


def _completed(found: Array, served: Array, seen: Evidence, exact: Task) -> Array:
    if not served.any():
        return exact(seen)
    if not served.all():
        found[~served] = exact(seen.cases(np.flatnonzero(~served)))
    return found
