"""Values given one by one, as `--set name=value` or as a mapping."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from bayesc.data.alignment import aligned
from bayesc.data.column import Column, Origin
from bayesc.data.wants import Want, listed
from bayesc.errors import DataError, check_type, in_shell, meant

Settings = Mapping[str, Any] | Sequence[str]

_FLAT_LIST = r'\[[^][",]+(,[^][",]+)*\]'


def bind_settings(wants: Sequence[Want], settings: Settings) -> dict[str, Column]:
    dataset: dict[str, Column] = {}
    if not settings:
        return dataset
    settings = [settings] if isinstance(settings, str) else settings
    check_type(settings, Mapping | Sequence, "set= takes a mapping, or texts like name=value", "write set={'n': 20}")
    known = {want.name: want for want in wants}
    pairs = settings.items() if isinstance(settings, Mapping) else [_parse(text, known) for text in settings]
    for name, value in aligned(pairs, wants):
        if name not in known:
            fix = meant(str(name), known, f"set only {listed(list(known))}, and nothing that the spec defines")
            raise DataError(f"{name} is set, but the spec does not use it as data", fix=fix)
        if name in dataset:
            raise DataError(f"{name} is set twice", fix="set it once")
        dataset[name] = Column.of(name, value, Origin("--set")).under(known[name].reading)
    return dataset


def _parse(setting: str, known: Mapping[str, Want]) -> tuple[str, Any]:
    name, equals, text = (part.strip() for part in str(setting).partition("="))
    name = name.strip("`")
    if not (name and equals and text):
        raise DataError(f"--set {setting} gives no value to a name", fix="write it as --set name=value")
    if not text.startswith(("[", '"')):
        if "," in text and name in known and not known[name].labels:
            raise DataError(
                f"--set {setting} is ambiguous: the comma may part values, group thousands or be a decimal mark",
                fix=f"write a list as {in_shell(f'{name}=[{text}]')}, and a number with a point and no commas",
            )
        return name, text
    try:
        return name, json.loads(text)
    except (ValueError, RecursionError):
        if re.fullmatch(_FLAT_LIST, text):  # a shell takes the quotes out of ["a","b"]
            return name, [cell.strip().strip("'") for cell in text[1:-1].split(",")]
        fix = f'write a list as "{name}=[1, 2, 3]" or "{name}=[a, b]"'
        raise DataError(f"--set {name}: {text[:60]} is not a JSON list", fix=fix) from None
