"""Fits the parabolas that stand in for a field's likelihood: at the mode first, and then to draws."""

import numpy as np

from bayesc.engines.mcmc.whitened.mapping import KNEE
from bayesc.engines.mcmc.whitened.whitening import Whitening
from bayesc.expr import Array, Program, ops
from bayesc.numerics.optimise import LogDensity, Mode, find_modes, newton
from bayesc.plan.parameters.field_precision import Parabolas
from bayesc.plan.parameters.starts import starting_points

_LENGTHS = np.array([1, 0.5, 2, 0.1, 0.01, 1e-3, 1e-5])  # tried along a Newton step, if the whole of it falls
_NEWTON_STEPS, _ROUNDS = 40, 12
_CLOSE = 0.3  # a rise of log density: the mode is only a place to begin
_SEARCHES = 4
_NEGLIGIBLE = 12.0  # a deficit of log mass
_VALLEY, _FAR = 1.0, 5.0  # a dip of log density, and a number of sds, that part two modes
_NUDGE = 1e-4
_PAIRS = 24  # of opposite z, at which the skews are measured
_EXPLAINED, _SLIGHT = 0.25, 0.3  # the least share of the squared forces, and sum, that repays a fit; chance gives 0.08
_MEAN_ROOT = 3.156  # of sqrt(KNEE^2 + z^2)
_MOST_SKEW = 0.8  # 1 would leave the map flat in one tail
_CUBIC = 0.87 / (2 * KNEE)  # the multiple of z^3 that a skew of 1 takes from the log weight, over a Normal z


class Fitter:
    def __init__(self, whitening: Whitening) -> None:
        self.whitening, self.precision = whitening, whitening.precision
        field = self.precision.field
        self._split = field.scale._replace(changes=tuple(field.latents)).split
        self._symbols = [predictor.symbol.attr for predictor in field.predictors]
        self._predictors = Program([predictor.value for predictor in field.predictors])
        self._derivatives = Program(
            [ops.broadcast(x, one.symbol.shape) for one in field.predictors for x in (one.score, one.curvature)]
        )
        self.concave = True  # as far as has been seen

    def fit(self, hyperparameters: Array, fields: Array, thorough: bool = True) -> None:
        """The mean score and curvature at these points, in rows, which suit a posterior better than its mode's do."""
        precision, anchor = self.precision, hyperparameters.mean(0)
        values = precision.values_of(hyperparameters)
        predictors = self._predictors(values | self._split(fields.T))
        symbols = dict(zip(self._symbols, predictors, strict=True))
        derivatives = self._derivatives(values | symbols)
        score, curvature = _mean_rows(derivatives[::2]), np.maximum(_mean_rows(derivatives[1::2]), 0)
        self.concave &= not any((x < -1e-9).any() for x in derivatives[1::2])
        drift = np.empty((len(precision.frozen), len(score)))
        for row, axis in zip(drift, precision.frozen, strict=True):
            nudged = precision.values_of(hyperparameters + _NUDGE * np.eye(len(anchor))[axis])
            row[:] = (_mean_rows(self._derivatives(nudged | symbols)[::2]) - score) / _NUDGE
        parabolas = Parabolas(curvature, score + curvature * _mean_rows(predictors), drift, anchor[precision.frozen])
        self.whitening.set(parabolas, fields.mean(0), anchor if thorough else None)

    def fit_skews(self, hyperparameters: Array, rng: np.random.Generator) -> None:
        """Takes each element's own cube out of the log weight. Thousands of small cubes are what costs steps."""
        whitening, layout = self.whitening, self.whitening.layout
        points, z = (
            hyperparameters[rng.integers(len(hyperparameters), size=_PAIRS)],
            rng.standard_normal((_PAIRS, whitening.size)),
        )
        forces = whitening.forces(np.vstack([points, points]), np.vstack([z, -z]))
        even, squares = (forces[:_PAIRS] + forces[_PAIRS:]) / 2, z**2 - (z**2).mean(0)
        slopes = np.sum(even * squares, 0) / np.sum(squares**2, 0)
        means, slopes = np.nan_to_num([even.mean(0) - slopes * ((z**2).mean(0) - 1), slopes], posinf=0, neginf=0)
        if np.sum(means**2 + slopes**2 * (squares**2).mean(0)) < max(_EXPLAINED * np.sum(even**2) / _PAIRS, _SLIGHT):
            return
        offsets, skews = layout.skews.T if len(layout.skews) else (0, 0)
        moved = np.clip(skews + slopes / 3 / _CUBIC, -_MOST_SKEW, _MOST_SKEW)
        offsets = offsets + means.clip(-1, 1) - (moved - skews) * _MEAN_ROOT
        whitening.layout = layout._replace(skews=np.column_stack([offsets, moved]))

    def modes(self, rng: np.random.Generator) -> list[Mode]:
        """Of Laplace's approximation for the hyperparameters, whose parabolas it leaves fitted; none if it fails."""
        field, size = self.precision.field, len(self.whitening.hyperparameter_axes)
        found = self._modes_from(np.zeros(size), rng)
        if size and not found:  # the data may be far from a scale of 1
            points = starting_points(field.scale._replace(changes=tuple(field.hyperparameters)), 32, rng)
            found = self._modes_from(np.median(points[:, ::2], axis=1), rng)  # those that come from the prior
        return found

    def _modes_from(self, start: Array, rng: np.random.Generator) -> list[Mode]:
        whitening = self.whitening
        field, still, point, root = np.zeros(whitening.size), np.zeros((1, whitening.size)), start, np.eye(len(start))

        def log_density(columns: Array) -> Array:
            return whitening.log_weights(columns.T, still)

        if not len(start):
            field, log_joint = self._climb(point, field)
            doubtful = log_joint == -np.inf or (not self.concave and self._has_rival_fields(point, field, rng))
            return [] if doubtful else [Mode(point, log_joint, root, True)]
        for _ in range(_ROUNDS):
            field, log_joint = self._climb(point, field)
            found = newton(log_density, point[None], root[None], 12) if log_joint > -np.inf else []
            if not found:
                return []
            moved = np.linalg.solve(found[0].root, found[0].point - point)
            point, root = found[0].point, found[0].root
            field = whitening.fields(point[None], still)[0]
            if moved @ moved < 2 and found[0].converged:
                break
        else:
            return []
        # A scale that may be negative has a second mode, and so may a likelihood that is not concave.
        starts = np.column_stack([-point, *(point + rng.normal(0, 2, (_SEARCHES - 1, len(point))))])
        modes = find_modes(log_density, starts, known=found) if self._may_have_rivals() else found
        if not self.concave and self._has_rival_fields(point, field, rng):
            return []
        others = (mode for mode in modes if mode is not found[0] and mode.log_mass > found[0].log_mass - _NEGLIGIBLE)
        return [*found, *(mode for mode in others if _is_across_a_valley(log_density, found[0], mode))]

    def _may_have_rivals(self) -> bool:
        """Where the density is expensive, the data are many, and only a sign is likely to be in doubt."""
        unbounded = any(change.value is change.unknown for change in self.precision.field.hyperparameters)
        return unbounded or self.whitening.offer_cost < 3e5

    def _has_rival_fields(self, point: Array, field: Array, rng: np.random.Generator) -> bool:
        """Whether climbs from far off end at another field of any mass. The chains start too near to find one."""
        whitening, layout = self.whitening, self.whitening.layout
        log_joint = self._log_densities(point, field[None])[0]
        spread = (
            whitening.fields(np.tile(point, (_SEARCHES, 1)), rng.standard_normal((_SEARCHES, whitening.size))) - field
        )
        typical = np.abs(spread).max(0)
        ends = [self._climb(point, start) for start in (-field, *(field + 10 * spread))]
        whitening.layout = layout
        if max(reached for _, reached in ends) > log_joint + _NEGLIGIBLE:  # the first climb began on a saddle
            return True
        far = (end for end, reached in ends if reached > log_joint - _NEGLIGIBLE)
        return any((np.abs(end - field) > 6 * typical + 1e-9).any() for end in far)

    def _climb(self, point: Array, field: Array) -> tuple[Array, float]:
        """Newton's method for the field at these hyperparameters. It gives the field and its log density."""
        still, log_joint = np.zeros((1, len(field))), self._log_densities(point, field[None])[0]
        for step in range(_NEWTON_STEPS):
            self.fit(point[None], field[None], thorough=step % 8 == 0)
            move = self.whitening.fields(point[None], still)[0] - field
            for lengths in (_LENGTHS[:1], _LENGTHS[1:]):
                log_joints = self._log_densities(point, field + lengths[:, None] * move)
                if (rise := log_joints.max() - log_joint) > 0:
                    field, log_joint = field + lengths[log_joints.argmax()] * move, log_joints.max()
                    break
            if not rise > _CLOSE:
                break
        return field, log_joint

    def _log_densities(self, point: Array, fields: Array) -> Array:
        return self.whitening.target.log_density(self.whitening.points(point, fields))


def _mean_rows(arrays: list[Array]) -> Array:
    """The means over their last axes, end to end, and 0 where there is none."""
    each = (x.reshape(-1, x.shape[-1]) @ np.full(x.shape[-1], 1 / x.shape[-1]) for x in arrays)
    means = np.concatenate([np.zeros(0), *each])
    return np.where(np.isfinite(means), means, 0)


def _is_across_a_valley(log_density: LogDensity, home: Mode, other: Mode) -> bool:
    """Few data leave a broad hill, on which searches end at several places that one proposal covers."""
    way = other.point - home.point
    if np.linalg.norm(np.linalg.solve(home.root, way)) > _FAR:
        return True
    between = log_density(home.point[:, None] + np.outer(way, np.linspace(0, 1, 8)))
    return not between.min() > min(between[0], between[-1]) - _VALLEY
