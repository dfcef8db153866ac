"""Each command as a user runs it, in a new process, cold (nothing compiled yet) and warm."""

import os
import sys
import tempfile
from pathlib import Path

from timing import arguments, duration, header, row, run_process

COMMAND = Path(sys.executable).with_name("qiskit-autoqml")
# In a process of its own, because a child's peak memory starts from its parent's.
WRITE_TABLES = """
import pandas as pd
from sklearn.datasets import make_classification
X, y = make_classification(100_000, 12, n_informative=8, random_state=11)
for rows in (1, 250, 2500, 100_000):
    pd.DataFrame(X).add_prefix("x").assign(label=y)[:rows].to_csv(f"{rows}.csv", index=False)
"""


def commands(folder, data):
    def measure(*words, cold=False):
        shown = " ".join(word.name if isinstance(word, Path) else word for word in words)
        first = ""
        if cold:
            empty_cache = os.environ | {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
            first = duration(run_process(COMMAND, *words, cwd=folder, env=empty_cache)[0])
        runs = [run_process(COMMAND, *words, cwd=folder) for _ in range(2)]
        row(f"`{shown}`", first, duration(min(run[0] for run in runs)), f"{runs[-1][1]:.0f} MiB")

    header("Command", "Cold", "Warm", "Peak memory")
    measure("--help")
    measure("demo", cold=True)
    if data:
        measure("fit", data.resolve() / "brain_mri", "--paper")
    measure("fit", "2500.csv")
    measure("fit", "250.csv", "--model", "eqc", cold=True)
    measure("fit", "250.csv", "--out", "model.aqml", "--force", cold=True)
    measure("predict", "model.aqml", "1.csv", cold=True)
    measure("predict", "model.aqml", "100000.csv")
    measure("evaluate", "250.csv")
    measure("ablate", "250.csv", "--splits", "2")
    measure("report", "model.aqml", "--out", "report.html", "--force")
    measure("export", "model.aqml", "circuit.qasm", "--force")


def start(folder, repeats=5):
    """`predict` on one row beside imports alone, in turns so that a busy moment slows them all."""
    modules = ("qiskit_machine_learning.algorithms", "qiskit_machine_learning", "sklearn", "qiskit_autoqml")
    lines = {f'python -c "import {name}"': [sys.executable, "-c", f"import {name}"] for name in modules}
    for model in ("qsvc", "eqc"):
        run_process(COMMAND, "fit", "250.csv", "--model", model, "--out", f"{model}.aqml", cwd=folder)
        lines[f"predict {model}.aqml 1.csv"] = [COMMAND, "predict", f"{model}.aqml", "1.csv"]
    runs = [[run_process(*line, cwd=folder)[0] for line in lines.values()] for _ in range(repeats)]
    times = list(map(min, zip(*runs, strict=True)))
    header("Command", "Time", "As a share of the first")
    for shown, seconds in zip(lines, times, strict=True):
        row(f"`{shown}`", duration(seconds), f"{seconds / times[0]:.2f}")


if __name__ == "__main__":
    options = arguments(__doc__, ("commands", "start"))
    with tempfile.TemporaryDirectory() as scratch:
        run_process(sys.executable, "-c", WRITE_TABLES, cwd=scratch)
        if "commands" in options.only:
            commands(scratch, options.data)
        if "start" in options.only:
            start(scratch)
