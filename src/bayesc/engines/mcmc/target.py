"""The density that a sampler follows, at points on the unconstrained scale: one point to a row."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from bayesc.engines.mcmc.labellings import Labellings, LabelSearch
from bayesc.engines.mcmc.workers import Workers
from bayesc.engines.walls import RAYS, rounding_walls
from bayesc.errors import MethodError
from bayesc.expr import Array, Node, Program, substitute_all
from bayesc.plan.parameters.standardise import Latent, standardise
from bayesc.plan.parameters.starts import starting_points
from bayesc.plan.parameters.unconstrain import unconstrain
from bayesc.plan.part import Part
from bayesc.plan.symmetry import exchanges

T = TypeVar("T")

_CHUNK = 5e7  # instructions in one job
_FEW = 64  # points, as in a search, which are shared out in smaller jobs
_PER_ELEMENT = 10  # instructions that NumPy is worth for each element that it computes
_WORTH_A_SECOND_MODULE = 2e5  # instructions for a point, from which thousands repay code with no gradient
_MOST_LOG_JACOBIAN = 40  # for one axis: a stand-in 1e17 times narrower than the prior
_NUDGE, _PROBES = 1e-4, 48  # in measuring the likelihood of a latent


class Target:
    """Evaluated by NumPy, with no gradient."""

    _lanes = 1  # points that cost no more than one

    def __init__(self, part: Part, workers: Workers) -> None:
        self.part, self.workers, self.scale = part, workers, unconstrain(part, rings=True)
        self.size = self.scale.size
        self._naturals = [change.value for change in self.scale.changes]
        self._settings: dict[str, Array] = {}
        self._formula = self.scale.log_density
        self.labels = LabelSearch(part)

    @property
    def is_log_concave(self) -> bool:
        """And proper, so that it has one mode."""
        return self.part.proper_prior and not self.labels.curved

    @cached_property
    def _density(self) -> Program:
        return Program([self._formula])

    @property
    def cost(self) -> int:
        """About how many instructions one point takes."""
        return _PER_ELEMENT * self._density.cost

    def _evaluate(self, points: Array) -> Array:
        (values,) = self._density(self._values(points))
        return values if len(values) == len(points) else np.broadcast_to(values, len(points))

    def _values(self, points: Array) -> dict[str, Array]:
        return self.scale.split(points.T) | self._settings

    def _in_chunks(self, function: Callable[[Array], T], points: Array, task: str) -> list[T]:
        length = max(1, int((_CHUNK if len(points) > _FEW else _CHUNK / 8) / max(self.cost, 1)))
        length -= length % (16 if length > 16 else 4 if length > 4 else 1)  # log densities come 4 or 16 at a time
        length += -length % self._lanes
        jobs = [partial(function, points[start : start + length]) for start in range(0, len(points), length)]
        return self.workers.run(jobs, self.cost * len(points) * (len(jobs) > 1), task)

    def log_density(self, points: Array) -> Array:
        if self.cost * len(points) < _CHUNK / 16:
            values = self._evaluate(points)
        else:
            values = np.concatenate(self._in_chunks(self._evaluate, points, "sampling"))
        return np.where(values < np.inf, values, -np.inf)

    def of_columns(self, columns: Array) -> Array:
        """The log density, as the searches of `numerics` call it."""
        return self.log_density(np.ascontiguousarray(columns.T))

    @cached_property
    def _to_natural(self) -> Program:
        return Program([node for node in self._naturals if node.op != "unknown"])

    def natural(self, points: Array) -> dict[str, Array]:
        """The free unknowns on their own scale, with the points in the last axis. They may be views of the points."""
        values = self._values(points)
        computed = iter(self._to_natural(values))
        found = (np.ascontiguousarray(values[x.attr]) if x.op == "unknown" else next(computed) for x in self._naturals)
        return {
            free.name: np.broadcast_to(value, (*free.node.shape, len(points)))
            for free, value in zip(self.part.free, found, strict=True)
        }

    def relabelled(self, points: Array, labellings: Labellings, which: Array) -> Array:
        """Each point under the labelling that `which` gives it."""
        moved = self._from_natural(labellings.relabelled(self.natural(points), which), points)
        return np.where((which != 0)[:, None] & np.isfinite(moved).all(1, keepdims=True), moved, points)

    def swapped(self, points: Array) -> Array:
        """The points with each pair of labels exchanged in the unknowns that have them, and the rest unchanged."""
        curved = [free for free in self.part.free if free.name in self.labels.curved]
        values = exchanges(curved, self.labels.alike, self.natural(points))
        moved = np.concatenate([points[:0], *(self._from_natural(each, points) for each in values)])
        return moved[np.isfinite(moved).all(1)]

    def _from_natural(self, values: dict[str, Array], near: Array) -> Array:
        return self.scale.inverted(values, near.T).T

    def walls(self, points: Array) -> list[str]:
        """A problem, if rounding confines these draws."""
        some = points[np.linspace(0, len(points) - 1, RAYS).astype(int)].T
        return rounding_walls(self.of_columns, some, self._formula, lambda at: self._values(at.T))

    def candidates(self, count: int, rng: np.random.Generator) -> Array:
        """Dispersed points, at some of which the density may be 0."""
        return np.ascontiguousarray(starting_points(self.scale, count, rng).T)

    def starts(self, count: int, rng: np.random.Generator, among: int = 4) -> Array:
        """Dispersed points of positive density, each the best `among` some, since some sources give wild ones."""
        found: list[Array] = []
        for tries in (1, 4, 16, 64, 64, 64):
            points = self.candidates(count * among * tries, rng)
            log_densities = self.log_density(points).reshape(-1, among)
            best = log_densities.argmax(1) + np.arange(0, len(points), among)
            found += list(points[best[log_densities.max(1) > -np.inf]])
            if len(found) >= count:
                break
        if not found:
            names = ", ".join(free.name for free in self.part.free)
            raise MethodError(
                f"the sampler found no value of {names} that makes the data possible",
                fix="check the data against the model, and give priors that keep every argument in its domain",
            )
        return np.array([found[k % len(found)] for k in range(count)])


class Differentiable(Target):
    """Compiled, with its gradient, and with its latents standardised."""

    def __init__(self, part: Part, workers: Workers, in_bulk: bool = False, standardised: bool = True) -> None:
        from bayesc.codegen import Compiled, without_gradient

        super().__init__(part, workers)
        self.latents, moved, self._formula = standardise(self.scale) if standardised else ([], {}, self._formula)
        self._naturals = substitute_all(self._naturals, moved)
        settings = [node for latent in self.latents for node in (latent.precision, latent.observation)]
        self._settings = {node.attr: np.zeros((*node.shape, 1)) for node in settings}
        self.compiled = Compiled(self._formula, self.scale.unknowns, settings)
        is_worth = in_bulk and not self.latents and self.cost > _WORTH_A_SECOND_MODULE
        self._in_bulk = without_gradient(self._formula, self.scale.unknowns) if is_worth else None
        self._axes = {latent.unknown: self.scale.axes_of([latent.unknown]) for latent in self.latents}
        self._unstandardised = Program(list(moved.values()))
        self._standardised = Program([latent.standardised for latent in self.latents])
        self.trust = [1.0] * len(self.latents)  # the share of each latent's likelihood that its stand-in is given
        self._priors = [Program(latent.prior) for latent in self.latents]

    @property
    def cost(self) -> int:
        return self.compiled.code.cost

    def _evaluate(self, points: Array) -> Array:
        return self._in_bulk(points) if self._in_bulk else self.compiled(points)[0]

    def with_gradient(self, points: Array) -> tuple[Array, Array]:
        """The log density and its gradient."""
        values, gradients = zip(*self._in_chunks(self.compiled, points, "warming up"), strict=True)
        return np.concatenate(values), np.concatenate(gradients)

    def candidates(self, count: int, rng: np.random.Generator) -> Array:
        points = super().candidates(count, rng)
        for latent in self.latents:
            points[:, self._axes[latent.unknown]] = rng.uniform(-2, 2, (count, latent.unknown.size))
        return points

    def scattered(self, count: int, rng: np.random.Generator) -> Array:
        """As `candidates`, but with the latents as far afield as their priors go, wherever their stand-ins are."""
        return self._replaced(super().candidates(count, rng), self._standardised)

    def _from_natural(self, values: dict[str, Array], near: Array) -> Array:
        return self.standardised(super()._from_natural(values, near))

    def standardised(self, plain: Array) -> Array:
        return self._replaced(plain, self._standardised)

    def unstandardised(self, points: Array) -> Array:
        return self._replaced(points, self._unstandardised)

    def restandardise(self, points: Array, rng: np.random.Generator) -> Array:
        """Fit each latent's stand-in to the likelihood near `points`, and return those in the new coordinates."""
        if not self.latents:
            return points
        plain = self.unstandardised(points)
        probes = points[np.linspace(0, len(points) - 1, min(len(points), _PROBES)).astype(int)]
        updates: dict[Node, Array] = {}
        for latent, prior, trust in zip(self.latents, self._priors, self.trust, strict=True):
            h, updates[latent.observation] = self._stand_in(latent, prior, probes, rng)
            updates[latent.precision] = trust * h
        least = self.log_density(points[:: len(points) // _PROBES + 1]).min()
        least -= abs(least) + _MOST_LOG_JACOBIAN * self.size
        before = {node: self._settings[node.attr] for node in updates}
        self._set(updates)
        moved = self.standardised(plain)
        if (self.log_density(moved) > least).all():
            return moved
        self._set(before)  # rounding spoiled the way there and back, as it can far from the posterior
        return points

    def _stand_in(self, latent: Latent, prior: Program, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The curvature is taken with every other z held still, which integrates a nested latent out of its parent."""
        axes, size, count = self._axes[latent.unknown], latent.unknown.size, len(points)
        points = np.vstack([points, points])
        points[count:, axes] += np.where(rng.random((count, size)) < 0.5, -_NUDGE, _NUDGE)
        effects, precisions, prior_scores = (values.reshape(size, -1).T for values in prior(self._values(points)))
        p = self._settings[latent.precision.attr].ravel() + precisions
        scores = self.with_gradient(points)[1][:, axes] * np.sqrt(p) - prior_scores
        moves = effects[count:] - effects[:count]
        h = np.sum((scores[:count] - scores[count:]) * moves, axis=0) / np.sum(moves**2, axis=0)
        # Where the prior is very narrow, the likelihood's score is lost in the rounding of the prior's own.
        y = np.sum((effects + scores / h) / p, axis=0) / np.sum(1 / p, axis=0)
        informed = (h > 1e-4 * np.median(precisions, axis=0)) & np.isfinite(h + y)
        return np.where(informed, h, 0), np.where(informed, y, 0)

    def _set(self, settings: dict[Node, Array]) -> None:
        for node, values in settings.items():
            self._settings[node.attr] = values.reshape(*node.shape, 1)
            self.compiled.set(node, values)

    def _replaced(self, points: Array, program: Program) -> Array:
        """The points, with each latent's coordinates as the program gives them."""
        result = points.copy()
        for latent, values in zip(self.latents, program(self._values(points)), strict=True):
            result[:, self._axes[latent.unknown]] = values.reshape(latent.unknown.size, -1).T
        return result
