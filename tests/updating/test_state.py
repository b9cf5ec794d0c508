"""Saved state survives what happens to files and processes, or is refused in words."""

import errno
import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bayesc
from bayesc.cli import execute
from bayesc.updating import state

FORMAT_1 = Path(__file__).parent / "format_1" / "two_outcomes.json"
COMMAND = "import sys; from bayesc.cli import main; sys.exit(main())"


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "coin.json"
    bayesc.compile("p ~ Beta(1, 1); y ~ Bernoulli(p)").fit({"y": [1, 1, 0]}).save(path)
    return path


def counts(path):
    return bayesc.restore(path).to_dict()["variables"]["p"]["params"]


def updating(path, before=""):
    command = [sys.executable, "-c", before + COMMAND, "update", path, "--set", "y=[1, 1]", "--json"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def test_format_1_opens_and_updates():
    """The file holds g = a a b b, k = 3 1 0 NA of n = 5 each, and y = 1 2 4 7."""
    post = bayesc.restore(FORMAT_1).update({"g": ["c"], "n": [2], "k": [2], "y": [6]})
    whole = post.model.fit({"g": list("aabbc"), "n": [5, 5, 5, 5, 2], "k": [3, 1, 0, None, 2], "y": [1, 2, 4, 7, 6]})
    np.testing.assert_allclose(post["p"].mean(), [5 / 12, 1 / 7, 3 / 4])
    assert post["mu"].mean() == pytest.approx(20 / 6)
    assert post.log_evidence == pytest.approx(whole.log_evidence, abs=1e-10)
    assert post.warnings == whole.warnings


def test_the_state_does_not_grow(tmp_path):
    model, rng = bayesc.compile("v ~ InverseGamma(2, 2); m[g] ~ Normal(0, var=v); y ~ Normal(m[g], var=v)"), np.random
    for rows in (100, 100_000):
        model.fit({"g": np.arange(rows) % 3, "y": rng.default_rng(0).random(rows)}).save(tmp_path / f"{rows}.json")
    assert (tmp_path / "100000.json").stat().st_size < (tmp_path / "100.json").stat().st_size + 50


def test_the_command_line(tmp_path, capsys):
    path = str(tmp_path / "state.json")
    assert execute(["run", "-e", "m ~ Normal(0, 1); y ~ Cauchy(m, 1)", "--set", "y=[1, 2]", "--save", path]) == 0
    assert "every row of y is kept" in capsys.readouterr().err
    assert execute(["update", path, "--set", "y=-3", "--json", "--level", "0.5"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["data"]["observed"][0]["rows"] == 3
    assert printed["variables"] == bayesc.restore(path).to_dict()["variables"]


def test_a_bad_batch_leaves_the_file(saved):
    before = saved.read_bytes()
    assert execute(["update", str(saved), "--set", "y=[1, 2]"]) == 2
    assert saved.read_bytes() == before


def test_a_full_disk_leaves_the_file(saved, monkeypatch, capsys):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    assert execute(["update", str(saved), "--set", "y=1"]) == 2
    assert "No space" in capsys.readouterr().err
    assert counts(saved) == {"alpha": 3, "beta": 2}
    assert not list(saved.parent.glob("*.new"))


def test_a_kill_while_writing_leaves_the_file_and_no_lock(saved):
    die = "import os; os.fsync = lambda file: (os.ftruncate(file, 100), os.kill(os.getpid(), 9)); "
    assert updating(saved, die).wait() == -signal.SIGKILL
    assert (saved.parent / ".coin.json.new").stat().st_size == 100
    assert counts(saved) == {"alpha": 3, "beta": 2}
    assert execute(["update", str(saved), "--set", "y=0"]) == 0
    assert counts(saved) == {"alpha": 3, "beta": 3}


def test_updates_at_once_lose_nothing(saved):
    dawdle = "import os, time; os.fsync = lambda file: time.sleep(0.5); "
    assert [process.wait() for process in [updating(saved, dawdle) for _ in range(3)]] == [0, 0, 0]
    assert counts(saved) == {"alpha": 9, "beta": 2}


def test_a_link_and_the_permissions_are_kept(saved):
    saved.chmod(0o600)
    link = saved.with_name("link.json")
    link.symlink_to(saved)
    assert execute(["update", str(link), "--set", "y=0"]) == 0
    assert (link.is_symlink(), saved.stat().st_mode & 0o777, counts(saved)["beta"]) == (True, 0o600, 3)


def resealed(document):
    body = {key: value for key, value in document.items() if key not in ("kind", "format", "checksum")}
    return json.dumps(document | {"checksum": state._checksum(body)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: text.replace('"count": 3', '"count": 4'), "checksum"),
        (lambda text: text.replace('"format": 2', '"format": 3'), "newer"),
        (lambda text: '{"format": 1, "method": "exact"}', "not a saved posterior"),
        (lambda text: resealed(json.loads(text.replace("Bernoulli", "Zipf"))), "Zipf(.|\n)*plugin"),
        (lambda text: resealed(json.loads(text.replace("log(p)", "ln(p)"))), r"ln\(p\)(.|\n)*release"),
    ],
)
def test_refusals(saved, change, message):
    saved.write_text(change(saved.read_text()))
    with pytest.raises(bayesc.BayesError, match=message):
        bayesc.restore(saved)


def test_any_edit_is_read_or_refused(tmp_path):
    rng, path, refused = random.Random(0), tmp_path / "edited.json", 0
    for _ in range(250):
        parent = document = json.loads(FORMAT_1.read_text())
        while True:
            key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            if not (isinstance(parent[key], dict | list) and parent[key] and rng.random() < 0.9):
                break
            parent = parent[key]
        parent[key] = rng.choice([None, -1, 0, 1, 2, 10**30, 0.5, "", "x", "nan", "float64", [], [1], {}, True])
        if rng.random() < 0.2:
            del parent[key]
        path.write_text(resealed(document))
        try:
            bayesc.restore(path).update({"g": ["c"], "n": [2], "k": [2], "y": [6]})
        except bayesc.BayesError:
            refused += 1
    assert 100 < refused < 250
