"""The time at which work has to stop, so that a fit keeps to ``max_time``."""

import math
import time
from collections.abc import Callable
from typing import Any


class Deadline:
    """A moment ``seconds`` from now. By default it never comes."""

    def __init__(self, seconds: float = math.inf) -> None:
        self._moment = time.monotonic() + seconds

    def __reduce__(self) -> tuple[Any, ...]:
        # Another machine's monotonic clock has another origin.
        return Deadline, (self.seconds_left,)

    @property
    def seconds_left(self) -> float:
        return self._moment - time.monotonic()

    @property
    def has_passed(self) -> bool:
        return self.seconds_left <= 0

    @property
    def is_set(self) -> bool:
        return self._moment < math.inf

    def shifted(self, seconds: float) -> "Deadline":
        return Deadline(self.seconds_left + seconds)

    def share(self, fraction: float) -> "Deadline":
        """The moment when this fraction of the time left has gone."""
        return Deadline(fraction * self.seconds_left)

    def affordable(self, calls: int, function: Callable[[], Any]) -> int:
        """How many of ``calls`` to ``function`` fit in the time left. One call is made to time it."""
        if (before := self.seconds_left) == math.inf:
            return calls
        function()
        left = self.seconds_left
        return max(0, min(calls, int(left / max(before - left, 1e-9))))


NEVER = Deadline()
