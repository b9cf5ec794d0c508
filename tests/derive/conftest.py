"""An oracle that reads a distribution or a formula of a spec as Python, with SciPy's densities."""

import re

import numpy as np
import pytest
from scipy import special, stats


def sd(sigma=None, var=None, precision=None):
    return sigma if sigma is not None else var**0.5 if var is not None else precision**-0.5


def categorical(p):
    return stats.rv_discrete(values=(np.arange(len(p)), p))


class Flat:
    def logpdf(self, x):
        return 0


SCIPY = {
    "Bernoulli": stats.bernoulli,
    "Beta": lambda alpha, beta: stats.beta(alpha, beta),
    "BetaBinomial": lambda n, alpha, beta: stats.betabinom(round(n), alpha, beta),
    "BetaNegativeBinomial": lambda r, alpha, beta: stats.betanbinom(round(r), alpha, beta),
    "BetaPrime": lambda alpha, beta, scale: stats.betaprime(alpha, beta, 0, scale),
    "Binomial": stats.binom,
    "ChiSquared": stats.chi2,
    "Flat": lambda lower=None: Flat(),
    "Categorical": categorical,
    "Dirichlet": stats.dirichlet,
    "DirichletMultinomial": lambda n, alpha: stats.dirichlet_multinomial(alpha, n),
    "Exponential": lambda rate=None, scale=None: stats.expon(0, scale or 1 / rate),
    "Gamma": lambda shape, rate=None, scale=None: stats.gamma(shape, 0, scale or 1 / rate),
    "Geometric": stats.geom,
    "HalfNormal": lambda *args, **spread: stats.halfnorm(0, sd(*args, **spread)),
    "HalfStudentT": lambda nu, sigma: stats.truncate(stats.make_distribution(stats.t)(df=nu) * sigma, lb=0),
    "InverseGamma": lambda shape, scale: stats.invgamma(shape, 0, scale),
    "InverseGaussian": lambda mu, lam: stats.invgauss(mu / lam, 0, lam),
    "InverseWishart": lambda nu, scale: stats.invwishart(nu, scale),
    "Laplace": lambda mu, scale: stats.laplace(mu, scale),
    "LogNormal": lambda mu, *args, **spread: stats.lognorm(sd(*args, **spread), 0, np.exp(mu)),
    "Lomax": lambda shape, scale: stats.lomax(shape, 0, scale),
    "Multinomial": stats.multinomial,
    "MvNormal": lambda mu, cov=None, precision=None: stats.multivariate_normal(
        mu, np.linalg.inv(precision) if cov is None else cov
    ),
    "MvStudentT": lambda nu, mu, scale: stats.multivariate_t(mu, scale, nu),
    "NegativeBinomial": lambda r=None, p=None, mu=None, phi=None: stats.nbinom(r or phi, p or phi / (phi + mu)),
    "Normal": lambda mu, *args, **spread: stats.norm(mu, sd(*args, **spread)),
    "Pareto": lambda shape, minimum: stats.pareto(shape, 0, minimum),
    "Poisson": lambda rate: stats.poisson(rate),
    "Rayleigh": lambda sigma: stats.rayleigh(0, sigma),
    "ScaledInvChiSquared": lambda nu, s2: stats.invgamma(nu / 2, 0, nu * s2 / 2),
    "StudentT": lambda nu, mu, sigma: stats.t(nu, mu, sigma),
    "Uniform": lambda lower, upper: stats.uniform(lower, upper - lower),
    "VonMises": lambda mu, kappa: stats.vonmises(kappa, mu),
    "Weibull": lambda shape, scale=None, rate=None: stats.weibull_min(shape, 0, scale or rate ** (-1 / shape)),
    "Wishart": lambda nu, scale: stats.wishart(nu, scale),
}


def value_of(text, **values):
    """The value of a printed formula, by plain NumPy."""
    y = values.get("y")
    scope = {name: getattr(np, name) for name in ("sqrt", "log", "exp", "abs", "sin", "cos")} | {
        "atan2": np.arctan2,
        "inv": np.linalg.inv,
        "sum": lambda x: np.sum(x, axis=0),
        "mean": lambda x: np.mean(x, axis=0),
        "max": lambda *x: np.max(x),
        "outer": lambda v: v[..., :, None] * v[..., None, :],
        "logit": special.logit,
        "log1p": np.log1p,
        "count": lambda _: np.bincount(y, minlength=2),
        "transpose": np.transpose,
        "quadratic": lambda v, matrix: np.einsum("...i,ij,...j", v, matrix, v),
        "lgamma": special.gammaln,
        "log_i0": lambda x: np.log(special.i0(x)),
        "Phi": special.ndtr,
        "Truncated": lambda law, lower: stats.truncnorm(
            (lower - law.mean()) / law.std(), np.inf, law.mean(), law.std()
        ),
        "pi": np.pi,
        "np": np,
        "d": 2,
    }
    text = re.sub(r"\((.+?)\) \* transpose\(\1\)", r"outer(\1)", text.replace("^", "**"))
    text = re.sub(r"transpose\(([^()]+ - [^()]+)\) @ (inv\(\w+\)) @ \(\1\)", r"quadratic(\1, \2)", text)
    text = text.replace("sum((C @", "np.sum((C @")
    return eval(text, scope | SCIPY | values)


def log_density_of(law, x):
    return np.sum(law.logpdf(x) if hasattr(getattr(law, "dist", law), "logpdf") else law.logpmf(x))


@pytest.fixture
def formula():
    return value_of


@pytest.fixture
def log_density():
    return log_density_of
