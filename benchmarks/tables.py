"""`load_table` against `pandas.read_csv`, on clean files."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import duration, header, row

from qiskit_autoqml import load_table

ROWS = 200_000


def frames():
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(ROWS, 10))).add_prefix("x")
    labels = rng.choice(["fern", "moss"], ROWS)
    yield "10 columns of full-length floats", numbers.assign(kind=labels)
    yield "10 columns with 3 decimals", numbers.round(3).assign(kind=labels)
    yield "10 columns of whole numbers", (30 * numbers).astype(int).assign(kind=labels == "fern")
    mixed = numbers.iloc[:, :5].round(3).mask(rng.random((ROWS, 5)) < 0.02)
    mixed.insert(0, "id", np.arange(ROWS))
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, ROWS), "D")
    sites = {f"site{k}": rng.choice(["north", "south", "east, wet"], ROWS) for k in range(2)}
    yield "An id, numbers with gaps, text and dates", mixed.assign(seen=days, **sites, kind=labels)


def processor_time(call):
    start = time.process_time()
    call()
    return time.process_time() - start


if __name__ == "__main__":
    header(f"{ROWS:,} rows (processor time)", "load_table", "pandas.read_csv", "Time taken, relative")
    with tempfile.TemporaryDirectory() as folder:
        for name, frame in frames():
            frame.to_csv(path := Path(folder, "table.csv"), index=False)
            ours, theirs = (
                min(processor_time(partial(read, path)) for _ in range(3))
                for read in (load_table, pd.read_csv)
            )
            row(name, duration(ours), duration(theirs), f"{ours / theirs:.1f}x")
