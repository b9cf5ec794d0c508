"""A join of 10 million rows to a million keys, against polars' own. The target is at most 1.5 times its CPU time.

python benchmarks/joins.py [ROWS]
"""

import sys
import time

import numpy as np
import polars as pl

import bayesc

TARGET = 1.5


def cpu_seconds(job) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def ratio(kind: str, keys: pl.Series, at: np.ndarray, rng: np.random.Generator) -> float:
    model = bayesc.compile("rate ~ Gamma(1, 1); cases ~ Poisson(rate * people)")
    towns = pl.DataFrame({"town": keys, "people": rng.uniform(1, 100, len(keys))})
    cases = pl.DataFrame({"town": keys.gather(at), "cases": np.ones(len(at), np.int64)})
    assert (model.bind([cases, towns])["people"].numbers() == towns["people"].to_numpy()[at]).all()
    ours = cpu_seconds(lambda: model.bind([cases, towns]))
    theirs = cpu_seconds(lambda: cases.join(towns, on="town", how="left"))
    print(f"{kind:16} bayesc {ours:.3f} s   polars {theirs:.3f} s   ratio {ours / theirs:.2f}")
    return ours / theirs


def main() -> int:
    rows, rng = int(sys.argv[1]) if sys.argv[1:] else 10_000_000, np.random.default_rng(1)
    numbers, at = pl.Series(rng.permutation(rows // 10)), rng.integers(0, rows // 10, rows)
    kinds = {"integers": numbers, "sparse integers": numbers * 1_000_003, "text": "town " + numbers.cast(pl.String)}
    return int(max(ratio(kind, keys, at, rng) for kind, keys in kinds.items()) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
