"""The conjugate pairs of a likelihood. None is listed: the matcher proposes each, and the planner solves it."""

from collections.abc import Iterator, Mapping
from math import inf
from typing import NamedTuple

from bayesc import families, model, syntax
from bayesc.conjugacy.kernels import registry
from bayesc.derive.conjugates import conjugates
from bayesc.derive.posteriors import Posteriors
from bayesc.errors import BayesError
from bayesc.expr import Node, ops, push_takes, show
from bayesc.families import Family, Plain
from bayesc.model.graph import Graph

_SPECIAL_VALUES = (0, 1)  # another argument may have to be one of these: Uniform(0, x), Beta(x, 1)
_RECIPROCALS = {"Gamma": "InverseGamma", "InverseGamma": "Gamma"}


class Pair(NamedTuple):
    """A spec in symbols, whose outcome is `y`."""

    family: Family
    arguments: Mapping[str, str]  # the likelihood's, by keyword
    priors: Mapping[str, str]  # the distribution of each unknown

    @property
    def likelihood(self) -> str:
        count = self.family.positional(self.arguments)
        written = [value if i < count else f"{key}={value}" for i, (key, value) in enumerate(self.arguments.items())]
        return f"{self.family.name}({', '.join(written)})"

    @property
    def spec(self) -> str:
        return "; ".join([*(f"{name} ~ {prior}" for name, prior in self.priors.items()), f"y ~ {self.likelihood}"])

    def graph(self) -> Graph:
        return model.elaborate(model.check(syntax.parse(self.spec)), {})


def slots(family: Family) -> Iterator[tuple[str, dict[str, str]]]:
    """Each keyword that could be the unknown, with all the arguments of a call that uses it."""
    plain = {key: key for key in family.arguments}
    yield from ((key, plain) for key in plain)
    for form in family.spellings:
        blanks = [ops.unknown(key, (2,) * domain.rank) for key, domain in form.takes.items()]
        new = [key for key in form.takes if key not in plain]
        is_alias = list(form.convert(ops, *blanks)) == blanks
        # No built-in kernel lies on the scale of a link, and to show so would take sympy.
        is_link = form.takes[new[0]].lower == -inf and form.takes[new[0]].kind == "real" and not registry.added
        if not (is_alias or is_link):
            keys = [*(key for key in plain if key not in form.gives), *form.takes]
            yield from ((key, {other: other for other in keys}) for key in new)


def prior_of(family: Family) -> str:
    return Pair(family, {key: f"{key}0" for key in family.arguments}, {}).likelihood


def pairs(family: Family) -> list[Pair]:
    found: dict[tuple[str, str], Pair] = {}
    for key, arguments in slots(family):
        for variant in _variants(family, key, arguments):
            if pair := next((pair for pair in _proposed(family, key, variant) if _is_closed(pair)), None):
                found[key, pair.priors[next(iter(pair.priors))]] = pair
                break
    # A prior on the square of an argument says nothing new if a keyword for that square has it.
    plain = {prior for (key, prior), pair in found.items() if key in pair.priors}
    single = [pair for (key, prior), pair in found.items() if key in pair.priors or prior not in plain]
    conjugate = single + [pair for pair in _joint(single) if _is_closed(pair)]
    return conjugate + [pair for pair in _related(conjugate) if _is_closed(pair, same_family=False)]


def _variants(family: Family, key: str, arguments: dict[str, str]) -> Iterator[dict[str, str]]:
    yield arguments
    others = [other for other in arguments if other != key]
    respelt = any(list(form.gives) == [key] for form in family.spellings)  # that spelling may serve for every value
    for value in _SPECIAL_VALUES if len(others) == 1 and not (family.keywords[others[0]].discrete or respelt) else ():
        if family.keywords[others[0]].contains(value):
            yield arguments | {others[0]: str(value)}


def call_with(family: Family, key: str, arguments: dict[str, str]) -> Plain:
    """With `key` unknown, and each other argument a number or a symbol."""

    def node(keyword: str, text: str) -> Node:
        shape = (2,) * family.keywords[keyword].rank
        if text == key:
            return ops.unknown(key, shape)
        return ops.number(int(text)) if text.isdigit() else ops.data(text, None, shape)

    return family(**{keyword: node(keyword, text) for keyword, text in arguments.items()})


def _proposed(family: Family, key: str, arguments: dict[str, str]) -> Iterator[Pair]:
    law = call_with(family, key, arguments)
    density = push_takes(law.log_density(ops.data("y", None, (2,) * family.support.rank)))
    moves = any(key in end.unknowns for end in law.bounds()) and not family.periodic
    domain = families.POSITIVE if moves and not family.keywords[key].discrete else family.keywords[key]
    for prior, kernel in conjugates([density], law.written[key], domain):
        if kernel and kernel.outer:
            yield Pair(family, arguments | {key: show(kernel.outer(ops, ops.unknown("v")))}, {"v": prior_of(prior)})
        else:
            yield Pair(family, arguments, {key: prior_of(prior)})


def _joint(single: list[Pair]) -> Iterator[Pair]:
    """A Gaussian mean whose prior spread follows the likelihood's own, which has its conjugate prior."""
    for mean in single:
        ((name, prior),) = mean.priors.items()
        for spread in single if prior.startswith(("Normal(", "MvNormal(")) else ():
            (key,) = spread.priors
            gaussian = families.named(prior.partition("(")[0])
            if key != name and key in gaussian.keywords:
                scaled = f"{key} * kappa0" if key == "precision" else f"{key} / kappa0"
                own = Pair(gaussian, {"mu": "mu0", key: scaled}, {}).likelihood
                yield spread._replace(priors={**spread.priors, name: own})


def _related(conjugate: list[Pair]) -> Iterator[Pair]:
    """The same kernels under the other forms that tables list."""
    for pair in conjugate:
        (key, prior), *mean = pair.priors.items()
        domain, kind = pair.family.keywords.get(key), prior.partition("(")[0]
        if mean or kind in ("Normal", "MvNormal"):
            yield from _linear(pair)
        if mean or domain is None:
            continue
        if kind == "Normal":
            yield from (pair._replace(priors={key: other}) for other in ("Flat()", prior_of(families.EXPONENTIAL)))
        elif key == "var" and "sigma" in pair.family.arguments:
            yield _with_argument(pair, key, "sigma", "sigma", {"sigma": "Flat(lower=0)"})
        elif key == "cov":
            yield _with_argument(pair, key, key, "v * V", {"v": prior_of(families.INVERSE_GAMMA)})
        elif key in ("rate", "scale") and kind in _RECIPROCALS and "1" not in pair.arguments.values():
            other = prior_of(families.named(_RECIPROCALS[kind]))
            if not any(other in known.priors.values() for known in conjugate) and not pair.family.support.discrete:
                yield _with_argument(pair, key, key, "1 / x", {"x": other})


def _linear(pair: Pair) -> Iterator[Pair]:
    """Regression: a Gaussian mean that is a known matrix times a vector of coefficients."""
    *spread, mean = pair.priors
    if pair.family.support.lower > -inf or spread not in ([], ["var"], ["cov"]):
        return
    priors = {"v": prior_of(families.INVERSE_GAMMA)} if spread else {}
    priors["b"] = f"MvNormal(mu0, cov={'v * ' * bool(spread)}cov0)"
    scaled = {key: "v * V" if key == "cov" else "v" for key in spread}
    yield Pair(pair.family, {**pair.arguments, mean: "X @ b", **scaled}, priors)
    if pair.family.support.rank and not spread:
        yield _with_argument(pair, mean, mean, "x * C", {"x": prior_of(families.NORMAL)})


def _with_argument(pair: Pair, old: str, new: str, text: str, priors: dict[str, str]) -> Pair:
    arguments = dict((new, text) if key == old else (key, value) for key, value in pair.arguments.items())
    return Pair(pair.family, arguments, priors)


def _is_closed(pair: Pair, same_family: bool = True) -> bool:
    """Whether each unknown's posterior is in closed form, and of its prior's family if that is asked."""
    try:
        laws = Posteriors(pair.graph()).in_turn
    except BayesError:
        return False
    return all(
        name in laws and (prior.startswith(f"{laws[name].name}(") or not same_family)
        for name, prior in pair.priors.items()
    )
