"""The device time of a circuit, by IBM's formula: shots times (repetition delay + reset + duration)."""

import math
from dataclasses import dataclass
from typing import Any

from qiskit_autoqml.hardware.budget import SECONDS_PER_EXECUTION, SECONDS_PER_JOB, Estimate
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


def _least_time_limit(cost: Estimate) -> int:
    """IBM takes a job's time limit in whole seconds, and less than the formula gives would stop the job."""
    return math.ceil(SECONDS_PER_JOB + (cost.qpu_seconds - SECONDS_PER_JOB) / _MARGIN)


def with_time_limits(costs: list[Estimate]) -> Estimate:
    """What a budget must have left so that these jobs cannot pass it, however slow the device."""
    total = sum(costs, Estimate())
    return Estimate(total.executions, total.jobs, max(total.qpu_seconds, sum(map(_least_time_limit, costs))))


def time_limits(costs: list[Estimate], available: float, most: float | None = None) -> list[int]:
    """When IBM stops each job: late, as a stopped job is still billed, but within the ``available`` time."""
    seconds, least = [cost.qpu_seconds for cost in costs], [*map(_least_time_limit, costs)]
    if most is not None and most < max(seconds):
        raise ValueError(
            f"A job needs about {max(seconds):.0f} s, so max_execution_time={most} would stop it, and "
            "it would be billed for no result. Raise that option, or lower max_executions_per_job."
        )
    spare = max(0, available - sum(least))
    return [
        math.floor(min(limit + spare * own / sum(seconds), 3 * own + 60 if most is None else most))
        for limit, own in zip(least, seconds, strict=True)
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
