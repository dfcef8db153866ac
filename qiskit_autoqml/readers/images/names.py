"""What the words in the name of a folder, array or column say about it."""

import re

_SPLITS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation", "holdout", "heldout"), "test"),
}
_STORAGE = {
    *("image", "images", "img", "imgs", "jpegimages", "pics", "pictures", "photos", "scans", "frames"),
    *("data", "dataset", "set", "files", "jpg", "jpeg", "png", "tif", "tiff", "dicom"),
}
_WORD = re.compile(r"[A-Z]+(?![^\W\d_A-Z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_JOINED = re.compile(rf"\b({'|'.join(_SPLITS)})(dataset|data|set|images|imgs)\b")


def words(name: str) -> list[str]:
    """The words and numbers of ``TrainSet_2``, ``train set 2`` or ``trainset2``, in lower case."""
    return _JOINED.sub(r"\1 \2", " ".join(_WORD.findall(name)).lower()).split()


def split_of(name: str) -> str | None:
    """``"train"``, ``"val"`` or ``"test"``, if ``name`` mentions one split, as ``seg_train`` does."""
    splits = {_SPLITS[word] for word in [*words(name), name.lower()] if word in _SPLITS}
    if splits == {"train", "val"}:
        return "train"
    return splits.pop() if len(splits) == 1 else None


def subject_of(name: str) -> str:
    """``name`` without its words for splits and storage: ``cats`` for ``train_cats_images``."""
    return "_".join(word for word in words(name) if word not in _SPLITS and word not in _STORAGE)


def names_only_a_split(name: str) -> bool:
    """Whether ``name`` is like ``training_set``, and unlike ``freight_train``."""
    return split_of(name) is not None and not subject_of(name).strip("_0123456789")


def names_only_storage(name: str) -> bool:
    """Whether ``name`` is like ``images`` or ``image_data``, and so says nothing of what is shown."""
    return bool(words(name)) and all(word in _STORAGE for word in words(name))
