"""Settings that shorten a run. They are made only by the command, since they hold for the whole process."""

import gc
import os
import sys
from importlib.util import LazyLoader, find_spec, module_from_spec

# SciPy names every part of NumPy as it starts, which loads them. These two take a seventh of a short run.
_UNUSED_PARTS_OF_NUMPY = ("f2py", "testing")


def before_imports() -> None:
    gc.set_threshold(200_000, 50, 1000)  # imports make many objects and little garbage; collecting is a third of a run
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or its idle threads spin for a sixth of a short run


def import_numpy() -> None:
    """Its unused parts are then loaded only if something reads from them."""
    import numpy

    for name in _UNUSED_PARTS_OF_NUMPY:
        if name not in vars(numpy) and (spec := find_spec(f"numpy.{name}")) and spec.loader:
            spec.loader = LazyLoader(spec.loader)
            part = sys.modules[spec.name] = module_from_spec(spec)
            spec.loader.exec_module(part)
            setattr(numpy, name, part)
