"""A study's outputs at every cell of a box of counts, by Chebyshev interpolation of its queries.

A query is smooth in the counts, so a few hundred answers give millions. Wherever the interpolant's error could change
an output, as it can beside a decision's boundary, the cell is answered exactly.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from bayesc.expr import Array
from bayesc.queries.network import Intractable
from bayesc.workbench.design.analysis import Analysis
from bayesc.workbench.design.study import Values

Box: TypeAlias = tuple[range, ...]
Block: TypeAlias = tuple[tuple[slice, ...], Array]  # where it lies in the box, and the outputs in the first axis

_DEGREES = (16, 26, 40)  # 40 nodes give a Normal CDF to 1e-7 over the 16 sd that two arms span
_CHECKS = 48  # random cells at which an interpolant is tested
_SAFETY = 5  # times its worst error there
_TOLERANCE = 2e-7
_CELLS_AT_ONCE = 1 << 17  # they stay in the processor's cache
_BUDGET = 2e8  # in evaluations of an integrand: about 20 s
_AS_CHEAP_AS_INTERPOLATING = 3


class Interpolant(NamedTuple):
    values: Array  # at the nodes, with the queries in the first axis
    bases: list[Array]  # for each axis, from the nodes to every count
    errors: Array  # for each query

    def at(self, where: Sequence[slice]) -> Array:
        found = self.values
        for basis, part in zip(self.bases, where, strict=True):
            found = np.tensordot(found, basis[part], (1, 1))
        return found.reshape(len(found), -1)


def blocks_of(analysis: Analysis, box: Box) -> Iterator[Block]:
    return _Lattice(analysis, box).blocks(box)


class _Lattice:
    def __init__(self, analysis: Analysis, whole: Box) -> None:
        self.analysis, self.study, self.whole = analysis, analysis.study, whole
        self.names = [one.node.attr for one in self.study.statistics]
        self.rng, self.left = np.random.default_rng(0), _BUDGET

    def blocks(self, box: Box) -> Iterator[Block]:
        cells, interpolant = math.prod(map(len, box)), None
        if self.analysis.cost > _AS_CHEAP_AS_INTERPOLATING and cells > 2 * _nodes_in(box, _DEGREES[0]) + _CHECKS:
            interpolant = self._interpolant(box)
            if interpolant is None and cells > 4 * _nodes_in(box, _DEGREES[-1]):
                for part in product(*map(_halves, box)):
                    yield from self.blocks(part)
                return
        rows = max(1, _CELLS_AT_ONCE * len(box[0]) // cells)
        for start in range(0, len(box[0]), rows):
            where = (slice(start, start + rows), *[slice(None)] * (len(box) - 1))
            part = tuple(axis[cut] for axis, cut in zip(box, where, strict=True))
            data = self._data(part)
            if interpolant is None:
                outputs = self.study.outputs_at(self._exact(data), data)
            else:
                outputs, doubtful = self._with_doubts(interpolant, where, data)
                if doubtful.any():
                    some = {name: x[doubtful] for name, x in data.items()}
                    outputs[:, doubtful] = self.study.outputs_at(self._exact(some), some)
            offsets = zip(part, self.whole, strict=True)
            place = tuple(slice(axis.start - whole.start, axis.stop - whole.start) for axis, whole in offsets)
            yield place, outputs.reshape(len(outputs), *map(len, part))

    def _interpolant(self, box: Box) -> Interpolant | None:
        """The first that leaves fewer cells in doubt than a finer one would have nodes."""
        cells = math.prod(map(len, box))
        places = [self.rng.integers(len(axis), size=_CHECKS) for axis in box]
        checks = self._exact(
            {name: axis.start + 1.0 * at for name, axis, at in zip(self.names, box, places, strict=True)}
        )
        stride = math.ceil((cells / _CELLS_AT_ONCE) ** (1 / len(box)))
        where, sample = [slice(None, None, stride)] * len(box), self._data([axis[::stride] for axis in box])
        for degree in (degree for degree in _DEGREES if 2 * _nodes_in(box, degree) < cells):
            nodes, bases = zip(*(_nodes_and_basis(len(axis), degree) for axis in box), strict=True)
            values = self._exact(self._data([axis.start + at for axis, at in zip(box, nodes, strict=True)]))
            if not np.isfinite(values).all():
                return None
            values = values.reshape(len(values), *map(len, nodes))
            there = np.broadcast_to(values[..., None], (*values.shape, _CHECKS))
            for basis, at in zip(bases, places, strict=True):
                there = np.einsum("qi...c,ci->q...c", there, basis[at])
            errors = _SAFETY * np.abs(there - checks).max(axis=1) + 1e-12 * np.abs(checks).max(axis=1)
            found = Interpolant(values, list(bases), errors)
            is_smooth = (errors <= 0.05 * np.abs(values).reshape(len(values), -1).max(axis=1) + 1e-9).all()
            if is_smooth and self._with_doubts(found, where, sample)[1].mean() * cells < 2 * values[0].size:
                return found
        return None

    def _with_doubts(self, interpolant: Interpolant, where: Sequence[slice], data: Values) -> tuple[Array, Array]:
        answers = interpolant.at(where)
        outputs = self.study.outputs_at(answers, data)
        doubtful, allowed = np.zeros(answers.shape[1], bool), _TOLERANCE * np.fmax(np.abs(outputs).max(axis=1), 1)
        for (row, error), sign in product(enumerate(interpolant.errors), (-1, 1)):
            moved = answers.copy()
            moved[row] += sign * error
            doubtful |= ~(np.abs(self.study.outputs_at(moved, data) - outputs) <= allowed[:, None]).all(axis=0)
        return outputs, doubtful

    def _exact(self, data: Values) -> Array:
        self.left -= self.analysis.cost * len(data[self.names[0]])
        if self.left < 0:
            raise Intractable
        return self.analysis.answers(data)

    def _data(self, axes: Sequence[range | Array]) -> Values:
        lines = [np.arange(x.start, x.stop, x.step, dtype=float) if isinstance(x, range) else 1.0 * x for x in axes]
        return {name: x.ravel() for name, x in zip(self.names, np.meshgrid(*lines, indexing="ij"), strict=True)}


def _nodes_in(box: Box, degree: int) -> int:
    return math.prod(min(len(axis), degree) for axis in box)


def _halves(axis: range) -> list[range]:
    return [axis] if len(axis) <= _DEGREES[-1] else [axis[: len(axis) // 2], axis[len(axis) // 2 :]]


def _nodes_and_basis(length: int, degree: int) -> tuple[Array, Array]:
    """Distinct integers as near to Chebyshev's points as can be, and the matrix from them to every integer."""
    if length <= degree:
        return np.arange(length), np.eye(length)
    rank = np.arange(degree)
    nodes = np.round((length - 1) * np.sin(np.pi / 2 * rank / (degree - 1)) ** 2).astype(np.intp)
    nodes = np.clip(nodes, rank, length - degree + rank)
    terms = chebvander(np.linspace(-1, 1, length), degree - 1)
    return nodes, np.linalg.solve(terms[nodes].T, terms.T).T
