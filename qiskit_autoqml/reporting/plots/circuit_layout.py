"""Drawing a circuit of any width as panels that fit a page."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.transforms import Affine2D, Bbox, TransformedBbox
from qiskit.circuit import Gate, QuantumCircuit, QuantumRegister

INCHES_PER_WIRE = 0.66
# Gates in a line before it folds, and the qubits of a panel: usually, and at most.
_FOLD, _SHORT_PANEL, _TALL_PANEL = 22, 6, 20
# Panels fill rows at least this many wires wide, and otherwise a page of this shape.
_LEAST_ROW, _PAGE_ASPECT = 48, 1.4
_STYLE = {
    "name": "iqp",
    "subfontsize": 9,
    "displaytext": {"boxed_rzz": "R_{ZZ}"},
    "displaycolor": {"boxed_rzz": ["#33B1FF", "#000000"]},
}


def draw_circuit(circuit: QuantumCircuit, ax: Axes) -> np.ndarray:
    """Draw the circuit's panels in rows. Returns the size, in inches, that its text is made for."""
    drawn = [_draw_panel(panel, ax) for panel in panels(circuit)]
    row_width = max(_LEAST_ROW, np.sqrt(_PAGE_ASPECT * sum(box.width * box.height for box, _ in drawn)))
    x = top = width = height = 0.0
    for box, artists in drawn:
        if x + box.width / 2 > row_width:
            x, top = 0.0, height
        shift = Affine2D().translate(x - box.x0, -top - box.y1) + ax.transData
        # The clip keeps Qiskit's wide white mask off the panel before.
        clip = TransformedBbox(box, shift)
        for artist in artists:
            artist.set(transform=shift, clip_box=clip)
        x += box.width
        width, height = max(width, x), max(height, top + box.height)
    ax.set(xlim=(0, width), ylim=(-height, 0))
    return INCHES_PER_WIRE * np.array([width, height])


def panels(circuit: QuantumCircuit) -> list[QuantumCircuit]:
    """Runs of neighbouring qubits, cut where no gate joins them or else where they grow too tall.

    A gate across a cut is drawn in both panels. Its other qubit is in brackets, with only those gates.
    """
    width = circuit.num_qubits
    count = min(-(-width // _SHORT_PANEL), _FOLD // (2 * circuit.depth() + 2))
    if count < 2 and width <= _TALL_PANEL:
        return [circuit]
    steps = [(step.operation, [circuit.find_bit(q).index for q in step.qubits]) for step in circuit.data]
    spanned = {cut for _, wires in steps if wires for cut in range(min(wires) + 1, max(wires) + 1)}
    size = width / count if width <= _TALL_PANEL else _TALL_PANEL / 2
    starts = [0]
    for cut in range(1, width):
        if cut - starts[-1] >= size and (cut not in spanned or _has_no_gap(spanned, starts[-1], cut)):
            starts.append(cut)
    parts = [_panel(steps, range(start, end)) for start, end in pairwise([*starts, width])]
    # Where most qubits are joined to distant ones, panels would only repeat each other.
    return parts if sum(part.num_qubits for part in parts) <= 2 * width else [circuit]


def scale_ink(artists: list[Artist], factor: float) -> None:
    for artist in artists:
        if isinstance(artist, Text):
            artist.set_fontsize(factor * artist.get_fontproperties().get_size())
        elif isinstance(artist, Line2D | Patch):
            artist.set_linewidth(factor * artist.get_linewidth())


def _has_no_gap(spanned: set[int], start: int, cut: int) -> bool:
    """Whether gates join the qubits from ``cut`` on to beyond a tall panel that begins at ``start``."""
    return spanned.issuperset(range(cut, start + _TALL_PANEL + 1))


def _panel(steps: list[tuple[Any, list[int]]], own: range) -> QuantumCircuit:
    steps = [(operation, wires) for operation, wires in steps if any(wire in own for wire in wires)]
    shown = sorted({*own, *(wire for _, wires in steps for wire in wires)})
    panel = QuantumCircuit(*(QuantumRegister(1, f"q{k}" if k in own else f"(q{k})") for k in shown))
    for operation, wires in steps:
        panel.append(operation, [shown.index(wire) for wire in wires])
    return panel


def _with_boxes(circuit: QuantumCircuit) -> QuantumCircuit:
    """RZZ as a box, like RXX. Qiskit writes its angle beside it, where a long one runs into the next gate."""
    circuit = circuit.copy()
    for place, step in enumerate(circuit.data):
        if step.name == "rzz":
            circuit.data[place] = step.replace(operation=Gate("boxed_rzz", 2, step.params))
    return circuit


def _draw_panel(panel: QuantumCircuit, ax: Axes) -> tuple[Bbox, list[Artist]]:
    earlier, inches = set(ax.get_children()), ax.bbox.width / ax.figure.dpi
    _with_boxes(panel).draw("mpl", fold=_FOLD, idle_wires=True, ax=ax, style=_STYLE)
    box = Bbox(np.array([ax.get_xlim(), ax.get_ylim()]).T)
    artists = [artist for artist in ax.get_children() if artist not in earlier]
    # Qiskit sizes text as if each panel were to fill the width of the axes.
    scale_ink(artists, INCHES_PER_WIRE * box.width / inches)
    return box, artists
