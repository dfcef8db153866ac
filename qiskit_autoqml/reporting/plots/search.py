"""Plots of the search. Their scores are the search's own, and are labelled so."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from qiskit_autoqml.model.adapters import evolved
from qiskit_autoqml.reporting.plots.style import ACCENT, HIGHLIGHT, MUTED, axes_for, label_axes

_LABELS = {
    "search_score": "Search score (not a test score)",
    "search_loss": "Search loss (not a test loss)",
    "guarded_loss": "Guarded search loss (not a test loss)",
}
_COSTS = {
    "gates": "Cost (qubits, gates, and more for each CX)",
    "depth": "Depth",
    "two_qubit_gates": "Two-qubit gates",
    "complexity": "Complexity (weighted gates per qubit)",
}
_MARKERS = {"given": "*", "tuned": "D", "library": "s", "random": "^"}
_MARKERS |= {"standard": "s", "screened": "D"}
# A circuit of any other origin was in the first population.
_LATER = ("evolved", "pruned", "not recorded")
# A frame keeps the legend's markers from passing for points.
_LEGEND: dict[str, Any] = {"loc": "best", "fontsize": 9, "edgecolor": MUTED, "fancybox": False}


def plot_pareto_front(model: Any, *, column: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot a ``column`` of ``pareto_front_`` against ``cost``; by default, what the choice was made on.

    The chosen circuit is ringed. Points carry their row, which ``model.select`` takes, and are hollow if
    the circuit was in the first population. Returns ``ax``, by default new axes.
    """
    model = evolved(model)
    column = column or _chosen_on(model.pareto_front_)
    front = _with_column(model.pareto_front_, column, "pareto_front_")
    size = "cost" if "cost" in front else "gates"
    ax, front = axes_for(ax), front.sort_values(size)
    best = front[column].cummin() if column.endswith("loss") else front[column].cummax()
    ax.step(front[size], best, where="post", color=MUTED, linewidth=1.2)
    for origin, rows in front.groupby("origin"):
        fill = "white" if _was_first(model, origin) else ACCENT
        style: dict[str, Any] = {"marker": _MARKERS.get(origin, "o"), "facecolors": fill}
        ax.scatter(rows[size], rows[column], s=30, edgecolors=ACCENT, zorder=3, label=origin, **style)
    chosen = front[front["chosen"]]
    ring: dict[str, Any] = {"facecolors": "none", "edgecolors": HIGHLIGHT, "linewidths": 2}
    ax.scatter(chosen[size], chosen[column], s=170, zorder=4, label="chosen", **ring)
    points = front[[size, column]].astype(float)
    places = (points - points.min()) / (points.max() - points.min()).replace(0, 1)
    for row in front.index:
        # A number is left out where it would land on another point.
        across, up = (places.drop(row) - places.loc[row]).to_numpy().T
        if row in chosen.index or not ((abs(across) < 0.04) & (up > -0.01) & (up < 0.11)).any():
            above = 0, 11 if row in chosen.index else 7
            ax.annotate(str(row), points.loc[row], above, textcoords="offset points", ha="center", fontsize=8)
    ax.margins(0.07, 0.12)
    if not (front[size] % 1).any():
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.legend(**_LEGEND)
    # The search's record of the setting, since a model file leaves out a cost that is a function.
    measure = "complexity" if "complexity" in front else model.progress_.settings.get("cost", "gates")
    x = "Gates" if size == "gates" else _COSTS.get(measure.strip("'"), "Cost")
    return label_axes(ax, "Pareto front", x, _LABELS.get(column, column), grid="y")


def plot_convergence(model: Any, *, column: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot a ``column`` of ``history_`` by generation; by default, what the search optimised.

    If the chosen circuit was in the first population, a dashed line says so, and the curve is grey because
    its gains went unused. Returns ``ax``, by default new axes.
    """
    model = evolved(model)
    history = model.history_
    column = column or _chosen_on(history)
    values, ax = _with_column(history, column, "history_")[column], axes_for(ax)
    origin = model.pareto_front_["origin"].iloc[model.chosen_]
    colour = MUTED if _was_first(model, origin) else ACCENT
    ax.step(history["generation"], values, where="post", color=colour, linewidth=1.8, label="best so far")
    last = len(history), values.iloc[-1]
    ax.plot(*last, "o", color=colour, markersize=5)
    # The number goes on the side that the line does not come from.
    offset = 0, -14 if last[1] < values.iloc[0] else 7
    ax.annotate(f"{last[1]:.3g}", last, offset, textcoords="offset points", ha="center", fontsize=9)
    # The front's figures come from other folds than the history's, so they have no place on this axis.
    if _was_first(model, origin):
        label = f"the choice ({origin}) was there from the start"
        ax.axvline(1, color=HIGHLIGHT, linestyle="--", linewidth=1.2, label=label)
        ax.legend(**_LEGEND)
    ax.margins(0.06, 0.12)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    ax.ticklabel_format(axis="y", useOffset=False)
    return label_axes(ax, "Convergence", "Generation", _LABELS.get(column, column), grid="y")


def _was_first(model: Any, origin: str) -> bool:
    # A random search goes on drawing circuits after the first population.
    return origin not in _LATER and not (origin == "random" and model.algorithm == "random")


def _chosen_on(frame: Any) -> str:
    return next(name for name in ("guarded_loss", "search_loss", "search_score") if name in frame)


def _with_column(frame: Any, column: str, name: str) -> Any:
    if column not in frame:
        raise ValueError(f"{name} has no column {column!r}. It has: {', '.join(frame.columns)}.")
    return frame
