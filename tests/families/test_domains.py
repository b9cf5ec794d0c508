"""Each domain's check, trial values and map from the real line."""

import pickle
from typing import NamedTuple

import numpy as np
import pytest

from bayesc.expr import evaluate, ops
from bayesc.families import domains
from bayesc.families.domains.correlation import CORRELATION
from bayesc.families.domains.increasing import INCREASING

EVERY = np.s_[:]


class Row(NamedTuple):
    domain: domains.Domain
    shape: tuple  # of one value
    outside: list
    measured: object = EVERY  # the elements in whose measure a density is written


ROWS = {
    "real": Row(domains.VECTOR, (2,), [[0, np.inf], [np.nan, 0]]),
    "positive": Row(domains.POSITIVE_VECTOR, (2,), [[0, 1], [1, -1]]),
    "below": Row(domains.VECTOR.within(-np.inf, 2), (2,), [[0, 3]]),
    "between": Row(domains.VECTOR.within(-1, 3), (2,), [[0, 3.1], [-2, 0]]),
    "simplex": Row(domains.SIMPLEX, (4,), [[0.5, 0.6], [1.5, -0.5]], np.s_[:-1]),
    "increasing": Row(INCREASING, (4,), [[0, 0], [2, 1]]),
    "increasing above": Row(INCREASING.within(1, np.inf), (3,), [[0, 2]]),
    "increasing below": Row(INCREASING.within(-np.inf, 2), (3,), [[0, 3]]),
    "increasing between": Row(INCREASING.within(-1, 3), (3,), [[0, 4]]),
    "one correlation": Row(CORRELATION, (2, 2), [[[2, 0], [0, 1]], [[1, 1], [1, 1]]], np.tril_indices(2, -1)),
    "correlations": Row(CORRELATION, (4, 4), [1.9 * np.eye(3) - 0.9], np.tril_indices(4, -1)),
    "positive definite": Row(
        domains.POSITIVE_DEFINITE, (3, 3), [[[1, 2], [2, 1]], [[1, 0.5], [0, 1]], [[1, 0]]], np.tril_indices(3)
    ),
}
each_domain = pytest.mark.parametrize("row", ROWS.values(), ids=list(ROWS))


def mapped(domain, shape):
    """The image of some coordinates, and a point among them."""
    z = ops.unknown("z", domain.free_shape(shape))
    image = domain.from_line(z, shape, ops.as_node(domain.lower), ops.as_node(domain.upper))
    return image, np.random.default_rng(0).normal(size=(*z.shape, 1))


@each_domain
def test_the_jacobian_is_that_of_finite_differences(row):
    image, z = mapped(row.domain, row.shape)
    up, down = (evaluate(image.value, {"z": z + step * np.eye(len(z))})[row.measured] for step in (1e-6, -1e-6))
    expected = np.linalg.slogdet((up - down) / 2e-6)[1]
    assert evaluate(image.log_jacobian, {"z": z}) == pytest.approx(expected, abs=1e-7)


@each_domain
def test_several_values_lie_inside_and_map_back(row):
    image, z = mapped(row.domain, (2, *row.shape))
    x = evaluate(image.value, {"z": z})[..., 0]
    assert row.domain.contains(x).tolist() == [True, True]
    with np.errstate(all="ignore"):
        assert row.domain.to_line(x, row.domain.lower, row.domain.upper) == pytest.approx(z[..., 0])
    single = mapped(row.domain, row.shape)[0].log_jacobian
    assert evaluate(image.log_jacobian, {"z": z}) == pytest.approx(sum(evaluate(single, {"z": one}) for one in z))
    for function, shortcut in image.shortcuts:
        assert evaluate(shortcut, {"z": z})[..., 0] == pytest.approx(function(ops.as_node(x)).value)


@each_domain
def test_trial_values_are_inside_and_others_are_not(row):
    elements = np.random.default_rng(0).uniform(max(row.domain.lower, -2), min(row.domain.upper, 2), (50, *row.shape))
    trials = row.domain.trial(elements)
    assert trials.shape == elements.shape
    assert row.domain.contains(trials).all()
    assert not any(row.domain.contains(np.array(value, float)) for value in row.outside)
    assert pickle.loads(pickle.dumps(row.domain)) == row.domain
