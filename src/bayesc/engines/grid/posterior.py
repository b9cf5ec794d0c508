"""The posterior's total mass and its nodes, by the quick rule if that converges and else by the thorough one."""

import math

import numpy as np
from scipy import special

from bayesc.engines.grid import lattice
from bayesc.engines.grid.lines import Sample
from bayesc.engines.grid.nested import Nested, axes_in_order
from bayesc.engines.grid.search import search
from bayesc.engines.grid.tails import Tails
from bayesc.engines.grid.target import NotConverged, Target
from bayesc.engines.walls import RAYS, rounding_walls
from bayesc.errors import ImproperError
from bayesc.expr import Array
from bayesc.numerics.tails import Verdict

ACCEPTED = 1e-4  # the largest estimated error, relative to the mass or to a spread
_MOST_POINTS = 6e6  # for the sake of memory, as the nodes are kept
_MOST_BEFORE_SAMPLING = 4e5  # points, which take about as long as a sampler and its summaries
_FEWEST_NODES = 60  # along an axis, by the thorough rule
_BY_INTERPOLATION = 1e-5  # the error that a polynomial may add to the log mass: a little over its tolerance
_SEEDS = 300
_OVERFLOW = 340  # exp(z) squared is no double soon after


class Posterior:
    def __init__(self, target: Target, lattice_only: bool = False) -> None:
        self.target = target
        self.problems: list[str] = []
        self.layout, self.rays = search(target)
        self.tails = Tails(target, self.layout, self.rays)
        self.lattice: lattice.Lattice | None = None
        self.strided = False  # some integers stand for their neighbours as well
        far = self.tails.along_rays()
        if alarmed := bool(far.suspect[0]):
            self._check_proper(far)
        rivals = [mode for mode in self.layout.modes if mode is not self.rays.mode]
        if self.rays.mode.converged and not target.integer.any() and not any(mode.converged for mode in rivals):
            if lattice_only:
                target.begin(_MOST_BEFORE_SAMPLING)
            found = lattice.fit(target, self.rays)
            self.lattice = found if found and all(map(found.resolves, rivals)) else None
        if self.lattice:
            self.points, self.weights, self.log_mass = self.lattice.points, self.lattice.weights, self.lattice.log_mass
            self.error = self.lattice.error + _BY_INTERPOLATION * bool(target.interpolated)
            target.tests = []  # they have proved harmless
        elif lattice_only:
            raise NotConverged("the posterior is not one smooth hill")
        else:
            target.begin()
            fewest = _FEWEST_NODES ** int(np.sum(~target.integer))
            target.expect(fewest * math.prod(map(len, self.layout.listed.values())))
            if not target.affordable(fewest):
                raise NotConverged("the grid would take too long, as the density is expensive to evaluate")
            if self.tails.at_poles(target.scale.log_density)[0]:
                raise _improper("its density has a pole", "keep the scale of the data's distribution away from 0")
            if not alarmed and target.size > 1:
                self._check_proper(far)
            self._integrate()
        self.layout = self.layout._replace(log_mass=self.log_mass)
        if self.lattice and np.isfinite(self.lattice.log).all():
            return  # its nodes surround the mass, and none of them met a wall
        scale, points = target.scale, self.resampled(RAYS)
        self.problems += rounding_walls(target.evaluate, points, scale.log_density, scale.split, ~target.integer)

    def complain(self, problem: str) -> None:
        if problem not in self.problems:
            self.problems.append(problem)

    def check(self, total: Sample, what: str) -> float:
        """The error of another pass over the posterior, which must find the same mass. A large one is a problem."""
        error = max(total.error[0] / np.abs(total.features).max(initial=1), abs(total.log[0] - self.log_mass))
        if not error < ACCEPTED + self.error:
            self.complain(f"the grid could not resolve {what}: its relative error may be {error:.1g}")
        return float(error)

    def resampled(self, count: int, power: float = 1) -> Array:
        """Nodes that stand for equal shares of the mass; with a lower power of the weights, more lie in the tails."""
        sums = (self.weights**power).cumsum()
        return self.points[:, np.searchsorted(sums, (np.arange(count) + 0.5) / count * sums[-1])]

    def _check_proper(self, on_rays: Verdict) -> None:
        target, in_doubt = self.target, False
        for axis in range(target.size):
            found, exact = self.tails.along_axis(axis) if target.size > 1 else (on_rays, True)
            in_doubt |= found.in_doubt[0] or (on_rays.infinite[0] and not exact)
            if found.infinite[0]:
                name = target.name(axis)
                cause = f"the density of {name} falls too slowly or not at all toward an end of its range"
                raise _improper(cause, f"give {name} a proper prior that rules that end out, or add data that do")
        if in_doubt and not target.proper_prior:
            self.complain("the posterior may be improper: its density does not fall away in every direction")
        target.begin()

    def _integrate(self) -> None:
        """A line can miss one of several peaks, so a pass in another order must find the same mass."""
        target = self.target
        several = target.size == 2 or len(self.layout.modes) > 1
        firsts = [None, *np.flatnonzero(~target.stepped).tolist()[1:2]] if several else [None]
        agreed, self.log_mass = 0, -np.inf
        for first in firsts * 3:
            target.begin(_MOST_POINTS)
            nested = Nested(target, self.layout, axes_in_order(target, first), keep_nodes=True)
            _, total, nodes = nested.whole()
            log_mass, error = float(total.log[0]), float(total.error[0])
            if log_mass < self.layout.log_mass - 2 and not agreed:  # the guess was high, so too much was skipped
                self.layout = self.layout._replace(log_mass=log_mass)
                continue
            if not nodes or not len(nodes.line) or not error < ACCEPTED:
                raise NotConverged(f"the grid does not converge: its relative error is still {error:.1g}")
            gain = log_mass - self.log_mass
            if gain > ACCEPTED / 3:
                agreed, self.log_mass, self.error, self.strided = 1, log_mass, error, nested.strided
                self.points, self.weights = nodes.points, special.softmax(nodes.log_weights)
                self.layout = self.layout._replace(log_mass=log_mass, seeds=self.resampled(_SEEDS, 0.25))
            elif gain > -ACCEPTED / 3:
                agreed, self.error = agreed + 1, max(self.error, abs(gain))
            if agreed == len(firsts):
                break
        else:
            raise NotConverged("the grid does not converge: it finds different masses along different axes")
        for axis in np.flatnonzero(target.logarithmic).tolist():
            self._check_overflow(axis)

    def _check_overflow(self, axis: int) -> None:
        """Mass that is cut off where numbers overflow looks just like mass that ends at a wall."""
        for side in (-1, 1):
            far = side * self.points[axis]
            edge = far.argmax()
            limit = min(_OVERFLOW, self.target.ceilings[axis] - 1) if side > 0 else _OVERFLOW
            if limit < far[edge] < 800 and self.weights[far > 0.95 * far[edge]].sum() > 1e-6:
                beyond = self.points[:, edge : edge + 1].copy()
                beyond[axis] *= 1.05
                if self.target.log_density(beyond)[0] == -np.inf:
                    raise NotConverged(f"the grid cannot follow {self.target.name(axis)} beyond double precision")


def _improper(cause: str, fix: str) -> ImproperError:
    return ImproperError(f"the posterior is improper: its mass is infinite, as {cause}", fix=fix)
