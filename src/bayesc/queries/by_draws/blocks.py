"""The elements of a Gaussian block that was integrated out under a sampler: a mixture of Normals over some draws.

Given the sampler's unknowns, each element's mean and variance are exact. So a few hundred draws that are spread evenly
over the posterior tell as much as thousands of drawn blocks would.
"""

import numpy as np

from bayesc import families
from bayesc.engines.result import Result
from bayesc.expr import Array, Node, Program
from bayesc.marginals.compounds import Compound
from bayesc.marginals.parametric import Parametric
from bayesc.numerics.diagnostics import distinct_rows, sorted_rows
from bayesc.numerics.tails import too_heavy
from bayesc.queries.by_draws.averaged import WANTED_ESS, Averaged
from bayesc.queries.closed.blocks import without_blocks
from bayesc.queries.moments.moment_checks import excess_moments
from bayesc.queries.network import Network

_FIRST_DRAWS = 64
_FEW = 64  # elements, for which more draws cost less than another round
_MOST_NUMBERS = 1 << 24  # elements times draws, past which no more draws are added: 270 MB
_NUMBERS_AT_ONCE = 1 << 16
_MOST_EXPLAINED = 0.8  # of an element's variance, by the sampler's unknowns; past it the mixture would be lumpy
_AS_TANH = 0.85  # (1 + tanh(0.85 z)) / 2 is within 0.01 of the Normal distribution function
_TAIL, _TAIL_SCORE = 0.05, 1.645  # where the tail ESS is taken


class AveragedNormals(Averaged, Compound):
    """With the draws as its nodes."""


def averaged_block(draw: Node, network: Network, result: Result) -> AveragedNormals | None:
    """None where draws of the block serve better: tails may be heavy, or the elements move with the sampler."""
    found, checked = without_blocks(draw, network), getattr(result, "diagnostics", {}).values()
    if not found or not checked or any(map(network.hides, found)):
        return None
    total, program = len(result.weights), Program(found)
    values = {name: x for name, x in result.values.items() if name in draw.unknowns}
    coordinates = distinct_rows(values)[0]
    coordinates = coordinates[np.ptp(coordinates, axis=1) > 0]
    excess = excess_moments(draw, network, solved=True)
    if total < 4 * _FIRST_DRAWS or not len(coordinates):
        return None
    if too_heavy(coordinates).any() or excess.sd.any() or excess.in_doubt.any():
        return None
    bulk, tail = (
        min(float(np.fmin(getattr(one, key), total).min()) for one in checked) for key in ("ess_bulk", "ess_tail")
    )
    r_hat = max(float(np.fmax(one.r_hat, 1).max()) for one in checked)
    order, least = _along_a_curve(coordinates), np.array([bulk, bulk, tail, tail])[:, None]

    def moments_at(shares: Array) -> Array:
        drawn = order[(shares * total).astype(np.intp)]
        return np.array(np.broadcast_arrays(*program({name: x[..., drawn] for name, x in values.items()})))

    first = _FIRST_DRAWS * (4 if draw.size <= _FEW and total >= 16 * _FIRST_DRAWS else 1)
    shares = (np.arange(first) + 1 / 3) / first  # halving the gaps keeps a third off-centre
    moments = moments_at(shares)
    while np.isfinite(moments).all() and (moments[1] > 0).all():
        count, step = len(shares), max(1, _NUMBERS_AT_ONCE // len(shares))
        variance, explained, rough = np.concatenate(
            [_spreads(*moments[:, k : k + step]) for k in range(0, draw.size, step)], axis=-1
        )
        if explained[0].max() > _MOST_EXPLAINED:
            break
        ess = (1 / (explained / least + rough * (1 / count - 1 / total))).clip(max=total)
        if (ess >= np.minimum(least, WANTED_ESS)).all() or 2 * count * draw.size > _MOST_NUMBERS:
            checks = {"mcse": np.sqrt(variance[0] / ess[0]), "ess_bulk": ess[0], "ess_tail": ess[2:].min(0)}
            checks["r_hat"] = np.sqrt(1 + explained[0] * (r_hat**2 - 1))
            parts = Parametric(families.NORMAL, [moments[0], np.sqrt(moments[1])])
            return AveragedNormals(parts, np.ones(count)).checked(result, checks)
        if 2 * count > total / 1.5:
            break
        more = (shares + 0.5 / count) % 1
        places = np.argsort(shares := np.append(shares, more))
        shares, moments = shares[places], np.concatenate([moments, moments_at(more)], axis=-1)[..., places]
    return None


def _along_a_curve(coordinates: Array) -> Array:
    """The draws in the order of Morton's curve through their ranks, in which neighbours are alike."""
    axes, total = coordinates[:32], coordinates.shape[1]
    depth, code = -(-total.bit_length() // len(axes)), np.zeros(total, np.int64)
    cells = np.empty(axes.shape, np.int32)
    cells.reshape(-1)[sorted_rows(axes)[1]] = (np.arange(total) << depth) // total
    bits = np.arange(depth)
    spread = (np.arange(1 << depth)[:, None] >> bits & 1) @ (1 << bits * len(axes))  # with room for the others' bits
    for cell in cells:
        code = code << 1 | spread.take(cell)
    return code.astype(np.min_scalar_type(code.max())).argsort(kind="stable")  # short integers are sorted by radix


def _spreads(means: Array, variances: Array) -> Array:
    """The variance. Then, for the element, its square and its two tails' indicators: the share of variance that the
    sampler's unknowns explain, and the share left between neighbouring draws, the error of taking only some."""
    whole = means.var(1) + variances.mean(1)
    unit = np.sqrt(whole)[:, None]
    deviations = ((means - means.mean(1, keepdims=True)) / unit).astype(np.float32)  # plenty for an error, and quicker
    variances = (variances / unit**2).astype(np.float32).clip(1e-30)
    given, slopes = np.empty((4, *means.shape), np.float32), _AS_TANH / np.sqrt(variances)
    given[0], given[1] = deviations, deviations**2 + variances
    given[2], given[3] = (np.tanh((deviations + end) * slopes) / 2 for end in (-_TAIL_SCORE, _TAIL_SCORE))
    between, tails = given.var(-1), np.full(len(whole), _TAIL * (1 - _TAIL))
    within = (2 * variances * (variances + 2 * deviations**2)).mean(1)  # of the square
    variance = np.array([np.ones(len(whole)), between[1] + within, tails, tails])
    steps = np.diff(given)
    rough = np.einsum("fek,fek->fe", steps, steps) / (2 * steps.shape[-1])
    return np.array([np.broadcast_to(whole, variance.shape), between / variance, rough / variance])
