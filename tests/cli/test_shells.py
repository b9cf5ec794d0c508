"""Each command in the help and the manual means the same in bash, zsh, cmd and PowerShell."""

import re
import shlex
from pathlib import Path

import pytest

from bayesc.errors import in_shell

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("src/bayesc/cli/*.py"), *ROOT.glob("specs/*.bayes")]
COMMAND = re.compile(r"^(?:\$ |  |# run: )(bayesc .*)", re.MULTILINE)
PORTABLE = re.compile(r'(?: (?:[\w./:=+*-]+|>|"[^"$`!%\\]*"))*')


def test_documented_commands_are_portable():
    commands = [(page.name, one) for page in PAGES for one in COMMAND.findall(page.read_text(encoding="utf-8"))]
    assert len(commands) > 50
    assert [(page, one) for page, one in commands if not PORTABLE.fullmatch(f" {one}")] == []


@pytest.mark.parametrize("word", ["k=14", "y=[3,1,5]", "a b.csv", 'ctr["B"]', "$5", "C:\\a b\\", "it's", ""])
def test_a_quoted_word_is_read_back(word):
    assert shlex.split(in_shell(word)) == [word]


def test_a_list_gets_double_quotes():
    assert in_shell("y=[3,1,5]") == '"y=[3,1,5]"'
