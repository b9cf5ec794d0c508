"""A closed-form `fit` on 10 million rows in memory, against plain NumPy and SciPy. The goal is at most 1x.

The plain versions compute the same statistics and evidence, and check nothing about their input.

python benchmarks/ten_million_rows.py
"""

import time

import numpy as np
from scipy.special import betaln, gammaln

import bayesc

ROWS, GROUPS, REPEATS = 10_000_000, 50, 5


def binomial(g, n, k):
    wins, losses = np.bincount(g, k), np.bincount(g, n - k)
    return (gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)).sum() + betaln(1 + wins, 1 + losses).sum()


def bernoulli(g, flag):
    wins = np.bincount(g, flag)
    return betaln(1 + wins, 1 + np.bincount(g) - wins).sum()


def poisson(k, t):
    shape, rate = 2 + k.sum(), 1 + t.sum()
    return k @ np.log(t) - gammaln(k + 1).sum() + gammaln(shape) - shape * np.log(rate)


def student_evidence(rows, squares, log_determinant):
    shape = 1 + rows / 2
    return gammaln(shape) - shape * np.log(1 + squares / 2) - (log_determinant + rows * np.log(2 * np.pi)) / 2


def normal(y):
    rows, mean = len(y), y.mean()
    return student_evidence(rows, ((y - mean) ** 2).sum() + rows * mean**2 / (1 + rows), np.log(1 + rows))


def grouped_normal(g, y):
    rows = np.bincount(g)
    means = np.bincount(g, y) / rows
    squares = ((y - means[g]) ** 2).sum() + (rows * means**2 / (1 + rows)).sum()
    return student_evidence(len(y), squares, np.log(1 + rows).sum())


def regression(X, y):
    precision = X.T @ X + np.eye(X.shape[1])
    b = np.linalg.solve(precision, X.T @ y)
    return student_evidence(len(y), ((y - X @ b) ** 2).sum() + b @ b, np.linalg.slogdet(precision)[1])


VARIANCE = "v ~ InverseGamma(1, 1); "
MODELS = {
    binomial: "p[g] ~ Beta(1, 1); k ~ Binomial(n, p[g])",
    bernoulli: "p[g] ~ Beta(1, 1); flag ~ Bernoulli(p[g])",
    poisson: "r ~ Gamma(2, 1); k ~ Poisson(r * t)",
    normal: VARIANCE + "mu ~ Normal(0, var=v); y ~ Normal(mu, var=v)",
    grouped_normal: VARIANCE + "mu[g] ~ Normal(0, var=v); y ~ Normal(mu[g], var=v)",
    regression: VARIANCE + "b ~ Normal(0, var=v, size=5); y ~ Normal(X @ b, var=v)",
}


def timed(function, *args, **keywords):
    start = time.perf_counter()
    value = function(*args, **keywords)
    return time.perf_counter() - start, value


def main():
    rng = np.random.default_rng(0)
    n, X = rng.integers(1, 50, ROWS), rng.normal(size=(ROWS, 5))
    columns = {"g": rng.integers(0, GROUPS, ROWS), "n": n, "k": rng.binomial(n, 0.1), "t": 0.5 + rng.random(ROWS)}
    columns |= {"flag": rng.integers(0, 2, ROWS), "X": X, "y": X.sum(axis=1) + rng.normal(size=ROWS)}
    for plain, spec in MODELS.items():
        model = bayesc.compile(spec)
        data = {want.name: columns[want.name] for want in model.program.wants if want.name in columns}
        ours, evidence = min(timed(lambda m, d: m.fit(d).log_evidence, model, data) for _ in range(REPEATS))
        theirs, expected = min(timed(plain, **data) for _ in range(REPEATS))
        assert abs(evidence / expected - 1) < 1e-11, (evidence, expected)
        print(f"{plain.__name__:16} bayesc {ours:6.3f} s, NumPy {theirs:6.3f} s: {ours / theirs:.2f}x")


if __name__ == "__main__":
    main()
