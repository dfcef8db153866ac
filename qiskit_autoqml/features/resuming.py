"""Giving a resumed search the encoder that it began with.

Training again takes time, and on another device gives other features than the circuits evolved on.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from itertools import count
from typing import Any

_log: ContextVar[tuple[list[dict[str, Any]], Iterator[int]]] = ContextVar("trainings")


@contextmanager
def trainings_logged_in(trainings: list[dict[str, Any]]) -> Iterator[None]:
    """The ``k``-th :func:`resumable` fit in this block takes ``trainings[k]``, or else adds it.

    Going by order also reaches an encoder inside a pipeline, and its clones.
    """
    token = _log.set((trainings, count()))
    try:
        yield
    finally:
        _log.reset(token)


def resumable(fit: Callable[..., Any]) -> Any:
    """Mark the ``fit`` of a transformer whose fitted attributes are JSON values and arrays."""

    @wraps(fit)
    def logged_fit(self: Any, X: Any, y: Any = None) -> Any:
        trainings, turns = _log.get(([], count()))
        if (turn := next(turns)) >= len(trainings):
            trainings.append(
                {name: value for name, value in vars(fit(self, X, y)).items() if name[-1] == "_"}
            )
        else:
            vars(self).update(trainings[turn])
        return self

    return logged_fit
