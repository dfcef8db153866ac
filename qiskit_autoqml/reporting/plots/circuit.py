"""Plots of the chosen circuit: its gates, its kernel, and what each qubit adds."""

import textwrap
from pathlib import Path
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qiskit_autoqml.model.adapters import fitted_model, model_with_circuit, sampled_rows
from qiskit_autoqml.model.fitted import FittedModel
from qiskit_autoqml.model.kernel_model import KernelModel
from qiskit_autoqml.reporting.circuit_text import (
    circuit_latex,
    parameter_legend,
    rounded_circuit,
    without_inputs,
    wrapped_list,
)
from qiskit_autoqml.reporting.plots.circuit_layout import INCHES_PER_WIRE, draw_circuit, scale_ink
from qiskit_autoqml.reporting.plots.probe import Probe
from qiskit_autoqml.reporting.plots.style import ACCENT, add_colourbar, axes_for, label_axes, plain
from qiskit_autoqml.support.files import PathLike, check_writable, write_atomically

_MOST_ZOOM, _LETTERS_PER_INCH, _INCHES_PER_LINE = 1.3, 14.5, 0.19
# In inches, across and down.
_LEAST_ROOM = 3.5, 1.0
_MOST_NAMED_CLASSES = 12
_DPI, _MOST_PIXELS = 150, 64e6


def plot_circuit(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the chosen circuit, with rounded angles, above what each parameter stands for.

    Returns ``ax``, by default new axes of a fitting size.
    """
    model = model_with_circuit(model)
    circuit, is_new = rounded_circuit(model), ax is None
    # Qiskit closes a figure of its own making, which a notebook would then not show.
    size = draw_circuit(circuit, ax := axes_for(ax))
    room = np.maximum(size, _LEAST_ROOM) if is_new else np.divide(ax.bbox.size, ax.figure.dpi)
    # A long caption would squeeze the caller's axes after the text is sized for them.
    caption = _caption(model, int(_LETTERS_PER_INCH * room[0]), 6 if is_new else 2)
    if is_new:
        lines = 2 + len(caption.splitlines())
        cast(Figure, ax.figure).set_size_inches(room[0] + 0.1, room[1] + _INCHES_PER_LINE * lines)
    zoom = min(*(room / size), 1 if is_new else _MOST_ZOOM)
    scale_ink([*ax.texts, *ax.lines, *ax.patches], zoom)
    across, down = (room / zoom - size) / INCHES_PER_WIRE / 2
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    ax.set(xlim=(left - across, right + across), ylim=(bottom - down, top + down), anchor="N")
    ax.set(xticks=[], yticks=[], frame_on=False)
    ax.set_axis_on()
    return label_axes(ax, "Circuit", caption)


def circuit_figure(model: FittedModel) -> Figure:
    """The circuit at its natural size, a wide one in panels, on a figure that pyplot does not keep."""
    figure = Figure()
    figure.set_size_inches(*draw_circuit(rounded_circuit(model), figure.add_axes((0, 0, 1, 1))))
    return figure


def _caption(model: FittedModel, letters: int, lines: int) -> str:
    """Where the parameters come from, for as many of them as fit."""
    if model.takes_states:
        return textwrap.fill(without_inputs(model), max(letters, 1))
    entries = [f"{name} from {plain(meaning)}" for name, meaning in parameter_legend(model).items()]
    caption, shown = wrapped_list("Inputs", entries, letters), len(entries)
    while caption.count("\n") >= lines and (shown := shown - 1) > 0:
        caption = wrapped_list("Inputs", [*entries[:shown], f"and {len(entries) - shown} more"], letters)
    return caption


def export_picture(model: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Draw the chosen circuit, with rounded angles: as SVG, PDF or LaTeX (.tex) by extension, or else PNG.

    A wide circuit is cut into panels, except in LaTeX. A qubit in brackets belongs to another panel.
    """
    fitted, kind = model_with_circuit(model), Path(path).suffix.lower()[1:]
    check_writable(path, overwrite=overwrite)
    with write_atomically(path) as file:
        if kind == "tex":
            file.write(circuit_latex(fitted).encode())
        else:
            figure = circuit_figure(fitted)
            dpi = min(_DPI, np.sqrt(_MOST_PIXELS / figure.get_size_inches().prod()))
            figure.savefig(
                file, format=kind if kind in ("svg", "pdf") else "png", dpi=dpi, bbox_inches="tight"
            )


def plot_kernel_matrix(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Show the exact kernel of an ``AutoQSVC``, ``AutoQSVR``, ``QSVC`` or ``QSVR`` on up to 400 rows.

    They are sorted by ``y``. Returns ``ax``, by default new axes.
    """
    X, y = sampled_rows(model, X, y)
    if not isinstance(model := fitted_model(model), KernelModel):
        raise ValueError("EQC has no kernel. plot_kernel_matrix is for kernel models, such as AutoQSVC.")
    order = np.arange(len(X)) if y is None else np.argsort(y, kind="stable")
    matrix, ax = model.exact_kernel.evaluate(model.encoding(X)[order]), axes_for(ax)
    # A few outlying rows would otherwise take most of the colour range.
    high = matrix.max()
    low = min(np.quantile(matrix, 0.01), high - 1e-6) if np.ptp(matrix) > 1e-9 else 0
    image = ax.imshow(matrix, cmap="magma", vmin=low, vmax=high, interpolation="none")
    add_colourbar(ax, image, f"{model.kernel_kind.title()} kernel")
    has_classes = y is not None and model.classes is not None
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

    A qubit that reads no data scores 0, even if it is entangled with others. For quantum rows, the
    qubit gets a Pauli error before the circuit instead. Returns ``ax``, by default new axes.
    """
    X, _ = sampled_rows(model, X)
    probe = Probe(model)
    effects, ax = probe.qubit_effects(probe.encoding(X)), axes_for(ax)
    ax.bar(range(len(effects)), effects, color=ACCENT, width=0.7)
    ax.set_xticks(range(0, len(effects), 1 + len(effects) // 21))
    spare = max(0, 4 - len(effects)) / 2 + 0.6
    ax.set_xlim(-spare, len(effects) - 1 + spare)
    ax.set_ylim(0, 1.08 * effects.max() or 1)
    x = "Qubit that is given " + ("a Pauli error" if probe.model.takes_states else "another row's data")
    return label_axes(ax, "Each qubit's contribution", x, probe.effect_label, grid="y")
