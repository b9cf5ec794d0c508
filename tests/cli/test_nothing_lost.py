"""No output, warning or input is lost unseen, and the cache shows nothing to others."""

import os

import pytest

import bayesc
from bayesc import cache, priors
from bayesc.cli import execute
from bayesc.errors import BayesError
from bayesc.report import files

COIN = ["-e", "p ~ Beta(1, 1); k ~ Binomial(20, p)"]
posix = pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs owners and modes")


@posix
def test_a_write_that_fails_half_way_leaves_the_old_file(tmp_path):
    import resource

    path = tmp_path / "old.html"
    path.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(BayesError, match="cannot write"):
            files.write(path, b"x" * 100_000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@posix
def test_a_replaced_file_keeps_its_mode_and_its_link(tmp_path):
    real, link = tmp_path / "real.html", tmp_path / "link.html"
    real.touch(0o600)
    link.symlink_to(real)
    files.write(link, b"new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "new", 0o600)


@posix
@pytest.mark.parametrize("exists", [False, True])
def test_the_cache_is_private(tmp_path, monkeypatch, exists):
    top, older = tmp_path / "cache/0000abcd", tmp_path / "cache/1111abcd"
    for path in [top, older] * exists:
        path.mkdir(parents=True)
        path.chmod(0o755)
    monkeypatch.setattr(cache, "folder", lambda: top)
    assert [cache.remember("trees", "secret", lambda: n) for n in (1, 2)] == [1, 1]  # noqa: B023
    assert not any(path.stat().st_mode & 0o077 for path in [top.parent, *top.parent.rglob("*")])


def test_the_cache_is_bounded_and_removes_only_its_own(tmp_path, monkeypatch):
    (tmp_path / "notes").write_text("mine")
    mode = tmp_path.stat().st_mode
    monkeypatch.setattr(cache, "folder", lambda: tmp_path / "0000abcd")
    monkeypatch.setattr(cache, "MOST_BYTES", 32_000)
    for n in range(100):
        cache.remember("trees", str(n), lambda: "x" * (10**6 if n == 99 else 1000))  # noqa: B023
    assert 16_000 < sum(path.stat().st_size for path in tmp_path.glob("*/*/*")) <= 32_000
    assert ((tmp_path / "notes").read_text(), tmp_path.stat().st_mode) == ("mine", mode)


def test_csv_sends_warnings_to_standard_error(tmp_path, capsys):
    rows, state = tmp_path / "rows.csv", str(tmp_path / "state.json")
    rows.write_text("g,k\na,3\na,\nb,4\n")
    data = ["--data", str(rows), "--csv"]
    for words in (["run", *COIN, "--save", state], ["update", state], ["run", *COIN, "--by", "g"]):
        assert execute([*words, *data]) == 0
        out, err = capsys.readouterr()
        assert "left out for k" in err and "left out" not in out
    assert "where g is a" in err


def test_the_prior_refuses_a_value_for_a_parameter():
    model = bayesc.compile("p ~ Beta(1, 1); k ~ Binomial(n, p); q ~ Beta(1, 1)")
    for name in "pq":
        with pytest.raises(BayesError, match=f"{name} = VALUE"):
            priors.prior(model, set={name: 0.3, "n": 10})
    assert priors.prior(model, set={"k": 3, "n": 10})["k"].mean() == pytest.approx(5)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", *COIN, "-e", "q = 1 - p"], "-e takes one value"),
        (["run", *COIN, "--by", "a", "--by", "b"], "--by takes one value"),
        (["run", *COIN, "--predict", "a.csv", "--predict", "b.csv"], "--predict takes one value"),
        (["run", *COIN, "--set", "k=3", "--key", "id"], "--key names"),
        (["elicit", "Normal", "--mean", "0", "--sd", "1", "--level", "0.9"], "--interval"),
        (["elicit", "StudentT", "--mean", "0", "--sd", "1", "--fix", "nu=4", "--fix", "nu=5"], "fixed twice"),
    ],
)
def test_an_option_that_would_be_dropped_is_refused(words, message, capsys):
    assert execute(words) == 2
    assert message in capsys.readouterr().err
