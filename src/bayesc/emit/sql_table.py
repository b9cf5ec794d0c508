"""The frame of an emitted query: the steps that read, check and group a table."""

from collections.abc import Iterable, Mapping, Sequence, Set

from bayesc.emit.dialects import Dialect
from bayesc.emit.samples import Declared, Grouping
from bayesc.errors import MethodError
from bayesc.expr import Dimension
from bayesc.notation.text import Unwritable

Columns = dict[str, str]  # each name, with its formula


def _select(items: Iterable[str], rest: str) -> str:
    return "SELECT\n" + ",\n".join(f"    {item}" for item in items) + f"\n{rest}"


def _named(columns: Columns) -> list[str]:
    return [f"{formula} AS {name}" for name, formula in columns.items()]


class Steps:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.typed: Columns = {}
        self.checked: Columns = {}
        self.uses: list[str] = []  # for each outcome, the condition that it uses a row
        self.windows: Columns = {}
        self._row_faults: list[str] = []
        self._result_faults: list[str] = []
        self._names: set[str] = set()
        self._texts: dict[str, str] = {}
        self._read: dict[str, str] = {}

    def add(self, step: Columns, stem: str, formula: str) -> str:
        """The name of the column of that step which holds the formula."""
        name = next((name for name, other in step.items() if other == formula), None) or self.unused(stem)
        step[name] = formula
        return name

    def unused(self, stem: str) -> str:
        """A quoted name that no other column has, in any case."""
        stem = stem.encode()[:50].decode(errors="ignore").strip()  # PostgreSQL cuts a name at 63 bytes
        name, count = stem, 1
        while name.casefold() in self._names:
            count += 1
            name = f"{stem} {count}"
        self._names.add(name.casefold())
        return self.dialect.identifier(name)

    def cell(self, column: str) -> str:
        """With its table's name, or a database could take a quoted name that it lacks for a string."""
        other = self._read.setdefault(column.casefold() if self.dialect.ignores_case else column, column)
        if other != column:
            raise MethodError(f"SQL takes {other} and {column} for one column", fix="rename one of them")
        return f"data.{self.dialect.identifier(column)}"

    def number(self, column: str) -> str:
        return self.add(self.typed, column, self.dialect.number.format(self.cell(column)))

    def text(self, column: str, levels: Sequence[str] | None, is_compared: bool) -> str:
        """Its labels, with no outer spaces and no trailing .0. Those of a missing value are NULL or empty."""
        if column not in self._texts:
            dialect = self.dialect
            text = f"TRIM(REPLACE({dialect.text.format(self.cell(column))}, '\xa0', ' '))"
            if not any(level.endswith(".0") for level in levels or ()):
                text = (
                    f"CASE WHEN {text} LIKE '%.0' THEN SUBSTR({text}, 1, {dialect.length}({text}) - 2) ELSE {text} END"
                )
            self._texts[column] = self.add(self.typed, f"{column} text", text)
        text = self._texts[column]
        if levels:
            listed = ", ".join(map(self.dialect.string, levels))
            self.refuse_row(f"{text} IN ({listed})", f"{column} must be one of its declared levels", f"{text} <> ''")
        elif is_compared:
            self.refuse_row(
                f"{text} <> 'NA'", f"{column} holds NA: make it NULL, or declare its levels", f"{text} <> ''"
            )
        return text

    def has_label(self, column: str, label: str, levels: Sequence[str] | None) -> str:
        """1 or 0, and NULL where the column is missing. A label that it never has is most likely a slip."""
        if levels and label not in levels:
            raise MethodError(f"{column} has no level {label}", fix=f"choose one of {', '.join(levels[:12])}")
        text = self.text(column, levels, is_compared=True)
        test = f"{text} = {self.dialect.string(label.removesuffix('.0') if not levels else label)}"
        if not levels:
            message = f"{column} is never {label}: correct that, or declare its levels in the spec"
            self.refuse_row(f"(SELECT COUNT(*) FROM typed WHERE {test}) > 0", message)
        return f"CAST(CASE WHEN {test} THEN 1 WHEN {text} <> '' THEN 0 END AS {self.dialect.double})"

    def _fault(self, holds: str, message: str) -> str:
        return f"CASE WHEN {holds} THEN 1 ELSE 0 END = 0 THEN {self.dialect.string(f'error: {message}')}"

    def refuse_row(self, holds: str, message: str, used: str | None = None) -> None:
        """A condition that is NULL does not hold."""
        self._row_faults.append(f"WHEN {f'{used} AND ' if used else ''}{self._fault(holds, message)}")

    def refuse_result(self, holds: str, message: str) -> None:
        self._result_faults.append(f"WHEN {self._fault(holds, message)}")

    def query(self, groups: "Groups", values: Mapping[str, str], families: Set[str]) -> str:
        """`values` are the results by name, of which `families` give way to a message."""
        faults = "".join(f"\n        {fault}" for fault in dict.fromkeys(self._row_faults))
        row_fault = self.add(self.checked, "row fault", f"CASE{faults}\n    END")
        steps = {"typed": _select(_named(self.typed), "FROM data")}
        steps["checked"] = _select(["typed.*", *_named(self.checked)], "FROM typed")
        table = "checked"
        for i, window in enumerate(_named(self.windows), 1):
            steps[f"totals_{i}"] = _select([f"{table}.*", window], f"FROM {table}")
            table = f"totals_{i}"
        results: Columns = {}
        if groups.labels:
            place = groups.position
            steps["levels"] = "\nUNION ALL ".join(
                f"SELECT {i} AS {place}, {label} AS {groups.shown[0]}" for i, label in enumerate(groups.labels)
            )
            keys, shown = [f"levels.{place}"], [f"levels.{groups.shown[0]}"]
            rest = f"FROM levels LEFT JOIN {table} ON {groups.keys[0]} = {keys[0]}"
        else:
            keys, shown = groups.keys, groups.shown
            rest = f"FROM {table}" + (f"\nWHERE {' OR '.join([groups.is_given, *self.uses])}" if keys else "")
        rest += f"\nGROUP BY {', '.join(dict.fromkeys([*keys, *shown]))}" if keys else ""

        fault = f"(SELECT MIN({row_fault}) FROM checked)"
        if self._result_faults:
            fault = f"COALESCE({fault}, MIN(CASE {' '.join(self._result_faults)} END) OVER ())"
        order = [self.add(results, "order", key) for key in keys]
        items = {column: self.add(results, "label", label) for column, label in zip(groups.columns, shown, strict=True)}
        fault = self.add(results, "fault", fault)
        for name, value in values.items():
            own = self.add(results, name, value)
            items[name] = (
                f"COALESCE({fault}, {own})" if name in families else f"CASE WHEN {fault} IS NULL THEN {own} END"
            )
        steps["results"] = _select(_named(results), rest)
        last = "FROM results" + (f"\nORDER BY {', '.join(f'results.{key}' for key in order)}" if order else "")
        answer = _select(_named({self.dialect.identifier(name): item for name, item in items.items()}), last)
        return "WITH " + ",\n".join(f"{name} AS (\n{step}\n)" for name, step in steps.items()) + f"\n{answer};\n"


class Groups:
    """How a query sends rows to levels. With no grouping, every list here is empty."""

    def __init__(self, steps: Steps, grouping: Grouping | None, declared: Declared) -> None:
        self._steps, self.columns = steps, grouping.columns if grouping else ()
        self.keys: list[str] = []  # the columns that order the levels
        self.shown: list[str] = []  # those that name them
        self.labels: list[str] = []  # of all the levels, where the spec gives them; the key is then a position
        self.demands: list[tuple[str, str]] = []  # what must hold of a row in use, and the message if it does not
        self._tests: list[str] = []
        self.position = steps.unused("level")  # among `labels`, in a row of the result
        if grouping and grouping.size is not None:
            self._numbered(grouping.columns[0], grouping.size)
        elif grouping:
            for column in grouping.columns:
                self._labelled(column, declared.get(column), grouping.is_outcome)

    @property
    def is_given(self) -> str:
        return " AND ".join(self._tests)

    def _numbered(self, column: str, count: int) -> None:
        """From 0, from 1, or all in a run."""
        if isinstance(count, Dimension):
            raise Unwritable
        steps = self._steps
        x = steps.number(column)
        base = (
            f"(SELECT CASE WHEN COUNT({x}) = 0 OR MIN({x}) = 0 AND MAX({x}) < {count} THEN 0"
            f" WHEN MIN({x}) >= 1 AND MAX({x}) = {count} THEN 1"
            f" WHEN COUNT(DISTINCT {x}) = {count} AND MAX({x}) - MIN({x}) = {count - 1} THEN MIN({x}) END FROM typed)"
        )
        self.keys, self._tests = [steps.add(steps.checked, "position", f"{x} - {base}")], [f"{x} IS NOT NULL"]
        self.shown = [steps.unused("name")]
        self.labels = [f"{i} + CAST({base} AS {steps.dialect.integer})" for i in range(count)]
        message = f"{column} does not show how it numbers its {count} categories: declare its levels in the spec"
        steps.refuse_row(f"{x} = ROUND({x}) AND {base} IS NOT NULL", message, self.is_given)

    def _labelled(self, column: str, levels: tuple[str, ...] | None, is_outcome: bool) -> None:
        steps, dialect = self._steps, self._steps.dialect
        label = steps.add(steps.typed, f"{column} label", dialect.label.format(steps.cell(column)))
        text = steps.text(column, levels, is_outcome)
        given = f"{text} <> ''"
        self._tests.append(given)
        self.demands.append((given, f"{column} must not be missing"))
        alone = len(self.columns) == 1
        if levels:
            cases = " ".join(f"WHEN {dialect.string(level)} THEN {i}" for i, level in enumerate(levels))
            position = f"CASE {text} {cases} END"
            self.keys.append(steps.add(steps.checked, "position", position))
            self.shown.append(steps.unused("name") if alone else text)
            self.labels = list(map(dialect.string, levels)) if alone else []
            return
        self.keys.append(label)
        self.shown.append(label)
        apart = f"(SELECT COUNT(DISTINCT {label}) - COUNT(DISTINCT {text}) FROM typed WHERE {given}) = 0"
        steps.refuse_row(apart, f"{column} spells one label in two ways, as with a space or a trailing .0")
