"""Grey and colour. A stack of images has shape (n, h, w), or (n, h, w, 3) for red, green and blue."""

import numpy as np

_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)


def is_image_stack(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 or shape[3:] == (3,)


def luminance(colours: np.ndarray) -> np.ndarray:
    """Grey from a last axis of red, green and blue, with Pillow's weights."""
    red, green, blue = (colours[..., channel] * weight for channel, weight in enumerate(_LUMA))
    return red + green + blue


def with_colour(images: np.ndarray, colour: bool) -> np.ndarray:
    """A stack in colour or in grey, whichever it was. Grey becomes three equal channels, as a view."""
    if (images.ndim == 4) == colour:
        return images
    return np.broadcast_to(images[..., None], (*images.shape, 3)) if colour else luminance(images)
