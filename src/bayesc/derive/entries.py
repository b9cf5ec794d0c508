"""What `lookup` says of one conjugate pair, and of one argument's Jeffreys prior."""

from functools import partial
from itertools import product
from math import isclose, log, pi
from typing import Any

from bayesc import families
from bayesc.conjugacy.jeffreys import prior as jeffreys
from bayesc.derive.document import Line
from bayesc.derive.formal import marginal
from bayesc.derive.pairs import Pair, call_with
from bayesc.derive.posteriors import DIMENSION, Posteriors
from bayesc.derive.symbolic import described
from bayesc.derive.weight import before_data, weight
from bayesc.derive.writer import Writer
from bayesc.errors import BayesError
from bayesc.expr import Node, ops, substitute, walk
from bayesc.families import Family, Law, Plain
from bayesc.model.graph import WIDTH
from bayesc.notation.text import Notation
from bayesc.plan.part import Conditional

_PI = ops.data("pi", None)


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
            subject = posteriors.subjects.get(name, name) if given else name
            lines += write.law("" if i else words, subject, law, [*sorted(law.unknowns), *given], spelt=not given)
    lines += write.where(*laws.values())
    predictive = _predictive(posteriors, priors)
    if predictive:
        each = "predictive, each" if outcome.law.domain.rank and not predictive.domain.rank else "predictive"
        lines += write.law(each, "y", predictive)
    lines += _evidence(write, all(law.proper for law in priors.values()))
    for name, law in laws.items():
        lines += _pseudo_data(write, name, priors[name]) if law.name == priors[name].name else []
    facts = {
        "likelihood": pair.likelihood,
        "family": pair.family.name,
        "priors": dict(pair.priors),
        "spec": pair.spec,
        "posterior": {posteriors.key(name, name): described(law, posteriors.text) for name, law in laws.items()},
        "where": [line.text for line in write.where(*laws.values())],
        "log_evidence": next((line.text for line in lines if line.words == "log evidence"), None),
        "predictive": predictive and described(predictive, posteriors.text),
    }
    return lines, facts


def _predictive(posteriors: Posteriors, priors: dict[str, Law]) -> Law | None:
    (outcome,), quantities = posteriors.graph.observations, posteriors.graph.quantities
    chain = [Conditional(quantities[name].node, law) for name, law in priors.items()]
    if any(node.op == "matmul" for node in walk(outcome.law.nodes())):
        return None  # it is that of the plain pair, at the mean and the covariance of X @ b
    new = ops.unknown("y", outcome.value.shape[outcome.value.ndim - outcome.law.domain.rank :])
    whole = _of_vector(outcome.law, chain) if new.shape and all(one.node.shape for one in chain) else None
    found = posteriors.written(whole or marginal(new, [*chain, Conditional(new, outcome.law)]))
    return None if found is None or found.unknowns else found


def _evidence(write: Writer, proper: bool) -> list[Line]:
    posteriors = write.posteriors
    if not proper:
        return [Line("there is no evidence under an improper prior")]
    if any(x.shape == (WIDTH, WIDTH) for x in posteriors.text.symbols):
        return [Line("the evidence is the ratio of the posterior's normaliser to the prior's and the likelihood's")]
    evidence = posteriors.formula(ops.add(*(part.log_density for part in posteriors.formal.parts)))
    named = {
        number: k / 2 * ops.log(scale * _PI)
        for number in walk([evidence])
        for k, scale in product((-1, 1), (2, 0.5))
        if number.op == "number" and isclose(number.attr, k / 2 * log(scale * pi), rel_tol=1e-13)
    }
    return write.formula("log evidence", substitute(evidence, named))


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
    return law.map(lambda node: substitute(node, {WIDTH.formula: DIMENSION}))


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
            has_prior = any(str(node.attr).endswith("0") for node in walk([gain]) if node.op == "data")
            if before in hyperparameters and not has_prior:
                lines += write.line("" if lines else "as pseudo-data", partial(_likened, before, gain))
    if posterior.name in ("Normal", "MvNormal"):
        lines.append(Line(f"the prior of {name} is what earlier rows centred on its mean would give"))
    found = weight(posteriors, posterior)
    return lines + (write.formula("prior sample size" + f" of {name}" * several, found.prior) if found else [])


def jeffreys_prior(family: Family, key: str, arguments: dict[str, str]) -> tuple[list[Line], str | None]:
    """For one argument, with the others known; and the same as text, or None if there is none."""
    law = call_with(family, key, arguments)
    stand_in = Pair(families.NORMAL, {"mu": key, "sigma": "1"}, {key: "Flat()"})
    x, write = law.written[key], Writer(Posteriors(stand_in.graph()))
    try:
        prior = jeffreys.prior(x, [(law, law.shape, None)], with_mass=False)
    except BayesError as error:
        return [Line(error.cause)], None
    density = prior.log_density(x)
    if any(node.op == "call" for node in walk([density])):
        return [Line(f"{key}: its information has no closed form, and is found by quadrature")], "by quadrature"
    if isinstance(prior, Plain):
        lines = write.law(key, key, prior)
    elif x.ndim == 2:  # the exponent holds the side of the trial matrix
        determinant = ops.apply("exp", ops.logdet(x))
        lines = write.proportional(key, [key], (), ops.apply("pow", determinant, -(DIMENSION + 1) / 2))
    else:
        lines = write.density(key, [key], (), [density], [key])
    return lines, lines[0].text if lines else None
