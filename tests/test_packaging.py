"""A wheel holds all that a run needs, and a run loads no more than it needs."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
COIN = ["run", "-e", "theta ~ Beta(2, 2); k ~ Binomial(20, theta)", "--set", "k=14", "--json"]
RUN = "import sys, bayesc.cli; bayesc.cli.main(); print(bayesc.__file__, *sys.modules, file=sys.stderr)"


def run(arguments, folder, **variables):
    command = [sys.executable, "-c", RUN, *arguments]
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, check=True)
    return json.loads(done.stdout), done.stderr.split()


def test_a_wheel_runs_from_another_folder(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    answer, (home, *_) = run(COIN, tmp_path, PYTHONPATH=str(tmp_path / "site"), BAYESC_CACHE=str(tmp_path / "cache"))
    assert Path(home).is_relative_to(tmp_path)
    assert answer["variables"]["theta"]["params"] == {"alpha": 16, "beta": 8}


def test_a_repeat_run_of_a_conjugate_spec_loads_no_heavy_library(tmp_path):
    run(COIN, tmp_path)
    heavy = {"sympy", "lark", "scipy.stats", "scipy.optimize", "polars", "numba", "llvmlite", "matplotlib", "rich"}
    assert heavy & set(run(COIN, tmp_path)[1]) == set()


@pytest.mark.parametrize("harm", ["cut short", "altered", "not a folder"])
def test_a_harmed_cache_changes_no_answer(harm, tmp_path):
    arguments = [
        "run",
        "-e",
        "r ~ Gamma(2, 1); y ~ Poisson(3 * r * t)",
        "--set",
        "y=[1,4]",
        "--set",
        "t=[1,2]",
        "--json",
    ]
    cache = tmp_path / "cache"
    wanted = run(arguments, tmp_path, BAYESC_CACHE=str(cache))[0]
    entries = [path for path in cache.rglob("*") if path.is_file()]
    for entry in entries:
        content = entry.read_bytes()
        entry.write_bytes(content[: len(content) // 2] if harm == "cut short" else content.replace(b"1", b"2"))
    folder = entries[0] if harm == "not a folder" else cache
    assert run(arguments, tmp_path, BAYESC_CACHE=str(folder))[0] == wanted
    assert wanted["variables"]["r"]["params"] == {"shape": 7, "rate": 10}
