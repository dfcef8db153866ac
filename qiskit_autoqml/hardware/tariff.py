"""The device time of a circuit, by IBM's formula: shots times (repetition delay + reset + duration)."""

import math
from dataclasses import dataclass
from typing import Any

from qiskit_autoqml.hardware.budget import SECONDS_PER_EXECUTION, SECONDS_PER_JOB
from qiskit_autoqml.hardware.options import is_twirled, option, shots_taken
from qiskit_autoqml.hardware.target import Durations
from qiskit_autoqml.hardware.tiling import Tile

# That of Eagle and Heron devices, for a backend that states none.
_USUAL_REP_DELAY = 250e-6
# The formula leaves out pulse alignment and loading, and a quote should err on the high side.
_MARGIN = 1.05


def default_rep_delay(backend: Any) -> float:
    stated = getattr(backend, "default_rep_delay", None)
    return _USUAL_REP_DELAY if stated is None else float(stated)


def time_limits(estimates: list[float], spare: float, most: float | None = None) -> list[int]:
    """Whole seconds for each job, which sum to no more than the ``estimates`` and the ``spare`` seconds.

    They exceed that only if a job would otherwise get less than the formula gives without its margin.
    """
    total, limits = sum(estimates), [math.ceil(seconds) for seconds in estimates]
    left = total + spare - sum(limits)
    for job, seconds in enumerate(estimates):
        if left < 0 and limits[job] - 1 >= SECONDS_PER_JOB + (seconds - SECONDS_PER_JOB) / _MARGIN:
            limits[job], left = limits[job] - 1, left + 1
    return [
        math.floor(min(limit + max(left, 0) * seconds / total, 3 * seconds + 60 if most is None else most))
        for limit, seconds in zip(limits, estimates, strict=True)
    ]


@dataclass(frozen=True)
class Tariff:
    """``shots`` are those that a circuit really gets, and ``rep_delay`` is the wait before each."""

    shots: int
    rep_delay: float
    twirled: bool
    durations: Durations

    @classmethod
    def of(cls, backend: Any, options: Any, shots: int, durations: Durations) -> "Tariff":
        rep_delay = option(options, "execution.rep_delay", default_rep_delay(backend))
        return cls(shots_taken(options, shots), float(rep_delay), is_twirled(options), durations)

    def seconds(self, tiles: list[Tile]) -> float:
        """The time for all shots of one circuit in which these tiles run side by side."""
        if not self.durations.are_stated:
            return self.shots * (self.rep_delay + SECONDS_PER_EXECUTION - _USUAL_REP_DELAY)
        longest = self.durations.longest
        if self.twirled:
            # Twirling puts every tile's gates into shared layers, each of which waits for its slowest gate.
            layers = max(tile.timing.two_qubit_depth for tile in tiles)
            slowest = max(tile.timing.slowest_two_qubit_gate for tile in tiles)
            gates = layers * slowest + (layers + 1) * self.durations.rotation
            gates = max(gates, *(tile.timing.gates for tile in tiles))
        else:
            gates = max(tile.timing.gates for tile in tiles)
        # A reset is a measurement and a flip, so a device that lists none takes about as long as it reads.
        reset = longest.get("reset") or longest.get("measure", 0.0)
        return _MARGIN * self.shots * (self.rep_delay + reset + gates + longest.get("measure", 0.0))
