"""Every name that a spec may call, with the ways to write it, gathered from the registries for editors and colours."""

from functools import cache
from typing import Literal, NamedTuple

from bayesc import families
from bayesc.families import WRAPPERS, Family
from bayesc.families.registry import built_in
from bayesc.model.spec.signatures import QUERIES, SIGNATURES
from bayesc.numerics.processes.kernels import SHAPES

Kind = Literal["family", "law", "kernel", "function", "query"]


class Usage(NamedTuple):
    text: str
    description: str
    arguments: tuple[tuple[str, str], ...]  # each name, with the values that it may take


@cache
def built_in_words() -> dict[str, Kind]:
    groups: dict[Kind, list[str]] = {
        "family": [*built_in()],
        "law": [*WRAPPERS],
        "kernel": [*SHAPES],
        "function": [*SIGNATURES],
        "query": [*QUERIES],
    }
    return {name: kind for kind, names in groups.items() for name in names}


def words() -> dict[str, Kind]:
    """With the families of plugins."""
    return {**dict.fromkeys(families.names(), "family"), **built_in_words()}


def usages(name: str) -> list[Usage]:
    """The usual one is first. There is none for an unknown name."""
    if name in SIGNATURES:
        signature = SIGNATURES[name]
        shown = [one.partition("=")[0] for one in signature.usage[len(name) + 1 : -1].split(", ")]
        arguments = dict.fromkeys([*shown, *signature.keywords], "")
        return [Usage(signature.usage, signature.description, tuple(arguments.items()))]
    if name in SHAPES:
        own = SHAPES[name].arguments
        text, description = f"{name}({', '.join(own)})", "a kernel of a GaussianProcess"
        return [Usage(text, description, tuple((one, families.POSITIVE.words) for one in own))]
    if name in WRAPPERS:
        law = families.wrapper(name)
        description = (law.__doc__ or "").strip().partition("\n")[0]
        return [Usage(law.form.usage, description, tuple((one, "") for one in law.form.arguments))]
    return _of_family(family) if (family := families.find(name)) else []


def keywords(name: str) -> list[str]:
    """Those that a call of it may hold."""
    if name in SIGNATURES:
        return list(SIGNATURES[name].keywords)
    own = [argument for usage in usages(name) for argument, _ in usage.arguments]
    return list(dict.fromkeys([*own, *(("size", "weight") if own and name not in SHAPES else ())]))


def _of_family(family: Family) -> list[Usage]:
    forms = [family.arguments]
    for spelling in family.spellings:
        parts = [spelling.takes if key in spelling.gives else {key: one} for key, one in family.arguments.items()]
        forms.append({key: domain for part in parts for key, domain in part.items()})
    found = []
    for form in forms:
        by_keyword, written = family.keywords_only, []
        for place, key in enumerate(form):
            by_keyword = by_keyword or [key] != list(family.arguments)[place : place + 1]
            written.append(f"{key}=" if by_keyword else key)
        arguments = tuple((key, domain.words) for key, domain in form.items())
        found.append(Usage(f"{family.name}({', '.join(written)})", f"each value is {family.support.words}", arguments))
    return found
