"""How time grows with statements, groups, rows and steps. Ten times the size should take about ten times as long.

python benchmarks/growth.py
"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import bayesc

INTERCEPTS = """
mu ~ Normal(0, 10); tau ~ HalfNormal(1); a[g] ~ Normal(mu, tau); b ~ Normal(0, 10); s ~ HalfNormal(1)
y ~ Normal(a[g] + b * x, s)
"""


def statements(count, rng):
    pairs = (f"p{i} ~ Beta(1, {i + 1}); k{i} ~ Binomial(20, p{i})" for i in range(count // 2))
    return "\n".join(pairs), {f"k{i}": int(rng.integers(20)) for i in range(count // 2)}


def exact_groups(count, rng):
    return "p[g] ~ Beta(1, 1); k ~ Binomial(20, p[g])", {"g": np.arange(count), "k": rng.integers(20, size=count)}


def intercepts_on_a_million_rows(count, rng):
    g, x = rng.integers(count, size=1_000_000), rng.normal(size=1_000_000)
    return INTERCEPTS, {"g": g, "x": x, "y": rng.normal(size=count)[g] + x + rng.normal(size=len(x))}


def rows_with_no_statistics(count, rng):
    x = rng.normal(size=count)
    spec = "a ~ Normal(0, 5); b ~ Normal(0, 5); y ~ Bernoulli(logit=a + b * x)"
    return spec, {"x": x, "y": 1.0 * (rng.logistic(size=count) < x)}


def steps_of_a_series(count, rng):
    spec = """s ~ HalfNormal(5); tau ~ HalfNormal(1); x[first] ~ Flat()
    x[t] ~ Normal(x[t - 1], tau); y ~ Normal(x[t], s); now = x[last]"""
    return spec, {"t": np.arange(count), "y": rng.normal(rng.normal(0, 0.3, count).cumsum())}


def steps_of_a_hidden_chain(count, rng):
    spec = """mu ~ Ordered(Normal(0, 5), size=3); s ~ HalfNormal(2, size=3); moves ~ Dirichlet([1, 1, 1], size=3)
    z[first] ~ Categorical([1/3, 1/3, 1/3]); z[t] ~ Categorical(moves[z[t - 1]]); y ~ Normal(mu[z[t]], s[z[t]])"""
    z = (rng.integers(3, size=count) * (rng.random(count) < 0.1)).cumsum() % 3
    return spec, {"t": np.arange(count), "y": rng.normal(np.array([-2, 0, 3])[z], np.array([0.6, 1, 0.8])[z])}


SERIES = (steps_of_a_series, steps_of_a_hidden_chain)
SIZES = {
    statements: (100, 1000),
    exact_groups: (100_000, 1_000_000),
    intercepts_on_a_million_rows: (10_000, 100_000),
    rows_with_no_statistics: (100_000, 1_000_000),
    steps_of_a_series: (100_000, 1_000_000),
    steps_of_a_hidden_chain: (100_000, 1_000_000),
}


def measure(case, count):
    """CPU seconds to compile and fit, and to summarise; and the peak megabytes of the process after the fit."""
    spec, data = case(2000 if case in SERIES else 20, np.random.default_rng(0))
    bayesc.compile(spec).fit(data, seed=1).to_dict()  # for the imports
    spec, data = case(count, np.random.default_rng(0))
    start = time.process_time()
    posterior = bayesc.compile(spec).fit(data, seed=1)
    fitted, memory = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    str(posterior) if case in SERIES else posterior.to_dict()  # a long series is read by its table
    return fitted - start, time.process_time() - fitted, memory


def main():
    for case, counts in SIZES.items():
        for count in counts:
            with ProcessPoolExecutor(1) as process:
                fit, summaries, memory = process.submit(measure, case, count).result()
            print(f"{case.__name__:29}{count:>10,}  fit {fit:5.2f} s in {memory:4.0f} MB, summaries {summaries:5.2f} s")


if __name__ == "__main__":
    main()
