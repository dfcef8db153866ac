"""A plot of the pixels or columns that a circuit uses."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from qiskit_autoqml.features.colour import with_colour
from qiskit_autoqml.features.resize import resize_images
from qiskit_autoqml.model.adapters import sampled_rows
from qiskit_autoqml.reporting.plots.circuit import plot_qubit_contributions
from qiskit_autoqml.reporting.plots.probe import Probe
from qiskit_autoqml.reporting.plots.style import ACCENT, add_colourbar, axes_for, label_axes, plain

_MOST_BARS, _MOST_SHUFFLED, _LONGEST_SIDE = 15, 128, 96


def plot_feature_use(model: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """Show which pixels or columns the circuit uses.

    A column counts by how far the output moves when it is shuffled among the rows of ``X``. For images,
    each input of the circuit is shuffled instead, and passes its effect on to the pixels: by their part in
    it, or behind an encoder by their covariance with it. The inputs of quantum rows are their qubits, as in
    :func:`plot_qubit_contributions`. Returns ``ax``, by default new axes.
    """
    X, _ = sampled_rows(model, X)
    probe = Probe(model)
    if probe.model.takes_states:
        return plot_qubit_contributions(model, X, ax=ax)
    draw = _draw_columns if probe.encoding.features.image_shape is None else _draw_pixels
    return draw(probe, X, probe.encoding(X), axes_for(ax))


def _draw_columns(probe: Probe, X: Any, values: np.ndarray, ax: Axes) -> Axes:
    features, order = probe.encoding.features, np.random.default_rng(0).permutation(len(X))
    frame, places = pd.DataFrame(X), np.arange(X.shape[1])
    if len(places) > _MOST_SHUFFLED:
        # Only the columns that go most closely with the circuit's inputs are worth the time.
        numbers = frame.apply(pd.to_numeric, errors="coerce").astype(float)
        scaled = ((numbers - numbers.mean()) / numbers.std()).fillna(0).to_numpy()
        places = np.argsort(-_passed_on(probe, values, (values - values.mean(axis=0)).T @ scaled))
        places = places[:_MOST_SHUFFLED]

    def shuffled(place: int) -> np.ndarray:
        changed = frame.copy()
        changed.isetitem(place, frame.iloc[order, place].array)
        return probe.encoding(changed if features.table else changed.to_numpy())

    use = probe.effects_of(values, map(shuffled, places))
    top = np.argsort(-use, kind="stable")[:_MOST_BARS]
    names = [features.table.labels[place] if features.table else f"column {place}" for place in places[top]]
    ax.barh(range(len(top)), use[top], color=ACCENT, height=0.7)
    ax.set_yticks(range(len(top)), [plain(name) for name in names])
    spare = max(0, 5 - len(top)) / 2 + 0.6
    ax.set(xlim=(0, 1.05 * use.max() or 1), ylim=(len(top) - 1 + spare, -spare))
    ax.locator_params("x", nbins=5)
    some = f"Top {len(top)} of {X.shape[1]:,}" if X.shape[1] > len(top) else ""
    return label_axes(
        ax, "Columns that the circuit uses", f"{probe.effect_label} when shuffled", some, grid="x"
    )


def _draw_pixels(probe: Probe, X: np.ndarray, values: np.ndarray, ax: Axes) -> Axes:
    features, read = probe.encoding.features, probe.encoding.inputs
    assert features.image_shape is not None
    height, width = features.image_shape[:2]
    if features.reducer is not None:
        height, width = min(height, _LONGEST_SIDE), min(width, _LONGEST_SIDE)
    images = resize_images(with_colour(X, features.in_colour), (height, width))
    pixels = images.reshape(len(X), -1)
    if features.reducer is not None or read.max(initial=-1) >= features.size:
        parts = (values - values.mean(axis=0)).T @ pixels
    elif features.num_columns:
        parts = (read[:, None] == np.arange(pixels.shape[1])).astype(float)
    else:
        parts = features.axes[read] * pixels.std(axis=0)
    use = _passed_on(probe, values, parts).reshape(height, width, -1).sum(axis=2)
    use /= use.max() or 1

    mean = images.mean(axis=0)
    ax.imshow((mean - mean.min()) / (np.ptp(mean) or 1), cmap="gray", interpolation="none")
    # Where use is low, the mean image shows through.
    image = ax.imshow(
        use, "inferno", vmin=0, vmax=1, interpolation="nearest", alpha=0.45 + 0.55 * np.sqrt(use)
    )
    add_colourbar(ax, image, "Use, relative to the most used pixel")
    ax.set(xticks=[], yticks=[])
    label_axes(ax, "Pixels that the circuit uses", "Drawn over the mean image").spines[:].set_visible(False)
    return ax


def _passed_on(probe: Probe, values: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Each input's effect, shared out by the squares of its row of ``parts``."""
    squares = parts.astype(float) ** 2
    return probe.input_effects(values) @ (squares / np.maximum(squares.sum(axis=1, keepdims=True), 1e-300))
