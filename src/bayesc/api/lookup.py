"""Conjugate priors by the name of the likelihood."""

import re
from pathlib import Path
from typing import Any

from bayesc import cache, families
from bayesc.conjugacy import registry
from bayesc.errors import SpecError, nearest
from bayesc.families import Family
from bayesc.report.algebra.document import Document, Line, Section

_OTHER_NAMES = {
    "Normal": "gaussian gauss norm",
    "MvNormal": "multivariatenormal multivariategaussian mvn multinormal mvgaussian",
    "MvStudentT": "multivariatet multivariatestudentt mvt",
    "StudentT": "t student studentst",
    "InverseGamma": "invgamma ig",
    "InverseWishart": "invwishart iw",
    "InverseGaussian": "invgauss invgaussian wald",
    "ScaledInvChiSquared": "scaledinversechisquared scaledinversechisquare scaledinvchi2",
    "ChiSquared": "chisquare chi2 chisq",
    "NegativeBinomial": "negbin negbinom negbinomial nbinom",
    "Binomial": "binom",
    "Exponential": "exp expon",
    "Laplace": "doubleexponential",
    "LogNormal": "lognorm",
    "Categorical": "multinoulli",
}


def lookup(likelihood: str | None = None, prior: str | None = None) -> Document:
    """A likelihood's conjugate priors; with a prior, whether it is one and why; with neither, the whole table."""
    if likelihood is None and prior is not None:
        raise SpecError("a prior is conjugate only to a likelihood", fix="name the likelihood first")
    registry.load_plugins()
    chosen = [_family(name) for name in (likelihood, prior) if name is not None]

    def compute() -> list[Any]:
        from bayesc.report.algebra import lookup as tables

        found = (tables.of_all, tables.of_likelihood, tables.of_pair)[len(chosen)](*chosen)
        return [[[title, list(map(list, lines))] for title, lines in found.sections], found.facts]

    if registry.added or len(families.names()) > len(families.built_in()):
        sections, facts = compute()  # the cache cannot tell when a plugin's code has changed
    else:
        sources = tuple(sorted(Path(__file__).parents[1].rglob("*.py")))
        sections, facts = cache.remember("lookup", " ".join(family.name for family in chosen), compute, sources)
    return Document([Section(title, [Line(*line) for line in lines]) for title, lines in sections], facts)


def _family(typed: str) -> Family:
    """Whatever its case, spaces and hyphens, and under the other names that it goes by."""
    known = {name.casefold(): name for name in families.names()}
    known = {other: name for name, others in _OTHER_NAMES.items() for other in others.split()} | known
    folded = re.sub(r"[\W_]|distribution$", "", str(typed).casefold())
    family = families.find(known.get(folded, str(typed)))
    if family is None:
        close = nearest(folded, known)
        fix = f"did you mean {known[close]}?" if close else f"choose one of {', '.join(families.names())}"
        raise SpecError(f"there is no family of distributions named {typed}", fix=fix)
    return family
