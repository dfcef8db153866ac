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


def resize_images(images: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A grey or colour stack as float32 whose height and width begin ``shape``. Each is resized alone."""
    if images.shape[1:3] == tuple(shape[:2]):
        return images.astype(np.float32, copy=False)
    if images.ndim == 4:
        return np.stack([resize_images(plane, shape) for plane in np.moveaxis(images, 3, 0)], axis=3)
    down, across = _weights(images.shape[1], shape[0]), _weights(images.shape[2], shape[1])
    out = np.empty((len(images), *shape[:2]), np.float32)
    for block in row_blocks(len(images), 32):
        out[block] = down @ images[block].astype(np.float32, copy=False) @ across.T
    return out
