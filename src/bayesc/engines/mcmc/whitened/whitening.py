"""The change of variables from a standard Normal z to a latent field, laid out for the compiled transitions."""

from functools import partial
from itertools import pairwise

import numpy as np

from bayesc.codegen import Compiled
from bayesc.codegen.loops import aligned_zeros
from bayesc.engines.mcmc.target import Differentiable
from bayesc.engines.mcmc.whitened import mapping
from bayesc.engines.mcmc.whitened.crossing import Crossing, no_remedy
from bayesc.expr import Array, evaluate, ops
from bayesc.numerics.arrays import unsigned
from bayesc.numerics.cholesky import analyse
from bayesc.numerics.grouping import tally
from bayesc.numerics.lanes import FEW
from bayesc.plan.parameters.field_precision import FieldPrecision, Parabolas
from bayesc.plan.parameters.standardise import zero_sums

_MOST_UPDATES = 2e7  # in one factor: a map of about 20,000 areas
_MOST_SUMS = 50  # each costs a solve whenever the hyperparameters move
_WORTH_SHARING = 1e7  # instructions
_RIDGE = 1e-8  # of the diagonal, where no prior of its own bounds a sum or a value; any size leaves the draws exact
_LEAST_PRECISION = 1e-100  # of a process's value, which the data may not bear on


class Whitening:
    """Raises MemoryError if the factor would be too large."""

    def __init__(self, precision: FieldPrecision, target: Differentiable) -> None:
        self.precision, self.target = precision, target
        self._lay_out_point()
        # Compiled code gives a gradient, so the nodes' values are had as that of a sum of their multiples.
        multiples = [ops.unknown(f"`multiple {k}`", node.shape) for k, node in enumerate(precision.nodes)]
        total = ops.add(
            *(ops.total(multiple * node) for multiple, node in zip(multiples, precision.nodes, strict=True))
        )
        self._nodes = Compiled(total, [*(change.unknown for change in precision.field.hyperparameters), *multiples])
        self._node_axes = len(self.hyperparameter_axes) + sum(node.size for node in multiples)
        size, rows, columns = precision.size, precision.rows, precision.columns
        # An element that is always 0 is cut loose from the others.
        self._in_matrix = ~(self._is_zero[rows] | np.append(self._is_zero, True)[columns])
        sizes = np.array([change.unknown.size for change in precision.field.latents])
        processes = precision.field.processes
        values, multipliers, normals = (
            precision.elements([getattr(one, role) for one in processes])
            for role in ("values", "multipliers", "normals")
        )
        tied = np.append(values, multipliers)
        self._is_centred = ~np.isin(np.arange(size + 1), [*tied, *normals])  # only 0 keeps a tie at every factor
        self._crossing = Crossing(
            np.array([size]) if processes else sizes, rows[self._in_matrix], columns[self._in_matrix]
        )
        self._in_factor = self._in_matrix.copy()
        self._in_factor[self._in_matrix] = self._crossing.in_factor
        diagonal = np.arange(size)
        entries = np.array([np.append(x[self._in_factor], diagonal) for x in (rows, columns)])
        order = _order_with_ties(np.bincount(entries.ravel()), values, multipliers, normals) if processes else None
        pattern = analyse(size, entries[0], entries[1], with_tail=False, order=order)
        if pattern.work > _MOST_UPDATES:
            raise MemoryError
        self._pattern, self.size, ranks = pattern, size, pattern.ranks
        self._ridge = 1 + _RIDGE * ((rows == columns) & ((self._sums.sum(0) > 0) | np.isin(diagonal, values))[rows])
        # The gradient at the centre has a term for each cell, and a second for each one off the diagonal.
        once = np.flatnonzero(
            (self._in_matrix | ((columns == size) & ~self._is_zero[rows])) & self._is_centred[columns]
        )
        twice = np.flatnonzero(self._in_matrix & (rows != columns) & self._is_centred[rows])
        self._gradient_cells, self._partners = np.append(once, twice), np.append(columns[once], rows[twice])
        count, owners = precision.coefficient_count, ranks[np.append(rows[once], columns[twice])]
        self._gradient_cell, keys = tally(owners * count + precision.coefficient[self._gradient_cells])
        kept, zeros = np.count_nonzero(self._in_factor), np.flatnonzero(self._is_zero)
        floored, first_tied = np.append(zeros, values), int(ranks[tied].min(initial=size))
        self._floors = np.where(self._is_zero[floored], 1, _LEAST_PRECISION)
        slots = [pattern.places[:kept], pattern.starts[ranks[floored]], len(pattern.indices) + keys // count]
        coefficients = [precision.coefficient[self._in_factor], 0 * floored + count - 1, keys % count]
        self.layout = mapping.Layout(
            shape=(unsigned(pattern.starts), unsigned(pattern.indices), size),
            targets=unsigned(np.zeros(0)) if processes else pattern.targets(),  # in full columns a search is as quick
            slots=unsigned(np.concatenate(slots)),
            coefficients=unsigned(np.concatenate(coefficients)),
            cells=np.zeros(0),
            centre=np.zeros(size),
            skews=np.zeros((0, 2)),
            remedy=no_remedy(size),
            sums=np.ascontiguousarray(self._sums[:, pattern.order]),
            idle=unsigned(ranks[np.append(zeros, tied)]),
            tied=(first_tied, first_tied + len(tied)),
            axes=unsigned(self._axes),
            elements=unsigned(ranks[self._elements]),
            folded=unsigned(np.stack([self._folded[0], ranks[self._folded[1]]])),
            multiples=self._multiples,
            hyperparameter_axes=unsigned(self.hyperparameter_axes),
            factors=unsigned(precision.factors + len(self.hyperparameter_axes)),
            nodes=self._nodes.code.address,
            density=target.compiled.code.address,
        )
        self.dimension = size - len(self._sums) - len(self.layout.idle)  # of the z that matter
        solve = 4 * len(pattern.indices) + 30 * size
        self.step_cost = target.cost + 2 * solve  # instructions
        self.offer_cost = target.cost + self._nodes.code.cost + 4 * pattern.work + (2 + len(self._sums)) * solve

    def _lay_out_point(self) -> None:
        """Where each element of the field stands in the density's point, which has one fewer for each sum."""
        field, changes = self.precision.field, self.target.scale.changes
        ends = np.cumsum([change.unknown.size for change in changes])
        own = {
            c.free.name: (c.free, np.arange(end - c.unknown.size, end)) for c, end in zip(changes, ends, strict=True)
        }
        self.hyperparameter_axes = np.array(
            [k for change in field.hyperparameters for k in own[change.free.name][1]], int
        )
        self._axes = np.concatenate([own[change.free.name][1] for change in field.latents])
        self._is_zero = np.zeros(self.precision.size, bool)
        sums: list[Array] = []
        elements, folded, multiples, start = [], [np.zeros((2, 0), np.intp)], [np.zeros(0)], 0
        for change in field.latents:
            (free, axes), size = own[change.free.name], change.unknown.size
            if structure := zero_sums(free):
                parts, others, sizes = structure.parts, structure.others, structure.sizes
                self._is_zero[start : start + size] = sizes[parts] == 1
                if len(sums) + np.count_nonzero(sizes > 1) > _MOST_SUMS or size != len(parts):
                    raise MemoryError
                for part in np.flatnonzero(sizes > 1):
                    sums.append(np.zeros(self.precision.size))
                    sums[-1][start : start + size] = (parts == part) / np.sqrt(sizes[part])
                folded.append(np.stack([axes, start + structure.pivots[parts[others]]]))
                multiples.append(-(np.sqrt(sizes)[parts] * structure.reflection)[others])
            elements.append(start + (structure.others if structure else np.arange(size)))
            start += size
        self._elements, self._sums = np.concatenate(elements), np.reshape(sums, (-1, start))
        self._folded, self._multiples = np.hstack(folded), np.concatenate(multiples)

    def set(self, parabolas: Parabolas, centre: Array, hyperparameters: Array | None = None) -> None:
        """`centre` is a field near the posterior. With `hyperparameters`, what the factor leaves out is measured."""
        cells, centre = self.precision.cells(parabolas), centre * self._is_centred[:-1]
        products = cells[self._gradient_cells] * np.append(centre, 1)[self._partners]
        in_factor = (cells * self._ridge)[self._in_factor]
        self.layout = self.layout._replace(
            cells=np.concatenate([in_factor, self._floors, -np.bincount(self._gradient_cell, products)]),
            centre=centre[self._pattern.order],
        )
        if hyperparameters is not None and not self._crossing.in_factor.all():
            entries = cells * self._ridge * self._coefficients(hyperparameters)[self.precision.coefficient]
            factor = self._pattern.factor(np.append(entries[self._in_factor], self._is_zero))
            self.layout = self.layout._replace(
                remedy=self._crossing.remedy(entries[self._in_matrix], factor, self._is_zero)
            )

    def _coefficients(self, hyperparameters: Array) -> Array:
        values = self._nodes(np.resize(hyperparameters, (1, self._node_axes)))[1][0]
        return values[self.layout.factors].prod(0)

    def frame(self) -> mapping.Frame:
        size, count, entries = self.size, len(self.hyperparameter_axes), len(self._pattern.indices)
        ends = np.cumsum([0, count, entries + size, size, self._sums.size, 2]).tolist()
        rows = aligned_zeros(ends[-1], FEW)
        hyperparameters, factor, scales, normals, numbers = (rows[a:b] for a, b in pairwise(ends))
        return mapping.Frame(rows, hyperparameters, factor, scales, normals.reshape(-1, size, FEW), numbers)

    def site(self) -> mapping.Site:
        points, gradients = np.zeros((2, FEW, self.target.size))
        return mapping.Site(points, gradients, np.zeros((2 + len(self._sums), FEW)))

    def vector(self) -> Array:
        return aligned_zeros(self.size, FEW)

    def scratch(self) -> mapping.Scratch:
        coefficients, nodes = aligned_zeros(self.precision.coefficient_count, FEW), np.zeros((2, self._node_axes))
        workspaces = self.target.compiled.code.workspace(), self._nodes.code.workspace()
        return mapping.Scratch(self.vector(), coefficients, nodes, *workspaces)

    def raise_failure(self) -> None:
        if failure := self.target.compiled.code.failure or self._nodes.code.failure:
            raise failure

    def log_weights(self, hyperparameters: Array, z: Array) -> Array:
        """For each row of hyperparameters, with its own row of `z` or with the only one."""
        return self._weigh(hyperparameters, z)[0]

    def fields(self, hyperparameters: Array, z: Array) -> Array:
        """As `log_weights`, a row for each; of NaN where there is no factor."""
        return self._weigh(hyperparameters, z, fields=True)[1][:, self._pattern.ranks]

    def forces(self, hyperparameters: Array, z: Array) -> Array:
        """The gradients of the log weights by z, in rows."""
        log_weights, _, forces = self._weigh(hyperparameters, z, forces=True)
        return np.where(np.isfinite(log_weights)[:, None], forces, np.nan)

    def _weigh(self, hyperparameters: Array, z: Array, fields: bool = False, forces: bool = False) -> tuple[Array, ...]:
        count = len(hyperparameters)
        outputs = np.empty(count), np.empty((fields * count, self.size)), np.empty((forces * count, self.size))

        def job(rows: slice) -> None:
            room = self.frame(), self.site(), self.scratch(), self.vector()
            inputs = np.ascontiguousarray(hyperparameters[rows]), np.ascontiguousarray(z[rows] if len(z) > 1 else z)
            mapping.weigh(self.layout, room, inputs, tuple(x[rows] for x in outputs))

        length = FEW * max(2, count // (8 * FEW) if self.offer_cost * count > _WORTH_SHARING else count)
        jobs = [partial(job, slice(start, start + length)) for start in range(0, count, length)]
        self.target.workers.run(jobs, self.offer_cost * count * (len(jobs) > 1), "warming up")
        self.raise_failure()
        return outputs

    def points(self, hyperparameters: Array, fields: Array) -> Array:
        """Those of the density, for fields in rows."""
        points = np.empty((len(fields), self.target.size))
        points[:, self.hyperparameter_axes], points[:, self._axes] = hyperparameters, fields[:, self._elements]
        points[:, self._folded[0]] += self._multiples * fields[:, self._folded[1]]
        return points

    def fields_at(self, points: Array) -> Array:
        """The inverse of `points`. They need not have the processes' values and multipliers."""
        processes, given = self.precision.field.processes, points.shape[1]
        points = np.pad(points, ((0, 0), (0, self.target.size - given)))
        natural, values = self.target.natural(points), self.target.scale.split(points.T)
        values |= {self.target.scale.natural[one.values].attr: evaluate(one.node, natural) for one in processes}
        free = {free.name: free for free in self.target.part.free}
        parts = [
            natural[change.free.name] if zero_sums(free[change.free.name]) else values[change.unknown.attr]
            for change in self.precision.field.latents
        ]
        return np.concatenate([part.reshape(-1, len(points)) for part in parts]).T


def _order_with_ties(degrees: Array, values: Array, multipliers: Array, normals: Array) -> Array:
    """Nothing may come between the tied elements. Those that meet no more others than they do go before them."""
    stages = np.where(degrees <= degrees[values].max(), 0, 4)
    stages[values], stages[multipliers], stages[normals] = 1, 2, 3
    degrees[normals] = -normals  # from the last, each multiplier's column then has the same rows as one of theirs
    return np.lexsort((degrees, stages))
