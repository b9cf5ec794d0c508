"""CPU seconds and peak memory of many commands and calls, on a small input, a large one and ten times the large.

python benchmarks/wide.py [ROW ...]

Every figure is of a fresh process. A command is timed whole. A call is timed with the imports that it sets off, but
without the fit of `post`, if it reads that. The data are synthetic and seeded. All rows take about three minutes.
"""

import os
import pickle
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LIMIT = 30  # CPU seconds for one process

# Each has `n` rows, ten to a group.
GROUPS = "p[g] ~ Beta(4, 9); k ~ Binomial(20, p[g])"
POOLED = "m ~ Beta(1, 1); c ~ Gamma(2, 0.1); p[g] ~ Beta(mean=m, kappa=c); k ~ Binomial(20, p[g])"
LINE = "a ~ Normal(0, 5); b ~ Normal(0, 5); s ~ HalfNormal(2); y ~ Normal(a + b * x, s)"
LOGISTIC = "a ~ Normal(0, 2); b ~ Normal(0, 2); flag ~ Bernoulli(logistic(a + b * x))"
WALK = (
    "s ~ HalfNormal(2); level[first] ~ Normal(0, 9); level[t] ~ Normal(level[t - 1], 0.3); walk ~ Normal(level[t], s)"
)
JOIN = "rate ~ Gamma(1, 1); k ~ Poisson(rate * people)"
TOTALS = f"{GROUPS}; share[region] = sum(k * p[g], by=region) / sum(k, by=region)"
RANKS = f"{GROUPS}; place = rank(p); top = P(place <= 3)"
STRATA = f"{GROUPS}; overall = predicted(mean(k))"
ORDINAL = """levels grade = seq(0, 3); cuts ~ Ordered(Normal(0, 3), size=3); b ~ Normal(0, 2)
grade ~ OrderedLogistic(b * x, cuts)"""
SLOPES = """mu ~ Normal([0, 0], 3); tau ~ HalfNormal([1, 1]); R ~ LKJ(2, size=2); s ~ HalfNormal(2)
line[g] ~ MvNormal(mu, sd=tau, corr=R); varied ~ Normal(line[g, 0] + line[g, 1] * x, s)"""
GAPS = "m ~ Normal(0, 5); gappy ~ Normal(m, 1); observe gappy; " + LINE.replace("* x", "* gappy")
TRIAL = """pc ~ Beta(1, 1); pt ~ Beta(1, 1); kc ~ Binomial(n, pc); kt ~ Binomial(n, pt)
go = P(pt > pc) > 0.975"""
ARMS = "p[arm] ~ Beta(1, 1); k ~ Binomial(20, p[arm])"
ASKED = 'q{i} = P(p["B"] - p["A"] > {i} / 20000)'

RUN, FIT = "run a.bayes --data rows.csv --seed 1", "str(model.fit(rows, seed=1))"
COMPARE, RIVALS = "compare a.bayes b.bayes --data rows.csv", "str(bayesc.priors.compare([model, rival], rows))"
DESIGN = "str(bayesc.design(model, truth={'pc': 0.3, 'pt': [0.3, 0.4]}, vary={'n': [n]}))"
# By name: the small and the large `n`, the spec, the command and the call. A rival spec follows a `|`.
ROWS = {
    "check": (10, 300, f"{ARMS}\n{ASKED}", "check a.bayes", None),
    "fmt": (10, 300, f"{ARMS}\n{ASKED}", "fmt a.bayes", None),
    "queries": (10, 100, f"{ARMS}\n{ASKED}", None, FIT),
    "design": (20, 200, TRIAL, "design a.bayes --truth pc=0.3 --truth pt=0.3,0.4 --set n={n}", DESIGN),
    "join": (100, 100_000, JOIN, f"{RUN} --data groups.csv", "str(model.fit([rows, groups]))"),
    "sum(by=)": (100, 10_000, TOTALS, RUN, FIT),
    "rank": (100, 1000, RANKS, RUN, FIT),
    "predicted": (100, 1000, STRATA, f"{RUN} --predict new.csv", "str(model.fit(rows, predict=new))"),
    "predict": (100, 2000, LOGISTIC, None, "str(post.predict(new))"),
    "ahead": (100, 1000, WALK, f"{RUN} --ahead {{tenth}}", "str(post.predict(ahead=n // 10))"),
    "compare-series": (100, 1000, f"{WALK}|{WALK.replace('0.3', '0.1')}", COMPARE, RIVALS),
    "compare-groups": (100, 10_000, f"{GROUPS}|{POOLED}", None, RIVALS),
    "to_arviz": (100, 1000, POOLED, None, "post.to_arviz()"),
    "to_frame": (100, 30_000, GROUPS, None, "post.to_frame()"),
    "sample": (100, 10_000, POOLED, None, "post.sample(1000, frame=True)"),
    "pickle": (100, 100_000, POOLED, None, "pickle.loads(pickle.dumps(post))['m'].mean()"),
    "save": (100, 100_000, POOLED, None, "post.save('a.json', force=True); bayesc.restore('a.json')['m'].mean()"),
    "report": (100, 10_000, POOLED, f"{RUN} --report a.html", "post.report('b.html')"),
    "curve": (100, 10_000, LINE, f"{RUN} --plot a.png", None),
    "curve-series": (100, 1000, WALK, None, "post.plot().savefig('b.png')"),
    "ordinal": (100, 2000, ORDINAL, RUN, FIT),
    "LKJ": (100, 1000, SLOPES, RUN, FIT),
    "missing": (100, 1000, GAPS, RUN, FIT),
}


def tables(n: int) -> dict:
    import numpy as np
    import polars as pl

    rng, t, count = np.random.default_rng(n), np.arange(n), n // 10
    g, x, noise, effects = t // 10, rng.normal(size=n), rng.normal(size=n), rng.normal(size=(2, count))
    score, y = x + rng.logistic(size=n), 1 + 0.5 * x + noise
    rows = pl.DataFrame(
        {"t": t, "g": g, "region": g % 10, "arm": np.where(t % 2, "A", "B"), "x": x, "y": y}
        | {"k": rng.binomial(20, rng.beta(4, 9, count)[g]), "flag": score > 0, "grade": np.digitize(score, [-1, 0, 1])}
        | {"walk": rng.normal(0, 0.3, n).cumsum() + noise, "varied": y + effects[0, g] + effects[1, g] * x}
        | {"gappy": pl.Series(np.where(rng.random(n) < 0.1, np.nan, x), nan_to_null=True)}
    )
    groups = pl.DataFrame({"g": rng.permutation(count), "people": rng.integers(5, 50, count)})
    return {"rows": rows, "groups": groups, "new": rows.select("g", "x")}


def prepare_and_call(name: str, n: int) -> float:
    """Writes the files that the command reads, and times the call."""
    import bayesc

    _, _, spec, command, call = ROWS[name]
    spec = spec.replace(ASKED, "\n".join(ASKED.format(i=i) for i in range(n))) if ASKED in spec else spec
    names = tables(n) | {"bayesc": bayesc, "pickle": pickle, "n": n}
    for key in ("rows", "groups", "new"):
        if f"{key}.csv" in (command or ""):
            names[key].write_csv(f"{key}.csv")
    for file, key, text in zip(("a.bayes", "b.bayes"), ("model", "rival"), spec.split("|"), strict=False):
        Path(file).write_text(text)
        names[key] = bayesc.load(file) if call else None
    if "post" in (call or ""):
        names["post"] = names["model"].fit(names["rows"], seed=1)
    start = time.process_time()
    exec(call or "", names)
    return time.process_time() - start


def measured(words: list[str], folder: str, times_itself: bool) -> str:
    limited = ["sh", "-c", f'ulimit -t {LIMIT}; exec "$@"', "sh", *words]
    with tempfile.TemporaryFile("w+") as output:
        child = subprocess.Popen(limited, cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read()
    if child.returncode not in (0, 3):  # 3 is an answer with a doubt
        print(text[-500:], end="", file=sys.stderr)
        return f"over {LIMIT} s" if child.returncode < 0 else "failed"
    seconds = float(text.split()[-1]) if times_itself else usage.ru_utime + usage.ru_stime
    return f"{seconds:.2f} s {usage.ru_maxrss >> (20 if sys.platform == 'darwin' else 10):4} MB"


def main(names: list[str]) -> None:
    print(f"{'':24}{'large n':>8}{'small':>18}{'large':>18}{'ten times':>18}")
    for name in names:
        small, large, _, command, call = ROWS[name]
        cells: dict[str, list[str]] = {"call": [], "command": []}
        for n in (small, large, 10 * large):
            with tempfile.TemporaryDirectory() as folder:
                own = measured([sys.executable, str(Path(__file__).resolve()), "--one", name, str(n)], folder, True)
                cells["call"] += [own] if call else []
                if command:
                    words = shlex.split(command.format(n=n, tenth=n // 10))
                    cells["command"].append(
                        measured([str(Path(sys.executable).with_name("bayesc")), *words], folder, False)
                    )
        for way, row in cells.items():
            if row:
                print(f"{name:16}{way:8}{large:8}" + "".join(f"{cell:>18}" for cell in row), flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(prepare_and_call(sys.argv[2], int(sys.argv[3])))
    else:
        main(sys.argv[1:] or list(ROWS))
