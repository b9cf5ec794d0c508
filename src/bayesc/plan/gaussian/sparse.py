"""Integrates out a Gaussian block whose rows each hold few of its unknowns: series, maps and crossed effects."""

import math
from collections.abc import Sequence, Set

import numpy as np

from bayesc import families
from bayesc.conjugacy.squares import Squares
from bayesc.expr import Array, Node, ops
from bayesc.expr.reuse import reused
from bayesc.expr.sparse import sparse_form
from bayesc.numerics.arrays import concatenated
from bayesc.numerics.constants import LOG_ROOT_TWO_PI
from bayesc.numerics.rotations import Scaled
from bayesc.plan.gaussian import dense
from bayesc.plan.gaussian.dense import Block, cut_into
from bayesc.plan.gaussian.parameters import Parameters
from bayesc.plan.part import Conditional

_FEWEST = 24  # unknowns in the dense part of a block, below which LAPACK's QR of it is as quick
_FEWEST_BY_GROUP = 5  # the same, where it would carry them through the rows of each group of some effects


def work(variables: Sequence[Node], squares: Squares) -> float:
    """About how many numbers the rows hold. Whether the factor can be held shows only when it is ordered."""
    rows = [math.prod(square.shape) for square, _ in squares]
    forms = [form for _, form in squares]
    nodes = [x for form in forms for x in (form.offset, *form.slopes, *form.slopes.values(), *form.matrices.values())]
    nodes += [square.weight for square, _ in squares]
    has_layers = any(x.ndim > 1 for x in variables) or sum(x.size > 1 for x in variables) > 1
    fewest = _FEWEST_BY_GROUP if has_layers and not _hides_shared_scale(squares) else _FEWEST
    if dense.work(variables, squares) < fewest * sum(rows) or any(node.has_symbols for node in nodes):
        return math.inf
    widths = [len(form.slopes) + sum(x.size for x in form.matrices) for form in forms]
    return 3 * sum(count * width for count, width in zip(rows, widths, strict=True))


def integrate_block(variables: Sequence[Node], squares: Squares, integers: Set[str]) -> Block | None:
    """None if the factor would be too large."""
    shared, squares = _without_shared_scale(squares)
    # With a shared scale the log mass holds numbers from these data, so a plan that it is in could serve no others.
    return (_recorded if shared is ops.ONE else _integrated)(list(variables), squares, shared)


def _integrated(variables: list[Node], squares: Squares, shared: Node) -> Block | None:
    from bayesc.numerics.least_squares import LeastSquares, pattern_for
    from bayesc.plan.gaussian.sparse_operations import block_of, information, integrated

    size, parameters = sum(x.size for x in variables), Parameters()
    rows, columns, entries, weights = _rows_of(variables, squares, parameters)
    if (pattern := pattern_for((len(weights.fixed), size), rows, columns, _times(variables))) is None:
        return None
    system, vector = LeastSquares(pattern, rows, columns, entries, weights), parameters.vector()
    with np.errstate(all="ignore"):
        system.recentre(np.asarray(vector.value, float) if vector.settled else np.ones(vector.size))
    noise = ops.unknown(f"{variables[0].attr}.noise", (size,))
    log_mass, draw = integrated(block := block_of(system, vector), vector, noise)
    log_masses = [log_mass]
    if shared is not ops.ONE:  # in the open, where a kernel can find it
        point = np.asarray(vector.value, float)[None]
        (log_determinant, least), mean = system.totals(point)[0], system.centre + system.solve(point).mean()[0]
        log_masses = [-0.5 * (size * ops.log(shared) + float(least) * shared + float(log_determinant))]
        about_zero = LeastSquares(
            pattern, rows, columns, entries._replace(fixed=entries.fixed * (columns < size)), weights
        )
        draw = ops.as_node(mean) + shared**-0.5 * integrated(block_of(about_zero, vector), vector, noise)[1]
    how = "Givens rotations" if system.rotates else "a Cholesky factor"
    return Block(
        [*log_masses, size * ops.as_node(LOG_ROOT_TWO_PI)],
        [Conditional(noise, families.NORMAL(0, 1))],
        cut_into(draw, variables),
        [information(block, vector, size)],
        f"{size:,} unknowns go by {how}: {pattern.method}",
    )


_recorded = reused(_integrated)


def _times(variables: Sequence[Node]) -> Array | None:
    """If the long variables are about as long as each other, they may be series: how far along each element is."""
    longest = max(x.size for x in variables)
    if any(_FEWEST <= x.size < 0.8 * longest for x in variables):
        return None
    return np.concatenate(
        [np.linspace(0, 1, x.size) if x.size >= _FEWEST else np.full(x.size, np.inf) for x in variables]
    )


def _without_shared_scale(squares: Squares) -> tuple[Node, Squares]:
    """The factor of every precision, if nothing else is unknown: it may be conjugate in its turn."""
    shared, weights = dense.shared_scale(squares, [], True)
    if not _is_all_known(squares, weights):
        return ops.ONE, squares
    return shared, [
        (square._replace(weight=weight), form) for (square, form), weight in zip(squares, weights, strict=True)
    ]


def _hides_shared_scale(squares: Squares) -> bool:
    """Beside other unknowns, only the dense route leaves such a scale where a kernel can find it."""
    shared, weights = dense.shared_scale(squares, [], True)
    return shared is not ops.ONE and not _is_all_known(squares, weights)


def _is_all_known(squares: Squares, weights: list[Node]) -> bool:
    return all(x.settled for x in [*weights, *(x for _, form in squares for x in form.coefficients())])


def _rows_of(
    variables: Sequence[Node], squares: Squares, parameters: Parameters
) -> tuple[Array, Array, Scaled, Scaled]:
    """The row, the column and the value of each entry, and the weight of each row."""
    size, start = sum(x.size for x in variables), 0
    rows, columns, entries, weights = [], [], [], []
    for square, form in squares:
        count = math.prod(square.shape)
        for term in sparse_form(form, square.shape, variables).terms:
            rows.append(np.add(start, term.rows, dtype=np.int32))
            columns.append(term.columns.astype(np.int32))
            entries.append(parameters.scaled(term.scale * term.values, term.rows.shape))
        terms = ops.terms_of(ops.core(form.offset))
        for offset in (ops.add(*(x for x in terms if x.settled)), *(x for x in terms if not x.settled)):
            rows.append(np.arange(start, start + count, dtype=np.int32))
            columns.append(np.broadcast_to(np.int32(size), count))
            entries.append(parameters.scaled(offset, square.shape))
        weights.append(parameters.scaled(square.weight, square.shape))
        start += count
    return (
        np.concatenate(rows, dtype=np.int32),
        np.concatenate(columns, dtype=np.int32),
        concatenated(entries),
        concatenated(weights),
    )
