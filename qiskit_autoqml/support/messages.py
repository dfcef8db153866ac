"""Errors and notes that name settings, so that each interface can spell those its own way."""

from collections.abc import Callable, Iterable
from numbers import Integral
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


def counted(number: int, noun: str) -> str:
    """``"1 file"`` or ``"1,200 files"``."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Iterable[object], most: int = 5, separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return separator.join(texts[:most]) + rest


def positive_integer(name: str, value: Any) -> int:
    """The setting's value, or an error that names it."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(Message(Setting(name), f" must be a positive integer, got {value!r}."))
    return int(value)
