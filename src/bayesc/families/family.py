"""What is known about a family of distributions: its density, and whatever else has a closed form."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bayesc.errors import SpecError, nearest, plural
from bayesc.expr import Operand
from bayesc.families.domains import REAL, Domain
from bayesc.families.laws import Law, Plain
from bayesc.families.tails import Tails

Math: TypeAlias = Any  # `bayesc.expr.ops`, which builds nodes, or `bayesc.expr.numeric`, which computes
Value: TypeAlias = Any  # a node or an array, to match
Formula: TypeAlias = Callable[..., Any]


class Spelling(NamedTuple):
    """Keywords that may be written for some canonical arguments: `convert(m, *takes)` is the tuple of `gives`."""

    takes: Mapping[str, Domain]
    gives: tuple[str, ...]
    convert: Formula
    direct: Family | None = None  # the same family in these keywords, where converting them would hide a kernel


def alias(keyword: str, argument: str, domain: Domain) -> Spelling:
    return Spelling({keyword: domain}, (argument,), lambda m, value: (value,))


class Condition(NamedTuple):
    """A relation between arguments: `slack(m, *args)` must not be negative, nor zero if it is `strict`."""

    words: str
    slack: Formula
    strict: bool = False


class Compound(NamedTuple):
    """The law of a `likelihood` variable whose `argument` is drawn from the family `mixing`.

    `argument` is canonical, or one of the likelihood's keywords (`var`). `law` takes the mixing family's canonical
    arguments, and then the likelihood's other canonical arguments, as nodes. It gives None where it does not hold.
    """

    likelihood: str
    argument: str
    mixing: str
    law: Callable[..., Law | None]


@dataclass(eq=False, repr=False)
class Family:
    """A family needs only a name, `log_density(m, x, *args)`, a support and its arguments' domains.

    The rest is optional, and None when it is not given. Formulas in `m` serve nodes and arrays alike:

    | keyword | meaning |
    | --- | --- |
    | `bounds(m, *args)` | the ends of a support that moves with the arguments, both included |
    | `periodic` | the bounds are one turn of a circle, and an observation may lie on any other |
    | `total(m, *args)` | what the elements of one value must sum to |
    | `conditions`, `spellings` | relations between arguments, and other keywords |
    | `named` | the arguments that are printed with their keyword; `keywords_only` refuses positional ones |
    | `log_cdf(m, x, *args)`, `log_sf(m, x, *args)` | for `x` inside the support; they make `tails` |
    | `log_mean(m, *args)` | for a mean that may overflow |
    | `chances(m, *args)` | the probability of each class, where an outcome is read as labels |

    These take arrays, which broadcast; the axes of one vector or matrix come last:

    | keyword | meaning |
    | --- | --- |
    | `inverse(log_p, log_q, *args)` | the value with `p` below it and `q` above; where it is nan, `tails` searches |
    | `mean`, `variance`, `mode` `(*args)` | element by element; `inf` if infinite, `nan` if undefined |
    | `draw(rng, size, *args)` | `size` leaves out the axes of one value |
    | `elements(*args)` | of a vector or a matrix's diagonal: (family, args) of each element's own law |
    | `to_scipy(stats, *args)` | the frozen distribution, given the module `scipy.stats` |
    | `sample_size(unit, *args)` | how many observations it is worth as a prior; `unit` is the sd of one of them |
    | `unit_variance(unit, x)` | the variance of one such observation, if its mean is `x` |

    And these take nodes and give laws:

    | keyword | meaning |
    | --- | --- |
    | `images[f](*args)` | the law of `f(x)`, or None |
    | `scaled(c, *args)`, `shifted(d, *args)` | the laws of `c * x` for a positive `c`, and of `x + d` |
    | `construction(**written)` | a function, and the laws of independent variables whose image under it has this law |
    | `tells_as_much(*args)` | the law of a fixed one-to-one function of `x`, of which a sample reduces to its sums |
    | `tally(n, *args)` | the law of how often each value occurs among `n` |
    | `compounds` | the ways in which this family arises from two others |

    An image's `f` is `negative`, `reciprocal`, `complement` (1 - x), `square`, `sqrt`, `exp` or `log`; or
    `identity`, which gives a special case as a member of its wider family.

    Last come facts that open a quicker or a safer route:

    | keyword | meaning |
    | --- | --- |
    | `location_and_scale` | the last two arguments are those: of the value, or of its logarithm if it is positive |
    | `symmetric` | about its location, which is then its mode; `log_sf` and the negative image follow |
    | `elliptical` | of vectors: some elements have the same family, with their part of the last two arguments |
    | `ordinal` | its vector argument lies between the classes, which are one more |
    | `additive` | in a sum of independent members the first argument adds, if the others agree |
    | `light_tailed` | every moment is finite |
    | `explosive` | its moments blow up at ordinary arguments, which no node of a grid need show |
    | `variance_prior` | it is by custom the prior of a variance, and so suspect for an sd |
    | `other_names` | what other languages and `lookup` know it by, in lower case and without spaces |
    """

    name: str
    log_density: Formula
    _: KW_ONLY
    support: Domain
    arguments: Mapping[str, Domain]
    bounds: Formula | None = None
    periodic: bool = False
    total: Formula | None = None
    conditions: Sequence[Condition] = ()
    spellings: Sequence[Spelling] = ()
    named: Sequence[str] = ()
    keywords_only: bool = False
    log_cdf: Formula | None = None
    log_sf: Formula | None = None
    inverse: Formula | None = None
    mean: Formula | None = None
    variance: Formula | None = None
    mode: Formula | None = None
    draw: Formula | None = None
    elements: Formula | None = None
    to_scipy: Formula | None = None
    images: Mapping[str, Formula] = field(default_factory=dict)
    scaled: Formula | None = None
    shifted: Formula | None = None
    construction: Formula | None = None
    tells_as_much: Formula | None = None
    tally: Formula | None = None
    compounds: Sequence[Compound] = ()
    log_mean: Formula | None = None
    chances: Formula | None = None
    sample_size: Formula | None = None
    unit_variance: Formula | None = None
    location_and_scale: bool = False
    symmetric: bool = False
    elliptical: bool = False
    ordinal: bool = False
    additive: bool = False
    light_tailed: bool = False
    explosive: bool = False
    variance_prior: bool = False
    other_names: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.location_and_scale and self.support == REAL:
            self.scaled = lambda c, *args: self(*args[:-2], c * args[-2], c * args[-1])
            self.shifted = lambda d, *args: self(*args[:-2], args[-2] + d, args[-1])
        if self.symmetric and (log_cdf := self.log_cdf):
            self.log_sf = lambda m, x, *args: log_cdf(m, -x, *args[:-2], -args[-2], args[-1])
            self.mode = lambda *args: np.full(np.broadcast(*args).shape, args[-2], float)
            self.images = {"negative": lambda *args: self(*args[:-2], -args[-2], args[-1]), **self.images}
        self.tails = Tails(self, self.log_cdf, self.log_sf, self.inverse) if self.log_cdf and self.log_sf else None
        self.keywords = {key: domain for form in self.spellings for key, domain in form.takes.items()}
        self.keywords |= self.arguments

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(name + '=' * self.keywords_only for name in self.arguments)})"

    def __call__(self, *args: Operand, **keywords: Operand) -> Plain:
        return Plain(self, args, keywords)

    @cached_property
    def tails_or_quadrature(self) -> Tails:
        if self.tails:
            return self.tails
        from bayesc.families.quadrature import tails_by_quadrature

        return tails_by_quadrature(self)

    def limits(self, m: Math, *args: Value) -> tuple[Value, Value]:
        """The ends of the support, whether or not they move."""
        return self.bounds(m, *args) if self.bounds else (self.support.lower, self.support.upper)

    def bind(self, positional: int, keywords: Sequence[str] = ()) -> tuple[list[str], list[Spelling]]:
        """The name of each argument of a call, in order, and the spellings in use. Refuses a call that fits none."""
        if positional > (most := len(self.arguments)):
            raise SpecError(f"{self.name} takes {most} {plural('argument', most)}, not {positional}", fix=self._usage())
        names = [*list(self.arguments)[:positional], *keywords]
        for keyword in keywords:
            if keyword not in self.keywords:
                close = nearest(keyword, self.keywords)
                fix = f"did you mean {close}=? Otherwise {self._usage()}" if close else self._usage()
                raise SpecError(f"{self.name} has no argument {keyword}", fix=fix)
            if names.count(keyword) > 1:
                raise SpecError(f"{self.name}'s {keyword} is given twice", fix="keep one")
        forms = [form for form in self.spellings if any(key in names for key in form.takes.keys() - self.arguments)]
        sources = {name: [name] for name in names if name in self.arguments}
        for form in forms:
            written = [key for key in form.takes if key in names and key not in self.arguments]
            for name in set(form.gives) - set(form.takes):
                sources.setdefault(name, []).append(written[0])
                if len(sources[name]) > 1:
                    both = " and ".join(sources[name])
                    raise SpecError(f"{self.name} is given both {both}, which set the same thing", fix=self._usage())
        missing = [key for form in forms for key in form.takes if key not in names]
        if missing := missing or [name for name in self.arguments if name not in sources]:
            raise SpecError(f"{self.name} is missing its argument {' and '.join(missing)}", fix=self._usage())
        return names, forms

    def positional(self, keys: Iterable[str]) -> int:
        """How many of these arguments, from the first, are printed without their keywords."""
        count = 0
        for key, own in zip(keys, () if self.keywords_only else self.arguments, strict=False):
            if key != own or key in self.named:
                break
            count += 1
        return count

    def _usage(self) -> str:
        others = [
            " with ".join(f"{key}=" for key in form.takes if key not in self.arguments) for form in self.spellings
        ]
        return f"write {self}; it also takes {', '.join(others)}" if others else f"write {self}"
