"""Plots of an evaluation's held-out results."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from qiskit_autoqml.evaluation.held_out import Evaluation
from qiskit_autoqml.reporting.plots.style import ACCENT, INK, MUTED, axes_for, label_axes, plain

_MOST_NUMBERED_CLASSES, _MOST_NAMED_CLASSES, _MOST_POINTS = 12, 30, 2000


def plot_scores(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Plot the held-out score of the model and each baseline, with 95% intervals.

    Returns ``ax``, by default new axes.
    """
    table, ax = evaluation.table, axes_for(ax)
    for place, (score, low, high) in enumerate(table[["score", "low", "high"]].to_numpy()):
        colour = "#697077" if place else ACCENT
        ax.plot([low, high], [place, place], color=colour, linewidth=5, alpha=0.35, solid_capstyle="round")
        ax.plot(score, place, "o", color=colour, markersize=8)
        ax.annotate(
            f"{score:.3f}", (score, place), (0, 9), textcoords="offset points", ha="center", fontsize=9
        )
    ax.set_yticks(range(len(table)), [plain(name) for name in table.index])
    ax.set_ylim(len(table) - 0.5, -0.7)
    return label_axes(ax, "Held-out scores", f"{plain(evaluation.metric)}, with 95% intervals", grid="x")


def plot_confusion_matrix(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Count the held-out rows by true and predicted class; for a regressor, plot one against the other.

    Returns ``ax``, by default new axes.
    """
    rows, ax = evaluation.predictions, axes_for(ax)
    if (classes := getattr(evaluation.models[0], "classes_", None)) is None:
        rows = rows.sample(min(len(rows), _MOST_POINTS), random_state=0)
        ax.scatter(rows["true"], rows["predicted"], s=18, color=ACCENT, alpha=0.6, linewidths=0)
        ax.axline((rows["true"].mean(),) * 2, slope=1, color=MUTED, linewidth=1, zorder=0)
        return label_axes(ax, "Held-out predictions", "True", "Predicted")

    classes = pd.Index(classes).union(rows["true"].unique())
    counts = np.zeros((len(classes),) * 2, int)
    np.add.at(counts, (classes.get_indexer(rows["true"]), classes.get_indexer(rows["predicted"])), 1)
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    ax.imshow(shares, cmap="Purples", vmin=0, vmax=1, interpolation="none")
    if len(classes) <= _MOST_NUMBERED_CLASSES:
        for (row, column), count in np.ndenumerate(counts):
            colour, size = "white" if shares[row, column] > 0.6 else INK, 11 if len(classes) < 7 else 7
            ax.text(column, row, f"{count:,}", ha="center", va="center", color=colour, fontsize=size)
    named = range(0, len(classes), -(-len(classes) // _MOST_NAMED_CLASSES))
    labels = [plain(classes[k]) for k in named]
    is_crowded = len(labels) * max(map(len, labels)) > 32
    ax.set_xticks(named, labels, rotation=35 * is_crowded, ha="right" if is_crowded else "center")
    ax.set_yticks(named, labels)
    label_axes(ax, "Held-out confusion matrix", "Predicted", "True").spines[:].set_visible(False)
    return ax
