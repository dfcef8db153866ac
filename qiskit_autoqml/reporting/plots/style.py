"""The look that all plots share."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

INK, ACCENT, MUTED, HIGHLIGHT = "#21272a", "#6929c4", "#a2a9b0", "#e8590c"
# Okabe and Ito's colours, which stay distinct to colour-blind readers.
_CLASS_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#b8a800", "#555555")
_LONGEST_LABEL = 30
FIGURE_SIZE = (5.6, 4.0)


def axes_for(ax: Axes | None) -> Axes:
    """``ax``, or the axes of a new pyplot figure."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=FIGURE_SIZE, layout="constrained")[1]
    return ax


def label_axes(ax: Axes, title: str, x: str = "", y: str = "", grid: Any = None) -> Axes:
    ax.set_title(title, loc="left", fontsize=11, fontweight="bold", color=INK)
    ax.set_xlabel(x, fontsize=9.5)
    ax.set_ylabel(y, fontsize=9.5)
    ax.tick_params(labelsize=9, color=MUTED)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(MUTED)
    if grid is not None:
        ax.grid(axis=grid, color="#e8ebee")
        ax.set_axisbelow(True)
    return ax


def add_colourbar(ax: Axes, drawn: Any, label: str) -> None:
    # Inside the axes' own space, so that the caller's other axes do not move.
    bar = ax.figure.colorbar(drawn, cax=ax.inset_axes((1.04, 0, 0.04, 1)))
    bar.set_label(label, fontsize=9)
    bar.ax.tick_params(labelsize=8, color=MUTED)
    bar.ax.spines[:].set_visible(False)


def class_colours(count: int) -> np.ndarray:
    if count <= len(_CLASS_COLOURS):
        return to_rgba_array(_CLASS_COLOURS[:count])
    if count <= 10:
        return colormaps["tab10"](np.arange(count))
    return (
        colormaps["tab20"](np.arange(count)) if count <= 20 else colormaps["turbo"](np.linspace(0, 1, count))
    )


def plain(label: Any) -> str:
    """A user's text, short and on one line, which matplotlib will not read as mathematics."""
    text = "".join(char if char.isprintable() else " " for char in str(label))
    if len(text) > _LONGEST_LABEL:
        text = f"{text[: _LONGEST_LABEL - 11]}…{text[-10:]}"
    return text.replace("$", r"\$")
