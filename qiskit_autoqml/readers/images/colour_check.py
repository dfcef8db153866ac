"""Whether a set of images is in colour, judged from a sample of each class."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from qiskit_autoqml.support.messages import Message, Setting

Colour = bool | Literal["auto"]

_PER_CLASS, _IN_ALL = 16, 128
# Enough for a note, and little beside the cost of reading.
_FOR_A_NOTE = 4
# Grey scans saved as RGB differ by a few levels between channels, and a few of a set are tinted or drawn on.
_LEAST_CHROMA = 12 / 255
_LEAST_SHARE_OF_PIXELS = 0.01
_LEAST_SHARE_OF_A_CLASS = 1 / 3


def choose_colour(
    colour: Colour | None, read: Callable[[int], Any], count: int, labels: np.ndarray | None, notes: list[str]
) -> bool:
    """Whether to read in colour. ``read`` gives an image's colours in [0, 1], or ``None`` if it has none."""
    if colour is None:
        if _is_colourful(read, np.arange(count), _FOR_A_NOTE):
            advice = Setting("colour", True)
            notes.append(
                Message("The images are in colour, and were read as grey. Keep it with ", advice, ".")
            )
        return False
    if colour != "auto":
        return bool(colour)
    classes = np.zeros(count) if labels is None else labels
    names = np.unique(classes)
    probes = _IN_ALL if len(names) == 1 else max(3, min(_PER_CLASS, _IN_ALL // len(names)))
    return any(_is_colourful(read, np.flatnonzero(classes == name), probes) for name in names[:_IN_ALL])


def _is_colourful(read: Callable[[int], Any], rows: np.ndarray, probes: int) -> bool:
    images = map(read, rows[:: -(-len(rows) // probes)])
    shares = [0 if image is None else np.mean(np.ptp(image, axis=-1) > _LEAST_CHROMA) for image in images]
    return bool(np.mean(np.array(shares) > _LEAST_SHARE_OF_PIXELS) > _LEAST_SHARE_OF_A_CLASS)
