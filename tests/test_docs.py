"""Every example in the README and the manual runs, and prints what the page shows."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bayesc import syntax

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "MPLBACKEND": "Agg",
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.name
    )


def run(command, folder):
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, encoding="utf-8")
    return done.returncode, done.stdout + done.stderr


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(ROOT / "specs", tmp_path / "specs")
    return tmp_path


@pages_with("bayes")
def test_specs_parse(page):
    assert all(syntax.parse(block).statements for block in blocks(page, "bayes"))


@pages_with("python")
def test_python_examples_run(page, folder):
    status, output = run([sys.executable, "-c", "\n".join(blocks(page, "python"))], folder)
    assert status == 0, output


@pages_with("console")
def test_commands_print_what_is_shown(page, folder):
    """A line of `...` stands for lines left out. A command may fail only where its message is shown."""
    for block in blocks(page, "console"):
        for example in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.M)[1:]:
            command, *shown = example.strip().split("\n")
            status, output = run(["bash", "-c", command], folder)
            assert status == 0 or (status == 2 and shown), output
            printed = [line.split() for line in output.splitlines()]
            assert [line for line in shown if line.split() not in (*printed, ["..."], [])] == [], output


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
    sections = re.findall(r"\]\(([\w./-]*\.md)?#([^)]+)\)", prose)
    assert [link for link in sections if link[1] not in anchors(page.parent / (link[0] or page.name))] == []
    assert anchors(page)


def test_the_gallery_has_every_worked_example():
    shown = re.findall(r"\(gallery/(\w+)\.png\)", (ROOT / "docs" / "gallery.md").read_text(encoding="utf-8"))
    assert sorted(shown) == sorted(spec.stem for spec in (ROOT / "specs").glob("*.bayes"))
