import pytest

from bayesc.engines.mcmc import sampling


@pytest.fixture
def only_nuts(monkeypatch):
    monkeypatch.setattr(sampling, "fit_proposal", lambda *arguments: None)
    monkeypatch.setattr(sampling, "suits_whitening", lambda part: False)


@pytest.fixture(params=["independence", "nuts"])
def sampler(request):
    if request.param == "nuts":
        request.getfixturevalue("only_nuts")
    return request.param
