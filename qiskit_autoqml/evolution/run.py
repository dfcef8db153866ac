"""The loop around every search: stopping, progress bar, callback, checkpoints and Ctrl-C."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from tqdm import tqdm

from qiskit_autoqml.evolution.checkpoint import FORMAT, Progress, save_checkpoint
from qiskit_autoqml.evolution.interrupt import DeferredInterrupt
from qiskit_autoqml.support.deadline import NEVER, Deadline
from qiskit_autoqml.support.files import PathLike

_SECONDS_BETWEEN_CHECKPOINTS = 1.0


class Strategy(Protocol):
    """A search that advances one generation at a time, from nothing but its state.

    One that has a ``stop_reason`` other than ``None`` ends the search.
    """

    def step(self) -> dict[str, float]:
        """Run a generation and return its row of the history, which includes ``search_score``."""

    @property
    def stalled_for(self) -> int:
        """How many generations have passed without a worthwhile gain."""

    def state(self) -> dict[str, Any]:
        """JSON values and arrays from which :meth:`restore` continues exactly."""

    def restore(self, state: dict[str, Any]) -> None: ...


class SearchStopped(Exception):
    """Raised within a generation that cannot finish. The search ends with the generations before it."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True)
class Limits:
    """When to stop."""

    generations: int
    patience: int | None = None
    deadline: Deadline = NEVER


def run_search(
    strategy: Strategy,
    progress: Progress,
    limits: Limits,
    interrupt: DeferredInterrupt,
    *,
    callback: Callable[[dict[str, float]], Any] | None = None,
    checkpoint: PathLike | None = None,
    verbose: bool | None = None,
) -> str:
    """Advance ``progress`` and return why it stopped. The first generation always runs.

    The reason is "generations", "stagnation", "max_time", "callback", "interrupted", "budget" or "quote".
    """
    if progress.state is not None:
        strategy.restore(progress.state)

    def keep() -> None:
        progress.state, progress.state_format = strategy.state(), FORMAT
        if checkpoint is not None:
            save_checkpoint(checkpoint, progress)

    bar = tqdm(
        total=limits.generations,
        initial=progress.generations,
        bar_format=_bar_format(limits),
        # None shows the bar only on a terminal.
        disable=None if verbose is None else not verbose,
    )
    saved_at = -float("inf")
    interrupt.defer()
    with bar:
        reason = _reason_to_stop(strategy, progress, limits) if progress.generations else None
        while reason is None:
            try:
                record = {"generation": progress.generations + 1, **strategy.step()}
            except SearchStopped as stop:
                if not progress.generations:
                    raise
                reason = stop.reason
                break
            for name, value in record.items():
                progress.history.setdefault(name, []).append(value)
            bar.desc = f"best search score {record['search_score']:.3f}"
            bar.update()
            if checkpoint is not None and time.monotonic() - saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
                keep()
                saved_at = time.monotonic()
            if callback is not None and _asks_to_stop(callback, record, interrupt):
                reason = "callback"
            reason = (
                "interrupted" if interrupt.received else reason or _reason_to_stop(strategy, progress, limits)
            )
        bar.total = progress.generations
        keep()
    return reason


def _bar_format(limits: Limits) -> str:
    """A search that may end early mostly ends long before its last generation, so it shows no time left."""
    if limits.patience is not None:
        return "generation {n}, until it stops improving | {desc} [{elapsed}]"
    if limits.deadline.is_set:
        return "generation {n}, within the time limit | {desc} [{elapsed}]"
    return "generation {n}/{total} |{bar}| {desc} [{elapsed}, {remaining} left]"


def _asks_to_stop(
    callback: Callable[..., Any], record: dict[str, float], interrupt: DeferredInterrupt
) -> bool:
    try:
        return bool(callback(record))
    except KeyboardInterrupt:
        if interrupt.received:
            raise
        # Between generations the search is whole, so this one can wait too.
        interrupt.received = True
        return True


def _reason_to_stop(strategy: Strategy, progress: Progress, limits: Limits) -> str | None:
    if reason := getattr(strategy, "stop_reason", None):
        return reason
    if progress.generations >= limits.generations:
        return "generations"
    if limits.patience is not None and strategy.stalled_for >= limits.patience:
        return "stagnation"
    if limits.deadline.has_passed:
        return "max_time"
    return None
