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


def main(data):
    with tempfile.TemporaryDirectory() as folder:
        run_process(sys.executable, "-c", WRITE_TABLES, cwd=folder)

        def measure(*words, cold=False):
            shown = " ".join(word.name if isinstance(word, Path) else word for word in words)
            first = ""
            if cold:
                empty_cache = os.environ | {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
                first = duration(run_process(COMMAND, *words, cwd=folder, env=empty_cache)[0])
            runs = [run_process(COMMAND, *words, cwd=folder) for _ in range(2)]
            row(f"`{shown}`", first, duration(min(run[0] for run in runs)), f"{runs[-1][1]:.0f} MiB")

        header("Command", "Cold", "Warm", "Peak memory")
        for code in ("import qiskit_autoqml", "import qiskit_machine_learning.algorithms"):
            seconds, peak, _ = min(run_process(sys.executable, "-c", code) for _ in range(2))
            row(f'`python -c "{code}"`', "", duration(seconds), f"{peak:.0f} MiB")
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
        measure("report", "model.aqml", "--out", "report.html", "--force")
        measure("export", "model.aqml", "circuit.qasm", "--force")


if __name__ == "__main__":
    main(arguments(__doc__).data)
