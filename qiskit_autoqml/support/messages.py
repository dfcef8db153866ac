"""Errors and notes that name settings, so that each interface can spell those its own way."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

NO_VALUE: Any = ...


class Setting(NamedTuple):
    """A keyword argument that a message names. ``value`` is one to advise, as the user would type it."""

    name: str
    value: Any = NO_VALUE

    def __str__(self) -> str:
        return self.name if self.value is NO_VALUE else f"{self.name}={self.value!r}"


class Message(str):
    """Text that remembers which of its parts are settings. It serves as any exception's argument.

    Examples
    --------
    >>> message = Message("Column 'size' is wide. Set ", Setting("size", 64), ".")
    >>> message
    "Column 'size' is wide. Set size=64."
    >>> message.spelt(lambda setting: f"--{setting.name} {setting.value}")
    "Column 'size' is wide. Set --size 64."
    """

    parts: tuple[str | Setting, ...]

    def __new__(cls, *parts: str | Setting) -> Self:
        self = super().__new__(cls, "".join(map(str, parts)))
        self.parts = tuple(piece for part in parts for piece in getattr(part, "parts", [part]))
        return self

    def spelt(self, spell: Callable[[Setting], str]) -> str:
        return "".join(spell(part) if isinstance(part, Setting) else part for part in self.parts)
