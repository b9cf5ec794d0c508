"""Draws the gallery again, by running each worked example's command that has `--plot`.

python docs/gallery/draw.py [EXAMPLE ...]
"""

import os
import shlex
import sys
from pathlib import Path

from PIL import Image

from bayesc.cli import execute

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
LARGEST, COLOURS = (800, 800), 64  # pictures of about 15 kB, so that the repository stays small


def draw(spec):
    lines = spec.read_text(encoding="utf-8").splitlines()
    (words,) = (shlex.split(line)[3:] for line in lines if line.startswith("# run: ") and " --plot " in line)
    path = HERE / f"{spec.stem}.png"
    words[words.index("--plot") + 1] = str(path)
    if execute(words):
        sys.exit(f"{spec.name} failed")
    picture = Image.open(path).convert("RGB")
    picture.thumbnail(LARGEST, Image.Resampling.LANCZOS)
    picture.quantize(COLOURS, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


if __name__ == "__main__":
    os.chdir(ROOT)
    for spec in sorted((ROOT / "specs").glob("*.bayes")):
        if spec.stem in sys.argv or len(sys.argv) == 1:
            draw(spec)
