"""Data that a fitted model could have made, beside those that were observed."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from bayesc.expr import Array, Node, ops
from bayesc.families import Censored, Law, Plain, Truncated
from bayesc.fit.draws import draws_of
from bayesc.fit.fitted import Fitted
from bayesc.model import Observation

_MOST_REPLICATES, _FEWEST_REPLICATES = 2000, 200
_NUMBERS_DRAWN, _CELLS = 4_000_000, 1 << 18
_MOST_ROWS = 100_000


class ObservedRows(NamedTuple):
    """Plain rows that stand for an observation. `among` is how many there were, if these are a random part of them."""

    law: Law
    x: Node
    among: int | None = None

    @property
    def drawn(self) -> Law:
        """The law of their replicates, which are not censored, as a prediction is not."""
        return self.law.base if isinstance(self.law, Censored) else self.law


class Batch(NamedTuple):
    """The draws are in the last axis. A censored value is filled in afresh at each."""

    at: dict[str, Array]  # of the unknowns
    observed: Array
    replicated: Array


def has_rows(observation: Observation) -> bool:
    """False once statistics have taken their place."""
    return observation.count is None or observation.count <= (observation.value.shape or (1,))[0]


def levels_of(posterior: Fitted, observation: Observation) -> Sequence[str] | None:
    """The labels of an outcome's classes: those that it gave to the shares behind it, or else those of its column."""
    if not has_classes(observation.law):
        return None
    shares = [posterior.graph.quantities[name] for name in sorted(observation.law.unknowns)]
    simplexes = [one for one in shares if one.law and one.law.domain.shares]
    if len(simplexes) == 1 and observation.law.name == "Categorical":
        return simplexes[0].axes[-1].labels
    count, reading = int(observation.law.domain.upper) + 1, posterior.graph.readings.get(observation.name)
    if reading and reading.base is not None:
        return [str(reading.base + k) for k in range(count)]
    return reading.levels if reading and reading.ordered and len(reading.levels or ()) == count else None


def has_classes(law: Law) -> bool:
    return isinstance(law, Plain) and law.family.chances is not None


def is_periodic(law: Law) -> bool:
    return isinstance(law, Plain) and law.family.periodic


def on_turn(angles: Array, centre: Array | float) -> Array:
    """The same angles, within half a turn of `centre`."""
    return (angles - centre + np.pi) % (2 * np.pi) - np.pi + centre


def plain_rows(observation: Observation, rng: np.random.Generator) -> ObservedRows:
    """A frequency table gives the rows that it counts, and other weights give each row once."""
    law, x, published = observation.law, observation.value, observation.summary
    if published:  # rows that have its mean and its sd, and nothing else in common with the true ones
        scores = np.arange(float(size := min(int(published.n), _MOST_ROWS))) - (size - 1) / 2
        spread = published.sd / scores.std(ddof=1) if published.sd and size > 1 else 0
        among = int(published.n) if published.n > size else None
        return ObservedRows(law, ops.data(observation.name, published.mean + spread * scores), among)
    shape, counts = observation.outer_shape, observation.weights().ravel()
    ends = np.cumsum(counts if (counts == np.floor(counts)).all() else counts > 0)
    total = int(min(ends[-1], 2**62))
    if observation.weight is None and total <= _MOST_ROWS:
        return ObservedRows(law, x)
    places = np.arange(total) if total <= _MOST_ROWS else np.sort(rng.choice(total, _MOST_ROWS, replace=False))
    rows = np.searchsorted(ends, places, "right")

    def repeated(node: Node, rank: int) -> Node:
        inner = node.shape[node.ndim - rank :]
        if node.shape == inner and node is not x:
            return node
        return ops.subscript(ops.reshape(ops.broadcast(node, shape + inner), (len(counts), *inner)), rows)

    return ObservedRows(law.map_ranked(repeated), repeated(x, law.domain.rank), total if total > len(rows) else None)


class Replicator:
    """Replicates any of a posterior's observations, at no fewer than `fewest` draws however many their rows are."""

    def __init__(self, posterior: Fitted, rng: np.random.Generator, fewest: int = _FEWEST_REPLICATES) -> None:
        self.rng, self._fewest, self._draws = rng, fewest, cache(lambda count: draws_of(posterior, count, rng))

    def batches(self, rows: ObservedRows, size: int) -> Iterator[Batch]:
        """`size` counts the numbers in all the sets of rows that go together, which get the same draws."""
        (law, x, _), rng = rows, self.rng
        count = int(np.clip(_NUMBERS_DRAWN // size, self._fewest, _MOST_REPLICATES))
        values, drawn = self._draws(count)
        for chosen in np.array_split(np.arange(count) % drawn, min(count, count * size // _CELLS + 1)):
            at = {name: values[name][..., chosen] for name in law.unknowns}
            observed = _completed(law, x, at, len(chosen), rng) if isinstance(law, Censored) else x.value[..., None]
            yield Batch(at, observed, rows.drawn.draw(at, x.shape, len(chosen), rng))


def _completed(law: Censored, x: Node, at: dict[str, Array], count: int, rng: np.random.Generator) -> Array:
    cases = law.cases(x)
    exact, right, left, between = (cases.get(key, ops.ZERO).value > 0 for key in ("exact", "right", "left", "between"))
    lower = np.where(exact | left, -np.inf, np.where(right, law.least_above(x).value, x.value))
    upper = np.where(left, x.value, np.where(between, law.upper.value if law.upper is not None else 0, np.inf))
    filled = Truncated(law.base, lower, upper).draw(at, x.shape, count, rng)
    return np.where(exact[..., None], x.value[..., None], filled)
