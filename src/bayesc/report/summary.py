"""The tables and sentences of an answer, which the terminal and the HTML report both show."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import Any, TypeVar

from bayesc.errors import listed
from bayesc.marginals import spell
from bayesc.report import numbers
from bayesc.report.tables import PrintedTable

Answer = Mapping[str, Any]  # what `run --json` prints
Entry = Mapping[str, Any]
T = TypeVar("T")

LONGEST_VECTOR = 20
_NO_EVIDENCE = (
    ", as a density such as Flat() is not normalised, an argument can leave its domain, or the data are only a summary"
)
_LONGEST_LABEL = 44
_LONGEST_TERM = 60
_MOST_MIXTURES, _LONGEST_MIXTURE = 6, 400
_MOST_INTERVALS = 3
_MARK = "*"
_BULK = "without tails of probability 1e-12, which make the true value infinite or undefined"
_HINT = ": --json lists them all"


def by_variable(entries: Mapping[str, Entry]) -> Iterator[list[str]]:
    """The keys of each variable's elements."""
    return (list(keys) for _, keys in groupby(entries, lambda key: (key.partition("[")[0], entries[key].get("role"))))


def methods(answer: Answer, most: int = 12) -> list[str]:
    """How each unknown was found, and why one has no closed form."""
    sentences: dict[tuple[str, str], list[str]] = {}
    for step in answer["steps"]:
        if step["rule"]:
            how = "exact" if step["method"] == "exact" else "integrated out"
            key = f"{how}: {step['title'] or step['rule']}", ""
        elif step["obstacle"]:
            key = f"{step['method']}: not conjugate", f": {_obstacle(step)} fits no kernel"
        else:
            key = step["method"] + ("" if answer["conjugate"] else ": not conjugate"), ""
        sentences.setdefault(key, []).extend(step["names"])
    lines = [
        f"{listed(list(dict.fromkeys(names)))}: {how.replace(': ', ', ', 1)}{why}"
        for (how, why), names in sentences.items()
    ]
    if len(lines) > most:
        lines[most - 1 :] = [f"and {len(lines) - most + 1} more: see `bayesc explain`"]
    return lines


def _obstacle(step: Entry) -> str:
    source = f"in the density of {step['source']}" if step.get("source") else ""
    if len(step["obstacle"]) > _LONGEST_TERM:
        return f"a term {source}".strip()
    return f"the term {step['obstacle']}" + (f", {source}," if source else "")


def formulas(answer: Answer) -> list[tuple[str, str]]:
    """With no data: each posterior in symbols, and its rule."""
    seen = list(dict.fromkeys(one["name"] for one in answer["data"]["observed"]))
    titles = {name: step["title"] for step in answer["steps"] if step["rule"] for name in step["names"]}
    found = []
    for key, entry in answer["variables"].items():
        if label := spell(entry):
            given, title = ", ".join([*entry.get("given", ()), *seen]), titles.get(key.partition("[")[0])
            found.append((f"{key}{f' | {given}' if given else ''} ~ {label}", f"exact: {title}" if title else "exact"))
        elif entry.get("note"):
            found.append((f"{key}: {entry['note']}", ""))
        found += [(f"    where {text}", "") for text in entry.get("where", ())]
    return found


def variables(
    answer: Answer, most: int, sketches: Callable[[list[str]], list[str]] | None = None, hint: str = _HINT
) -> PrintedTable:
    """A vector of more than `most` elements is abridged. `sketches` draws the density for some keys of one variable."""
    entries, rows = answer["variables"], []
    for keys in by_variable(entries):
        few = shown(keys, most)
        pictures = sketches(few) if sketches else [""] * len(few)
        block = [_row(key, entries[key], answer["method"], picture) for key, picture in zip(few, pictures, strict=True)]
        rows += with_gap(block, len(keys) + sum(entries[key].get("left_out", 0) for key in keys), hint)
    hdi = f"{numbers.percent(answer['level'])} HDI"
    header = ["variable", "role", "distribution", "mean", "sd", "median", hdi, "ESS", "R-hat", ""]
    return PrintedTable(header, rows, "<<<>>><>><")


def _row(key: str, entry: Entry, usual_method: str, picture: str) -> list[str]:
    unit, digits = unit_of(entry), 2 if entry["method"] == "mcmc" else 3
    label = spell(entry, 6) or ("" if entry["method"] == usual_method != "exact" else f"({entry['method']})")
    hdi, size, r_hat = entry["hdi"], entry.get("ess_bulk"), entry.get("r_hat")
    return [
        key,
        "" if entry.get("role", "parameter") == "parameter" else entry["role"],
        label if len(label) <= _LONGEST_LABEL else f"{entry['family']}(...)",
        _moment(entry["mean"], entry.get("bulk_mean"), unit, digits),
        _moment(entry["sd"], entry.get("bulk_sd"), unit, digits),
        _median(entry, unit, digits),
        numbers.intervals(hdi[:_MOST_INTERVALS], _finer(hdi, unit), digits) + " ..." * (len(hdi) > _MOST_INTERVALS),
        f"{size:.0f}" if isinstance(size, (float, int)) else "",
        f"{r_hat:.3f}" if isinstance(r_hat, (float, int)) else r_hat or "",
        picture,
    ]


def _moment(value: numbers.Value, bulk: float | None, unit: float, digits: int) -> str:
    return numbers.against(value, unit, digits) if bulk is None else numbers.against(bulk, unit, digits) + _MARK


def unit_of(entry: Entry) -> float:
    """The sd, unless the tails make it useless as a measure of the bulk."""
    lower, upper = (math.nan if end is None else float(end) for end in entry["eti"])
    sd = math.inf if entry["sd"] is None else float(entry["sd"])
    return sd if sd <= upper - lower or not upper > lower or isinstance(entry["median"], int) else (upper - lower) / 4


def _finer(hdi: Sequence[Sequence[numbers.Value]], unit: float) -> float:
    """Short intervals that lie far apart need more digits than the sd suggests."""
    return min([unit, *(b - a for a, b in hdi if isinstance(a, float) and isinstance(b, float) and b > a)])


def _median(entry: Entry, unit: float, digits: int) -> str:
    """That of a very skewed positive variable is not 0, however small beside the sd."""
    median, lower = entry["median"], entry["eti"][0]
    tiny = isinstance(median, float) and isinstance(lower, float) and 0 <= lower < median < unit / 10
    return numbers.number(median, digits) if tiny else numbers.against(median, unit, digits)


def queries(answer: Answer, most: int, hint: str = _HINT) -> PrintedTable:
    entries, rows = answer["queries"], []
    for keys in by_variable(entries):
        block = [[key, *query_cells(entries[key]), entries[key]["method"]] for key in shown(keys, most)]
        rows += with_gap(block, len(keys), hint)
    return PrintedTable(["query", "value", "error", "method"], rows, "<>><")


def query_cells(entry: Entry) -> tuple[str, str]:
    """The value, and its error if that shows in the digits printed."""
    value, error = entry["value"], entry["error"]
    if "bulk_value" in entry:
        return numbers.number(entry["bulk_value"], 3) + _MARK, ""
    if not isinstance(value, float | int):
        return numbers.number(value), ""
    if isinstance(error, float) and error > 1e-6 * abs(value) and (error > 1e-9 or entry["method"] == "mcmc"):
        return "0" if abs(value) < error / 100 else numbers.against(value, error, 2), f"± {error:.2g}"
    if 0 < 1 - value < 1e-4:  # a probability that is not quite 1
        return f"{value:.{min(2 - math.floor(math.log10(1 - value)), 15)}f}", ""
    return numbers.number(value, 6), ""


def shown_of(count: int, most: int) -> list[int]:
    """The positions that a table shows: all, or of more than `most` the first and the last few."""
    return [*range(count)] if count <= most else [*range(most // 4), *range(count - most // 4, count)]


def shown(items: Sequence[T], most: int) -> list[T]:
    return [items[i] for i in shown_of(len(items), most)]


def with_gap(rows: list[list[str]], count: int, hint: str = _HINT) -> list[list[str]]:
    """Those rows, and between them a remark on the rest of the `count`."""
    half = len(rows) // 2
    return [*rows[:half], [f"... {count - len(rows):,} more{hint}"], *rows[half:]] if count > len(rows) else rows


def observed(answer: Answer) -> str:
    rows: dict[str, list[int]] = {}
    for one in answer["data"]["observed"]:
        used, missing = rows.get(one["name"], (0, 0))
        rows[one["name"]] = [used + one["rows"], missing + one["missing"]]
    gaps = {name: f" ({missing:,} missing)" if missing else "" for name, (_, missing) in rows.items()}
    return listed([f"{name} on {numbers.counted(used, 'row')}{gaps[name]}" for name, (used, _) in rows.items()])


def roles(answer: Answer) -> str:
    names: dict[str, list[str]] = {}
    for name, role in answer["data"]["roles"].items():
        names.setdefault(role, []).append(name)
    return "; ".join(f"{listed(these, 12)} ({role})" for role, these in names.items())


def evidence(answer: Answer) -> str:
    value, error = answer.get("log_evidence"), answer.get("log_evidence_error")
    if not isinstance(value, float | int):
        return "none"
    if isinstance(error, float) and error > 1e-4:
        return f"{numbers.against(value, error, 2)} ± {error:.2g}"
    return f"{value:z.4f}"


def diagnostics(answer: Answer) -> str:
    """The worst of the sampler's checks."""
    entries = (each for entry in answer["variables"].values() for each in (entry, *entry.get("least_mixed", ())))
    sampled = [entry for entry in entries if entry.get("r_hat") is not None]
    if not sampled:
        return ""
    bulk, tail = (
        min((float(e[key]) for e in sampled if e[key] is not None), default=0) for key in ("ess_bulk", "ess_tail")
    )
    found = [
        ", ".join(dict.fromkeys(entry["sampler"] for entry in sampled)),
        f"greatest R-hat {max(float(entry['r_hat']) for entry in sampled):.3f}",
        f"least ESS {bulk:,.0f} in the bulk and {tail:,.0f} in the tails",
    ]
    if "divergences" in answer:
        found.append(numbers.counted(answer["divergences"], "divergence"))
    return "; ".join(found)


def _steps(time: Entry) -> str:
    apart = {"1": "1 apart", "level": "its declared levels"}.get(time["step"], f"a {time['step']} apart")
    return f"{time['column']} from {time['first']} to {time['last']}, {apart}"


def _mixtures(entries: Mapping[str, Entry]) -> list[tuple[str, str]]:
    """The weights and parts of the first few mixtures that are too long for the table."""
    mixtures = (key for key, entry in entries.items() if entry.get("family") == "Mixture" and "hdi" in entry)
    spelt = ((key, spell(entries[key], 6) or "") for key in islice(mixtures, _MOST_MIXTURES))
    return [(key, text) for key, text in spelt if _LONGEST_LABEL < len(text) <= _LONGEST_MIXTURE]


def facts(answer: Answer) -> list[tuple[str, str]]:
    """What goes under the tables."""
    why = _NO_EVIDENCE if answer.get("log_evidence") is None else ""
    entries, data, seen = [*answer["variables"].values(), *answer["queries"].values()], answer["data"], observed(answer)
    found = [
        (_MARK, _BULK if any("bulk_mean" in e or "bulk_sd" in e or "bulk_value" in e for e in entries) else ""),
        *_mixtures(answer["variables"]),
        ("observed", seen),
        ("data", roles(answer)),
        *(("steps", _steps(one)) for one in data.get("time", ())),
        ("sheet", ", ".join(data.get("sheets", ()))),
        *(("joined", f"{one['table']} on {' and '.join(one['key'])}") for one in data.get("joins", ())),
        ("log evidence", evidence(answer) + why if seen else ""),
        ("sampler", diagnostics(answer)),
        *(("warning", text) for text in answer["warnings"]),
    ]
    return [(name, text) for name, text in found if text]
