"""Mishaps that a fit survives. The user is warned at once, and the model keeps a note."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_notes: ContextVar[list[str]] = ContextVar("notes")


@contextmanager
def incidents_noted_in(notes: list[str]) -> Iterator[None]:
    token = _notes.set(notes)
    try:
        yield
    finally:
        _notes.reset(token)


def report_incident(message: str) -> None:
    """Warn and note, once in each fit."""
    if message not in (notes := _notes.get([])):
        notes.append(message)
        warnings.warn(message, RuntimeWarning, stacklevel=2)
