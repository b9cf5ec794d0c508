from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def examples():
    """The text of each spec in specs/, by its path."""
    return {path: path.read_text("utf-8") for path in sorted((Path(__file__).parents[2] / "specs").glob("*.bayes"))}
