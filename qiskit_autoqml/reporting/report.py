"""`write_report`: one HTML file that needs no network, script or other file."""

import base64
import io
import platform
import warnings
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import version
from importlib.resources import files
from textwrap import shorten
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import CouplingMap

from qiskit_autoqml import __version__
from qiskit_autoqml.evaluation.held_out import Evaluation
from qiskit_autoqml.model.adapters import adapted, fitted_model, is_evolved, sampled_rows
from qiskit_autoqml.model.kernel_model import KernelModel
from qiskit_autoqml.model.own_kernel import OwnKernelModel
from qiskit_autoqml.reporting import circuit_text
from qiskit_autoqml.reporting.plots import boundary, circuit, inputs, scores, search
from qiskit_autoqml.reporting.plots.style import FIGURE_SIZE
from qiskit_autoqml.support.files import PathLike, check_writable, write_atomically

_PACKAGES = ("qiskit", "qiskit-machine-learning", "qiskit-aer", "scikit-learn", "pymoo", "numba", "numpy")
# Text stays text, so the browser supplies any script's letters; the salt makes the bytes repeat.
_SVG_SETTINGS: Any = {"svg.fonttype": "none", "svg.hashsalt": "report", "text.usetex": False}
_PRICED_ROWS, _SHOTS, _HEAVY_HEX_DISTANCE = 100, 1024, 7


def write_report(
    model: Any,
    path: PathLike,
    X: Any = None,
    y: Any = None,
    *,
    evaluation: Evaluation | None = None,
    notes: Iterable[str] = (),
    details: Mapping[str, str] | None = None,
    device_cost: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write a self-contained HTML report. Nothing is searched again, and nothing runs on a backend.

    Parameters
    ----------
    model : fitted AutoQSVC, AutoQSVR, EQC, QSVC or QSVR, or Evaluation
        An evaluation stands for its scores and its first split's model.
    path : path
    X, y : optional
        Rows for the plots that need data. No score is computed from them.
    evaluation : Evaluation, optional
        The held-out scores. Without them, the report says that there is no test score.
    notes : list of str
        Warnings about the data, such as a reader's ``notes``.
    details : dict, optional
        Further rows for the table that describes the run.
    device_cost : str, optional
        What a run on a backend took. By default the report estimates the cost of predicting.
    overwrite : bool

    Examples
    --------
    >>> import os, tempfile
    >>> from sklearn.datasets import load_iris
    >>> from qiskit_autoqml import AutoQSVC, evaluate
    >>> X, y = load_iris(return_X_y=True)
    >>> result = evaluate(AutoQSVC(generations=1), X, y, test=0.25)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_report(result, os.path.join(folder, "iris.html"), X, y)
    ...     os.listdir(folder)
    ['iris.html']
    """
    if isinstance(model, Evaluation):
        model, evaluation = model.models[0], model
    name, searched = type(model).__name__, is_evolved(model)
    model = adapted(model)
    fitted = fitted_model(model)
    check_writable(path, overwrite=overwrite)
    with matplotlib.rc_context(_SVG_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        pictures = _pictures(model, X, y, evaluation)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string(files(__package__).joinpath("report.html.jinja").read_text("utf-8"))
    notes = [*notes, *(evaluation.notes if evaluation else ()), *getattr(model, "notes_", ())]
    is_measured = fitted.on_device or (searched and fitted.training_provenance)
    page = template.render(
        name=name + ".paper()" * (searched and model.protocol == "paper"),
        searched=searched,
        inputs_heading=circuit_text.inputs_heading(fitted),
        without_inputs=circuit_text.without_inputs(fitted),
        takes_states=fitted.takes_states,
        model=model,
        circuit=circuit_text.rounded_circuit(fitted),
        legend=circuit_text.parameter_legend(fitted) if fitted.quantum_circuit.num_qubits else {},
        evaluation=evaluation,
        pictures=pictures,
        notes=list(dict.fromkeys(notes)),
        device_cost=device_cost or _estimated_cost(model, X),
        provenance=fitted.provenance if is_measured else None,
        details=dict(details or {}),
        run=(_search_facts(model) if searched else {}) | {"Versions": _versions()},
    )
    with write_atomically(path) as file:
        file.write(page.encode("utf-8", "backslashreplace"))


def _pictures(model: Any, X: Any, y: Any, evaluation: Evaluation | None) -> dict[str, str]:
    """Each plot that applies, as a data URL."""
    fitted = fitted_model(model)
    plots: dict[str, tuple[Callable[..., Any], tuple[Any, ...]]] = {}
    if is_evolved(model):
        plots["front"] = search.plot_pareto_front, (model,)
        plots["convergence"] = search.plot_convergence, (model,)
    if evaluation is not None:
        plots["scores"] = scores.plot_scores, (evaluation,)
        plots["confusion"] = scores.plot_confusion_matrix, (evaluation,)
    if isinstance(fitted, OwnKernelModel):
        # The other plots would call a kernel of unknown speed on thousands of new rows.
        if X is not None and not fitted.may_bill:
            plots["kernel"] = circuit.plot_kernel_matrix, (model, X, y)
    elif X is not None:
        # Circuits would otherwise be simulated again for each plot.
        X, y = sampled_rows(model, X, y) if fitted.takes_states else (X, y)
        if not fitted.takes_states:
            plots["features"] = inputs.plot_feature_use, (model, X)
        plots["qubits"] = circuit.plot_qubit_contributions, (model, X)
        if boundary.has_plane(fitted):
            plots["boundary"] = boundary.plot_decision_boundary, (model, X, y)
        if isinstance(fitted, KernelModel):
            plots["kernel"] = circuit.plot_kernel_matrix, (model, X, y)
    pictures = {}
    if fitted.quantum_circuit.num_qubits:
        pictures["circuit"] = _data_url(circuit.circuit_figure(fitted))
    for name, (plot, arguments) in plots.items():
        figure = Figure(FIGURE_SIZE, layout="constrained")
        plot(*arguments, ax=figure.add_subplot())
        pictures[name] = _data_url(figure)
    return pictures


def _data_url(figure: Figure) -> str:
    figure.savefig(buffer := io.BytesIO(), format="svg", dpi=120, metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _estimated_cost(model: Any, X: Any) -> str:
    if isinstance(fitted := fitted_model(model), OwnKernelModel):
        return "It cannot be estimated, since the kernel does not say which circuits it runs."
    if X is None:
        return "Estimating it needs rows of data."
    if fitted.takes_states:
        return (
            "Quantum rows run on a backend if they are circuits, at a cost that depends on their own gates. "
            "model.on_backend(backend).estimate(X) gives it."
        )
    rows = fitted.encoding(sampled_rows(model, X)[0][:_PRICED_ROWS])
    lattice = CouplingMap.from_heavy_hex(_HEAVY_HEX_DISTANCE)
    device = GenericBackendV2(lattice.size(), coupling_map=lattice, seed=0)
    try:
        cost = fitted.on_backend(device, _SHOTS).estimate(rows)
    except (ValueError, MemoryError) as error:
        return f"It cannot be estimated: {error}"
    return (
        f"Predicting {len(rows)} rows at {_SHOTS} shots would take {cost}. This is an estimate for a generic "
        f"heavy-hex device of {device.num_qubits} qubits, by IBM's formula for timing; nothing was run."
    )


def _search_facts(model: Any) -> dict[str, str]:
    settings = {name: text for name, text in model.progress_.settings.items() if name != "random_state"}
    limits = {name: getattr(model, name) for name in ("generations", "patience", "max_time")}
    settings |= {name: value for name, value in limits.items() if value is not None}
    return {
        "Seed": str(model.progress_.seed),
        "Settings": ", ".join(f"{key}={shorten(str(text), 120)}" for key, text in settings.items())
        or "the defaults",
        "Generations": f"{len(model.history_):,} (stop reason: {model.stop_reason_})",
    }


def _versions() -> str:
    versions = [f"qiskit-autoqml {__version__}", *(f"{name} {version(name)}" for name in _PACKAGES)]
    return ", ".join([*versions, f"Python {platform.python_version()}"])
