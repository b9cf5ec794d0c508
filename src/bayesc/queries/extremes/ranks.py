"""The distribution of each rank among independent things, and contests that are held within groups."""

import numpy as np

from bayesc.expr import Array, Move, Node, bottlenecks, evaluate, ops, push_takes, record_of, walk
from bayesc.marginals import Marginal
from bayesc.marginals.table import ProbabilityTable
from bayesc.model.kinds import Kind, kind_of
from bayesc.queries.extremes.independent import SCORES, Extreme, chances_of, is_contest
from bayesc.queries.integrate.batches import at_scores
from bayesc.queries.integrate.folding import Tabulator, tabled
from bayesc.queries.network import Network

_MOST_PLACES = 12_000  # pairs of an entrant and a place: the ranks of 100 take about a second
_MOST_CONTESTS = 200

Place = tuple[Node, int]  # a node, and a flat position in it


def _places(node: Node, *wanted: str) -> list[Place] | None:
    """Where each element comes from, if all are only moved from the results of these operations."""
    if node.op in wanted:
        return [(node, position) for position in range(node.size)] if node.size <= _MOST_PLACES else None
    record = record_of(node)
    if not isinstance(record, Move) or node.size > _MOST_PLACES or (record.indexed and not node.args[-1].settled):
        return None
    places: list[Place] = []
    for operand in record.operands(node):
        if (found := _places(operand, *wanted)) is None:
            return None
        places += found
    return [places[origin] for origin in np.ravel(record.origins(node)).tolist()]


def _row(x: Node, row: int) -> Node:
    return x if x.ndim == 1 else ops.take(x, row * x.shape[-1] + np.arange(x.shape[-1]))


def without_placings(node: Node, network: Network, tabulate: Tabulator) -> tuple[Node, Network] | None:
    """With extremes within groups as those of whole vectors, or with ranks as a variable that has their table."""
    if not any(map(_is_placing, walk([node], network.is_random))):
        return None
    if apart := _extremes_by_group(node):
        return ops.reshape(ops.stack(apart), node.shape), network
    *_, inner = bottlenecks(node, lambda part: bool(part.unknowns))
    table = _rank_table(inner, network, tabulate)
    return tabled(node, inner, table, network) if table else None


def _is_placing(node: Node) -> bool:
    return node.op == "rank" or (node.op in ("max", "min") and bool(node.shape))


def _rank_table(node: Node, network: Network, tabulate: Tabulator) -> Marginal | None:
    """If each element is a rank among independent continuous entrants."""
    places = _places(node, "rank")
    if not places:
        return None
    rows = {(rank, at // rank.shape[-1]): None for rank, at in places}
    entrants = {(rank, row): _row(rank.args[0], row) for rank, row in rows}
    if len(rows) > _MOST_CONTESTS or sum(x.size**2 for x in entrants.values()) > _MOST_PLACES:
        return None
    if not all(is_contest(ops.reduce("max", x), network) for x in entrants.values()):
        return None
    chances = {key: _chances_of_ranks(tabulate(x, network)) for key, x in entrants.items()}
    table = np.zeros((node.size, max(map(len, chances.values()))))
    for i, (rank, at) in enumerate(places):
        row, entrant = divmod(at, rank.shape[-1])
        table[i, : rank.shape[-1]] = chances[rank, row][:, entrant]
    return ProbabilityTable(1 + np.arange(table.shape[1]), table.reshape(*node.shape, -1))


def _chances_of_ranks(entrants: Marginal) -> Array:
    """A row for each rank, and a column for each entrant."""
    greatest, least, count = Extreme(entrants, True), Extreme(entrants, False), entrants.size
    medians = np.sort(greatest.entrants.quantile(np.array(0.5)))[:: max(1, count // 8)]
    edges = np.concatenate(
        [at_scores(least, SCORES), medians, at_scores(greatest, SCORES), *map(np.ravel, least.ends())]
    )
    at_most, _ = chances_of(greatest, edges[np.isfinite(edges)], _ranks_at_most, count)
    return np.maximum(np.diff(at_most.reshape(count, count), axis=0, prepend=0), 0)


def _ranks_at_most(log_beaten: Array) -> Array:
    """In a new first axis, the chance that a value beats at most 0, 1, ... of the other entrants.

    That count is a sum of independent flags, so its Fourier transform is a product. With an odd length no factor is 0.
    """
    count = log_beaten.shape[-1]
    length = count | 1
    turns = np.exp(-2j * np.pi * np.arange(length // 2 + 1) / length)
    factors = 1 + np.exp(log_beaten)[..., None] * (turns - 1)
    masses = np.fft.irfft(factors.prod(axis=-2, keepdims=True) / factors, length)[..., :count]
    return np.moveaxis(masses.cumsum(axis=-1), -1, 0)


def _extremes_by_group(node: Node) -> list[Node] | None:
    """If each element is the `max` or `min` of a row of some matrix: each as the extreme of one whole vector."""
    places = _places(node, "max", "min") if node.shape or node.op == "take" else None
    if not places or len(set(places)) > _MOST_CONTESTS:
        return None
    if any(not extreme.shape or extreme.attr != (extreme.args[0].ndim - 1,) for extreme, _ in places):
        return None
    found = {place: ops.reduce(place[0].op, _row(place[0].args[0], place[1])) for place in set(places)}
    return [found[place] for place in places]


def as_contests(node: Node, network: Network) -> list[tuple[Node, int]] | None:
    """For `x == max(x, by=g)` or `rank(x) == 1`: each element as one of some `x == max(x)` over a whole vector."""
    for asked, other in (node.args, node.args[::-1]) if node.op == "equal" else ():
        if asked.op == "rank" and asked.ndim == 1 and other.op == "number" and other.attr in (1, asked.size):
            x = asked.args[0]
            if (
                kind_of(x, network) == Kind.CONTINUOUS
                and np.diff(np.sort(evaluate(x, network.pilot(x)), 0), axis=0).all()
            ):
                contest = ops.equal(x, ops.reduce("min" if other.attr == 1 else "max", x))
                return [(contest, i) for i in range(x.size)]
        if asked.shape == other.shape and (extremes := _extremes_by_group(other)):
            entrants = {
                (extreme, push_takes(ops.take(extreme.args[0], i))): (ops.equal(extreme.args[0], extreme), i)
                for extreme in set(extremes)
                for i in range(extreme.args[0].size)
            }
            keys = [(extreme, push_takes(ops.take(asked, i))) for i, extreme in enumerate(extremes)]
            return [entrants[key] for key in keys] if entrants.keys() >= set(keys) else None
    return None
