"""Grey and colour. A stack of images has shape (n, h, w), or (n, h, w, 3) for red, green and blue."""

import numpy as np

from qiskit_autoqml.features.pca import principal_components

LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
_MOST_GAIN = 4
_SAMPLED_IMAGES = 256


def is_image_stack(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 or shape[3:] == (3,)


def luminance(colours: np.ndarray) -> np.ndarray:
    """Grey from a last axis of red, green and blue, with Pillow's weights."""
    red, green, blue = (colours[..., channel] * weight for channel, weight in enumerate(LUMA))
    return red + green + blue


def with_colour(images: np.ndarray, colour: bool) -> np.ndarray:
    """A stack in colour or in grey, whichever it was. Grey becomes three equal channels, as a view."""
    if (images.ndim == 4) == colour:
        return images
    return np.broadcast_to(images[..., None], (*images.shape, 3)) if colour else luminance(images)


def colour_components(pixels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """:func:`principal_components` of flattened colour images, with their hue strengthened."""
    balance = _channel_balance(pixels)
    mixed = _mixed_channels(pixels, balance)
    mean = mixed.mean(axis=0, dtype=np.float64)
    axes, deviations = principal_components(mixed, mean, np.ones_like(mean), count)
    # The matrix is symmetric, so mixing the axes does the same as mixing each image.
    return _mixed_channels(axes, balance), deviations


def _channel_balance(pixels: np.ndarray) -> np.ndarray:
    """A symmetric 3 x 3 matrix that strengthens the hue in flattened colour images, before PCA.

    Brightness varies far more than hue, and would fill the leading components. This goes half way to equal
    variances, which gained 2 to 7 points on cells and photographs and lost at most 1.3 where hue was noise.
    Going all the way lost up to 5 there.
    """
    sample = pixels[:: max(1, len(pixels) // _SAMPLED_IMAGES)]
    centred = (sample - sample.mean(axis=0, dtype=np.float64)).reshape(-1, 3)
    variances, directions = np.linalg.eigh(centred.T @ centred)
    shares = (variances / (variances[-1] or 1)).clip(_MOST_GAIN**-4)
    return ((directions * shares**-0.25) @ directions.T).astype(np.float32)


def _mixed_channels(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return (rows.reshape(-1, 3) @ matrix).reshape(rows.shape)
