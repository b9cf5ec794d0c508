"""Classes in order, with proportional odds."""

from bayesc.families import Math, Value
from bayesc.families.ordinal import ordinal


def log_between(m: Math, low: Value, high: Value, gap: Value, first: Value, last: Value) -> Value:
    """A difference of two logistics is a product, in which nothing cancels."""
    return (1 - first - last) * m.log1mexp(-gap) - (1 - last) * m.softplus(-high) - (1 - first) * m.softplus(low)


ORDERED_LOGISTIC = ordinal("OrderedLogistic", lambda m, z: -m.softplus(-z), log_between)
