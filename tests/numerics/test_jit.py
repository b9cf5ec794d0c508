"""Compiled loops: what they take and give, and what the cache may do to them."""

import os
import subprocess
import sys
import threading
from typing import NamedTuple

import numpy as np
import pytest
from numba import TypingError

from bayesc.numerics import loop_compiler
from bayesc.numerics.jit import loop
from bayesc.numerics.loop_source import fingerprint, inlined
from bayesc.numerics.primitives import borrow, give_back


class Line(NamedTuple):
    slopes: np.ndarray
    intercept: float


@inlined
def corner(line):
    return line.slopes[-1, 0] + line.intercept


@loop
def mixed(line, counts, flag, rng):
    if counts[0] < 0:
        raise ValueError
    drawn = borrow((2,))
    drawn[0], drawn[1] = rng.standard_normal(), rng.random()
    total = drawn[0] + drawn[1]
    give_back(drawn)
    counts[0] += 1
    return corner(line) + total * len(counts) + (not flag)


def outcome(run, slopes):
    counts = np.array([3, 4])
    return run(Line(slopes, 0.5), counts, True, np.random.default_rng(1)), list(counts)


@pytest.mark.parametrize("slopes", [np.arange(6.0).reshape(2, 3), np.arange(12, dtype=np.int32).reshape(3, 4).T[::2]])
def test_arguments_and_results_match_python(slopes):
    assert outcome(mixed, slopes) == (pytest.approx(outcome(mixed.loop_function, slopes)[0]), [4, 4])


@pytest.mark.parametrize("value", [True, -3, 0.5, None])
def test_a_result_keeps_its_type(value):
    assert repr(loop(lambda x: x)(value)) == repr(value)


def test_an_exception_reaches_python():
    with pytest.raises(RuntimeError, match="mixed"):
        mixed(Line(np.eye(2), 0.5), np.array([-1]), True, np.random.default_rng(1))


def test_a_loop_that_makes_an_array_is_refused():
    with pytest.raises(TypingError, match="function empty"):
        loop(lambda count: np.empty(count).size)(3)


def test_other_threads_run_meanwhile():
    @loop
    def wait(flags, rng):
        flags[0] = 1
        turns = 0
        while turns < 2e9 and rng.random() < 2 and not flags[1]:  # the call makes it read the flag afresh
            turns += 1
        return turns < 2e9

    flags, seen = np.zeros(2, np.int64), []
    thread = threading.Thread(target=lambda: seen.append(wait(flags, np.random.default_rng(0))))
    thread.start()
    while thread.is_alive() and not flags[0]:
        thread.join(0.01)
    flags[1] = 1
    thread.join()
    assert seen == [True]


def test_the_key_follows_callees_and_constants():
    def key(scale=2, operator="*"):
        names = {}
        exec(f"SCALE = {scale}\ndef inner(x): return x {operator} SCALE\ndef outer(x): return inner(x)", names)
        return repr(list(fingerprint(names["outer"])))

    assert key() == key()
    assert len({key(), key(scale=3), key(operator="+")}) == 3


def test_a_later_run_needs_no_numba_and_a_spoilt_cache_costs_only_time(tmp_path):
    script = "import sys; from bayesc.numerics.jit import loop; print(loop(lambda x: x + 1)(2), 'numba' in sys.modules)"

    def run():
        environment = os.environ | {"BAYESC_CACHE": str(tmp_path), "NUMBA_DISABLE_JIT": "1"}
        return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split()

    assert run() == ["3", "True"]
    assert run() == ["3", "False"]
    (entry,) = (path for path in tmp_path.rglob("*") if path.is_file())
    entry.write_bytes(b"")
    assert run() == ["3", "True"]


def test_other_uses_of_numba_are_left_as_they_were():
    import numba

    level = numba.config.OPT
    assert loop_compiler.compile_loop(lambda x: max(x.sum(), 1.0), (np.ones(3),), True)
    assert level == numba.config.OPT
    assert numba.njit(lambda x: np.full(2, max(x.sum(), 1.0)))(np.ones(3)).tolist() == [3, 3]
