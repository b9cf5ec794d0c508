"""The sum of `nu` squared standard Normal variables."""

from bayesc.families import POSITIVE, Family, Math, Value, named
from bayesc.families.shared import numerics_of
from bayesc.families.table.gamma import GAMMA


def log_density(m: Math, x: Value, nu: Value) -> Value:
    return GAMMA.log_density(m, x, nu / 2, 0.5)


CHI_SQUARED = Family(
    "ChiSquared",
    log_density,
    support=POSITIVE,
    arguments={"nu": POSITIVE},
    to_scipy=lambda stats, nu: stats.chi2(nu),
    images={"identity": lambda nu: GAMMA(nu / 2, 0.5), "reciprocal": lambda nu: named("InverseGamma")(nu / 2, 0.5)},
    scaled=lambda c, nu: GAMMA(nu / 2, 0.5 / c),
    other_names=["chisquare", "chi2", "chisq", "chisqr"],
    **numerics_of(GAMMA, lambda nu: (nu / 2, 0.5)),
)
