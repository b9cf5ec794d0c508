"""Times whole processes: what a user waits for at the command line. Run as `python benchmarks/commands.py [ROUNDS]`.

Each figure is the least wall time of its rounds. The commands take turns, so that a busy machine slows all alike.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COIN = '-e "theta ~ Beta(2, 2); k ~ Binomial(20, theta)"'
IMPORTS, FIRST_RUN = "import numpy, scipy.special", "first run"
# By name: the command, what it is set against, and the goal. All but the repeat runs start with an empty cache.
COMMANDS = {
    "repeat run, --set": (f"run {COIN} --set k=14", IMPORTS, 1.25),
    "repeat run, CSV": ("run specs/signups.bayes --data specs/signups.csv", IMPORTS, 1.25),
    FIRST_RUN: (f"run {COIN} --set k=14", IMPORTS, None),
    "lookup": ("lookup Poisson", FIRST_RUN, 1.5),
    "explain": (f"explain {COIN} --set k=14", FIRST_RUN, 1.5),
    "elicit": ("elicit Beta --quantile 0.5=0.65 --quantile 0.9=0.85", FIRST_RUN, 1.5),
    "elicit --studies": ("elicit Beta --studies specs/earlier_trials.csv", FIRST_RUN, None),
    "prior": (f"prior {COIN}", FIRST_RUN, 1.5),
    "sensitivity": (f"sensitivity {COIN} --set k=14", FIRST_RUN, 1.5),
    "sensitivity --vary": (f"sensitivity {COIN} --vary k=5,10,15", FIRST_RUN, 1.5),
    "compare": (f"compare {COIN} {COIN.replace('2, 2', '9, 9')} --set k=14", FIRST_RUN, 1.5),
    "run --classical": (f"run {COIN} --set k=14 --classical", FIRST_RUN, 1.5),
    "run --check": (f"run {COIN} --set k=14 --check", FIRST_RUN, 1.5),
}


def seconds(words: list[str], cache: Path) -> float:
    # BAYESC_CACHE would spare the search for the user's cache folder, which a user waits for too.
    environment = os.environ | {"XDG_CACHE_HOME": str(cache), "BAYESC_CACHE": "", "PYTHONDONTWRITEBYTECODE": ""}
    environment["OPENBLAS_THREAD_TIMEOUT"] = "4"  # as the command sets it, so that the bare imports gain as much
    start = time.perf_counter()
    subprocess.run(words, cwd=Path(__file__).parent.parent, env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def main(rounds: int) -> None:
    bayesc = str(Path(sys.executable).with_name("bayesc"))
    runs = {IMPORTS: [sys.executable, "-c", IMPORTS]}
    runs |= {name: [bayesc, *shlex.split(command)] for name, (command, _, _) in COMMANDS.items()}
    best = dict.fromkeys(runs, float("inf"))
    with tempfile.TemporaryDirectory() as folder:
        for turn in range(rounds):
            for name, words in runs.items():
                cache = Path(folder, "kept" if name.startswith("repeat") else f"{name} {turn}")
                best[name] = min(best[name], seconds(words, cache))
    print(f"{IMPORTS:28}{best[IMPORTS]:6.3f} s")
    for name, (_, against, goal) in COMMANDS.items():
        verdict = f" (goal {goal}x)" if goal else ""
        print(f"{name:28}{best[name]:6.3f} s  {best[name] / best[against]:4.2f}x {against}{verdict}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 9)
