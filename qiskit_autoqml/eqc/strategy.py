"""The default search's strategy: families of circuits evolve apart, and meet on held-out rows."""

import math
from itertools import chain, repeat
from typing import Any

import numpy as np

from qiskit_autoqml.eqc.family import EQCFamily, Record
from qiskit_autoqml.eqc.folds import Folds
from qiskit_autoqml.eqc.front import Candidate, TunedCircuit
from qiskit_autoqml.eqc.pricing import device_price
from qiskit_autoqml.evolution.pareto import non_dominated
from qiskit_autoqml.support.deadline import Deadline
from qiskit_autoqml.support.incidents import report_incident

# No family is more patient than this.
PATIENCE = 15


class DefaultStrategy:
    """Steps each family that is still gaining. The history follows the one whose validation loss is lowest.

    ``patience`` replaces the families' own. After ``deadline``, one family with a circuit is enough.
    """

    def __init__(
        self, folds: Folds, families: dict[str, EQCFamily], patience: int | None, deadline: Deadline
    ) -> None:
        self.folds, self.families, self.patience, self.deadline = folds, families, patience, deadline

    @property
    def stalled_for(self) -> int:
        """A count that reaches the search's patience just when the last family has used up its own."""
        return (self.patience or PATIENCE) - max(map(self._patience_left, self.families))

    def step(self) -> Record:
        # When all have stalled and the search still goes on, the user has asked for more generations.
        is_extra = max(map(self._patience_left, self.families)) <= 0
        for name, family in self.families.items():
            is_late = self._records() and self.deadline.has_passed
            if (is_extra or self._patience_left(name) > 0) and not is_late:
                family.step(self._rival_loss(name), is_extra or self.patience is not None)
        return next(iter(self._records().values()))

    def state(self) -> dict[str, Any]:
        return {"families": {name: family.state() for name, family in self.families.items()}}

    def restore(self, state: dict[str, Any]) -> None:
        if "families" not in state:
            self._restore_format_1(state)
        for name, saved in state.get("families", {}).items():
            self.families[name].restore(saved)

    def front(self, deadline: Deadline) -> tuple[list[Candidate], int]:
        """The calibrated front, and the index of the circuit with the lowest held-out loss plus price."""
        families = [zip(repeat(name), self.families[name].finalists(deadline)) for name in self._records()]
        candidates = []
        # Each family's best comes first, since the deadline may leave no time for the smaller ones.
        for family, finalist in chain(map(next, families), *families):
            candidates.append(self._calibrated(family, finalist))
            if deadline.has_passed:
                break
        sizes = [len(one["circuit"]) for one in candidates]
        front = [candidates[k] for k in non_dominated(sizes, [one["search_loss"] for one in candidates])]
        return front, int(np.argmin([one["search_loss"] + self._price(one) for one in front]))

    def _restore_format_1(self, state: dict[str, Any]) -> None:
        """Format 1 had only the deep lineages, on other folds and at other prices."""
        # The saved search may have no generation left, and its circuits may fit today's features less well.
        self.families["wide"].step(math.inf, False)
        deep: Any = self.families["deep"]
        width = deep.breeder.folds.all_rows.columns.shape[1]
        if any(weights.shape[1] != width for (_, weights, *_), *_ in state["parents"]):
            report_incident(
                "The saved circuits read features that are now made differently, so new ones evolve."
            )
            return
        for key in ("parents", "champions"):
            state = state | {key: deep.breeder.rescored([genes for genes, *_ in state[key]])}
        deep.search.restore(state)
        deep.record = deep.search.record()
        deep.search.lowest_loss = deep.record["search_loss"]

    def _records(self) -> dict[str, Record]:
        """Those of the families that have a circuit, best first."""
        records = [(name, family.record) for name, family in self.families.items() if family.record]
        return dict(sorted(records, key=lambda item: item[1]["search_loss"]))

    def _rival_loss(self, name: str) -> float:
        return next((one["search_loss"] for other, one in self._records().items() if other != name), math.inf)

    def _patience_left(self, name: str) -> int:
        family = self.families[name]
        return (self.patience or family.patience(self._rival_loss(name))) - family.stalled_for

    def _calibrated(self, family: str, finalist: TunedCircuit) -> Candidate:
        factor, loss, accuracy = self.folds.validate(finalist.held_out)
        return Candidate(
            circuit=finalist.circuit,
            measured=finalist.measured,
            readout=finalist.readout,
            calibration=[factor * finalist.calibration.scale, finalist.calibration.smoothing],
            family=family,
            origin=finalist.origin,
            search_loss=loss + finalist.charge,
            search_score=accuracy,
        )

    def _price(self, candidate: Candidate) -> float:
        circuit, rows = candidate["circuit"], len(self.folds.all_rows.y)
        return device_price(candidate["measured"].size, len(circuit), circuit.two_qubit_cost, rows)
