"""What a posterior remembers of its data."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from bayesc.data import Column, Dataset, Origin
from bayesc.data.meeting import alias, unaliased
from bayesc.data.reading import Reading, Readings
from bayesc.data.wants import loosely
from bayesc.expr import walk
from bayesc.model import Graph, Program
from bayesc.model.rows import row_leaves
from bayesc.model.spec.declared import Variable
from bayesc.model.spec.joined import as_joined, rows_apart
from bayesc.model.spec.signatures import is_call, reduces_rows
from bayesc.plan.statistics.saved import Carried
from bayesc.reach import connected

if TYPE_CHECKING:
    from bayesc.data.joins.held import Lookup

EARLIER = "the earlier data"


class Reader(NamedTuple):
    """A variable that takes data row by row: an outcome, or one that is declared over groups."""

    name: str
    anchors: tuple[str, ...]  # the data that decide its rows: an outcome's values, or else the groups
    names: tuple[str, ...]  # all the data that it reads
    rank: int  # the axes of one of an outcome's values
    outcome: bool


def as_read(program: Program, names: Iterable[str]) -> Program:
    """The spec in which a column that a join has put on two sets of rows is two columns."""
    aliases = frozenset(name for name in names if name != unaliased(name))
    return _reading_aliases(program, aliases) if aliases else program


@lru_cache(maxsize=16)
def _reading_aliases(program: Program, aliases: frozenset[str]) -> Program:
    return as_joined(program, aliases) if rows_apart(program, aliases) else program


@lru_cache(maxsize=64)
def readers(program: Program) -> list[Reader]:
    wanted = {want.name for want in program.wants if want.kind != "parent"}
    found = []
    for name, variable in program.variables.items():
        apart = {name, *_edges(program, variable)}
        names = tuple(other for other in _columns_behind(program, name) if other in wanted and other not in apart)
        if groups := tuple(other for other in names if other in program.behind(variable.first.columns)):
            found.append(Reader(name, groups, names, 0, outcome=False))
        if variable.random and (variable.observe or name in wanted):
            sources = program.behind_definitions(variable.source if variable.observe else [name])
            anchors = tuple(other for other in sources if other in wanted)
            whole = len(anchors) == 1 and (not variable.observe or variable.observe.body.kind != "list")
            found.append(Reader(name, anchors, (*anchors, *names), variable.laws[0][1].rank * whole, outcome=True))
    return found


def _edges(program: Program, variable: Variable) -> Iterable[str]:
    """The columns of a map's neighbours, which are never its rows."""
    edges = variable.first.body.keywords.get("edges") if variable.has_family("ICAR") else None
    return program.behind(edges.names()) if edges else ()


def _columns_behind(program: Program, name: str) -> dict[str, None]:
    """With those from which an observed predictor is computed, as in `observe x = log(dose)`."""
    found = program.columns_of(name)
    observed = [one for other in found if (one := program.variables.get(other)) and one.observe and other != name]
    sources = program.behind_definitions(source for one in observed for source in one.source)
    grouped = [other for other in found if other != name and (one := program.variables.get(other)) and one.first.groups]
    by_level = {alias(unaliased(column), other) for column in found for other in grouped}  # a table of its own
    return dict.fromkeys(column for column in (*found, *sources) if column not in by_level)


@lru_cache(maxsize=64)
def totalled(program: Program) -> dict[str, bool]:
    """The data whose rows a derived quantity or a query takes together, with whether `by=` shows each to be a column.

    Any other may be a plain vector, as in `sum(cost * share)`.
    """
    found: dict[str, bool] = {}
    for variable in program.order:
        if variable.random or variable.name in program.parents:
            continue
        for call in variable.first.body.walk():
            if reduces_rows(call) or is_call(call, "rank", "cumsum"):
                for name in program.behind_definitions(call.names()):
                    found[name] = found.get(name, False) or "by" in call.keywords
    return found


def outcome_columns(program: Program, dataset: Mapping[str, Column]) -> list[str]:
    return [name for reader in readers(program) if reader.outcome for name in reader.anchors if name in dataset]


def outcomes_in(program: Program, table: Iterable[str]) -> list[Reader]:
    return [reader for reader in readers(program) if reader.outcome and not set(table).isdisjoint(reader.anchors)]


def may_vary(program: Program, name: str) -> bool:
    """Whether it is read row by row or group by group, and by no other prior."""
    variables = [program.variables[parent] for parent in program.parents if parent in program.variables]
    priors = [one.name for one in variables if one.random and not (one.observe or one.first.groups)]
    in_prior = any(name in program.columns_of(prior) for prior in priors)
    return not in_prior and any(name in reader.names for reader in readers(program))


def unused_headers(program: Program, headers: Iterable[str]) -> list[str]:
    wanted = {loosely(want.name) for want in program.wants}
    return [header for header in headers if loosely(header) and loosely(header) not in wanted]


def settled(reading: Reading) -> Reading:
    """What holds for all later rows of a column. The levels that it merely has so far are no part of that."""
    return reading if reading.ordered else reading._replace(levels=None)


class Rowwise(NamedTuple):
    rank: int  # the axes of one row. A column with no more than these is a single row
    spent: int = 0  # its first rows count only through statistics, or just name levels


class History(NamedTuple):
    """A dataset in which further rows go under the columns named by `rows`. The other names are constants."""

    dataset: Dataset
    rows: Mapping[str, Rowwise]
    carried: Mapping[str, list[Carried]] = {}  # the statistics of the spent rows, by statement
    missing: Mapping[str, int] = {}  # for an outcome: what to add to the missing values among rows that are not spent
    started: bool = False  # it began with no outcome, so the labels of the spec need not have occurred yet
    updates: int = 0  # how many batches have followed the first fit
    unused: frozenset[str] = frozenset()  # the other headers of the tables so far, as `loosely` spells them
    lookups: Sequence["Lookup"] = ()  # the tables in which the rows of a batch are looked up

    @staticmethod
    def of(
        program: Program, dataset: Mapping[str, Column], graph: Graph | None = None, constants: Iterable[str] = ()
    ) -> "History":
        """Of one batch. A column is taken for rows if it has as many as its outcome, unless it is known not to be."""
        rows, written, program = dict[str, Rowwise](), program, as_read(program, dataset)
        constants, whole = {*constants, *(_per_level(graph) if graph else ())}, _used_whole(graph) if graph else set()
        constants |= _on_own_table(dataset)
        for reader in readers(program):
            for anchor in (name for name in reader.anchors if name in dataset):
                shape = dataset[anchor].shape
                rows[anchor] = Rowwise(max(min(reader.rank, len(shape)), len(shape) - 1))
                for name in reader.names:
                    if name in dataset and name not in constants and len(shape) > reader.rank:
                        # A column of a grouped definition reaches the outcome by level, and still has these rows.
                        beside = not reader.outcome and dataset[name].origin is dataset[anchor].origin
                        by_step = program.timing is not None and anchor in program.timing.times
                        if name in whole and not (beside and (by_step or dataset[name].origin.tabular)):
                            continue
                        own = dataset[name].shape
                        rows |= {name: Rowwise(len(own) - 1)} if own[:1] == shape[:1] and name not in rows else {}
        rows |= _totalled_rows(program, dataset, rows, constants)
        headers = {header for column in dataset.values() for header in column.origin.headers}
        unused = frozenset(map(loosely, unused_headers(written, headers)))
        started, lookups = bool(graph and graph.symbolic), getattr(dataset, "lookups", ())
        if program is not written:  # a column that was only a key has served
            origins, read = {dataset[name].origin for name in rows}, {want.name for want in program.wants}
            dataset = {name: one for name, one in dataset.items() if name in read or one.origin not in origins}
        history = History(Dataset(dataset), rows, started=started, unused=unused, lookups=lookups)
        return history.read_as(graph) if graph else history

    def read_as(self, graph: Graph) -> "History":
        """With what the model has settled about its columns, which then holds whatever rows go or come."""
        readings = ((name, reading) for name, reading in graph.readings.items() if name in self.dataset)
        return self.with_columns({name: self.dataset[name].under(settled(reading)) for name, reading in readings})

    def with_columns(self, columns: Mapping[str, Column], rows: Mapping[str, Rowwise] = {}) -> "History":
        return self._replace(dataset=Dataset({**self.dataset, **columns}), rows={**self.rows, **rows})

    def renamed(self, names: Mapping[str, str]) -> "History":
        """With just these columns. `names` has the present name for each new one."""
        rows = {new: self.rows[old] for new, old in names.items() if old in self.rows}
        return self._replace(dataset=Dataset({new: self.dataset[old] for new, old in names.items()}), rows=rows)

    @property
    def columns(self) -> Dataset:
        """For the model to read. A constant vector is no column of a table, even if it is as long as the rows kept."""
        lengths = {self.length(name) for name in self.rows}
        alike = {name: one for name, one in self.dataset.items() if one.shape and one.shape[0] in lengths}
        apart = {name: one for name, one in alike.items() if name not in self.rows and one.origin.tabular}
        origins = {one.origin: Origin(one.origin.name, marks=one.origin.marks) for one in apart.values()}
        columns = Dataset(self.dataset | {name: one.within(origins[one.origin]) for name, one in apart.items()})
        columns.lookups = self.lookups
        return columns

    @property
    def readings(self) -> Readings:
        found = {name: settled(column.form) for name, column in self.dataset.items()}
        return {unaliased(name): reading for name, reading in found.items()} | found

    def length(self, name: str) -> int:
        shape = self.dataset[name].shape
        return shape[0] if len(shape) > self.rows[name].rank else 1

    def batch(self, program: Program, dataset: Mapping[str, Column]) -> "History":
        """The history of a batch that is to follow this one, whose constants are not mistaken for rows."""
        by_row = set(map(unaliased, self.rows))
        vectors = (name for name, column in self.dataset.items() if column.shape and name not in self.rows)
        return History.of(program, dataset, constants=set(vectors) - by_row)

    def aged(self) -> "History":
        """Without the ties of its columns to the files that they came from."""
        origins = {column.origin for column in self.dataset.values()}
        aged = {old: Origin(EARLIER, tabular=old.tabular, marks=old.marks) for old in origins}
        return self.with_columns({name: one.within(aged[one.origin]) for name, one in self.dataset.items()})


def _totalled_rows(
    program: Program, dataset: Mapping[str, Column], rows: Mapping[str, Rowwise], constants: set[str]
) -> dict[str, Rowwise]:
    """The columns beside an outcome that only a total reads. They grow with it."""
    found = {}
    for name, by_level in totalled(program).items():
        column = dataset.get(name)
        if column is None or name in rows or name in constants or not (by_level or column.origin.tabular):
            continue
        if column.shape and any(one.shape[:1] == column.shape[:1] for one in outcomes_beside(program, dataset, column)):
            found[name] = Rowwise(len(column.shape) - 1)
    return found


def outcomes_beside(program: Program, dataset: Mapping[str, Column], column: Column) -> list[Column]:
    """The values of outcomes that came in the same table."""
    return [dataset[name] for name in outcome_columns(program, dataset) if dataset[name].origin is column.origin]


def _on_own_table(dataset: Mapping[str, Column]) -> set[str]:
    """The columns of a keyed table that stand as it gave them, as for `mean(u)`. Only by chance are they as long as
    the rows that look that table up."""
    own = [(name, one) for lookup in getattr(dataset, "lookups", ()) for name, one in lookup.columns.items()]
    return {name for name, one in own if dataset.get(name) is one}


def _per_level(graph: Graph) -> set[str]:
    """Vectors with a value for each level of a column, which may have just one row for each."""
    return {name for name, reading in graph.readings.items() if reading.per_level}


def _used_whole(graph: Graph) -> set[str]:
    """The data that observations read, but not row by row: a covariance, or the weights of a mixture."""
    nodes = [pair for one in graph.observations if not one.ragged for pair in one.law.ranked_nodes()]
    by_row = [leaf for node, rank in nodes if node.ndim > rank for leaf in row_leaves(node)]
    seen = {leaf.attr for leaf in walk(node for node, _ in nodes) if leaf.op == "data"}
    return seen - {leaf.attr for leaf in by_row if leaf.op == "data"}


def outcome_of(statement: str) -> str:
    return statement.rpartition(" #")[0]


def tables_of(program: Program, rows: Mapping[str, Rowwise]) -> list[list[str]]:
    """The row columns, in groups whose rows go together."""
    links = [reader.names for reader in readers(program) if not rows.keys().isdisjoint(reader.anchors)]
    return connected(list(rows), [[name for name in link if name in rows] for link in links])
