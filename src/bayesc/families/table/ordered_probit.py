"""Classes in order, cut from a latent Normal of sd 1."""

from bayesc.families import Math, Value
from bayesc.families.ordinal import ordinal


def log_between(m: Math, low: Value, high: Value, gap: Value, first: Value, last: Value) -> Value:
    """The interval is mirrored into the left tail, where the subtraction loses no digit."""
    closed = 1 - first - last
    near = m.where(closed * (low + high > 0) + last, -low, high)
    whole = m.log_Phi(near)
    return whole + m.weigh(closed, m.log1mexp(m.log_Phi(near - gap) - whole))


ORDERED_PROBIT = ordinal("OrderedProbit", lambda m, z: m.log_Phi(z), log_between)
