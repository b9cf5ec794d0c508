"""Saving loses nothing: neither the numbers of a posterior, nor the file that was there."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import bayesc
from bayesc.cli import execute
from bayesc.engines import mcmc

COIN = "p ~ Beta(1, 1); y ~ Bernoulli(p)"
UNSTABLE = ("timings", "obstacle", "r_hat")  # the last ranks distances from a median, of which two tie
ROWS = {"y": np.random.default_rng(0).normal(1, 2, 30), "g": np.arange(30) % 3, "k": np.arange(30) % 4}
HIERARCHY = "t ~ HalfNormal(1); m[g] ~ Logistic(0, t); y ~ Normal(m[g], 2)"


def numbers_in(answer, path="", roughly=False):
    if not isinstance(answer, dict | list):
        return {path: pytest.approx(answer, rel=1e-7) if roughly and isinstance(answer, float) else answer}
    parts = answer.items() if isinstance(answer, dict) else enumerate(answer)
    return {
        at: x
        for key, part in parts
        if key not in UNSTABLE
        for at, x in numbers_in(part, f"{path}/{key}", roughly).items()
    }


@pytest.mark.parametrize(
    ("spec", "options"),
    [
        ("m ~ Normal(0, 3); s ~ HalfNormal(2); y ~ Normal(m, s); new ~ Normal(m, s); q = P(new^2 > s)", {}),
        (HIERARCHY, {"seed": 4}),
        ("n ~ Poisson(8); k ~ Binomial(n, 0.3)", {}),
    ],
)
def test_restore_gives_the_numbers_that_were_saved(spec, options, tmp_path):
    posterior = bayesc.compile(spec).fit(ROWS, method="mcmc", **options)
    posterior.save(tmp_path / "first.json")
    bayesc.restore(tmp_path / "first.json").save(tmp_path / "second.json")
    restored = bayesc.restore(tmp_path / "second.json")
    assert numbers_in(restored.to_dict()) == numbers_in(posterior.to_dict(), roughly=True)


def test_over_a_million_numbers_open_with_no_sampler(tmp_path, monkeypatch):
    rows = {"g": np.arange(600) // 2, "y": np.random.default_rng(0).normal(size=600)}
    model = bayesc.compile("a ~ Normal(0, 1); m[g] ~ Logistic(a, 1); y ~ Logistic(m[g], 1)")
    posterior = model.fit(rows, method="mcmc", draws=1000)
    posterior.save(path := tmp_path / "state.json")
    monkeypatch.delattr(mcmc, "sample")
    (saved,), (restored,) = (one.results for one in (posterior, bayesc.restore(path)))
    assert saved.values["m"].size > 1 << 20
    np.testing.assert_array_equal(restored.values["m"], saved.values["m"])


def test_another_level_keeps_the_draws_and_another_seed_does_not(tmp_path):
    posterior = bayesc.compile("m ~ Normal(0, 3); y ~ Cauchy(m, 1)").fit(ROWS, method="mcmc")
    posterior.save(path := tmp_path / "state.json")
    assert bayesc.restore(path, level=0.5)["m"].mean() == posterior["m"].mean()
    assert bayesc.restore(path, seed=1)["m"].mean() != posterior["m"].mean()


def run(path, *more):
    return execute(["run", "-e", COIN, "--set", "y=[1, 0]", "--save", str(path), *more])


@pytest.mark.parametrize("content", ["a,b\n1,2\n", '{"y": [1]}', '{"kind": "bayesc posterior", "format": 9}'])
def test_another_file_is_replaced_only_by_force(content, tmp_path, capsys):
    (path := tmp_path / "notes.json").write_text(content)
    assert run(path) == 2
    printed = capsys.readouterr()
    assert not printed.out and "--force" in printed.err
    with pytest.raises(bayesc.BayesError, match="not a saved posterior"):
        bayesc.compile(COIN).fit({"y": 1}).save(path)
    assert path.read_text() == content
    assert run(path, "--force") == 0
    assert bayesc.restore(path)["p"].mean() == 0.5


def test_updates_are_not_saved_over(tmp_path, capsys):
    (path := tmp_path / "coin.json").touch()
    assert run(path) == run(path) == 0
    stale = bayesc.restore(path)
    assert execute(["update", str(path), "--set", "y=1"]) == 0
    bayesc.restore(path).update({"y": 1}).update({"y": 1}).save(path)
    assert run(path) == 2
    assert "has taken 3 updates" in capsys.readouterr().err
    with pytest.raises(bayesc.BayesError, match="3 updates"):
        stale.update({"y": 0}).save(path)
    assert bayesc.restore(path)["p"].mean() == pytest.approx(5 / 7)
    stale.save(path, force=True)
    assert bayesc.restore(path)["p"].mean() == 0.5


def test_a_file_of_format_1_may_have_taken_updates(tmp_path):
    shutil.copy(Path(__file__).with_name("format_1") / "sums.json", path := tmp_path / "old.json")
    assert run(path) == 2
    bayesc.restore(path).save(path)
