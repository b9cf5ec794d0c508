"""The time and memory that hard posteriors take, beside the time recorded for Stan, in CPU time on one core.

python benchmarks/hard.py CASES.toml --models horseshoe election --seeds 1 2 3

Each `[[case]]` of the file has a `name`, a `spec`, its `data` files and `stan_seconds`, for 1,000 effective draws. Its
`expect` table has keys such as "variables/beta[1]/mean", each with a `value` and an absolute `tol` or a relative `rel`.

The time is that of a default `fit` on data in memory, with its checks and its printed table. It is scaled up if the
least bulk ESS of the expected quantities is under 2,000. Each fit has a process of its own, whose peak memory is given.
"""

import argparse
import math
import multiprocessing
import resource
import time
import tomllib
from pathlib import Path
from statistics import geometric_mean, median

from peers import ESS, in_memory

import bayesc

SLOW_FOR_STAN = 5  # seconds; quicker cases are left out


def is_wrong(answer, key, expected):
    for step in key.split("/"):
        answer = answer[int(step) if isinstance(answer, list) else step]
    allowed = expected.get("tol", 0) + expected.get("rel", 0) * abs(expected["value"])
    return answer is None or not abs(answer - expected["value"]) <= allowed


def one_fit(case, folder, seed):
    model, data = bayesc.compile(case["spec"]), [in_memory(folder / path) for path in case["data"]]
    model.fit(data, seed=0, threads=1, draws=100).summary()  # as in peers.py, imports and compiling are left out
    start = time.process_time()
    posterior = model.fit(data, seed=seed, threads=1)
    posterior.summary()
    seconds, megabytes = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    answer = posterior.to_dict()
    ess = min(answer["variables"][key.split("/")[1]].get("ess_bulk") or math.inf for key in case["expect"])
    faults = [f"wrong {key}" for key, expected in case["expect"].items() if is_wrong(answer, key, expected)]
    return seconds * max(1, ESS / ess), ess, megabytes, [*faults, *posterior.problems]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--models", nargs="+", default=[""], help="parts of their names")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    options, ratios = parser.parse_args(), []
    print("model | bayesc, s | Stan, s | sooner by | least ESS | MB | faults")
    for case in tomllib.loads(options.cases.read_text())["case"]:
        if case.get("stan_seconds", 0) <= SLOW_FOR_STAN or not any(part in case["name"] for part in options.models):
            continue
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            runs = [pool.apply(one_fit, (case, options.cases.parent, seed)) for seed in options.seeds]
        times, sizes, megabytes, faults = zip(*runs, strict=True)
        seconds, stan = median(times), case["stan_seconds"] * ESS / 1000
        ratios.append(stan / seconds)
        figures = f"{seconds:.3g} | {stan:.3g} | {ratios[-1]:.1f}x | {min(sizes):.0f} | {max(megabytes)}"
        print(case["name"], figures, "; ".join(fault for own in faults for fault in own), sep=" | ", flush=True)
    print(f"geometric mean: {geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    main()
