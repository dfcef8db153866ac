"""`ConvAutoencoder`: the image paper's 64 learned features."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from qiskit_autoqml.features.image_stacks import ImageEncoder, pixel_range, unit_images
from qiskit_autoqml.features.resuming import resumable
from qiskit_autoqml.support.devices import torch_device
from qiskit_autoqml.support.extras import import_extra
from qiskit_autoqml.support.messages import positive_integer
from qiskit_autoqml.support.threads import row_blocks

_SIDE = 28
_CODE_SIZE = 64
# (input, output) channels of each 3x3 convolution, for grey images. The last one gives the four pixels of
# each 2x2 block, which spans what upsampling and then convolving can, without a pass over a full-size map.
_ENCODER = ((1, 8), (8, 4), (4, 4))
_DECODER = ((4, 4), (4, 8), (8, 4))
_BLOCK_ROWS = 256
_PROBE_ROWS = 64
_REVIVAL_STEPS = 50


class ConvAutoencoder(ImageEncoder):
    """Encode each image as 64 values with a small convolutional autoencoder.

    Images are resized to 28 x 28. Three 3x3 convolutions (8, 4 and 4 filters), each with ReLU and 2x2 max
    pooling, give a 4 x 4 x 4 code. A mirrored decoder is trained with it, by Adam on binary cross entropy.
    Needs the ``torch`` extra.

    Parameters
    ----------
    epochs : int
        Passes over the images.
    batch_size : int
    learning_rate : float
    max_steps : int or None
        Training ends after this many batches even if epochs remain, which bounds the cost on large sets.
        The default allows all 250 epochs on up to 512 images.
    device : str
        ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
    verbose : bool
        Show a progress bar on standard error.
    random_state : int, RandomState or None

    Attributes
    ----------
    weights_, biases_ : list of ndarray
        The six convolutions, encoder first.
    pixel_range_ : list of float
        The values taken for black and white.
    colour_ : bool
        Whether the images were in colour. The first and last convolutions then have three times the channels.
    loss_curve_ : ndarray
        The mean loss of each epoch that ran.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> images = load_digits().images[:50]
    >>> ConvAutoencoder(epochs=2, random_state=0).fit_transform(images).shape
    (50, 64)
    """

    weights_: list[np.ndarray]
    biases_: list[np.ndarray]

    def __init__(
        self,
        *,
        epochs: int = 250,
        batch_size: int = 32,
        learning_rate: float = 0.003,
        max_steps: int | None = 4000,
        device: Any = "cpu",
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.max_steps = max_steps
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    @resumable
    def fit(self, X: Any, y: Any = None) -> Self:
        """Train on images of shape (n, h, w) or (n, h, w, 3), in any numeric range. ``y`` is ignored."""
        for name in ["epochs", "batch_size"] + ["max_steps"] * (self.max_steps is not None):
            positive_integer(name, getattr(self, name))
        if not isinstance(self.learning_rate, Real) or not self.learning_rate > 0:
            raise ValueError(f"learning_rate must be a positive number, got {self.learning_rate!r}.")
        images = self._check_images(X)
        torch, device = import_extra("torch", "torch"), torch_device(self.device)
        seed = None if self.random_state is None else check_random_state(self.random_state).randint(2**31 - 1)
        rng = np.random.default_rng(seed)
        levels = pixel_range(images)
        pixels = torch.from_numpy(unit_images(images, levels, _SIDE).clip(0, 1)).to(device)
        with _one_thread(torch), torch.enable_grad():
            network = _Network(self.device, *_initial_layers(rng, float(pixels.mean()), pixels.shape[3]))
            losses = self._train(network, pixels, rng)
        if not np.isfinite(losses).all():
            raise ValueError(f"Training diverged. Use a learning_rate below {self.learning_rate}.")
        self.weights_ = [weight.detach().cpu().contiguous().numpy() for weight in network.weights]
        self.biases_ = [bias.detach().cpu().numpy() for bias in network.biases]
        self.pixel_range_, self.colour_ = levels, images.ndim == 4
        self.loss_curve_ = losses
        self.n_features_out_ = _CODE_SIZE
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The codes of images of any one size, as float32 of shape (n, 64)."""
        network = self._network()
        images = self._check_new_images(X)
        codes = np.empty((len(images), _CODE_SIZE), np.float32)
        with _one_thread(network.torch), network.torch.no_grad():
            for block in row_blocks(len(images), _BLOCK_ROWS):
                pixels = network.tensor(unit_images(images[block], self.pixel_range_, _SIDE))
                codes[block] = network.encode(pixels).flatten(1).cpu().numpy()
        return codes

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The 28 x 28 images that codes of shape (n, 64) stand for, in the range of the fitted images."""
        network = self._network()
        codes = np.asarray(X, dtype=np.float32)
        if codes.shape[1:] != (_CODE_SIZE,):
            raise ValueError(f"Codes must have shape (n, {_CODE_SIZE}), got {codes.shape}.")
        images = np.empty((len(codes), _SIDE, _SIDE, 3 if self.colour_ else 1), np.float32)
        with network.torch.no_grad():
            for block in row_blocks(len(codes), _BLOCK_ROWS):
                logits = network.decode(network.tensor(codes[block]).reshape(-1, 4, 4, 4))
                images[block] = network.ops.pixel_shuffle(logits, 2).sigmoid().movedim(1, 3).cpu().numpy()
        black, white = self.pixel_range_
        return (images if self.colour_ else images[..., 0]) * (white - black) + black

    def _network(self) -> "_Network":
        check_is_fitted(self, "weights_")
        return _Network(self.device, self.weights_, self.biases_)

    def _train(self, network: "_Network", pixels: Any, rng: np.random.Generator) -> np.ndarray:
        torch, ops = network.torch, network.ops
        parameters = [tensor.requires_grad_() for tensor in (*network.weights, *network.biases)]
        optimiser = torch.optim.Adam(parameters, self.learning_rate, fused=True)
        batches = row_blocks(len(pixels), self.batch_size)
        steps = min(self.epochs * len(batches), self.max_steps or math.inf)
        probe = pixels[rng.permutation(len(pixels))[:_PROBE_ROWS]]
        # Kept as (n, 14, 14, 4 or 12), so that a batch has the memory layout of the decoder's output.
        targets = ops.pixel_unshuffle(pixels.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1).contiguous()
        losses, step = [], 0
        epochs = range(math.ceil(steps / len(batches)))
        for _ in (bar := tqdm(epochs, "Autoencoder", unit="epoch", leave=False)) if self.verbose else epochs:
            order = torch.from_numpy(rng.permutation(len(pixels))).to(pixels.device)
            total, seen = 0.0, 0
            for batch in batches[: int(steps) - step]:
                # No filter is revived in the last quarter of the steps, so that training can settle.
                if step % _REVIVAL_STEPS == 0 and step < 0.75 * steps:
                    network.revive(probe, everything=step == 0)
                rows = order[batch]
                logits = network.decode(network.encode(pixels[rows])).permute(0, 2, 3, 1)
                loss = ops.binary_cross_entropy_with_logits(logits, targets[rows])
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                total, seen, step = total + loss.detach() * len(rows), seen + len(rows), step + 1
            losses.append(float(total) / seen)
            if self.verbose:
                bar.set_postfix(loss=f"{losses[-1]:.4f}", refresh=False)
        return np.array(losses)


class _Network:
    """The layers as plain tensors. ``torch.nn`` modules would draw from torch's global generator."""

    def __init__(self, device: Any, weights: list[np.ndarray], biases: list[np.ndarray]) -> None:
        self.torch = torch = import_extra("torch", "torch")
        self.ops, self.device = torch.nn.functional, torch_device(device)
        # With channels last, convolutions and pooling are faster on a CPU.
        self.weights = [self.tensor(weight).to(memory_format=torch.channels_last) for weight in weights]
        self.biases = [self.tensor(bias) for bias in biases]
        self._revive_below: float | None = None

    def tensor(self, array: np.ndarray) -> Any:
        return self.torch.tensor(array, dtype=self.torch.float32, device=self.device)

    def encode(self, pixels: Any) -> Any:
        maps = pixels.permute(0, 3, 1, 2)
        for layer in range(len(_ENCODER)):
            # Pooling commutes with ReLU, and leaves it a quarter of the values.
            maps = self._activate(layer, self.ops.max_pool2d(self._convolve(layer, maps), 2, ceil_mode=True))
        return maps

    def decode(self, maps: Any) -> Any:
        """Logits of shape (n, 4 or 12, 14, 14): each channel's four pixels of each 2x2 block."""
        for layer, side in ((3, 7), (4, 14)):
            maps = self.ops.interpolate(self._activate(layer, self._convolve(layer, maps)), size=side)
        return self._convolve(5, maps)

    def revive(self, pixels: Any, *, everything: bool) -> None:
        """Shift each filter that hardly fires on ``pixels``, and so has no gradient, until it mostly does."""
        self._revive_below = math.inf if everything else 0.02
        with self.torch.no_grad():
            self.decode(self.encode(pixels))
        self._revive_below = None

    def _convolve(self, layer: int, maps: Any) -> Any:
        return self.ops.conv2d(maps, self.weights[layer], self.biases[layer], padding=1)

    def _activate(self, layer: int, maps: Any) -> Any:
        if self._revive_below is not None:
            values = maps.transpose(0, 1).flatten(1)
            silent = (values > 0).float().mean(dim=1) < self._revive_below
            shift = silent * (0.5 * values.std(dim=1) - values.mean(dim=1) + 1e-3)
            self.biases[layer] += shift
            maps = maps + shift[:, None, None]
        return maps.relu()


def _initial_layers(
    rng: np.random.Generator, mean: float, channels: int
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    layers = [(channels, _ENCODER[0][1]), *_ENCODER[1:], *_DECODER[:-1], (_DECODER[-1][0], 4 * channels)]
    weights = [rng.normal(0, math.sqrt(2 / (9 * fan_in)), (out, fan_in, 3, 3)) for fan_in, out in layers]
    biases = [np.zeros(out) for _, out in layers]
    # The output starts at the mean grey, or the first steps would push all filters one way and kill some.
    weights[-1] *= 0.25
    biases[-1] += math.log((mean + 1e-3) / (1 - mean + 1e-3))
    return weights, biases


@contextmanager
def _one_thread(torch: Any) -> Iterator[None]:
    """The layers are too small to share out, and the rounding would depend on the thread count."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
