"""Every fault of a spec that shows without a fit.

Each stage of the compiler stops at its first fault. So the statement at fault is set aside, with all that depend on it,
and the stage runs again on the rest.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import islice, product
from typing import Any

from bayesc.data import Dataset
from bayesc.editor.outline import Outline, Passage, Symbol
from bayesc.errors import BayesError, Span, SpecError
from bayesc.model import Program, elaborate
from bayesc.model.inputs import Absent
from bayesc.model.misspellings import is_near
from bayesc.model.spec.calls import check_calls
from bayesc.model.spec.distributions import read_distribution
from bayesc.model.symbols import is_misspelt
from bayesc.plan import plan
from bayesc.syntax import Statement, Tree
from bayesc.syntax.functions import Inliner, functions_of
from bayesc.syntax.parser import tree_of
from bayesc.syntax.reading import checked_text, spec_of
from bayesc.syntax.tree import Function, flatten, unflatten

MOST_FAULTS = 100
_MOST_REREAD = 40_000  # statements, over all passes: a few seconds, and enough to set aside each of 200
_MOST_PAIRS = 10_000  # of names, compared for a slip: a fifth of a second
_OF_SHAPES = re.compile(r"\b(has \S+ (values?|ax[ei]s|elements?|rows?)|is \S+ by|vector|matrix|shape)\b")


class Checker:
    """`bind` reads the data that a program wants. Without it, a name that only data could give is no fault."""

    def __init__(self, outline: Outline, bind: Callable[[Program], Dataset] | None = None) -> None:
        self.outline, self.bind = outline, bind
        self.trees: dict[Passage, Tree] = {}  # of the statements that are not set aside
        self.warnings: list[BayesError] = []  # known once `faults` has ended
        self.abandoned = False  # another thread sets it, when the text has changed
        self._dataset: Dataset | None = None
        self._program: Program | None = None

    def faults(self) -> Iterator[BayesError]:
        """Those that are quickest to find come first."""
        return islice(self._distinct(), MOST_FAULTS)

    def _distinct(self) -> Iterator[BayesError]:
        try:
            checked_text(self.outline.text, self.outline.source)
        except SpecError as fault:
            yield fault
            return
        seen = set()
        for stage in (self.syntax, self._statements_alone, self._model):
            for found in stage():
                if (found.cause, found.span) not in seen:  # a function's fault shows at each of its calls
                    seen.add((found.cause, found.span))
                    yield found

    def syntax(self) -> Iterator[BayesError]:
        outline = self.outline
        for passage in outline.passages:
            parsed, shift = _parsed(outline.text_of(passage)), passage.start
            if isinstance(parsed, SpecError):
                start, end = parsed.span[2:] if parsed.span else (0, 1)
                yield SpecError(
                    parsed.cause, Span(outline.source, outline.text, start + shift, end + shift), parsed.fix
                )
            else:
                rows = [[*row[:3], row[3] + shift, row[4] + shift] for row in parsed]
                self.trees[passage] = unflatten(rows, outline.source, outline.text)

    def _statements_alone(self) -> Iterator[BayesError]:
        """These faults are reported even in a statement that depends on a broken one."""
        outline, broken = self.outline, set()
        while True:
            try:
                functions = functions_of(tree for tree in self.trees.values() if tree.kind == "function")
                break
            except SpecError as fault:
                yield fault
                del self.trees[self._place_of(fault) or next(iter(self.trees))]
        lost = [one for one in outline.passages if one not in self.trees and one.kind == "function"]
        unusable = {one.subject for one in outline.with_dependants(lost) if one.kind == "function"}
        for passage, tree in self.trees.items():
            if tree.kind != "function" and unusable.isdisjoint(passage.symbols.values()):
                try:
                    _check_alone(Statement.of(tree), functions)
                except SpecError as fault:
                    broken.add(passage)
                    yield fault
        self._set_aside(broken.union(one for one in outline.passages if one not in self.trees))

    def _model(self) -> Iterator[BayesError]:
        for _ in range(1 + _MOST_REREAD // max(1, len(self.trees))):
            if self.abandoned:
                return
            whole = len(self.trees) == len(self.outline.passages)
            try:
                self._build(whole)
                return
            except BayesError as fault:
                place = self._place_of(fault)
                if self._is_own_fault(fault, whole):
                    yield fault
                if place is None or not self._set_aside({place}):
                    return
        fix = "mend any faults, give the data, and check again"
        self.warnings.append(BayesError("this spec is so long that some statements were not fully checked", fix=fix))

    def _build(self, whole: bool) -> None:
        self._program = None
        program = self._program = Program(spec_of(list(self.trees.values()), self.outline.source, self.outline.text))
        if self.bind and self._dataset is None:
            bind, self.bind = self.bind, None  # standard input can be read only once
            try:
                self._dataset = bind(program)
            except BayesError:
                if whole:  # else the data may be meant for a statement that was set aside
                    raise
        if whole and self._dataset is None:
            self.warnings = list(_likely_slips(program))
        graph = elaborate(program, {} if self._dataset is None else self._dataset)
        if whole and self._dataset is not None:
            self.warnings = list(map(BayesError, graph.warnings))
        all_observed = all(program.variables[name].observe for name in program.leaves)
        if whole and not graph.symbolic and (self._dataset is not None or all_observed):
            plan(graph)  # which finds an improper posterior

    def _is_own_fault(self, fault: BayesError, whole: bool) -> bool:
        """Rather than a want of data, or of a statement that was set aside."""
        if self._dataset is None and self._program and self._data_might_mend(fault, self._program):
            return False
        return whole or not (fault.span is None or fault.cause.startswith("the data observe nothing"))

    def _data_might_mend(self, fault: BayesError, program: Program) -> bool:
        """With no data, the compiler only supposes which names are columns, how long, and which are observed."""
        place = self._place_of(fault)
        if not (place and place.subject):
            return isinstance(fault, Absent)
        name = place.subject.name
        if isinstance(fault, Absent):
            return not (place.kind == "observe" and is_misspelt(program, program.variables[name]))
        if "only for an observed variable" in fault.cause:
            return name in program.leaves
        if "no observed variable depends" in fault.cause:
            return len(self.outline.mentions[place.subject]) > 1
        used = program.behind(symbol.name for symbol in place.symbols.values() if symbol.kind == "variable")
        return bool(_OF_SHAPES.search(fault.cause)) and not used.keys().isdisjoint(program.free)

    def _place_of(self, fault: BayesError) -> Passage | None:
        return self.outline.passage_at(fault.span.start) if fault.span else None

    def _set_aside(self, passages: set[Passage]) -> bool:
        """Returns whether any statement went."""
        before = len(self.trees)
        while passages:
            gone = self.outline.with_dependants(passages)
            self.trees = {passage: tree for passage, tree in self.trees.items() if passage not in gone}
            used = {symbol for passage in gone for symbol in passage.symbols.values()}
            passages = {one for one, tree in self.trees.items() if one.subject in used and _rests_on_users(one, tree)}
        return len(self.trees) < before


@lru_cache(maxsize=4096)
def _parsed(statement: str) -> list[list[Any]] | SpecError:
    """A keystroke changes one statement, so the others are not parsed again."""
    try:
        trees = tree_of(statement, "", "spec").args
    except SpecError as fault:
        return fault.with_traceback(None)
    return flatten(trees[0])


def _check_alone(statement: Statement, functions: Mapping[str, Function]) -> None:
    statement = Inliner(functions).statement(statement) if functions else statement
    expressions = [statement.body]
    if statement.kind == "random":
        distribution = read_distribution(statement.body)
        arguments = [argument.tree for part in distribution.nested() for argument in part.arguments]
        expressions = [*arguments, *distribution.options.values(), *filter(None, [statement.condition])]
    for expression in expressions:
        check_calls(expression, observing=statement.kind == "observe")


def _likely_slips(program: Program) -> Iterator[BayesError]:
    """A misspelt name is read as data, so only the prior that it leaves unused gives it away."""
    unused = [
        name for name in program.variables if name not in program.mentions and not program.has_random_parent(name)
    ]
    for name, other in islice(product(unused, program.free), _MOST_PAIRS):
        if re.sub(r"\d", "", name) != re.sub(r"\d", "", other) and is_near(name, other):  # b1 is no slip for b2
            cause = f"no statement defines {other}, and none uses {name}"
            yield SpecError(cause, program.mentions[other], f"did you mean {name}?")


def _rests_on_users(passage: Passage, tree: Tree) -> bool:
    """Whether a prior may take its form, its size or its levels from the statements that use it."""
    if tree.kind != "random":
        return False
    if Symbol("function", "Jeffreys") in passage.symbols.values():
        return True
    try:
        return read_distribution(tree.args[1]).rank > 0
    except SpecError:  # it is written through a function of the spec's own
        return True


def in_order(faults: list[BayesError]) -> list[BayesError]:
    return sorted(faults, key=lambda fault: (fault.span is None, fault.span.start if fault.span else 0))
