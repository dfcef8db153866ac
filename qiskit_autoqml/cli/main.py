"""The entry point: run a command, and turn what goes wrong into a message and an exit code."""

import atexit
import gc
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

import qiskit_autoqml as aq
from qiskit_autoqml.cli.console import (
    CLOSED_PIPE,
    FAILED,
    INTERRUPTED,
    MISUSED,
    OVER_BUDGET,
    Console,
    UsageError,
)
from qiskit_autoqml.cli.parser import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run ``qiskit-autoqml`` with these arguments and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Circuits and labels need more than the ASCII or code page that a pipe may default to.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        code = _run(argv)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes again at exit, and would complain there.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CLOSED_PIPE
    return code


def _run(argv: Sequence[str] | None) -> int:
    try:
        args = build_parser().parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    console = Console(args.quiet, args.json, frozenset(vars(args)))
    try:
        with warnings.catch_warnings(), _jobs_announced(console):
            warnings.showwarning = lambda message, *_: console.note(f"Warning: {console.spelt(message)}")
            return _import_command(args.command, own_process=argv is None).run(args, console) or 0
    except KeyboardInterrupt as interrupt:
        # A run on a device notes there what becomes of its jobs.
        console.error(" ".join(["interrupted.", *getattr(interrupt, "__notes__", ())]))
        return INTERRUPTED
    except Exception as error:
        code = _exit_code(error)
        if code is None or args.debug:
            raise
        is_from_system = isinstance(error, OSError) and error.filename is not None
        console.error(f"{error.filename}: {error.strerror}." if is_from_system else error)  # type: ignore[attr-defined]
        return code


@contextmanager
def _jobs_announced(console: Console) -> Iterator[None]:
    """Print each job's id as it is submitted."""
    logger, handler = logging.getLogger("qiskit_autoqml.jobs"), logging.StreamHandler(sys.stderr)
    level = logger.level
    logger.setLevel(logging.WARNING if console.quiet else logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def _import_command(name: str, own_process: bool) -> ModuleType:
    """Import a command and the estimators, out of the garbage collector's sight.

    The libraries' objects live until the process ends. Scanning them, during the imports and again at exit,
    took over a third of a short command's time.
    """
    if own_process:
        gc.disable()
    try:
        _ = aq.load_model
        return import_module(f"qiskit_autoqml.cli.{name}")
    finally:
        if own_process:
            gc.freeze()
            gc.enable()
            atexit.register(gc.freeze)


def _exit_code(error: Exception) -> int | None:
    """``None`` for what is no mistake of the user's."""
    from qiskit.exceptions import QiskitError

    if isinstance(error, BrokenPipeError):
        return None
    if isinstance(error, UsageError):
        return MISUSED
    if isinstance(error, aq.BudgetError):
        return OVER_BUDGET
    return (
        FAILED if isinstance(error, ValueError | OSError | MemoryError | ImportError | QiskitError) else None
    )
