"""The input of the image encoders: checking a stack, and bringing it to one size and range."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from qiskit_autoqml.features.colour import is_image_stack
from qiskit_autoqml.features.pixel_scale import check_pixel_scale
from qiskit_autoqml.features.resize import resize_images


class ImageEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A transformer from images of shape (n, h, w) or (n, h, w, 3) to rows of ``n_features_out_`` values."""

    pixel_range_: list[float]
    # Encoders in files of format 1 have no such attribute, and are grey.
    colour_: bool = False
    n_features_out_: int

    @property
    def _n_features_out(self) -> int:
        return self.n_features_out_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _check_images(self, X: Any) -> np.ndarray:
        name = type(self).__name__
        try:
            images = np.asarray(X)
        except ValueError as error:
            raise ValueError(f"{name} needs images of one size. Resize them, as load_images does.") from error
        if not is_image_stack(images.shape) or not images.size or images.dtype.kind not in "buif":
            raise ValueError(
                f"{name} needs images: numbers of shape (n, height, width) or (n, height, width, 3). Got "
                f"{images.dtype} of shape {images.shape}. Reshape flat rows, and put the channels last."
            )
        if not np.isfinite([images.min(), images.max()]).all():
            raise ValueError(
                f"{name} got pixels that are NaN or infinite. Replace them, or drop those images."
            )
        return images

    def _check_new_images(self, X: Any) -> np.ndarray:
        """`_check_images`, for images that must have the channels and the scale of those in ``fit``."""
        images = self._check_images(X)
        if (images.ndim == 4) != self.colour_:
            shape, kind = (
                ("(n, height, width, 3)", "colour") if self.colour_ else ("(n, height, width)", "grey")
            )
            raise ValueError(
                f"{type(self).__name__} was fitted on {kind} images, of shape {shape}. Got {images.shape}."
            )
        check_pixel_scale(images, *self.pixel_range_)
        return images


def pixel_range(images: np.ndarray) -> list[float]:
    """The values of black and white.

    A usual range is preferred to the observed one, so that different splits scale an image alike.
    """
    low, high = float(images.min()), float(images.max())
    for black, white in ((0.0, 1.0), (-1.0, 1.0), (0.0, 255.0)):
        # Resizing can overshoot by a rounding error.
        slack = 1e-4 * (white - black)
        if black - slack <= low and high <= white + slack and high - low >= (white - black) / 4:
            return [black, white]
    return [low, high if high > low else low + 1.0]


def unit_images(images: np.ndarray, levels: list[float], side: int) -> np.ndarray:
    """``images`` as float32 of shape (n, side, side, 1 or 3), with ``levels`` mapped to 0 and 1."""
    black, white = levels
    resized = resize_images(images, (side, side)).reshape(len(images), side, side, -1)
    return (resized - np.float32(black)) / np.float32(white - black)
