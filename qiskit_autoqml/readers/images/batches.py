"""`load_image_batches`: unlabelled images, a bounded number at a time."""

import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from qiskit_autoqml.readers.images import load as images
from qiskit_autoqml.readers.images.folders import Listing
from qiskit_autoqml.readers.images.lists import list_images
from qiskit_autoqml.readers.images.pixels import has_image_suffix, is_dicom
from qiskit_autoqml.readers.tables.files import TABLE_SUFFIXES
from qiskit_autoqml.readers.tables.layout import read_table
from qiskit_autoqml.support.files import PathLike
from qiskit_autoqml.support.threads import thread_count

_BATCH_PIXELS = 2**24


def load_image_batches(
    path: PathLike | Sequence[PathLike],
    *,
    size: int | tuple[int, int],
    batch_size: int | None = None,
    skip_unreadable: bool = False,
    n_jobs: int | None = None,
) -> Iterator[Bunch]:
    """What ``load_images(path, labelled=False)`` reads, in batches of ``data``, ``filenames`` and ``notes``.

    A batch has ``batch_size`` images, by default 64 MiB of them, and the last up to twice as many. An
    ``.npz`` file is one batch. To predict, pass ``size=model.image_size_``.
    """
    sources = [Path(path)] if isinstance(path, str | os.PathLike) else [Path(item) for item in path]
    suffix = sources[0].suffix.lower() if len(sources) == 1 and sources[0].is_file() else ""
    if suffix == ".npz":
        yield images.load_images(sources[0], size=size, labelled=False)
        return
    is_list = suffix in TABLE_SUFFIXES
    listing = (
        list_images(read_table(sources[0]), None, None, False) if is_list else images._list_paths(sources)
    )
    shape, threads = images._shape(size), min(thread_count(n_jobs), images._MAX_THREADS)
    step = batch_size or max(1, _BATCH_PIXELS // math.prod(shape or (1,)))
    # Other files ride along uncounted, so that no batch holds only clutter.
    likely = [k for k, file in enumerate(listing.paths) if has_image_suffix(file.name) or _is_scan(file)]
    ends = [*likely[step : len(likely) - step + 1 : step], len(listing.paths)]
    for start, end in zip([0, *ends], ends, strict=False):
        part = Listing(listing.paths[start:end], notes=[] if start else listing.notes, named=listing.named)
        data = images._read_files(part, shape, skip_unreadable, threads)
        yield Bunch(data=data, filenames=np.array(list(map(str, part.paths))), notes=part.notes)


def _is_scan(file: Path) -> bool:
    return file.is_file() and is_dicom(file)
