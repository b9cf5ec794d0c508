"""The quantile of any law of single numbers, as a node."""

from math import inf

import numpy as np

from bayesc.expr import Array, Callback, Node, Program, ops
from bayesc.families.laws.law import Law
from bayesc.families.laws.plain import Plain
from bayesc.families.tails import TIE
from bayesc.numerics.roots import least


def quantile(law: Law, p: Node) -> Node:
    """The least value with `p` at or below it."""
    if not isinstance(law, Plain) or any(rank for _, rank in law.ranked_nodes()):
        found = _by_search(law, p)
    else:
        family, args = law.family, law.args
        inverse = Callback(f"quantile_{family.name}", family.tails_or_quadrature.quantile)
        if family.location_and_scale and family.support.lower == -inf:  # so that it stays linear in those two
            return args[-2] + args[-1] * ops.call(inverse, p, *args[:-2], 0, 1)
        found = ops.call(inverse, p, *args)
    if found.settled:
        return found
    lower, upper = law.domain.lower, law.domain.upper  # these change no value, and show later stages its range
    found = ops.minimum(ops.maximum(found, lower), upper)
    return ops.floor(found) if law.domain.discrete else found


def _by_search(law: Law, p: Node) -> Node:
    arguments: list[Node] = []

    def stand_in(argument: Node, rank: int) -> Node:
        if rank:
            return ops.stack([stand_in(ops.subscript(argument, (..., i)), 0) for i in range(argument.shape[-1])])
        if argument.op == "number":
            return argument
        arguments.append(argument)
        return ops.unknown(f"argument {len(arguments) - 1}")

    single = law.map_ranked(stand_in)
    ends, log_cdf = Program(list(single.bounds())), Program([single.log_mass(-inf, ops.unknown("x"))])
    discrete, tie = law.domain.discrete, TIE * (law.domain.discrete or law.has_points)

    @np.errstate(all="ignore")
    def search(*arrays: Array) -> Array:
        arrays = np.broadcast_arrays(*arrays)
        log_p, *flat = np.log(arrays[0].ravel()), *(array.ravel() for array in arrays[1:])
        values = {f"argument {i}": array for i, array in enumerate(flat)}

        def reached(x: Array, at: Array) -> Array:
            return log_cdf({name: array[at] for name, array in values.items()} | {"x": x})[0] >= log_p[at] - tie

        lower, upper = (np.broadcast_to(end, log_p.shape) for end in ends(values))
        guess = np.clip(0.0, lower, upper)  # with none, it would start where no formula keeps its digits
        found = np.where(log_p == 0, upper, least(reached, lower, upper, guess, 1.0, discrete))
        at_start = (log_p == -inf) | (np.isfinite(lower) & reached(lower, np.arange(len(lower))))
        return np.where(at_start, lower, np.where(log_p <= 0, found, np.nan)).reshape(arrays[0].shape)

    return ops.call(Callback(f"quantile_{law.name}", search), p, *arguments)
