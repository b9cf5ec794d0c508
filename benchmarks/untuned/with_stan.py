"""Writes a model's synthetic data to ENV/MODEL.json, fits it with Stan from cold, and prints the figures as JSON."""

import argparse
import json
import os
import resource
import shutil
import tempfile
from pathlib import Path

import cmdstanpy
import numpy as np
from arviz_stats.base import array_stats

DENSE = {"counts", "mixture", "survival"}


def crossed(rng):
    person, item, x = rng.randint(100, size=4000), rng.randint(40, size=4000), rng.randn(4000)
    logits = 0.3 + 0.5 * x + rng.randn(100)[person] + 0.5 * rng.randn(40)[item]
    return {"person": person + 1, "item": item + 1, "x": x, "y": 1 * (rng.logistic(size=4000) < logits)}


def wide(rng):
    X = rng.randn(2000, 300).round(3)
    return {"X": X, "y": 1 * (rng.logistic(size=2000) < X @ rng.randn(300) / 10)}


def counts(rng):
    X = rng.randn(2000, 6)
    return {"X": X, "y": rng.negative_binomial(3, 3 / (3 + np.exp(1 + X @ rng.randn(6) * 0.3)))}


def mixture(rng):
    return {"y": rng.randn(600) + rng.choice([-4, 0, 5], 600)}


def survival(rng):
    X = rng.randn(1000, 5)
    death, loss = rng.weibull(1.5, 1000) * np.exp(1 + X @ rng.randn(5) * 0.3), rng.exponential(6, 1000)
    return {"X": X, "time": np.minimum(death, loss), "censored": 1 * (loss < death)}


def spent(who=resource.RUSAGE_CHILDREN):
    return sum(resource.getrusage(who)[:2])


def main():
    models = {model.__name__: model for model in (crossed, wide, counts, mixture, survival)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env", type=Path)
    parser.add_argument("peer", choices=["stan", "data"])
    parser.add_argument("model", choices=models)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--core", type=int, default=0)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {arguments.core})
    name = arguments.model
    data = {key: array.tolist() for key, array in models[name](np.random.RandomState(1)).items()}
    (arguments.env / f"{name}.json").write_text(json.dumps(data))
    if arguments.peer == "data":
        print(arguments.env / f"{name}.json")
        return

    cmdstanpy.disable_logging()
    with tempfile.TemporaryDirectory() as folder:
        model = cmdstanpy.CmdStanModel(stan_file=shutil.copy(Path(__file__).parent / "stan" / f"{name}.stan", folder))
        compiled, rows = spent(), len(next(iter(data.values())))
        metric = "dense_e" if name in DENSE else "diag_e"
        fit = model.sample(data | {"N": rows}, chains=4, seed=arguments.seed, metric=metric, show_progress=False)
    figures = {"sampling_cpu_s": spent() - compiled, "cold_cpu_s": spent() + spent(resource.RUSAGE_SELF)}
    draws = {key: x for key, x in zip(fit.column_names, fit.draws().T, strict=True) if not key.endswith("__")}
    figures["ess_per_s"] = (
        min(float(array_stats.ess(x, method="bulk")) for x in draws.values()) / figures["sampling_cpu_s"]
    )
    figures |= {"means": {key: x.mean() for key, x in draws.items()}, "sds": {key: x.std() for key, x in draws.items()}}
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
