"""Vectors of which only some cells were seen: the law of those cells, and that of the others given them."""

from collections.abc import Iterator

import numpy as np

from bayesc.expr import Array, Node, ops
from bayesc.families import Law, Mixture, Plain


def patterns(gaps: Array) -> Iterator[tuple[Array, Array]]:
    """Each distinct row of a matrix of flags, with a mask of the rows that have it. A row with none comes first."""
    packed = np.ascontiguousarray(np.packbits(gaps, axis=1))
    _, first, codes = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
    for code, row in enumerate(first.tolist()):
        yield gaps[row], codes == code


def has_margins(law: Law) -> bool:
    if isinstance(law, Mixture):
        return all(map(has_margins, law.parts))
    if not isinstance(law, Plain):
        return False
    return law.args[0].settled if law.family.total else law.family.elliptical or law.name == "Dirichlet"


def marginal(law: Law, x: Node, seen: Array) -> tuple[Law, Node]:
    """The law of the `seen` cells, and their values. Shares and counts gain a last cell for all the rest."""
    if isinstance(law, Mixture):
        margins = [marginal(part, x, seen) for part in law.parts]
        return Mixture(law.weights, [part for part, _ in margins]), margins[0][1]
    assert isinstance(law, Plain)
    values = x.value[..., seen]
    if law.family.elliptical:
        *others, mu, scale = law.args
        return law.family(*others, _cells(mu, seen), _block(scale, seen, seen)), ops.data("", values)
    *trials, weights = law.args
    rest = (trials[0].value if trials else 1) - values.sum(axis=-1)
    if not trials:
        rest = np.maximum(rest, 0)  # so that shares which leave nothing for the rest are refused as such
    if np.count_nonzero(~seen) == 1:  # the total gives it away, and the law stays conjugate
        return law, ops.data("", np.where(seen, x.value, rest[..., None]))
    pooled = ops.reshape(ops.total_last(_cells(weights, ~seen)), (*weights.shape[:-1], 1))
    merged = ops.concatenate([_cells(weights, seen), pooled], -1)
    return law.family(*trials, merged), ops.data("", np.concatenate([values, rest[..., None]], axis=-1))


def given_their_total(law: Law, x: Node, seen: Array) -> tuple[Law, Node]:
    """Counts whose number of trials is unknown say only how the `seen` cells share their own total."""
    assert isinstance(law, Plain)
    values, weights = x.value[..., seen], _cells(law.args[1], seen)
    if law.name == "Multinomial":
        weights = weights / ops.reshape(ops.total_last(weights), (*weights.shape[:-1], 1))
    return law.family(ops.data("", values.sum(axis=-1)), weights), ops.data("", values)


def conditional(law: Law, x: Node, seen: Array) -> Law | None:
    """The law of the cells that are not `seen`, for each row of `x`; None unless it is elliptical."""
    if not (isinstance(law, Plain) and law.family.elliptical):
        return None
    *freedom, mu, scale = law.args
    known, across = _block(scale, seen, seen), _block(scale, ~seen, seen)
    deviation = ops.data("", x.value[..., seen]) - _cells(mu, seen)
    gain = across @ ops.inv(known)
    by_row = ops.reshape(deviation, (*deviation.shape[:-1], 1, deviation.shape[-1]))
    centre = _cells(mu, ~seen) + ops.total_last(gain * by_row)
    spread = _block(scale, ~seen, ~seen) - gain @ ops.transpose(across)
    if not freedom:
        return law.family(centre, spread)
    nu = freedom[0] + int(seen.sum())
    stretch = (freedom[0] + ops.mahalanobis(deviation, known)) / nu
    return law.family(nu, centre, ops.reshape(stretch, (*stretch.shape, 1, 1)) * spread)


def _cells(vector: Node, chosen: Array) -> Node:
    return ops.subscript(vector, (..., np.flatnonzero(chosen)))


def _block(matrix: Node, rows: Array, columns: Array) -> Node:
    scale, rest = ops.split_scalar(matrix)  # one unknown variance times a known matrix stays conjugate
    return scale * ops.subscript(rest, (..., np.flatnonzero(rows)[:, None], np.flatnonzero(columns)))
