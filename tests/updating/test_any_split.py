"""Any split and order of the rows gives the posterior and the evidence of one fit, by whichever road they come."""

import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import bayesc
from bayesc.data.formats import parquet, stream
from bayesc.fit.answers import data_of
from bayesc.updating import streaming

ROWS = 240

# spec, and whether statistics suffice for it
MODELS = {
    "grouped binomial": ("p[g] ~ Beta(1, 2); k ~ Binomial(n, p[g]); best = P(p == max(p))", True),
    "exposure": ("r[g, h] ~ Gamma(2, 1); k ~ Poisson(r[g, h] * t)", True),
    "two outcomes": ("r[g] ~ Gamma(2, 1); holed ~ Poisson(r[g]); p ~ Beta(1, 1); flag ~ Bernoulli(p)", True),
    "far mean": ("v ~ InverseGamma(2, 2); mu ~ Normal(1e6, var=100 * v); far ~ Normal(mu, var=v)", True),
    "counts that repeat": ("p[h] ~ Beta(1, 1); flag ~ Bernoulli(p[h])", True),
    "regression": ("a[g] ~ Normal(0, 5); b ~ Normal(0, 5); y ~ Normal(a[g] + b * x, t)", True),
    "categories": ("share[g] ~ Dirichlet(1); h ~ Categorical(share[g])", True),
    "moving support": ("top[g] ~ Pareto(2, 0.1); t ~ Uniform(0, top[g])", True),
    "weights": ("r ~ Gamma(2, 1); t ~ Exponential(r, weight=k)", True),
    "conditions": ("a ~ Gamma(1, 1); b ~ Gamma(1, 1); k ~ Poisson(a) if t > 2; k ~ Poisson(b * t) if t <= 2", True),
    "censored": ("r[h] ~ Gamma(2, 1); t ~ Censored(Exponential(r[h]), right=flag)", True),
    "transformed": ("mu ~ Normal(0, 3); z ~ Normal(mu, 2); observe z = log(t)", True),
    "vectors": (
        "mu ~ MvNormal([0, 0], [[4, 0], [0, 4]]); z ~ MvNormal(mu, [[2, 1], [1, 2]]); observe z = [x, y]",
        True,
    ),
    "written data": ("p ~ Beta(1, 1); old ~ Binomial(9, p); observe old = 4; flag ~ Bernoulli(p)", True),
    "group covariate": ("a[g] ~ Normal(level, 2); y ~ Normal(a[g], 1)", True),
    "named level": ("a[g] ~ Normal(0, 5); y ~ Normal(a[g] + x * a['b'], 1)", True),
    "jeffreys": ("p ~ Jeffreys(); k ~ Binomial(n, p)", True),
    "grid": ("mu ~ Cauchy(0, 2); y ~ Normal(mu, 3)", True),
    "no statistics": ("mu ~ Normal(0, 2); y ~ StudentT(4, mu, 3)", False),
    "centred": ("b ~ Normal(0, 5); y ~ Normal(b * (x - mean(x)), 1)", False),
    "late censoring of counts": ("r ~ Gamma(2, 1); n ~ Censored(Poisson(r), right=rare)", False),
    "late censoring": ("mu ~ Normal(0, 2); y ~ Censored(Normal(mu, 3), right=rare)", False),
}


def table(seed):
    rng = np.random.default_rng(seed)
    g, n, x = rng.integers(0, 4, ROWS), rng.integers(1, 6, ROWS), rng.normal(size=ROWS)
    g[-1] = 4  # a level that comes last and sorts first
    columns = {"g": np.array(["007", "7", "NA", "b", "0"])[g], "h": rng.choice(["u", "v"], ROWS), "level": g / 2}
    columns |= {"n": n, "k": rng.binomial(n, 0.4), "x": x, "y": 2 * x + rng.normal(size=ROWS), "far": 1e6 + x}
    columns |= {"t": rng.gamma(3, 1, ROWS), "flag": rng.random(ROWS) < 0.3, "rare": np.arange(ROWS) >= ROWS - 3}
    return pd.DataFrame(columns | {"holed": np.where(rng.random(ROWS) < 0.1, np.nan, n)})


def batches(frame, seed):
    rng = np.random.default_rng(seed)
    shuffled = frame.iloc[np.r_[rng.permutation(ROWS - 3), ROWS - 3 : ROWS]]
    cuts = [0, 60, 61, *sorted(rng.choice(np.arange(62, ROWS - 3), 3, replace=False)), ROWS]
    return [shuffled.iloc[start:stop] for start, stop in pairwise(cuts)]


def assert_same(found, expected):
    tolerance = 1e-9 if expected.method == "exact" else 1e-6
    assert found.method == expected.method
    assert found.log_evidence == pytest.approx(expected.log_evidence, abs=1e-7)
    assert [text for text in found.warnings if "kept for updates" not in text] == expected.warnings
    assert data_of(found)["observed"] == data_of(expected)["observed"]
    assert list(found) == list(expected)
    for name in expected:
        assert found.labels(name) == expected.labels(name)
        np.testing.assert_allclose(found[name].mean(), expected[name].mean(), rtol=tolerance, atol=1e-11)
        np.testing.assert_allclose(found[name].sd(), expected[name].sd(), rtol=tolerance)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(MODELS)))
def test_update_save_and_restore(name, seed, tmp_path):
    (spec, sufficient), frame, path = MODELS[name], table(seed), tmp_path / "state.json"
    model, (first, *others) = bayesc.compile(spec), batches(frame, seed)
    post = model.fit(first)
    for position, batch in enumerate(others):
        post = post.update(batch)
        if position % 2 == seed % 2:
            post.save(path)
            post = bayesc.restore(path)
    assert_same(post, model.fit(frame))
    post.save(path)
    saved = json.loads(path.read_text())
    assert (saved["note"] is None) == sufficient
    assert not sufficient or max(len(column["values"]) for column in saved["data"].values()) <= 16


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("name", MODELS)
def test_streaming(name, suffix, tmp_path, monkeypatch):
    model, frame, path = bayesc.compile(MODELS[name][0]), table(2), tmp_path / f"rows.{suffix}"
    getattr(frame, f"to_{suffix}")(path, index=False)
    monkeypatch.setattr("bayesc.data.dataset.MOST_HELD", 10)
    for size in ("SMALL", "_HEAD", "_BLOCK"):
        monkeypatch.setattr(stream, size, 7000)
    for size in ("_FIRST_VALUES", "_BATCH_VALUES", "_TALLIED_VALUES"):
        monkeypatch.setattr(parquet, size, 120)
    shown = []
    post = model.fit(path, progress=lambda task, done, total: shown.append(done / total))
    assert_same(post, model.fit(frame))
    assert shown[0] < 1 and 1 in shown
    assert not MODELS[name][1] or max(len(column.values) for column in post.dataset.values()) <= 16


@pytest.fixture(scope="module")
def cluster():
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as workers, Client(workers):
        yield


@pytest.mark.xdist_group("dask")
@pytest.mark.parametrize("name", ["two outcomes", "regression", "moving support", "centred", "late censoring"])
def test_dask(name, cluster):
    import dask.dataframe as dd

    model, frame = bayesc.compile(MODELS[name][0]), table(3)
    assert_same(model.fit(dd.from_pandas(frame, npartitions=3)), model.fit(frame))
    later = model.fit(frame[:80]).update(dd.from_pandas(frame[80:], npartitions=2))
    assert_same(later, model.fit(frame))


@pytest.mark.xdist_group("dask")
def test_only_statistics_come_back_from_a_cluster(cluster, monkeypatch):
    import dask.dataframe as dd

    monkeypatch.setattr(streaming, "room", lambda: 0)
    frame = dd.from_pandas(table(3), npartitions=3)
    assert bayesc.compile(MODELS["regression"][0]).fit(frame).method == "exact"
    with pytest.raises(bayesc.DataError, match=r"needs every row.*no sufficient statistics"):
        bayesc.compile(MODELS["no statistics"][0]).fit(frame)
