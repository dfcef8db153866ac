"""Bringing the content of older model files up to the current format, as plain data.

A migration sees JSON values, arrays and :class:`Record`s, before any object of the package is built.
The search's progress is migrated with checkpoints, in ``evolution/checkpoint.py``.
"""

from typing import Any

import numpy as np

from qiskit_autoqml.circuits.circuit import PARTNER
from qiskit_autoqml.circuits.gates import NONE
from qiskit_autoqml.evolution.checkpoint import migrated_progress
from qiskit_autoqml.kernel_search.data import target_units
from qiskit_autoqml.storage.model_values import Record, map_records

Fields = dict[str, Any]


def migrated(content: Fields, version: int) -> Fields:
    """``content``, with its ``estimator``, ``settings``, ``state`` and ``metadata``, in today's format."""
    if version > 1:
        return content
    content = map_records(content, _record_from_format_1)
    state = content["state"]
    state["front_"] = _eqc_front(state) if content["estimator"] == "EQC" else _kernel_front(state)
    state["progress_"], reducer = state["_progress"], state["features_"].fields["reducer"]
    if isinstance(reducer, Record) and reducer.name == "ConvAutoencoder":
        state["progress_"].fields["trainings"] = [reducer.fields["state"]]
    kept = {name: value for name, value in state.items() if name[0] != "_" and name != "chosen_"}
    return {"metadata": {}, **content, "state": kept}


def _record_from_format_1(record: Record) -> Record:
    if record.name == "Finalist":
        record.fields = _finalist(**record.fields)
    elif record.name == "Progress":
        record.fields = migrated_progress(record.fields, 1)
    return record


def _finalist(circuit: Record, penalty: float, sharpness: float, figures: Fields) -> Fields:
    gates = circuit.fields["gates"]
    cost = figures.get("complexity", len(gates) + int((gates[:, PARTNER] != NONE).sum()))
    kept = {"circuit": circuit, "C": penalty, "calibration_slope": sharpness}
    return {**kept, "figures": {**figures, "cost": cost}, "origin": "not recorded"}


def _kernel_front(state: Fields) -> Record:
    finalists, training, epsilon = state["_finalists"], state["_training"], state["_epsilon"]
    spread = 1.0 if epsilon is None else target_units(training["y"], training["weights"])[1]
    svm = {"C": finalists[state["chosen_"]].fields["C"] * spread, "epsilon": epsilon}
    svm |= {"calibration_slope": state["_sharpness"], **state["_support"].fields}
    front = {"finalists": finalists, "kernel_kind": state["_kind"], "epsilon": epsilon and epsilon / spread}
    return Record("KernelFront", {**front, **training, "chosen": state["chosen_"], "svm": Record("SVM", svm)})


def _eqc_front(state: Fields) -> Record:
    fixed = state["_encoding"] and Record("FixedEncoding", state["_encoding"])
    # One register held all the qubits, and its values served as probabilities.
    added = {"calibration": None, "family": "paper" if fixed else "deep", "origin": "not recorded"}
    candidates = [
        one
        | added
        | {"measured": np.arange(one["circuit"].fields["num_qubits"])[None], "readout": one["readout"][None]}
        for one in state["_candidates"]
    ]
    front = {"candidates": candidates, "chosen": state["chosen_"], "width": state["_width"]}
    return Record("EQCFront", {**front, "fixed": fixed, "own_map": state["_own_map"]})
