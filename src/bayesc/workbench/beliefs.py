"""What can be said of a prior, each with a smooth measure of how far a family's member is from it."""

import math
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesc.errors import SpecError, checked_number
from bayesc.expr import Array, numeric
from bayesc.families import POSITIVE, Domain, Family, built_in, named
from bayesc.families.incomplete import normal_inverse
from bayesc.marginals.transform import Monotone, link


class Belief(NamedTuple):
    words: str
    wanted: float
    reached: Callable[..., Array]  # of the family's arguments, as `miss` is
    miss: Callable[..., Array]  # in about one standard deviation of the prior


def link_of(domain: Domain) -> Monotone:
    """From the real line onto a domain. Integers are first widened by a half."""
    margin = 0.5 * domain.discrete
    return link(domain.lower - margin, domain.upper + margin)


class Beliefs(list[Belief]):
    """Gathers what is said, refusing what no member of the family could meet, and notes where the mass lies."""

    def __init__(self, family: Family) -> None:
        super().__init__()
        self.family, self.tails = family, family.tails_or_quadrature
        self.landmarks: list[float] = []

    def quantiles(self, quantiles: Mapping[float, float]) -> None:
        ordered = sorted(quantiles.items())
        for p, x in ordered:
            self._quantile(checked_probability(p, "a quantile's probability"), x)
        for (p, x), (next_p, next_x) in pairwise(ordered):
            if next_x < x or (next_x == x and not self.family.support.discrete):
                cause = f"the {p:g} quantile, {x:g}, must be below the {next_p:g} quantile, {next_x:g}"
                raise SpecError(cause, fix="write each as probability=value")

    def _quantile(self, p: float, x: float) -> None:
        tails, support = self.tails, self.family.support
        self._locate(f"the {p:g} quantile", x, support)

        def on_step(*args: Array) -> Array:  # aims at the middle of the CDF's step
            below = np.logaddexp(tails.log_cdf(x - 1, *args), tails.log_cdf(x, *args))
            above = np.logaddexp(tails.log_sf(x - 1, *args), tails.log_sf(x, *args))
            return normal_inverse(below - math.log(2), above - math.log(2)) - special.ndtri(p)

        def reached(*args: Array) -> Array:
            return tails.quantile(p, *args)

        self.append(Belief(f"{p:g} quantile", x, reached, on_step if support.discrete else self._distance(reached, x)))

    def mean(self, x: float) -> None:
        mean = self._formula("mean")
        self._locate("the mean", x, self.family.support._replace(kind="real"))
        self.append(Belief("mean", x, mean, self._distance(mean, x)))

    def mode(self, x: float) -> None:
        family, mode = self.family, self._formula("mode")
        self._locate("the mode", x, family.support)

        def lean(*args: Array) -> Array:
            return family.log_density(numeric, x + 1, *args) - family.log_density(numeric, x - 1, *args)

        between = family.support.discrete and x > family.support.lower
        self.append(Belief("mode", x, mode, lean if between else self._distance(mode, x)))

    def sd(self, x: float) -> None:
        variance = self._formula("variance")
        self._size("sd", x, lambda *args: np.sqrt(variance(*args)))

    def sample_size(self, x: float, unit_sd: float | None) -> None:
        name, size = self.family.name, self.family.sample_size
        if size is None:
            others = [one for one in map(named, built_in()) if one.sample_size and not one.support.rank]
            fix = f"give an sd or an interval, or choose from {', '.join(one.name for one in others)}"
            raise SpecError(f"{name} is no conjugate prior, so it has no effective sample size", fix=fix)
        if self.family.location_and_scale:
            if unit_sd is None:
                raise SpecError(f"a {name}'s sample size depends on the sd of one observation", fix="give --unit-sd")
            checked(unit_sd, "the sd of one observation", POSITIVE)
        self._size("effective sample size", x, lambda *args: size(unit_sd, *args))

    def interval(self, lower: float, upper: float, level: float) -> None:
        """That it holds this much probability, however the rest is shared between the tails."""
        if not lower < upper:
            raise SpecError(f"the interval from {lower:g} to {upper:g} is empty", fix="give the lower end first")
        self.landmarks += [end for end in (lower, upper) if math.isfinite(end)]
        before = math.ceil(lower) - 1 if self.family.support.discrete and math.isfinite(lower) else lower

        def log_outside(*args: Array) -> Array:
            return np.logaddexp(self.tails.log_cdf(before, *args), self.tails.log_sf(upper, *args))

        def miss(*args: Array) -> Array:
            return special.ndtri_exp(np.minimum(log_outside(*args), 0)) + special.ndtri(level)

        words = f"P({lower:g} to {upper:g})"
        self.append(Belief(words, level, lambda *args: -np.expm1(log_outside(*args)), miss))

    def _formula(self, name: str) -> Callable[..., Array]:
        if formula := getattr(self.family, name):
            return formula
        raise SpecError(f"{self.family.name} has no formula for its {name}", fix="give quantiles")

    def _locate(self, words: str, x: float, domain: Domain) -> None:
        if not domain.discrete:
            domain = domain._replace(lower_included=False, upper_included=False)
        self.landmarks.append(checked(x, f"{words} of a {self.family.name}", domain))

    def _size(self, words: str, x: float, reached: Callable[..., Array]) -> None:
        checked(x, f"the {words}", POSITIVE)
        self.append(Belief(words, x, reached, lambda *args: np.log(reached(*args) / x)))

    def _distance(self, reached: Callable[..., Array], x: float) -> Callable[..., Array]:
        support = self.family.support

        def miss(*args: Array) -> Array:
            return (link_of(support).inverse(reached(*args)) - link_of(support).inverse(x)) / self.width(stretch=True)

        return miss

    def width(self, stretch: bool = False) -> float:
        """A rough sd, from all that has been said."""
        marks = np.array(self.landmarks)
        marks = link_of(self.family.support).inverse(marks) if stretch else marks
        marks = marks[np.isfinite(marks)]
        if len(marks) and np.ptp(marks):
            return float(np.ptp(marks)) / 3
        sd = next((belief.wanted for belief in self if belief.words == "sd"), 1.0)
        return 1.0 if stretch and math.isfinite(self.family.support.lower) else sd


def checked(value: float, words: str, domain: Domain) -> float:
    if not domain.contains(checked_number(value, words)):
        raise SpecError(f"{words} must be {domain.words}, and it is {value:g}", fix="change it, or the family")
    return value


def checked_probability(p: float, words: str) -> float:
    if not 0 < checked_number(p, words) < 1:
        raise SpecError(f"{words} must be above 0 and below 1, and it is {p:g}", fix="write 90% as 0.9")
    return p
