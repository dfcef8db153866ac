"""Refusing new images whose pixels are on another scale than those of training, such as 0-1 for 0-255."""

from typing import Any

import numpy as np

# A table may be flattened images from this many columns.
_LEAST_PIXELS = 49


def pixel_limits(darkest: float, brightest: float) -> tuple[float, float, list[tuple[float, float, float]]]:
    """For this training range: the least and greatest pixel to accept, and a test for each smaller scale.

    A test is (floor, black, white). Images are on that scale if their darkest pixel lies from floor to
    black, and their brightest is at most white.
    """
    span = brightest - darkest or max(1.0, abs(brightest))
    if span >= 8:
        # From bytes, or from 16 bits.
        top = 255.0 if span > 2000 else 1.0
        # Standardised images have negative pixels, and reach a few standard deviations.
        smaller = [(-1.0, top, top), *[(-span, -0.01, span / 16)] * (darkest >= 0)]
    else:
        # A bright image on a signed scale has no negative pixel either, but seldom starts at 0. On an
        # unsigned scale, the mistake is to divide by 255 twice.
        smaller = [(0.0, 0.03, 1.0 if darkest < -0.1 * span else span / 200)]
    return darkest - 0.75 * span, brightest + 3 * span, smaller


def check_pixel_scale(images: np.ndarray, darkest: float, brightest: float) -> None:
    """Raise if ``images`` cannot be on the scale of training images from ``darkest`` to ``brightest``."""
    least, greatest, smaller = pixel_limits(darkest, brightest)
    low, high = float(images.min()), float(images.max())
    is_smaller = any(floor <= low <= black and low < high <= white for floor, black, white in smaller)
    if low < least or high > greatest or is_smaller:
        _refuse(low, high, darkest, brightest)


def flat_pixel_range(X: Any) -> tuple[float, float] | None:
    """The range of a table that could be flattened images, in bytes or from 0 to 1."""
    if X.shape[1] < _LEAST_PIXELS or (rows := np.asarray(X)).dtype.kind not in "uif":
        return None
    low, high = float(rows.min()), float(rows.max())
    if not 0 <= low < high <= 255:
        return None
    sample = rows[:: max(1, len(rows) // 256)]
    has_fractions = (sample % 1).any()
    is_bytes = not has_fractions and np.mean(sample.max(axis=0) >= 8) >= 0.1
    return (low, high) if is_bytes or (has_fractions and high <= 1) else None


def check_flat_pixel_scale(X: Any, darkest: float, brightest: float) -> None:
    """Raise if one of ``X`` and the training table has bytes, and the other runs from 0 to 1."""
    if (found := flat_pixel_range(X)) is not None and (found[1] > 1) != (brightest > 1):
        _refuse(*found, darkest, brightest)


def _refuse(low: float, high: float, darkest: float, brightest: float) -> None:
    raise ValueError(
        f"These values run from {low:g} to {high:g}, but the model was fitted on values from "
        f"{darkest:g} to {brightest:g}. Scale new images as the training images were; for example, divide "
        "or multiply the pixels by 255."
    )
