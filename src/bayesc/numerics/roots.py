"""Roots by Newton's method inside a bracket, and the places of steps by bisection, for many problems at once.

Neither has an absolute tolerance on the answer, so a scale of 1e-300 is as good as 1.
"""

from collections.abc import Callable

import numpy as np

from bayesc.numerics.arrays import Array

# Each is called with trial points and the positions of the problems that are still open.
Equation = Callable[[Array, Array], tuple[Array, Array | None]]
Test = Callable[[Array, Array], Array]

_MAGNITUDE = np.int64(2**63 - 1)
_LARGEST = np.finfo(float).max
_POINTS_PER_ROUND = 4096  # so many cost NumPy little more than one
_COMPARED_WHOLE = 30_000  # comparisons, which take less time than the calls of a bisection
_MOST_STEPS = 300  # one in three halves the doubles in a bracket, and 64 such halvings leave none


def root(
    equation: Equation,
    lower: Array,
    upper: Array,
    start: Array,
    slope: Array,
    tolerance: float = 1e-10,
    width: float = 0.0,
) -> Array:
    """Where increasing functions cross 0. A bracket may be infinite.

    `equation` gives values and derivatives, or None in place of derivatives for secants. `slope` is a guess at them.
    A search ends at a value within `tolerance` of 0, or in a bracket of this relative `width`.
    """
    found, x, unsolved = np.array(start, dtype=float), start, np.arange(len(start))
    reach, last_x, last, to_beat = 1 / slope, x, x, np.full(len(x), np.inf)
    for turn in range(_MOST_STEPS):
        value, exact = equation(x, unsolved)
        if exact is not None:
            slope = exact
        elif turn:
            slope = (value - last) / (x - last_x)
        high, size = value > 0, np.abs(value)
        lower, upper = np.where(high, lower, x), np.where(high, x, upper)
        step = x - value / slope
        inside = (step > lower) & (step < upper)
        found[unsolved] = np.where(inside, step, x)
        going = (size > tolerance) & (np.nextafter(lower, np.inf) < upper)
        if width:
            going &= upper - lower > width * np.abs(x)
        if not going.any():
            break
        trusted = inside & (size < to_beat)
        if not trusted.all():
            reach = np.where(trusted, reach, reach * 2.0 ** min(turn, 30))
            safe = _between(lower, upper, reach, by_rank=turn % 3 == 2)
            stuck = (step == x) & (size < to_beat)  # the root is within a rounding error, or the slope is wrong
            step = np.where(trusted, step, np.where(stuck, np.nextafter(x, np.where(high, lower, upper)), safe))
            trusted |= stuck
        last_x, last, x, to_beat = x, value, step, np.where(trusted, 0.7 * size, np.inf)
        if not going.all():
            unsolved, state = unsolved[going], (x, lower, upper, reach, last_x, last, to_beat)
            x, lower, upper, reach, last_x, last, to_beat = (each[going] for each in state)
    return found


@np.errstate(all="ignore")
def least(
    reached: Test,
    lower: Array,
    upper: Array,
    guess: Array | None = None,
    scale: Array | float = np.nan,
    integer: bool = False,
) -> Array:
    """The least `x` from `lower` to `upper` at which `reached` holds, for integers and for functions that jump.

    Given a guess, and the `scale` of its error, it first strides away from that until the answer is bracketed.
    """
    low = np.maximum(lower - 1 if integer else lower, -_LARGEST)  # not reached here
    high = np.minimum(upper, _LARGEST).astype(float)  # reached here
    if guess is None:
        x, stride = np.maximum(_middle(low, high, integer), lower), np.full(len(low), np.inf)
    else:
        x = np.clip(np.where(np.isfinite(guess), guess, 0.0), lower, upper)
        stride = np.where(np.isfinite(scale) & (scale > 0), scale / 16, np.ones(len(x)))
    if integer:
        x, stride = np.floor(x), np.ceil(stride)
    unsolved, growth = np.arange(len(x)), 2.0
    while len(unsolved):
        hit = reached(x, unsolved)
        high[unsolved[hit]], low[unsolved[~hit]] = x[hit], x[~hit]
        a, b = low[unsolved], high[unsolved]
        ahead = np.where(hit, x - stride, x + stride)
        middle = _middle(a, b, integer)
        x = np.where((a < ahead) & (ahead < b), ahead, middle)
        going = (a < middle) & (middle < b)
        unsolved, x, stride = unsolved[going], x[going], stride[going] * growth
        growth = min(growth * 2, 2.0**60)
    return np.where(high == _LARGEST, np.inf, high + 0.0)


def crossings(
    piece: Callable[[Array, Array], Array], line: Array, at: Array, precision: float, most: int = 200_000
) -> tuple[Array, Array]:
    """Lines, and pairs of close places between which `piece(line, at)` changes. It looks along each row of `at`.

    Where `least` finds one step, this finds them all, by cutting each gap that holds one into many.
    """
    found_lines, found = [line[:0]], [at[:0, :2]]
    while len(line):
        pieces = piece(np.repeat(line, at.shape[1]), at.ravel()).reshape(at.shape)
        rows, columns = (each[:most] for each in np.nonzero(pieces[:, 1:] != pieces[:, :-1]))
        line, lower, upper = line[rows], at[rows, columns], at[rows, columns + 1]
        close = upper - lower <= np.maximum(precision, 1e-15 * np.abs(upper))
        found_lines.append(line[close])
        found.append(np.stack([lower[close], upper[close]], axis=1))
        line, lower, upper = line[~close], lower[~close], upper[~close]
        at = np.linspace(lower, upper, min(max(_POINTS_PER_ROUND // (len(line) + 1), 5), 129), axis=1)
    return np.concatenate(found_lines), np.concatenate(found)


def rank(table: Array, rows: Array, x: Array, inclusive: bool = True) -> Array:
    """How many entries in each ascending row of `table` are below `x`, or equal to it if `inclusive`."""
    length, compare = table.shape[1], np.less_equal if inclusive else np.less
    if np.broadcast(rows, x).size * length < _COMPARED_WHOLE:
        return np.add.reduce(compare(table[rows], np.asarray(x)[..., None]), -1)
    rows, x = np.broadcast_arrays(rows, x)
    if len(table) == 1:
        return np.asarray(np.searchsorted(table[0], x, "right" if inclusive else "left"))
    flat, first = table.ravel(), rows * length
    at = first
    while length > 1:
        half = length // 2
        at = at + half * compare(flat[at + half], x)
        length -= half
    return at - first + compare(flat[at], x)


def _between(lower: Array, upper: Array, reach: Array | float, by_rank: bool) -> Array:
    """The midpoint, of the numbers or of their ranks among the doubles, but no more than `reach` into an open end."""
    ranked = _middle(lower, upper)
    middle = ranked if by_rank else lower / 2 + upper / 2
    middle = np.where(upper == np.inf, lower + reach, np.where(lower == -np.inf, upper - reach, middle))
    return np.where((middle > lower) & (middle < upper), middle, ranked)


def _middle(a: Array, b: Array, integer: bool = False) -> Array:
    """Halves the number of doubles between `a` and `b`, so that 64 steps reach any scale."""
    if integer:
        return np.floor(np.where((a > 0) & (b > 16 * a), np.sqrt(a) * np.sqrt(b), a / 2 + b / 2))
    low, high = _mirrored((a + 0.0).view(np.int64)), _mirrored(b.view(np.int64))  # adding 0 turns -0 into 0
    return _mirrored((low >> 1) + (high >> 1) + (low & high & 1)).view(float)


def _mirrored(bits: Array) -> Array:
    """Turns the bits of doubles into integers that sort as the doubles do, and back."""
    return bits ^ ((bits >> 63) & _MAGNITUDE)
