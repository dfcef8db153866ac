"""Bit strings as rows of unsigned integer fields, most significant bit first. A field has at most 15 bits."""

from functools import cache

import numpy as np


@cache
def _layout(widths: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """For each bit, its field and its place in it."""
    return np.repeat(range(len(widths)), widths), np.concatenate([np.arange(width)[::-1] for width in widths])


def to_integers(bits: np.ndarray, widths: tuple[int, ...]) -> np.ndarray:
    fields, places = _layout(widths)
    values = (fields[:, None] == np.arange(len(widths))) << places[:, None]
    return (bits.astype(np.float32) @ values.astype(np.float32)).astype(np.int16)


def to_bits(integers: np.ndarray, widths: tuple[int, ...]) -> np.ndarray:
    fields, places = _layout(widths)
    return integers.astype(np.int16).take(fields, axis=-1) & (1 << places).astype(np.int16) != 0
