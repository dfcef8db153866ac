"""How functions are compiled: on first use, once per machine, with a notice."""

import gc
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit
from numba.core import event

from qiskit_autoqml.support.machine_code import MachineCodeCache

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = njit(**_OPTIONS, **options)(function)
    # numba raises this when no cache folder is writable. Each process then compiles for itself.
    with suppress(RuntimeError):
        dispatcher._cache = MachineCodeCache(function)
    return dispatcher


def without_allocation(function: Callable[..., Any]) -> Any:
    """:func:`compiled` without reference counting, which slows small calls on arrays that threads share."""
    return compiled(function, _nrt=False)


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only compiled code calls, which spares building its Python entry."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True}
    return njit(**options)(function)


def _is_ours(compilation: event.Event) -> bool:
    return compilation.data["dispatcher"].py_func.__module__.startswith("qiskit_autoqml.")


class _FirstCompilationNotice(event.Listener):
    given = False

    def on_start(self, started: event.Event) -> None:
        if not self.given and _is_ours(started):
            self.given = True
            once = " for this kind of work. Later runs reuse it."
            always = ". To do so only once, set NUMBA_CACHE_DIR to a folder that you can write to."
            ending = once if started.data["dispatcher"].stats.cache_path else always
            print(f"qiskit-autoqml: compiling the engine{ending}", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


class _PausedCollector(event.Listener):
    """Compiling makes so many objects that looking for garbage among them would add 7% to its time.

    numba compiles under a lock, so only the outermost function finds the collector running.
    """

    paused_for: Any = None

    def on_start(self, started: event.Event) -> None:
        if gc.isenabled() and _is_ours(started):
            self.paused_for = started.data
            gc.disable()

    def on_end(self, ended: event.Event) -> None:
        if ended.data is self.paused_for:
            self.paused_for = None
            gc.enable()


event.register("numba:compile", _FirstCompilationNotice())
event.register("numba:compile", _PausedCollector())
