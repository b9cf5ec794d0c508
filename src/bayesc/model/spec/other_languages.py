"""Functions of R, NumPy, Stan, PyMC, JAGS and brms, each with what a spec writes in its place."""

import re

from bayesc.families.registry import known_as

# Names are in lower case, with no underscores.
_FUNCTIONS = {
    "sigmoid expit invlogit ilogit plogis": "logistic(x)",
    "qlogis logodds": "logit(p)",
    "pnorm phiapprox invprobit ndtr": "Phi(x), or cdf(Normal(mu, sigma), x)",
    "probit invphi ndtri": "quantile(Normal(0, 1), p)",
    "cloglog": "log(-log(1 - p))",
    "invcloglog icloglog": "1 - exp(-exp(x))",
    "ifelse ifthenelse switch casewhen iif": "where(condition, a, b)",
    "step heaviside": "(x >= 0), which is 1 or 0",
    "equals": "(a == b), which is 1 or 0",
    "i indicator asnumeric asinteger": "the expression in plain brackets; a condition is 1 or 0",
    "pr prob probability": "P(condition)",
    "expectation expect": "E(expression)",
    "length size count nrow rows numelements n": "len(x)",
    "table tabulate valuecounts": "len(x, by=g)",
    "dot inprod dotproduct matmul crossprod": "x @ y",
    "dotself": "sum(x^2)",
    "pow power": "x^y",
    "square": "x^2",
    "inv": "1 / x",
    "mod fmod modulus remainder": "x % y",
    "std stdev stddev": "sd(x)",
    "avg average": "mean(x)",
    "weightedmean": "sum(w * x) / sum(w)",
    "var variance": "sd(x)^2 over elements, or E(x^2) - E(x)^2 for a posterior variance",
    "median": "Q(x, 0.5) for a posterior median, or sort(x)[k] for the middle element",
    "percentile": "Q(x, p)",
    "scale standardize standardise zscore": "(x - mean(x)) / sd(x)",
    "center centre": "x - mean(x)",
    "tapply ave aggregate groupby": "mean(x, by=g), or another reduction with by=",
    "rowsums rowmeans": "sum(X, axis=1) or mean(X, axis=1)",
    "colsums colmeans": "sum(X, axis=0) or mean(X, axis=0)",
    "range arange linspace linspacedvector": "seq(a, b), which includes both ends",
    "c vector array concatenate cbind stack": "a list, as in [1, 2, 3]",
    "rep repvector reparray ones zeros": "the one number, which serves for every element",
    "ln": "log(x)",
    "log2": "log(x) / log(2)",
    "log1m": "log1p(-x)",
    "log1pexp": "softplus(x)",
    "loginvlogit": "log(logistic(x))",
    "logaddexp": "logsumexp([a, b])",
    "logmix": "y ~ Mixture([w, 1 - w], [D1, D2])",
    "gammaln loggam": "lgamma(x)",
    "tgamma": "gamma(x)",
    "factorial": "gamma(n + 1)",
    "lfactorial logfact": "lgamma(n + 1)",
    "lbeta betaln": "lgamma(a) + lgamma(b) - lgamma(a + b)",
    "choose lchoose comb": "lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1) for its logarithm",
    "erf": "2 * Phi(x * sqrt(2)) - 1",
    "fabs": "abs(x)",
    "sign": "(x > 0) - (x < 0)",
    "ceiling": "ceil(x)",
    "trunc int": "floor(x), or ceil(x) below 0",
    "pmax fmax maximum": "max(a, b)",
    "pmin fmin minimum": "min(a, b)",
    "clip clamp": "min(max(x, lower), upper)",
    "atan arctan": "atan2(x, 1)",
    "arctan2": "atan2(y, x)",
    "asin arcsin": "atan2(x, sqrt(1 - x^2))",
    "acos arccos": "atan2(sqrt(1 - x^2), x)",
    "sinh": "(exp(x) - exp(-x)) / 2",
    "cosh": "(exp(x) + exp(-x)) / 2",
    "atanh arctanh": "logit((1 + x) / 2) / 2",
    "argmax whichmax idxmax": "P(x == max(x)) for the chance that each is the greatest",
    "argmin whichmin idxmin": "P(x == min(x)) for the chance that each is the least",
    "order argsort rankdata sortindicesasc": "rank(x) for each element's place, or sort(x) for the values in order",
    "sorted sortasc ranked": "sort(x)",
    "sortdesc": "-sort(-x)",
    "cumulativesum": "cumsum(x)",
    "cumprod": "exp(cumsum(log(x)))",
    "any": "sum(condition) > 0",
    "all": "sum(not condition) == 0",
    "lag shift": "x[t - 1], in a statement declared over t, as in y[t] ~ Normal(rho * y[t - 1], sigma)",
    "diff": "x[t] - x[t - 1], in a statement declared over t",
    "factor asfactor": "b[g], with b[g] ~ Normal(0, 1), for an effect of each level of g",
    "s bs ns te": "spline(x, size=8) @ w, with w ~ Normal(0, 1, size=8)",
    "poly": "each power, as in b[0] * x + b[1] * x^2",
    "offset": "the term itself, as in log_rate=a + log(exposure)",
    "mo": "cumsum(steps)[x], with steps ~ HalfNormal(1, size=K)",
    "potential": "the term in a density: x ~ Density(log=expression)",
    "deterministic": "name = expression",
    "predict posteriorpredict fitted": "predicted(expression), and give the rows with --predict",
    "pdf pmf": "density(D, x)",
    "logp logpdf logpmf": "log(density(D, x))",
    "logcdf": "log(cdf(D, x))",
    "ccdf survival": "sf(D, x)",
    "ppf icdf": "quantile(D, p)",
}
_SPELLINGS = {name: spelling for names, spelling in _FUNCTIONS.items() for name in names.split()}

_BY_MEAN = "NegativeBinomial(mu=mu, phi=phi)"
_DISTRIBUTIONS = {"stdnormal": "Normal(0, 1)", "nbinom": _BY_MEAN, "negbinomial2": _BY_MEAN}

# R puts a letter before a family's name, and Stan a word after it.
_AFFIXES = {
    r"d(.+)": "density({}, x), or x ~ {} for a variable",
    r"p(.+)|(.+)cdf": "cdf({}, x)",
    r"q(.+)|(.+)qf": "quantile({}, p)",
    r"r(.+)|(.+)rng": "x ~ {}; a variable with no data is a prediction",
    r"(.+)lu?p[dm]f": "x ~ {}, or log(density({}, x))",
    r"(.+)lcdf": "log(cdf({}, x))",
    r"(.+)lccdf": "log(sf({}, x))",
}


def spelling_of(name: str) -> str | None:
    """Completes "write ..."."""
    plain = name.lower().replace("_", "")
    if plain in _SPELLINGS:
        return _SPELLINGS[plain]
    for pattern, spelling in _AFFIXES.items():
        found = re.fullmatch(pattern, plain)
        if found and (family := _DISTRIBUTIONS.get(stem := found[found.lastindex or 1]) or known_as(stem)):
            return spelling.replace("{}", str(family))
    return None
