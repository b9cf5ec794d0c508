"""`cumsum`, `rank` and `sort` as loops for numba. Each takes `sizes[0]` vectors of `sizes[1]` elements."""

from typing import Any

# Places are found by comparing every pair, which up to this length is quicker than a call back to NumPy.
LONGEST_COMPARED = 128


def running_total(result: Any, x: Any, sizes: Any) -> None:
    for start in range(0, sizes[0] * sizes[1], sizes[1]):
        total = 0.0
        for i in range(start, start + sizes[1]):
            total = result[i] = total + x[i]


def running_total_back(share: Any, adjoint: Any, result: Any, x: Any, sizes: Any) -> None:
    for start in range(0, sizes[0] * sizes[1], sizes[1]):
        total = 0.0
        for i in range(start + sizes[1] - 1, start - 1, -1):
            total = share[i] = total + adjoint[i]


def ranks(result: Any, x: Any, sizes: Any) -> None:
    for i in range(sizes[0] * sizes[1]):
        start, result[i] = i - i % sizes[1], 0.5
        for j in range(start, start + sizes[1]):
            result[i] += x[j] if x[j] != x[j] else (x[j] < x[i]) + 0.5 * (x[j] == x[i])


def ranks_back(share: Any, adjoint: Any, result: Any, x: Any, sizes: Any) -> None:
    for i in range(sizes[0] * sizes[1]):
        share[i] = 0.0


def ascending(result: Any, x: Any, sizes: Any) -> None:
    """By insertion. As in NumPy, nan goes last."""
    for i in range(sizes[0] * sizes[1]):
        start, place = i - i % sizes[1], i
        while place > start and (result[place - 1] > x[i] or result[place - 1] != result[place - 1]):
            result[place] = result[place - 1]
            place -= 1
        result[place] = x[i]


def ascending_back(share: Any, adjoint: Any, result: Any, x: Any, sizes: Any) -> None:
    for i in range(sizes[0] * sizes[1]):
        start = place = i - i % sizes[1]
        for j in range(start, start + sizes[1]):
            place += x[j] < x[i] or (x[j] == x[i] and j < i)
        share[i] = adjoint[place]
