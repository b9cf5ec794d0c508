"""Whether an integral is finite, by the comparison test on the logarithm of its integrand along a ray."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

_LEVEL = 1e-3  # a power of the distance that counts as 0: a StudentT of 1.001 degrees of freedom has no mean
_BENDING = 1e-2  # a power that drops by more is on its way down, as a LogNormal's is; a factor log(x) drops by less
_DIGITS = 1e-13  # the rounding error of a sum of logarithms, relative to its terms


@np.errstate(all="ignore")
def diverges(log_distance: Array, log_mass: Array, log_value: Array) -> NDArray[np.bool_]:
    """Whether mass times value fails to fall, along the last axis. The mass is per unit of `log_distance`.

    The farthest three points decide, of those at which the sum is not lost to overflow or to rounding.
    """
    total = log_mass + log_value
    noise = _DIGITS * (np.abs(log_mass) + np.abs(log_value))
    total = np.where(noise < np.maximum(_LEVEL, _LEVEL * np.abs(total)), total, np.nan)
    powers = np.diff(total) / np.diff(log_distance)
    usable = np.isfinite(powers[..., 1:] + powers[..., :-1])
    last = usable.shape[-1] - 1 - usable[..., ::-1].argmax(axis=-1, keepdims=True)
    before, after = (np.take_along_axis(powers, last + step, -1)[..., 0] for step in (0, 1))
    beyond = np.arange(total.shape[-1]) > last + 2
    ends = (beyond & ((log_mass == -np.inf) | (log_value == -np.inf))).any(axis=-1)
    return usable.any(axis=-1) & ~ends & (after > -_LEVEL) & (after > before - _BENDING * np.maximum(before, 1))
