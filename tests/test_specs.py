"""Runs the `# run:` lines of every example, and checks the classic ones against values found another way."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

from bayesc.cli import execute

SPECS = Path(__file__).parents[1] / "specs"


def commands(spec):
    lines = spec.read_text(encoding="utf-8").splitlines()
    return [shlex.split(line)[3:] for line in lines if line.startswith("# run: bayesc ")]


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(SPECS, tmp_path / "specs")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def answers(capsys):
    def of(name):
        found = []
        for words in commands(SPECS / f"{name}.bayes"):
            assert execute([*words, "--json"]) == 0
            found.append(json.loads(capsys.readouterr().out))
        return found

    return of


def column(name, header):
    return np.atleast_1d(np.genfromtxt(SPECS / f"{name}.csv", delimiter=",", names=True)[header])


def value(answer, query):
    return answer["queries"][query]["value"]


@pytest.mark.parametrize("spec", sorted(SPECS.glob("*.bayes")), ids=lambda spec: spec.stem)
def test_every_example_runs(spec, capsys):
    assert commands(spec)
    for words in commands(spec):
        assert execute(words) == 0 and capsys.readouterr().out


def test_drug_trial(answers):
    run, alternatives = answers("drug_trial")
    assert run["classical"]["estimates"]["theta"]["interval"] == pytest.approx([0.5602, 0.9398], abs=5e-5)
    works = [value(one, "works") for one in alternatives["runs"]]
    assert works == pytest.approx(stats.beta.sf(0.5, [16, 25, 23], [6, 15, 7]))


def test_assurance(answers):
    def assurance(n):
        k = np.arange(n + 1)
        return stats.betabinom.pmf(k, n, 4, 6) @ (stats.beta.sf(0.3, 4 + k, 6 + n - k) > 0.95)

    elicited, before, sizes = answers("assurance")
    assert elicited["line"] in (SPECS / "assurance.bayes").read_text().replace("rate       ~", "rate ~")
    found = [value(run, "assurance") for run in (before, *sizes["runs"])]
    assert found == pytest.approx([assurance(n) for n in (40, 20, 40, 60, 80, 100)])


def test_historical_controls(answers):
    elicited, run = answers("historical_controls")
    a, b = np.array([list(part["params"].values()) for part in elicited["params"]["components"]]).T
    weights = elicited["params"]["weights"] * stats.betabinom.pmf(3, 12, a, b)
    mean = np.average((a + 3) / (a + b + 12), weights=weights)
    assert run["variables"]["control"]["mean"] == pytest.approx(mean, abs=0.002)


def test_sensor(answers):
    run, scaling = answers("sensor")
    mean = (20 + 4 * column("sensor", "reading").sum()) / 41
    assert run["variables"]["temperature"]["params"] == pytest.approx({"mu": mean, "sigma": 41**-0.5})
    assert scaling["power_scaling"]["temperature"]["diagnosis"] is None


def test_weighings(answers):
    (run,), grams = answers("weighings"), column("weighings", "grams")
    assert run["variables"]["mu"]["eti"] == pytest.approx(stats.ttest_1samp(grams, 0).confidence_interval(), rel=1e-9)
    assert run["classical"]["estimates"]["sigma2"]["estimate"] == pytest.approx(grams.var())


def test_admissions(answers):
    (run,), y = answers("admissions"), column("admissions", "admissions")
    assert value(run, "overflow") == pytest.approx(stats.nbinom.sf(6, 38, 13 / 14))
    assert run["check"]["statistics"]["admissions"]["mean"]["observed"] == pytest.approx(y.mean())


def test_admissions_against_a_rival(answers):
    (found, _), y = answers("admissions_overdispersed"), column("admissions", "admissions")[:, None, None]
    rate, phi = np.ix_((np.arange(150) + 0.5) / 15, (np.arange(500) + 0.5) / 10)
    prior = stats.gamma.pdf(rate, 3) * stats.gamma.pdf(phi, 2, scale=2) / 150
    likelihoods = stats.poisson.pmf(y, rate), stats.nbinom.pmf(y, phi, phi / (phi + rate))
    expected = [np.log(np.sum(prior * each.prod(0))) for each in likelihoods]
    assert [model["log_evidence"] for model in found["models"]] == pytest.approx(expected, abs=1e-3)


def test_poll(answers):
    (run,) = answers("poll")
    expected = stats.beta.sf(0.5, 257, [218, 343])
    assert [value(run, "ahead"), value(run, "majority")] == pytest.approx(expected, rel=1e-6)


def test_waiting_times(answers):
    (found,), strength = answers("waiting_times"), np.array([0.1, 1, 10])
    expected = stats.lomax.sf(2, 2 * strength + 20, scale=strength + column("waiting_times", "wait").sum())
    assert [value(run, "long") for run in found["runs"]] == pytest.approx(expected)


def test_light_bulbs(answers):
    (run,), hours = answers("light_bulbs"), column("light_bulbs", "hours")[:, None, None]
    mu, sigma = np.ix_(np.arange(900.5, 1250), np.arange(20.5, 300, 2))
    weights = stats.norm.pdf(hours, mu, sigma).prod(0) * stats.norm.pdf(mu, 1000, 200) * stats.norm.pdf(sigma, 0, 100)
    assert value(run, "as_promised") == pytest.approx(np.sum(weights * (mu > 1050)) / weights.sum(), abs=1e-4)
    assert run["variables"]["sigma"]["mean"] == pytest.approx(np.sum(weights * sigma) / weights.sum(), abs=1e-2)


def test_signups(answers):
    (run,), k, n = answers("signups"), column("signups", "signups").sum(), column("signups", "visitors").sum()
    assert value(run, "on_target") == pytest.approx(stats.beta.sf(0.05, 1 + k, 1 + n - k))
    assert Path("signups.png").read_bytes().startswith(b"\x89PNG")


def test_ab_test(answers):
    (run,) = answers("ab_test")
    expected = integrate.quad(lambda x: stats.beta.pdf(x, 61, 441) * stats.beta.cdf(x, 46, 456), 0, 0.3)[0]
    assert value(run, "b_better") == pytest.approx(expected, abs=1e-7)


def test_eight_schools(answers):
    run, alternatives = answers("eight_schools")
    y, se, tau = column("eight_schools", "effect"), column("eight_schools", "se"), (np.arange(1000) + 0.5) / 10
    logs = np.array([stats.multivariate_normal.logpdf(y, cov=25 + np.diag(se**2 + t**2)) for t in tau])
    priors = stats.halfcauchy(scale=5), stats.halfnorm(scale=2), stats.halfnorm(scale=20)
    expected = [special.softmax(logs + prior.logpdf(tau)) @ tau for prior in priors]
    found = [one["variables"]["tau"]["mean"] for one in (run, *alternatives["runs"])]
    assert found == pytest.approx(expected, abs=1e-3)


def test_bioassay(answers):
    before, run = answers("bioassay")
    assert before["variables"]["deaths[0]"]["mean"] == pytest.approx(2.5, abs=1e-4)
    dose, deaths = column("bioassay", "dose"), column("bioassay", "deaths")
    design, point = np.column_stack([np.ones(4), dose]), np.zeros(2)
    for _ in range(20):
        p = special.expit(design @ point)
        covariance = np.linalg.inv(design.T * (5 * p * (1 - p)) @ design)
        point += covariance @ design.T @ (deaths - 5 * p)
    found = [[one[key] for one in run["classical"]["estimates"].values()] for key in ("estimate", "se")]
    assert np.array(found) == pytest.approx(np.array([point, np.sqrt(np.diag(covariance))]), rel=1e-5)


def test_political_views(answers):
    (run,) = answers("political_views")
    levels = ["Extremely liberal", "Liberal", "Slightly liberal", "Moderate", "Slightly conservative", "Conservative"]
    views = np.loadtxt(SPECS / "political_views.csv", str, delimiter=",", skiprows=1, usecols=0).tolist()
    k = np.array([[*levels, "Extremely conservative"].index(view) for view in views])
    design = np.column_stack([(column("political_views", "age") - 45) / 10, column("political_views", "degree")])

    def loss(point):
        cuts, eta = np.r_[-np.inf, point[:6], np.inf], design @ point[6:]
        chances = special.expit(cuts[k + 1] - eta) - special.expit(cuts[k] - eta)
        return np.sum((point / np.r_[[3] * 6, 1, 1]) ** 2) / 2 - np.log(np.abs(chances)).sum()

    mode = optimize.minimize(loss, np.r_[np.linspace(-4, 3, 6), 0, 0]).x
    found = list(run["variables"].values())[:8]
    assert [(one["mean"] - at) / one["sd"] for one, at in zip(found, mode, strict=True)] == pytest.approx(
        [0] * 8, abs=0.25
    )


def test_investment(answers):
    (run,) = answers("investment")
    decades, sizes = (column("investment", "year")[:20] - 1945) / 10, np.log(column("investment", "invest"))
    slopes, intercepts = np.polyfit(decades, sizes.reshape(11, 20).T, 1)
    found = [run["variables"][f"typical[{i}]"]["mean"] for i in (0, 1)]
    assert found == pytest.approx([intercepts.mean(), slopes.mean()], rel=0.02)


def test_customer_value(answers):
    (run,) = answers("customer_value")
    published = {"r": 0.243, "alpha": 4.414, "a": 0.793, "b": 2.426, "p": 6.25, "q": 3.74, "gamma": 15.44}
    for name, estimate in published.items():  # the maximum-likelihood estimates of Fader and Hardie
        assert run["variables"][name]["mean"] == pytest.approx(estimate, abs=run["variables"][name]["sd"] / 2)
    r, alpha, a, b, p, q, gamma = published.values()
    tail = ((alpha + 38) / (alpha + 90)) ** (r + 4) * special.hyp2f1(r + 4, b + 4, a + b + 3, 52 / (alpha + 90))
    orders = (a + b + 3) / (a - 1) * (1 - tail) / (1 + a / (b + 3) * ((alpha + 38) / (alpha + 30)) ** (r + 4))
    assert value(run, "next_year") == pytest.approx(orders * p * (gamma + 160) / (4 * p + q - 1), rel=0.04)


def test_post_stratification(answers):
    (run,) = answers("post_stratification")
    sample, cells = (
        np.genfromtxt(SPECS / f"post_stratification{end}.csv", delimiter=",", names=True, dtype=None)
        for end in ("", "_cells")
    )
    towns = cells[cells["place"] == "town"]
    votes = [sample["vote"][(sample["age"] == cell["age"]) & (sample["degree"] == cell["degree"])] for cell in towns]
    expected = np.average([(1 + one.sum()) / (2 + len(one)) for one in votes], weights=towns["voters"])
    assert run["variables"]["share[town]"]["mean"] == pytest.approx(expected)


def test_league_table(answers):
    (run,) = answers("league_table")
    deaths, operations = column("league_table", "deaths"), column("league_table", "operations")
    rates = np.random.default_rng(0).beta(1 + deaths, 1 + operations - deaths, (100_000, len(deaths)))
    expected = (rates.argsort().argsort() < 3).mean(axis=0)
    assert [one["value"] for one in run["queries"].values()] == pytest.approx(expected, abs=0.005)


def test_survival_curve(answers):
    (run,) = answers("survival_curve")
    rows = np.genfromtxt(SPECS / "survival_curve.csv", delimiter=",", names=True, dtype=None)
    shape, scale = np.meshgrid(np.exp(np.linspace(-2, 2, 120)), np.exp(np.linspace(1, 7, 120)))
    law = stats.weibull_min(shape, scale=scale)
    weight = stats.norm.pdf(np.log(shape), 0, 0.5) * stats.norm.pdf(np.log(scale), 3, 0.7)
    for _, weeks, censored in rows[rows["treat"] == "6-MP"]:
        weight *= law.sf(weeks) if censored else law.pdf(weeks)
    assert run["variables"]["in_remission[1]"]["mean"] == pytest.approx(np.average(law.sf(20), weights=weight), 1e-4)


def test_carbon_dioxide(answers):
    (answer,) = answers("carbon_dioxide")
    month, co2 = np.append(column("carbon_dioxide", "month"), 124), column("carbon_dioxide", "co2") - 355
    apart, logs, means = np.abs(np.subtract.outer(month, month)), [], []
    season = 9 * np.exp(-2 * np.sin(np.pi * apart / 12) ** 2 / 1.3**2)
    fixed, u = 100 + 25 * np.outer(month, month) / 144 + season, 3**0.5 * apart / 24
    for wander in np.geomspace(0.4, 5, 17):
        prior = fixed + wander**2 * (1 + u) * np.exp(-u)
        for sigma in np.geomspace(0.13, 0.32, 13):
            seen = prior[:-1, :-1] + sigma**2 * np.eye(len(co2))
            pull = np.linalg.solve(seen, co2)
            logs.append(
                np.log(wander * sigma) - (np.linalg.slogdet(seen)[1] + pull @ co2 + wander**2 / 4 + sigma**2) / 2
            )
            means.append(355 + prior[-1, :-1] @ pull)
    assert answer["variables"]["co2[0]"]["mean"] == pytest.approx(special.softmax(logs) @ means, abs=1e-3)


def gaussian_on_a_grid(y, covariances, log_priors):
    """The weight of each covariance, and the solve of each with the data."""
    pulls = [np.linalg.solve(covariance, y) for covariance in covariances]
    logs = [-(np.linalg.slogdet(one)[1] + pull @ y) / 2 for one, pull in zip(covariances, pulls, strict=True)]
    return special.softmax(np.add(logs, log_priors)), np.array(pulls)


def test_electrical_equipment(answers):
    (run,), y = answers("electrical_equipment"), column("electrical_equipment", "turnover") - 100
    n, steps = len(y), np.arange(len(y) + 12)
    sums = np.eye(n + 12) + sum(np.eye(n + 12, k=-k) for k in range(1, 12)) * (steps >= 11)[:, None]
    season = np.linalg.inv(sums) * np.where(steps < 11, 10, 0.3)
    fixed, walk = 400 + np.outer(steps, steps) + season @ season.T, np.minimum.outer(steps, steps)
    scales = [(tau, sigma) for tau in np.arange(0.6, 2.1, 0.08) for sigma in np.arange(0.04, 1.3, 0.08)]
    priors = [fixed + tau**2 * walk + sigma**2 * np.eye(n + 12) for tau, sigma in scales]
    weights, pulls = gaussian_on_a_grid(
        y, [one[:n, :n] for one in priors], [-((tau / 2) ** 2 + (sigma / 3) ** 2) / 2 for tau, sigma in scales]
    )
    ahead = 100 + weights @ [one[n:, :n] @ pull for one, pull in zip(priors, pulls, strict=True)]
    assert run["variables"]["turnover[2016-08]"]["mean"] == pytest.approx(ahead[2], abs=1e-3)
    assert run["variables"]["next_year"]["mean"] == pytest.approx(ahead.mean(), abs=1e-3)


def test_nile_dam(answers):
    (run,), y, after = answers("nile_dam"), column("nile_dam", "volume") - 1000, column("nile_dam", "year") >= 1899
    fixed, walk = 500**2 + 300**2 * np.outer(after, after), np.minimum.outer(np.arange(100), np.arange(100))
    scales = [(tau, sigma) for tau in np.arange(1, 90, 2) for sigma in np.arange(70, 190, 8)]
    covariances = [fixed + tau**2 * walk + sigma**2 * np.eye(100) for tau, sigma in scales]
    weights, pulls = gaussian_on_a_grid(y, covariances, [-((t / 50) ** 2 + (s / 200) ** 2) / 2 for t, s in scales])
    assert run["variables"]["shift"]["mean"] == pytest.approx(weights @ pulls @ after * 300**2, abs=0.02)


def test_mine_disasters(answers):
    """The log rate is cut into 300 states, which the forward algorithm sums over."""
    (run,), x, taus = answers("mine_disasters"), np.linspace(-3.5, 2.5, 300), np.arange(0.03, 0.5, 0.02)
    likelihoods, masses = stats.poisson.pmf(column("mine_disasters", "disasters")[:, None], np.exp(x)), []
    for tau in taus:
        moves = stats.norm.pdf(x[:, None], x, tau) * (x[1] - x[0])
        mass = stats.norm.pdf(x, 1, 1) * likelihoods[0] * stats.halfnorm.pdf(tau, scale=0.3)
        for likelihood in likelihoods[1:]:
            mass = mass @ moves * likelihood
        masses.append(mass)
    joint = np.array(masses) / np.sum(masses)
    assert run["variables"]["tau"]["mean"] == pytest.approx(taus @ joint.sum(axis=1), abs=0.005)
    assert run["variables"]["rate_now"]["mean"] == pytest.approx(joint.sum(axis=0) @ np.exp(x), abs=0.02)


def test_recessions(answers):
    (run,) = answers("recessions")
    up, down, sigma = np.meshgrid(np.arange(0.01, 0.8, 0.02), np.arange(0.004, 0.2, 0.008), np.arange(0.55, 1, 0.03))
    prior = stats.beta.pdf(up, 2, 6) * stats.beta.pdf(down, 1, 15) * stats.halfnorm.pdf(sigma)
    low, high = 0.2 * prior, 0.8 * prior
    for step, y in enumerate(column("recessions", "growth")):
        if step:
            low, high = low * (1 - up) + high * down, low * up + high * (1 - down)
        low, high = (x * np.exp(-(((y - mu) / sigma) ** 2) / 2) / sigma for x, mu in ((low, -0.3), (high, 1)))
    total = (low + high).sum()
    assert run["variables"]["recovers"]["mean"] == pytest.approx(((low + high) * up).sum() / total, abs=1e-4)
    assert run["variables"]["growing[2009-07-01]"]["mean"] == pytest.approx(high.sum() / total, abs=1e-4)
