"""One ``fit``'s search: what a method needs from the estimator's frame, and what it leaves there."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qiskit_autoqml.evolution.checkpoint import Progress
from qiskit_autoqml.evolution.interrupt import DeferredInterrupt
from qiskit_autoqml.evolution.run import Limits, Strategy, run_search


@dataclass
class SearchRun:
    """``settings`` is the estimator, and ``deadline`` is on the clock of ``time.monotonic``.

    ``attributes`` collects further fitted attributes of the estimator, by name.
    """

    settings: Any
    progress: Progress
    deadline: float | None
    interrupt: DeferredInterrupt
    notes: list[str] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)

    def seeds(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.progress.seed)

    def evolve(self, strategy: Strategy, generations: int, patience: int | None = None) -> None:
        """Run the search. The arguments are the limits that apply unless the user has set ``generations``."""
        settings = self.settings
        if settings.generations is not None:
            generations, patience = settings.generations, None
        self.attributes["stop_reason_"] = run_search(
            strategy,
            self.progress,
            Limits(generations, settings.patience or patience, self.deadline),
            self.interrupt,
            callback=settings.callback,
            checkpoint=settings.checkpoint,
            verbose=settings.verbose,
        )
