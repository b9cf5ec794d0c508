"""A seeded slice of the simulation-based calibration in the benchmarks."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

calibration = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "calibration.py")))


@pytest.mark.parametrize(
    ("name", "engine"), [("coin", "exact"), ("schools_sampled", "independence"), ("nested", "nuts")]
)
def test_ranks_are_uniform(name, engine):
    p, _, engines = calibration.calibrate(name, 40)
    assert p > calibration.ALARM
    assert engines[engine] > 30


def test_a_dropped_jacobian_is_caught():
    with calibration.without_jacobian():
        p, _, _ = calibration.calibrate("counts", 60)
    assert p < calibration.ALARM < calibration.calibrate("counts", 60)[0]
