"""Resizing stacks of images."""

from functools import lru_cache

import numpy as np
from PIL import Image

from qiskit_autoqml.support.threads import row_blocks


@lru_cache(maxsize=32)
def _weights(source: int, target: int) -> np.ndarray:
    """Pillow's antialiased bilinear filter along one axis, as a (target, source) matrix."""
    identity = Image.fromarray(np.eye(source, dtype=np.float32))
    return np.asarray(identity.resize((source, target), Image.Resampling.BILINEAR))


def resize_images(images: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """``images`` (n, h, w) as float32 of shape (n, *shape). Each result depends on its own image alone."""
    if images.shape[1:] == tuple(shape):
        return images.astype(np.float32, copy=False)
    down, across = _weights(images.shape[1], shape[0]), _weights(images.shape[2], shape[1])
    out = np.empty((len(images), *shape), np.float32)
    for block in row_blocks(len(images), 32):
        out[block] = down @ images[block].astype(np.float32, copy=False) @ across.T
    return out
