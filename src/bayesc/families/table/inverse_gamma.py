"""The reciprocal of a Gamma variable, and the conjugate prior of a variance."""

from bayesc.families import POSITIVE, Family, Math, Value, alias, named
from bayesc.families.incomplete import gamma_inverse, log_gamma_cdf, log_gamma_sf
from bayesc.families.shared import infinite_unless


def log_density(m: Math, x: Value, shape: Value, scale: Value) -> Value:
    return shape * m.log(scale) - m.lgamma(shape) - (shape + 1) * m.log(x) - scale / x


INVERSE_GAMMA = Family(
    "InverseGamma",
    log_density,
    support=POSITIVE,
    arguments={"shape": POSITIVE, "scale": POSITIVE},
    spellings=[alias("alpha", "shape", POSITIVE), alias("beta", "scale", POSITIVE)],
    named=["scale"],
    log_cdf=lambda m, x, shape, scale: log_gamma_sf(m, shape, scale / x),
    log_sf=lambda m, x, shape, scale: log_gamma_cdf(m, shape, scale / x),
    inverse=lambda log_p, log_q, shape, scale: scale / gamma_inverse(log_q, log_p, shape),
    mean=lambda shape, scale: infinite_unless(shape > 1, scale, shape - 1),
    variance=lambda shape, scale: infinite_unless(shape > 2, scale**2, (shape - 1) ** 2 * (shape - 2)),
    mode=lambda shape, scale: scale / (shape + 1),
    draw=lambda rng, size, shape, scale: scale / rng.standard_gamma(shape, size),
    to_scipy=lambda stats, shape, scale: stats.invgamma(shape, scale=scale),
    images={"reciprocal": lambda shape, scale: named("Gamma")(shape, scale)},
    scaled=lambda c, shape, scale: named("InverseGamma")(shape, c * scale),
    explosive=True,
    variance_prior=True,
    sample_size=lambda unit, shape, scale: 2 * shape,
    other_names=["invgamma", "ig"],
)
