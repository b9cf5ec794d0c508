"""Checks the functions and queries that an expression calls, which needs no data."""

from bayesc.errors import SpecError, meant, plural
from bayesc.model.spec.distributions import is_distribution, read_distribution
from bayesc.model.spec.signatures import OF_DISTRIBUTIONS, QUERIES, SIGNATURES, is_special
from bayesc.syntax import Spec, Tree

_DEEPEST = 40  # of calls that evaluate their own arguments, each of which takes several frames of Python's stack


def check_calls(root: Tree, *, observing: bool = False) -> list[Tree]:
    """Returns the queries and the names that `root` holds. `summary` may be all of an `observe`."""
    found, stack = [], [(root, False, 0)]
    while stack:
        tree, in_query, depth = stack.pop()
        args = tree.args
        if tree.kind == "name":
            found.append(tree)
        elif tree.kind == "call":
            if tree.value == "summary":
                _check_summary(tree, observing and tree is root)
            else:
                _check_call(tree, in_query)
            if tree.value in QUERIES:
                in_query = True
                found.append(tree)
            elif tree.value in OF_DISTRIBUTIONS:
                args = (*_distribution_arguments(tree), tree.args[1])
            if (depth := depth + is_special(tree)) > _DEEPEST:
                cause = f"such calls are nested deeper than the limit of {_DEEPEST} levels"
                raise SpecError(cause, tree.span, "give names to the inner ones")
        stack += [(arg, in_query, depth) for arg in reversed(args)]
    return found


def check_functions(spec: Spec) -> None:
    """The calls in each function's body, even if nothing uses it. A body may be a distribution or a kernel too."""
    for function in spec.functions.values():
        for tree in (tree for tree in function.body.walk() if tree.kind == "call"):
            if tree.value in spec.functions or tree.value == "summary":
                continue
            if tree.value in SIGNATURES or not (is_distribution(tree.value) or _is_kernel(tree.value)):
                _check_call(tree, in_query=False)


def _is_kernel(name: str) -> bool:
    from bayesc.numerics.processes.kernels import SHAPES

    return name in SHAPES


def _check_call(tree: Tree, in_query: bool) -> None:
    name = tree.value
    if name not in SIGNATURES:
        raise _unknown(tree)
    signature, count = SIGNATURES[name], len(tree.positional)
    fix = f"write {signature.usage}"
    given = tree.args[-1] if tree.args and tree.args[-1].kind == "given" else None
    if given and name not in QUERIES:
        raise SpecError(
            f"a bar stands only in a query, and {name} is none", given.span, "for either condition use `or`"
        )
    for arg in (*tree.args, *(given.args if given else ())):
        if arg.kind == "keyword" and arg.value not in signature.keywords:
            if signature.keywords:
                known = " and ".join(f"{keyword}=" for keyword in signature.keywords)
                raise SpecError(f"{name} takes no {arg.value}=", arg.span, f"it takes {known}")
            raise SpecError(f"{name} takes no keywords", arg.span, "to compare, write ==" if name in QUERIES else fix)
    if len(tree.keywords) > 1:
        raise SpecError(f"{name} is given both by= and axis=", tree.span, "keep one")
    if name == "Q" and given and count == 1 and len(given.args) > 1:  # Q(x | condition, p)
        count += 1
    if not signature.least <= count <= (signature.most or (1 if tree.keywords else count)):
        if count == 2 and "by" in signature.keywords:
            fix += f", or {name}(x, by=g) for each level of g"
        raise SpecError(f"{name} is given {count} {plural('argument', count)}", tree.span, fix)
    if name in QUERIES and in_query and not given:
        raise SpecError(
            "a query nested inside another must say what it is given",
            tree.span,
            "name the predictions after a bar, as in P(P(p > 0.3 | future) > 0.95); for today's value, name the query",
        )


def _distribution_arguments(call: Tree) -> list[Tree]:
    name, written = call.value, call.args[0]
    if written.kind != "call" or written.value in SIGNATURES:
        posterior = {"quantile": "Q(x, p)", "cdf": "P(x <= value)", "sf": "P(x > value)"}.get(name)
        fix = f"write it out, as in {name}(Normal(mu, sigma), 0.5)"
        fix += f"; for a posterior, {posterior}" * bool(posterior)
        raise SpecError(f"{name} takes a distribution first, and {written.text} is none", written.span, fix)
    distribution = read_distribution(written)
    if distribution.rank:
        raise SpecError(f"{name} needs a distribution of single numbers, which {written.value} is not", written.span)
    if distribution.options:
        raise SpecError(f"inside {name}, a distribution takes no size= or weight=", written.span, "drop it")
    for part in distribution.nested():
        if part.name in ("Censored", "Jeffreys", "Density"):
            raise SpecError(f"{part.name} stands only after ~, and not inside {name}", part.tree.span)
    return [argument.tree for part in distribution.nested() for argument in part.arguments]


def _check_summary(tree: Tree, allowed: bool) -> None:
    usage = SIGNATURES["summary"].usage
    if not allowed:
        raise SpecError("summary(...) stands in for a variable's data", tree.span, f"write observe y = {usage}")
    keywords = tree.keywords
    if len(keywords) < len(tree.args) or not {"n", "mean"} <= keywords.keys() <= {"n", "mean", "sd"}:
        raise SpecError("summary takes n=, mean= and, where the spread matters, sd=", tree.span, f"write {usage}")


def _unknown(tree: Tree) -> SpecError:
    from bayesc.model.spec.other_languages import spelling_of

    name = tree.value
    span = tree.span._replace(end=tree.span.start + len(name))
    if is_distribution(name):
        return SpecError(f"{name} is a distribution, not a value", span, f"declare a variable: x ~ {name}(...)")
    if _is_kernel(name):
        return SpecError(f"{name} is a kernel, not a value", span, f"write f[x] ~ GaussianProcess(0, {name}(...))")
    if spelling := spelling_of(name):
        fix = f"write {spelling}"
    else:
        otherwise = f"to multiply, write *; to define it, {name}(x) = ...; the functions are {' '.join(SIGNATURES)}"
        fix = meant(name, SIGNATURES, otherwise)
    return SpecError(f"there is no function {name}", span, fix)
