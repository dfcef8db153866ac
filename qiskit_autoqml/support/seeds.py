"""Seeding other people's estimators, so that they neither vary nor draw from a global generator."""

from typing import Any

from sklearn.base import clone


def seeded_clone(estimator: Any, seed: int) -> Any:
    """An unfitted copy in which every ``random_state`` left at ``None``, however nested, is ``seed``."""
    twin = clone(estimator)
    unseeded = [k for k, v in twin.get_params().items() if k.endswith("random_state") and v is None]
    return twin.set_params(**dict.fromkeys(unseeded, seed))
