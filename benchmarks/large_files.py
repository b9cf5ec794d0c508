"""A grouped Beta-Binomial from a file, against a bare polars group-by for the same statistics and evidence.

The goals are at most 1.5x, and under 1 GB. Each side runs in a process of its own, and is timed after its imports.

python benchmarks/large_files.py [PARQUET_ROWS [CSV_ROWS]]      (100 million and 10 million by default)
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import betaln, gammaln

ARMS, PIECE, REPEATS, ROUNDS = 50, 5_000_000, 3, 3


def write(path, rows):
    rng, size = np.random.default_rng(0), min(rows, PIECE)
    views, arms = rng.integers(1, 50, size), pl.Series([f"arm {i}" for i in range(ARMS)])
    piece = pl.LazyFrame({"arm": arms[rng.integers(0, ARMS, size)], "views": views, "clicks": rng.binomial(views, 0.1)})
    table = pl.concat([piece] * (rows // size))
    (table.sink_csv if path.suffix == ".csv" else table.sink_parquet)(path)


def bare(path):
    """polars has no log-gamma, and counting the distinct rows is its quickest way to the binomial coefficients."""
    table = (pl.scan_csv if path.suffix == ".csv" else pl.scan_parquet)(path)
    cells = table.group_by("arm", "views", "clicks").len().collect(engine="streaming")
    n, k, rows = (cells[name].to_numpy() for name in ("views", "clicks", "len"))
    arms = cells.group_by("arm").agg((pl.col("views", "clicks") * pl.col("len").cast(pl.Int64)).sum())
    views, clicks = arms["views"].to_numpy(), arms["clicks"].to_numpy()
    return rows @ (gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)) + betaln(1 + clicks, 1 + views - clicks).sum()


def compiled(path):
    import bayesc

    return bayesc.compile("ctr[arm] ~ Beta(1, 1); clicks ~ Binomial(views, ctr[arm])").fit(path).log_evidence


def measure(side, path):
    """The least wall and processor times of a few runs, the first of which does the imports."""
    seconds = []
    for _ in range(REPEATS):
        start = np.array([time.perf_counter(), time.process_time()])
        evidence = {"bare": bare, "compiled": compiled}[side](Path(path))
        seconds.append([time.perf_counter(), time.process_time()] - start)
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    print(json.dumps([*np.min(seconds, axis=0), int(peak.split()[1]) / 1024, evidence]))


def main(parquet_rows=100_000_000, csv_rows=10_000_000):
    with tempfile.TemporaryDirectory() as folder:
        for path, rows in ((Path(folder, "ads.parquet"), int(parquet_rows)), (Path(folder, "ads.csv"), int(csv_rows))):
            write(path, rows)
            compare(path, rows)


def compare(path, rows):
    """The sides take turns, so that other work on the machine slows both alike."""
    commands = [[sys.executable, __file__, "--side", side, path] for side in ("compiled", "bare")]
    runs = [[json.loads(subprocess.check_output(command)) for command in commands] for _ in range(ROUNDS)]
    (ours, our_cpu, _, evidence), (theirs, their_cpu, _, expected) = np.min(runs, axis=0)
    memory, their_memory = np.max(runs, axis=0)[:, 2]
    assert abs(evidence / expected - 1) < 1e-11, (evidence, expected)
    print(
        f"{rows:>11,} rows of {path.suffix[1:]:8} bayesc {ours:5.2f} s in {memory:4.0f} MB, "
        f"polars {theirs:5.2f} s in {their_memory:4.0f} MB: {ours / theirs:.2f}x ({our_cpu / their_cpu:.2f}x in CPU)"
    )


if __name__ == "__main__":
    measure(*sys.argv[2:]) if sys.argv[1:2] == ["--side"] else main(*sys.argv[1:])
