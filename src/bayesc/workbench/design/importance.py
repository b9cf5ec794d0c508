"""Adaptive importance sampling of many small posteriors at once, from quasi-random Student points.

It serves a simulation whose model is not conjugate. A data set on which it does badly is fitted as `run` would.
"""

from __future__ import annotations

from threading import Lock

import numpy as np
from scipy import special

from bayesc.expr import Array, Node, Program, ops, substitute_all, walk
from bayesc.expr.stable import stabilised
from bayesc.numerics.optimise import find_modes
from bayesc.numerics.rules import kronecker
from bayesc.plan.parameters.starts import starting_points
from bayesc.plan.parameters.unconstrain import Unconstrained, unconstrain
from bayesc.plan.part import Free, Part
from bayesc.workbench.design.analysis import Analysis
from bayesc.workbench.design.study import Values

_MOST_DIMENSIONS = 8
_DEGREES_OF_FREEDOM = 5
_POINTS, _ADAPTING_POINTS = 512, 64  # for each dimension
_ROUNDS = 8
_GOOD_SHARE, _LEAST_SHARE = 0.6, 0.3  # of the points, as an effective sample size
_NUMBERS_AT_ONCE = 1 << 19
_ONE_FIT_AT_A_TIME = Lock()  # a fit builds nodes


class Importance:
    def __init__(self, analysis: Analysis, scale: Unconstrained, roots: list[Node], pilot: Values) -> None:
        self.analysis, self.scale = analysis, scale
        self._density, self._roots = Program([stabilised(scale.log_density)]), Program(roots)
        self._width = sum(x[..., 0].size for x in pilot.values())
        starts, modes = starting_points(scale, 6, np.random.default_rng(0)), []
        for i in range(next(iter(pilot.values())).shape[-1]):
            data = {name: x[..., i : i + 1] for name, x in pilot.items()}
            modes.append(find_modes(lambda points, data=data: self._log_density(points, data), starts))  # type: ignore[misc]
        self.has_one_mode = all(len(found) == 1 and found[0].converged for found in modes)
        if self.has_one_mode:
            points = np.array([found[0].point for found in modes])
            within = np.mean([found[0].root @ found[0].root.T for found in modes], axis=0)
            self._centre = points.mean(axis=0)
            self._root = np.linalg.cholesky(within + 2 * np.diag(points.var(axis=0)))

    @staticmethod
    def of(analysis: Analysis, pilot: Values) -> Importance | None:
        """None unless the queries are plain, and are about a few continuous parameters with one mode."""
        study, observations = analysis.study, analysis.study.graph.observations
        if analysis.closed is not None or any(one.summary or one.weight is not None for one in observations):
            return None
        seen = [(one.law, one.node) for one in study.statistics]
        seen += [(one.law, one.value) for one in observations]
        arguments = [argument for query in study.queries for argument in query.args]
        free = [
            Free(study.graph.quantities[name].node, law.domain, *law.bounds(), law)
            for name, law in study.priors.items()
            if name in study.parameters
        ]
        known = {*(one.name for one in free), *pilot}
        if any(node.op == "query" or not node.unknowns <= known for node in walk(arguments)):
            return None
        if any(one.domain.discrete or one.prior.has_points for one in free):
            return None
        if sum(one.dimension for one in free) > _MOST_DIMENSIONS:
            return None
        terms = [*(one.prior.log_density(one.node) for one in free), *(law.log_density_anywhere(x) for law, x in seen)]
        scale = unconstrain(Part(tuple(free), ops.add(*map(ops.total, terms))))
        roots = [ops.broadcast(argument, query.shape) for query in study.queries for argument in query.args]
        found = Importance(analysis, scale, substitute_all(roots, scale.natural), pilot)
        return found if found.has_one_mode else None

    def answers(self, data: Values, rng: np.random.Generator) -> Array:
        count = next(iter(data.values())).shape[-1]
        chunk = max(1, _NUMBERS_AT_ONCE // (_POINTS * self.scale.size * self._width))
        parts = ({name: x[..., start : start + chunk] for name, x in data.items()} for start in range(0, count, chunk))
        with np.errstate(all="ignore"):
            return np.hstack([self._answers(part, rng) for part in parts])

    def _answers(self, data: Values, rng: np.random.Generator) -> Array:
        count, size = next(iter(data.values())).shape[-1], self.scale.size
        centres, roots = np.tile(self._centre, (count, 1)), np.tile(self._root, (count, 1, 1))
        for _ in range(_ROUNDS):
            points, weights, share = self._weighted(data, centres, roots, _ADAPTING_POINTS * size, rng)
            centres = np.einsum("cp,cpd->cd", weights, points)
            spread = np.einsum("cp,cpd,cpe->cde", weights, *[points - centres[:, None]] * 2)
            kept = 1 / (share * weights.shape[1])  # so that a few heavy points cannot shrink it to nothing
            roots = np.linalg.cholesky(0.8 * spread + kept[:, None, None] * roots @ roots.transpose(0, 2, 1) / 4)
            if (share > _GOOD_SHARE / np.sqrt(size)).all():
                break
        points, weights, share = self._weighted(data, centres, roots, _POINTS * size, rng)
        arrays = self._roots(self._values(points.reshape(-1, size).T, data))
        rows = [np.broadcast_to(x, (*x.shape[:-1], weights.size)).reshape(-1, *weights.shape) for x in arrays]
        kinds = [query.attr.kind for query in self.analysis.study.queries]
        found = np.concatenate([_estimate(kind, weights, *rows[3 * i : 3 * i + 3]) for i, kind in enumerate(kinds)])
        for i in np.flatnonzero(~(share > _LEAST_SHARE / np.sqrt(size)) | ~np.isfinite(found).all(axis=0)):
            with _ONE_FIT_AT_A_TIME:
                found[:, i] = self.analysis.by_fit({name: x[..., i] for name, x in data.items()})
        return found

    def _weighted(
        self, data: Values, centres: Array, roots: Array, count: int, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        """Points for each data set, their weights, and their effective share."""
        size = self.scale.size
        stratified = (np.arange(count) / count + rng.random()) % 1
        uniform = np.column_stack([stratified, kronecker(count, rng.random(size - 1))])
        scores = special.stdtrit(_DEGREES_OF_FREEDOM, uniform)
        proposal = -(_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(scores**2 / _DEGREES_OF_FREEDOM).sum(axis=1)
        points = centres[:, None] + scores @ roots.transpose(0, 2, 1)
        logs = self._log_density(points.reshape(-1, size).T, data).reshape(len(centres), count) - proposal
        weights = special.softmax(logs, axis=1)
        lost = ~np.isfinite(weights).all(axis=1)
        weights[lost] = 1 / count
        return points, weights, np.where(lost, 1 / count, 1 / (weights**2).sum(axis=1) / count)

    def _log_density(self, points: Array, data: Values) -> Array:
        logs = np.broadcast_to(self._density(self._values(points, data))[0], points.shape[1])
        return np.where(np.isnan(logs), -np.inf, logs)

    def _values(self, points: Array, data: Values) -> Values:
        """Each data set beside each of its own points."""
        each = {
            name: x if x.shape[-1] == 1 else x.repeat(points.shape[1] // x.shape[-1], -1) for name, x in data.items()
        }
        return self.scale.split(points) | each


def _estimate(kind: str, weights: Array, body: Array, event: Array, p: Array) -> Array:
    weights = weights * event
    weights = weights / weights.sum(axis=-1, keepdims=True)
    if kind != "Q":
        return np.where(weights > 0, weights * body, 0).sum(axis=-1)
    order = body.argsort(axis=-1)
    place = (np.take_along_axis(weights, order, -1).cumsum(axis=-1) < p).sum(axis=-1, keepdims=True)
    return np.take_along_axis(body, np.take_along_axis(order, place.clip(max=body.shape[-1] - 1), -1), -1)[..., 0]
