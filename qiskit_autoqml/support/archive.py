"""The container of model files and checkpoints: a zip of one JSON document and the arrays it names."""

import io
import json
import zipfile
import zlib
from typing import Any

import numpy as np

from qiskit_autoqml import __version__
from qiskit_autoqml.support.files import PathLike, write_atomically
from qiskit_autoqml.support.memory import GIB

MAX_UNPACKED_BYTES = 4 * GIB
_MANIFEST = "manifest.json"


def write_archive(path: PathLike, kind: str, version: int, content: Any, notice: str = "") -> None:
    """Write ``content``, made of JSON values and NumPy arrays without objects, atomically.

    ``notice`` is a sentence for the header.
    """
    arrays: dict[str, np.ndarray] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"A {kind} file cannot hold a {type(value).__name__}.")
        arrays[name := f"{len(arrays)}.npy"] = value
        return {"$array": name}

    manifest = {"kind": kind, "format": version, "written_by": f"qiskit-autoqml {__version__}"}
    text = json.dumps({**manifest, "notice": notice, "content": content}, default=set_aside)
    check_unpacked_size(len(text) + sum(array.nbytes + 256 for array in arrays.values()), path, kind)
    with write_atomically(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_MANIFEST, text, zipfile.ZIP_DEFLATED, compresslevel=1)
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_archive(path: PathLike, kind: str, newest_version: int) -> tuple[Any, int]:
    """The content and the version that :func:`write_archive` was given. Nothing in the file is executed."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                check_unpacked_size(sum(member.file_size for member in archive.infolist()), path, kind)
                text = archive.read(_MANIFEST)
                _check_header(json.loads(text), path, kind, newest_version)
                manifest = json.loads(text, object_hook=lambda node: _with_array(archive, node))
                return manifest["content"], manifest["format"]
        except RefusedArchiveError:
            raise
        except (
            zipfile.BadZipFile,
            zlib.error,
            LookupError,
            ValueError,
            TypeError,
            EOFError,
            OSError,
            RuntimeError,
        ) as error:
            raise ValueError(
                f"{path} is not a complete qiskit-autoqml {kind} file ({error}). It was cut short, "
                "damaged or written by another program; copy or create it again."
            ) from error


class RefusedArchiveError(ValueError):
    """The file is intact, but it is too large, too new or of another kind."""


def check_unpacked_size(unpacked_bytes: int, path: PathLike, kind: str) -> None:
    if unpacked_bytes > MAX_UNPACKED_BYTES:
        raise RefusedArchiveError(
            f"{path} holds {unpacked_bytes / GIB:.1f} GiB unpacked; the limit for a {kind} file is "
            f"{MAX_UNPACKED_BYTES / GIB:g} GiB."
        )


def _check_header(manifest: dict[str, Any], path: PathLike, kind: str, newest_version: int) -> None:
    if manifest["kind"] != kind:
        raise RefusedArchiveError(f"{path} is a {manifest['kind']} file, not a {kind} file.")
    if manifest["format"] > newest_version:
        raise RefusedArchiveError(
            f"{path} has {kind} format {manifest['format']} ({manifest['written_by']}), and this release "
            f"reads up to format {newest_version}. Upgrade qiskit-autoqml."
        )


def _with_array(archive: zipfile.ZipFile, node: dict[str, Any]) -> Any:
    if "$array" not in node:
        return node
    # Not np.load, which would allocate whatever size a damaged header claims.
    member = io.BytesIO(archive.read(node["$array"]))
    np.lib.format.read_magic(member)
    shape, by_columns, dtype = np.lib.format.read_array_header_1_0(member)
    values = np.frombuffer(member.getbuffer()[member.tell() :], dtype)
    return values.reshape(shape, order="F" if by_columns else "C").copy(order="K")
