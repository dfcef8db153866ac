"""Holding back Ctrl-C until the work so far is safe."""

import signal
import threading
from typing import Any, Self


class DeferredInterrupt:
    """After :meth:`defer`, the first Ctrl-C only sets ``received``, and is raised when the block ends.

    A second one raises at once. A program's own handler is left in place.
    """

    def __init__(self) -> None:
        self.received = False

    def defer(self) -> None:
        in_main_thread = threading.current_thread() is threading.main_thread()
        if in_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._note)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if signal.getsignal(signal.SIGINT) == self._note:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        # It also takes the place of an error, which cross-validation would catch and go on from.
        if self.received and not isinstance(error, KeyboardInterrupt):
            raise KeyboardInterrupt from error

    def _note(self, number: int, frame: Any) -> None:
        if self.received:
            raise KeyboardInterrupt
        self.received = True
