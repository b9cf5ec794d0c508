"""Times bayesc on a folder of specs, on one core, and puts the peers beside it if it is told where they are.

python benchmarks/peers.py specs
python benchmarks/peers.py PEERS/specs --peers PEERS --env ENV --with numpyro jags --models wells radon=pymc --seeds 5

A spec's data have its name, as CSV or JSON: beside it, in ../data, or in ENV. `PEERS/run ENV PEER MODEL --seed N` must
print the peer's figures as JSON, and `PEERS/reference.json` may hold true means and sds. Every figure is a median over
the seeds, in CPU time, and every ratio is to the best of the peers that were run.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median

CORE = min(os.sched_getaffinity(0))
os.sched_setaffinity(0, {CORE})
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
time.perf_counter = time.process_time  # so that a posterior's timings are in CPU time, as the peers' are

import numpy as np  # noqa: E402  (its threads are settled when it is imported)
import polars as pl  # noqa: E402

import bayesc  # noqa: E402
from bayesc.numerics.diagnostics import diagnose  # noqa: E402

PEER_ESS = 4000  # what a peer must reach to match a grid
FIRST_RUN = "s ~ HalfNormal(1); u ~ Normal(0, s, size=4); y ~ Poisson(exp(u)); observe y = [1, 0, 2, 5]"
COLUMNS = {  # each with its heading and the goal for it
    "process": "whole process, s",
    "process_ratio": "sooner than the best of Stan, PyMC and NumPyro (goal 3)",
    "jags_ratio": "sooner than JAGS (goal 2, where it takes over 3 s)",
    "conjugate_ratio": "sooner than conjugate-models (goal 2)",
    "fit": "fit with summaries, ms",
    "grid_ratio": f"grid: sooner than the best peer reaches an ESS of {PEER_ESS:,} (goal 3 on each, 10 in the mean)",
    "error": "largest error of a mean or sd, in sds",
    "peer_error": "the same of the most accurate peer",
    "bulk": "MCMC: least bulk ESS a second",
    "tail": "MCMC: least tail ESS a second",
    "bulk_ratio": "bulk ESS a second, over the best peer's (goal 3 on each, 10 in the mean)",
    "tail_ratio": "tail ESS a second, over that peer's bulk ESS a second",
    "mcmc_fit": "MCMC: fit with summaries and diagnostics, ms",
    "mcmc_fit_ratio": "sooner than that peer's sampling alone (goal 1)",
}


def data_of(spec, env):
    folders = [spec.parent, spec.parent.parent / "data", *([env] if env else [])]
    paths = (folder / (spec.stem + suffix) for folder in folders for suffix in (".csv", ".json"))
    return next(filter(Path.exists, paths), None)


def in_memory(path):
    if path.suffix == ".json":
        return {name: np.array(values) for name, values in json.loads(path.read_text()).items()}
    return {column.name: column.to_numpy() for column in pl.read_csv(path)}


def whole_process(arguments, cache):
    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start, command = spent(), [Path(sys.executable).with_name("bayesc"), "run", *arguments]
    subprocess.run(command, env=os.environ | {"BAYESC_CACHE": str(cache)}, stdout=subprocess.DEVNULL, check=True)
    return spent() - start


def fitted(model, data, **options):
    start = time.process_time()
    posterior = model.fit(data, **options)
    return posterior, posterior.to_dict()["variables"], time.process_time() - start


def ess_per_second(posterior, seed):
    """Drawing the variables that were integrated out counts as sampling."""
    start = time.process_time()
    draws = posterior.fit.joint.at_points(np.random.default_rng(seed))
    seconds = posterior.timings["sampling"] + time.process_time() - start
    chains = posterior.options.chains
    parameters = [draws[quantity.name] for quantity in posterior.graph.having("parameter")]
    found = [diagnose(x.reshape(*x.shape[:-1], chains, -1)) for x in parameters]
    return min(one.ess_bulk.min() for one in found) / seconds, min(one.ess_tail.min() for one in found) / seconds


def largest_error(summaries, reference):
    return max(abs(summaries[key][m] - true[m]) / true["sd"] for key, true in reference.items() for m in ("mean", "sd"))


def ours(spec, path, seeds, warm_cache, reference):
    model, data, runs = bayesc.load(spec), path and in_memory(path), defaultdict(list)
    conjugate = model.fit(data, seed=0).conjugate
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:  # as after the first run since install, with a spec that is new
            cache = shutil.copytree(warm_cache, Path(folder, "cache"))
            runs["process"].append(
                whole_process([spec, "--seed", str(seed), *(["--data", path] if path else [])], cache)
            )
    for seed in seeds:
        posterior, summaries, seconds = fitted(model, data, seed=seed)
        runs["fit"].append(1000 * seconds)
        if reference:
            runs["error"].append(largest_error(summaries, reference))
    for seed in () if conjugate else seeds:
        sampled, _, seconds = fitted(model, data, seed=seed, method="mcmc")
        bulk, tail = ess_per_second(sampled, seed)
        for name, value in {"mcmc_fit": 1000 * seconds, "bulk": bulk, "tail": tail}.items():
            runs[name].append(value)
    return posterior.method, {name: median(values) for name, values in runs.items()}


def theirs(folder, env, peer, name, seeds, reference):
    runs = defaultdict(list)
    for seed in seeds:
        command = [folder / "run", env, peer, name, "--seed", str(seed), "--core", str(CORE)]
        run = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        summaries = {key: {"mean": mean, "sd": run["sds"][key]} for key, mean in run["means"].items()}
        for figure, value in (run | ({"error": largest_error(summaries, reference)} if reference else {})).items():
            runs[figure] += [value] if isinstance(value, float) else []
    return {figure: median(values) for figure, values in runs.items() if values}


def ratios(method, own, peers):
    found = {}
    for column, names in {
        "process": ("stan", "pymc", "numpyro"),
        "jags": ("jags",),
        "conjugate": ("conjugate",),
    }.items():
        if cold := [peers[name]["cold_cpu_s"] for name in names if name in peers]:
            found[f"{column}_ratio"] = min(cold) / own["process"]
    samplers = [figures for figures in peers.values() if "ess_per_s" in figures]
    if samplers and "bulk" in own:
        best = max(samplers, key=lambda figures: figures["ess_per_s"])
        found |= {f"{kind}_ratio": own[kind] / best["ess_per_s"] for kind in ("bulk", "tail")}
        found["mcmc_fit_ratio"] = 1000 * best["sampling_cpu_s"] / own["mcmc_fit"]
        if method == "grid":
            found["grid_ratio"] = 1000 * PEER_ESS / best["ess_per_s"] / own["fit"]
        if "error" in own:
            found["peer_error"] = min(figures["error"] for figures in samplers)
    return found


def show(rows):
    for column, heading in COLUMNS.items():
        if values := {name: row[column] for name, row in rows.items() if column in row}:
            values |= {"geometric mean": geometric_mean(values.values())} if column.endswith("ratio") else {}
            print(f"\n{heading}")
            print(
                "\n".join(
                    f"  {name:26}{value:{'12,.0f' if value > 999 else '12.3g'}}" for name, value in values.items()
                )
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("specs", type=Path, help="a folder of .bayes files")
    parser.add_argument("--peers", type=Path, help="the folder that holds the peers' `run`")
    parser.add_argument("--env", type=Path, help="the environment in which they are installed")
    parser.add_argument("--with", dest="rivals", nargs="*", default=["numpyro", "pymc", "stan", "jags"], metavar="PEER")
    parser.add_argument(
        "--models", nargs="+", metavar="MODEL[=PEER,...]", help="by default, all; each may name its peers"
    )
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    if bool(arguments.peers) != bool(arguments.env):
        parser.error("--peers and --env go together")
    known = arguments.peers and arguments.peers / "reference.json"
    references = json.loads(known.read_text()) if known and known.exists() else {}
    seeds, rows = range(1, arguments.seeds + 1), {}
    with tempfile.TemporaryDirectory() as warm_cache:
        whole_process(["-e", FIRST_RUN], warm_cache)
        bayesc.compile(FIRST_RUN).fit().to_dict()  # imports are no part of a fit
        for choice in arguments.models or sorted(path.stem for path in arguments.specs.glob("*.bayes")):
            name, _, own_rivals = choice.partition("=")
            rivals = (own_rivals.split(",") if own_rivals else arguments.rivals) if arguments.peers else []
            spec, reference = arguments.specs / f"{name}.bayes", references.get(name)
            peers = {peer: theirs(arguments.peers, arguments.env, peer, name, seeds, reference) for peer in rivals}
            try:
                method, own = ours(spec, data_of(spec, arguments.env), seeds, warm_cache, reference)
            except bayesc.BayesError as error:
                print(f"{name}: left out, since {error.cause}", file=sys.stderr)
                continue
            rows[name] = own | ratios(method, own, peers)
            print(json.dumps({"model": name, "method": method, "bayesc": rows[name]} | peers), file=sys.stderr)
    show(rows)


if __name__ == "__main__":
    main()
