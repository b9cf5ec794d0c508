"""What to offer at a place in a spec: completions, the call that is being written, a new name, or a repair."""

import re
from typing import NamedTuple

from bayesc.editor.outline import Outline, Symbol
from bayesc.errors import BayesError, SpecError
from bayesc.model.spec import vocabulary
from bayesc.model.spec.signatures import OF_DISTRIBUTIONS
from bayesc.model.spec.vocabulary import Usage
from bayesc.syntax import quoted
from bayesc.syntax.tokens import CLOSERS, NAMES, OPENERS, Token, tokens_of
from bayesc.syntax.tree import RESERVED


class Call(NamedTuple):
    name: str
    place: int = 0  # of the argument that is being written
    keywords: tuple[str, ...] = ()  # those given so far
    keyword: str = ""  # of the argument that is being written


class Completion(NamedTuple):
    text: str
    kind: str  # a kind of the vocabulary, or variable, argument or keyword
    detail: str = ""


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def _written_before(outline: Outline, offset: int) -> list[Token]:
    """The code of the statement that the cursor is in, up to the cursor."""
    passage = outline.passage_at(offset)
    if passage is None or offset > passage.tokens[-1].end:
        return []
    return [token for token in passage.code if token.start < offset]


def call_at(outline: Outline, offset: int) -> Call | None:
    """The innermost call whose brackets hold the cursor."""
    calls, previous = list[Call](), None
    for token in _written_before(outline, offset):
        name = previous.name if previous and previous.kind in NAMES else ""
        if token.kind in OPENERS:
            calls.append(Call(name if token.kind == "OPEN" else ""))
        elif token.kind in CLOSERS:
            del calls[-1:]
        elif calls and token.kind == "COMMA":
            calls[-1] = calls[-1]._replace(place=calls[-1].place + 1, keyword="")
        elif calls and token.kind == "IS":
            calls[-1] = calls[-1]._replace(keywords=(*calls[-1].keywords, name), keyword=name)
        previous = token
    return next((call for call in reversed(calls) if call.name), None)


def usages(outline: Outline, name: str) -> list[Usage]:
    """A function of the spec's own hides one that is built in."""
    for passage, _ in outline.definitions(Symbol("function", name)):
        names = [token.text for token in passage.arguments]
        arguments = tuple((one, "") for one in names)
        return [Usage(f"{quoted(name)}({', '.join(names)})", outline.text_of(passage), arguments)]
    return vocabulary.usages(name)


def completions(outline: Outline, offset: int) -> list[Completion]:
    """The likeliest kinds come first. The editor narrows them by what has been typed."""
    typing = next((token for token in outline.tokens if token.start < offset <= token.end), None)
    if typing and (typing.kind == "COMMENT" or (typing.kind == "STRING" and offset < typing.end)):
        return []
    before, call = _written_before(outline, offset), call_at(outline, offset)
    if before and before[-1] is typing and typing.kind in (*NAMES, "KEYWORD"):
        before.pop()
    if before and before[-1].kind == "TILDE":
        return _built_in("family", "law")
    passage = outline.passage_at(offset)
    own = [Completion(token.text, "variable") for token in passage.arguments] if passage and before else []
    own += [
        Completion(quoted(symbol.name), symbol.kind)
        for symbol, places in outline.mentions.items()
        if (symbol.kind == "variable" or (symbol.kind == "function" and outline.definitions(symbol)))
        and any(token is not typing for _, token in places[:2])
    ]
    if not before:
        return [*own, Completion("observe", "keyword"), Completion("levels", "keyword")]
    first: list[Completion] = []
    if call and before[-1].kind in ("OPEN", "COMMA"):
        keywords = [key for key in vocabulary.keywords(call.name) if key not in call.keywords]
        first = [Completion(f"{key}=", "argument") for key in keywords]
    if call and call.name == "GaussianProcess":
        first += _built_in("kernel")
    elif call and (call.name in OF_DISTRIBUTIONS or vocabulary.words().get(call.name) == "law"):
        first += _built_in("family", "law")
    reserved = [Completion(word, "keyword") for word in RESERVED if word != "observe"]
    return list(dict.fromkeys([*first, *own, *_built_in("function", "query"), *reserved]))


def _built_in(*kinds: str) -> list[Completion]:
    words = vocabulary.words().items()
    return [Completion(name, kind, vocabulary.usages(name)[0].text) for name, kind in words if kind in kinds]


def renamable(outline: Outline, offset: int) -> tuple[Token, Symbol]:
    found = outline.symbol_at(offset)
    if found is None:
        raise SpecError("there is no name here", fix="put the cursor on one")
    symbol = found[1]
    if not outline.definitions(symbol):
        cause = f"{symbol.name} is {'a name of the data' if symbol.kind == 'variable' else 'built in'}"
        raise SpecError(cause, fix="rename only what the spec defines")
    return found


def renamed(outline: Outline, offset: int, name: str) -> list[Edit]:
    """Refuses a name that is in use, as that would change the model."""
    symbol, name = renamable(outline, offset)[1], name.strip().strip("`")
    written = next((one for one in (quoted(name), f"`{name}`") if _is_one_name(one)), None)
    if written is None:
        raise SpecError(f"{name!r} cannot be a name", fix="give some text on one line, with no backtick inside")
    if name != symbol.name and _is_taken(outline, symbol, name):
        raise SpecError(f"the name {name} is already in use", fix="choose another")
    return [Edit(token.start, token.end, written) for _, token in outline.mentions[symbol]]


def _is_one_name(text: str) -> bool:
    tokens = tokens_of(text)
    return len(tokens) == 1 and tokens[0].kind in NAMES


def _is_taken(outline: Outline, symbol: Symbol, name: str) -> bool:
    if symbol.kind == "function":
        return name in vocabulary.words() or Symbol("function", name) in outline.mentions
    if symbol._replace(name=name) in outline.mentions:
        return True
    # An argument hides the variable of its name, throughout its function.
    functions = [passage for passage, _ in outline.mentions[symbol] if passage.kind == "function"]
    return any(
        other == Symbol("variable", name) or (token in passage.arguments and other.name == name)
        for passage in functions
        for token, other in passage.symbols.items()
    )


def repair(outline: Outline, fault: BayesError) -> Edit | None:
    """The edit that a fault's fix describes, where that is to respell one name."""
    span, meant = fault.span, re.match(r"did you mean (\w+)(?:=|\(.*\))?\?", fault.fix or "")
    passage = outline.passage_at(span.start) if span else None
    if not (span and meant and passage):
        return None
    blamed = re.search(
        r"(?:there is no \w+|has no argument|no statement defines) (\w+)|^(\w+) is observed, but", fault.cause
    )
    wrong = blamed and (blamed[1] or blamed[2])
    for token, symbol in passage.symbols.items():
        if (
            span.start <= token.start < span.end
            and token.name == wrong
            and (symbol.kind == "argument") == ("has no argument" in fault.cause)
        ):
            return Edit(token.start, token.end, meant[1])
    return None
