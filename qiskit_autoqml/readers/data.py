"""`load_data`: images or a table, whichever a path holds."""

import inspect
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sklearn.utils import Bunch

from qiskit_autoqml.readers.images.lists import file_column
from qiskit_autoqml.readers.images.load import load_images
from qiskit_autoqml.readers.images.pixels import has_image_suffix, is_dicom
from qiskit_autoqml.readers.tables.files import TABLE_SUFFIXES
from qiskit_autoqml.readers.tables.layout import read_table
from qiskit_autoqml.readers.tables.load import load_table
from qiskit_autoqml.support.files import PathLike

_READERS: dict[str, Any] = {"images": load_images, "table": load_table}
_FIELDS = ("filenames", "split", "target_name", "group_names", "columns", "options", "empty")
_FILE_OPTIONS = ("header", "separator", "quote", "encoding", "sheet")


def load_data(
    path: PathLike | Sequence[PathLike],
    target: str | int | None = None,
    *,
    kind: str | None = None,
    **options: Any,
) -> Bunch:
    """Read images or a table, whichever ``path`` holds. A table of image file names counts as images.

    Parameters
    ----------
    path : path or list of paths
    target : str or int, optional
        The label column.
    kind : {"images", "table"}, optional
        Says which it is. Giving ``columns`` implies a table.
    **options
        Keywords of `load_images` and `load_table`. Those of the reader that is not used are ignored.

    Returns
    -------
    Bunch
        The reader's result with ``kind`` added. The other reader's fields are there too, as ``None``.
    """
    accepted = {name: set(inspect.signature(reader).parameters) for name, reader in _READERS.items()}
    if unknown := sorted(set(options).difference(*accepted.values())):
        raise TypeError(f"load_data() got an unexpected keyword argument {unknown[0]!r}.")
    if not isinstance(path, str | os.PathLike) and len(path) == 1:
        path = path[0]
    if options.get("columns") is not None:
        kind = kind or "table"
    elif (
        isinstance(path, str | os.PathLike)
        and os.path.isfile(path)
        and Path(path).suffix.lower() in TABLE_SUFFIXES
    ):
        expected = [target] if isinstance(target, str) else []
        path = read_table(path, expected=expected, **{n: options[n] for n in _FILE_OPTIONS if n in options})
        kind = kind or ("table" if file_column(path, certain=False) is None else "images")
    kind = kind or ("images" if _holds_images(path) else "table")
    if kind not in _READERS:
        raise ValueError(f"kind must be 'images' or 'table', got {kind!r}.")
    if kind == "table" and not isinstance(path, str | os.PathLike):
        raise ValueError(f"Tables are read one at a time, got {len(path)} paths.")
    chosen = {name: value for name, value in options.items() if name in accepted[kind]}
    result = _READERS[kind](path, target=target, **chosen)
    return Bunch(**(dict.fromkeys(_FIELDS) | result), kind=kind)


def _holds_images(path: PathLike | Sequence[PathLike]) -> bool:
    if not isinstance(path, str | os.PathLike):
        return True
    if not (file := Path(path)).exists():
        raise FileNotFoundError(f"There is no file or folder {file}.")
    return file.is_dir() or file.suffix.lower() == ".npz" or has_image_suffix(file.name) or is_dicom(file)
