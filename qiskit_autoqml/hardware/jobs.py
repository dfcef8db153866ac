"""A planned job as PUBs for a sampler, and its shots as results."""

from typing import Any

import numpy as np

from qiskit_autoqml.hardware.mitigation import read, readout_inverse, undo_depolarising
from qiskit_autoqml.hardware.plan import Planner, Pub
from qiskit_autoqml.hardware.program import LONE_QUBIT, PAULIS, Turn
from qiskit_autoqml.hardware.tiling import register_name


def build(job: list[Pub], planner: Planner) -> tuple[list, dict[str, Any]]:
    """The PUBs to submit, and a JSON manifest that is all that :func:`decode` needs to know of them."""
    pubs, described = [], []
    for pub in job:
        template, settings, reading, _ = pub.procedure
        tiles = planner.tiler.tiles(template)[: pub.tiles]
        runs = np.concatenate([experiment.angles(items) for experiment, items in pub.parts])
        # Runs fill the tiles of one circuit, then of the next, and start over if there is room.
        values = np.resize(runs, (pub.circuits, len(tiles) * template.num_angles))
        if pub.idle_circuits:
            values = np.vstack([values, np.tile(template.idle_angles(pub.idle_circuits), len(tiles))])
        pubs.append((planner.tiler.join(tiles), values))
        described.append(
            {
                "reading": reading,
                "settings": settings,
                "circuits": pub.circuits,
                "qubits": [tile.read for tile in tiles],
                "items": [len(items) for _, items in pub.parts],
            }
        )
    calibrated = sorted(
        {q for pub in described for tile in pub["qubits"] for q in tile if planner.mitigation}
    )
    if calibrated:
        zero_and_one = LONE_QUBIT.angles([Turn(0, np.stack([np.eye(2), PAULIS[0]]))], (2,))
        circuit = planner.tiler.join(planner.tiler.lone_tiles(calibrated))
        pubs.append((circuit, np.tile(zero_and_one, len(calibrated))))
    return pubs, {"pubs": described, "calibrated": calibrated}


def decode(result: Any, manifest: dict[str, Any]) -> list[np.ndarray]:
    """For each part of the job, in order, its items' corrected readings."""
    inverses = {
        qubit: readout_inverse(result[-1].data[register_name(i)])
        for i, qubit in enumerate(manifest["calibrated"])
    }
    parts = []
    for position, pub in enumerate(manifest["pubs"]):
        by_tile = []
        for tile, qubits in enumerate(pub["qubits"]):
            data = result[position].data[register_name(tile)]
            values = read(data, pub["reading"], [inverses.get(qubit, np.eye(2)) for qubit in qubits])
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
