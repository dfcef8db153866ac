"""Plots of the chosen circuit: its gates, its kernel, and what each qubit adds."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from qiskit.circuit import QuantumCircuit, QuantumRegister

from qiskit_autoqml.estimators.kernel_model import KernelEstimator
from qiskit_autoqml.reporting.circuit_text import rounded_circuit
from qiskit_autoqml.reporting.plots_probe import Probe, sampled_rows
from qiskit_autoqml.reporting.plots_style import ACCENT, add_colourbar, axes_for, label_axes, plain
from qiskit_autoqml.support.files import PathLike, check_writable, write_atomically

_FOLD, _SHORT_COLUMN, _INCHES_PER_WIRE = 22, 6, 0.66
_MOST_NAMED_CLASSES = 12


def plot_circuit(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the chosen circuit, with rounded angles. Returns ``ax``, by default new axes of a fitting size."""
    circuit = rounded_circuit(model)
    if ax is None:
        return _draw(circuit, None).axes[0]
    room = ax.get_window_extent().frozen()
    _draw(circuit, ax)
    # Qiskit sizes text by the width of the axes alone, although a tall circuit does not fill it.
    shrink = min(1, room.height / np.ptp(ax.get_ylim()) * np.ptp(ax.get_xlim()) / room.width)
    for text in ax.texts:
        text.set_fontsize(shrink * text.get_fontproperties().get_size())
    for line in ax.lines:
        line.set_linewidth(shrink * line.get_linewidth())
    return ax


def circuit_figure(model: Any) -> Figure:
    """The circuit at its natural size, a tall one in columns, on a figure that pyplot does not keep."""
    parts, figure, sizes = _columns(rounded_circuit(model)), Figure(), []
    # Qiskit scales its text to the axes, so a first drawing finds the size that they need.
    for part in parts:
        _draw(part, ax := figure.add_subplot())
        sizes.append([np.ptp(ax.get_xlim()), np.ptp(ax.get_ylim())])
        figure.clear()
    widths, heights = _INCHES_PER_WIRE * np.array(sizes).T
    figure.set_size_inches(widths.sum(), heights.max())
    widths, heights = widths / widths.sum(), heights / heights.max()
    for part, right, width, height in zip(parts, widths.cumsum(), widths, heights, strict=True):
        _draw(part, figure.add_axes((right - width, 1 - height, width, height)))
    return figure


def _columns(circuit: QuantumCircuit) -> list[QuantumCircuit]:
    """Runs of neighbouring qubits that no gate joins, as many as fit side by side."""
    count = min(-(-circuit.num_qubits // _SHORT_COLUMN), _FOLD // (2 * circuit.depth() + 2))
    if count < 2:
        return [circuit]
    steps = [(step.operation, [circuit.find_bit(q).index for q in step.qubits]) for step in circuit.data]
    spanned = {cut for _, wires in steps for cut in range(min(wires) + 1, max(wires) + 1)}
    starts = [0]
    for cut in range(1, circuit.num_qubits):
        if cut not in spanned and cut - starts[-1] >= circuit.num_qubits / count:
            starts.append(cut)
    parts = []
    for start, end in pairwise([*starts, circuit.num_qubits]):
        parts.append(part := QuantumCircuit(*(QuantumRegister(1, f"q{k}") for k in range(start, end))))
        for operation, wires in steps:
            if start <= wires[0] < end:
                part.append(operation, [wire - start for wire in wires])
    return parts


def _draw(circuit: QuantumCircuit, ax: Axes | None) -> Any:
    return circuit.draw("mpl", fold=_FOLD, idle_wires=True, ax=ax, style={"name": "iqp", "subfontsize": 9})


def export_picture(model: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a picture of the chosen circuit: SVG or PDF by the extension of ``path``, and otherwise PNG."""
    check_writable(path, overwrite=overwrite)
    figure, kind = circuit_figure(model), Path(path).suffix.lower()[1:]
    with write_atomically(path) as file:
        figure.savefig(file, format=kind if kind in ("svg", "pdf") else "png", dpi=150, bbox_inches="tight")


def plot_kernel_matrix(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Show the exact kernel of an ``AutoQSVC`` or ``AutoQSVR`` on up to 400 rows, sorted by ``y``.

    Returns ``ax``, by default new axes.
    """
    X, y = sampled_rows(model, X, y)
    if not isinstance(model, KernelEstimator):
        raise ValueError("EQC has no kernel. plot_kernel_matrix is for AutoQSVC and AutoQSVR.")
    order = np.arange(len(X)) if y is None else np.argsort(y, kind="stable")
    matrix, ax = model._exact_kernel(model.feature_map_).evaluate(model.encode(X)[order]), axes_for(ax)
    # A few outlying rows would otherwise take most of the colour range.
    low = min(np.quantile(matrix, 0.01), 1 - 1e-6) if np.ptp(matrix) > 1e-9 else 0
    image = ax.imshow(matrix, cmap="magma", vmin=low, vmax=1, interpolation="none")
    add_colourbar(ax, image, f"{model._kind.title()} kernel")
    has_classes = y is not None and hasattr(model, "classes_")
    if has_classes and len(np.unique(y)) <= _MOST_NAMED_CLASSES:
        labels, starts, counts = np.unique(y[order], return_index=True, return_counts=True)
        ax.set_yticks(starts + counts / 2 - 0.5, [plain(label) for label in labels])
        ax.set_xticks([])
        for start in starts[1:] - 0.5:
            ax.axhline(start, color="white", linewidth=1)
            ax.axvline(start, color="white", linewidth=1)
    sorting = "" if y is None else ", sorted by class" if has_classes else ", sorted by target"
    label_axes(ax, "Kernel matrix", f"{len(X)} rows{sorting}").spines[:].set_visible(False)
    return ax


def plot_qubit_contributions(model: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """Plot how far the model's output moves when one qubit's gates read another row of ``X``.

    A qubit that reads no data scores 0, even if it is entangled with others. Returns ``ax``, by default
    new axes.
    """
    X, _ = sampled_rows(model, X)
    probe = Probe(model)
    effects, ax = probe.qubit_effects(model.features_.transform(X, probe.read)), axes_for(ax)
    ax.bar(range(len(effects)), effects, color=ACCENT, width=0.7)
    ax.set_xticks(range(0, len(effects), 1 + len(effects) // 21))
    spare = max(0, 4 - len(effects)) / 2 + 0.6
    ax.set_xlim(-spare, len(effects) - 1 + spare)
    ax.set_ylim(0, 1.08 * effects.max() or 1)
    x = "Qubit that is given another row's data"
    return label_axes(ax, "Each qubit's contribution", x, probe.effect_label, grid="y")
