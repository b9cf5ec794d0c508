import pytest

import bayesc

_SOME_DATA = "fair ~ Beta(1, 1); toss ~ Bernoulli(fair); observe toss = 1"


@pytest.fixture(scope="session")
def fitted():
    """Fits a spec. One without data gets some that touch nothing else, so each variable keeps the law it is given."""

    def fit(spec, data=None, **options):
        whole = spec if data or "observe" in spec else f"{spec}\n{_SOME_DATA}"
        return bayesc.compile(whole).fit(data, seed=1, **options)

    return fit
