"""The failures before the `r`-th success: a Poisson whose rate is a Gamma."""

from typing import Any

import numpy as np

from bayesc.families import Compound, Domain, Family, Formula, Math, Spelling, Value, named
from bayesc.families.domains import COUNT, NON_NEGATIVE, POSITIVE, POSITIVE_UNIT
from bayesc.families.incomplete import log_beta_cdf
from bayesc.families.shared import draw_poisson


def _family(arguments: dict[str, Domain], chances: Formula, **rest: Any) -> Family:
    """`chances` gives r and the logarithms of p and 1 - p, which a mean yields with no subtraction."""

    def log_density(m: Math, x: Value, *args: Value) -> Value:
        r, log_p, log_q = chances(m, *args)
        return m.lpoch(r, x) - m.lgamma(x + 1) + r * log_p + m.weigh(x, log_q)

    def log_cdf(m: Math, x: Value, *args: Value) -> Value:
        r, log_p, log_q = chances(m, *args)
        return log_beta_cdf(m, r, x + 1, m.exp(log_p), m.exp(log_q))

    def log_sf(m: Math, x: Value, *args: Value) -> Value:
        r, log_p, log_q = chances(m, *args)
        return log_beta_cdf(m, x + 1, r, m.exp(log_q), m.exp(log_p))

    return Family(
        "NegativeBinomial", log_density, support=COUNT, arguments=arguments, log_cdf=log_cdf, log_sf=log_sf, **rest
    )


def _chances_by_mean(m: Math, mu: Value, phi: Value) -> Value:
    log_p = -m.log1p(mu / phi)
    return phi, log_p, m.log(mu) - m.log(phi) + log_p


_BY_MEAN = _family({"mu": NON_NEGATIVE, "phi": POSITIVE}, _chances_by_mean)

NEGATIVE_BINOMIAL = _family(
    {"r": POSITIVE, "p": POSITIVE_UNIT},
    lambda m, r, p: (r, m.log(p), m.log1p(-p)),
    spellings=[Spelling(_BY_MEAN.arguments, ("r", "p"), lambda m, mu, phi: (phi, phi / (mu + phi)), _BY_MEAN)],
    named=["r", "p"],
    keywords_only=True,
    mean=lambda r, p: r * (1 - p) / p,
    variance=lambda r, p: r * (1 - p) / p**2,
    mode=lambda r, p: np.maximum(np.ceil((r - 1) * (1 - p) / p) - 1, 0),
    draw=lambda rng, size, r, p: draw_poisson(rng, size, rng.standard_gamma(r, size) * (1 - p) / p),
    to_scipy=lambda stats, r, p: stats.nbinom(r, p),
    compounds=[
        Compound("Poisson", "rate", "Gamma", lambda a, b: named("NegativeBinomial")(a, b / (b + 1))),
        Compound(
            "Binomial", "n", "NegativeBinomial", lambda r, q, p: named("NegativeBinomial")(r, q / (q + p * (1 - q)))
        ),
    ],
    additive=True,
    other_names=["negbin", "negbinom", "negbinomial", "nbinom"],
)
