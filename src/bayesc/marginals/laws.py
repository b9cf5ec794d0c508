"""Marginals from the laws and families of a model."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from bayesc import families, marginals
from bayesc.errors import ImproperError
from bayesc.expr import Array, Node, Program, Shape, ops
from bayesc.families import Family, Law
from bayesc.marginals.marginal import Marginal, quietly
from bayesc.marginals.parametric import Parametric


def of_law(law: Law, shape: Shape | None = None) -> Marginal:
    """Of a law whose arguments are settled."""
    return _of_law(law, law.shape if shape is None else shape, lambda node: node.value, of_family)


def compound_of_law(
    law: Law, values: Mapping[str, Array], weights: ArrayLike, shape: Shape, rough: bool = True
) -> Marginal:
    """Of a law whose arguments depend on unknowns, which take `values` with the nodes in the last axis."""
    nodes = list(dict.fromkeys([*law.nodes(), *law.args] if isinstance(law, families.Plain) else []))
    known = dict(zip(nodes, Program(nodes)(values), strict=True))

    def array(node: Node) -> Array:
        return known[node] if node in known else Program([node])(values)[0]

    return marginals.Compound(_of_law(law, (*shape, np.size(weights)), array, _over_nodes), weights, rough)


@quietly
def of_family(family: Family, arguments: Sequence[ArrayLike], shape: Shape | None = None) -> Marginal:
    """`arguments` are in the family's order. A family of vectors or matrices gives its elements."""
    arrays = [np.asarray(each, dtype=float) for each in arguments]
    if family.support.rank:
        from bayesc.marginals.elements import elements

        found = elements(family, arrays)
        return found if shape is None else found.broadcast_to(shape)
    if shape is None:
        ranks = (domain.rank for domain in family.arguments.values())
        shape = np.broadcast_shapes(*(each.shape[: each.ndim - rank] for each, rank in zip(arrays, ranks, strict=True)))
    return Parametric(family, arrays, shape)


def compound(
    family: Family, arguments: Sequence[ArrayLike], weights: ArrayLike, shape: Shape, rough: bool = True
) -> Marginal:
    """The arguments have the nodes in an extra last axis, which may have length 1."""
    return marginals.Compound(_over_nodes(family, arguments, (*shape, np.size(weights))), weights, rough)


def _over_nodes(family: Family, arguments: Sequence[ArrayLike], shape: Shape) -> Marginal:
    """A family wants the axes of a vector or a matrix last, and a compound wants the nodes there."""
    arrays = [
        np.moveaxis(each, -1, -1 - domain.rank) if domain.rank else each
        for each, domain in zip(map(np.asarray, arguments), family.arguments.values(), strict=True)
    ]
    if not (rank := family.support.rank):
        return of_family(family, arrays, shape)
    found = of_family(family, arrays, (*shape[: -1 - rank], shape[-1], *shape[-1 - rank : -1]))
    return found._take(np.moveaxis(np.arange(found.size).reshape(found.shape), -1 - rank, -1))


def _of_law(
    law: Law, shape: Shape, array: Callable[[Node], Array], build: Callable[[Family, list[Array], Shape], Marginal]
) -> Marginal:
    if isinstance(law, families.Plain):
        return build(law.family, [array(each) for each in law.args], shape)
    if isinstance(law, families.Point):
        return marginals.Point(np.broadcast_to(array(law.value), shape))
    if isinstance(law, families.Censored):
        return _of_law(law.base, shape, array, build)
    if isinstance(law, families.Mixture):
        weights = np.stack(np.broadcast_arrays(*map(array, law.weights)), axis=-1)
        if rank := law.domain.rank:  # one weight serves all the elements of a vector
            weights = np.expand_dims(weights, tuple(range(-1 - rank, -1))) if build is of_family else weights
        return marginals.Mixture(weights, [_of_law(part, shape, array, build) for part in law.parts])
    if not law.proper:
        raise ImproperError(f"{law.name} is improper, so it has no summaries", fix="give a proper prior, or data")
    if isinstance(law, families.Truncated) and law.base.proper:
        return marginals.truncated(_of_law(law.base, shape, array, build), array(law.lower), array(law.upper))
    lower, upper = map(array, law.bounds())
    if isinstance(law.base if isinstance(law, families.Truncated) else law, families.Flat):
        return build(families.named("Uniform"), [lower, upper], shape)
    return _by_density(law, shape, lower, upper)


def _by_density(law: Law, shape: Shape, lower: Array, upper: Array) -> Marginal:
    """For a prior that was derived, and is known only by its density."""
    program = Program([law.log_density(ops.unknown("the value", shape))])

    def element(index: tuple[int, ...]) -> Marginal:
        def log_density(x: Array) -> Array:
            found = program({"the value": np.broadcast_to(x, (*shape, len(x)))})[0]
            return np.broadcast_to(found, (*shape, len(x)))[index]

        return marginals.from_log_density(log_density, *(np.broadcast_to(end, shape)[index] for end in (lower, upper)))

    return marginals.stack([element(index) for index in np.ndindex(shape)], shape)
