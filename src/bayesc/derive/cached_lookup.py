"""Conjugate priors by the name of the likelihood."""

from pathlib import Path
from typing import Any

from bayesc import cache, families
from bayesc.conjugacy.kernels import registry
from bayesc.derive.document import Document, Line, Section
from bayesc.errors import SpecError, nearest
from bayesc.families import Family
from bayesc.families.registry import WRAPPERS, folded, known_as, spellings


def lookup(likelihood: str | None = None, prior: str | None = None) -> Document:
    """A likelihood's conjugate priors; with a prior, whether it is one and why; with neither, the whole table."""
    if likelihood is None and prior is not None:
        raise SpecError("a prior is conjugate only to a likelihood", fix="name the likelihood first")
    registry.load_plugins()
    joint = [] if prior is None else _joint_prior(prior)
    chosen = [_family(name) for name in (likelihood, None if joint else prior) if name is not None]

    def compute() -> list[Any]:
        from bayesc.derive import lookup as tables

        if joint:
            found = tables.of_named_priors(chosen[0], joint)
        else:
            found = (tables.of_all, tables.of_likelihood, tables.of_pair)[len(chosen)](*chosen)
        return [[[title, list(map(list, lines))] for title, lines in found.sections], found.facts]

    if registry.added or len(families.names()) > len(families.built_in()):
        sections, facts = compute()  # the cache cannot tell when a plugin's code has changed
    else:
        sources = tuple(sorted(Path(__file__).parents[1].rglob("*.py")))
        sections, facts = cache.remember("lookup", repr([[family.name for family in chosen], joint]), compute, sources)
    return Document([Section(title, [Line(*line) for line in lines]) for title, lines in sections], facts)


def _family(typed: str) -> Family:
    if family := known_as(typed):
        return family
    plain = folded(typed)
    if law := next((name for name in WRAPPERS if name.casefold() == plain), None):
        fix = "write it in a spec, and `bayesc explain` says what is conjugate there"
        raise SpecError(f"{law} has no entry in the table of pairs, which lists plain families", fix=fix)
    close = nearest(plain, known := spellings(plain))
    fix = f"did you mean {known[close]}?" if close else f"choose one of {', '.join(families.names())}"
    raise SpecError(f"there is no family of distributions named {typed}", fix=fix)


def _joint_prior(typed: str) -> list[str]:
    """The parts of a name such as Normal-Inverse-Gamma, or Flat alone; none for any other."""
    plain = folded(typed)
    mean = next((name for name in ("normal", "gaussian") if plain.startswith(name)), "")
    spread = known_as(plain.removeprefix(mean)) if mean not in ("", plain) else None
    return ["Flat"] if plain == "flat" else ["Normal", spread.name] if spread else []
