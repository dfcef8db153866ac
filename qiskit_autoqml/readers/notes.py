"""Wording that the readers' notes and errors share."""

from collections.abc import Iterable


def counted(number: int, noun: str) -> str:
    """``"1 file"`` or ``"1,200 files"``."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Iterable[object], most: int = 5, separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return separator.join(texts[:most]) + rest
