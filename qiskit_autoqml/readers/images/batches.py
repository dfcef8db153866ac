"""`load_image_batches`: unlabelled images, a bounded number at a time."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.utils import Bunch

from qiskit_autoqml.readers.images.listing import Listing
from qiskit_autoqml.readers.images.load import is_archive, list_source, load_images, read_files, size_as_shape
from qiskit_autoqml.support.files import PathLike

_BATCH_VALUES = 2**24


def load_image_batches(
    path: PathLike | Sequence[PathLike],
    *,
    size: int | tuple[int, ...],
    colour: bool = False,
    batch_size: int | None = None,
    encoding: str | None = None,
    skip_unreadable: bool = False,
    n_jobs: int | None = None,
) -> Iterator[Bunch]:
    """What ``load_images(path, labelled=False)`` reads, in batches of ``data``, ``filenames`` and ``notes``.

    A batch has ``batch_size`` images, by default 64 MiB of them, and the last up to twice as many. An
    ``.npz`` file is one batch. To predict, pass ``size=model.image_size_``.
    """
    if isinstance(path, Sequence) and not isinstance(path, str) and len(path) == 1:
        path = path[0]
    if is_archive(path):
        yield load_images(path, size=size, colour=colour, labelled=False)
        return
    listing = list_source(path, labelled=False, encoding=encoding)
    shape, colour = size_as_shape(size, colour)
    step = batch_size or max(1, _BATCH_VALUES // math.prod(shape or (1,)) // (3 if colour else 1))
    ends = [*range(step, len(listing.paths) - step + 1, step), len(listing.paths)]
    for start, end in zip([0, *ends], ends, strict=False):
        part = Listing(listing.paths[start:end], notes=[] if start else listing.notes)
        data = read_files(part, shape, colour, skip_unreadable, n_jobs)
        yield Bunch(data=data, filenames=np.array(list(map(str, part.paths))), notes=part.notes)
