"""Reads the right side of `~`: which family, and which expression is which of its arguments."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from bayesc import families
from bayesc.errors import SpecError, nearest
from bayesc.families import WRAPPERS, Domain, Family
from bayesc.families.registry import known_as
from bayesc.syntax import Tree

_DEEPEST = 8
_OPTIONS = ["size", "weight"]

# What needs more words than a family's `other_names` can give.
_TRANSLATIONS = {
    "dnorm": "Normal(mu, precision=tau): in BUGS the second argument is a precision (in R it is sigma)",
    "dlnorm": "LogNormal(mu, precision=tau)",
    "dt": "StudentT(k, mu, 1 / sqrt(tau)) for dt(mu, tau, k), whose tau is a precision",
    "dlogis": "Logistic(mu, 1 / tau)",
    "ddexp": "Laplace(mu, 1 / tau)",
    "dmnorm": "MvNormal(mu, precision=T)",
    "dmt": "MvStudentT(k, mu, scale), where scale is the inverse of the precision matrix",
    "dwish": "Wishart(k, scale) for dwish(R, k), where scale is the inverse of R",
    "dweib": "Weibull(shape, rate=lambda)",
    "dflat": "Flat()",
    "dbin": "Binomial(n, p): dbin(p, n) has them the other way round",
    "dnegbin": "NegativeBinomial(r=r, p=p) for dnegbin(p, r)",
    "dcat": "Categorical(p), which counts from 0",
    "dmulti": "Multinomial(n, p): dmulti(p, n) has them the other way round",
    "n": "Normal(mu, sigma), or Normal(mu, var=v)",
    "bernoulli_logit": "Bernoulli(logit=x)",
    "binomial_logit": "Binomial(n, logit=x)",
    "poisson_log": "Poisson(log_rate=x)",
    "neg_binomial_2": "NegativeBinomial(mu=mu, phi=phi)",
    "ordered_logistic": "OrderedLogistic(eta, cuts)",
    "cumulative": "OrderedLogistic(eta, cuts), or OrderedProbit(eta, cuts)",
    "lkj_corr": "LKJ(eta, size=K)",
    "lkjcorr": "LKJ(eta, size=K)",
    "lkj_corr_cholesky": "LKJ(eta, size=K) for the matrix itself, and MvNormal(mu, sd=s, corr=R)",
    "lkjcholeskycov": "R ~ LKJ(eta, size=K) and a prior for s, then MvNormal(mu, sd=s, corr=R)",
    "densitydist": "Density(log=expression, lower=, upper=)",
    "customdist": "Density(log=expression, lower=, upper=)",
    "genextreme": "GEV(mu, sigma, xi), whose xi has the other sign from SciPy's c",
    "halfflat": "Flat(lower=0)",
    "truncatednormal": "Truncated(Normal(mu, sigma), lower=, upper=)",
    "zeroinflatedpoisson": "Mixture([1 - psi, psi], [Point(0), Poisson(rate)])",
}


class Argument(NamedTuple):
    keyword: str
    tree: Tree
    domain: Domain
    positional: bool


class Distribution(NamedTuple):
    """A family with its arguments, or a wrapper with its arguments and the distributions that it wraps."""

    tree: Tree
    family: Family | None
    arguments: list[Argument]
    parts: list[Distribution]
    options: dict[str, Tree]  # size and weight

    @property
    def name(self) -> str:
        return self.tree.value

    @property
    def rank(self) -> int:
        """How many axes one value has."""
        if self.family:
            return self.family.support.rank
        return families.wrapper(self.name).form.rank or (self.parts[0].rank if self.parts else 0)

    @property
    def kind(self) -> str:
        """Its name; or Categorical for any family whose outcome is read as labels."""
        return "Categorical" if self.family and self.family.chances else self.name

    @property
    def uncensored(self) -> Distribution:
        return self.parts[0] if self.name == "Censored" else self

    def nested(self) -> Iterator[Distribution]:
        yield self
        for part in self.parts:
            yield from part.nested()


def is_distribution(name: str) -> bool:
    return name in WRAPPERS or families.find(name) is not None


def read_distribution(tree: Tree, depth: int = 0) -> Distribution:
    if tree.kind != "call":
        raise _not_a_call(tree)
    if depth > _DEEPEST:
        raise SpecError(f"distributions are nested deeper than {_DEEPEST} levels", tree.span, "write a flat Mixture")
    if tree.args and tree.args[-1].kind == "given":
        raise SpecError("a bar stands only in a query", tree.args[-1].span, "part the arguments with commas")
    family = None if tree.value in WRAPPERS else families.find(tree.value) or _refuse_unknown(tree)
    positional, keywords = tree.positional, tree.keywords
    domains = family.keywords if family else families.wrapper(tree.value).form.arguments
    options = {key: keywords.pop(key) for key in _OPTIONS if key in keywords and key not in domains}
    try:
        names = _bind_family(family, positional, keywords) if family else _bind_wrapper(tree, positional, keywords)
    except SpecError as fault:
        raise SpecError(fault.cause, tree.span, fault.fix) from None
    given = dict(zip(names, [*positional, *keywords.values()], strict=True))
    parts = [] if family else [read_distribution(part, depth + 1) for part in _take_parts(given)]
    arguments = [Argument(key, value, domains[key], key not in keywords) for key, value in given.items()]
    if tree.value == "GaussianProcess":
        from bayesc.model.spec.kernels import read_kernel

        own = [Argument(key, value, families.POSITIVE, False) for key, value, _ in read_kernel(given["kernel"])[1]]
        arguments = [one for one in arguments if one.keyword != "kernel"] + own
    distribution = Distribution(tree, family, arguments, parts, options)
    _check_parts(distribution)
    return distribution


def _bind_family(family: Family, positional: list[Tree], keywords: dict[str, Tree]) -> list[str]:
    if family.keywords_only and positional:
        forms = [family.arguments, *(form.takes for form in family.spellings)]
        usages = [f"{family.name}({', '.join(f'{key}=' for key in form)})" for form in forms]
        cause = f"{family.name} needs keywords, as libraries disagree on the order and meaning of its arguments"
        raise SpecError(cause, fix=f"write {' or '.join(usages)}")
    if len(positional) > 1 and [domain.rank for domain in family.arguments.values()] == [1]:
        listed = ", ".join(tree.text for tree in positional[:12])
        cause = f"{family.name} takes 1 argument, a vector, and is given {len(positional)}"
        raise SpecError(cause, fix=f"write {family.name}([{listed}])")
    return family.bind(len(positional), list(keywords))[0]


def _bind_wrapper(tree: Tree, positional: list[Tree], keywords: dict[str, Tree]) -> list[str]:
    name = tree.value
    form = families.wrapper(name).form
    domains, fix = form.arguments, f"write {form.usage}"
    if len(positional) > (len(domains) if form.positional is None else form.positional):
        raise SpecError(f"{name} has too many positional arguments", fix=fix)
    names = [*list(domains)[: len(positional)], *keywords]
    for keyword in keywords:
        if keyword not in domains:
            close = nearest(keyword, domains)
            raise SpecError(f"{name} has no argument {keyword}", fix=f"did you mean {close}=?" if close else fix)
        if names.count(keyword) > 1:
            raise SpecError(f"{name}'s {keyword} is given twice", fix="keep one")
    if any(key not in names for key in list(domains)[: form.required]) or len(names) < form.least:
        raise SpecError(f"{name} is missing an argument", fix=fix)
    if "right" in names and "event" in names:
        raise SpecError("Censored is given both right and event, which set the same thing", fix="keep one")
    return names


def _take_parts(given: dict[str, Tree]) -> list[Tree]:
    if "parts" not in given:
        return [given.pop("D")] if "D" in given else []
    parts = given.pop("parts")
    if parts.kind != "list" or not parts.args:
        raise SpecError("Mixture's second argument is a list of distributions", parts.span, "write [D1, D2]")
    return list(parts.args)


def _check_parts(whole: Distribution) -> None:
    name, first = whole.name, whole.parts[:1]
    for part in whole.parts:
        span = part.tree.span
        if part.name == "Censored":
            raise SpecError(f"Censored cannot stand inside {name}", span, f"write Censored({name}(...), ...)")
        if part.name == "Jeffreys" and name != "Truncated":
            raise SpecError(f"Jeffreys() cannot stand inside {name}", span, "write the distribution that is meant")
        if part.name == "Density":
            cause = f"Density cannot stand inside {name}, as its integral is not known"
            raise SpecError(cause, span, "write the whole log density in one Density, with its lower= and upper=")
        if part.name == "Flat" and len(part.arguments) < 2 and name == "Mixture":
            raise SpecError("an improper part has no weight in a Mixture", span, "give it a proper distribution")
        if part.rank and name != "Mixture":
            raise SpecError(
                f"{name} needs a distribution of single numbers, which {part.name} is not", span, f"drop {name}"
            )
        if part.rank != first[0].rank:
            raise SpecError(
                f"{first[0].name} and {part.name} have values of different shapes", span, "mix like with like"
            )
        for key, option in part.options.items():
            if name == "Mixture" or whole.options.setdefault(key, option) is not option:
                raise SpecError(f"{key}= belongs to the whole {name}", option.span, "give it once, in the outer call")


def _not_a_call(tree: Tree) -> SpecError:
    if tree.kind == "name" and is_distribution(tree.value):
        return SpecError(f"{tree.value} needs brackets", tree.span, f"write {tree.value}(...)")
    if sum(part.kind == "call" and is_distribution(part.value) for part in tree.walk()) > 1:
        return SpecError(
            "distributions take no part in arithmetic", tree.span, "to blend them, write Mixture([0.5, 0.5], [D1, D2])"
        )
    return SpecError(
        f"{tree.text} is not a distribution",
        tree.span,
        "write one, such as Normal(mu, sigma), with any arithmetic in its arguments; = defines a derived quantity",
    )


def _refuse_unknown(tree: Tree) -> Family:
    name, known = tree.value, [*families.names(), *WRAPPERS]
    close = nearest(name.replace("_", ""), known)
    family = known_as(name) or known_as(name.removeprefix("d"))  # as BUGS and R name a density
    if name.lower() in _TRANSLATIONS or (family and family.name.lower() != name.lower().replace("_", "")):
        fix = f"write {_TRANSLATIONS.get(name.lower(), family)}"
    else:
        fix = f"did you mean {close}?" if close else f"the distributions are {', '.join(sorted(known))}"
    raise SpecError(f"there is no distribution {name}", tree.span._replace(end=tree.span.start + len(name)), fix)
