"""How many observations a prior is worth, by the expected local information ratio (Neuenschwander and others, 2020)."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from bayesc.families import Family
from bayesc.marginals.laws import of_family
from bayesc.numerics.rules import tanh_sinh

_NODES, _STEP = 197, 1 / 32


def effective_sample_size(
    family: Family, weights: Sequence[float], parts: Sequence[Sequence[float]], unit: float = 1.0
) -> float | None:
    """Of a mixture of a family's members, each given by its arguments. `unit` is the sd of a Normal observation.

    On the natural scale a part's score is its size times its mean less the parameter. The mixture's information is the
    mean of its parts', less the variance of their scores.
    """
    if family.sample_size is None or family.support.rank or (len(parts) > 1 and family.unit_variance is None):
        return None
    shares, arguments = np.asarray(weights, float), np.transpose(parts)
    sizes = family.sample_size(unit, *arguments)
    if len(parts) == 1 or family.unit_variance is None:
        return float(sizes[0])
    members, rule = of_family(family, list(arguments), shares.shape), tanh_sinh(_NODES, _STEP)
    x = members.quantile(rule.nodes[:, None])[..., None]  # by node, by the part that it is of, and by part
    with np.errstate(all="ignore"):
        given_x = softmax(np.log(shares) + members.log_density(x), axis=-1)
        scores = sizes * (members.mean() - x)
        spread = (given_x * (scores - (given_x * scores).sum(axis=-1, keepdims=True)) ** 2).sum(axis=-1)
        lost = np.nan_to_num(spread / family.unit_variance(unit, x[..., 0]), posinf=0)  # at a bound by rounding
    return float(shares @ (sizes - rule.weights @ lost))
