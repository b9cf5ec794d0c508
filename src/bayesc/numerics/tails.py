"""Whether an integral is finite: the comparison test on its integrand along a ray, and Hill's estimate from draws."""

from typing import NamedTuple

import numpy as np

from bayesc.numerics.arrays import Array

# Distances from a pole. Doubles place one to about 1e-16, so the nearest is still right to five digits.
NEARNESS = np.array([1e-6, 1e-8, 1e-10])

# A power of the distance counts as 0 above the first of these, or above the second while it is still rising to 0.
# So the Gamma(0.001, 0.001) of many textbooks has a finite mass, and a StudentT(1.001) has a mean.
_LEVEL = (1e-5, 1e-3)
# A power that two steps agree on to this share of itself is no error of either, and is believed nearer to 0.
_STEADY, _LEVEL_IF_STEADY = 1e-3, 1e-10
_CURVING = 1e-2  # a power that drops by more is on its way down, as a LogNormal's is; a factor log(x) drops by less
_DIGITS = 1e-13  # the rounding error of a sum of logarithms, relative to its terms
_MOST_NOISE = 1e-3  # in a logarithm that is used, relative to its size if that is over 1
_ALL_ROUNDING = -1e11  # a logarithm so low has lost the digits that would show a slow fall
_CACHED = 1 << 16  # draws that stay in the processor's cache
_TAIL_SHARE, _FEWEST_IN_TAIL = 0.02, 20  # of the draws, for Hill's estimate


class Verdict(NamedTuple):
    """An integral that is neither infinite nor in doubt is finite."""

    infinite: Array
    in_doubt: Array  # the integrand is not falling, but it curves down, or its mass has only just come out of a valley
    last: Array  # the position of the farthest point that counted

    @property
    def suspect(self) -> Array:
        return self.infinite | self.in_doubt

    def only(self, kept: Array) -> "Verdict":
        """The others are known to be finite."""
        return Verdict(self.infinite & kept, self.in_doubt & kept, self.last)

    def of_any(self) -> "Verdict":
        """On an integral over all the rays in the last axis."""
        infinite = np.asarray(self.infinite.any(axis=-1))
        return Verdict(infinite, self.in_doubt.any(axis=-1) & ~infinite, self.last.max(axis=-1))


@np.errstate(all="ignore")
def verdict(
    log_distance: Array, log_mass: Array, log_value: Array | float = 0.0, error: Array | float = 0.0
) -> Verdict:
    """On the integral of mass times value, along the last axis. The mass is per unit of `log_distance`.

    The farthest three points decide, of those that are not nan or lost to rounding. A logarithm of -inf beyond them
    ends the integral. `error` is what the logarithms may be out by, beside rounding.
    """
    total = log_mass + log_value
    noise = _DIGITS * (np.abs(log_mass) + np.abs(log_value))
    usable = np.isfinite(total) & (noise < _MOST_NOISE * np.maximum(np.abs(total), 1))
    triples = usable[..., :-2] & usable[..., 1:-1] & usable[..., 2:]
    last = total.shape[-1] - 1 - triples[..., ::-1].argmax(axis=-1, keepdims=True)
    goes_on = triples.any(axis=-1) & ~((np.arange(total.shape[-1]) > last) & (total == -np.inf)).any(axis=-1)
    three = last[..., 0] + np.arange(-2, 1).reshape(3, *(1,) * (total.ndim - 1))
    at = (*np.indices(total.shape[:-1], sparse=True), three)

    def farthest(values: Array) -> Array:
        return (values if np.shape(values) == total.shape else np.broadcast_to(values, total.shape))[at]

    places, logs = farthest(log_distance), total[at]
    steps = places[1:] - places[:-1]
    before, after = (logs[1:] - logs[:-1]) / steps
    blur = (noise + error)[at][2] / steps[1]
    steady = (np.abs(after - before) < -_STEADY * after) & (after < -_LEVEL_IF_STEADY)
    margin = np.where(steady, 0, (after - before).clip(*_LEVEL))
    level = goes_on & (after > -margin - blur) & (logs[2] > _ALL_ROUNDING)
    if not level.any():
        return Verdict(level, level, last[..., 0])
    mass_before, mass_after = np.diff(farthest(log_mass), axis=0) / steps
    curving = after < before - _CURVING * np.maximum(before, 1) - 2 * blur
    # A value that grows ever more slowly, as a logarithm does, is overtaken in the end by any mass that falls.
    curving |= (mass_after < -_LEVEL[0] - blur) & (after - mass_after < 0.9 * (before - mass_before))
    valley = (before < -_CURVING - blur) & (mass_after > mass_before + _CURVING + blur)
    doubt = curving | valley | steady  # a steady fall is level here only for being within the error
    return Verdict(level & ~doubt, level & doubt, last[..., 0])


def falls_throughout(log_distance: Array, log_integrand: Array, error: float) -> bool:
    """Whether every step falls by so much that `verdict` could suspect nothing. This takes a fraction of its time."""
    later = log_integrand[..., 1:]
    slack = 2 * (_LEVEL[1] * (log_distance[..., 1:] - log_distance[..., :-1]) + error + _MOST_NOISE)
    level = later - log_integrand[..., :-1] + 2 * _MOST_NOISE * np.abs(later) > -slack
    return not np.count_nonzero(level & (later < np.inf) & (log_integrand[..., :-1] > -np.inf))


def at_pole(log_density: Array | float, log_value: Array | float = 0.0) -> Verdict:
    """On the integral of density times value up to a point, from their logarithms at `NEARNESS` to it."""
    # A pole's place is found by a search on rounded values, so the logarithms beside it may be out by this much.
    found = verdict(-np.log(NEARNESS), log_density + np.log(NEARNESS), log_value, error=0.02)
    # What grows only over the last step is rounding, as in (exp(x) - 1 - x) / x^2, which has no pole.
    with np.errstate(invalid="ignore"):
        first_rise = np.diff(log_density + log_value)[..., 0]
    return found.only(first_rise > 0.5 * np.log(NEARNESS[0] / NEARNESS[1]))


def too_heavy(draws: Array) -> Array:
    """For each element, whether Hill's estimate of its tail is clearly that of an infinite variance."""
    count = int(_TAIL_SHARE * draws.shape[-1])
    if count < _FEWEST_IN_TAIL:
        return np.zeros(draws.shape[:-1], bool)
    rows, index = draws.reshape(-1, draws.shape[-1]), np.empty(draws.shape[:-1])
    step = max(1, _CACHED // draws.shape[-1])
    with np.errstate(all="ignore"):
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            sample = np.sort(block[:, ::16])
            distances = np.abs(block - sample[:, sample.shape[1] // 2, None], order="C")
            distances.partition(-count - 1)
            index.flat[start : start + step] = np.log(distances[:, -count:] / distances[:, -count - 1, None]).mean(1)
    margin = (2.5 + 0.7 * np.log10(index.size)) / np.sqrt(count)  # standard errors, and more among many elements
    return (index * (1 - margin) > 0.5) & (index < np.inf)
