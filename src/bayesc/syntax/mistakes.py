"""Says what a syntax error most likely meant, from the text around it and not from the parser's state."""

import re
import unicodedata

from lark import UnexpectedInput, UnexpectedToken

from bayesc.errors import Span, SpecError
from bayesc.syntax.tree import RESERVED

_FORMS = "a statement is `x ~ Distribution(...)`, `x = expression` or `observe x = data`"
_NOT_CODE = re.compile(r"""#.*|"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*'|`.*?`|[“„].*?[“”]|‘.*?’""")
_OWN_DENSITY = "write `y ~ Distribution(...)`, or `y ~ Density(log=expression)` for a density of your own"
PERCENTAGE = "% is the remainder, as in a % b", "write a percentage as a fraction: 0.05 for 5%"
_OPERAND = r"[\w)\]]"

# The statement before the fault, the text from the fault on, the cause and the fix. The first that fits is used.
_HABITS = [
    (r"^(for|while)\b.*", "", "there are no loops", "write `a[group] ~ ...` or `size=K`; a statement covers all rows"),
    (r"^(model|data|parameters|transformed|generated)\b[\w\s]*", r"\{", "there are no blocks", _FORMS),
    (r"levels\s+[\w`]+\s*(=[^][()]*)?|levels\s*", r"[,(\[~]|:(?!=)|in\b", "this is not how levels are declared",
     'write levels risk = ["Low", "High"], with one statement for each column'),
    (r"target\s*", r"\+=", "there is no target to add to", _OWN_DENSITY),
    (r"with\s*", r"\w", "there are no blocks", _FORMS),
    (r"[^~=]*", r"[-+*/]=", "a name is defined once, and never changed", "give the new value a new name"),
    (r"(real|int)\s*|(vector|row_vector|matrix|array|simplex|ordered)\s*(\[.*)?", r"[<\w]", "names are not declared",
     "a prior gives a variable its support, as in `sigma ~ HalfNormal(1)`; `size=K` makes a vector"),
    (r"(def|function)\s*|.*=\s*(lambda\s*|function\s*\(.*\)\s*)", r"[\w{]", "this is not how a function is defined",
     "write f(a, b) = expression"),
    (r".*~.*[+~]\s*\(\s*[01][^()|]*|.*~.*\+\s*\([^()|]*", r"\|", "a formula's (1 | g) is written as a variable",
     "write `u[g] ~ Normal(0, tau)` and `tau ~ HalfNormal(1)`, and add u[g] to the mean: y ~ Normal(a + u[g], sigma)"),
    (r".*\b(pm|pymc|np|numpy|math|pt|stats|dist)", r"\.", "a function or a distribution needs no prefix",
     "write exp(x), or `x ~ Normal(0, 1)`; a name with a dot goes between backticks"),
    (r"(logit|log|probit|cloglog)\s*\(.*", r"<-|←|\[", "a link function does not stand on the left",
     "apply its inverse, as in p = logistic(a + b * x); a statement covers all rows, so it needs no [i]"),
    ("", r"<-|:=|←", "this is not how a name is defined", "write ="),
    (r"^[^~=]*", "==", "== compares, and defines nothing", "write ="),
    (r".*%", r"\*%", "%*% is no operator", "write @"),
    (r".*%", r"/%", "%/% is no operator", "write floor(a / b)"),
    (r".*%", "%", "%% is no operator", "write % for the remainder"),
    (r".*%\s*", "", *PERCENTAGE),
    (r"^(/|)", r"/[/*]|/|\*", "a comment starts with #", "write #, or put brackets round an expression that runs on"),
    (r"^if\b.*|^", r"if\b(?!\s*[~=])", "`if` follows a distribution", "write `y ~ Distribution(...) if condition`"),
    (r".*[=(,].*", r"(if|else)\b(?!\s*[,)])", "`if` chooses the rows of an observed variable, and has no `else`",
     "for a choice of values write where(condition, a, b)"),
    (r"observe\s*", r"\(", "`observe` takes no brackets", "write `observe y` or `observe y = data`"),
    (r"observe\s.*", r"~|\[", "`observe` gives the data of a whole variable",
     "write `y ~ Distribution(...)`, and `observe y = data` on another line"),
    (r"[^~=]*\[[^~=\]]*", r"[0-9\"']", "a statement defines a whole variable, not one element",
     "write `x[column] ~ ...` for one to each group, or `x ~ Distribution(..., size=K)`"),
    (r"[^~=]*", r"\|", "a statement does not list what a variable depends on", "drop the bar and what follows it"),
    (r"\w+\s*\([^~=]*", r"[^=\n]*~", "only a name stands before ~",
     "name the transformed data: `z ~ Distribution(...)` with `observe z = log(y)`"),
    (r"\w+\s*\([^~=)]*", r".*\)\s*=(?!=)", "the arguments of a function are plain names", "write f(a, b) = expression"),
    (r"[^~=]*\w\s*", ",.*~", "a statement defines one name", "give each its own statement, or write size=K"),
    (r"[^~(\[]*=\s*\(?[^()\[\]]*", ",", "a list needs square brackets", "write [1, 2, 3]; a number has no commas"),
    ("", "=[<>]", "this is no comparison", "write >= or <="),
    (r".*[<>]|.*=", r"[=<>]", "this is no comparison", "the comparisons are == != < <= > >="),
    (r".*\bif\b.*|.*[(\[].*", "=(?!=)", "= defines a name, and compares nothing", "write =="),
    ("", "&", "& is no operator", "write `and`"),
    (r".*\|", r"\|", "|| is no operator", "write `or`"),
    ("", r"\|", "a bar stands only in a query, as in E(x | x > 0)", "for either of two conditions write `or`"),
    ("", "!", "! is no operator", "write `not`, or gamma(n + 1) for a factorial"),
    ("", "[²³¹]", "a power is written with ^", "write ^2 for a square"),
    (r".*\[.*", ":", "there are no slices", "index by a list, as in x[[0, 1]], or by a mask, as in x[x > 0]"),
    (r".*\d", r"\.\d", "this number has two decimal points", "write one, and no marks between thousands"),
    (r".*\w", r"[.$]", "a name holds only letters, digits and _",
     "put any other name between backticks, as in `sepal.length`; a function needs no prefix"),
    ("", r"""["'“„‘`]""", "this quote is never closed", "close it on the same line"),
    (r".*\)\s*", r"[TIC]\s*[(\[]", "this is how BUGS and Stan truncate", "write Truncated(D, lower=, upper=)"),
    (r".*\d\s*", r"[^\W\d]|\(", "an operator is missing here", "write * to multiply, as in 2 * x"),
    (rf".*{_OPERAND}\s*", r"[^\W\d]\w*\s*(\[[\w\s,]*\]\s*)?~", "a new statement starts here",
     "end the last one with a new line or `;`; a name with spaces goes between backticks"),
    (rf".*{_OPERAND}\s*", r"[\w(\"]", "an operator or a comma is missing here",
     "add it; a name with spaces goes between backticks"),
    ("", "[-+@^]", "an operator has nothing before it", "an expression runs on to the next line only inside brackets"),
]  # fmt: skip


def diagnose(fault: UnexpectedInput, whole: Span) -> SpecError:
    text = whole.text
    token = fault.token if isinstance(fault, UnexpectedToken) else None
    ended = token is not None and token.type in ("$END", "_END")
    at = len(text) if token is not None and token.type == "$END" else fault.pos_in_stream or 0
    span = whole._replace(start=at, end=at + (len(token) if token else 1))
    code = _NOT_CODE.sub(lambda found: (" " if found[0][0] == "#" else "_") * len(found[0]), text[:at])
    start, opened = _statement_start(code)
    before, after = " ".join(code[start:].lstrip()[-400:].split("\n")), text[at : at + 200]

    if re.match(r"((pm|pymc)\.)?(Potential|factor)\s*\(", text[start:].lstrip()):
        return SpecError("a term cannot be added to the density by itself", span, _OWN_DENSITY)
    if opened is not None and (ended or re.match("~", after) or _starts_statement(text, at, opened)):
        bracket = whole._replace(start=opened, end=opened + 1)
        return SpecError("this bracket is never closed", bracket, f"add {')' if text[opened] == '(' else ']'}")
    if ended:
        end = len(code.rstrip())
        span = whole._replace(start=end, end=end + 1)
        if re.search(rf"{_OPERAND}\s*$", before) and not re.search(rf"\b({'|'.join(RESERVED)})\s*$", before):
            return SpecError("this statement says nothing of its name", span, _FORMS)
        if re.search(r"\d%\s*$", before):
            return SpecError(PERCENTAGE[0], span, PERCENTAGE[1])
        return SpecError("this ends too soon", span, "finish it; it runs on to the next line only inside brackets")
    word = token.value if token else text[at]
    if word in ("~", "=") and before.strip() in RESERVED:
        word = before.strip()
    for earlier, later, cause, fix in _HABITS:
        if word not in ("and", "or", "not", "observe") and re.match(later, after) and _fits(earlier, before):
            return SpecError(cause, span, fix)
    if word in RESERVED:
        return SpecError(f"{word} is a reserved word", span, f"as a name, write it between backticks: `{word}`")
    if not word.isascii() or not word.isprintable():
        word = f"the character U+{ord(word[0]):04X} ({unicodedata.name(word[0], 'unnamed').lower()})"
    return SpecError(f"{word[:80]} is not expected here", span, "complete the expression" if opened else _FORMS)


def _fits(pattern: str, before: str) -> bool:
    return not pattern or bool(re.fullmatch(pattern, before))


def _statement_start(code: str) -> tuple[int, int | None]:
    """Where the last statement starts, and where its innermost open bracket stands."""
    start, opened = 0, []
    for found in re.finditer(r"[][();\n]", code):
        if found[0] in "([":
            opened.append(found.start())
        elif found[0] in ")]":
            del opened[-1:]
        elif not opened:
            start = found.end()
    return start, opened[-1] if opened else None


def _starts_statement(text: str, at: int, opened: int) -> bool:
    """Whether the fault is on a later line than the bracket, and that line reads as a statement of its own."""
    line = text.rfind("\n", 0, at) + 1
    return line > opened and bool(re.match(r"\s*(observe\b|[\w`]+(\[[\w\s,]*\])?\s*(~| =))", text[line : line + 200]))
