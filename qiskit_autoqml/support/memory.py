"""Refusing work that cannot fit in memory, before it starts."""

import psutil

GIB = 2**30


def require_memory(needed_bytes: float, what: str, remedy: str) -> None:
    """Raise a ``MemoryError`` with the numbers if ``what`` needs more than is available."""
    # Asking the system takes longer than a small job does.
    if needed_bytes < GIB / 8:
        return
    available = psutil.virtual_memory().available
    if needed_bytes > available:
        raise MemoryError(
            f"{what} needs {needed_bytes / GIB:.4g} GiB of memory, and {available / GIB:.3g} GiB "
            f"is available. {remedy}"
        )
