"""`sum(x, by=g)` on 10 million rows, against polars' own. The target is at most 1.5 times its CPU time.

python benchmarks/group_sums.py [ROWS]
"""

import sys

import numpy as np
import polars as pl
from joins import cpu_seconds

import bayesc

TARGET = 1.5
MODEL = bayesc.compile("m ~ Normal(0, 1); y ~ Normal(m, 1); observe y = 0; total = E(sum(x, by=g))")


def ratio(title: str, table: pl.DataFrame) -> float:
    """Both sides start from the table, so ours includes reading it and a whole small fit."""

    def by_polars() -> pl.DataFrame:
        return table.group_by("g").agg(pl.col("x").sum())

    assert np.allclose(np.sort(MODEL.fit(table).query("total")), by_polars()["x"].sort().to_numpy())
    ours, theirs = cpu_seconds(lambda: MODEL.fit(table).query("total")), cpu_seconds(by_polars)
    print(f"{title:28} bayesc {ours:.2f} s, polars {theirs:.2f} s: {ours / theirs:.2f}x")
    return ours / theirs


def main(rows: int = 10_000_000) -> int:
    rng, ratios = np.random.default_rng(0), []
    for groups in (50, 1000, 100_000):
        table = pl.DataFrame({"g": rng.integers(0, groups, rows), "x": rng.normal(size=rows)})
        ratios.append(ratio(f"{groups:,} integer keys", table))
        ratios.append(ratio(f"{groups:,} text keys", table.with_columns(g=pl.format("site {}", "g"))))
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
