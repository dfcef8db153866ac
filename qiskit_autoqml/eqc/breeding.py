"""Where a generation's children are made: here, on threads or on an executor's workers."""

from collections.abc import Callable
from typing import Any

from qiskit_autoqml.evolution.elitist import Birth, Individual
from qiskit_autoqml.evolution.workers import Workers
from qiskit_autoqml.support.threads import map_threads, row_blocks

_MOST_BATCHES = 8


class _Batches:
    def __init__(self, breeder: Any) -> None:
        self.breeder = breeder

    def children(self, births: list[Birth]) -> list[Individual]:
        return [self.breeder.child(birth) for birth in births]


def breeding(breeder: Any, threads: int, executor: Any) -> Callable[[list[Birth]], list[Individual]]:
    """A function that calls ``breeder.child`` on each of a list of births."""
    if executor is None:
        return lambda births: map_threads(breeder.child, births, threads)
    workers = Workers(executor, _Batches(breeder))

    def breed(births: list[Birth]) -> list[Individual]:
        batches = [births[block] for block in row_blocks(len(births), -(-len(births) // _MOST_BATCHES))]
        return [child for batch in workers.map("children", batches) for child in batch]

    return breed
