"""Packing measurements into circuits, and circuits into jobs."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from qiskit_autoqml.hardware.budget import SECONDS_PER_JOB, Estimate
from qiskit_autoqml.hardware.mitigation import Reading, reading_size
from qiskit_autoqml.hardware.program import Template
from qiskit_autoqml.hardware.tariff import Tariff
from qiskit_autoqml.hardware.tiling import Tiler

# IBM has stated both 5 and 10 million for a Sampler job.
MAX_EXECUTIONS = 5_000_000
# These bound a job's memory: its shots, and its parameter values (also its upload) and results.
_MAX_BITS = 200_000_000
_MAX_NUMBERS = 3_000_000
# Calibration: every qubit that is read is prepared in 0 and in 1, and idle circuits show what gates cost.
READOUT_CIRCUITS = 2
IDLE_CIRCUITS = 4


class Procedure(NamedTuple):
    """How an item is measured: ``settings`` runs of ``template``, repeated and reduced to a ``reading``."""

    template: Template
    settings: int
    reading: Reading
    corrects_depolarising: bool
    repeats: int = 1

    @property
    def runs(self) -> int:
        return self.settings * self.repeats


@dataclass(frozen=True, eq=False)
class Experiment:
    """Items (rows, or pairs of rows) that are measured alike.

    ``name`` and an item's key identify a measurement in every run. ``angles`` maps the indices of
    items to their parameter values, of shape (items, settings, angles).
    """

    name: bytes
    keys: np.ndarray
    procedure: Procedure
    angles: Callable[[np.ndarray], np.ndarray]


@dataclass
class Pub:
    """Items of one procedure, which share a tiled circuit. Spare tiles repeat them, at no cost."""

    procedure: Procedure
    capacity: int
    readout_circuits: int
    idle_circuits: int
    parts: list[tuple[Experiment, np.ndarray]] = field(default_factory=list)

    @property
    def runs(self) -> int:
        return self.procedure.runs * sum(len(items) for _, items in self.parts)

    @property
    def circuits(self) -> int:
        return math.ceil(self.runs / self.capacity)

    @property
    def calibration(self) -> int:
        return self.readout_circuits + self.idle_circuits

    @property
    def tiles(self) -> int:
        once = self.runs // self.procedure.repeats
        return math.ceil(self.circuits * self.capacity // once * once / self.circuits)


@dataclass(frozen=True)
class Planner:
    tiler: Tiler
    tariff: Tariff
    mitigation: bool
    max_executions: int

    def _empty_pub(self, procedure: Procedure) -> Pub:
        corrected = self.mitigation and procedure.corrects_depolarising and bool(procedure.template.cnots)
        capacity = self.tiler.capacity(procedure.template)
        return Pub(procedure, capacity, READOUT_CIRCUITS * self.mitigation, IDLE_CIRCUITS * corrected)

    def circuits(self, procedure: Procedure, items: int) -> int:
        """How many circuits ``items`` take, calibration included."""
        pub = self._empty_pub(procedure)
        return math.ceil(items * procedure.runs / pub.capacity) + pub.calibration * (items > 0)

    def _circuits_per_job(self, pub: Pub) -> int:
        """The circuits of this kind that would fill a job."""
        template = pub.procedure.template
        bits = len(template.measured)
        numbers = template.num_angles + reading_size(pub.procedure.reading, bits)
        smallest = math.ceil(pub.procedure.runs / pub.capacity) + pub.calibration
        if smallest * self.tariff.shots > self.max_executions:
            raise ValueError(
                f"The smallest job here is {smallest} circuits of {self.tariff.shots:,} shots, more than "
                f"max_executions_per_job={self.max_executions:,}. Use fewer shots."
            )
        in_memory = min(_MAX_BITS // (self.tariff.shots * bits), _MAX_NUMBERS // numbers) // pub.capacity
        return max(smallest, min(self.max_executions // self.tariff.shots, in_memory))

    def jobs(self, wanted: list[tuple[Experiment, np.ndarray]]) -> list[list[Pub]]:
        """Jobs for the given items of each experiment. Each has its own calibration, so it stands alone."""
        by_procedure = defaultdict(list)
        for experiment, items in wanted:
            by_procedure[experiment.procedure].append((experiment, items))
        jobs: list[list[Pub]] = []
        for procedure, parts in by_procedure.items():
            for experiment, items in parts:
                while len(items):
                    room = self._room(jobs[-1], procedure) if jobs else 0
                    if room <= 0:
                        jobs.append([])
                        continue
                    if not jobs[-1] or jobs[-1][-1].procedure != procedure:
                        jobs[-1].append(self._empty_pub(procedure))
                    jobs[-1][-1].parts.append((experiment, items[:room]))
                    items = items[room:]
        return jobs

    def _room(self, job: list[Pub], procedure: Procedure) -> int:
        """How many more items of ``procedure`` fit at the end of ``job``."""
        last = job[-1] if job and job[-1].procedure == procedure else self._empty_pub(procedure)
        others = [pub for pub in job if pub is not last]
        full = self._circuits_per_job(last)
        # The other PUBs take up room by their memory or by their circuits, whichever is more.
        taken = sum(
            math.ceil((pub.circuits + pub.calibration) * max(1, full / self._circuits_per_job(pub)))
            for pub in others
        )
        free = full - taken - last.calibration
        return (free * last.capacity - last.runs) // procedure.runs

    def cost(self, job: list[Pub]) -> Estimate:
        seconds, tariff = SECONDS_PER_JOB, self.tariff
        for pub in job:
            tiles = self.tiler.tiles(pub.procedure.template)[: pub.tiles]
            seconds += (pub.circuits + pub.idle_circuits) * tariff.seconds(tiles)
            if pub.readout_circuits:
                read = [qubit for tile in tiles for qubit in tile.read]
                seconds += pub.readout_circuits * tariff.seconds(self.tiler.lone_tiles(read))
        executions = tariff.shots * sum(pub.circuits + pub.calibration for pub in job)
        return Estimate(executions, 1, seconds)
