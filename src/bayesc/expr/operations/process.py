"""A Gaussian process of mean 0, given noisy sight of its points. Each node's `attr` is the `Process`.

The arguments are the values seen (points, columns), the scale and the weights of their precisions, and the kernel's.
"""

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesc.expr.algebra import ONE, ZERO, as_node, broadcast
from bayesc.expr.node import EVERYTHING, Array, Interval, Node, Shape, intern
from bayesc.expr.operations import elementwise
from bayesc.expr.operations.factorisations import cholesky
from bayesc.expr.operations.moves import concatenate
from bayesc.expr.operations.record import RELATIVE_STEP, Operation, Step, operation
from bayesc.expr.operations.take import take
from bayesc.expr.shapes import positions, reshape
from bayesc.numerics.processes.evidence import Evidence, triangles
from bayesc.numerics.processes.many_cases import ManyCases, roots
from bayesc.numerics.processes.process import Process

# The share of its variance that a process gains where its own covariance must be factored. That is never so under a
# Gaussian outcome, and no sampler could show an sd of 1e-5 of the amplitude.
NUGGET = 1e-10
_WORTH_INTERPOLATING = 20_000  # of the work at one point: some 80 points, or 1,000 that are filtered
_MOST_COMPILED = 100  # points, up to which a factorisation in machine code beats LAPACK's through Python
_MOST_VARYING, _MOST_COLUMNS = 3, 12  # of the kernel's arguments and of the values, for which a polynomial is tried


class Sight(NamedTuple):
    """A process whose points are seen with the precisions scale * weights. `arguments` are numbers, or one a group."""

    process: Process
    scale: Node
    weights: Node
    arguments: tuple[Node, ...]

    def _node(self, op: str, values: Node | None, shape: Shape) -> Node:
        size = self.process.size
        values = broadcast(ZERO, (size, 1)) if values is None else values
        return intern(op, (values, self.scale, broadcast(self.weights, (size,)), *self.arguments), shape, self.process)

    def fit(self, values: Node) -> tuple[Node, Node]:
        """A square R with R'R = values' (K + 1 / h)^-1 values, of which only that is defined; and log det(I + h K)."""
        side = values.shape[1]
        both = self._node("process_fit", values, (side * side + 1,))
        return take(both, positions((side, side))), take(both, side * side)

    def log_density(self, values: Node) -> Node:
        """Of one column, where every point is seen."""
        return self._node("process_density", values, ())

    def mean(self, values: Node) -> Node:
        return self._node("process_mean", values, values.shape)

    def variances(self, columns: Node | None = None) -> Node:
        """Of the points, or of the combinations of them that each column weighs."""
        if columns is None:
            return self._node("process_variances", None, (self.process.size,))
        return self._node("process_combined", columns, columns.shape[1:])

    def root(self, columns: Node) -> Node:
        """A lower triangle that, times its transpose, is the covariance of such combinations."""
        return self._node("process_root", columns, columns.shape[1:] * 2)

    def coloured(self, normals: Node) -> Node:
        """Standard Normal columns as draws from the prior."""
        return self._node("process_colour", normals, normals.shape)


def factor_of(coloured: Node) -> Node:
    """The entries of the Cholesky factor by which it multiplies, at the process's `factor_places`."""
    return Sight(coloured.attr, ONE, ZERO, coloured.args[3:])._node(
        "process_factor", None, coloured.attr.factor_places[0].shape
    )


def evidence_of(process: Process, values: Array, scale: Array, weights: Array, *arguments: Array) -> Evidence:
    """From arrays whose last axis is the batch."""
    stacked = np.empty((max(one.shape[-1] for one in arguments), len(arguments), process.group_count))
    for place, argument in enumerate(arguments):
        stacked[:, place] = argument.reshape(-1, argument.shape[-1]).T
    return Evidence(stacked, scale, weights.T, np.moveaxis(values, -1, 0))


def _varying(node: Node) -> list[int] | None:
    """The places of the kernel's unknown arguments, if nothing else but the scale varies and a polynomial may pay."""
    values, _, weights, *arguments = node.args
    varying = [place for place, argument in enumerate(arguments) if not argument.settled]
    is_few = 0 < len(varying) <= _MOST_VARYING and all(arguments[place].size == 1 for place in varying)
    is_narrow = values.shape[1] <= _MOST_COLUMNS or node.op == "process_combined"
    is_fixed = values.settled and weights.settled and is_narrow
    return varying if is_few and is_fixed and node.attr.work >= _WORTH_INTERPOLATING else None


def _many_cases(node: Node, seen: Evidence, any_values: bool = False) -> ManyCases | None:
    """The fit, the means and the variances of one sight share it."""
    if (varying := _varying(node)) is None:
        return None
    known, fixed = node.attr.many_cases, np.delete(seen.arguments[0], varying, 0)
    by_values = known.setdefault((*varying, fixed.tobytes(), seen.weights.tobytes()), {})
    if any_values:
        return next(iter(by_values.values()), None)
    if (key := seen.values.tobytes()) not in by_values:
        by_values[key] = ManyCases(node.attr, seen.cases(slice(1)), varying)
    return by_values[key]


class _OfProcess(Operation):
    words: str

    def compute(self, process: Process, seen: Evidence) -> Array:
        raise NotImplementedError

    def interpolate(self, node: Node, seen: Evidence) -> Array | None:
        """As `compute`, for a batch."""
        return None

    def step(self, node: Node) -> Step:
        @np.errstate(all="ignore")
        def computed(*arrays: Array) -> Array:
            seen = evidence_of(node.attr, *arrays)
            found = self.interpolate(node, seen) if seen.case_count > 1 else None
            return np.moveaxis(self.compute(node.attr, seen) if found is None else found, 0, -1)

        return computed, node.args

    def cost(self, node: Node, args: Sequence[Node]) -> tuple[int, int]:
        # The solver cuts a batch itself, and finds more to share in a long one.
        return super().cost(node, args)[0], node.attr.work

    def spell(self, node: Node, texts: list[str]) -> str:
        shown = [text for text, arg in zip(texts, node.args[:3], strict=False) if arg.unknowns]
        return f"{self.words}({', '.join([node.attr.kernel.spell(texts[3:]), *shown])})"


class _Differences:
    """Central differences in the kernel's arguments. `moved` holds them all, as one batch of cases."""

    def __init__(self, node: Node, seen: Evidence) -> None:
        self._arguments, self._at = node.args[3:], seen.arguments[0]
        varying = [(place, arg) for place, arg in enumerate(self._arguments) if not arg.settled]
        moves = [(place, group if arg.shape else slice(None)) for place, arg in varying for group in range(arg.size)]
        self.moved = seen.arguments.repeat(2 * len(moves), 0)
        for number, (place, groups) in enumerate(moves):
            self.moved[2 * number, place, groups] *= 1 + RELATIVE_STEP
            self.moved[2 * number + 1, place, groups] *= 1 - RELATIVE_STEP

    def shares(self, ends: Array) -> list[Array | None]:
        """From the function's values at the moved arguments."""
        by_log = iter((ends[::2] - ends[1::2]) / (2 * RELATIVE_STEP))
        return [
            None if arg.settled else np.fromiter(by_log, float, arg.size) / at[: arg.size]
            for arg, at in zip(self._arguments, self._at, strict=True)
        ]


class _Linear(_OfProcess):
    def linear_in(self, node: Node, varying: Collection[int]) -> Sequence[int] | None:
        return None if max(varying) else [0]

    def coefficients(self, node: Node, args: list[Node], linear: Sequence[int]) -> Node | None:
        columns = reshape(args[0], (node.shape[0], args[0].size // node.shape[0]))
        return reshape(intern(node.op, (columns, *args[1:]), columns.shape, node.attr), args[0].shape)


@operation("process_fit")
class Fit(_OfProcess):
    words = "marginal"

    def compute(self, process: Process, seen: Evidence) -> Array:
        return roots(process, seen)

    def interpolate(self, node: Node, seen: Evidence) -> Array | None:
        return cases.roots(seen) if (cases := _many_cases(node, seen)) else None

    def interpolates(self, node: Node) -> bool:
        return not node.attr.filtered or _varying(node) is not None  # at the least, cases share eigendecompositions

    def focus(self, node: Node, weights: Array, *arrays: Array) -> None:
        if cases := _many_cases(node, seen := evidence_of(node.attr, *arrays)):
            cases.focus(seen, weights)

    @np.errstate(all="ignore")
    def reverse(self, node: Node, adjoint: Array, result: Array, *arrays: Array) -> Sequence[Array | None]:
        if not (np.isfinite(result).all() and np.isfinite(adjoint).all()):
            return [None] * len(arrays)
        process, (values, scale, weights, *_) = node.attr, arrays
        seen, square = evidence_of(process, *(array[..., None] for array in arrays)), (values.shape[1],) * 2
        of_gram = np.linalg.pinv(result[:-1].reshape(square)) @ adjoint[:-1].reshape(square) / 2
        differences = _Differences(node, seen)
        residuals, variances, ends = process.gradient(seen, of_gram, adjoint[-1], differences.moved)
        pulled = residuals @ of_gram
        of_precisions = (pulled * residuals).sum(1) + adjoint[-1] * variances
        of_arguments = differences.shares(ends)
        return [2 * scale * weights[:, None] * pulled, of_precisions @ weights, of_precisions * scale, *of_arguments]


@operation("process_density")
class LogDensity(_OfProcess):
    words = "log_density"

    def compute(self, process: Process, seen: Evidence) -> Array:
        whitened, log_determinant = process.whiten(seen)
        constants = np.log(seen.scale[:, None] * seen.weights / (2 * np.pi)).sum(1)
        return (constants - log_determinant - np.square(whitened).sum((1, 2))) / 2


@operation("process_mean")
class Mean(_Linear):
    words = "posterior_mean"

    def compute(self, process: Process, seen: Evidence) -> Array:
        return process.smooth(seen)

    def interpolate(self, node: Node, seen: Evidence) -> Array | None:
        return cases.means(seen) if (cases := _many_cases(node, seen)) else None


@operation("process_variances")
class Variances(_OfProcess):
    words = "posterior_variance"

    def compute(self, process: Process, seen: Evidence) -> Array:
        return process.variances(seen)

    def interpolate(self, node: Node, seen: Evidence) -> Array | None:
        cases = _many_cases(node, seen, any_values=True)
        return cases.variances(seen, partial(self.compute, node.attr)) if cases else None

    def bounds(self, node: Node, operands: list[Interval]) -> Interval:
        return 0, EVERYTHING[1]


@operation("process_combined")
class Combined(Variances):
    def compute(self, process: Process, seen: Evidence) -> Array:
        return process.combined(seen)


@operation("process_root")
class Root(_OfProcess):
    words = "posterior_root"

    def compute(self, process: Process, seen: Evidence) -> Array:
        """By way of the eigenvectors, since the combinations need not be independent."""
        covariance = process.combined(seen, whole=True)
        variances, axes = np.linalg.eigh(np.nan_to_num(covariance))
        return triangles((axes * np.sqrt(np.maximum(variances, 0))[:, None]).mT).mT + 0 * covariance


@operation("process_colour")
class Colour(_Linear):
    words = "correlated"

    def compute(self, process: Process, seen: Evidence) -> Array:
        return process.colour(seen.arguments, seen.values, NUGGET)

    def expanded(self, node: Node) -> Node | None:
        from bayesc.numerics.processes.dense import distances

        process, pieces, rows = node.attr, [], positions(node.shape)
        if process.largest > _MOST_COMPILED or process.filtered:
            return None
        for groups, members in process.stacks:
            apart = distances(process.points[members])
            arguments = [take(one, groups[:, None, None]) if one.shape else one for one in node.args[3:]]
            alike = not any(one.shape for one in arguments) and bool((apart == apart[0]).all())
            covariance = process.kernel.covariance(elementwise, as_node(apart[0] if alike else apart), arguments)
            root = cholesky(covariance + NUGGET * process.kernel.variance(arguments) * np.eye(members.shape[1]))
            product = root @ take(node.args[0], rows[members])
            pieces.append(reshape(product, (product.size,)))
        order = np.concatenate([members.ravel() for _, members in process.stacks])
        return take(concatenate(pieces), rows[np.argsort(order)])

    @np.errstate(all="ignore")
    def reverse(self, node: Node, adjoint: Array, result: Array, *arrays: Array) -> Sequence[Array | None]:
        seen = evidence_of(node.attr, *(array[..., None] for array in arrays))
        of_normals = node.attr.colour(seen.arguments, adjoint[None], NUGGET, transposed=True)[0]
        differences = _Differences(node, seen)
        # Where only an amplitude has moved, the result has moved in proportion.
        ratios = differences.moved / seen.arguments
        scales = ratios[:, node.attr.kernel.amplitudes].prod(1)[:, node.attr.groups]
        ends = scales @ (result * adjoint).sum(1)
        if (others := (np.delete(ratios, node.attr.kernel.amplitudes, 1) != 1).any((1, 2))).any():
            ends[others] = (node.attr.colour(differences.moved[others], seen.values, NUGGET) * adjoint).sum((1, 2))
        return [of_normals, None, None, *differences.shares(ends)]


@operation("process_factor")
class Factor(_OfProcess):
    words = "factor"

    def compute(self, process: Process, seen: Evidence) -> Array:
        return process.factor(seen.arguments, NUGGET)

    def reverse(self, node: Node, adjoint: Array, result: Array, *arrays: Array) -> Sequence[Array | None]:
        """The sampler of latent fields wants only its value, and so gives it no adjoint."""
        return super().reverse(node, adjoint, result, *arrays) if adjoint.any() else [None] * len(arrays)
