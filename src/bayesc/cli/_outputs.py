"""Refuses a file that a command could not write, or must not, before it fits or changes anything."""

from argparse import Namespace

from bayesc.errors import BayesError

_WRITTEN = ("save", "plot", "report")
_STANDARD_INPUT = 0  # its descriptor
_READ = ("spec", "specs", "data", "predict", "state")


def check(arguments: Namespace) -> None:
    given = vars(arguments)
    if given.get("plot") is None and (given.get("plot_var") or given.get("plot_kind")):
        raise BayesError("--plot-kind and --plot-var choose a picture, and it has no file", fix="add --plot FILE.png")
    if given.get("title") is not None and given.get("report") is None:
        raise BayesError("--title is that of a report, and there is none", fix="add --report FILE.html")
    written = {option: given[option] for option in _WRITTEN if given.get(option) is not None}
    if not written:
        return
    from bayesc.report import files

    read = [given[name] for name in _READ if given.get(name)]
    taken = [path for paths in read for path in ([paths] if isinstance(paths, str) else paths)]
    for option, path in written.items():
        files.check_writable(path, [_STANDARD_INPUT if other == "-" else other for other in taken])
        if option == "plot":
            files.picture_format(path)
        elif option == "report":
            files.check_page_name(path)
        taken.append(path)
