"""A model's chosen circuit, made readable."""

import math
import textwrap
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.estimators.base import EvolvedEstimator
from qiskit_autoqml.estimators.kernel_model import KernelEstimator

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
    """The feature that each parameter of the chosen circuit stands for."""
    names, parameters = feature_names(model), rounded_circuit(model).parameters
    return {p.name: names[k] for p, k in zip(parameters, model._read_features(), strict=True)}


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
    # No line may break inside an entry.
    entries = [f"{name} = {meaning}".replace(" ", "\0") for name, meaning in parameter_legend(model).items()]
    legend = f"Inputs, after scaling: {', '.join(entries)}" if entries else "The circuit reads no input."
    legend = textwrap.fill(legend, _WIDTH, break_long_words=False, break_on_hyphens=False).replace("\0", " ")
    return "\n".join([*(line.rstrip() for line in drawing.lines()), legend])


def _rounded(angle: float) -> float:
    in_eighths = 8 * angle / math.pi
    return angle if abs(in_eighths - round(in_eighths)) < 1e-9 else float(f"{angle:.3g}")
