"""The samplers on two cores against one (goal 1.7x), and their memory on a million rows (at most 3x the columns).

python benchmarks/sampler_scaling.py
"""

import time
import tracemalloc

import numpy as np

import bayesc

MODELS = {
    "independence": "b ~ Normal(0, 1, size=4); y ~ Bernoulli(logit=b[0] + b[1] * u + b[2] * v + b[3] * w)",
    "hierarchy": "s ~ HalfNormal(1); a[g] ~ Normal(0, s); b ~ Normal(0, 1, size=3)\n"
    "y ~ Bernoulli(logit=a[g] + b[0] * u + b[1] * v + b[2] * w)",
}


def table(model, rows):
    rng = np.random.default_rng(0)
    u, v, w = rng.normal(size=(3, rows))
    columns = {"u": u, "v": v, "w": w, "g": rng.integers(50, size=rows)}
    columns["y"] = 1.0 * (rng.logistic(size=rows) < u + rng.normal(size=50)[columns["g"]])
    return {want.name: columns[want.name] for want in model.program.wants if want.name in columns}


def seconds(model, data, threads):
    start = time.perf_counter()
    model.fit(data, seed=1, threads=threads)
    return time.perf_counter() - start


def peak_memory(model, data):
    """What the fit allocates, over the size of the columns."""
    tracemalloc.start()
    model.fit(data, seed=1, draws=10, chains=2)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / sum(column.nbytes for column in data.values())


def main():
    for name, spec in MODELS.items():
        model = bayesc.compile(spec)
        data = table(model, 100_000 if name == "independence" else 20_000)
        one, two = np.min([[seconds(model, data, threads) for threads in (1, 2)] for _ in range(4)], axis=0)
        print(f"{name:14} one core {one:.2f} s, two {two:.2f} s: {one / two:.2f}x", end="; ", flush=True)
        print(f"memory {peak_memory(model, table(model, 1_000_000)):.1f}x the columns")


if __name__ == "__main__":
    main()
