"""Takes a short tour of bayesc on the builds for another platform, and compares its numbers with this machine's.

    .venv/bin/python .ci/tour.py windows|arm|old-x86 FOLDER [STOP...]

It runs on x86-64 Linux, and installs the other platform's Python and packages in FOLDER, which a later tour reuses.
docs/platforms.md lists the programs that it needs.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
PYTHON = "3.12"
MAIN = ["-c", "import sys, bayesc.cli; sys.exit(bayesc.cli.main())"]

# How far a mean or an sd may be from the native one, in sds. Chains part at the first difference of rounding, and
# with an ESS of 1,000 the means of two of them differ by about 0.045.
COMPUTED, SAMPLED = 1e-6, 0.2


class Stop(NamedTuple):
    name: str
    words: list[str]
    method: str  # or the sampler
    piped: str = ""


def run(spec: str, **values: object) -> list[str]:
    return ["run", "-e", spec, *(f"--set={name}={value}" for name, value in values.items())]


COIN = "p ~ Beta(2, 2); k ~ Binomial(20, p)"
WALK = "s ~ HalfNormal(0.5); x[first] ~ Normal(1, 1); x[t] ~ Normal(x[t - 1], s); "
ROBUST = "m ~ Normal(0, 5); s ~ HalfNormal(1); mu[g] ~ StudentT(4, m, s); sd ~ Gamma(3, 2); y ~ StudentT(4, mu[g], sd)"
COUNTS = [2 + t // 20 + 7 * t % 4 for t in range(200)]
STOPS = [
    Stop("closed form", run(COIN, k=14), "exact"),
    Stop("CSV by pipe", [*run(COIN), "--data", "-"], "exact", "k\n" + "3\n12\n" * 300_000),
    Stop("grid", run("m ~ Cauchy(0, 1); s ~ HalfNormal(2); y ~ Normal(m, s)", y=COUNTS[:8]), "grid"),
    Stop("NUTS", run(ROBUST, g=list(range(12)) * 6, y=COUNTS[:72]), "nuts"),
    Stop("series", run(WALK + "y ~ Normal(x[t], 1)", t=list(range(200)), y=COUNTS), "grid"),
    Stop("whitened field", run(WALK + "y ~ Poisson(exp(x[t]))", t=list(range(40)), y=COUNTS[:40]), "whitened"),
    Stop("save", [*run(COIN, k=14), "--save", "coin.json"], "exact"),
    Stop("update", ["update", "coin.json", "--set", "k=3"], "exact"),
    Stop("plot", [*run(COIN, k=14), "--plot", "coin.png"], "exact"),
]


class Platform(NamedTuple):
    python: list[str]
    environment: dict[str, str]


def install(folder: Path, conda_platform: str, wheel_platform: str, packages: str, *libraries: str) -> None:
    if not folder.exists():
        where = ["--prefix", str(folder), "--platform", conda_platform, "--channel", "conda-forge"]
        subprocess.run(["micromamba", "create", "-qy", *where, f"python={PYTHON}", *libraries], check=True)
    which = ["--python-platform", wheel_platform, "--python-version", PYTHON, "-c", str(ROOT / "requirements.lock")]
    where = ["--target", str(folder / packages), "--reinstall-package", "bayesc"]
    subprocess.run(["uv", "pip", "install", "-q", *which, *where, str(ROOT)], check=True)


def windows(folder: Path) -> Platform:
    home = folder / "python"
    install(home, "win-64", "x86_64-pc-windows-msvc", "Lib/site-packages")
    wine = shutil.which("wine64", path=f"/usr/lib/wine:{os.environ['PATH']}") or "wine"
    environment = {
        "WINEPREFIX": str(folder / "prefix"),
        "WINEDEBUG": "-all",
        "WINEPATH": str(home / "Library/bin"),
        # NumPy needs the C runtime that came with Python. The parts that are switched off open dialogues or abort.
        "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree=;mshtml=;wbemprox=;winedbg.exe=",
    }
    subprocess.run([wine, "winecfg", "-v", "win10"], env=os.environ | environment, check=True)
    # Rust asks this library for random bytes. Where Wine has none, a stand-in passes the call to RtlGenRandom.
    library = folder / "prefix/drive_c/windows/system32/bcryptprimitives.dll"
    if not library.exists():
        (exports := folder / "random.def").write_text("EXPORTS ProcessPrng=advapi32.SystemFunction036\n")
        subprocess.run(["ld", "-mi386pep", "--shared", "-e0", "-o", library, exports], check=True)
    return Platform([wine, str(home / "python.exe")], environment)


def arm(folder: Path) -> Platform:
    home = folder / "python"
    install(home, "linux-aarch64", "aarch64-manylinux_2_28", f"lib/python{PYTHON}/site-packages", "libstdcxx")
    environment = {"QEMU_CPU": "neoverse-n1", "QEMU_LD_PREFIX": "/usr/aarch64-linux-gnu"}
    return Platform(["qemu-aarch64-static", str(home / "bin/python3")], environment)


def old_x86(folder: Path) -> Platform:
    """This machine's own packages, on a processor with no AVX."""
    return Platform(["qemu-x86_64-static", sys.executable], {"QEMU_CPU": "Nehalem"})


def answer(stop: Stop, platform: Platform, folder: str) -> dict:
    inherited = {name: value for name, value in os.environ.items() if name != "OPENBLAS_CORETYPE"}
    done = subprocess.run(
        [*platform.python, *MAIN, *stop.words, "--seed", "1", "--json"],
        input=stop.piped.encode(), capture_output=True, cwd=folder, env=inherited | platform.environment,
    )  # fmt: skip
    if done.returncode:
        raise RuntimeError(f"exit status {done.returncode}\n{done.stderr.decode(errors='replace')}")
    found = json.loads(done.stdout)
    methods = {found["method"], *(entry.get("sampler") for entry in found["variables"].values())}
    if stop.method not in methods:
        raise RuntimeError(f"it was solved otherwise, so {stop.method} went untested")
    if "--plot" in stop.words and not Path(folder, stop.words[-1]).read_bytes().startswith(b"\x89PNG"):
        raise RuntimeError("the picture is no PNG")
    return found["variables"]


def difference(native: dict, other: dict) -> float:
    pairs = [(own, other[name]) for name, own in native.items()]
    return max(abs(own[key] - found[key]) / own["sd"] for own, found in pairs for key in ("mean", "sd"))


def main() -> int:
    platforms = {"windows": windows, "arm": arm, "old-x86": old_x86}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("platform", choices=platforms)
    parser.add_argument("folder", type=Path)
    parser.add_argument("stops", nargs="*", help="only these, such as NUTS or series")
    arguments = parser.parse_args()
    if unknown := set(arguments.stops) - {stop.name for stop in STOPS}:
        parser.error(f"the tour has no stop named {unknown.pop()}")
    folder, failures = arguments.folder.resolve(), 0
    other, native = platforms[arguments.platform](folder), Platform([sys.executable], {})
    other.environment["BAYESC_CACHE"] = str(folder / "cache")
    with tempfile.TemporaryDirectory() as here, tempfile.TemporaryDirectory() as there:
        for stop in [stop for stop in STOPS if stop.name in arguments.stops or not arguments.stops]:
            start = time.monotonic()
            try:
                apart = difference(answer(stop, native, here), answer(stop, other, there))
                agrees = apart <= (COMPUTED if stop.method in ("exact", "grid") else SAMPLED)
                verdict = f"{'agrees' if agrees else 'DIFFERS'}, by at most {apart:.1g} sd"
            except RuntimeError as error:
                agrees, verdict = False, f"FAILS: {error}"
            failures += not agrees
            print(f"{stop.name:15}{time.monotonic() - start:4.0f} s  {verdict}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
