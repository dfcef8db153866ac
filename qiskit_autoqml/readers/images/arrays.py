"""Images stored as NumPy arrays, in MedMNIST's layout or a similar one."""

import math
import zipfile
import zlib
from pathlib import Path

import numpy as np

from qiskit_autoqml.features.colour import is_image_stack, with_colour
from qiskit_autoqml.features.resize import resize_images
from qiskit_autoqml.readers.images.colour_check import Colour, choose_colour
from qiskit_autoqml.readers.images.listing import Listing
from qiskit_autoqml.readers.images.names import split_of, words
from qiskit_autoqml.readers.images.pixels import Shape, check_extent, stretch, write_unit_range
from qiskit_autoqml.support.memory import require_memory
from qiskit_autoqml.support.messages import Message, Setting, listed
from qiskit_autoqml.support.threads import row_blocks

_ROLES = {
    **dict.fromkeys(("images", "image", "x", "data"), "images"),
    **dict.fromkeys(("labels", "label", "y", "target", "targets"), "labels"),
}
_BLOCK_PIXELS = 2**22


def allocate_images(count: int, shape: Shape, colour: bool) -> np.ndarray:
    """An empty float32 stack, or a ``MemoryError`` if it cannot fit."""
    stack_shape = (count, *shape, 3) if colour else (count, *shape)
    require_memory(
        4.0 * math.prod(stack_shape),
        f"Loading {count:,} images of {shape[1]} x {shape[0]} pixels",
        Message("Ask for a smaller size, such as ", Setting("size", 64), "."),
    )
    return np.empty(stack_shape, dtype=np.float32)


def read_archive(
    path: Path, shape: Shape | None, longest_side: int | None, colour: Colour | None, labelled: bool
) -> tuple[np.ndarray, Listing]:
    """The images in an ``.npz`` file, at ``shape`` or else their own size up to ``longest_side``."""
    arrays, unused = _read_arrays(path)
    splits = [split for split in ("train", "val", "test", "") if (split, "images") in arrays]
    if not splits:
        raise ValueError(
            f"{path} has no image array. Name the arrays images and labels, or train_images, "
            f"train_labels, test_images and so on. Found: {listed(unused) or 'none'}."
        )
    stacks = [_checked_stack(path, arrays[split, "images"]) for split in splits]
    if shape is None:
        if len({stack.shape[1:3] for stack in stacks}) > 1:
            raise ValueError(f"The arrays in {path} hold images of different sizes. Give a size.")
        height, width = stacks[0].shape[1:3]
        shape = (min(height, longest_side or height), min(width, longest_side or width))
    counts = [len(stack) for stack in stacks]
    names = [f"{path}:{s}[{row}]" for s, count in zip(splits, counts, strict=True) for row in range(count)]
    listing = Listing([Path(name) for name in names])
    if unused:
        listing.notes.append(f"Ignored other arrays in the file: {listed(unused)}.")
    if labelled and any(role == "labels" for _, role in arrays):
        labels = [_checked_labels(path, arrays, s, count) for s, count in zip(splits, counts, strict=True)]
        listing.target = np.concatenate(labels)
    if "" not in splits:
        listing.split = np.repeat(splits, counts)

    white = _white_level(stacks)

    def in_unit_range(images: np.ndarray) -> np.ndarray:
        return images / np.float32(white) if white else np.stack([stretch(image) for image in images])

    def colours(row: int) -> np.ndarray | None:
        part = np.searchsorted(ends, row, side="right")
        return in_unit_range(stacks[part][[row - ends[part]]]) if stacks[part].ndim == 4 else None

    ends = np.cumsum(counts)
    in_colour = choose_colour(colour, colours, ends[-1], listing.target, listing.notes)
    data = allocate_images(ends[-1], shape, in_colour)
    for stack, out in zip(stacks, np.split(data, ends[:-1]), strict=True):
        for block in row_blocks(len(stack), max(1, _BLOCK_PIXELS // math.prod(stack.shape[1:]))):
            images = in_unit_range(with_colour(stack[block], in_colour))
            write_unit_range(resize_images(images, shape), out[block])
    return data, listing


def _read_arrays(path: Path) -> tuple[dict[tuple[str, str], np.ndarray], list[str]]:
    """The arrays by (split, role), and the names of the others."""
    arrays, unused = {}, []
    try:
        with zipfile.ZipFile(path) as members:
            unpacked = sum(member.file_size for member in members.infolist())
        require_memory(unpacked, f"Unpacking {path}", "Save fewer or smaller images in it.")
        with np.load(path, allow_pickle=False) as archive:
            for name in archive.files:
                role = next((_ROLES[word] for word in words(name) if word in _ROLES), None)
                split = split_of(name) or ""
                if role is None or len(words(name)) != 1 + bool(split) or (split, role) in arrays:
                    unused.append(name)
                else:
                    arrays[split, role] = archive[name]
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise ValueError(
            f"{path} is damaged, or holds Python objects ({error}). Save plain arrays with numpy.savez."
        ) from error
    return arrays, unused


def _checked_stack(path: Path, stack: np.ndarray) -> np.ndarray:
    """``stack`` as (n, h, w) or (n, h, w, 3)."""
    if stack.ndim == 4 and stack.shape[1] in (1, 3) and stack.shape[3] not in (1, 3):
        stack = np.moveaxis(stack, 1, 3)
    if stack.ndim == 4 and stack.shape[3] == 1:
        stack = stack[..., 0]
    if not is_image_stack(stack.shape) or stack.dtype.kind not in "buif" or not stack.size:
        raise ValueError(
            f"{path} holds a {stack.dtype} array of shape {stack.shape}. Images must be numbers of shape "
            "(n, height, width) or (n, height, width, 3); save the slices of a volume as separate images."
        )
    try:
        check_extent(*stack.shape[1:3])
    except ValueError as error:
        raise ValueError(f"{path}: {error}.") from None
    return stack


def _white_level(stacks: list[np.ndarray]) -> int | None:
    """The value of white if the arrays follow a convention, else ``None``."""
    if all(stack.dtype == np.uint8 for stack in stacks):
        return 255
    if all(stack.min() >= 0 for stack in stacks):
        brightest = max(stack.max() for stack in stacks)
        return 1 if brightest <= 1 else 255 if brightest <= 255 else None
    return None


def _checked_labels(
    path: Path, arrays: dict[tuple[str, str], np.ndarray], split: str, count: int
) -> np.ndarray:
    labels = arrays.get((split, "labels"), np.empty(0))
    if labels.shape in ((count,), (count, 1)):
        return labels.ravel().astype(str) if labels.dtype.kind == "S" else labels.ravel()
    if labels.shape[:-1] == (count,) and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        return labels.argmax(axis=1)
    raise ValueError(
        f"{path} has {count:,} {split + ' ' if split else ''}images, but their labels have shape "
        f"{labels.shape}. Give each image exactly one label."
    )
