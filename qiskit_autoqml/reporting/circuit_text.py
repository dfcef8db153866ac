"""A model's chosen circuit, made readable."""

import math
import textwrap
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.kernel_search.kernel_model import KernelEstimator
from qiskit_autoqml.model.estimator import EvolvedEstimator

_WIDTH = 100


def check_model(model: Any) -> None:
    if not isinstance(model, EvolvedEstimator):
        raise TypeError(f"Expected a fitted AutoQSVC, AutoQSVR or EQC, got {type(model).__name__}.")
    model._check_fitted()


def rounded_circuit(model: Any) -> QuantumCircuit:
    """The chosen circuit with angles cut to three digits, to draw and not to run."""
    check_model(model)
    exact = model.feature_map_ if isinstance(model, KernelEstimator) else model.circuit_
    if model.protocol == "paper":
        # Its factors are multiples of pi, which Qiskit prints as such.
        return exact
    angles = np.vectorize(_rounded, otypes=[float])(model._circuit.angles)
    return Circuit(exact.num_qubits, model._circuit.gates, angles).to_qiskit()


def feature_names(model: Any) -> list[str]:
    """What each feature of the model's pool is, in words."""
    features = model.features_
    names = list(features.names())
    if features.reducer is None and features.table is None:
        for place in range(features.num_columns):
            is_pixel = features.image_shape is not None
            names[place] = (
                f"pixel {divmod(place, features.image_shape[1])}" if is_pixel else f"column {place}"
            )
    return names


def parameter_legend(model: Any) -> dict[str, str]:
    """The feature that each parameter stands for. A run of numbered ones, such as PCs, is one entry."""
    names, read = feature_names(model), model._read_features()
    parameters, legend = [p.name for p in rounded_circuit(model).parameters], {}
    columns, has_reducer = model.features_.num_columns, model.features_.reducer is not None
    is_start = read[1:] == columns if has_reducer else read[1:] <= columns
    starts = np.flatnonzero(is_start | (np.diff(read) > 1)) + 1
    for run in np.split(np.arange(len(read)), starts):
        if len(run) > 2:
            legend[f"{parameters[run[0]]} to {parameters[run[-1]]}"] = " to ".join(
                names[k] for k in read[run[[0, -1]]]
            )
        else:
            legend |= {parameters[k]: names[read[k]] for k in run}
    return legend


def circuit_text(model: Any) -> str:
    """The chosen circuit drawn in text, with rounded angles, and what each parameter stands for.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from qiskit_autoqml import AutoQSVC
    >>> model = AutoQSVC(generations=1, reducer=None).fit(*load_iris(return_X_y=True, as_frame=True))
    >>> "= petal" in circuit_text(model)
    True
    """
    drawing = rounded_circuit(model).draw("text", fold=_WIDTH, idle_wires=True)
    entries = [f"{name} = {meaning}" for name, meaning in parameter_legend(model).items()]
    key = " (PC: principal component)" * bool((model._read_features() >= model.features_.num_columns).any())
    legend = wrapped_list(f"Inputs, after scaling{key}", entries, _WIDTH)
    return "\n".join([*(line.rstrip() for line in drawing.lines()), legend])


def wrapped_list(heading: str, inputs: list[str], width: int) -> str:
    """A circuit's inputs after ``heading``, in lines that never break inside one."""
    if not inputs:
        return "The circuit reads no input."
    text = f"{heading}: " + ", ".join(entry.replace(" ", "\0") for entry in inputs)
    return textwrap.fill(text, max(width, 1), break_long_words=False, break_on_hyphens=False).replace(
        "\0", " "
    )


def _rounded(angle: float) -> float:
    in_eighths = 8 * angle / math.pi
    return angle if abs(in_eighths - round(in_eighths)) < 1e-9 else float(f"{angle:.3g}")
