"""The command as a process: its streams, its signals and its cache."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import bayesc

BAYESC = [sys.executable, "-c", "import sys; from bayesc.cli import main; sys.exit(main())"]
COIN = ["-e", "θ ~ Beta(2, 2); k ~ Binomial(20, θ)", "--set", "k=14"]


def run(*words, stdout=subprocess.PIPE, **environment):
    return subprocess.run([*BAYESC, *words], stdout=stdout, stderr=subprocess.PIPE, env=os.environ | environment)


def test_a_narrow_encoding_gets_escapes():
    done = run("explain", *COIN, PYTHONIOENCODING="ascii")
    assert done.returncode == 0 and rb"p(\u03b8) proportional to" in done.stdout


def test_a_pipe_gets_utf_8_in_any_locale(tmp_path):
    (spec := tmp_path / "coin.bayes").write_text(COIN[1], encoding="utf-8")
    done = run("run", spec, "--set", "k=14", "--csv", LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert "θ" in done.stdout.decode("utf-8")


def test_a_closed_pipe_does_not_cost_the_saved_state(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    done = run("run", *COIN, "--save", tmp_path / "coin.json", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
    assert bayesc.restore(tmp_path / "coin.json")["θ"].label == "Beta(16, 8)"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_a_fault():
    with Path("/dev/full").open("wb") as full:
        done = run("run", *COIN, stdout=full)
    assert done.returncode == 2 and done.stderr.startswith(b"cannot print") and b"Traceback" not in done.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_an_interrupt_is_no_traceback(tmp_path):
    os.mkfifo(spec := tmp_path / "slow.bayes")
    with subprocess.Popen([*BAYESC, "run", spec], stderr=subprocess.PIPE) as process, spec.open("w"):
        process.send_signal(signal.SIGINT)  # it has opened the spec, and waits for the text
        assert (process.wait(), process.stderr.read()) == (130, b"interrupted\n")


def test_the_cache_changes_no_answer(tmp_path):
    def answer(cache):
        done = run("run", "-e", "p ~ Jeffreys(); k ~ Binomial(20, p)", "--set", "k=14", BAYESC_CACHE=str(cache))
        return done.returncode, done.stdout, done.stderr

    first = answer(tmp_path)
    assert b"Beta(14.5, 6.5)" in first[1] and answer(tmp_path) == first
    entries = [path for path in tmp_path.rglob("*") if path.is_file()]
    for path in entries:
        path.write_bytes(path.read_bytes().replace(b"20", b"30")[:-1])
    assert answer(tmp_path) == first
    assert answer(entries[0] / "under a file") == first
