"""Threads for code that releases the GIL.

Python threads, not numba's: they are safe under fork and nested calls, and compile faster.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from multiprocessing import parent_process
from numbers import Integral
from typing import Any, TypeVar

from joblib import cpu_count
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from qiskit_autoqml.support.messages import Message, Setting

Item = TypeVar("Item")
Result = TypeVar("Result")

_cores = cache(cpu_count)


def thread_count(n_jobs: int | None) -> int:
    """The threads that ``n_jobs`` asks for: -1 is every core, -2 all but one, ``None`` a fair share."""
    if n_jobs is None:
        return _fair_share()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(Message(Setting("n_jobs"), f" must be a non-zero integer or None, got {n_jobs!r}."))
    return n_jobs if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)


def _fair_share() -> int:
    """Every core, unless this is one of joblib's workers, as in a parallel grid search."""
    depth = get_active_backend()[0].nesting_level
    if not depth:
        return _cores()
    # joblib tells a worker process its share in this variable. It tells a thread nothing.
    is_process = depth == 1 and parent_process() and threading.current_thread() is threading.main_thread()
    return min(_cores(), int(os.environ.get("NUMBA_NUM_THREADS", 1))) if is_process else 1


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    # One per process id, because a forked child inherits the pool without its threads.
    return ThreadPoolExecutor(max(_cores(), 4), thread_name_prefix="qiskit-autoqml")


def map_threads(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """``[work(item) for item in items]`` on up to ``threads`` threads, the caller's included."""
    if threads <= 1 or len(items) <= 1:
        return [work(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = list(range(len(items)))[::-1]

    def drain() -> None:
        try:
            while True:
                try:
                    index = waiting.pop()
                except IndexError:
                    return
                results[index] = work(items[index])
        finally:
            # After an error or Ctrl-C, the other threads stop too.
            waiting.clear()

    helpers = [_pool(os.getpid()).submit(drain) for _ in range(min(threads, len(items)) - 1)]
    drain()
    for helper in helpers:
        # A helper that never started has nothing left to do, and waiting for it could deadlock.
        if not helper.cancel():
            helper.result()
    return results


def row_blocks(rows: int, size: int) -> list[slice]:
    """Consecutive slices of at most ``size`` that cover ``range(rows)``."""
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


_blas = cache(ThreadpoolController)
_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS to one thread, so that it neither competes with ours nor rounds by thread count."""
    # The limit is process-wide, so the first caller sets it and the last restores it.
    with _blas_lock:
        _blas_limits.append(_blas_limits[0] if _blas_limits else _blas().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _blas_lock:
            limit = _blas_limits.pop()
            if not _blas_limits:
                limit.restore_original_limits()
