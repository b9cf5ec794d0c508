"""The chance that each of 1,000 arms is the best, against an estimate from 100,000 NumPy draws an arm.

python benchmarks/best_arm.py
"""

import time

import numpy as np

import bayesc

ARMS, DRAWS, DRAWS_AT_ONCE = 1000, 100_000, 1000
MODEL = bayesc.compile("ctr[arm] ~ Beta(1, 1); clicks ~ Binomial(views, ctr[arm]); best = P(ctr == max(ctr))")


def by_quadrature(views, clicks):
    return MODEL.fit({"arm": np.arange(ARMS), "views": views, "clicks": clicks}).query("best")


def by_draws(views, clicks):
    rng, wins = np.random.default_rng(0), np.zeros(ARMS)
    for _ in range(DRAWS // DRAWS_AT_ONCE):
        draws = rng.beta(1 + clicks, 1 + views - clicks, (DRAWS_AT_ONCE, ARMS))
        wins += np.bincount(draws.argmax(axis=1), minlength=ARMS)
    return wins / DRAWS


def timed(function, *data):
    start = time.process_time()
    return function(*data), time.process_time() - start


def main():
    rng = np.random.default_rng(1)
    for title, views in [
        ("1,000 views each", np.full(ARMS, 1000)),
        ("10 to 1,000,000 views", np.round(10 ** rng.uniform(1, 6, ARMS))),
    ]:
        clicks = rng.binomial(views.astype(int), rng.beta(50, 950, ARMS))
        (exact, ours), (estimate, theirs) = (timed(way, views, clicks) for way in (by_quadrature, by_draws))
        gap = np.abs(exact - estimate).max()
        print(f"{title:22} bayesc {ours:.2f} s, draws {theirs:.2f} s: {theirs / ours:.0f}x; the draws err by {gap:.1g}")


if __name__ == "__main__":
    main()
