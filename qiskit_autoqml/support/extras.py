"""Imports of optional dependencies."""

from importlib import import_module
from typing import Any


def import_extra(module: str, extra: str) -> Any:
    """Import ``module``, or say how to install the ``extra`` that brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This needs {error.name}, which comes with the '{extra}' extra. "
            f'In the qiskit-autoqml checkout, run: pip install ".[{extra}]"'
        ) from error
