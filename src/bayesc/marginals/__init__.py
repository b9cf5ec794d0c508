"""Arrays of one-dimensional distributions behind one interface, `Marginal`, whatever they came from.

Exact:
    of_law(law, shape)                      a Law whose arguments are settled
    of_family(family, arguments, shape)     arrays in the family's order; a multivariate family gives its elements
    Point(value)
    truncated(base, lower, upper)           bounds included; infinite for none
    Mixture(weights, components)            the weights have the components in the last axis
    Transformed(base, Monotone(forward, inverse, log_derivative, arguments))
    OnLine(law)                             the logit of a Beta or the log of a Gamma, however near its bound it lies
    stack(marginals, shape)                 the elements of unlike marginals, end to end, as one array

By quadrature or summation:
    Compound(parts, weights)                        `parts` has the nodes of a grid in its last axis, a weight for each
    Curve(nodes, logs, link(lower, upper))          rows of a log density, up to a constant, at close nodes on the real
                                                    line; `curve.refined` makes close ones from those of a coarse grid
    from_log_density(function, lower, upper, near)  adaptively, up to a constant; `near` are points where the mass lies
    from_cdf(function, lower, upper, near)
    ProbabilityTable(values, probabilities)         discrete values, in the last axis; in any order, with repeats
    from_points(values, weights)                    a continuous variable that is known only at weighted points

From draws:
    Draws(draws, lower, upper, discrete, extra)     shaped (*elements, chains, draws); `extra` holds entries for the
                                                    summaries, a value or an array each, or is a function for them

`marginal.with_moments(mean, sd)` replaces the moments, as when the tails make one infinite, and
`marginal.with_method(method)` says that it was found less exactly than its kind suggests.
"""

from typing import TYPE_CHECKING

from bayesc.lazy import on_demand
from bayesc.marginals.entries import plain, spell
from bayesc.marginals.laws import of_family, of_law
from bayesc.marginals.marginal import Marginal

if TYPE_CHECKING:
    from bayesc.marginals.adaptive import from_cdf, from_log_density
    from bayesc.marginals.compounds import Compound
    from bayesc.marginals.curve import Curve
    from bayesc.marginals.draws import Draws, from_points
    from bayesc.marginals.mixture import Mixture
    from bayesc.marginals.on_line import OnLine
    from bayesc.marginals.stacked import stack
    from bayesc.marginals.table import Point, ProbabilityTable
    from bayesc.marginals.transform import IDENTITY, Monotone, Transformed, link
    from bayesc.marginals.truncation import truncated

# A conjugate run needs none of these, so each is imported when it is first named.
_HOMES = {
    "adaptive": ["from_cdf", "from_log_density"],
    "compounds": ["Compound"],
    "curve": ["Curve"],
    "draws": ["Draws", "from_points"],
    "mixture": ["Mixture"],
    "on_line": ["OnLine"],
    "stacked": ["stack"],
    "table": ["Point", "ProbabilityTable"],
    "transform": ["IDENTITY", "Monotone", "Transformed", "link"],
    "truncation": ["truncated"],
}
__getattr__ = on_demand(globals(), __name__, _HOMES)
