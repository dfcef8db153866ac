"""A model's chosen circuit, made readable."""

import json
import math
import re
import textwrap
from typing import Any

import numpy as np
from qiskit.circuit import ParameterExpression, ParameterVector, QuantumCircuit, QuantumRegister

from qiskit_autoqml.circuits.formulas import evaluate, formula_of
from qiskit_autoqml.model.adapters import model_with_circuit
from qiskit_autoqml.model.fitted import FittedModel

# An angle that reads more inputs than this is drawn as a symbol.
_MOST_SHOWN = 5
_DECIMAL = re.compile(r"\d+\.\d+(?:e-?\d+)?")


def rounded_circuit(model: FittedModel) -> QuantumCircuit:
    """The chosen circuit with angles cut to three digits and no global phase, to draw and not to run."""
    circuit = model.quantum_circuit.copy()
    circuit.global_phase = 0
    parameters = list(circuit.parameters)
    places = {parameter: k for k, parameter in enumerate(parameters)}
    symbols = iter(ParameterVector("angle", len(_long_angles(model))))

    def rounded(angle: Any) -> Any:
        if not isinstance(angle, ParameterExpression):
            return _rounded(angle)
        if len(angle.parameters) > _MOST_SHOWN:
            return next(symbols)
        formula = _DECIMAL.sub(lambda number: str(_rounded(float(number[0]))), formula_of(angle, places))
        return evaluate(formula, parameters)

    for place, step in enumerate(circuit.data):
        if step.is_standard_gate() and step.params:
            circuit.data[place] = step.replace(params=list(map(rounded, step.params)))
    return circuit


def parameter_legend(model: FittedModel) -> dict[str, str]:
    """The feature that each parameter stands for. A run of numbered ones, such as PCs, is one entry."""
    if model.takes_states:
        return {}
    names, read = model.encoding.features.pool_names(), model.encoding.inputs
    parameters, legend = [p.name for p in model.quantum_circuit.parameters], {}
    columns, has_reducer = model.encoding.features.num_columns, model.encoding.features.reducer is not None
    is_start = read[1:] == columns if has_reducer else read[1:] <= columns
    is_start |= read[1:] >= len(model.encoding.features.spreads)
    starts = np.flatnonzero(is_start | (np.diff(read) > 1)) + 1
    for run in np.split(np.arange(len(read)), starts):
        if len(run) > 2:
            legend[f"{parameters[run[0]]} to {parameters[run[-1]]}"] = " to ".join(
                names[k] for k in read[run[[0, -1]]]
            )
        else:
            legend |= {parameters[k]: names[read[k]] for k in run}
    if count := len(_long_angles(model)):
        legend["angle[0]" + f" to angle[{count - 1}]" * (count > 1)] = (
            f"a formula in more than {_MOST_SHOWN} inputs"
        )
    return legend


def _long_angles(model: FittedModel) -> list[ParameterExpression]:
    steps = (step for step in model.quantum_circuit.data if step.is_standard_gate())
    return [one for step in steps for one in step.params if len(getattr(one, "parameters", ())) > _MOST_SHOWN]


def circuit_text(model: Any, *, width: int = 110) -> str:
    """The chosen circuit drawn in text, with rounded angles, and what each parameter stands for.

    The drawing is folded at ``width`` characters. Qiskit's two-qubit ZZ map fits the default in one piece.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from qiskit_autoqml import AutoQSVC
    >>> model = AutoQSVC(generations=1, reducer=None).fit(*load_iris(return_X_y=True, as_frame=True))
    >>> "= petal" in circuit_text(model)
    True
    """
    model = model_with_circuit(model)
    drawing = rounded_circuit(model).draw("text", fold=width, idle_wires=True)
    entries = [f"{name} = {meaning}" for name, meaning in parameter_legend(model).items()]
    legend = wrapped_list(inputs_heading(model), entries, width) if entries else without_inputs(model)
    return "\n".join([*(line.rstrip() for line in drawing.lines()), legend])


def circuit_latex(model: FittedModel) -> str:
    """A standalone ``qcircuit`` document, with rounded angles, and the inputs' meanings in comments."""
    circuit = QuantumCircuit(QuantumRegister(model.quantum_circuit.num_qubits, "q"))
    source = circuit.compose(rounded_circuit(model)).draw("latex_source", idle_wires=True)
    for k, angle in enumerate(_long_angles(model)):
        source += f"\n% angle[{k}] = " + _DECIMAL.sub(lambda number: f"{float(number[0]):.4f}", str(angle))
    # Qiskit writes angles as Python does.
    source = re.sub(r"(?<=\w)\[(\d+)\]", r"_{\1}", source)
    source = re.sub(r"\*\*(-?[\d.]+)", r"^{\1}", source).replace("**", "^").replace("*", r"{\cdot}")
    # JSON escapes every line break, so a name cannot leave its comment.
    comments = [f"% {name} = {json.dumps(meaning)}" for name, meaning in parameter_legend(model).items()]
    heading = f"{inputs_heading(model)}:" if comments else without_inputs(model)
    return "\n".join([f"% {heading}", *comments, source, ""])


def without_inputs(model: FittedModel) -> str:
    """What to say of a circuit that has no parameters."""
    if not model.takes_states:
        return "The circuit reads no input."
    match model.metadata():
        case {"kernel": "fidelity"}:
            return "The fidelity kernel compares the rows' states as they are, and needs no gates."
        case {"kernel": "projected", "qubits": qubits}:
            listed = f"qubit{'s' * (len(qubits) > 1)} {', '.join(map(str, qubits))}"
            return f"The circuit follows each row's state. The projected kernel then compares {listed}."
    return "The circuit follows each row's state."


def inputs_heading(model: FittedModel) -> str:
    if model.takes_states:
        return "Inputs"
    encoding, features = model.encoding, model.encoding.features
    scaled = encoding.inputs[encoding.inputs < len(features.spreads)]
    if (scaled >= features.num_columns).any():
        return "Inputs, after scaling (PC: principal component)"
    is_learned = (encoding.inputs >= features.size).any()
    is_scaled = is_learned or encoding.scaling is not None or (features.scale[scaled] != 1).any()
    return "Inputs, after scaling" if is_scaled or features.centre[scaled].any() else "Inputs"


def wrapped_list(heading: str, inputs: list[str], width: int) -> str:
    """A circuit's inputs after ``heading``, in lines that never break inside one."""
    if not inputs:
        return "The circuit reads no input."
    text = f"{heading}: " + ", ".join(entry.replace(" ", "\0") for entry in inputs)
    return textwrap.fill(text, max(width, 1), break_long_words=False, break_on_hyphens=False).replace(
        "\0", " "
    )


def _rounded(angle: float) -> float:
    """Multiples of pi / 8 stay, since Qiskit prints them as such."""
    in_eighths = 8 * angle / math.pi
    return angle if abs(in_eighths - round(in_eighths)) < 1e-9 else float(f"{angle:.3g}")
