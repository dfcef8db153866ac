"""Spreading calls over any ``concurrent.futures.Executor``, with the data sent to each worker once."""

import pickle
import uuid
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Executor, wait
from itertools import count
from typing import Any

from qiskit_autoqml.support.incidents import report_incident
from qiskit_autoqml.support.threads import single_threaded_blas

# In a worker: the latest objects that it was sent, by token.
_received: dict[str, Any] = {}
_MOST_RECEIVED = 8


def _receive(token: str, payload: bytes) -> None:
    _received[token] = pickle.loads(payload)
    for stale in list(_received)[:-_MOST_RECEIVED]:
        _received.pop(stale, None)


def _call(token: str, payload: bytes | None, method: str, item: Any, attempt: int) -> list[Any]:
    """``[result]``, or ``[]`` if this worker does not have the object yet.

    ``attempt`` makes each call distinct, since Dask merges calls whose arguments are equal.
    """
    if token not in _received and payload is not None:
        _receive(token, payload)
    if (subject := _received.get(token)) is None:
        return []
    with single_threaded_blas():
        return [getattr(subject, method)(item)]


class Workers:
    """Calls methods of ``subject`` on an executor's workers.

    Dask's workers are each sent the object at the start. Other executors cannot address a worker, so a
    call goes out without the object, and again with it if the worker that it reached is new. That also
    covers workers that replace dead ones.
    """

    def __init__(self, executor: Any, subject: Any) -> None:
        # A Dask client stands for its executor.
        self.executor: Executor | None = (
            executor.get_executor() if hasattr(executor, "get_executor") else executor
        )
        self.subject, self.token, self.attempts = subject, uuid.uuid4().hex, count()
        self.payload = pickle.dumps(subject)
        if (dask_client := getattr(self.executor, "_client", None)) is not None:
            dask_client.run(_receive, self.token, self.payload, on_error="ignore")

    def map(self, method: str, items: Sequence[Any]) -> list[Any]:
        """``subject.method(item)`` for each item, in order."""
        results: dict[int, Any] = {}
        if self.executor is not None:
            try:
                self._spread(self.executor, method, items, results)
            except (BrokenExecutor, CancelledError) as error:
                # A process pool does not outlive a killed worker. The answers are the same from here.
                self.executor = None
                report_incident(
                    f"The executor stopped working ({type(error).__name__}), so the rest of the work ran in "
                    "this process. The result is the same."
                )
        local = getattr(self.subject, method)
        return [results[index] if index in results else local(item) for index, item in enumerate(items)]

    def _spread(self, executor: Executor, method: str, items: Sequence[Any], results: dict[int, Any]) -> None:
        def submit(index: int, payload: bytes | None) -> Any:
            try:
                return executor.submit(_call, self.token, payload, method, items[index], next(self.attempts))
            except BrokenExecutor:
                raise
            except Exception as error:
                # Each kind of executor has its own error for having been shut down.
                raise BrokenExecutor from error

        running = {submit(index, None): index for index in range(len(items))}
        try:
            while running:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    index = running.pop(future)
                    if isinstance(future.exception(), KeyboardInterrupt):
                        # A terminal sends Ctrl-C to a pool's workers too. This process decides what it means.
                        return
                    if answer := future.result():
                        results[index] = answer[0]
                    else:
                        running[submit(index, self.payload)] = index
        finally:
            for future in running:
                future.cancel()
