"""P, E and Q over exact variables, against SciPy's distributions and quadrature."""
# One case to a line.
# ruff: noqa: E501

import numpy as np
import pytest
from scipy import integrate, optimize, special
from scipy import stats as st

import bayesc

B, N, T = st.beta, st.norm, st.t
pytestmark = pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(30)


def gamma(shape, rate):
    return st.gamma(shape, scale=1 / rate)


def mean(f, law, *cuts):
    """Of f(x), by Gauss-Legendre panels over the normal score. `f` may add axes in front; it bends only at `cuts`."""
    edges = np.unique(np.clip([*np.linspace(-12, 12, 49), *N.ppf(law.cdf(cuts))], -12, 12))
    half = np.diff(edges)[:, None] / 2
    z = (edges[:-1, None] + half * (1 + _NODES)).ravel()
    x = np.where(z < 0, law.ppf(N.cdf(z)), law.isf(N.sf(z)))
    return f(x) @ ((half * _WEIGHTS).ravel() * N.pdf(z))


def mean2(f, first, second):
    return mean(lambda x: mean(lambda y: f(x[:, None], y), second), first)


def total(f, law, most=3000):
    k = np.arange(most)
    return f(k) @ law.pmf(k)


def root(f, low, high):
    return optimize.brentq(f, low, high, xtol=1e-14)


def best(laws, tail="cdf"):
    def wins(one):
        return mean(lambda x: np.prod([getattr(law, tail)(x) for law in laws if law is not one], axis=0), one)

    return np.array([wins(one) for one in laws])


def loss(laws):
    def top(one):
        return mean(lambda x: x * np.prod([law.cdf(x) for law in laws if law is not one], axis=0), one)

    return sum(map(top, laws)) - np.array([law.mean() for law in laws])


def whole_best(laws, most=200):
    k = np.arange(most)
    return [one.pmf(k) @ np.prod([law.cdf(k) for law in laws if law is not one], axis=0) for one in laws]


def betas(alphas, betas):
    return f"x ~ Beta({alphas}, {betas})", [B(a, b) for a, b in zip(alphas, betas, strict=True)]


def gammas(shapes, rates):
    return f"x ~ Gamma({shapes}, rate={rates})", [gamma(a, b) for a, b in zip(shapes, rates, strict=True)]


ARMS = {
    "plain": betas([46, 61, 52], [456, 441, 450]),
    "tied": betas([5] * 4, [7] * 4),
    "no data": betas([1, 1, 30], [1, 1, 70]),
    "poles": betas([0.5, 0.5, 1.5], [0.5, 10.5, 0.5]),
    "huge": betas([1e8, 1.0002e8, 1.0001e8], [9e8, 9e8, 9e8]),
    "rare": betas([1, 3, 2], [1e9, 2e9, 1e9]),
    "nearly sure": betas([1e6, 2e6, 3e6], [1, 3, 2]),
    "far apart": betas([10, 5000, 9000], [9990, 5000, 1000]),
    "twelve": betas(list(range(20, 32)), [200] * 12),
    "rates": gammas([38, 45, 3], [13, 14, 1]),
    "vague rates": gammas([0.5, 0.2, 1], [1, 0.1, 2]),
    "means": ("x ~ Normal([1, 1.2, 0], [0.1, 0.5, 2])", [N(1, 0.1), N(1.2, 0.5), N(0, 2)]),
    "distant means": ("x ~ Normal([1e6, 1000001, 999999], 1)", [N(1e6), N(1e6 + 1), N(1e6 - 1)]),
    "t": ("x ~ StudentT([3, 5, 30], [0, 0.5, 1], [1, 2, 1])", [T(3), T(5, 0.5, 2), T(30, 1)]),
    "incomes": ("x ~ LogNormal([0, 0.2, 0.1], [1, 0.5, 0.1])", [st.lognorm(1), st.lognorm(0.5, 0, np.exp(0.2)), st.lognorm(0.1, 0, np.exp(0.1))]),
    "waits": ("x ~ InverseGamma([3, 9, 20], [2, 9, 21])", [st.invgamma(a, scale=b) for a, b in ((3, 2), (9, 9), (20, 21))]),
}  # fmt: skip


@pytest.mark.parametrize(("spec", "laws"), ARMS.values(), ids=ARMS)
def test_the_best_arm_and_the_loss(fitted, spec, laws):
    post = fitted(f"{spec}; best = P(x == max(x)); worst = P(x == min(x)); loss = E(max(x) - x)")
    assert post.query("best") == pytest.approx(best(laws), abs=1e-7)
    assert post.query("worst") == pytest.approx(best(laws, "sf"), abs=1e-7)
    assert post.query("loss") == pytest.approx(loss(laws), abs=2e-8)
    assert post.prob("x[1] > x[0]") == pytest.approx(best(laws[:2])[1], abs=1e-7)
    assert {entry["method"] for entry in post.to_dict()["queries"].values()} == {"grid"}


AB, a, b, c = "a ~ Beta(46, 456); b ~ Beta(61, 441); c ~ Beta(52, 450)", B(46, 456), B(61, 441), B(52, 450)
ARRAY, THREE = ARMS["plain"]
RATES, r, s = "r ~ Gamma(38, rate=13); s ~ Gamma(12, rate=5)", gamma(38, 13), gamma(12, 5)
MONEY, u, v = (
    AB + "; u ~ InverseGamma(46, 2300); v ~ InverseGamma(61, 2800)",
    st.invgamma(46, scale=2300),
    st.invgamma(61, scale=2800),
)
NORMALS, x, y = "x ~ Normal(1, 2); y ~ Normal(3, 0.5)", N(1, 2), N(3, 0.5)
STUDENTS, t, w = "t ~ StudentT(4, 1, 2); w ~ StudentT(9, 0, 1)", T(4, 1, 2), T(9)
POLL, VOTES = "share ~ Dirichlet([728, 584, 138, 700])", [gamma(k, 1) for k in (728, 584, 138, 700)]
TRIAL, p, future = "p ~ Beta(11, 16); future ~ Binomial(35, p)", B(11, 16), st.betabinom(35, 11, 16)
TWO_ARMS = "p ~ Beta(11, 16); q ~ Beta(7, 20); f ~ Binomial(20, p); g ~ Binomial(20, q)"
CLAIMS, claims = RATES + "; k ~ Poisson(2 * r); j ~ Poisson(2 * s)", st.nbinom(38, 13 / 15)
SPIKE = "m ~ Mixture([0.3, 0.7], [Point(0), Normal(1, 2)]); y ~ Normal(3, 0.5)"
HUMPS = "m ~ Mixture([0.4, 0.6], [Beta(20, 80), Beta(70, 30)]); a ~ Beta(5, 5)"
NIG = "s2 ~ InverseGamma(6, 20); mu ~ Normal(5, var=s2 / 9); new ~ Normal(mu, var=s2)"
s2, K35, K20 = st.invgamma(6, scale=20), np.arange(36), np.arange(21)


def two_arm_success():
    chance = mean(
        lambda q: (
            B(11 + K20[:, None, None], 36 - K20[:, None, None]).sf(q) * B(7 + K20[:, None], 40 - K20[:, None]).pdf(q)
        ),
        st.uniform(),
    )
    return st.betabinom(20, 11, 16).pmf(K20) @ (chance > 0.9) @ st.betabinom(20, 7, 20).pmf(K20)


def first_success_with_both():
    k = np.arange(300)[:, None]
    return st.nbinom(38, 13 / 15).pmf(k[:, 0]) @ (mean(lambda s: gamma(38 + k, 15).sf(s), s) > 0.8)


CASES = [
    # differences, lifts, ratios and products
    (AB, "P(b - a > 0.01)", lambda: mean(lambda a: b.sf(a + 0.01), a)),
    (AB, "P(b / a - 1 > 0.1)", lambda: mean(lambda a: b.sf(1.1 * a), a)),
    (AB, "P((b - a) / a > 0.1)", lambda: mean(lambda a: b.sf(1.1 * a), a)),
    (AB, "P(abs(b - a) < 0.01)", lambda: mean(lambda a: b.cdf(a + 0.01) - b.cdf(a - 0.01), a)),
    (AB, "P(b > a or c > a)", lambda: 1 - best(THREE)[0]),
    (AB, "P(not (b > a and b > c))", lambda: 1 - best(THREE)[1]),
    (AB, "P(a < c < b)", lambda: mean(lambda c: a.cdf(c) * b.sf(c), c)),
    (AB, "P(b > max(a, c) + 0.01)", lambda: mean(lambda b: a.cdf(b - 0.01) * c.cdf(b - 0.01), b)),
    (AB, "P(b > (a + c) / 2)", lambda: mean2(lambda a, c: b.sf((a + c) / 2), a, c)),
    (AB, "P(a * b * c > 0.001)", lambda: mean2(lambda a, c: b.sf(0.001 / a / c), a, c)),
    (AB, "P(logit(b) - logit(a) > 0.2)", lambda: mean(lambda a: b.sf(special.expit(special.logit(a) + 0.2)), a)),
    (AB, "P(b * (1 - a) / (a * (1 - b)) > 1.5)", lambda: mean(lambda a: b.sf(1.5 * a / (1 + 0.5 * a)), a)),
    (AB, "E(b / a)", lambda: b.mean() * 501 / 45),
    (AB, "E((b - a) / a)", lambda: b.mean() * 501 / 45 - 1),
    (AB, "E(max(b - a, 0))", lambda: loss([a, b])[0]),
    (AB, "E(where(b > a, b - a, 0))", lambda: loss([a, b])[0]),
    (AB, "E(abs(b - a))", lambda: loss([a, b]).sum()),
    (AB, "E(max(max(a, b), c) - a)", lambda: loss(THREE)[0]),
    (AB, "E(max([a, b, c]) - a)", lambda: loss(THREE)[0]),
    (AB, "E(1 / (b - a))", lambda: np.nan),
    (AB, "E(1 / (b - a)^2)", lambda: np.inf),
    (AB, "E(a / (a + b))", lambda: mean2(lambda a, b: a / (a + b), a, b)),
    (AB, "Q(b - a, 0.025)", lambda: root(lambda d: mean(lambda a: b.cdf(a + d), a) - 0.025, -1, 1)),
    (AB, "Q(b / a, 0.999999)", lambda: root(lambda d: mean(lambda a: b.sf(a * d), a) - 1e-6, 1, 9)),
    (AB, "Q(1 / (b - a), 0.5)", lambda: 1 / root(lambda d: mean(lambda a: b.sf(a + d) + b.cdf(a), a) - 0.5, 0, 1)),
    (AB, "Q(a, [0.1, 0.9])", lambda: a.ppf([0.1, 0.9])),
    (AB, "P(b > a) / P(b < a)", lambda: 1 / best([a, b])[0] - 1),
    (AB, "P(a == b)", lambda: 0),
    (AB, "P(a != b)", lambda: 1),
    (ARRAY, "P(x > x[0])", lambda: [0, best([a, b])[1], best([a, c])[1]]),
    (ARRAY, "P(x >= max(x) - 0.01)", lambda: [mean(lambda z, i=i: np.prod([o.cdf(z + 0.01) for o in THREE if o is not i], axis=0), i) for i in THREE]),
    (ARRAY, "P(x > mean(x))[1]", lambda: mean2(lambda a, c: b.sf((a + c) / 2), a, c)),
    (ARRAY, "P(max(x) - min(x) < 0.02)", lambda: sum(mean(lambda z, i=i: np.prod([o.cdf(z + 0.02) - o.cdf(z) for o in THREE if o is not i], axis=0), i) for i in THREE)),
    (ARRAY, "E(sum(x > x[0]))", lambda: best([a, b])[1] + best([a, c])[1]),
    (ARRAY, "Q(max(x), 0.9)", lambda: root(lambda z: a.cdf(z) * b.cdf(z) * c.cdf(z) - 0.9, 0, 1)),
    (ARRAY, "P(x * [3, 2, 2.5] == max(x * [3, 2, 2.5]))", lambda: best([B(46, 456, 0, 3), B(61, 441, 0, 2), B(52, 450, 0, 2.5)])),
    (RATES, "P(r / s > 1.5)", lambda: mean(lambda s: r.sf(1.5 * s), s)),
    (RATES, "P(r + s > 6)", lambda: mean(lambda s: r.sf(6 - s), s, 6)),
    (RATES, "P(1 / r < 1 / s)", lambda: best([r, s])[0]),
    (RATES, "Q(r * s, 0.9)", lambda: root(lambda z: mean(lambda s: r.cdf(z / s), s) - 0.9, 1, 50)),
    (RATES, "E(r^s)", lambda: mean(lambda r: (1 - np.log(r) / 5) ** -12, r)),
    (RATES, "E(exp(-r * s))", lambda: mean(lambda r: (1 + r / 5) ** -12, r)),
    (MONEY, "P(b * v > a * u)", lambda: mean2(lambda a, b: st.betaprime(46, 61).sf(a / b * 2300 / 2800), a, b)),
    (MONEY, "E(b * v - a * u)", lambda: b.mean() * v.mean() - a.mean() * u.mean()),
    (NORMALS, "P(x * y > 1)", lambda: mean(lambda y: np.where(y > 0, x.sf(1 / y), x.cdf(1 / y)), y, 0)),
    (NORMALS, "P(y / x > 2)", lambda: mean(lambda y: np.abs(x.cdf(y / 2) - x.cdf(0)), y, 0)),
    (NORMALS, "P(x^2 + y^2 < 16)", lambda: integrate.quad(lambda k: y.pdf(k) * np.diff(x.cdf(np.sqrt(16 - k * k) * np.array([-1, 1])))[0], -4, 4, epsabs=1e-11)[0]),
    ("s ~ InverseGamma(9, 8); l ~ Normal(0, sigma=s)", "E(s / (1 + abs(l)))", lambda: mean(lambda s: s * mean(lambda z: 1 / (1 + s[:, None] * z), st.halfnorm()), st.invgamma(9, scale=8))),
    ("k ~ Poisson(1e-250)", "E(sqrt(k + 4))", lambda: 2),
    (ARRAY, "E(max(x) | x[0] > 0.1)", lambda: 0.1 + integrate.quad(lambda z: 1 - (1 - a.sf(z) / a.sf(0.1)) * b.cdf(z) * c.cdf(z), 0.1, 0.3)[0]),
    (NORMALS, "E(y / x)", lambda: np.nan),
    (NORMALS, "E(logistic(x + y))", lambda: mean(special.expit, N(4, 4.25**0.5))),
    (NORMALS, "P(x^3 - 3 * x > 1)", lambda: x.sf(np.sort(np.roots([1, 0, -3, -1]))) @ [1, -1, 1]),
    (NORMALS, "P(x * exp(-x) > 0.3)", lambda: x.sf([-special.lambertw(-0.3, k).real for k in (0, -1)]) @ [1, -1]),
    (STUDENTS, "P(t - w > 1.5)", lambda: mean(lambda w: t.sf(w + 1.5), w)),
    (STUDENTS, "Q(t - w, 0.01)", lambda: root(lambda d: mean(lambda w: t.cdf(w + d), w) - 0.01, -50, 0)),
    (STUDENTS, "E(exp(t))", lambda: np.inf),
    (STUDENTS, "E(t^4)", lambda: np.inf),
    (STUDENTS, "E(t^5)", lambda: np.nan),
    (STUDENTS, "E((t - w)^2)", lambda: t.var() + w.var() + 1),
    ("x ~ Cauchy([0, 1, 2], 1)", "E(max(x))", lambda: np.inf),
    ("x ~ Cauchy([0, 1, 2], 1)", "P(x[0] + x[1] > x[2])", lambda: st.cauchy(-1, 3).sf(0)),
    ("a ~ Beta(1, 9); b ~ Beta(3, 7)", "E(b / a)", lambda: np.inf),
    ("a ~ Beta(1, 9); b ~ Beta(3, 7)", "E((b - a) / a)", lambda: np.inf),
    ("a ~ Beta(1, 9); b ~ Beta(3, 7)", "E(a / b - b / a)", lambda: -np.inf),
    ("a ~ Beta(1, 9); b ~ Beta(1, 7)", "E(a / b - b / a)", lambda: np.nan),
    ("a ~ Uniform(0, 1); b ~ Uniform(0.5, 3)", "P(a + b < 1.25)", lambda: 0.75**2 / 5),
    ("a ~ Pareto(5, 2); b ~ Pareto(3, 1.8)", "P(a > b)", lambda: 1 - 0.9**3 * 5 / 8),
    ("a ~ Truncated(Normal(0, 1), lower=0.5); b ~ Exponential(1)", "P(a > b)", lambda: mean(st.expon.cdf, st.truncnorm(0.5, np.inf))),
    ("a ~ VonMises(3, 2)", "E(a > 2.5 and a < 3.1)", lambda: integrate.quad(st.vonmises(2, 3).pdf, 2.5, 3.1)[0]),
    # shares
    (POLL, "P(share == max(share))", lambda: best(VOTES)),
    (POLL, "P(share[0] - share[3] > 0.02)", lambda: mean(lambda both: B(728, 700).sf(0.5 + 0.01 / both), B(1428, 722))),
    (POLL, "P(share[0] + share[2] > 0.4)", lambda: B(866, 1284).sf(0.4)),
    (POLL, "P(share[0] / (share[0] + share[3]) > 0.5)", lambda: B(728, 700).sf(0.5)),
    (POLL, "E(max(share) - share)", lambda: loss(VOTES) / 2150),
    (POLL, "P(max(share) > 0.35)", lambda: B(728, 1422).sf(0.35) + B(700, 1450).sf(0.35) + B(584, 1566).sf(0.35) - mean(lambda k: (k > 0.35) * B(700, 722).sf(0.35 / (1 - k)), B(728, 1422), 0.35)),
    (POLL, "E(-sum(share * log(share)))", lambda: sum(k / 2150 * (special.psi(2151) - special.psi(k + 1)) for k in (728, 584, 138, 700))),
    # given an event
    (AB, "E(b - a | b > a)", lambda: loss([a, b])[0] / best([a, b])[1]),
    (AB, "P(b > c | b > a)", lambda: best(THREE)[1] / best([a, b])[1]),
    (AB, "Q(b | b > a, 0.5)", lambda: root(lambda z: mean(lambda b: (b < z) * a.cdf(b), b, z) / best([a, b])[1] - 0.5, 0.05, 0.2)),
    (AB, "Q(b - a | b > a, 0.9)", lambda: root(lambda d: mean(lambda a: b.sf(a + d), a) / best([a, b])[1] - 0.1, 0, 1)),
    (AB, "E(a | a > 0.4)", lambda: a.mean() * B(47, 456).sf(0.4) / a.sf(0.4)),
    (AB, "P(a > 0.41 | a > 0.4)", lambda: a.sf(0.41) / a.sf(0.4)),
    (ARRAY, "E(x | x == max(x))", lambda: [mean(lambda z, i=i: z * np.prod([o.cdf(z) for o in THREE if o is not i], axis=0), i) for i in THREE] / best(THREE)),
    (NORMALS, "E(x | x > 41)", lambda: st.truncnorm(20, np.inf, 1, 2).mean()),
    (CLAIMS, "E(1 / k | k > 0)", lambda: total(lambda k: (k > 0) / np.maximum(k, 1), claims) / claims.sf(0)),
    (STUDENTS, "E(exp(t) | t < 0)", lambda: mean(lambda t: np.exp(np.minimum(t, 0)) * (t < 0), t, 0) / t.cdf(0)),
    ("t ~ Cauchy(0, 1)", "E(t | t > 0)", lambda: np.inf),
    ("t ~ Cauchy(0, 1)", "E(t | -1 < t < 3)", lambda: np.log(5) / 2 / (np.arctan(3) + np.arctan(1))),
    ("x ~ Normal(0, 1, size=5)", "E(x | x == max(x))", lambda: [mean(lambda z: 5 * z * N.cdf(z) ** 4, N())] * 5),
    ("s2 ~ InverseGamma(6, 20); x ~ Normal([1, 2, 2.5], var=s2 / [4, 9, 5])", "P(x == max(x))[0]", lambda: mean2(lambda s2, z: N.cdf((z / 2 - 1 / s2**0.5) * 3) * N.cdf((z / 2 - 1.5 / s2**0.5) * 5**0.5), s2, N())),
    (NORMALS, "E(x | x + y > 5)", lambda: 1 + 4 * N(4, 4.25**0.5).pdf(5) / N(4, 4.25**0.5).sf(5)),
    (NORMALS, "E(log(x) | x > 0)", lambda: integrate.quad(lambda k: np.log(k) * x.pdf(k), 0, 30)[0] / x.sf(0)),
    (NORMALS, "E(sqrt(x) | x > 1)", lambda: integrate.quad(lambda k: np.sqrt(k) * x.pdf(k), 1, 30)[0] * 2),
    (TRIAL, "E(p | future == 20)", lambda: 31 / 62),
    (TRIAL, "P(p > 0.4 | future >= 20)", lambda: total(lambda k: (k >= 20) * B(11 + k, 51 - k).sf(0.4), future, 36) / future.sf(19)),
    (TRIAL, "Q(future | future > 15, 0.5)", lambda: future.ppf((1 + future.cdf(15)) / 2)),
    # counts
    (TRIAL, "Q(future, [0.01, 0.5, 0.99])", lambda: future.ppf([0.01, 0.5, 0.99])),
    (TRIAL, "P((future + 10) / 60 >= 0.4)", lambda: future.sf(13)),
    (TRIAL, "P(future / 35 > p)", lambda: total(lambda k: B(11 + k, 51 - k).cdf(k / 35), future, 36)),
    (TRIAL, "E(max(future - 15, 0))", lambda: total(lambda k: np.maximum(k - 15, 0), future)),
    (TRIAL, "E(1 / future)", lambda: np.inf),
    (TRIAL + "; again ~ Binomial(35, p)", "P(future == again)", lambda: mean(lambda p: (st.binom.pmf(K35[:, None], 35, p) ** 2).sum(0), p)),
    (TRIAL + "; kept ~ Binomial(future, 0.5)", "P(kept > 9)", lambda: total(lambda k: st.binom.sf(9, k, 0.5), future, 36)),
    ("k ~ Binomial(4, 0.5)", "Q(k, [0.0625, 0.3125, 0.6875])", lambda: [0, 1, 2]),
    ("k ~ Poisson([3, 4, 5])", "P(k == max(k))", lambda: whole_best([st.poisson(m) for m in (3, 4, 5)])),
    ("k ~ Poisson([3, 4, 5, 3, 4, 5, 6, 7])", "P(k == max(k))", lambda: whole_best([st.poisson(m) for m in (3, 4, 5, 3, 4, 5, 6, 7)])),
    (CLAIMS, "P(k > j)", lambda: total(claims.sf, st.nbinom(12, 5 / 7))),
    (CLAIMS, "Q(k + j, 0.995)", lambda: np.argmax(np.convolve(claims.pmf(range(99)), st.nbinom(12, 5 / 7).pmf(range(99))).cumsum() >= 0.995)),
    (CLAIMS, "E(k | k >= 12)", lambda: total(lambda k: k * (k >= 12), claims) / claims.sf(11)),
    (RATES + "; k ~ Poisson(r + s)", "P(k == 0)", lambda: (13 / 14) ** 38 * (5 / 6) ** 12),
    (RATES + "; k ~ Poisson(r, size=7)", "P(max(k) > 6)", lambda: 1 - mean(lambda r: st.poisson.cdf(6, r) ** 7, r)),
    (RATES + "; k ~ Poisson(r, size=30)", "P(sum(k) > 100)", lambda: st.nbinom(38, 13 / 43).sf(100)),
    (RATES + "; wait ~ Exponential(r, size=5)", "P(min(wait) > 0.1)", lambda: (13 / 13.5) ** 38),
    ("p ~ Beta(4e4, 96e4); k ~ Binomial(1e6, p)", "P(k > 40500)", lambda: mean(lambda p: st.binom.sf(40500, 10**6, p), B(4e4, 96e4))),
    ("p ~ Beta(4e8, 6e8); k ~ Binomial(1e9, p)", "P(k > 400010000)", lambda: mean(lambda p: st.binom.sf(400010000, 10**9, p), B(4e8, 6e8))),
    ("p ~ Beta(46, 456); q ~ Beta(61, 441); f ~ Binomial(10000, p); g ~ Binomial(10000, q)", "P(g > f)", lambda: st.betabinom(10000, 46, 456).pmf(range(10000)) @ (1 - st.betabinom(10000, 61, 441).pmf(range(10000)).cumsum())),
    # a mean and a variance together
    (NIG, "P(new > 8)", lambda: T(12, 5, np.sqrt(20 / 6 * 10 / 9)).sf(8)),
    (NIG, "P(mu / sqrt(s2) > 2.5)", lambda: mean(lambda s2: N(5 / np.sqrt(s2), 1 / 3).sf(2.5), s2)),
    (NIG, "P(mu + 1.645 * sqrt(s2) < 9)", lambda: mean(lambda s2: N(5 + 1.645 * np.sqrt(s2), np.sqrt(s2) / 3).cdf(9), s2)),
    (NIG, "E(Phi((8 - mu) / sqrt(s2)))", lambda: T(12, 5, np.sqrt(20 / 6 * 10 / 9)).cdf(8)),
    (NIG, "P(min(11 - mu, mu + 1) / (3 * sqrt(s2)) > 1)", lambda: mean(lambda s2: np.maximum(2 * N.cdf((6 - 3 * np.sqrt(s2)) * 3 / np.sqrt(s2)) - 1, 0), s2, 4)),
    (NIG, "E(exp(mu + s2 / 2))", lambda: np.inf),
    ("z ~ MvNormal([0, 0, 0], [[1, 0.5, 0.2], [0.5, 1, 0.3], [0.2, 0.3, 1]])", "P(min(z) > 0)", lambda: 1 / 8 + np.arcsin([0.5, 0.2, 0.3]).sum() / (4 * np.pi)),
    ("z ~ MvNormal([0, 0, 0], [[1, 0.5, 0.5], [0.5, 1, 0.5], [0.5, 0.5, 1]])", "P(z == max(z))", lambda: [1 / 3] * 3),
    # mixtures and spikes
    (SPIKE, "P(m == 0)", lambda: 0.3),
    (SPIKE, "P(m >= 0)", lambda: 0.3 + 0.7 * x.sf(0)),
    (SPIKE, "E(m | m != 0)", lambda: 1),
    (SPIKE, "Q(m, [0.1, 0.4, 0.9])", lambda: [x.ppf(1 / 7), 0, x.isf(1 / 7)]),
    (SPIKE, "P(m * y == 0)", lambda: 0.3),
    (SPIKE, "Q(m * y, 0.4)", lambda: 0),
    (SPIKE, "P(m > y)", lambda: 0.3 * y.cdf(0) + 0.7 * N(-2, 4.25**0.5).sf(0)),
    ("m ~ Mixture([0.5, 0.5], [Point(0), Normal(0, 1)], size=2)", "P(m == max(m))", lambda: [0.625, 0.625]),
    (HUMPS, "P(m > a)", lambda: 0.4 * mean(B(5, 5).cdf, B(20, 80)) + 0.6 * mean(B(5, 5).cdf, B(70, 30))),
    (HUMPS + "; k ~ Binomial(9, m)", "P(k > 4)", lambda: 0.4 * st.betabinom(9, 20, 80).sf(4) + 0.6 * st.betabinom(9, 70, 30).sf(4)),
    # given a prediction
    (TRIAL, "P(P(p > 0.3 | future) > 0.975)", lambda: future.pmf(K35) @ (B(11 + K35, 51 - K35).sf(0.3) > 0.975)),
    (TRIAL, "P(Q(p | future, 0.05) > 0.3)", lambda: future.pmf(K35) @ (B(11 + K35, 51 - K35).ppf(0.05) > 0.3)),
    (TRIAL, "E(max(E(p | future), 0.4))", lambda: future.pmf(K35) @ np.maximum((11 + K35) / 62, 0.4)),
    (TRIAL, "Q(E(p | future), 0.9)", lambda: (11 + future.ppf(0.9)) / 62),
    (TRIAL, "P(P(p > 0.3 | future) > 0.9 | p < 0.3)", lambda: future.pmf(K35) @ ((B(11 + K35, 51 - K35).sf(0.3) > 0.9) * B(11 + K35, 51 - K35).cdf(0.3)) / p.cdf(0.3)),
    (TWO_ARMS, "P(P(p > q | f, g) > 0.9)", two_arm_success),
    ("p ~ Beta([11, 7], [16, 20]); f ~ Binomial(20, p)", "P(P(p[0] > p[1] | f) > 0.9)", two_arm_success),
    (CLAIMS, "P(P(r > s | k) > 0.8)", first_success_with_both),
    ("mu ~ Normal(0.3, 0.2); m ~ Normal(mu, 0.1)", "P(P(mu > 0 | m) > 0.975)", lambda: N(0.3, 0.2 * 0.8**0.5).sf(N.ppf(0.975) / 125**0.5)),
    ("mu ~ Normal(0.3, 0.2); m ~ Normal(mu, 1, size=100)", "P(P(mu > 0 | m) > 0.975)", lambda: N(0.3, 0.2 * 0.8**0.5).sf(N.ppf(0.975) / 125**0.5)),
    ("p ~ Beta(11, 16); f ~ Bernoulli(p, size=35)", "P(P(p > 0.3 | f) > 0.975)", lambda: future.pmf(K35) @ (B(11 + K35, 51 - K35).sf(0.3) > 0.975)),
    ("r ~ Gamma(8, rate=4); wait ~ Exponential(r, size=10)", "P(P(r > 1.5 | wait) > 0.9)", lambda: st.betaprime(10, 8, scale=4).cdf(gamma(18, 1).ppf(0.1) / 1.5 - 4)),
]  # fmt: skip


@pytest.mark.parametrize(("spec", "query", "oracle"), CASES, ids=[query for _, query, _ in CASES])
def test_a_query_needs_no_draws(fitted, spec, query, oracle):
    post = fitted(f"{spec}; asked = {query}")
    answer, expected = post.fit.joint.answer(post.graph.quantities["asked"].node), np.asarray(oracle(), float)
    assert answer.method != "mcmc"
    assert answer.value == pytest.approx(expected, abs=1e-7, rel=1e-7, nan_ok=True)
    assert not post.problems


TAILS = [
    (AB, "a > 0.6", lambda: a.sf(0.6)),
    (AB, "logit(a) < -9", lambda: a.cdf(special.expit(-9))),
    (AB, "0.5 < a < 0.5001", lambda: integrate.quad(a.pdf, 0.5, 0.5001, epsabs=0)[0]),
    (AB, "a < 0.001 or a > 0.5", lambda: a.cdf(0.001) + a.sf(0.5)),
    (AB, "not a < 0.6", lambda: a.sf(0.6)),
    (NORMALS, "abs(x - 1) > 60", lambda: 2 * N.sf(30)),
    (NORMALS, "x - y > 50", lambda: N(-2, 4.25**0.5).sf(50)),
    (RATES, "1 / r > 100", lambda: r.cdf(0.01)),
    (STUDENTS, "t > 1e30", lambda: t.sf(1e30)),
    (CLAIMS, "k > 200", lambda: claims.sf(200)),
    ("p ~ Beta(2, 900); k ~ Binomial(100, p)", "k >= 99", lambda: st.betabinom(100, 2, 900).pmf([99, 100]).sum()),
    (HUMPS, "m > 0.999", lambda: 0.6 * B(70, 30).sf(0.999)),
]


@pytest.mark.parametrize(("spec", "event", "oracle"), TAILS, ids=[event for _, event, _ in TAILS])
def test_an_interval_of_one_variable_keeps_its_digits(fitted, spec, event, oracle):
    post = fitted(f"{spec}; asked = P({event})")
    answer = post.fit.joint.answer(post.graph.quantities["asked"].node)
    assert (answer.method, answer.value) == ("exact", pytest.approx(oracle(), rel=1e-9, abs=0))


@pytest.mark.parametrize("query", ["E(a | a > 1)", "P(a > b | a == 0.1)", "Q(a | a < 0, 0.5)"])
def test_an_impossible_condition_is_refused(fitted, query):
    with pytest.raises(bayesc.BayesError, match="probability zero"):
        fitted(AB).query(query)
