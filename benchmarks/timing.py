"""What the benchmarks share: arguments, timing and Markdown tables."""

import argparse
import os
import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path


def arguments(description, parts=()):
    """Parse ``--data FOLDER`` and, if the benchmark has parts, which of them to run."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="folder with the data sets named in docs/benchmarks.md")
    if parts:
        parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    return parser.parse_args()


def timed(call):
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def best_time(call, budget=0.5):
    """The fastest of as many calls as fit in ``budget`` seconds, and at least one."""
    times = [timed(call)[0]]
    while sum(times) < budget:
        times.append(timed(call)[0])
    return min(times)


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def ratio(slower, faster):
    value = slower / faster
    return f"{value:,.0f}x" if value >= 20 else f"{value:.1f}x" if value >= 1 else f"{value:.2g}x"


def header(*columns):
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells) + " |", flush=True)


def run_process(*command, **options):
    """Run a command to its end, and return its seconds, its peak memory in MiB and its output."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors, **options)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0), errors.seek(0)
        if status:
            raise RuntimeError(f"{command} failed:\n{errors.read()}")
        return seconds, usage.ru_maxrss / 1024, output.read()


def traced_peak(call):
    """The most memory, in MiB, that Python, NumPy and numba held for the call."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20
