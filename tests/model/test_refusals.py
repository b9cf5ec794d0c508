"""Each bad spec of `refused/` stands beside its exact message, so that a worse message shows as a diff.

A case is a spec, then any line `data: ROW ROW ...` for a CSV file, then `---` and the message.
"""

from pathlib import Path

import pytest

from bayesc import data, model, syntax
from bayesc.errors import BayesError

CASES = [
    pytest.param(*case.split("\n---\n"), id=f"{file.stem}-{number}")
    for file in sorted((Path(__file__).parent / "refused").glob("*.txt"))
    for number, case in enumerate(file.read_text(encoding="utf-8").strip().split("\n\n"))
]


def message(case):
    text, _, rows = case.partition("\ndata: ")
    Path("d.csv").write_text(rows.replace(" ", "\n"), encoding="utf-8")
    with pytest.raises(BayesError) as caught:
        program = model.check(syntax.parse(text, "m.bayes"))
        model.elaborate(program, data.bind(program.wants, ["d.csv"] if rows else []))
    return str(caught.value)


@pytest.mark.parametrize(("case", "expected"), CASES)
def test_message(case, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert message(case) == expected
