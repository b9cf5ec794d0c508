"""Finds families by name. A built-in one is the module of `table/` that spells its name in snake case."""

import os
import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path

from bayesc.errors import PluginError
from bayesc.families.family import Compound, Family
from bayesc.families.laws import Law

# The laws that are no family, and the module of `laws/` that holds each.
WRAPPERS = {
    "Censored": "censored",
    "Density": "density",
    "Flat": "improper",
    "GaussianProcess": "gaussian_process",
    "ICAR": "icar",
    "Jeffreys": "improper",
    "LKJ": "lkj",
    "Mixture": "mixture",
    "Ordered": "ordered",
    "Point": "mixture",
    "Shifted": "shifted",
    "Truncated": "truncated",
}

_INITIALS = {"gev": "GEV"}

_added: dict[str, Family] = {}
_loaders: list[Callable[[], object]] = []


@cache
def built_in() -> dict[str, str]:
    """The module of each built-in family, by the family's name."""
    stems = [file[:-3] for file in os.listdir(Path(__file__).parent / "table") if file.endswith(".py")]  # noqa: PTH208
    return {_INITIALS.get(stem) or stem.title().replace("_", ""): stem for stem in sorted(stems) if stem != "__init__"}


@cache
def named(name: str) -> Family:
    """A built-in family, imported on first use."""
    stem = built_in()[name]
    return getattr(import_module(f"bayesc.families.table.{stem}"), stem.upper())


def wrapper(name: str) -> type[Law]:
    """One of `WRAPPERS`, imported on first use."""
    return getattr(import_module(f"bayesc.families.laws.{WRAPPERS[name]}"), name)


def find(name: str) -> Family | None:
    if name in built_in():
        return named(name)
    if name not in _added:
        _load()
    return _added.get(name)


def names() -> list[str]:
    """Of all the families, with those of plugins."""
    _load()
    return sorted([*built_in(), *_added])


def known_as(typed: str) -> Family | None:
    """The family that has this name or this other name, whatever its case, spaces and hyphens."""
    name = spellings(folded(typed)).get(folded(typed))
    return find(name) if name else None


def spellings(wanted: str) -> dict[str, str]:
    """The families' names by their folded spellings. Other names are read only if needed: they load every family."""
    known = {folded(name): name for name in names()}
    if wanted in known:
        return known
    found = filter(None, map(find, known.values()))
    return {other: family.name for family in found for other in family.other_names} | known


def folded(typed: str) -> str:
    return re.sub(r"[\W_]|distribution$", "", str(typed).casefold())


def add(family: Family) -> None:
    if family.name in built_in() or family.name in WRAPPERS or _added.get(family.name, family) is not family:
        raise PluginError(f"there is already a distribution named {family.name}", fix="give the family another name")
    _added[family.name] = family


def on_unknown_name(loader: Callable[[], object]) -> None:
    """Calls `loader` once, when a family that is not built in is first asked for."""
    _loaders.append(loader)


def compounds() -> list[Compound]:
    """Every compound fact of the built-in families and of those added so far."""
    return [*_built_in_compounds(), *(fact for family in _added.values() for fact in family.compounds)]


@cache
def _built_in_compounds() -> list[Compound]:
    return [fact for name in built_in() for fact in named(name).compounds]


def _load() -> None:
    while _loaders:
        _loaders.pop(0)()
