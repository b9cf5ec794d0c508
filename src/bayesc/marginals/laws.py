"""Marginals from the laws and families of a model."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from bayesc import families
from bayesc.errors import ImproperError
from bayesc.expr import Array, Program, Shape, ops
from bayesc.families import Family, Law
from bayesc.marginals.marginal import Marginal, quietly
from bayesc.marginals.parametric import Parametric


def of_law(law: Law, shape: Shape | None = None) -> Marginal:
    """Of a law whose arguments are settled."""
    shape = law.shape if shape is None else shape
    if isinstance(law, families.Plain):
        return of_family(law.family, _within_domains(law), shape)
    return _of_other_law(law, shape)


def _of_other_law(law: Law, shape: Shape) -> Marginal:
    # A conjugate run needs none of these.
    from bayesc.families.markov import MarkovChain
    from bayesc.marginals.mixture import Mixture
    from bayesc.marginals.table import Point
    from bayesc.marginals.transform import Monotone, Transformed
    from bayesc.marginals.truncation import truncated

    if isinstance(law, MarkovChain):
        return of_law(law.each(), shape)
    if isinstance(law, families.Point):
        return Point(np.broadcast_to(law.value.value, shape))
    if isinstance(law, families.Censored):
        return of_law(law.base, shape)
    if isinstance(law, families.Mixture):
        weights = np.stack(np.broadcast_arrays(*(each.value for each in law.weights)), axis=-1)
        weights = np.expand_dims(weights, tuple(range(-1 - law.domain.rank, -1)))  # one serves a whole vector
        return Mixture(weights, [of_law(part, shape) for part in law.parts])
    if not law.proper:
        raise ImproperError(f"{law.name} is improper, so it has no summaries", fix="give a proper prior, or data")
    if isinstance(law, families.Truncated) and law.base.proper:
        return truncated(of_law(law.base, shape), law.lower.value, law.upper.value)
    if isinstance(law, families.Wrapper) and law.shift is not None:
        moved = Monotone(np.add, np.subtract, lambda x, shift: np.zeros_like(x), (law.shift.value,))
        return Transformed(of_law(law.base, shape), moved)
    if law.domain.rank:
        from bayesc.marginals.elements import DRAWS, from_draws

        return from_draws(law.draw({}, shape, DRAWS, np.random.default_rng(0)), law.domain)
    lower, upper = (end.value for end in law.bounds())
    if isinstance(law.base if isinstance(law, families.Truncated) else law, families.Flat):
        return of_family(families.named("Uniform"), [lower, upper], shape)
    return _by_density(law, shape, lower, upper)


def _within_domains(law: families.Plain) -> list[Array]:
    """The arguments. At a node of next to no weight a computed one may stray, and is then taken at its bound."""
    arguments = [each.value for each in law.args]
    for i, domain in enumerate(law.family.arguments.values()):
        if domain.lower == 0 and (arguments[i] < 0).any():
            arguments[i] = np.maximum(arguments[i], 0.0 if domain.lower_included else 1e-100)
        if domain.upper < np.inf and (arguments[i] > domain.upper).any():
            arguments[i] = np.minimum(arguments[i], domain.upper)
    return arguments


@quietly
def of_family(family: Family, arguments: Sequence[ArrayLike], shape: Shape | None = None) -> Marginal:
    """`arguments` are in the family's order. A family of vectors or matrices gives its elements."""
    if not family.support.rank:
        return Parametric(family, arguments, shape)
    from bayesc.marginals.elements import elements

    found = elements(family, [np.asarray(each, dtype=float) for each in arguments])
    return found if shape is None else found.broadcast_to(shape)


def _by_density(law: Law, shape: Shape, lower: Array, upper: Array) -> Marginal:
    """For a prior that was derived, and is known only by its density."""
    from bayesc.marginals.adaptive import from_log_density
    from bayesc.marginals.stacked import stack

    program = Program([law.log_density(ops.unknown("the value", shape))])

    def element(index: tuple[int, ...]) -> Marginal:
        def log_density(x: Array) -> Array:
            found = program({"the value": np.broadcast_to(x, (*shape, len(x)))})[0]
            return np.broadcast_to(found, (*shape, len(x)))[index]

        return from_log_density(log_density, *(np.broadcast_to(end, shape)[index] for end in (lower, upper)))

    return stack([element(index) for index in np.ndindex(shape)], shape)
