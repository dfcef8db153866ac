"""The control for evolution: a search that draws every circuit afresh."""

from dataclasses import dataclass
from math import inf
from typing import Any


@dataclass(frozen=True)
class RandomSearch:
    """What ``algorithm="random"`` stands for. Term maps are screened in the first ``island_generations``."""

    island_generations: float = inf

    @classmethod
    def matching(cls, state: dict[str, Any] | None) -> "RandomSearch":
        """Over as many generations, it does the work of a search that ended in ``state``."""
        return cls((state or {}).get("problem", {}).get("generations", 0))
