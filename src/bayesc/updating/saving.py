"""Saves a posterior, restores it, and updates it in its file."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from bayesc.data.settings import Settings
from bayesc.errors import BayesError, MethodError, StateError
from bayesc.fit.compiled import Compiled, rows_or_ahead, sources_of, split_options
from bayesc.fit.stages import FRESH, checked_options, randomness_of
from bayesc.updating import state
from bayesc.updating.condensing import condense, elaborated
from bayesc.updating.document import State
from bayesc.updating.learning import learn, solved
from bayesc.updating.updatable import U, Updatable

_SAVED_OPTIONS = ("method", "level", "seed", "draws", "chains")


Compiler = Callable[[str, str], Compiled[U]]  # of a spec's text and the name of its source


def save(posterior: Updatable, path: state.File, force: bool = False) -> str | None:
    """Returns why the file has to hold rows, if it does."""
    saved = _state_of(posterior)
    with state.locked(path):
        if not force:
            state.check_replaceable(path, saved.history.updates)
        state.write(path, saved)
    return saved.note


def _state_of(posterior: Updatable) -> State:
    model, history, fit = posterior.model, posterior.history, posterior.fit
    if posterior.graph.symbolic:
        raise MethodError("with no data the posterior is a formula, so there is nothing to save", fix="give it data")
    history, _, note = condense(model.program, history, elaborated(model.program, history))
    given = {name: getattr(posterior.options, name) for name in _SAVED_OPTIONS}
    options = {name: int(value) if hasattr(value, "__index__") else value for name, value in given.items()}
    randomness = randomness_of(fit.joint.options.seed, fit.planned, fit.solved)
    return State(model.source, model.text, options, history, note, randomness)


def restore(compiler: Compiler[U], path: state.File, options: dict[str, Any]) -> U:
    """The posterior that `save` wrote. The options of its fit hold, but for those given here."""
    model, saved = _opened(compiler, path)
    before, checked = checked_options(**saved.options), checked_options(**saved.options | options)
    same = all(getattr(before, name) == getattr(checked, name) for name in _SAVED_OPTIONS if name != "level")
    return solved(model, saved.history, checked, randomness=saved.randomness if same else FRESH)


def update_file(
    compiler: Compiler[U],
    path: state.File,
    data: Any,
    settings: Settings,
    options: dict[str, Any],
    ahead: int | None = None,
) -> U:
    """Adds a batch to a saved posterior, and rewrites it once the fit has succeeded. Updates of one file take turns."""
    state.read(path)  # so that a wrong path leaves no lock behind
    with state.locked(path):
        model, saved = _opened(compiler, path)
        read, checked = split_options(saved.options | options)
        posterior = learn(model, saved.history, sources_of(data), settings, read, checked, rows_or_ahead(None, ahead))
        state.write(path, _state_of(posterior))
    return posterior


def _opened(compiler: Compiler[U], path: state.File) -> tuple[Compiled[U], State]:
    saved = state.read(path)
    try:
        model = compiler(saved.spec, saved.source)
    except BayesError as fault:
        fix = "install the plugin that it was saved with" + (f"; or, of the spec: {fault.fix}" if fault.fix else "")
        raise StateError(f"the spec in {path} cannot be used: {fault.cause}", fault.span, fix) from None
    state.check_rows(path, model.program, saved.history)
    if saved.format == 1:
        from bayesc.updating.migration import spec_of_format_1, with_readings_of_format_1

        if (spec := spec_of_format_1(model.program)) != saved.spec:
            model = compiler(spec, saved.source)
        saved = saved._replace(history=with_readings_of_format_1(model.program, saved.history))
    return model, saved
