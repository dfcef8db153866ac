"""One ``fit``'s search: what a method needs from the estimator's frame, and what it leaves there."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qiskit_autoqml.evolution.checkpoint import Progress
from qiskit_autoqml.evolution.interrupt import DeferredInterrupt
from qiskit_autoqml.evolution.run import Limits, Strategy, run_search
from qiskit_autoqml.support.deadline import NEVER, Deadline


@dataclass
class SearchRun:
    """``settings`` is the estimator, and ``attributes`` collects its further fitted attributes, by name."""

    settings: Any
    progress: Progress
    deadline: Deadline
    interrupt: DeferredInterrupt
    notes: list[str] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)

    def seeds(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.progress.seed)

    def evolve(
        self, strategy: Strategy, generations: int, patience: int | None = None, deadline: Deadline = NEVER
    ) -> None:
        """Run the search. The user's ``generations`` replaces both counts, and the earlier deadline holds."""
        settings, deadline = self.settings, min(self.deadline, deadline, key=lambda one: one.seconds_left)
        if settings.generations is not None:
            generations, patience = settings.generations, None
        self.attributes["stop_reason_"] = run_search(
            strategy,
            self.progress,
            Limits(generations, settings.patience or patience, deadline),
            self.interrupt,
            callback=settings.callback,
            checkpoint=settings.checkpoint,
            verbose=settings.verbose,
        )
