"""Orders of elimination for a sparse symmetric matrix, and the pattern of the factor that each gives."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesc.numerics import sparse_loops as loops
from bayesc.numerics.arrays import Array

MOST_ENTRIES = 50_000_000  # of a factor: 0.6 GB with their indices
_NARROW = 8  # times the least work that any order could take, within which a band is kept
_LEAST_TAIL = 100  # full columns, from which LAPACK is the quicker
_FILLED = 0.15  # the share of a matrix from which its factor is nearly full in any order
_BY_GROUPING = "the largest grouping"
_GAIN_BY_LAPACK = 50  # measured at 1,000 columns


class Ordering(NamedTuple):
    method: str  # in words
    order: Array  # the original position of each unknown, as they are eliminated
    counts: Array  # of the entries in each column of the factor
    tail: int  # the first of the full columns that LAPACK takes
    work: float  # in multiplications by the loops


def best_ordering(graph: Any, times: Array | None = None, with_tail: bool = True) -> Ordering | None:
    """For the symmetric pattern of a CSR array. None if no order that is tried gives a factor that can be held.

    `times` guesses when each unknown of some series occurs. The graph alone hides that, if lags are long.
    """
    if ordering := (None if times is None else _in_time(graph, times)) or _without_fill(graph):
        return ordering
    best, least = None, graph.shape[0] * (1 + graph.nnz / graph.shape[0] / 2) ** 2 / 2
    for method, order in _candidates(graph):
        if not (plain := in_order(graph, method, order, 2 * int(best.counts.sum()) if best else MOST_ENTRIES)):
            continue
        counts = plain.counts
        left = np.arange(len(order), -1, -1)
        works = (np.append(0, np.square(counts, dtype=float).cumsum()) + left**3.0 / 3 / _GAIN_BY_LAPACK) / 2
        works += 4 * left**2  # copying the full columns, and solving with them
        works[-_LEAST_TAIL if with_tail else 0 : -1] = np.inf
        tail = int(works.argmin())
        counts[tail:], work = left[tail:-1], float(works[tail])
        if best is None or work < best.work:
            dense = f", and a dense Schur complement of {len(order) - tail:,}" if tail < len(order) else ""
            best = Ordering(method + dense, order, counts, tail, work)
        if best.work <= _NARROW * least or method == _BY_GROUPING:
            break
    return best


def in_order(graph: Any, method: str, order: Array, most: int = MOST_ENTRIES) -> Ordering | None:
    """With no tail. None if the factor would have more than `most` entries below its diagonal."""
    counts = np.zeros(len(order), np.int64)
    if not _fill(graph, order, counts, np.zeros(0, np.int32), min(most, MOST_ENTRIES)):
        return None
    return Ordering(method, order, counts, len(order), float(np.square(counts, dtype=float).sum() / 2))


def _without_fill(graph: Any) -> Ordering | None:
    """For a small matrix with a whole diagonal, the order by degree, if its factor gains no entry.

    No order does better then, and SciPy's take longer to import than such a model takes to sample.
    """
    if (size := graph.shape[0]) >= _LEAST_TAIL:
        return None
    return in_order(graph, "sparse, by degree", np.diff(graph.indptr).argsort(kind="stable"), (graph.nnz - size) // 2)


def _in_time(graph: Any, times: Array) -> Ordering | None:
    """None unless the factor is about as sparse as the matrix. Unknowns at an infinite time are the border."""
    beside = f" with a border of {border:,}" if (border := np.isinf(times).sum()) else ""
    ordering = in_order(graph, "banded" + beside, np.argsort(times, kind="stable"), 2 * graph.nnz)
    return ordering if ordering and ordering.counts.max() < min(_LEAST_TAIL, len(times) / 4) else None


def pattern_of(graph: Any, ordering: Ordering) -> tuple[Array, Array]:
    """Where each column of the factor starts, and the rows of the entries."""
    starts = np.concatenate([[0], ordering.counts.cumsum()])
    indices = np.empty(starts[-1], np.int32)
    _fill(graph, ordering.order, starts[:-1].copy(), indices, starts[-1])
    for j in range(ordering.tail, size := len(ordering.order)):
        indices[starts[j] : starts[j + 1]] = np.arange(j, size)
    return starts, indices


def ranks_of(order: Array) -> Array:
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    return ranks


def _fill(graph: Any, order: Array, counts: Array, indices: Array, most: int) -> bool:
    rows = graph.indptr.astype(np.int64), graph.indices.astype(np.int32, copy=False)
    return loops.run(loops.fill, rows, order.astype(np.int64, copy=False), ranks_of(order), counts, indices, most)


def _candidates(graph: Any) -> Iterator[tuple[str, Array]]:
    """Each puts last the border: the few unknowns that meet very many others, as a regression coefficient does."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    degrees = np.diff(graph.indptr)
    crowded = degrees > max(5 * np.median(degrees), min(10 * np.sqrt(len(degrees)), len(degrees) / 5))
    if (order := _grouping_first(graph, crowded)) is not None:
        yield _BY_GROUPING, order
    inner, border = np.flatnonzero(~crowded), np.flatnonzero(crowded)
    core = graph[inner][:, inner] if len(border) else graph
    beside = f" with a border of {len(border):,}" if len(border) else ""
    yield "banded" + beside, np.concatenate([inner[reverse_cuthill_mckee(core, symmetric_mode=True)], border])
    yield "sparse, by minimum degree" + beside, np.concatenate([inner[_minimum_degree(core)], border])


def _grouping_first(graph: Any, crowded: Array) -> Array | None:
    """The longest run of unknowns that do not meet each other; None unless what it leaves is dense."""
    size, degrees = graph.shape[0], np.diff(graph.indptr)
    if graph.nnz < 8 * size or not degrees.all():
        return None
    earlier = np.where(graph.indices < np.repeat(np.arange(size), degrees), graph.indices, -1)
    firsts = np.maximum.accumulate(np.maximum.reduceat(earlier, graph.indptr[:-1])) + 1
    last = int((np.arange(size) - firsts).argmax())
    inside = (firsts[last] <= np.arange(size)) & (np.arange(size) <= last) & ~crowded
    rest = np.flatnonzero(~inside)[np.argsort(degrees[~inside], kind="stable")]
    if not _LEAST_TAIL <= len(rest) <= 3 * np.count_nonzero(inside):
        return None
    met = graph[rest[:: 1 + len(rest) // 50]][:, inside] @ graph[inside][:, rest]
    return np.append(np.flatnonzero(inside), rest) if np.median(np.diff(met.indptr)) > _FILLED * len(rest) else None


def _minimum_degree(graph: Any) -> Array:
    """SuperLU's order, which SciPy gives only with a factor; so that of a nearly diagonal matrix is asked for."""
    from scipy.sparse.linalg import spilu

    matrix = sparse.csc_array(graph.astype(float) * 1e-12 + sparse.eye_array(graph.shape[0]))
    options = {"SymmetricMode": True}
    factor = spilu(matrix, 0.5, 1, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
    return np.argsort(factor.perm_c)
