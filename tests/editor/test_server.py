"""`bayesc lsp`, as pygls's own client meets it on standard input and output."""

import asyncio
import sys

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.client import LanguageClient

URI = "untitled:model.bayes"
FILE = types.TextDocumentIdentifier(URI)
SPEC = """\
# A form feed \f ends no line.
theta ~ Beta(a, b)
`😀` = 1; k ~ Binomial(n, theta)
s ~ HalfNormal(1)
y ~ Normal(0, s)
"""


class Editor(LanguageClient):
    def __init__(self):
        super().__init__("editor", "1")
        self.published, self.number = asyncio.Queue(), 0
        self.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: self.published.put_nowait(params))

    async def begin(self):
        await self.start_io(sys.executable, "-c", "import sys, bayesc.cli; sys.exit(bayesc.cli.main())", "lsp")
        await self.initialize_async(types.InitializeParams(types.ClientCapabilities()))
        self.initialized(types.InitializedParams())
        self.text_document_did_open(types.DidOpenTextDocumentParams(types.TextDocumentItem(URI, "bayes", 0, "")))

    def write(self, text):
        self.number += 1
        file = types.VersionedTextDocumentIdentifier(self.number, URI)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.text_document_did_change(types.DidChangeTextDocumentParams(file, [change]))

    async def diagnostics(self, count):
        """A busy server sends the first ones ahead."""
        while (sent := await self.published.get()).version != self.number or len(sent.diagnostics) < count:
            pass
        return list(sent.diagnostics)

    async def hover(self, line, character):
        while True:
            found = await self.text_document_hover_async(types.HoverParams(FILE, types.Position(line, character)))
            if "hover again" not in found.contents.value:
                return found.contents.value


def corners(place):
    return place.start.line, place.start.character, place.end.line, place.end.character


async def faults_and_repairs(editor):
    editor.write("p ~ Beta(1, 1\r\nx ~ Nromal(0, 1)\r\n")
    bracket, name = await editor.diagnostics(2)
    assert (corners(bracket.range), bracket.message) == ((0, 8, 0, 9), "this bracket is never closed\nfix: add )")
    asked = types.CodeActionParams(FILE, name.range, types.CodeActionContext([name]))
    (action,) = await editor.text_document_code_action_async(asked)
    assert [(corners(edit.range), edit.new_text) for edit in action.edit.changes[URI]] == [((1, 4, 1, 10), "Normal")]
    editor.write(SPEC)
    assert await editor.diagnostics(0) == []


async def hovers(editor):
    theta, s = await editor.hover(1, 2), await editor.hover(3, 0)
    assert "**parameter**" in theta and "theta | k ~ Beta(a + k, b + n - k)" in theta
    assert "s: not conjugate" in s and "InverseGamma" in s
    assert "n: data" in await editor.hover(2, 23)
    assert "Normal(mu, var=)" in await editor.hover(4, 6)


async def names(editor):
    use = types.Position(2, 27)
    (place,) = await editor.text_document_definition_async(types.DefinitionParams(FILE, use))
    assert corners(place.range) == (1, 0, 1, 5)
    edits = (await editor.text_document_rename_async(types.RenameParams(FILE, use, "p"))).changes[URI]
    assert [corners(edit.range) for edit in edits] == [(1, 0, 1, 5), (2, 26, 2, 31)]
    with pytest.raises(JsonRpcException, match="already in use"):
        await editor.text_document_rename_async(types.RenameParams(FILE, use, "n"))


async def calls_and_layout(editor):
    editor.write("x ~ Normal(0, var=")
    found = await editor.text_document_signature_help_async(types.SignatureHelpParams(FILE, types.Position(0, 18)))
    signature = found.signatures[found.active_signature]
    assert signature.label[slice(*signature.parameters[found.active_parameter].label)] == "var"
    offered = await editor.text_document_completion_async(types.CompletionParams(FILE, types.Position(0, 4)))
    assert ("Beta", "Beta(alpha, beta)") in [(item.label, item.detail) for item in offered.items]
    lay_out = types.DocumentFormattingParams(FILE, types.FormattingOptions(4, True))
    assert not await editor.text_document_formatting_async(lay_out)
    editor.write("x~Normal(0,1)")
    (edit,) = await editor.text_document_formatting_async(lay_out)
    assert (corners(edit.range), edit.new_text) == ((0, 0, 0, 13), "x ~ Normal(0, 1)\n")


async def typing(editor):
    """An error in any answer is raised here."""
    for end in range(0, len(SPEC), 3):
        editor.write(SPEC[:end])
        cursor = types.Position(SPEC[:end].count("\n"), 99)
        await editor.text_document_completion_async(types.CompletionParams(FILE, cursor))
        await editor.text_document_signature_help_async(types.SignatureHelpParams(FILE, cursor))
        await editor.text_document_hover_async(types.HoverParams(FILE, cursor))


def test_a_sitting():
    async def sitting():
        editor = Editor()
        await editor.begin()
        try:
            for step in (faults_and_repairs, hovers, names, calls_and_layout, typing):
                await asyncio.wait_for(step(editor), 120)
        finally:
            await editor.shutdown_async(None)
            editor.exit(None)
            await editor.stop()
        assert editor._server.returncode == 0
        assert b"bayesc failed" not in await editor._server.stderr.read()

    asyncio.run(sitting())
