"""`PretrainedEncoder`: image embeddings from a published vision model."""

import hashlib
import os
import threading
from collections import OrderedDict
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from qiskit_autoqml.features.colour import luminance
from qiskit_autoqml.features.image_stacks import ImageEncoder, pixel_range, unit_images
from qiskit_autoqml.support.devices import torch_device
from qiskit_autoqml.support.extras import import_extra
from qiskit_autoqml.support.messages import positive_integer
from qiskit_autoqml.support.threads import row_blocks

_POOLINGS = ("both", "cls", "mean")
_CACHE_BYTES = 256 * 2**20
_DEFAULT_SIDE = 224
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_FLIP_SETTINGS = ("do_flip_channel_order", "do_flip_channels")
_FORMAT_1_SETTINGS = ("image_mean", "image_std", "size", "crop_size", "do_center_crop")
# Far above the rounding between devices, and far below what other weights change.
_SAME_MODEL_TOLERANCE = 0.02


class PretrainedEncoder(ImageEncoder):
    """Encode each image with a frozen vision model. Needs the ``pretrained`` extra.

    The whole image is resized to the model's input, with no crop. Nothing is learned but the pixel range,
    and each image's embedding is remembered for the process, so refitting on other splits costs little.

    Parameters
    ----------
    model : str or path
        A name on the Hugging Face hub, or a folder written by ``save_pretrained``. Only safetensors weights
        are read, and no code from the model is run.
    pooling : {"both", "cls", "mean"}
        The class token, the mean patch token, or both side by side as in DINOv2's linear evaluation.
        Models without a class token give their mean over positions.
    batch_size : int
    device : str
        ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
    verbose : bool
        Show a progress bar on standard error.

    Attributes
    ----------
    pixel_range_ : list of float
        The values taken for black and white.
    colour_ : bool
        Whether the images were in colour.
    n_features_out_ : int
        768 with the defaults.
    fingerprint_ : ndarray
        The embedding of a fixed pattern. `transform` refuses a model that no longer gives it.
    """

    # Encoders in files of format 1 lack this. They normalised pixels whatever the model's processor said.
    follows_processor_ = False

    def __init__(
        self,
        model: str | os.PathLike[str] = "facebook/dinov2-small",
        *,
        pooling: str = "both",
        batch_size: int = 8,
        device: Any = "cpu",
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.pooling = pooling
        self.batch_size = batch_size
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Load the model and note the range of images, (n, h, w) or (n, h, w, 3). ``y`` is ignored."""
        images = self._check_images(X)
        self.colour_, self.follows_processor_ = images.ndim == 4, True
        self.fingerprint_ = self._pool(self._backbone().fingerprint[None])[0]
        self.pixel_range_ = pixel_range(images)
        self.n_features_out_ = len(self.fingerprint_)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The embeddings of images of any one size, as float32 of shape (n, ``n_features_out_``)."""
        check_is_fitted(self, "fingerprint_")
        images = self._check_new_images(X)
        backbone = self._backbone()
        now, then = self._pool(backbone.fingerprint[None])[0], self.fingerprint_
        if now.shape != then.shape or np.linalg.norm(now - then) > _SAME_MODEL_TOLERANCE * np.linalg.norm(
            then
        ):
            raise ValueError(
                f"The model {str(self.model)!r} is not the one that this encoder was fitted with. "
                "Point model at the original weights, or fit again."
            )
        embeddings = np.empty((len(images), self.n_features_out_), np.float32)
        blocks = row_blocks(len(images), self.batch_size)
        for block in tqdm(blocks, "Encoding images", unit="batch", leave=False) if self.verbose else blocks:
            pixels = unit_images(images[block], self.pixel_range_, backbone.side)
            embeddings[block] = self._pool(backbone.embed(pixels))
        return embeddings

    def _backbone(self) -> "_Backbone":
        positive_integer("batch_size", self.batch_size)
        if self.pooling not in _POOLINGS:
            raise ValueError(f"pooling must be one of {_POOLINGS}, got {self.pooling!r}.")
        import_extra("torch", "pretrained")
        name, folder = os.fspath(self.model), Path(self.model).expanduser()
        stamp: tuple[Any, ...] = ()
        if folder.is_dir():
            # Weights saved over a folder's old ones must be loaded afresh.
            name = str(folder.resolve())
            stamp = tuple((f.name, f.stat().st_mtime_ns) for f in sorted(folder.iterdir()) if f.is_file())
        with _loading:
            return _load(name, torch_device(self.device), stamp, self.follows_processor_)

    def _pool(self, tokens: np.ndarray) -> np.ndarray:
        """Choose from (n, 1 or 2, width) summaries, of which the mean is the last."""
        if self.pooling == "both":
            return tokens.reshape(len(tokens), -1).copy()
        return tokens[:, 0 if self.pooling == "cls" else -1].copy()


class _Backbone:
    """A loaded network, with the embeddings that it gave most recently."""

    def __init__(self, network: Any, settings: dict[str, Any], device: Any) -> None:
        self.torch = import_extra("torch", "pretrained")
        self.network, self.device = network, device
        self.side = _input_side(settings, network.config)
        self.is_bgr = any(settings.get(key) for key in _FLIP_SETTINGS)
        self.mean, self.std = (
            self.torch.tensor(values, dtype=self.torch.float32, device=device).view(-1, 1, 1)
            for values in _normalisation(settings)
        )
        self.remembered: OrderedDict[bytes, np.ndarray] = OrderedDict()
        self.lock = threading.Lock()
        ramp = np.linspace(0, 1, self.side, dtype=np.float32)
        pattern = np.sin(9 * np.outer(ramp, ramp))[None, ..., None] ** 2
        with self.torch.random.fork_rng(devices=[]):
            self.fingerprint, again = (self._run(pattern)[0] for _ in range(2))
        self.is_random = np.linalg.norm(again - self.fingerprint) > 1e-4 * np.linalg.norm(again)

    def embed(self, pixels: np.ndarray) -> np.ndarray:
        """`_run`, for only those images that are not remembered."""
        keys = [hashlib.sha256(image.tobytes()).digest() for image in pixels]
        with self.lock:
            new = {key: row for row, key in enumerate(keys) if key not in self.remembered}
            if new:
                for key, tokens in zip(new, self._run(pixels[list(new.values())]), strict=True):
                    self.remembered[key] = tokens.copy()
            result = np.stack([self.remembered[key] for key in keys])
            for key in keys:
                self.remembered.move_to_end(key)
            while len(self.remembered) * result[0].nbytes > _CACHE_BYTES:
                self.remembered.popitem(last=False)
        return result

    def _run(self, pixels: np.ndarray) -> np.ndarray:
        """Each image's class token, if the model has one, and mean token: shape (n, 1 or 2, width)."""
        channels = getattr(self.network.config, "num_channels", 3)
        if pixels.shape[3] > channels:
            pixels = luminance(pixels)[..., None]
        with self.torch.inference_mode():
            planes = self.torch.tensor(pixels, device=self.device).movedim(3, 1).expand(-1, channels, -1, -1)
            planes = (planes.flip(1) if self.is_bgr else planes).contiguous()
            states = self.network(pixel_values=(planes - self.mean[:channels]) / self.std[:channels])
            tokens = states.last_hidden_state
            if tokens.ndim == 4:
                tokens = tokens.flatten(2).transpose(1, 2)
            # The patches form a square; class and register tokens come before them.
            leading = tokens.shape[1] - int(tokens.shape[1] ** 0.5) ** 2
            summaries = [tokens[:, 0]] * bool(leading) + [tokens[:, leading:].mean(dim=1)]
            return self.torch.stack(summaries, dim=1).cpu().numpy()


def _normalisation(settings: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """What to subtract from pixels in [0, 1], and divide them by, to match the model's image processor."""
    mean, std = np.zeros(3), np.ones(3)
    # MobileViT's processor, the one that flips channels, has no step of normalising to turn off.
    if settings.get("do_normalize", settings.keys().isdisjoint(_FLIP_SETTINGS)):
        mean += np.resize(settings.get("image_mean", _IMAGENET_MEAN) or 0, 3)
        std *= np.resize(settings.get("image_std", _IMAGENET_STD) or 1, 3)
    white = 255 * (settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1)
    return (mean + bool(settings.get("rescale_offset"))) / white, std / white


def _input_side(settings: dict[str, Any], config: Any) -> int:
    cropped = settings.get("crop_size") if settings.get("do_center_crop", True) else None
    size = cropped or settings.get("size") or getattr(config, "image_size", _DEFAULT_SIDE)
    if isinstance(size, dict):
        size = size.get("height") or size.get("shortest_edge") or _DEFAULT_SIDE
    return int(np.ravel(size)[0])


_loading = threading.Lock()


@lru_cache(maxsize=2)
def _load(name: str, device: Any, stamp: tuple[Any, ...], follows_processor: bool) -> _Backbone:
    torch = import_extra("torch", "pretrained")
    transformers = import_extra("transformers", "pretrained")
    try:
        # Layers that the checkpoint lacks, such as an unused pooler, draw from the global generator.
        with torch.random.fork_rng(devices=[]):
            network = transformers.AutoModel.from_pretrained(
                name, trust_remote_code=False, use_safetensors=True, dtype=torch.float32
            )
        # Only the settings are read: the image processors themselves need torchvision.
        has_settings = not stamp or Path(name, "preprocessor_config.json").exists()
        network = getattr(network, "vision_model", network)
        is_vision = network.main_input_name == "pixel_values"
        read_settings = transformers.ImageProcessingMixin.get_image_processor_dict
        settings = read_settings(name)[0] if has_settings and is_vision else {}
    except (ImportError, MemoryError):
        raise
    except Exception as error:
        # The hub client, the configuration and safetensors each have exceptions of their own.
        raise OSError(
            f"Cannot load the model {name!r}. Give a name on the Hugging Face hub, or a folder with "
            f"config.json and safetensors weights, for a model that needs no code of its own. Cause: {error}"
        ) from error
    if not is_vision:
        raise ValueError(f"{name!r} is not an image model. Choose one such as 'facebook/dinov2-small'.")
    if not follows_processor:
        settings = {key: settings[key] for key in _FORMAT_1_SETTINGS if settings.get(key) is not None}
    backbone = _Backbone(network.to(device).eval(), settings, device)
    if backbone.is_random or getattr(network.config, "mask_ratio", 0):
        raise ValueError(
            f"{name!r} gives an image other features at each call, as a model that masks patches at random "
            "does. Save it with a mask_ratio of 0, or choose one such as 'facebook/dinov2-small'."
        )
    return backbone
