"""What `lookup` says: the pairs of one likelihood, the verdict on one prior, or the whole table."""

from itertools import takewhile
from typing import Any

from bayesc import families
from bayesc.derive import entries, pairs
from bayesc.derive.document import Document, Line, Section
from bayesc.derive.explanation import explanation
from bayesc.derive.pairs import Pair
from bayesc.errors import BayesError
from bayesc.families import Family
from bayesc.plan import plan

_KEY = Section(
    "how to read this",
    [
        Line("y is a sample of n rows, but one count of n trials for a Binomial or a Multinomial"),
        Line("d is the length of one y; X and V are known matrices, and C is a known vector"),
        Line("the predictive is that of one new value before any data; after them, it takes the posterior's arguments"),
    ],
)


def of_likelihood(family: Family) -> Document:
    found = pairs.pairs(family)
    sections, facts = _sections(found)
    slots = dict(pairs.slots(family))
    served = {key for pair in found for key, text in pair.arguments.items() if text in pair.priors or "(" in text}
    served |= {key for form in family.spellings if not served.isdisjoint(form.takes) for key in form.gives}
    unserved = [key for key in family.arguments if key not in served]
    for whole, remedy in ((False, "a grid or MCMC serves any prior"), (True, "a sum over its values serves any prior")):
        if keys := [key for key in unserved if family.keywords[key].discrete == whole]:
            sections.append(Section(f"no rule for {', '.join(keys)}", [Line(remedy)]))
    priors = {key: entries.jeffreys_prior(family, key, arguments) for key, arguments in slots.items()}
    sections.append(Section("Jeffreys priors", [line for lines, _ in priors.values() for line in lines]))
    jeffreys = {key: text for key, (_, text) in priors.items()}
    return Document(sections + [_KEY] * bool(found), {"likelihood": family.name, "pairs": facts, "jeffreys": jeffreys})


def _sections(found: list[Pair]) -> tuple[list[Section], list[dict[str, Any]]]:
    derived = [entries.derived(pair) for pair in found]
    sections = [Section(_title(pair), lines) for pair, (lines, _) in zip(found, derived, strict=True)]
    return sections, [facts for _, facts in derived]


def _title(pair: Pair) -> str:
    priors = " and ".join(f"{prior.partition('(')[0]} for {name}" for name, prior in pair.priors.items())
    return f"{pair.likelihood}: {priors}"


def of_pair(family: Family, prior: Family) -> Document:
    """The prior is tried on each argument whose values it could be."""
    sections, verdicts, listed = [], {}, pairs.pairs(family)
    for key, arguments in pairs.slots(family):
        domain = family.keywords[key]
        if (domain.rank, domain.discrete) != (prior.support.rank, prior.support.discrete):
            continue
        pair = Pair(family, arguments, {key: pairs.prior_of(prior)})
        pair = next((known for known in listed if known.priors == pair.priors), pair)
        try:
            graph = pair.graph()
            found = explanation(graph, plan(graph), lambda part: "grid" if part.free else "exact")
        except BayesError as error:
            verdicts[key] = {"conjugate": False, "reason": error.cause}
            sections.append(Section(f"no, for {key}", [Line(error.cause)]))
            continue
        facts = found.facts["variables"][key]
        verdicts[key] = {"conjugate": found.facts["conjugate"]} | {k: v for k, v in facts.items() if k != "method"}
        title = found.sections[0].title.partition(": ")[2]
        title = "no rule, but a sum gives its posterior" if domain.discrete else title
        sections.append(Section(f"{'yes' if facts['rule'] else 'no'}, for {key}: {title}", found.sections[0].lines))
    if not sections:
        sections = [Section("no", [Line(f"no argument of {family.name} takes the values of a {prior.name}")])]
    conjugate = any(verdict["conjugate"] for verdict in verdicts.values())
    sections.sort(key=lambda section: not section.title.startswith("yes"))
    return Document(
        sections, {"likelihood": family.name, "prior": prior.name, "conjugate": conjugate, "arguments": verdicts}
    )


def of_named_priors(family: Family, names: list[str]) -> Document:
    """For a prior that is no single family: Flat, or a joint one such as Normal-InverseGamma."""
    wanted = {"MvNormal" if name == "Normal" and family.support.rank else name for name in names}
    found = [pair for pair in pairs.pairs(family) if {p.partition("(")[0] for p in pair.priors.values()} == wanted]
    sections, facts = _sections(found)
    sections = [section._replace(title=f"yes: {section.title}") for section in sections]
    prior, missed = "-".join(names), Line(f"`bayesc lookup {family.name}` lists its pairs, and this is none of them")
    verdict = {"likelihood": family.name, "prior": prior, "conjugate": bool(found), "pairs": facts}
    return Document([*sections, _KEY] if found else [Section("no", [missed])], verdict)


def of_all() -> Document:
    found = [pair for name in families.names() if (family := families.find(name)) for pair in pairs.pairs(family)]
    sections, facts = _sections(found)
    brief = [Section(title, list(takewhile(lambda line: "evidence" not in line.words, own))) for title, own in sections]
    return Document([*brief, _KEY], {"pairs": facts})
