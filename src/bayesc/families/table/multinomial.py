"""The count of each outcome in `n` trials."""

from bayesc.expr import Array
from bayesc.families import COUNT, COUNT_VECTOR, SIMPLEX, Family, Math, Value, named
from bayesc.families.shared import LOGITS, by_element, draw_successes, filled, last


def log_density(m: Math, x: Value, n: Value, p: Value) -> Value:
    return m.lgamma(n + 1) - m.total_last(m.lgamma(x + 1)) + m.total_last(m.xlogy(x, p))


def _binomials(n: Array, p: Array) -> tuple[Family, list[Array]]:
    return named("Binomial"), [filled(last(n), p), filled(p, last(n))]


MULTINOMIAL = Family(
    "Multinomial",
    log_density,
    support=COUNT_VECTOR,
    arguments={"n": COUNT, "p": SIMPLEX},
    total=lambda m, n, p: n,
    spellings=[LOGITS],
    draw=lambda rng, size, n, p: draw_successes(rng, size, n, p / p.sum(axis=-1, keepdims=True), vector=True),
    to_scipy=lambda stats, n, p: stats.multinomial(int(n), p),
    **by_element(_binomials),
)
