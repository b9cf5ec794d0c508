"""An InverseGamma, written as `nu` earlier observations with variance `s2`."""

from bayesc.families import POSITIVE, Family, Math, Value, named
from bayesc.families.shared import numerics_of
from bayesc.families.table.inverse_gamma import INVERSE_GAMMA


def log_density(m: Math, x: Value, nu: Value, s2: Value) -> Value:
    return INVERSE_GAMMA.log_density(m, x, nu / 2, nu * s2 / 2)


SCALED_INV_CHI_SQUARED = Family(
    "ScaledInvChiSquared",
    log_density,
    support=POSITIVE,
    arguments={"nu": POSITIVE, "s2": POSITIVE},
    named=["s2"],
    to_scipy=lambda stats, nu, s2: stats.invgamma(nu / 2, scale=nu * s2 / 2),
    images={
        "identity": lambda nu, s2: INVERSE_GAMMA(nu / 2, nu * s2 / 2),
        "reciprocal": lambda nu, s2: named("Gamma")(nu / 2, nu * s2 / 2),
    },
    scaled=lambda c, nu, s2: named("ScaledInvChiSquared")(nu, c * s2),
    variance_prior=True,
    sample_size=lambda unit, nu, s2: nu,
    other_names=["scaledinversechisquared", "scaledinversechisquare", "scaledinvchi2"],
    **numerics_of(INVERSE_GAMMA, lambda nu, s2: (nu / 2, nu * s2 / 2)),
)
