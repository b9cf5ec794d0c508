import pytest

import bayesc


@pytest.mark.parametrize(("body", "cause"), [("sine(x)", "no function sine"), ("exp(x, 2)", "given 2 arguments")])
def test_a_function_is_checked_though_nothing_calls_it(body, cause):
    with pytest.raises(bayesc.SpecError, match=cause):
        bayesc.compile(f"f(x) = {body}; m ~ Normal(0, 1)")


def test_a_function_may_stand_for_a_distribution_or_a_kernel():
    model = bayesc.compile("k(s) = ExpQuad(s, 1); vague(s) = Normal(0, s); m ~ vague(2)")
    assert model.fit()["m"].sd() == 2


def test_a_named_log_density_is_told_to_be_a_function():
    with pytest.raises(bayesc.SpecError) as caught:
        bayesc.compile("term = log(r) - r * y; r ~ Gamma(2, 1); y ~ Density(log=term)")
    assert "Density(log=f(y))" in caught.value.fix
