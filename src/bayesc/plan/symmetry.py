"""The swaps of labels that leave a part's density unchanged, found by colour refinement and individualisation.

The density is only ever evaluated, so any model serves: a mixture, a sum of exponentials, a hidden Markov chain. What
can be swapped are *blocks*: the elements along an unknown's short axes, each with all that lies along its long ones. A
probability p counts as the two blocks p and 1 - p, and a coefficient b of a mixture's log odds as b and -b. Blocks of
one colour get one value, and the density after moving one block alone tells apart those that play different roles. Each
swap that this suggests is checked at real draws.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from functools import cached_property
from itertools import combinations, compress, islice

import numpy as np

from bayesc.expr import Array, Node, Program, ops, walk
from bayesc.families import Plain
from bayesc.families.nodes import is_infinite
from bayesc.plan.part import Free, Part
from bayesc.reach import reached

Values = dict[str, Array]  # by unknown, with the points in the last axis

_MOST_PARTS = 12  # a longer axis is mostly of groups or rows, and is left to `swapped_along_long_axes`
_MOST_BLOCKS = 2000
_MOST_EXCHANGES = 15  # every pair of six parts
_MOST_ROUNDS = 300  # of refinement in all; a mixture of seven parts takes about 30
_ROUNDING = 1e-11  # of a log density, relative
_APART = 0.7  # a difference's mean over its sd; one that keeps to one sign has 1 if exponential, and 1.3 if half-Normal
_LINKS = ("logistic", "softplus", "Phi", "log_Phi")
_POOL, _CHECKS, _TRIES = 6, 4, 3


class Blocks:
    """The unknowns that have a block like another, laid end to end as the rows of one array."""

    def __init__(self, part: Part) -> None:
        self._totals = _totals_of_pairs(part)
        continuous = [free for free in part.free if not free.domain.discrete]
        found = {free.name: _positions(free, free.name in self._totals) for free in continuous}
        kinds = {free.name: _kind(free, found[free.name]) for free in continuous}
        counts: Counter[Hashable] = Counter()
        for free in continuous:
            unlike = free.name not in self._totals and _has_unlike_priors(free)
            counts[kinds[free.name]] += 1 if unlike else len(found[free.name])
        self.free = [free for free in continuous if 1 < counts[kinds[free.name]] <= _MOST_BLOCKS]
        self.ends = np.cumsum([0, *(found[free.name].size for free in self.free)])
        self.rows = [row for free, start in zip(self.free, self.ends, strict=False) for row in found[free.name] + start]
        numbers = {kind: number for number, kind in enumerate(counts)}
        self.kinds = np.array([numbers[kinds[free.name]] for free in self.free for _ in found[free.name]], int)

    def joined(self, values: Values) -> Array:
        own = []
        for free in self.free:
            x, total = values[free.name], self._totals.get(free.name)
            own.append(x if total is None else np.stack([x, total - x], -2))
        return np.concatenate([x.reshape(-1, x.shape[-1]) for x in own])

    def parted(self, joined: Array, normalise: bool = False) -> Values:
        values = {}
        for free, x in zip(self.free, np.split(joined, self.ends[1:-1]), strict=True):
            paired = free.name in self._totals
            x = x.reshape(*free.node.shape, *((2,) if paired else ()), -1)
            if normalise and self._totals.get(free.name) == 0:
                x = x - x.mean(-2, keepdims=True)
            elif normalise and (paired or free.domain.shares):
                x = x / x.sum(-2, keepdims=True)
            values[free.name] = x[..., 0, :] if paired else x
        return values

    def of_rows(self, swap: Array) -> Array:
        """A permutation of the blocks as one of the rows."""
        order = np.arange(self.ends[-1])
        for block in np.flatnonzero(swap != np.arange(len(swap))):
            order[self.rows[block]] = self.rows[swap[block]]
        return order


class Symmetry:
    """`draws` are points of positive density, at least several."""

    def __init__(self, part: Part, blocks: Blocks, draws: Values) -> None:
        self.blocks, self._checker = blocks, _checker(part)
        self._draws = {name: x[..., np.linspace(0, x.shape[-1] - 1, _POOL).astype(int)] for name, x in draws.items()}
        self._joined = blocks.joined(self._draws)
        self._rounds, self._seed = 0, 0
        self._swaps: list[Array] = []
        self._tried: set[tuple[int, int]] = set()

    def swaps(self, draws: Values, chains: int, every: bool = False) -> list[Array]:
        """Permutations of the blocks, which generate `every` symmetry, or else those that some chain keeps from."""
        colours, rows = self._colours, self.blocks.rows
        for colour in np.flatnonzero(np.bincount(colours) > 1):
            joined = self.blocks.joined(draws)
            for i, j in combinations(np.flatnonzero(colours == colour).tolist(), 2):
                known = (i, j) in self._tried or j in reached([i], lambda k: (swap[k] for swap in self._swaps))
                if not known and (every or _kept_apart(joined[rows[i]] - joined[rows[j]], chains)):
                    self._tried.add((i, j))
                    self._swaps += islice(self._matches(_singled_out(colours, i), _singled_out(colours, j)), 1)
        return self._swaps

    @cached_property
    def _colours(self) -> Array:
        """Blocks of different colours cannot be swapped."""
        kinds = self.blocks.kinds
        for self._seed in range(_TRIES):
            if found := self._refined(kinds):
                return found[0]
        return kinds

    def _matches(self, left: Array, right: Array) -> Iterator[Array]:
        """Symmetries that take each colour of `left` to the same colour of `right`."""
        if self._rounds > _MOST_ROUNDS:
            return
        left, right = self._refined(left, right) or (left, right)
        if not np.array_equal(np.sort(left), np.sort(right)):
            return
        swap, moved = np.arange(len(left)), np.flatnonzero(left != right)
        swap[moved[np.argsort(left[moved], kind="stable")]] = moved[np.argsort(right[moved], kind="stable")]
        if self._holds(swap):
            yield swap
        elif (open_ := np.flatnonzero(np.bincount(left)[left] > 1)).size:
            for image in np.flatnonzero(right == left[open_[0]]):
                yield from self._matches(_singled_out(left, int(open_[0])), _singled_out(right, int(image)))

    def _refined(self, *colourings: Array) -> list[Array] | None:
        """Split alike, until no more can be told apart; None if the density is 0 wherever it was tried."""
        colours = np.array(colourings)
        while True:
            self._rounds += 1
            signatures = np.array([self._signatures(each) for each in colours])
            if not np.isfinite(signatures).any():
                return None
            finer = _split(colours.ravel(), np.nan_to_num(signatures.ravel(), nan=0, posinf=0, neginf=0))
            stable, colours = finer.max() + 1 == len(np.unique(colours)), finer.reshape(colours.shape)
            if stable or np.bincount(colours[0]).max() == 1 or np.ptp(np.sort(colours), axis=0).any():
                return list(colours)

    def _signatures(self, colours: Array) -> Array:
        """For each block, the log density when it alone leaves the value of its colour."""
        rows, kinds = self.blocks.rows, self.blocks.kinds
        shares = np.random.default_rng(self._seed).dirichlet(np.full(2 * _POOL, 0.5), len(rows) * 2 + 2)
        points = np.empty((len(self._joined), len(rows)))
        for kind in np.unique(kinds):
            members = np.flatnonzero(kinds == kind)
            pool = np.hstack([self._joined[rows[members[0]]], self._joined[rows[members[-1]]]])
            for block in members:  # every domain is convex, so a blend of draws lies in it
                points[rows[block]] = (pool @ shares[colours[block]])[:, None]
                points[rows[block], block] = pool @ shares[-1]
        others = {name: x[..., :1] for name, x in self._draws.items()}
        return np.broadcast_to(self._checker(others | self.blocks.parted(points, normalise=True))[0], len(rows))

    def _holds(self, swap: Array) -> bool:
        self._rounds += 1
        before = self._checker(self._draws)[0]
        after, inside = self._checker(self._draws | self.blocks.parted(self._joined[self.blocks.of_rows(swap)]))
        # 1 - (1 - p) is not always p, so most draws must agree, and not all.
        return int(np.count_nonzero((inside != 0) & (np.abs(after - before) <= 100 * _tolerance(before)))) >= _CHECKS


def swapped_along_long_axes(part: Part, curved: frozenset[str], draws: Values, chains: int) -> list[str]:
    """The unknowns of a swap that leaves the density unchanged, and that some chain keeps from.

    The labellings of an axis that is too long for blocks could never be covered, so it is enough to find one swap.
    """
    for length in sorted({length for name in curved for length in draws[name].shape[:-1] if length > _MOST_PARTS}):
        firsts = np.linspace(0, length - 2, _MOST_PARTS).astype(int).tolist()
        ends, checker = {name: x[..., [0, -1]] for name, x in draws.items()}, _checker(part)
        swapped = {
            name: np.concatenate([_swapped(x, length, i, i + 1) for i in firsts], -1) for name, x in ends.items()
        }
        before = checker(ends)[0]
        after, inside = (np.broadcast_to(x, 2 * len(firsts)).reshape(-1, 2) for x in checker(swapped))
        axes = {name: x.shape.index(length) for name, x in draws.items() if length in x.shape[:-1]}
        for i in compress(firsts, ((inside != 0) & (np.abs(after - before) <= _tolerance(before))).all(1)):
            for name, axis in axes.items():
                here, there = draws[name].take(i, axis), _swapped(draws[name].take(i + 1, axis), length, i, i + 1)
                if _kept_apart(here - there, chains):
                    return list(axes)
    return []


def exchanges(unknowns: list[Free], counts: list[int], values: Values) -> Iterator[Values]:
    """With two labels exchanged along the axes that have one of these lengths, or two like unknowns exchanged."""
    for length in {length for free in unknowns for length in free.node.shape} & {*counts}:
        pairs = sorted(combinations(range(min(length, _MOST_PARTS)), 2), key=lambda pair: pair[1] - pair[0])
        for i, j in pairs[:_MOST_EXCHANGES]:
            yield values | {free.name: _swapped(values[free.name], length, i, j) for free in unknowns}
    like = (x for x in combinations(unknowns, 2) if len({(free.prior.name, free.node.shape) for free in x}) == 1)
    for one, other in islice(like, _MOST_EXCHANGES):
        yield values | {one.name: values[other.name], other.name: values[one.name]}


def _swapped(values: Array, length: int, i: int, j: int) -> Array:
    """With elements i and j exchanged along each axis of this length but that of the points."""
    order = np.arange(length)
    order[[i, j]] = j, i
    for axis in np.flatnonzero(np.equal(values.shape[:-1], length)):
        values = values.take(order, axis)
    return values


def _checker(part: Part) -> Program:
    """The log density, and whether the unknowns are within their bounds."""
    inside = [ops.logical_and(free.lower <= free.node, free.node <= free.upper) for free in part.free]
    return Program([part.log_density, ops.mul(*(ops.reduce("min", test) for test in inside))])


def _totals_of_pairs(part: Part) -> dict[str, int]:
    """For each unknown that a swap may turn into its complement, what the two add up to."""
    nodes = list(walk([part.log_density], lambda node: bool(node.unknowns)))
    mixed = any(node.op in ("logaddexp", "logsumexp") for node in nodes)
    linked = {name for node in nodes if mixed and node.op in _LINKS for name in node.unknowns}
    totals = {}
    for free in (free for free in part.free if free.domain.kind == "real"):
        if ops.core(free.lower) is ops.ZERO and ops.core(free.upper) is ops.ONE:
            totals[free.name] = 1
        elif free.name in linked and is_infinite(free.lower) and is_infinite(free.upper):
            totals[free.name] = 0
    return totals


def _positions(free: Free, paired: bool) -> Array:
    """(blocks, elements): where each block's elements stand in the flattened unknown."""
    shape = (*free.node.shape, 2) if paired else free.node.shape
    whole = 0 if free.domain.kind == "real" or free.domain.shares else free.domain.rank
    short = [axis for axis, length in enumerate(shape[: len(shape) - whole]) if length <= _MOST_PARTS]
    positions = np.moveaxis(ops.positions(shape), short, range(len(short)))
    return positions.reshape(int(np.prod(positions.shape[: len(short)])), -1)


def _kind(free: Free, positions: Array) -> Hashable:
    """What two unknowns must have in common for their blocks to be swapped."""

    def summary(node: Node) -> Hashable:
        return (f"{node.value.min():.9g}", f"{node.value.max():.9g}") if node.settled and node.size else None

    return free.prior.name, positions.shape, *map(summary, (free.lower, free.upper, *free.prior.nodes()))


def _has_unlike_priors(free: Free) -> bool:
    """Whether no two elements of a short vector have the same prior, so that none can be swapped with another."""
    if free.node.ndim != 1 or free.node.size > _MOST_PARTS or free.domain.rank or not isinstance(free.prior, Plain):
        return False
    own = (x.value.tolist() for x in free.prior.args if x.settled and x.shape == free.node.shape)
    return not free.prior.unknowns and len(set(zip(*own, strict=True))) == free.node.size


def _kept_apart(differences: Array, chains: int) -> bool:
    by_chain = differences.reshape(*differences.shape[:-1], chains, -1)
    return bool((np.abs(by_chain.mean(-1)) > _APART * by_chain.std(-1)).any())


def _singled_out(colours: Array, block: int) -> Array:
    return np.where(np.arange(len(colours)) == block, colours.max() + 1, colours)


def _tolerance(log_density: Array) -> Array:
    return _ROUNDING * (100 + np.abs(log_density))


def _split(colours: Array, signatures: Array) -> Array:
    order = np.lexsort((signatures, colours))
    breaks = (np.diff(colours[order]) != 0) | (np.diff(signatures[order]) > _tolerance(signatures[order][1:]))
    finer = np.empty(len(colours), int)
    finer[order] = np.append(0, breaks.cumsum())
    return finer
