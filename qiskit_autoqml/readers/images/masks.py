"""Segmentation masks, which data sets publish among their images.

A name alone proves little: ``mask`` is also a class of photographs. So a mask is known by its name together
with the image that it belongs to, or by looking like a mask where the other files do not.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from qiskit_autoqml.readers.images.names import names_only_storage, words
from qiskit_autoqml.readers.images.pixels import read_pixels

_MASK_WORDS = {
    *("mask", "masks", "seg", "segs", "segmentation", "segmentations", "gt", "truth", "groundtruth"),
    *("label", "labels", "anno", "annot", "annotation", "annotations", "superpixels", "trimap", "trimaps"),
}
_PROBED_FILES = 5
# Label maps hold one grey level for each kind of region.
_MOST_LEVELS = 12


def names_a_mask(name: str) -> bool:
    return not _MASK_WORDS.isdisjoint(words(name))


def find_masks(root: Path, paths: list[Path]) -> set[Path]:
    """Those of the images under ``root`` that are masks of the others."""
    by_folder: dict[Path, list[Path]] = defaultdict(list)
    for path in paths:
        by_folder[path.parent].append(path)
    masks = set(_in_mask_folders(root, by_folder))
    suspects: dict[str, list[tuple[Path, Path]]] = defaultdict(list)
    for files in by_folder.values():
        for file, image in _beside_their_image(files):
            if names_a_mask(file.stem) and not names_a_mask(image.stem):
                masks.add(file)
            else:
                addition = re.sub(r"\d+", "", file.name.replace(image.stem, "", 1).lower())
                suspects[addition].append((file, image))
    for pairs in suspects.values():
        if _look_like_masks([file for file, _ in pairs], [image for _, image in pairs]):
            masks.update(file for file, _ in pairs)
    named = [path for path in paths if path not in masks and names_a_mask(path.stem)]
    if named and _look_like_masks(named, sorted(set(paths) - masks - set(named))):
        masks.update(named)
    return masks


def _beside_their_image(files: list[Path]) -> Iterator[tuple[Path, Path]]:
    """Pairs whose first name is the second plus something: ``a_mask_1``, ``mask_a``, ``a-d`` or ``a.png``."""
    by_stem: dict[str, list[Path]] = defaultdict(list)
    for file in files:
        by_stem[file.stem].append(file)
    for stem, namesakes in by_stem.items():
        cuts = list(re.finditer(r"[-_. ]+|(?<=\d)(?=[^\W\d])", stem))
        shorter = [stem[: cut.start()] for cut in reversed(cuts)] + [stem[cut.end() :] for cut in cuts]
        images = [image for name in (stem, *shorter) for image in by_stem.get(name, ())]
        yield from ((file, image) for file in namesakes for image in images if image is not file)


def _in_mask_folders(root: Path, by_folder: dict[Path, list[Path]]) -> Iterator[Path]:
    below: dict[Path, list[Path]] = defaultdict(list)
    for folder, files in by_folder.items():
        for part in [folder, *folder.parents][: len(folder.parts) - len(root.parts)]:
            below[part] += files
    named = [folder for folder in below if names_a_mask(folder.name)]
    for folder in named:
        siblings = [other for other in below if other.parent == folder.parent and other not in named]
        own_images = by_folder.get(folder.parent, [])
        images = own_images + [file for other in siblings for file in below[other]]
        stems = {file.stem for file in own_images}
        # Only a name that says nothing else counts: `seg_train` and `label_cats` hold ordinary images.
        is_mask_name = set(words(folder.name)) <= {*_MASK_WORDS, "ground"}
        is_beside_images = any(names_only_storage(other.name) for other in siblings)
        is_beside_images |= all(file.stem in stems for file in below[folder])
        if (is_mask_name and is_beside_images) or _look_like_masks(below[folder], images):
            yield from below[folder]


def _look_like_masks(suspects: list[Path], images: list[Path]) -> bool:
    return bool(images) and _share_flat(suspects) > 0.5 > _share_flat(images)


def _share_flat(files: list[Path]) -> float:
    return float(np.mean([_is_flat(file) for file in files[:: -(-len(files) // _PROBED_FILES)]]))


def _is_flat(file: Path) -> bool:
    """Whether the image has few levels, or is black and white apart from what JPEG or resizing blurs."""
    try:
        pixels = read_pixels(file, None).astype(np.float32)
    except (ValueError, OSError):
        # Reading the images reports it.
        return False
    blurred = np.minimum(pixels - pixels.min(), pixels.max() - pixels) > np.ptp(pixels) / 16
    return bool(blurred.mean() < 0.05 or len(np.unique(pixels)) <= _MOST_LEVELS)
