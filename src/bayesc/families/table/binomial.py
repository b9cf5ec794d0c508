"""The successes in `n` trials."""

import numpy as np

from bayesc.families import COUNT, UNIT, Compound, Family, Math, Value, named
from bayesc.families.incomplete import log_beta_cdf
from bayesc.families.shared import LOGIT, draw_successes, log_choose


def log_density(m: Math, x: Value, n: Value, p: Value) -> Value:
    return log_choose(m, n, x) + m.xlogy(x, p) + m.xlog1py(n - x, -p)


BINOMIAL = Family(
    "Binomial",
    log_density,
    support=COUNT,
    arguments={"n": COUNT, "p": UNIT},
    bounds=lambda m, n, p: (0, n),
    spellings=[LOGIT],
    log_cdf=lambda m, x, n, p: log_beta_cdf(m, n - x, x + 1, 1 - p, p),
    log_sf=lambda m, x, n, p: log_beta_cdf(m, x + 1, n - x, p, 1 - p),
    mean=lambda n, p: n * p,
    variance=lambda n, p: n * p * (1 - p),
    mode=lambda n, p: np.clip(np.ceil((n + 1) * p) - 1, 0, n),
    draw=draw_successes,
    to_scipy=lambda stats, n, p: stats.binom(np.asarray(n, np.int64), p),
    compounds=[Compound("Binomial", "n", "Binomial", lambda n, q, p: named("Binomial")(n, q * p))],
    additive=True,
    light_tailed=True,
    other_names=["binom", "bin"],
)
