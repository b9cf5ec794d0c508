"""A join of 10 million rows to a million keys, against polars' own. The target is at most 1.5 times its CPU time.

python benchmarks/joins.py [ROWS]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import bayesc

TARGET = 1.5
FORMS = ("memory", "parquet", "csv")  # from a file, both sides read it too


def cpu_seconds(job) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def ratio(kind: str, form: str, folder: Path, keys: pl.Series, at: np.ndarray, rng: np.random.Generator) -> float:
    model = bayesc.compile("rate ~ Gamma(1, 1); cases ~ Poisson(rate * people)")
    towns = pl.DataFrame({"town": keys, "people": rng.uniform(1, 100, len(keys))})
    cases = pl.DataFrame({"town": keys.gather(at), "cases": np.ones(len(at), np.int64)})
    sources, read = [cases, towns], pl.DataFrame.clone
    if form != "memory":
        sources, read = [folder / f"{name}.{form}" for name in ("cases", "towns")], getattr(pl, f"read_{form}")
        for table, path in zip((cases, towns), sources, strict=True):
            getattr(table, f"write_{form}")(path)
    assert np.allclose(model.bind(sources)["people"].numbers(), towns["people"].to_numpy()[at], rtol=1e-15, atol=0)
    ours = cpu_seconds(lambda: model.bind(sources))
    theirs = cpu_seconds(lambda: read(sources[0]).join(read(sources[1]), on="town", how="left"))
    print(f"{kind:16} {form:8} bayesc {ours:.3f} s   polars {theirs:.3f} s   ratio {ours / theirs:.2f}", flush=True)
    return ours / theirs


def main() -> int:
    rows, rng = int(sys.argv[1]) if sys.argv[1:] else 10_000_000, np.random.default_rng(1)
    numbers, at = pl.Series(rng.permutation(rows // 10)), rng.integers(0, rows // 10, rows)
    kinds = {"integers": numbers, "sparse integers": numbers * 1_000_003, "text": "town " + numbers.cast(pl.String)}
    with tempfile.TemporaryDirectory() as folder:
        ratios = [ratio(kind, form, Path(folder), keys, at, rng) for kind, keys in kinds.items() for form in FORMS]
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
