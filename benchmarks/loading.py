"""`load_images` against a Pillow loop, and its memory against the resolution."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from timing import arguments, best_time, duration, header, ratio, row

from qiskit_autoqml import load_images

SIDE = 250
PEAK_MEMORY = """
import sys, threading, psutil
from qiskit_autoqml.readers.images.load import load_images
process, done = psutil.Process(), threading.Event()
before = peak = process.memory_info().rss
def watch():
    global peak
    while not done.wait(0.001):
        peak = max(peak, process.memory_info().rss)
threading.Thread(target=watch, daemon=True).start()
images = load_images(sys.argv[1], labelled=False)
print((max(peak, process.memory_info().rss) - before) / 2**20)
"""


def pillow_loop(folder):
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    images = [np.asarray(Image.open(file).convert("L").resize((SIDE, SIDE)), np.float32) for file in files]
    return np.stack(images) / 255


def speed(data):
    header(
        "Set", "Pillow loop", "load_images", "Ratio", "Without the duplicate check", "The same, one thread"
    )
    for name in ("brain_mri", "covid_xray"):
        plain, ours, unchecked, single = speeds(data / name)
        row(
            name, duration(plain), duration(ours), *(ratio(plain, time) for time in (ours, unchecked, single))
        )


def speeds(folder):
    return (
        best_time(lambda: pillow_loop(folder), 2),
        best_time(lambda: load_images(folder), 2),
        best_time(lambda: load_images(folder, labelled=False), 1),
        best_time(lambda: load_images(folder, labelled=False, n_jobs=1), 1),
    )


def memory(count=24):
    header(f"{count} files", "Peak memory of the call", "The same images, all decoded")
    for suffix, side in (("jpg", 500), ("jpg", 4000), ("png", 500), ("png", 4000)):
        with tempfile.TemporaryDirectory() as folder:
            first = Path(folder, f"0.{suffix}")
            Image.radial_gradient("L").resize((side, side)).save(first)
            for number in range(1, count):
                Path(folder, f"{number}.{suffix}").write_bytes(first.read_bytes())
            peak = float(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, folder]))
        row(f"{side} x {side} {suffix}", f"{peak:.0f} MiB", f"{count * side**2 / 2**20:.0f} MiB")


if __name__ == "__main__":
    options = arguments(__doc__, ("speed", "memory"))
    if "speed" in options.only:
        if options.data is None:
            sys.exit("The speed part needs --data.")
        speed(options.data)
    if "memory" in options.only:
        memory()
