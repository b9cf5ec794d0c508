"""Where the grammar is: in the package once installed, and else at the root of the source tree."""

from pathlib import Path

_HERE = Path(__file__).parent
GRAMMAR = _HERE / "bayes.lark" if (_HERE / "bayes.lark").exists() else _HERE.parents[2] / "grammars" / "bayes.lark"
