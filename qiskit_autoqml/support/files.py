"""Writes that leave either the old file or the whole new one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from qiskit_autoqml.support.messages import Message, Setting

PathLike = str | os.PathLike[str]


def _scratch_beside(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex}.tmp")


def check_writable(path: PathLike, *, overwrite: bool = True) -> None:
    """Raise now the error that writing ``path`` would raise after the work is done."""
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give a file name.")
    if path.exists() and not overwrite:
        remedy = "Choose another name, or replace it with "
        raise FileExistsError(Message(f"{path} already exists. {remedy}", Setting("overwrite", True), "."))
    probe = _scratch_beside(path)
    try:
        probe.touch()
    except OSError as error:
        raise type(error)(f"Cannot write {path}: {error.strerror} ({path.parent}).") from error
    probe.unlink()


@contextmanager
def write_atomically(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of ``path`` once it is complete and on disk."""
    path = Path(path).resolve()
    scratch = _scratch_beside(path)
    try:
        with open(scratch, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(scratch, path)
    except OSError as error:
        # A full disk's error names no file, and others name the scratch file.
        if error.errno is not None and error.filename in (None, str(scratch)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        scratch.unlink(missing_ok=True)
