"""The answer for a label is the same whatever the order of the rows, the names of the levels and the batches.

Each spec is fitted once to tidy data. Then the rows of every table are shuffled, the levels are renamed so that they
sort in another order, and the rows come by one of several roads. A spec that leaves an order to chance must be refused.
"""

import re
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import bayesc
from bayesc.data.formats import stream

ROWS = 90
GROUPS, CLASSES = ["ga", "gb", "gc", "gd"], ["ca", "cb", "cc"]
ORDER = 'levels g = ["ga", "gb", "gc", "gd"]; '
FIVE = 'levels g = ["ga", "gb", "ge", "gc", "gd"]; '
RANKS = 'levels c = ["ca", "cb", "cc"]; '
COUNTS = "k ~ Binomial(9, p[g])"

# Each with the data that it takes beside the rows.
ANSWERED = {
    "groups": (f'p[g] ~ Beta(1, 2); {COUNTS}; gap = p["ga"] - p["gc"]', None),
    "two groups": ("r[g, c] ~ Gamma(2, 1); k ~ Poisson(r[g, c])", None),
    "list in a declared order": (f"{ORDER}p[g] ~ Beta([1, 50, 7, 20], 1); {COUNTS}", None),
    "vector in a declared order": (f"{ORDER}p[g] ~ Beta(a0, 1); {COUNTS}", "vector"),
    "vector for numbered levels": ("p[j] ~ Beta(a0, 1); k ~ Binomial(9, p[j])", "vector"),
    "categories in a declared order": (f"{RANKS}s ~ Dirichlet([1, 2, 9]); c ~ Categorical(s); m = s @ [1, 2, 3]", None),
    "symmetric categories": ("s[g] ~ Dirichlet(1); c ~ Categorical(s[g])", None),
    "codes from one": ("s ~ Dirichlet([1, 2, 3, 9]); j ~ Categorical(s)", None),
    "comparison": (f'{RANKS}b ~ Normal(0, 3); y ~ Normal(b * (c >= "cb"), 1)', None),
    "equality": ('a ~ Gamma(1, 1); b ~ Gamma(1, 1); k ~ Poisson(a) if c == "cb"; k ~ Poisson(b) if c != "cb"', None),
    "keyed prior": ("a[g] ~ Normal(u, 0.2); y ~ Normal(a[g], 1)", "table"),
    "keyed predictor": ("b ~ Normal(0, 3); y ~ Normal(b * u, 1)", "table"),
    "keyed and indexed": ("b ~ Normal(0, 3); a[g] ~ Normal(0, 1); y ~ Normal(a[g] + b * u[g], 1)", "table"),
    "keyed and centred": ("b ~ Normal(0, 3); y ~ Normal(b * (u - mean(u)), 1)", "table"),
    "two indexes": ("a[g] ~ Normal(0, 1); y ~ Normal(a[g] - a[rival], 1)", None),
    "two indexes of a keyed table": ("b ~ Normal(0, 3); y ~ Normal(b * (u[g] - u[rival]), 1)", "table"),
    "two indexes and a keyed prior": ("a[g] ~ Normal(u, 1); y ~ Normal(a[g] - a[rival], 1)", "table"),
    "a level that only the table has": (f"{FIVE}a[g] ~ Normal(u, 0.2); y ~ Normal(a[g], 1)", "longer table"),
    "two outcome tables": ("a[g] ~ Normal(0, 1); y ~ Normal(a[g], 1); z ~ Normal(a[g], 2)", "outcomes"),
    "keyed categories": ("s ~ Dirichlet(1); g ~ Categorical(s); m = s @ u", "table"),
    "predictor that is missing late": (
        "b ~ Normal(0, 3); x ~ Normal(0, 1); observe x = late; y ~ Normal(b + x, 1)",
        None,
    ),
    "dates": ('r ~ Gamma(1, 1); k ~ Poisson(r) if day >= "2026-03-01"', None),
    "missing predictor": ("b ~ Normal(0, 3); x ~ Normal(0, 1); observe x; y ~ Normal(b + 2 * x, 1)", None),
}
REFUSED = {
    "list": (f"p[g] ~ Beta([1, 50, 7, 20], 1); {COUNTS}", None),
    "vector": (f"p[g] ~ Beta(a0, 1); {COUNTS}", "vector"),
    "categories": ("s ~ Dirichlet([1, 2, 9]); c ~ Categorical(s)", None),
    "scores": ("s ~ Dirichlet(1); c ~ Categorical(s); m = s @ [1, 2, 3]", None),
}
SPECS = ANSWERED | REFUSED
ROADS = ("at once", "updates", "single rows", "set", "stream", "dask", "by")


def rows_of(rng):
    """The first twelve show every level and settle every reading."""
    g, c = rng.integers(0, 4, ROWS), rng.integers(0, 3, ROWS)
    g[:12], c[:12] = np.arange(12) % 4, np.arange(12) % 3
    day, month = np.r_[[25] * 12, rng.integers(1, 13, ROWS - 12)], rng.integers(1, 7, ROWS)
    columns = {"g": np.take(GROUPS, g), "rival": np.take(GROUPS, (g + 1 + c) % 4), "c": np.take(CLASSES, c), "j": g + 1}
    columns |= {
        "k": rng.binomial(9, 0.2 * (g + 1)),
        "y": rng.normal(g, 1).round(3),
        "x": rng.normal(size=ROWS).round(3),
    }
    columns["late"] = np.where(np.arange(ROWS) == 70, np.nan, columns["x"])
    columns["x"][[5, 70]] = np.nan
    return pd.DataFrame(columns | {"day": [f"{d:02}/{m:02}/2026" for d, m in zip(day, month, strict=True)]})


def beside(kind, rng, names):
    if kind == "table":
        return [pd.DataFrame({"g": GROUPS, "u": [0.5, -2, 3, 1]}).replace(names).iloc[rng.permutation(4)]]
    if kind == "longer table":
        return [pd.DataFrame({"g": [*GROUPS, "ge"], "u": [0.5, -2, 3, 1, 7]}).replace(names).iloc[rng.permutation(5)]]
    if kind == "outcomes":
        return [pd.DataFrame({"g": ["gb", "ge", "gb"], "z": [0.5, -2, 3]}).replace(names).iloc[rng.permutation(3)]]
    return [{"a0": [1, 50, 7, 20]}] if kind else []


def by_label(posterior, names=None):
    """The mean and the standard deviation of each element, under its tidy name. A gap's row changes with the order."""
    found, tidy = {"evidence": posterior.log_evidence}, {new: old for old, new in (names or {}).items()}
    for name in (name for name in posterior if posterior.graph.quantities[name].shown != "x"):
        keys, marginal = posterior.graph.quantities[name].keys(), posterior[name]
        for key, mean, sd in zip(keys, np.ravel(marginal.mean()), np.ravel(marginal.sd()), strict=True):
            found |= {(renamed(key, tidy), "mean"): mean, (renamed(key, tidy), "sd"): sd}
    return found


def renamed(text, names):
    return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text)


def travel(road, model, rows, others, rng, tmp_path, monkeypatch):
    if road == "at once":
        return model.fit([*others, rows])
    if road == "by":
        both = pd.concat([rows.assign(site="here"), rows[:12].assign(site="there")])
        others = [
            pd.concat([one.assign(site=site) for site in ("here", "there")]) if "z" in one else one for one in others
        ]
        return model.fit_by("site", [both, *others])["here"]
    if road == "dask":
        import dask
        import dask.dataframe as dd

        with dask.config.set(scheduler="synchronous"):
            return model.fit([dd.from_pandas(rows, npartitions=4), *others])
    if road == "stream":
        monkeypatch.setattr("bayesc.data.dataset.MOST_HELD", 10)
        for size in ("SMALL", "_HEAD", "_BLOCK"):
            monkeypatch.setattr(stream, size, 900)
        rows.to_csv(tmp_path / "rows.csv", index=False)
        return model.fit([tmp_path / "rows.csv", *others])
    if road in ("single rows", "set"):
        posterior = model.fit([rows[:-3], *others])
        wanted = {want.name for want in model.program.wants}
        for row in rows[-3:].to_dict("records"):
            given = {name: row[name] for name in row if name in wanted or (name == "g" and posterior.dataset.lookups)}
            texts = [f"{name}={value}" for name, value in given.items()]
            posterior = posterior.update(set=texts) if road == "set" else posterior.update(given)
    else:
        cuts = [12, 13, *sorted(rng.choice(np.arange(14, ROWS), 2, replace=False)), ROWS]
        posterior = model.fit([rows[:12], *others])
        for start, stop in pairwise(cuts):
            posterior.save(tmp_path / "state.json")
            posterior = bayesc.restore(tmp_path / "state.json").update(rows[start:stop])
    posterior.save(tmp_path / "state.json")
    return bayesc.restore(tmp_path / "state.json")


@pytest.mark.parametrize("road", ROADS)
@pytest.mark.parametrize("name", SPECS)
def test_the_answer_by_label_is_the_same_or_refused(name, road, tmp_path, monkeypatch):
    (spec, kind), rng = SPECS[name], np.random.default_rng([list(SPECS).index(name), ROADS.index(road)])
    tidy = rows_of(rng)
    names = {old: f"{first}_{old}" for own in (GROUPS, CLASSES) for old, first in zip(own, "zkpb", strict=False)}
    rows = tidy.replace(names).iloc[np.r_[rng.permutation(12), 12 + rng.permutation(ROWS - 12)]].reset_index(drop=True)
    journey = (road, bayesc.compile(renamed(spec, names)), rows, beside(kind, rng, names), rng, tmp_path, monkeypatch)
    if name in REFUSED:
        with pytest.raises(bayesc.BayesError, match="levels"):
            travel(*journey)
    else:
        expected = by_label(bayesc.compile(spec).fit([tidy, *beside(kind, rng, {})]))
        assert by_label(travel(*journey), names) == pytest.approx(expected, rel=1e-7, abs=1e-9)
