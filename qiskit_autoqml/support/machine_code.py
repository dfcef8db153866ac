"""The disk cache of compiled functions, keyed on everything that went into them.

numba stamps a function with its own file only, so after an upgrade it would keep running the old code of
a callee in another file, and the old value of an imported constant.
"""

import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum, EnumType
from numbers import Number
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import rtsys
from numba.cpython import hashing  # noqa: F401  (It defines the only symbols that the runtime does not.)

_SIGNS_OF_COMPILED_CODE = (b"support.compiling import", b"from numba", b"import numba")


def _source(module: ModuleType) -> bytes:
    return module.__loader__.get_data(module.__file__)  # type: ignore[union-attr]


def _frozen(value: Any) -> Any:
    """What numba would copy into machine code from a global variable, or ``None``."""
    if isinstance(value, Number | str | bytes | Enum):
        return value
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, None if value.dtype.hasobject else value.tobytes()
    if isinstance(value, tuple):
        return [_frozen(item) for item in value]
    if isinstance(value, EnumType):
        return list(value)
    return getattr(value, "_fields", None) if isinstance(value, type) else None


def _ingredients(module: ModuleType, seen: set[str]) -> Iterator[bytes]:
    """The module's source and constants, and those of the compiled modules that it imports from."""
    yield _source(module)
    package = module.__name__.partition(".")[0]
    for name, value in vars(module).items():
        if name.startswith("__"):
            continue
        if (constant := _frozen(value)) is not None:
            yield repr((name, constant)).encode()
        is_module = isinstance(value, ModuleType)
        origin = str(value.__name__ if is_module else getattr(value, "__module__", ""))
        if origin.startswith(f"{package}.") and origin not in seen:
            other = sys.modules[origin]
            if is_module or any(sign in _source(other) for sign in _SIGNS_OF_COMPILED_CODE):
                seen.add(origin)
                yield from _ingredients(other, seen)


class _KeyedFiles(CompileResultCacheImpl):
    """Puts the key in the file names, so that an index can never point at another version's code."""

    def __init__(self, function: Callable[..., Any]) -> None:
        # Read at import, because the files may be upgraded under a running process.
        parts = _ingredients(sys.modules[function.__module__], {function.__module__, __name__})
        self.key = hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return super().get_filename_base(f"{fullname}-{self.key}", abiflags)


class MachineCodeCache(FunctionCache):
    """numba's cache with a full key. It clears out old versions, and a failing disk only costs time."""

    _impl_class = _KeyedFiles

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba would first set up its whole compiler, for 0.2 s. Cached code needs only the runtime.
        rtsys.initialize(target_context)
        with suppress(OSError):
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)
            self._remove_stale_files()

    def _remove_stale_files(self) -> None:
        """Delete this function's other versions, and the code of functions that no longer exist."""
        own_name = self._impl.filename_base.partition("-")[0]
        for file in Path(self.cache_path).glob("*.nb[ic]"):
            name = file.name.partition("-")[0]
            source = Path(self._py_func.__code__.co_filename).with_name(f"{name.split('.')[0]}.py")
            exists = source.is_file() and f"def {name.split('.')[-1]}(".encode() in source.read_bytes()
            if not exists or (name == own_name and self._impl.key not in file.name):
                file.unlink(missing_ok=True)
