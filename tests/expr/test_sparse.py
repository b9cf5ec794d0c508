import numpy as np
import pytest

from bayesc.expr import evaluate, ops
from bayesc.expr.sparse import sparse_affine

RNG = np.random.default_rng(0)
X, U, PHI = ops.unknown("x", (1000,)), ops.unknown("u", (300, 2)), ops.unknown("phi", (3,))
LAGS = np.arange(3, 1000)[:, None] - [1, 2, 3]
PAIRS = ops.take(U, 2 * RNG.integers(300, size=(997, 1)) + [0, 1])
FORMS = {
    "sum over lags": ops.take(X, np.arange(3, 1000)) + ops.total_last(ops.take(X, LAGS)) - 2,
    "unknown coefficients": ops.take(X, LAGS) @ PHI + ops.take(PHI, 0),
    "from the left": PHI @ ops.take(X, LAGS.T),
    "slopes": ops.total_last(RNG.normal(size=(997, 2)) * PAIRS),
    "stacked products": ops.matmul(RNG.normal(size=(997, 1, 2)), ops.reshape(PAIRS, (997, 2, 1))),
    "whitened": (PAIRS - 1) @ ops.reshape(ops.take(PHI, np.array([0, 1, 2, 0])), (2, 2)),
    "concatenated": ops.concatenate([np.ones(2), X, ops.take(PHI, 1) * ops.reshape(U, (600,))]),
}


@pytest.mark.parametrize("name", FORMS)
def test_few_entries_give_the_value(name):
    root, values = FORMS[name], {x.attr: RNG.normal(size=(*x.shape, 1)) for x in (X, U, PHI)}
    form = sparse_affine(root, [X, U])
    assert len(form.rows) <= 4 * root.size
    products = evaluate(form.coefficients, values)[:, 0] * np.r_[values["x"].flat, values["u"].flat][form.columns]
    found = evaluate(form.offset, values)[:, 0] + np.bincount(form.rows, products, root.size)
    assert np.allclose(found, evaluate(root, values).ravel())


def test_a_product_of_unknowns_has_no_form():
    assert sparse_affine(X * ops.take(U, 0), [X, U]) is None
