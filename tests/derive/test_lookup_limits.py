import pytest

import bayesc
from bayesc.conjugacy.jeffreys import prior


def test_lookup_does_not_integrate_a_jeffreys_prior(monkeypatch):
    from bayesc import families
    from bayesc.derive.lookup import of_likelihood

    monkeypatch.delattr(prior, "_log_mass")
    assert of_likelihood(families.find("SkewNormal")).facts["jeffreys"]["alpha"] == "by quadrature"


@pytest.mark.parametrize("name", ["LKJ", "Ordered", "GaussianProcess"])
def test_a_law_that_is_no_family_is_not_taken_for_a_misspelling(name):
    with pytest.raises(bayesc.SpecError, match=f"{name} has no entry"):
        bayesc.lookup(name.lower())
