"""The language server's answers on specs of 200 lines, timed at a client. The target is 100 ms for each.

python benchmarks/editor.py
"""

import asyncio
import statistics
import sys
import time

from lsprotocol import types
from pygls.lsp.client import LanguageClient

from bayesc.editor.faults import Checker
from bayesc.editor.outline import Outline

TARGET = 0.1
REPEATS = 7
URI = "untitled:model.bayes"
FILE = types.TextDocumentIdentifier(URI)


def many_models(edit: int) -> str:
    block = (
        "r{0}[g] ~ Gamma({1}, rate=1)\ny{0} ~ Poisson(r{0}[g] * h{0})\nq{0} = P(max(r{0}) > 2)\nnext{0} ~ Poisson(3)\n"
    )
    return "".join(block.format(i, 2 if i else 2 + edit) for i in range(50))


def one_hierarchy(edit: int) -> str:
    block = "m{0} ~ Normal(mu, tau)\ny{0} ~ Normal(m{0} + x{0}, 2)\nq{0} = P(m{0} > mu)\n"
    return f"mu ~ Normal({edit}, 5)\ntau ~ HalfNormal(1)\n" + "".join(map(block.format, range(66)))


def whole_check(text: str) -> float:
    """In CPU time. The server's first answer may come before the check has ended."""
    start = time.process_time()
    assert not list(Checker(Outline(text)).faults())
    return time.process_time() - start


async def timed(answer) -> float:
    start = time.perf_counter()
    await answer()
    return time.perf_counter() - start


async def measure(client: LanguageClient, published: asyncio.Queue, spec) -> dict[str, list[float]]:
    """Each round is an edit and then each request, so that no answer is one that was kept."""
    name, call, number = types.Position(0, 1), types.Position(3, 18), 0

    async def edit(text: str) -> None:
        nonlocal number
        number += 1
        change = types.TextDocumentContentChangeWholeDocument(text)
        file = types.VersionedTextDocumentIdentifier(number, URI)
        client.text_document_did_change(types.DidChangeTextDocumentParams(file, [change]))
        while (await published.get()).version != number:
            pass

    async def posterior() -> None:
        while "hover again" in (await requests["hover"]()).contents.value:
            pass

    layout = types.DocumentFormattingParams(FILE, types.FormattingOptions(4, True))
    requests = {
        "faults, with a broken line": lambda: edit(spec(number) + "z ~ Normal(0,"),
        "faults, with none": lambda: edit(spec(number)),
        "completion": lambda: client.text_document_completion_async(types.CompletionParams(FILE, call)),
        "signature": lambda: client.text_document_signature_help_async(types.SignatureHelpParams(FILE, call)),
        "definition": lambda: client.text_document_definition_async(types.DefinitionParams(FILE, name)),
        "rename": lambda: client.text_document_rename_async(types.RenameParams(FILE, name, "other")),
        "formatting": lambda: client.text_document_formatting_async(layout),
        "hover": lambda: client.text_document_hover_async(types.HoverParams(FILE, name)),
        "faults, during a derivation": lambda: edit(spec(number)),
        "(then until its posterior)": posterior,
    }
    rounds = [{what: await timed(request) for what, request in requests.items()} for _ in range(1 + REPEATS)]
    return {what: [one[what] for one in rounds[1:]] for what in requests}  # the first round pays for imports


async def main() -> int:
    client, published, slowest = LanguageClient("benchmark", "1"), asyncio.Queue(), 0.0
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: published.put_nowait(params))
    await client.start_io(sys.executable, "-c", "import bayesc.cli; bayesc.cli.main()", "lsp")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    client.text_document_did_open(types.DidOpenTextDocumentParams(types.TextDocumentItem(URI, "bayes", 0, "")))
    for spec in (many_models, one_hierarchy):
        checks = {"the whole check, CPU": [whole_check(spec(edit)) for edit in range(1 + REPEATS)][1:]}
        for what, times in (checks | await measure(client, published, spec)).items():
            median = statistics.median(times)
            print(f"{spec.__name__:14} {what:27} median {median * 1000:5.0f} ms   slowest {max(times) * 1000:5.0f} ms")
            slowest = max(slowest, 0 if what.startswith("(") else median)
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    return int(slowest > TARGET)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
