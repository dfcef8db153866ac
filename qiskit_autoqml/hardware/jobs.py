"""A planned job as PUBs for a sampler, and its counts as readings."""

from typing import Any

import numpy as np

from qiskit_autoqml.hardware.counts import Counts
from qiskit_autoqml.hardware.mitigation import read, readout_inverses, undo_depolarising
from qiskit_autoqml.hardware.plan import READOUT_CIRCUITS, Planner, Pub
from qiskit_autoqml.hardware.program import LONE_QUBIT, PAULIS, Turn

# For each experiment's PUB, how its counts are to be read. A PUB of readout calibration may follow it.
Manifest = list[dict[str, Any]]


def build(job: list[Pub], planner: Planner) -> tuple[list, Manifest]:
    """The PUBs to submit, and the JSON manifest from which :func:`decode` reads their counts."""
    pubs, manifest, tiler = [], [], planner.tiler
    for pub in job:
        template = pub.procedure.template
        tiles = tiler.tiles(template)[: pub.tiles]
        runs = np.concatenate([experiment.angles(items) for experiment, items in pub.parts])
        # Runs fill the tiles of one circuit, then of the next, and start over if there is room.
        values = np.resize(runs, (pub.circuits, len(tiles) * template.num_angles))
        if pub.idle_circuits:
            values = np.vstack([values, np.tile(template.idle_angles(pub.idle_circuits), len(tiles))])
        pubs.append((tiler.join(tiles), values))
        if pub.readout_circuits:
            qubits = [qubit for tile in tiles for qubit in tile.read]
            zero_and_one = LONE_QUBIT.angles([Turn(0, np.stack([np.eye(2), PAULIS[0]]))], (2,))
            pubs.append((tiler.join(tiler.lone_tiles(qubits)), np.tile(zero_and_one, len(qubits))))
        two_qubit_gates = max(tile.circuit.num_nonlocal_gates() for tile in tiles)
        manifest.append(
            {
                "reading": pub.procedure.reading,
                "settings": pub.procedure.settings,
                "circuits": pub.circuits,
                "idle_circuits": pub.idle_circuits,
                "qubits": [tile.read for tile in tiles],
                "layouts": [tile.layout for tile in tiles],
                "two_qubit_gates": two_qubit_gates,
                "routing_gates": two_qubit_gates - len(template.cnots),
                "items": [len(items) for _, items in pub.parts],
                "calibrated": bool(pub.readout_circuits),
            }
        )
    return pubs, manifest


def pub_shapes(manifest: Manifest) -> list[tuple[int, int, int]]:
    """The tiles, circuits and bits a tile of each PUB that the job submitted."""
    shapes = []
    for pub in manifest:
        tiles, bits = np.shape(pub["qubits"])
        shapes.append((tiles, pub["circuits"] + pub["idle_circuits"], bits))
        shapes += [(tiles * bits, READOUT_CIRCUITS, 1)] * pub["calibrated"]
    return shapes


def decode(counts: list[Counts], manifest: Manifest, *, corrected: bool = True) -> list[np.ndarray]:
    """For each part of the job, in order, its items' readings, ``corrected`` by the job's calibration."""
    parts, remaining = [], iter(counts)
    for pub in manifest:
        own = next(remaining)
        inverses = readout_inverses(next(remaining)) if pub["calibrated"] else None
        values = read(own, pub["reading"], inverses if corrected else None)
        values, idle = np.split(values, [pub["circuits"]], axis=1)
        if corrected and idle.size:
            tiles = zip(values, idle, strict=True)
            values = np.array([undo_depolarising(*tile, pub["reading"], own.shape[2]) for tile in tiles])
        readings = values.swapaxes(0, 1).reshape(-1, values.shape[2])
        runs = sum(pub["items"]) * pub["settings"]
        run_of = np.arange(len(readings)) % runs
        totals = np.zeros((runs, readings.shape[1]))
        np.add.at(totals, run_of, readings)
        means = (totals / np.bincount(run_of)[:, None]).reshape(sum(pub["items"]), -1)
        parts += np.split(means, np.cumsum(pub["items"])[:-1])
    return parts
