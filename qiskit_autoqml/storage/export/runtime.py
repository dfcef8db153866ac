"""A model from qiskit-autoqml, which needs only NumPy.

``predict(X)`` takes raw rows, as the model did: a 2-D array, or named columns (a DataFrame, a dict of
columns or a list of dicts), or images of shape (n, height, width), or in colour (n, height, width, 3), in the
range that it was fitted on. A classifier also has ``predict_proba(X)``.
``MODEL`` holds the weights, ``"labels"`` and ``"classes"``.
"""

import base64
import functools
import io
import itertools
import json
from typing import Any

import numpy as np

# The most values in a block of rows, and the most amplitudes in a block of support vectors.
_BLOCK_VALUES, _SUPPORT_AMPLITUDES = 2**20, 2**22
_RX, _RY, _RZ, _CX = range(4)
_GAPS = ("", "nan", "NaN", "NA", "N/A", "?", "None", "NaT", "<NA>")
MODEL: dict[str, Any] = {}


def predict(X: Any) -> np.ndarray:
    """The class, or the target, of each row."""
    outputs = _outputs(X)
    if MODEL["classes"] is None:
        return outputs[:, 0]
    if "readout" in MODEL:
        return np.array(MODEL["classes"])[outputs.argmax(axis=1)]
    return np.array(MODEL["classes"])[_elected(outputs)]


def predict_proba(X: Any) -> np.ndarray:
    """The probability of each of ``MODEL["classes"]``."""
    if MODEL["classes"] is None:
        raise ValueError("This model is a regressor, and has no probabilities.")
    outputs = _outputs(X)
    if "readout" in MODEL:
        if MODEL["calibration"] is None:
            return outputs
        scale, smoothing = MODEL["calibration"]
        return _softmax(scale * (outputs if smoothing is None else np.log(outputs + smoothing)))
    worst = np.full((len(outputs), len(MODEL["classes"])), np.inf)
    for margin, (a, b) in zip(outputs.T, itertools.combinations(range(worst.shape[1]), 2), strict=True):
        worst[:, a], worst[:, b] = np.minimum(worst[:, a], margin), np.minimum(worst[:, b], -margin)
    # Where votes go round in a circle, the elected class must still be the likeliest.
    worst[np.arange(len(worst)), _elected(outputs)] = worst.max(axis=1) + 1e-9
    return _softmax(-np.logaddexp(0, -MODEL["calibration_slope"] * worst))


def _softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _elected(margins: np.ndarray) -> np.ndarray:
    """libsvm's rule: each pair of classes casts a vote, and a tie goes to the earlier class."""
    classes = len(MODEL["classes"])
    winners = np.where(margins > 0, *np.triu_indices(classes, 1))
    return np.argmax([(winners == code).sum(axis=1) for code in range(classes)], axis=0)


def _outputs(X: Any) -> np.ndarray:
    """Class probabilities if the qubits are read out; otherwise the SVM's margin for each pair of classes."""
    rows = _table(X) if MODEL["image_shape"] is None else _images(np.asarray(X))
    if not len(rows) or not np.isfinite(rows).all():
        raise ValueError("X is empty, or contains NaN or infinity.")
    features = np.concatenate(list(map(_features, _blocks(rows, rows[0].size))))
    amplitudes = sum(1 << cluster["qubits"] for cluster in MODEL["clusters"])
    if "readout" in MODEL:
        return _for_states(_expectation_values, features, amplitudes)
    if "sums" in MODEL:
        return _for_states(_summed_kernel, features, MODEL["sums"].size) + MODEL["bias"]
    margins, step = MODEL["bias"], max(1, _SUPPORT_AMPLITUDES // amplitudes)
    for at in range(0, len(MODEL["support"]), step):
        support, weights = (MODEL[name][at : at + step] for name in ("support", "weights"))
        compared = _compared(cluster_states(support, MODEL))
        weighted = functools.partial(_weighted_kernel, compared, weights)
        margins = margins + _for_states(weighted, features, max(amplitudes, len(support)))
    return margins


def _blocks(rows: np.ndarray, values_per_row: int) -> list[np.ndarray]:
    step = max(1, _BLOCK_VALUES // values_per_row)
    return [rows[at : at + step] for at in range(0, len(rows), step)]


def _for_states(answer: Any, features: np.ndarray, values_per_row: int) -> np.ndarray:
    return np.concatenate(
        [answer(cluster_states(block, MODEL)) for block in _blocks(features, values_per_row)]
    )


def _images(stack: np.ndarray) -> np.ndarray:
    """The images as (n, channels, height, width)."""
    if "luma" in MODEL and stack.shape[3:] == (3,):
        stack = stack @ MODEL["luma"]
    channels = tuple(MODEL["image_shape"][2:])
    if stack.ndim < 3 or stack.shape[3:] != channels:
        wanted = "colour images, (n, height, width, 3)" if channels else "grey images, (n, height, width)"
        raise ValueError(f"Expected {wanted}, got shape {stack.shape}.")
    if stack.ndim == 3 and stack.shape[2] in (1, 3, 4) and stack.shape[2] != MODEL["image_size"][1]:
        raise ValueError(f"Shape {stack.shape} looks like one image with channels. Pass a stack: X[None].")
    (least, greatest, smaller), low, high = MODEL["pixel_limits"], stack.min(), stack.max()
    is_smaller = any(floor <= low <= black and low < high <= white for floor, black, white in smaller)
    if low < least or high > greatest or is_smaller:
        fitted = "{:g} to {:g}".format(*MODEL["pixel_range"])
        raise ValueError(f"Pixels run from {low:g} to {high:g}, but the model was fitted on {fitted}.")
    return np.moveaxis(stack, 3, 1) if channels else stack[:, None]


def _table(X: Any) -> np.ndarray:
    labels = MODEL["labels"]
    if isinstance(X, list) and X and isinstance(X[0], dict):
        X = {name: [row[name] for row in X] for name in X[0]}
    # The names of a pyarrow table, of a pandas or polars DataFrame, or of a dict.
    names = getattr(X, "column_names", getattr(X, "columns", X if hasattr(X, "keys") else None))
    if names is not None and labels is not None:
        named = {str(name): X[name] for name in names}
        if absent := [label for label in labels if label not in named]:
            raise ValueError(f"X lacks columns that the model needs: {absent}.")
        columns = [np.asarray(named[label], dtype=object) for label in labels]
    else:
        cells = np.asarray(X, dtype=float if labels is None else object)
        if cells.shape[1:] != (MODEL["width"],):
            raise ValueError(f"Expected a table of shape (n, {MODEL['width']}), got shape {cells.shape}.")
        if labels is None:
            return cells
        columns = list(cells.T)
    measured = [
        [np.nan if str(cell).strip().lower() in MODEL["gaps"] else convert(cell) for cell in columns[k]]
        for convert, places in ((float, MODEL["numbers"]), (_days, MODEL["dates"]))
        for k in places
    ]
    parts = [
        np.where(np.isnan(part), fill, part) for part, fill in zip(measured, MODEL["medians"], strict=True)
    ]
    for place, categories in zip(MODEL["texts"], MODEL["categories"], strict=True):
        texts = np.array([_text(cell, categories) for cell in columns[place]], dtype=object)
        parts += [texts == category for category in categories]
    for place, categories, effects in MODEL["effects"]:
        known, unknown = dict(zip(categories, effects, strict=True)), np.zeros(len(effects[0]))
        parts.append(np.array([known.get(_text(cell, known), unknown) for cell in columns[place]]))
    return np.column_stack(parts).astype(float)


def _days(cell: Any) -> float:
    if hasattr(cell, "total_seconds"):
        return cell.total_seconds() / 86400
    if getattr(cell, "tzinfo", None) is not None:
        return cell.timestamp() / 86400
    return float(np.datetime64(cell, "us").astype(np.int64)) / 86400e6


def _text(cell: Any, categories: Any) -> str:
    text = str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
    return "" if text in _GAPS and not (isinstance(cell, str) and text in categories) else text


def _features(rows: np.ndarray) -> np.ndarray:
    if MODEL["image_shape"] is not None:
        down, across = map(_resizer, rows.shape[2:], MODEL["image_shape"])
        rows = down @ rows.astype(np.float32) @ across.T
        rows = (_autoencoded(rows) if "levels" in MODEL else np.moveaxis(rows, 1, 3)).reshape(len(rows), -1)
    # Angles are periodic, so a row outside the training range is moved to its edge.
    held = (bounded := rows.astype(float).clip(*MODEL["bounds"])).copy()
    for column, edges, moved in MODEL["knots"]:
        held[:, column] = np.interp(held[:, column], edges, moved)
    features = (held - MODEL["centre"]) @ MODEL["projection"] + MODEL["offset"]
    for feature, column in MODEL["raw"]:
        (low, high), own = MODEL["limits"][:, feature], rows[:, column]
        features[:, feature] = np.where((low <= own) & (own <= high), own, bounded[:, column])
    features = features.clip(*MODEL["limits"])
    if "mix" in MODEL:
        ranks = [np.interp(features[:, k], *knots) for k, *knots in MODEL["ranks"]]
        features = (np.column_stack([features, *ranks]) @ MODEL["mix"]).clip(*MODEL["mix_limits"])
    if "scaling" not in MODEL:
        return features
    low, high, per_unit = MODEL["scaling"]
    return (features.clip(low, high) - low) * per_unit


def _resizer(source: int, target: int) -> np.ndarray:
    """Antialiased bilinear weights along one axis, of shape (target, source)."""
    distances = np.arange(source) + 0.5 - (np.arange(target)[:, None] + 0.5) * source / target
    weights = (1 - np.abs(distances) / max(1, source / target)).clip(0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _autoencoded(images: np.ndarray) -> np.ndarray:
    """Three rounds of 3 x 3 convolution, ReLU and 2 x 2 max pooling, from 28 x 28."""
    (black, white), (down, across) = MODEL["levels"], map(_resizer, images.shape[2:], (28, 28))
    maps = (down @ images @ across.T - black) / (white - black)
    for layer in range(3):
        padded = np.pad(maps, ((0, 0), (0, 0), (1, 1), (1, 1)))
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3))
        maps = np.einsum("ncyxij,kcij->nkyx", windows, MODEL[f"filters{layer}"], optimize=True)
        maps, odd = (maps + MODEL[f"biases{layer}"][:, None, None]).clip(0), maps.shape[2] % 2
        maps = np.pad(maps, ((0, 0), (0, 0), (0, odd), (0, odd)))
        maps = maps.reshape(*maps.shape[:2], maps.shape[2] // 2, 2, -1, 2).max(axis=(3, 5))
    return maps


def cluster_states(features: np.ndarray, model: dict[str, Any]) -> list[np.ndarray]:
    """The state of each cluster of entangled qubits, of shape (rows, 2**qubits). Qubit 0 is bit 0."""
    if model["formulas"]:
        features = np.column_stack([_formula(tree, features) for tree in model["formulas"]])
    return [_state(features, **cluster) for cluster in model["clusters"]]


def _state(features: np.ndarray, qubits: int, gates: list, angles: list) -> np.ndarray:
    outcomes, state = np.arange(1 << qubits), np.zeros((len(features), 1 << qubits), complex)
    state[:, 0] = 1
    for (kind, qubit, target, feature), (scale, offset) in zip(gates, angles, strict=True):
        bits = outcomes >> qubit & 1
        if kind == _CX:
            state = state[:, outcomes ^ bits << target]
            continue
        # A rotation is cos - i sin P. Its Pauli operator P flips the qubit, gives it a phase, or does both.
        flipped = state if kind == _RZ else state[:, outcomes ^ 1 << qubit]
        phases = {_RX: -1j, _RY: 2 * bits - 1, _RZ: 1j * (2 * bits - 1)}[kind]
        half = (offset + (scale * features[:, [feature]] if feature >= 0 else 0)) / 2
        state = np.cos(half) * state + np.sin(half) * (phases * flipped)
    return state


def _formula(tree: Any, features: np.ndarray) -> np.ndarray:
    """A tree is a feature's number, a constant, or the name of a NumPy function and then its arguments."""
    if isinstance(tree, list):
        return getattr(np, tree[0])(*(_formula(branch, features) for branch in tree[1:]))
    return features[:, tree] if isinstance(tree, int) else np.full(len(features), tree)


def _compared(states: list[np.ndarray]) -> Any:
    """What the kernel compares: the states or, for the projected one, each qubit's X, Y and Z."""
    if MODEL["kernel"] != "projected":
        return states
    columns = []
    for state in states:
        for qubit in range(state.shape[1].bit_length() - 1):
            zero, one = np.moveaxis(state.reshape(len(state), -1, 2, 1 << qubit), 2, 0)
            coherence = 2 * (zero.conj() * one).sum(axis=(1, 2))
            columns += [coherence.real, coherence.imag, 2 * (np.abs(zero) ** 2).sum(axis=(1, 2)) - 1]
    return np.column_stack(columns)


def _weighted_kernel(support: Any, weights: np.ndarray, states: list[np.ndarray]) -> np.ndarray:
    rows = _compared(states)
    if MODEL["kernel"] == "projected":
        distances = (rows**2).sum(axis=1)[:, None] + (support**2).sum(axis=1) - 2 * rows @ support.T
        return np.exp(-MODEL["gamma"] / 2 * distances) @ weights
    overlaps = functools.reduce(np.multiply, (a.conj() @ b.T for a, b in zip(rows, support, strict=True)))
    return (overlaps.real if MODEL["kernel"] == "overlap" else np.abs(overlaps) ** 2) @ weights


def _summed_kernel(states: list[np.ndarray]) -> np.ndarray:
    """Each margin's kernel with a weighted sum of states, or of their density matrices."""
    joined = joined_states(states)
    if MODEL["kernel"] == "overlap":
        return (joined.conj() @ MODEL["sums"].T).real
    return (joined.conj() @ MODEL["sums"] * joined).sum(axis=2).T.real


def _expectation_values(states: list[np.ndarray]) -> np.ndarray:
    """Each cluster holds one register of measured qubits, which shares its outcomes out among the classes."""
    values = []
    for state, measured, shares in zip(states, MODEL["measured"], MODEL["readout"], strict=True):
        bits = np.arange(state.shape[1])[:, None] >> measured & 1
        values.append(np.abs(state) ** 2 @ shares[bits @ (1 << np.arange(len(measured)))])
    return np.sum(values, axis=0)


def joined_states(states: list[np.ndarray]) -> np.ndarray:
    """The state of all clusters together."""
    joined = np.ones((len(states[0]), 1))
    for state in states:
        joined = (state[:, :, None] * joined[:, None]).reshape(len(joined), -1)
    return joined


def _load(text: str) -> None:
    """Fill ``MODEL`` from an .npz archive of plain arrays, one of which is JSON."""
    with np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False) as archive:
        MODEL.update(archive)
    MODEL.update(json.loads(MODEL.pop("json").tobytes()))
