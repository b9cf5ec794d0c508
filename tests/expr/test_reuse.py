import gc
import weakref

import numpy as np
import pytest

import bayesc
from bayesc.expr import Dimension, interval, ops


def test_nothing_that_holds_data_is_kept():
    rows = ops.data("y", np.arange(3.0))
    total = ops.log(ops.exp(rows * ops.unknown("b") + 1) ** 2)
    assert not total.literal and interval(total, {"b": (0, 1)}) == (2, 6)
    alive = weakref.ref(rows)
    del rows, total
    gc.collect()
    assert alive() is None


def test_kept_bounds_follow_the_ranges():
    node = 2 * ops.unknown("b") + 1
    assert node.literal
    assert [interval(node, {"b": (0, high)}) for high in (1, 2)] == [(1, 3), (1, 5)]


def test_a_trial_length_is_not_kept():
    assert not ops.unknown("x", (Dimension(3, "n"),)).literal


def test_each_fit_of_a_model_reads_its_own_values():
    model = bayesc.Model("p ~ Uniform(0, top)\ny ~ Bernoulli(p)")
    whole, half, other = (model.fit({"y": y, "top": top})["p"] for y, top in (([1], 1), ([1], 0.5), ([0], 1)))
    assert [whole.mean(), half.mean(), other.mean()] == pytest.approx([2 / 3, 1 / 3, 1 / 3])
