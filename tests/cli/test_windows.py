"""What Windows does otherwise, imitated so that it is tested everywhere."""

import errno
import io
import os
import sys
import time
from pathlib import Path

import pytest

import bayesc
from bayesc.cli import _streams, execute
from bayesc.data import sources
from bayesc.report import files
from bayesc.report.progress import ProgressBar
from bayesc.updating import streaming

COIN = ["-e", "theta ~ Beta(2, 2); k ~ Binomial(20, theta)"]


class BoastfulPipe(io.FileIO):
    def seekable(self):
        return True

    def tell(self):
        return 0

    def seek(self, offset, whence=0):
        return 0


def test_a_pipe_that_claims_to_seek_keeps_its_start(monkeypatch, capsys):
    reader, writer = os.pipe()
    os.write(writer, b"k\n" + b"3\n" * 1000)
    os.close(writer)
    monkeypatch.setattr(sources, "_text_file", lambda *_: io.TextIOWrapper(io.BufferedReader(BoastfulPipe(reader))))
    assert execute(["run", *COIN, "--data", "-"]) == 0
    assert "Beta(3002, 17002)" in capsys.readouterr().out


def test_nul_passes_for_a_terminal_and_takes_any_character(monkeypatch, tmp_path):
    class Nul(io.TextIOWrapper):
        def isatty(self):
            return True

    with Nul((tmp_path / "nul").open("wb"), "cp1252") as nul, monkeypatch.context() as patch:
        for name, value in {"platform": "win32", "stdout": nul, "stderr": nul}.items():
            patch.setattr(sys, name, value)
        _streams.prepare()
        print("p ∝ q", end="")
    assert (tmp_path / "nul").read_text() == "p proportional to q"


def test_a_closed_pipe_costs_neither_the_plot_nor_the_state(monkeypatch, tmp_path):
    class Closed(io.FileIO):
        def write(self, content):
            raise OSError(errno.EINVAL, "Invalid argument")

    class Sink(_streams._Sink, Closed):
        pass

    plot, state = tmp_path / "coin.svg", tmp_path / "coin.json"
    with io.TextIOWrapper(io.BufferedWriter(Sink(os.devnull, "w")), line_buffering=True) as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        assert execute(["run", *COIN, "--set", "k=14", "--plot", str(plot), "--save", str(state)]) == 0
    assert plot.stat().st_size and bayesc.restore(state)["theta"].label == "Beta(16, 8)"


@pytest.mark.parametrize(("refusals", "status", "label"), [(3, 0, "Beta(20, 24)"), (10**6, 2, "Beta(16, 8)")])
def test_an_update_waits_for_a_reader(refusals, status, label, monkeypatch, tmp_path, capsys):
    state, tries, replace = tmp_path / "coin.json", iter(range(refusals)), Path.replace
    execute(["run", *COIN, "--set", "k=14", "--save", str(state)])

    def unless_open(draft, target):
        if next(tries, None) is None:
            return replace(draft, target)
        error = PermissionError(errno.EACCES, "Access is denied")
        error.winerror = 5
        raise error

    monkeypatch.setattr(Path, "replace", unless_open)
    monkeypatch.setattr(files, "_PATIENCE", 0.1 if status else 30)
    assert execute(["update", str(state), "--set", "k=4"]) == status
    assert bayesc.restore(state)["theta"].label == label
    assert ("another program has it open" in capsys.readouterr().err) == bool(status)


def test_the_memory_guard_needs_no_sysconf(monkeypatch):
    known = streaming.room()
    monkeypatch.delattr(os, "sysconf", raising=False)
    assert 1e6 < streaming.room() == known < 1e14


def test_compiling_has_a_line_of_its_own_with_no_escape_code():
    bar = ProgressBar(screen := io.StringIO(), delay=0)
    with bar.showing("compiling"):
        bar("warming up", 1, 10)
        deadline = time.monotonic() + 30
        while not screen.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
    assert screen.getvalue() == "\rcompiling...\r            \r"


def test_a_pattern_that_the_shell_left_is_expanded(tmp_path, capsys):
    (folder := tmp_path / "specs[1]").mkdir()
    for name in "ab":
        (folder / f"{name}.bayes").write_text("p ~ Beta(1, 1)\n")
    assert execute(["check", str(folder / "*.bayes")]) == 0
    assert "2 specs" in capsys.readouterr().out
    assert execute(["fmt", "--check", str(folder / "*.bayes")]) == 0
