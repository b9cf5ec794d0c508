"""Reads the kernel of a `GaussianProcess`: sums and products of the named covariance functions."""

from bayesc.errors import SpecError, nearest
from bayesc.numerics.processes.kernels import SHAPES, Factor, Kernel
from bayesc.syntax import Tree

_MOST_TERMS = 64
_OTHER_NAMES = {
    **dict.fromkeys(("rbf", "se", "squaredexponential", "expquadratic", "gaussian"), "ExpQuad"),
    **dict.fromkeys(("exponential", "ou"), "Matern12"),
    **dict.fromkeys(("whitenoise", "whitekernel", "nugget"), "White"),
    "expsinesquared": "Periodic",
}

Terms = list[tuple[Factor, ...]]


def read_kernel(root: Tree) -> tuple[Kernel, list[tuple[str, Tree, str]]]:
    """With its arguments in order, each as its keyword, its expression, and the name of the kernel that takes it."""
    arguments: list[tuple[str, Tree, str]] = []

    def terms_of(tree: Tree) -> Terms:
        if tree.kind == "call":
            factor = Factor(tree.value, len(arguments))
            arguments.extend((keyword, value, tree.value) for keyword, value in _bound(tree).items())
            return [(factor,)]
        if tree.kind not in ("sum", "product") or not set(tree.value) <= {"+", "*"}:
            fix = "join kernels such as ExpQuad(sigma, length) with + and *, and scale each by its own sigma"
            raise SpecError(f"{tree.text} is not a kernel", tree.span, fix)
        terms, *others = map(terms_of, tree.args)
        for more in others:
            terms = terms + more if tree.kind == "sum" else [one + other for one in terms for other in more]
            if len(terms) > _MOST_TERMS:
                cause = f"this kernel has more than the limit of {_MOST_TERMS} terms, once multiplied out"
                raise SpecError(cause, tree.span, "use fewer")
        return terms

    return Kernel(tuple(terms_of(root))), arguments


def _usage(name: str) -> str:
    return f"{name}({', '.join(SHAPES[name].arguments)})"


def _bound(call: Tree) -> dict[str, Tree]:
    name = call.value
    if name not in SHAPES:
        close = _OTHER_NAMES.get(name.lower().replace("_", "")) or nearest(name, SHAPES)
        fix = f"did you mean {_usage(close)}?" if close else f"the kernels are {', '.join(map(_usage, SHAPES))}"
        raise SpecError(f"there is no kernel {name}", call.span, fix)
    wanted = SHAPES[name].arguments
    if (given := call.bound(wanted)) is None:
        raise SpecError(f"{name} takes {' and '.join(wanted)}, each once", call.span, f"write {_usage(name)}")
    return given
