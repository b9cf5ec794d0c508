"""The language server.

What needs only tokens is answered at once. Faults are found in a thread. Posteriors are derived in another process,
since one may take seconds, and the expression graph serves one thread at a time.
"""

import asyncio
import gc
import logging
import multiprocessing
import re
from bisect import bisect_right
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import cached_property
from importlib.metadata import version
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.workspace import PositionCodec

from bayesc.editor import assistance, descriptions
from bayesc.editor.assistance import Edit
from bayesc.editor.descriptions import Description
from bayesc.editor.faults import Checker, in_order
from bayesc.editor.layout import formatted
from bayesc.editor.outline import Outline
from bayesc.errors import BayesError
from bayesc.model.spec import vocabulary

# Seconds after which what is known so far is sent, so as to answer within 100 ms.
_FOR_FAULTS, _FOR_A_POSTERIOR = 0.06, 0.04
_PAUSE = 0.3  # in the typing, in seconds, after which posteriors are worked out ahead of a hover
_KINDS = {
    "variable": types.CompletionItemKind.Variable,
    "argument": types.CompletionItemKind.Property,
    "keyword": types.CompletionItemKind.Keyword,
    "function": types.CompletionItemKind.Function,
    "query": types.CompletionItemKind.Function,
}


class Buffer:
    """One version of an open file.

    It counts lines itself, since pygls also ends one at a form feed or U+2028, where the protocol does not.
    """

    def __init__(self, uri: str, text: str, number: int | None, codec: PositionCodec) -> None:
        self.uri, self.text, self.number, self.units = uri, text, number, codec.client_num_units
        self.faults: list[BayesError] = []
        self.warnings: list[BayesError] = []
        self.described: dict[str, dict[str, Description] | str] = {}  # by the text of a submodel
        self.work: asyncio.Future[None] | None = None

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.text, "this spec")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self.outline.text))]

    def offset(self, position: types.Position) -> int:
        text = self.outline.text
        if position.line >= len(self._line_starts):
            return len(text)
        offset, units = self._line_starts[position.line], 0
        while units < position.character and offset < len(text) and text[offset] != "\n":
            offset, units = offset + 1, units + self.units(text[offset])
        return offset

    def range(self, start: int, end: int) -> types.Range:
        return types.Range(self._position(start), self._position(end))

    def _position(self, offset: int) -> types.Position:
        line = bisect_right(self._line_starts, offset) - 1
        return types.Position(line, self.units(self.outline.text[self._line_starts[line] : offset]))

    def check(self, checker: Checker) -> None:
        for fault in checker.faults():  # one by one, as the first may be sent before the last is found
            self.faults.append(fault)
        self.warnings = checker.warnings

    def diagnostic(self, fault: BayesError) -> types.Diagnostic:
        place = self.range(*fault.span[2:]) if fault.span else self.range(0, 0)
        message = fault.cause + f"\nfix: {fault.fix}" * bool(fault.fix)
        severity = types.DiagnosticSeverity.Warning if fault in self.warnings else types.DiagnosticSeverity.Error
        return types.Diagnostic(place, message, severity, source="bayesc")

    def edited(self, edits: list[Edit]) -> types.WorkspaceEdit:
        return types.WorkspaceEdit({self.uri: [types.TextEdit(self.range(*edit[:2]), edit.text) for edit in edits]})


class Server(LanguageServer):
    def __init__(self) -> None:
        super().__init__("bayesc", version("bayesc"), types.TextDocumentSyncKind.Full)
        self.buffers: dict[str, Buffer] = {}
        self.checking = ThreadPoolExecutor(1)
        self.deriving = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), descriptions.end_with_parent)

    def buffer(self, params: Any) -> Buffer:
        """An empty one for a file that is not open."""
        uri = params.text_document.uri
        return self.buffers.get(uri) or Buffer(uri, "", None, self.workspace.position_codec)

    def forget(self, uri: str) -> None:
        old = self.buffers.pop(uri, None)
        if old and old.work:
            old.work.cancel()

    def publish(self, buffer: Buffer) -> None:
        diagnostics = [buffer.diagnostic(fault) for fault in in_order(buffer.faults + buffer.warnings)]
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(buffer.uri, diagnostics, buffer.number))

    async def examine(self, buffer: Buffer) -> None:
        """A newer version cancels this."""
        checker = Checker(buffer.outline)
        checking = asyncio.ensure_future(_result(self.checking, buffer.check, checker))
        try:
            if not (await asyncio.wait([checking], timeout=_FOR_FAULTS))[0]:
                self.publish(buffer)
            await checking
        finally:
            checker.abandoned = True
        self.publish(buffer)
        await asyncio.sleep(_PAUSE)
        for text in dict.fromkeys(buffer.outline.submodels.values()):
            await self.describe(buffer, text)

    async def describe(self, buffer: Buffer, text: str) -> None:
        if text not in buffer.described:
            found = await _result(self.deriving, descriptions.of_submodel, text)
            buffer.described[text] = "its posterior could not be worked out" if found is None else found


async def _result(executor: Executor, job: Callable[..., Any], *arguments: Any) -> Any:
    """None if the compiler itself fails, which goes to the editor's log and must not interrupt the writer."""
    try:
        return await asyncio.wrap_future(executor.submit(job, *arguments))
    except Exception:
        logging.getLogger(__name__).exception("bayesc failed on this spec")
        return None


server = Server()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def changed(params: types.DidOpenTextDocumentParams | types.DidChangeTextDocumentParams) -> None:
    uri = params.text_document.uri
    server.forget(uri)
    document = server.workspace.get_text_document(uri)
    buffer = server.buffers[uri] = Buffer(uri, document.source, document.version, server.workspace.position_codec)
    buffer.work = asyncio.ensure_future(server.examine(buffer))


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def closed(params: types.DidCloseTextDocumentParams) -> None:
    server.forget(params.text_document.uri)
    server.publish(server.buffer(params))


@server.feature(types.TEXT_DOCUMENT_HOVER)
async def hover(params: types.HoverParams) -> types.Hover | None:
    buffer = server.buffer(params)
    outline = buffer.outline
    if not (found := outline.symbol_at(buffer.offset(params.position))):
        return None
    token, symbol = found
    text = descriptions.at_once(outline, symbol)
    if text is None:
        submodel = outline.submodels[outline.definitions(symbol)[0][0]]
        await asyncio.wait([asyncio.ensure_future(server.describe(buffer, submodel))], timeout=_FOR_A_POSTERIOR)
        known = buffer.described.get(submodel, "its role and posterior are being worked out; hover again in a moment")
        text = descriptions.of_variable(outline, symbol, known)
    content = types.MarkupContent(types.MarkupKind.Markdown, text)
    return types.Hover(content, buffer.range(token.start, token.end)) if text else None


@server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=["~"]))
def complete(params: types.CompletionParams) -> types.CompletionList:
    buffer = server.buffer(params)
    items = [
        types.CompletionItem(
            text, kind=_KINDS.get(kind, types.CompletionItemKind.Class), detail=detail or None, sort_text=f"{i:05}"
        )
        for i, (text, kind, detail) in enumerate(assistance.completions(buffer.outline, buffer.offset(params.position)))
    ]
    return types.CompletionList(False, items)


@server.feature(types.TEXT_DOCUMENT_SIGNATURE_HELP, types.SignatureHelpOptions(trigger_characters=["(", ",", "="]))
def signature(params: types.SignatureHelpParams) -> types.SignatureHelp | None:
    buffer = server.buffer(params)
    call = assistance.call_at(buffer.outline, buffer.offset(params.position))
    if not (call and (usages := assistance.usages(buffer.outline, call.name))):
        return None
    best = max(usages, key=lambda usage: sum(name in call.keywords for name, _ in usage.arguments))
    shown = _shown_arguments(best)
    names = [name for name, _ in best.arguments]
    current = call.keyword or "".join(names[call.place : call.place + 1])
    active = list(shown).index(current) if current in shown else len(shown)
    signatures = [
        types.SignatureInformation(usage.text, usage.description, list(_shown_arguments(usage).values()))
        for usage in usages
    ]
    return types.SignatureHelp(signatures, usages.index(best), active)


def _shown_arguments(usage: vocabulary.Usage) -> dict[str, types.ParameterInformation]:
    """By their places in the text, since the `p` of `exp(p)` would else be found in the name."""
    shown, units = {}, server.workspace.position_codec.client_num_units
    for name, values in usage.arguments:
        if found := re.search(rf"(?<=[( ]){re.escape(name)}(?=[,=)])", usage.text):
            place = units(usage.text[: found.start()]), units(usage.text[: found.end()])
            shown[name] = types.ParameterInformation(place, values or None)
    return shown


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def definition(params: types.DefinitionParams) -> list[types.Location]:
    buffer = server.buffer(params)
    found = buffer.outline.symbol_at(buffer.offset(params.position))
    places = buffer.outline.definitions(found[1]) if found else []
    return [types.Location(buffer.uri, buffer.range(token.start, token.end)) for _, token in places]


@server.feature(types.TEXT_DOCUMENT_REFERENCES)
def references(params: types.ReferenceParams) -> list[types.Location]:
    buffer = server.buffer(params)
    if not (found := buffer.outline.symbol_at(buffer.offset(params.position))):
        return []
    unwanted = [] if params.context.include_declaration else buffer.outline.definitions(found[1])
    places = [place for place in buffer.outline.mentions[found[1]] if place not in unwanted]
    return [types.Location(buffer.uri, buffer.range(token.start, token.end)) for _, token in places]


@server.feature(types.TEXT_DOCUMENT_RENAME)
def rename(params: types.RenameParams) -> types.WorkspaceEdit:
    buffer = server.buffer(params)
    try:
        return buffer.edited(assistance.renamed(buffer.outline, buffer.offset(params.position), params.new_name))
    except BayesError as fault:
        raise JsonRpcException(f"{fault.cause}; {fault.fix}", types.LSPErrorCodes.RequestFailed.value) from None


@server.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions([types.CodeActionKind.QuickFix]))
def repairs(params: types.CodeActionParams) -> list[types.CodeAction]:
    buffer, actions = server.buffer(params), []
    start, end = buffer.offset(params.range.start), buffer.offset(params.range.end)
    for fault in buffer.faults + buffer.warnings:
        touched = fault.span and fault.span.start <= end and start <= fault.span.end
        if touched and (edit := assistance.repair(buffer.outline, fault)):
            kind, diagnostics = types.CodeActionKind.QuickFix, [buffer.diagnostic(fault)]
            actions.append(types.CodeAction(f"Write {edit.text}", kind, diagnostics, edit=buffer.edited([edit])))
    return actions


@server.feature(types.TEXT_DOCUMENT_FORMATTING)
def lay_out(params: types.DocumentFormattingParams) -> list[types.TextEdit]:
    buffer = server.buffer(params)
    try:
        text = formatted(buffer.text)
    except BayesError:  # it is underlined already
        return []
    return [] if text == buffer.text else [types.TextEdit(buffer.range(0, len(buffer.outline.text)), text)]


def serve() -> None:
    """Until the editor says to exit, or closes the input."""
    for name in vocabulary.words():  # imported now, so that the two threads never wait on each other's imports
        vocabulary.usages(name)
    formatted("")
    server.deriving.submit(descriptions.of_submodel, "p ~ Beta(1, 1); k ~ Bernoulli(p)")  # loads what a hover needs
    # The command collects garbage rarely, which suits a short run, but here would be a pause of 100 ms now and then.
    gc.freeze()
    gc.set_threshold(10_000, 10, 10)
    server.start_io()
    for process in multiprocessing.active_children():  # or the exit would wait for a derivation
        process.terminate()
