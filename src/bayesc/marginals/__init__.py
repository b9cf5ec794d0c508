"""Arrays of one-dimensional distributions behind one interface, `Marginal`, whatever they came from.

Exact:
    of_law(law, shape)                      a Law whose arguments are settled
    of_family(family, arguments, shape)     arrays in the family's order; a multivariate family gives its elements
    Point(value)
    truncated(base, lower, upper)           bounds included; infinite for none
    Mixture(weights, components)            the weights have the components in the last axis
    Transformed(base, Monotone(forward, inverse, log_slope, arguments))
    stack(marginals, shape)                 the elements of unlike marginals, end to end, as one array

By quadrature or summation:
    compound(family, arguments, weights, shape)     arguments with the nodes in an extra last axis (of length 1 if
                                                    they do not vary), one weight for each node
    compound_of_law(law, values, weights, shape)    the same for any Law, given its unknowns' values at the nodes
    from_grid(nodes, log_density, map)              a log density at ascending nodes, up to a constant; the variable is
                                                    `map.forward(node)`, and the density is that of the nodes
    from_log_density(function, lower, upper, near)  adaptively, up to a constant; `near` are points where the mass lies
    from_cdf(function, lower, upper, near)
    Table(values, probabilities)                    discrete values, in the last axis; in any order, with repeats
    from_points(values, weights)                    a continuous variable that is known only at weighted points

From draws:
    Draws(draws, lower, upper, discrete, extra)     shaped (*elements, chains, draws); `extra` holds entries for the
                                                    summaries, a value or an array each, or is a function for them

`marginal.with_moments(mean, sd)` replaces the moments, as when the tails make one infinite, and
`marginal.with_method(method)` says that it was found less exactly than its kind suggests.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayesc.marginals.entries import plain, spell
from bayesc.marginals.laws import compound, compound_of_law, of_family, of_law
from bayesc.marginals.marginal import Marginal

if TYPE_CHECKING:
    from bayesc.marginals.adaptive import from_cdf, from_log_density
    from bayesc.marginals.compounds import Compound
    from bayesc.marginals.curve import from_grid
    from bayesc.marginals.draws import Draws, from_points
    from bayesc.marginals.mixture import Mixture
    from bayesc.marginals.stacked import stack
    from bayesc.marginals.table import Point, Table
    from bayesc.marginals.transform import IDENTITY, Monotone, Transformed
    from bayesc.marginals.truncation import truncated

# A conjugate run needs none of these, so each is imported when it is first named.
_HOMES = {
    "adaptive": ["from_cdf", "from_log_density"],
    "compounds": ["Compound"],
    "curve": ["from_grid"],
    "draws": ["Draws", "from_points"],
    "mixture": ["Mixture"],
    "stacked": ["stack"],
    "table": ["Point", "Table"],
    "transform": ["IDENTITY", "Monotone", "Transformed"],
    "truncation": ["truncated"],
}

__all__ = [
    "IDENTITY",
    "Compound",
    "Draws",
    "Marginal",
    "Mixture",
    "Monotone",
    "Point",
    "Table",
    "Transformed",
    "compound",
    "compound_of_law",
    "from_cdf",
    "from_grid",
    "from_log_density",
    "from_points",
    "of_family",
    "of_law",
    "plain",
    "spell",
    "stack",
    "truncated",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
