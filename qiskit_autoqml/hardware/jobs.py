"""A planned job as PUBs for a sampler, and its shots as results."""

from itertools import chain
from typing import Any

import numpy as np

from qiskit_autoqml.hardware.mitigation import read, readout_inverse, undo_depolarising
from qiskit_autoqml.hardware.plan import Planner, Pub
from qiskit_autoqml.hardware.program import LONE_QUBIT, PAULIS, Turn
from qiskit_autoqml.hardware.tiling import register_name


def build(job: list[Pub], planner: Planner) -> tuple[list, list[dict[str, Any]]]:
    """The PUBs to submit, and a JSON manifest that is all that :func:`decode` needs to know of them."""
    pubs, manifest, tiler = [], [], planner.tiler
    for pub in job:
        template, settings, reading = pub.procedure[:3]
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
        manifest.append(
            {
                "reading": reading,
                "settings": settings,
                "circuits": pub.circuits,
                "qubits": [tile.read for tile in tiles],
                "items": [len(items) for _, items in pub.parts],
                "calibrated": bool(pub.readout_circuits),
            }
        )
    return pubs, manifest


def decode(result: Any, manifest: list[dict[str, Any]]) -> list[np.ndarray]:
    """For each part of the job, in order, its items' corrected readings."""
    parts, bins = [], (pub_result.data for pub_result in result)
    for pub in manifest:
        shots, by_tile, inverses = next(bins), [], {}
        if pub["calibrated"]:
            calibration, read_qubits = next(bins), chain.from_iterable(pub["qubits"])
            inverses = {q: readout_inverse(calibration[register_name(i)]) for i, q in enumerate(read_qubits)}
        for tile, qubits in enumerate(pub["qubits"]):
            own_inverses = [inverses.get(qubit, np.eye(2)) for qubit in qubits]
            values = read(shots[register_name(tile)], pub["reading"], own_inverses)
            values, idle = np.split(values, [pub["circuits"]])
            by_tile.append(
                undo_depolarising(values, idle, pub["reading"], len(qubits)) if len(idle) else values
            )
        readings = np.stack(by_tile, axis=1).reshape(-1, by_tile[0].shape[1])
        runs = sum(pub["items"]) * pub["settings"]
        run_of = np.arange(len(readings)) % runs
        totals = np.zeros((runs, readings.shape[1]))
        np.add.at(totals, run_of, readings)
        means = (totals / np.bincount(run_of)[:, None]).reshape(sum(pub["items"]), -1)
        parts += np.split(means, np.cumsum(pub["items"])[:-1])
    return parts
