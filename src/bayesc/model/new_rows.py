"""Reads the rows to predict at as the fitted rows were read, and refuses labels that would pass for something else."""

from collections.abc import Iterator, Mapping

import numpy as np

from bayesc.data import Column, label_of
from bayesc.data.reading import UNSETTLED
from bayesc.errors import DataError
from bayesc.model.elaboration import Elaboration
from bayesc.model.levels import refuse_respelt
from bayesc.model.spec.program import Program, choices
from bayesc.syntax import Tree


def read_as_fitted(fit: Elaboration, rows: Mapping[str, Column], targets: list[str]) -> dict[str, Column]:
    program, fitted = fit.program, fit.inputs.dataset
    labelled = {want.name for want in program.wants if want.labels}
    compared = _compared_with_labels(program, fitted, targets)
    found = dict(rows)
    for name in [name for name in rows if name in fitted]:
        old = fitted[name].reading
        if not fitted[name].shape and not old.ordered:
            continue
        reading = fit.inputs.readings.get(name, UNSETTLED).over(old)
        column = found[name] = rows[name].under(reading)
        if name in labelled and old.kind in ("label", "flag") and not reading.ordered:
            known = [label for other in _alike(program, name) if other in fitted for label in _labels(fitted[other])]
            known += compared.get(name, [])
            refuse_respelt(known, column)
            if name in compared:
                _refuse_strangers(name, known, column)
    return found


def _labels(column: Column) -> list[str]:
    return [*column.labels().levels, *(column.given.levels or ())]


def _alike(program: Program, name: str) -> set[str]:
    """The column, and those that index the same variables."""
    families = [{*own, *(one for names in others for one in names)} for own, others in program.indexes.items()]
    return {name}.union(*(family for family in families if name in family))


def _refuse_strangers(name: str, known: list[str], column: Column) -> None:
    (codes, labels), exact = column.labels(), set(known)
    for code, label in enumerate(labels):
        if label not in exact:
            raise DataError(
                f"{column.place(int(np.argmax(codes == code)))}: neither the fit nor the spec knows {label!r}, "
                f"and the spec compares {name} with a label, so the row would count as any other",
                fix=f"{choices(label, dict.fromkeys(known))} (or, if it is meant, name it in `levels {name} = [...]`)",
            )


def _compared_with_labels(program: Program, data: Mapping[str, Column], targets: list[str]) -> dict[str, list[str]]:
    """The columns that the targets' distributions test for a label, each with all the labels that the spec tests."""
    needed = program.behind(targets)
    labels: dict[str, list[str]] = {}
    tested = set()
    for statement in program.spec.statements:
        for root in filter(None, (statement.body, statement.condition)):
            for column, label, sign in _tests(program, data, root):
                labels.setdefault(column, []).append(label)
                chooses_rows = root is statement.condition and sign == "=="  # a stranger is then not predicted at all
                if statement.name in needed and statement.kind != "observe" and not chooses_rows:
                    tested.add(column)
    return {column: labels[column] for column in tested}


def _tests(program: Program, data: Mapping[str, Column], root: Tree) -> Iterator[tuple[str, str, str]]:
    for tree in root.walk():
        if tree.kind == "comparison" and tree.value in (["=="], ["!="]):
            for one, other in (tree.args, tree.args[::-1]):
                if one.kind == "name" and (label := _label(program, data, other)) is not None:
                    yield program.aliases(one.value)[-1], label, tree.value[0]


def _label(program: Program, data: Mapping[str, Column], tree: Tree) -> str | None:
    """That which is written here, or which a name is defined as or set to."""
    if tree.kind == "name":
        name = program.aliases(tree.value)[-1]
        if name in data and not data[name].shape:
            return next(iter(data[name].labels().levels), None)
        tree = program.variables[name].first.body if name in program.variables else tree
    return label_of(tree.value) if tree.kind == "string" else None
