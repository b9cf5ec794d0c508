"""The time to an answer that can be trusted, for bayesc and its peers, in CPU time on one core.

python benchmarks/peers.py PEERS --env ENV --with stanli numpyro --models wells radon=pymc,jags --seeds 3

`PEERS/specs` holds the specs. `PEERS/run ENV data MODEL` prints a model's data files, and `PEERS/run ENV PEER MODEL
--seed N` a peer's figures as JSON; it exits 2 if the peer lacks the model. `PEERS/reference.json` may hold true means.

bayesc's time is that of a default `fit` on data in memory, with its checks and its printed table. A peer's is its
sampling alone. Each is scaled to a least bulk ESS of 2,000, but bayesc's is never scaled down. Figures are medians over
the seeds, which are fitted in turn in one process. A "first fit" is of a spec that is loaded afresh, with no plan or
traced prior kept from an earlier fit.

An answer misses if a check fails, or if a mean is more than 0.15 sd from the reference.
"""

import argparse
import json
import math
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median

CORE = min(os.sched_getaffinity(0))
os.sched_setaffinity(0, {CORE})
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
for setting in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they may name an older processor, which no peer sees
    os.environ.pop(setting, None)

import numpy as np  # noqa: E402  (its threads are settled when it is imported)
import polars as pl  # noqa: E402

import bayesc  # noqa: E402
from bayesc.expr.reuse import forget  # noqa: E402

ESS, GREATEST_ERROR, LACKS_MODEL = 2000, 0.15, 2
# Between them, these compile the loops that serve every model, which happens once after an install.
WALK = "s ~ HalfNormal(1); x[first] ~ Normal(0, 3); x[t] ~ Normal(x[t - 1], s); "
FIRST_RUNS = (
    "s ~ HalfNormal(1); u[g] ~ Normal(0, s); y ~ Poisson(exp(u[g]))",
    WALK + "y ~ Poisson(exp(x[t]))",
    WALK + "e ~ HalfNormal(2); y ~ Normal(x[t], e)",
    "s ~ HalfNormal([1, 1]); R ~ LKJ(2, size=2); e ~ HalfNormal(2); u[g] ~ MvNormal([0, 0], sd=s, corr=R);"
    "y ~ Normal(u[g, 0] + u[g, 1] * t / 100, e)",
)
HEADER = "model | method | bayesc, s | best peer, s | sooner by | first fit | process | best peer | point estimate"


def in_memory(path):
    if path.suffix == ".json":
        return {name: np.array(values) for name, values in json.loads(path.read_text()).items()}
    return pl.read_csv(path)


def whole_process(arguments, cache):
    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start, command = spent(), [Path(sys.executable).with_name("bayesc"), "run", *arguments]
    subprocess.run(command, env=os.environ | {"BAYESC_CACHE": str(cache)}, stdout=subprocess.DEVNULL, check=False)
    return spent() - start


def one_fit(model, data, seed, reference):
    start = time.process_time()
    posterior = model.fit(data, seed=seed, threads=1)
    posterior.summary()
    seconds = time.process_time() - start
    names = reference or dict.fromkeys(key for key in posterior if posterior.quantity(key).role == "parameter")
    entries = {key: posterior[key].summaries() for key in names}
    ess = min((one.get("ess_bulk") or math.inf for own in entries.values() for one in own), default=math.inf)
    errors = [abs(entries[key][0]["mean"] - true["mean"]) / true["sd"] for key, true in (reference or {}).items()]
    missed = bool(posterior.problems) or max(errors, default=0) > GREATEST_ERROR
    return seconds * max(1, ESS / ess), max(errors, default=0), missed, posterior.method


def ours(spec, paths, seeds, warm_cache, reference):
    model, data, processes = bayesc.load(spec), [in_memory(path) for path in paths], []
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:  # as after the first run since install, with a spec that is new
            cache = shutil.copytree(warm_cache / "first", Path(folder, "cache"))
            processes.append(whole_process([spec, f"--seed={seed}", *(f"--data={path}" for path in paths)], cache))
    one_fit(model, data, 0, reference)  # imports are no part of a fit
    seconds, errors, missed, methods = zip(*(one_fit(model, data, seed, reference) for seed in seeds), strict=True)
    firsts = []
    for seed in seeds:
        forget()
        firsts.append(one_fit(bayesc.load(spec), data, seed, reference)[0])
    figures = {"seconds": median(seconds), "first": median(firsts), "process": median(processes), "error": max(errors)}
    return figures | {"missed": any(missed), "method": methods[0]}


def theirs(runner, peer, name, seeds):
    """None if the peer lacks the model."""
    runs = []
    for seed in seeds:
        done = subprocess.run([*runner, peer, name, f"--seed={seed}", f"--core={CORE}"], capture_output=True)
        if done.returncode == LACKS_MODEL:
            return None
        done.check_returncode()
        runs.append(json.loads(done.stdout))
    if "fit_cpu_s" in runs[0]:
        return {"point": median(run["fit_cpu_s"] for run in runs)}
    if "ess_per_s" not in runs[0]:
        return {"process": median(run["cold_cpu_s"] for run in runs)}
    return {
        "seconds": median(ESS / run["ess_per_s"] for run in runs),
        "process": median(run["cold_cpu_s"] - run["sampling_cpu_s"] + ESS / run["ess_per_s"] for run in runs),
    }


def best(peers, figure):
    return min(((own[figure], peer) for peer, own in peers.items() if figure in own), default=(math.nan, ""))


def row(name, own, peers):
    ratio = best(peers, "seconds")[0] / own["seconds"]
    sampling, process, point = (
        f"{peer} {value:.3g}" if peer else ""
        for value, peer in (best(peers, f) for f in ("seconds", "process", "point"))
    )
    sooner = "missed" if own["missed"] else f"{ratio:.3g}x"
    seconds, first, whole = (f"{own[figure]:.3g}" for figure in ("seconds", "first", "process"))
    cells = [name, own["method"], seconds, sampling, sooner, first, whole, process, point]
    return f"| {' | '.join(cells)} |", ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peers", type=Path, help="the folder that holds `run` and `specs`")
    parser.add_argument("--env", type=Path, required=True, help="the environment in which the peers are installed")
    samplers = ["stanli", "numpyro", "pymc", "stan", "jags"]
    parser.add_argument("--with", dest="rivals", nargs="*", default=samplers, metavar="PEER")
    parser.add_argument("--models", nargs="+", metavar="MODEL[=PEER,...]", help="by default, all")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer-seeds", type=int, help="fewer, for slow peers")
    arguments = parser.parse_args()
    known, specs = arguments.peers / "reference.json", arguments.peers / "specs"
    references = json.loads(known.read_text()) if known.exists() else {}
    runner, seeds, ratios = [arguments.peers / "run", arguments.env], range(1, arguments.seeds + 1), []
    print(f"| {HEADER} |")
    with tempfile.TemporaryDirectory() as folder:
        t, toy = np.arange(200), Path(folder, "toy.csv")
        pl.DataFrame({"t": t, "g": t % 8, "y": np.random.default_rng(0).poisson(2 + np.sin(t / 20))}).write_csv(toy)
        for spec in FIRST_RUNS:
            whole_process(["-e", spec, "--data", toy], Path(folder, "first"))
        for choice in arguments.models or sorted(path.stem for path in specs.glob("*.bayes")):
            name, _, own_rivals = choice.partition("=")
            listing = subprocess.run([*runner, "data", name], capture_output=True, text=True, check=True).stdout
            rivals = own_rivals.split(",") if own_rivals else arguments.rivals
            tried = {peer: theirs(runner, peer, name, seeds[: arguments.peer_seeds]) for peer in rivals}
            peers = {peer: figures for peer, figures in tried.items() if figures}
            paths = list(map(Path, listing.splitlines()))
            own = ours(specs / f"{name}.bayes", paths, seeds, Path(folder), references.get(name))
            line, ratio = row(name, own, peers)
            print(line, flush=True)
            print(json.dumps({"model": name, "bayesc": own} | peers), file=sys.stderr)
            ratios += [ratio] if math.isfinite(ratio) else []
    if ratios:
        print(f"geometric mean: {geometric_mean(ratios):.3g}x")


if __name__ == "__main__":
    main()
