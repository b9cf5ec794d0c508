"""Builds the graph of a spec and its data: in numbers or in symbols, and with any new rows to predict."""

from collections.abc import Mapping

from bayesc.data import Column
from bayesc.errors import MethodError, SpecError
from bayesc.model.elaboration import Elaboration, Mode
from bayesc.model.graph import Graph
from bayesc.model.inputs import Inputs
from bayesc.model.spec import joined
from bayesc.model.spec.program import Program, choices
from bayesc.syntax import Statement


def elaborate(
    program: Program,
    dataset: Mapping[str, Column],
    *,
    mode: Mode = "posterior",
    constants: Mapping[str, float] | None = None,
    laws: Mapping[str, Statement] | None = None,
    predict: Mapping[str, Column] | None = None,
    sample: bool = False,
    condensed: bool = False,
) -> Graph:
    """With no data, the graph is symbolic; `sample` then gives every outcome rows, and makes its data columns.

    In the mode `prior` outcomes are predictions. The mode `start` is for rows that more will follow: outcomes may be
    absent or all missing, and a label that the spec compares with need not occur. The mode `part` is the same, but
    keeps only what the outcomes need. `constants` replace constants or data, and `laws` replace distributions.
    `predict` holds new rows, at which each outcome is to be predicted. With `condensed`, statistics stand for earlier
    rows, and a missing predictor that no outcome uses is left out, as it would keep every row.
    """
    program = program.replacing(laws) if laws else program
    if sample and program.timing:
        cause = "emitted source adds rows in any order, and the rows of a series depend on each other"
        raise MethodError(cause, fix="keep the posterior with --save, and add to it with `bayesc update`")
    predict = joined.new_rows_as_joined(program, dataset, predict) if predict else predict
    program = joined.as_joined(program, dataset)
    lookups = [one for one in getattr(dataset, "lookups", ()) if one.columns.keys().isdisjoint(constants or ())]
    known = {name: Column.of(name, value) for name, value in (constants or {}).items()}
    for name, column in known.items():
        if name in program.free:
            dataset = {**dataset, name: column}
        elif name not in program.constants:
            fix = choices(name, program.constants + program.free)
            raise SpecError(f"{name} is not a constant of the spec", fix=fix)
    work = Elaboration(Inputs(program, dataset, lenient=mode != "posterior"), mode, known)
    if mode == "posterior" and not work.outcomes and dataset.keys() <= known.keys():
        from bayesc.model.symbols import in_symbols

        if work.series:  # it has no formula, so declared steps give its prior
            work.mode = "prior"
        else:
            work = in_symbols(work, sample)
    work.condensed, work.lookups = condensed, lookups
    work.run()
    if predict is not None:
        from bayesc.model.forecasts import forecast

        forecast(work, predict)
    elif work.late and mode == "posterior":
        work.warnings.append(f"left out, for want of rows to predict at: {', '.join(work.late)}")
    return work.graph()
