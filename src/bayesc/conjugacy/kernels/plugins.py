"""Families and rules from outside: a script calls `register`, and a package names an entry point."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from bayesc import cache, families
from bayesc.conjugacy.kernels.table import BUILT_IN, Kernel, added
from bayesc.errors import PluginError
from bayesc.families import Family

GROUP = "bayesc.plugins"

_loaded = False


def register(*items: Family | Kernel) -> None:
    """Adds families and rules, once all of them are proved. A false one raises `PluginError`, and none is added."""
    from bayesc.conjugacy.kernels import proof

    load()  # so that a name which an installed plugin has taken is refused
    for item in items:
        if not isinstance(item, Family | Kernel):
            raise PluginError(f"cannot register {item!r}", fix="give a bayesc.families.Family or a bayesc.Kernel")
        rivals = [other for other in items if isinstance(other, type(item))]
        rivals += [*BUILT_IN, *added.values()] if isinstance(item, Kernel) else [families.find(item.name) or item]
        if item.name in families.WRAPPERS or any(other.name == item.name and other is not item for other in rivals):
            raise PluginError(f"the name {item.name} is already taken", fix="choose another name")
        proof.prove(item)
    for item in items:
        if isinstance(item, Kernel):
            added[item.name] = item
        else:
            families.add(item)


def load() -> None:
    """Registers what each installed plugin offers, once. One that fails is named, and the others go on."""
    global _loaded
    if _loaded:
        return
    _loaded = True
    for name, module, attributes in cache.remember("plugins", _installed(), _entry_points):
        try:
            offer: object = import_module(module)
            for attribute in attributes:
                offer = getattr(offer, attribute)
            if attributes:  # a bare module registers for itself
                register(*(offer if isinstance(offer, Iterable) and not isinstance(offer, Kernel) else [offer]))
        except Exception as error:
            import logging

            cause = error if isinstance(error, PluginError) else f"{type(error).__name__}: {error}"
            logging.getLogger("bayesc").warning("the plugin %s (%s) is left out: %s", name, module, cause)


def _entry_points() -> list[list]:
    from importlib.metadata import entry_points

    targets = sorted((point.name, *point.value.partition("[")[0].partition(":")) for point in entry_points(group=GROUP))
    return [[name, module.strip(), path.replace(".", " ").split()] for name, module, _, path in targets]


def _installed() -> str:
    """Changes whenever an entry point could have, at a hundredth of the cost of reading them."""
    stamps = []
    for folder in sys.path:
        with suppress(OSError), os.scandir(folder or ".") as entries:
            for entry in entries:
                if entry.name.endswith(("-info", ".egg")):
                    with suppress(OSError):
                        stamps.append(f"{entry.path} {Path(entry, 'entry_points.txt').stat().st_mtime_ns}")
    return "\n".join(sorted(stamps))
