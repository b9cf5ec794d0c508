"""The conjugate pairs of a likelihood. None is listed: the matcher proposes each, and the planner solves it."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from bayesc import families, model, syntax
from bayesc.conjugacy import jeffreys, registry
from bayesc.errors import BayesError
from bayesc.expr import Node, ops, push_takes, show, substitute, walk
from bayesc.families import Family, Law, Plain
from bayesc.model.graph import Graph
from bayesc.plan.part import Conditional
from bayesc.report.algebra.conjugates import Conjugate, conjugates
from bayesc.report.algebra.document import Line
from bayesc.report.algebra.formal import marginal
from bayesc.report.algebra.notation import Notation
from bayesc.report.algebra.posteriors import Posteriors
from bayesc.report.algebra.weight import before_data, weight
from bayesc.report.algebra.writer import Writer
from bayesc.report.symbolic import described

_SPECIAL_VALUES = (0, 1)  # another argument may have to be one of these: Uniform(0, x), Beta(x, 1)
_SIDE = ops.data("d", None)


class Pair(NamedTuple):
    """A spec in symbols, whose outcome is `y`."""

    family: Family
    arguments: Mapping[str, str]  # the likelihood's, by keyword
    priors: Mapping[str, str]  # the distribution of each unknown

    @property
    def likelihood(self) -> str:
        positional = [] if self.family.keywords_only else list(self.family.arguments)
        written, by_keyword = [], False
        for position, (key, value) in enumerate(self.arguments.items()):
            by_keyword = by_keyword or [key] != positional[position : position + 1] or key in self.family.named
            written.append(f"{key}=" * by_keyword + value)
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
        is_link = form.takes[new[0]].lower == -float("inf") and form.takes[new[0]].kind == "real" and not registry.added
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
    return single + [pair for pair in _joint(single) if _is_closed(pair)]


def _variants(family: Family, key: str, arguments: dict[str, str]) -> Iterator[dict[str, str]]:
    yield arguments
    others = [other for other in arguments if other != key]
    for value in _SPECIAL_VALUES if len(others) == 1 and not family.keywords[others[0]].discrete else ():
        if family.keywords[others[0]].contains(value):
            yield arguments | {others[0]: str(value)}


def _call(family: Family, key: str, arguments: dict[str, str]) -> Plain:
    """With `key` unknown, and each other argument a number or a symbol."""

    def node(keyword: str, text: str) -> Node:
        shape = (2,) * family.keywords[keyword].rank
        if text == key:
            return ops.unknown(key, shape)
        return ops.number(int(text)) if text.isdigit() else ops.data(text, None, shape)

    return family(**{keyword: node(keyword, text) for keyword, text in arguments.items()})


def _proposed(family: Family, key: str, arguments: dict[str, str]) -> Iterator[Pair]:
    law = _call(family, key, arguments)
    density = push_takes(law.log_density(ops.data("y", None, (2,) * family.support.rank)))
    domain = family.keywords[key]
    moves = any(key in end.unknowns for end in law.bounds()) and not family.periodic
    for found in conjugates(
        [density], law.written[key], families.POSITIVE if moves and not domain.discrete else domain
    ):
        yield _pair(family, key, arguments, found)


def _pair(family: Family, key: str, arguments: dict[str, str], found: Conjugate) -> Pair:
    if found.kernel is None or found.kernel.outer is None:
        return Pair(family, arguments, {key: prior_of(found.family)})
    return Pair(
        family, arguments | {key: show(found.kernel.outer(ops, ops.unknown("v")))}, {"v": prior_of(found.family)}
    )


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


def _is_closed(pair: Pair) -> bool:
    """Whether each unknown's posterior is of its prior's family."""
    try:
        laws = Posteriors(pair.graph()).in_turn
    except BayesError:
        return False
    return all(name in laws and prior.startswith(f"{laws[name].name}(") for name, prior in pair.priors.items())


def derived(pair: Pair) -> tuple[list[Line], dict[str, Any]]:
    """The update, the predictive, the evidence and the prior as pseudo-data: as lines, and as plain data."""
    posteriors = Posteriors(pair.graph())
    write, graph, lines = Writer(posteriors), posteriors.graph, []
    priors = {name: law for name in pair.priors if (law := graph.quantities[name].law)}
    laws = {name: law for name in priors if (law := posteriors.best(name, closed=False))}
    (outcome,) = graph.observations
    lines += write.law("likelihood", "y", outcome.law, spelt=True)
    for words, group, given in (("prior", priors, []), ("posterior", laws, ["y"])):
        for i, (name, law) in enumerate(group.items()):
            lines += write.law("" if i else words, name, law, [*sorted(law.unknowns), *given], spelt=not given)
    lines += write.where(*laws.values())

    new = ops.unknown("y", outcome.value.shape[outcome.value.ndim - outcome.law.domain.rank :])
    chain = [Conditional(graph.quantities[name].node, law) for name, law in priors.items()]
    whole = _of_vector(outcome.law, chain) if new.shape else None
    predictive = posteriors.written(whole or marginal(new, [*chain, Conditional(new, outcome.law)]))
    predictive = None if predictive is None or predictive.unknowns else predictive
    if predictive:
        each = "predictive, each" if new.shape and not predictive.domain.rank else "predictive"
        lines += write.law(each, "y", predictive)
    if posteriors.hides_a_length:
        lines.append(
            Line("the evidence is the ratio of the posterior's normaliser to the prior's and the likelihood's")
        )
    else:
        evidence = posteriors.formula(ops.add(*(part.log_density for part in posteriors.formal.parts)))
        lines += write.formula("log evidence", evidence)
    for name in laws:
        lines += _pseudo_data(write, name, priors[name])
    facts = {
        "likelihood": pair.likelihood,
        "family": pair.family.name,
        "priors": dict(pair.priors),
        "spec": pair.spec,
        "posterior": {name: described(law, posteriors.text) for name, law in laws.items()},
        "where": [line.text for line in write.where(*laws.values())],
        "predictive": predictive and described(predictive, posteriors.text),
    }
    return lines, facts


def _of_vector(law: Law, priors: list[Conditional]) -> Law | None:
    """The joint predictive, from the compounds that the families declare. The marginals' own laws are by element."""
    for x, prior in ((one.node, one.law) for one in reversed(priors)):
        assert isinstance(law, Plain) and isinstance(prior, Plain)
        arguments = dict(zip(law.family.arguments, law.args, strict=True))
        key = next(key for key, argument in arguments.items() if x.attr in argument.unknowns)
        argument = arguments.pop(key)
        if x.ndim == 2:  # a multiple of a covariance, or of the inverse of a precision, is InverseWishart
            inverted = prior.name == "Wishart" and argument is not x
            multiple = ops.core(substitute(argument, {ops.inv(x) if inverted else x: ops.ONE}))
            spread = multiple * (ops.inv(prior.args[1]) if inverted else prior.args[1])
            prior = (families.INVERSE_WISHART if inverted else prior.family)(prior.args[0], spread)
        facts = [fact for fact in families.compounds() if fact[:3] == (law.name, key, prior.name)]
        if not facts or not (compound := facts[0].law(*prior.args, *arguments.values())):
            return None
        law = compound
    return law.map(lambda node: substitute(node, {ops.number(1 - model.SYMBOLIC_WIDTH): 1 - _SIDE}))


def _likened(hyperparameter: Node, statistic: Node, n: Notation) -> str:
    return f"{n(hyperparameter)} {n.signs['like']} {n(statistic)}"


def _pseudo_data(write: Writer, name: str, prior: Law) -> list[Line]:
    """A hyperparameter to which the data add a statistic is that statistic of imagined earlier data."""
    posteriors, lines = write.posteriors, list[Line]()
    posterior, several = posteriors.in_turn[name], len(posteriors.in_turn) > 1
    if isinstance(posterior, Plain) and isinstance(prior, Plain) and name not in posteriors.symbols:
        hyperparameters = {node for node in walk(prior.args) if node.op == "data"}
        for argument in posterior.args:
            before = ops.core(posteriors.formula(before_data(argument)))
            gain = posteriors.formula(argument - before)
            if before in hyperparameters and not any(
                str(node.attr).endswith("0") for node in walk([gain]) if node.op == "data"
            ):
                lines += write.line("" if lines else "as pseudo-data", partial(_likened, before, gain))
    if posterior.name in ("Normal", "MvNormal"):
        lines.append(Line(f"the prior of {name} is what earlier rows centred on its mean would give"))
    found = weight(posteriors, posterior)
    return lines + (write.formula("prior sample size" + f" of {name}" * several, found.prior) if found else [])


def jeffreys_prior(family: Family, key: str, arguments: dict[str, str]) -> tuple[list[Line], str | None]:
    """For one argument, with the others known; and the same as text, or None if there is none."""
    law = _call(family, key, arguments)
    x, write = (
        law.written[key],
        Writer(Posteriors(Pair(families.NORMAL, {"mu": key, "sigma": "1"}, {key: "Flat()"}).graph())),
    )
    try:
        prior = jeffreys.prior(x, [(law, law.shape, None)])
    except BayesError as error:
        return [Line(error.cause)], None
    log = prior.log_density(x)
    if any(node.op == "call" for node in walk([log])):
        return [Line(f"{key}: its information has no closed form, and is found by quadrature")], "by quadrature"
    if isinstance(prior, Plain):
        lines = write.law(key, key, prior)
    elif x.ndim == 2:  # the exponent holds the side of the trial matrix
        lines = write.proportional(key, [key], (), ops.apply("pow", ops.apply("exp", ops.logdet(x)), -(_SIDE + 1) / 2))
    else:
        lines = write.density(key, [key], (), [log], [key])
    return lines, lines[0].text if lines else None
