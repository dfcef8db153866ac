"""A plot of what a model predicts over a plane."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D

from qiskit_autoqml.model.adapters import sampled_rows
from qiskit_autoqml.model.fitted import FittedModel
from qiskit_autoqml.reporting.plots.probe import Probe
from qiskit_autoqml.reporting.plots.style import add_colourbar, axes_for, class_colours, label_axes, plain

_GRID = 120
_MOST_IN_LEGEND = 10


def has_plane(model: FittedModel) -> bool:
    """Whether the model's inputs span two dimensions."""
    features = model.encoding.features
    return not model.takes_states and (features.num_columns or len(features.spreads)) >= 2


def plot_decision_boundary(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Colour a plane by what the model predicts there, under up to 400 rows of ``X``.

    With two columns, the plane is the data's own. With more, it is a slice along the two inputs that
    matter most, with the others following their linear trend; a row off that slice may be predicted
    otherwise. Returns ``ax``, by default new axes.
    """
    X, y = sampled_rows(model, X, y)
    probe = Probe(model)
    model, features, read = probe.model, probe.encoding.features, probe.encoding.inputs
    if model.takes_states:
        raise ValueError(
            "Quantum rows have no columns to plot along. plot_kernel_matrix shows how they group."
        )
    if not has_plane(model):
        raise ValueError("A decision boundary needs two inputs, and this model's data has one.")
    pool = features.transform(X, np.arange(features.num_features))
    pair = _plane(probe, pool)
    low, high = pool[:, pair].min(axis=0), pool[:, pair].max(axis=0)
    margin = np.where(high > low, 0.07 * (high - low), 1)
    ticks = np.linspace(low - margin, high + margin, _GRID)
    grid = np.stack(np.meshgrid(*ticks.T), axis=-1).reshape(-1, 2)
    trend = np.linalg.lstsq(np.c_[pool[:, pair], np.ones(len(pool))], pool, rcond=None)[0]
    plane = np.c_[grid, np.ones(len(grid))]
    if features.num_columns == 2:
        # Ranks are not linear in the columns, but follow from them exactly.
        values = probe.encoding.scaled(features.from_pool(plane @ trend[:, : features.size], read))
    else:
        values = probe.encoding.scaled(plane @ trend[:, read])
    outputs = probe.outputs(values).reshape(_GRID, _GRID, -1)

    ax = axes_for(ax)
    ticks = _in_own_units(features, pair, ticks)
    points = _in_own_units(features, pair, pool[:, pair])
    if model.classes is not None:
        _draw_classes(ax, ticks, outputs, points, y, model.classes)
    else:
        _draw_values(ax, ticks, outputs[..., 0], points, y)
    is_whole = features.num_columns == 2 or set(read) <= set(pair)
    title = "Decision boundary" if model.classes is not None else "Predictions"
    names = [plain(features.pool_names()[k]) for k in pair]
    return label_axes(ax, title if is_whole else f"{title}, in a slice of {len(read)} inputs", *names)


def _plane(probe: Probe, pool: np.ndarray) -> list[int]:
    """The two features of the pool to plot along."""
    if probe.encoding.features.num_columns == 2:
        return [0, 1]
    read = probe.encoding.inputs
    effects = probe.input_effects(probe.encoding.scaled(pool[:, read]))
    ranked = read[np.argsort(-effects, kind="stable")].tolist()
    if len(ranked) > 2:
        # Rows would lie on top of each other along a yes-or-no column.
        ranked.sort(key=lambda k: len(np.unique(pool[:, k])) <= 2)
    return list(dict.fromkeys([*ranked, *np.flatnonzero(np.ptp(pool, axis=0)).tolist(), 0, 1]))[:2]


def _in_own_units(features: Any, pair: list[int], values: np.ndarray) -> np.ndarray:
    values = values.copy()
    for axis, k in enumerate(pair):
        if k < features.num_columns and features.scale[k]:
            values[:, axis] = values[:, axis] / features.scale[k] + features.centre[k]
    return values


def _shade(ax: Axes, ticks: Any, image: np.ndarray, **colours: Any) -> Any:
    extent: Any = tuple(ticks[[0, -1]].T.ravel())
    return ax.imshow(image, extent=extent, origin="lower", aspect="auto", interpolation="bilinear", **colours)


def _draw_classes(
    ax: Axes, ticks: Any, outputs: np.ndarray, points: Any, y: Any, classes: np.ndarray
) -> None:
    colours, predicted = class_colours(len(classes)), outputs.argmax(axis=2)
    second, first = np.moveaxis(np.sort(outputs, axis=2)[..., -2:], 2, 0)
    shades = colours[predicted]
    shades[..., 3] = 0.1 + 0.3 * (first - second)
    _shade(ax, ticks, shades)
    for code in np.unique(predicted):
        lead = outputs[..., code] - np.delete(outputs, code, axis=2).max(axis=2)
        if lead.min() < 0 < lead.max():
            ax.contour(*ticks.T, lead, [0], colors="#4d5358", linewidths=0.8)
    colour_of = dict(zip(classes.tolist(), colours, strict=True))
    fills = "black" if y is None else [colour_of.get(label, "black") for label in y.tolist()]
    ax.scatter(points[:, 0], points[:, 1], color=fills, s=20, edgecolors="white", linewidths=0.5, zorder=3)
    if len(classes) <= _MOST_IN_LEGEND:
        handles = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours]
        ax.legend(handles, map(plain, classes), fontsize=8, handletextpad=0.2, framealpha=0.9, loc="best")


def _draw_values(ax: Axes, ticks: Any, values: np.ndarray, points: Any, y: Any) -> None:
    shown = values if y is None else y
    scale = Normalize(shown.min(), shown.max() if np.ptp(shown) else shown.max() + 1)
    image = _shade(ax, ticks, values, cmap="viridis", norm=scale)
    fills = "black" if y is None else image.to_rgba(y.astype(float))
    ax.scatter(points[:, 0], points[:, 1], color=fills, s=20, edgecolors="white", linewidths=0.5)
    add_colourbar(ax, image, "Prediction" if y is None else "Prediction (dots: true value)")
