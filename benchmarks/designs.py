"""`design` against 10,000 simulated studies with 2,000 posterior draws an arm, in CPU time. The goal is 20x.

python benchmarks/designs.py
"""

import resource
import time

import numpy as np
from threadpoolctl import threadpool_limits

import bayesc

SPEC = "a ~ Beta(1, 1); x ~ Binomial(n, a); b ~ Beta(1, 1); y ~ Binomial(n, b); go = P(b > a) > level"
STUDIES, DRAWS, BATCH = 10_000, 2000, 500


def simulated(a, b, looks, level, rng):
    wins = 0
    for _ in range(STUDIES // BATCH):
        x, y, seen = np.zeros((BATCH, 1)), np.zeros((BATCH, 1)), 0
        for n in looks:
            x, y, seen = x + rng.binomial(n - seen, a, x.shape), y + rng.binomial(n - seen, b, y.shape), n
            first, second = (rng.beta(1 + k, 1 + n - k, (len(k), DRAWS)) for k in (x, y))
            go = (second > first).mean(axis=1) > level
            wins, x, y = wins + go.sum(), x[~go], y[~go]
    return wins / STUDIES


def summed(a, rates, looks, level):
    start, model = time.process_time(), bayesc.compile(SPEC)
    found = bayesc.design(model, truth={"a": a, "b": rates}, set={"level": level}, looks={"n": looks}, stop="go")
    return time.process_time() - start, [one["queries"]["go"]["value"] for one in found.to_dict()["scenarios"]]


def main():
    summed(0.3, [0.4], [10], 0.9)  # imports
    rng = np.random.default_rng(1)
    for name, a, rates, looks, level in [
        ("two arms of 5,000", 0.05, [0.05, 0.06], [5000], 0.975),
        ("five looks", 0.04, [0.04, 0.05], range(2000, 10001, 2000), 0.95),
    ]:
        ours, exact = summed(a, rates, looks, level)
        start = time.process_time()
        drawn = [simulated(a, b, looks, level, rng) for b in rates]
        theirs = time.process_time() - start
        print(f"{name}: {ours:.3f} s against {theirs:.2f} s, {theirs / ours:.0f}x;", *np.round([exact, drawn], 4))
    for a in (0.05, 0.5):
        seconds, _ = summed(a, [a + 0.001], [1_000_000], 0.975)
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"a million an arm at {a}: {seconds:.1f} s; the process has reached {megabytes:.0f} MB")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
