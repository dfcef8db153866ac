"""Checking what users pass to ``fit`` and ``predict``."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import _check_sample_weight, validate_data

from qiskit_autoqml.features.colour import is_image_stack
from qiskit_autoqml.features.pixel_scale import check_flat_pixel_scale, check_pixel_scale, flat_pixel_range
from qiskit_autoqml.features.quantum_rows import QuantumRows, StateFeatures
from qiskit_autoqml.features.splits import check_splittable, row_groups, target_strata
from qiskit_autoqml.features.targets import winsorised_targets
from qiskit_autoqml.kernels.quantum_input import is_quantum, quantum_rows
from qiskit_autoqml.model.labels import checked_target, one_hot_classes
from qiskit_autoqml.support.messages import Message, Setting

# The SVM divides by a row's weight in single precision. This share of the largest is as good as none.
_LEAST_WEIGHT = 1e-15


@dataclass(frozen=True)
class TrainingData:
    """Checked rows, without those of zero weight.

    ``y`` holds indices into ``classes``, or floats if ``classes`` is ``None``. ``weights`` includes the
    class weights. Rows with equal ``groups`` must not be separated by a split; stratify by ``strata``.
    ``positions`` says where each row stood among those given to ``fit``.
    """

    X: Any
    y: np.ndarray
    classes: np.ndarray | None
    weights: np.ndarray
    groups: np.ndarray
    strata: np.ndarray
    positions: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    def rows(self, which: np.ndarray) -> Any:
        return rows_of(self.X, which)


def checked_features(X: Any, estimator: Any = None) -> Any:
    """``X`` as a DataFrame, a finite numeric matrix, a stack of finite images, or ``QuantumRows``."""
    if is_quantum(X):
        return quantum_rows(X)
    # The tables of pyarrow and polars, whose columns have names and kinds too.
    if hasattr(X, "to_pandas") and hasattr(X, "columns"):
        X = X.to_pandas()
    if isinstance(X, pd.DataFrame):
        if 0 in X.shape:
            raise ValueError(f"X has shape {X.shape}; it needs at least one row and one column.")
        return X
    is_ready = type(X) is np.ndarray and X.dtype.kind == "f" and X.ndim >= 2 and X.size
    if not is_ready:
        X = check_array(X, allow_nd=True, ensure_all_finite=False, estimator=estimator)
    if X.ndim == 4 and X.shape[3] == 1:
        X = X[..., 0]
    if not X.size or not (X.ndim == 2 or is_image_stack(X.shape)):
        raise ValueError(
            f"X has shape {X.shape}. Pass a table (n, columns), grey images (n, height, width) or colour "
            "images (n, height, width, 3), with the channels last and no alpha."
        )
    # Unlike a mask, the extremes take no memory.
    if X.dtype.kind == "f" and not (np.isfinite(X.min()) and np.isfinite(X.max())):
        row = np.argwhere(~np.isfinite(X))[0][0]
        raise ValueError(
            f"Input X contains NaN or infinity, first in row {row}. Drop or impute those values, "
            "or pass a pandas DataFrame, whose missing cells are filled in."
        )
    return X


def training_data(
    estimator: Any, X: Any, y: Any, groups: Any, sample_weight: Any, *, group_copies: bool = True
) -> TrainingData:
    """Check the arguments of ``fit``, and note on ``estimator`` the width and names of the input."""
    X = checked_features(X, estimator)
    if isinstance(X, QuantumRows) and estimator.reducer not in ("auto", None):
        reducer = Setting("reducer", estimator.reducer)
        raise ValueError(
            Message("Quantum rows are used whole, so ", reducer, " cannot apply. Leave it unset.")
        )
    validate_data(estimator, X if X.ndim == 2 else X[:1].reshape(1, -1), skip_check_array=True)
    y, classes = checked_target(y, is_classifier(estimator), type(estimator).__name__)
    check_consistent_length(X, y)
    weights = _check_sample_weight(sample_weight, y, dtype=np.float64, ensure_non_negative=True, copy=True)
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    groups = row_groups(X, groups, copies=group_copies)
    if classes is not None and (class_weight := getattr(estimator, "class_weight", None)) is not None:
        weights *= compute_class_weight(class_weight, classes=classes, y=classes[y], sample_weight=weights)[y]
    if not (kept := weights > 0).all():
        X, y, weights, groups = X[kept], y[kept], weights[kept], groups[kept]

    if classes is None:
        if len(np.unique(groups)) < 4:
            raise ValueError(
                f"Cross-validation needs 4 independent rows; got n_samples={len(np.unique(groups))}."
            )
        return TrainingData(X, y, None, weights, groups, target_strata(y), np.flatnonzero(kept))
    present, y = np.unique(y, return_inverse=True)
    classes = classes[present]
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class, {classes.tolist()[0]!r}. A classifier needs rows of at least two."
        )
    check_splittable(y, classes, groups, getattr(estimator, "_LEAST_OF_A_CLASS", 2))
    return TrainingData(X, y, classes, weights, groups, y, np.flatnonzero(kept))


def conditioned(data: TrainingData) -> tuple[TrainingData, list[str]]:
    """The data as a search takes it, with weights that average 1 and no wild targets, and notes on that.

    Weights multiply the SVM's C, so their scale would otherwise override the C that the search chose.
    """
    # Dividing by the largest first avoids overflow, and makes equal weights exactly 1.
    weights = np.maximum(data.weights / data.weights.max(), _LEAST_WEIGHT)
    y, notes = data.y, list[str]()
    if data.classes is None:
        X = StateFeatures(data.X.num_qubits).classical(data.X) if isinstance(data.X, QuantumRows) else data.X
        y, notes = winsorised_targets(X, y)
    return replace(data, y=y, weights=weights / weights.mean()), notes


def input_attributes(X: Any, y: Any, in_grey: bool) -> dict[str, Any]:
    """The fitted attributes that say what form the checked rows and the labels came in."""
    attributes: dict[str, Any] = {"one_hot_classes_": one_hot_classes(y)}
    if X.ndim > 2:
        attributes["image_size_"] = X.shape[1:3] if in_grey else X.shape[1:]
        attributes["pixel_range_"] = float(X.min()), float(X.max())
    elif not isinstance(X, QuantumRows):
        attributes["flat_pixel_range_"] = flat_pixel_range(X)
    return {name: value for name, value in attributes.items() if value is not None}


def prediction_input(estimator: Any, X: Any, takes_images: bool) -> Any:
    """Check rows against those that ``estimator`` was fitted on. Images may have any size."""
    if isinstance(estimator.features_, StateFeatures):
        return quantum_rows(X, estimator.features_.num_qubits)
    if is_quantum(X):
        raise ValueError(
            "Complex data not supported: X holds quantum states, and this model was fitted on "
            f"{'images' if takes_images else 'a table'}. Pass the same kind."
        )
    X = checked_features(X, estimator)
    if takes_images:
        return _checked_images(estimator, X)
    if X.ndim > 2:
        raise ValueError(
            f"X has shape {X.shape}, but this model was fitted on a table of shape (n, columns). "
            "Pass the same kind."
        )
    names = getattr(estimator, "feature_names_in_", None)
    same_names = list(X.columns) == list(names) if hasattr(X, "columns") and names is not None else None
    if same_names is None and X.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"X has {X.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input. Pass the columns that it was fitted on."
        )
    if not same_names and (names is not None or hasattr(X, "columns")):
        validate_data(estimator, X, reset=False, skip_check_array=True)
    # scikit-learn checks only names that are text.
    if names is None and hasattr(X, "columns") and (table := estimator.features_.table) is not None:
        labels = list(map(str, X.columns))
        if labels != table.labels and sorted(labels) == sorted(table.labels):
            raise ValueError("X's columns must be in the same order as they were in fit.")
    if hasattr(estimator, "flat_pixel_range_"):
        check_flat_pixel_scale(X, *estimator.flat_pixel_range_)
    return X


def _checked_images(estimator: Any, X: Any) -> np.ndarray:
    size = estimator.image_size_
    if X.ndim == 3 and X.shape[2] in (1, 3, 4) and X.shape[2] != size[1]:
        raise ValueError(
            f"X has shape {X.shape}, which looks like one image with {X.shape[2]} channels, and not "
            f"{len(X)} images that are {X.shape[2]} pixels wide. Pass a stack of one: X[None]."
        )
    # The papers' protocols turn colour grey themselves.
    if X.ndim != len(size) + 1 and not (X.ndim == 4 and estimator.features_.paper):
        wanted = "colour images of shape (n, height, width, 3)"
        wanted = wanted if len(size) == 3 else "grey images of shape (n, height, width)"
        raise ValueError(f"X has shape {X.shape}, but this model was fitted on {wanted}. Pass the same kind.")
    check_pixel_scale(X, *estimator.pixel_range_)
    return X


def rows_of(X: Any, which: np.ndarray) -> Any:
    """Some rows of a table, a stack or quantum rows, by mask or by position."""
    return X.iloc[which] if isinstance(X, pd.DataFrame) else X[which]
