"""Checking what users pass to ``fit`` and ``predict``."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import assert_all_finite, check_array, check_consistent_length, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, validate_data

from qiskit_autoqml.features.splits import check_splittable, row_groups, target_strata


@dataclass(frozen=True)
class TrainingData:
    """Checked rows, without those of zero weight.

    ``y`` holds indices into ``classes``, or floats if ``classes`` is ``None``. ``weights`` includes the
    class weights. Rows with equal ``groups`` must not be separated by a split; stratify by ``strata``.
    """

    X: Any
    y: np.ndarray
    classes: np.ndarray | None
    weights: np.ndarray
    groups: np.ndarray
    strata: np.ndarray

    def rows(self, which: np.ndarray) -> Any:
        """Some rows of ``X``, by mask or by position."""
        return self.X.iloc[which] if isinstance(self.X, pd.DataFrame) else self.X[which]


def checked_features(X: Any, estimator: Any = None) -> Any:
    """``X`` as a DataFrame, a finite numeric matrix, or finite images of shape (n, height, width)."""
    if isinstance(X, pd.DataFrame):
        if 0 in X.shape:
            raise ValueError(f"X has shape {X.shape}; it needs at least one row and one column.")
        return X
    is_ready = type(X) is np.ndarray and X.dtype.kind == "f" and X.ndim in (2, 3) and X.size
    if not is_ready:
        X = check_array(X, allow_nd=True, ensure_all_finite=False, estimator=estimator)
    if X.ndim == 4 and X.shape[3] == 1:
        X = X[..., 0]
    if X.ndim > 3 or not X.size:
        raise ValueError(
            f"X has shape {X.shape}. Pass a table (n, columns) or grayscale images (n, height, width); "
            "load_images turns colour files gray."
        )
    # Unlike a mask, the extremes take no memory.
    if X.dtype.kind == "f" and not (np.isfinite(X.min()) and np.isfinite(X.max())):
        row = np.argwhere(~np.isfinite(X))[0][0]
        raise ValueError(
            f"Input X contains NaN or infinity, first in row {row}. Drop or impute those values, "
            "or pass a pandas DataFrame, whose missing cells are filled in."
        )
    return X


def checked_target(y: Any, classify: bool, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    """Class indices and the classes, or regression targets and ``None``."""
    if y is None:
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    y = column_or_1d(y.to_numpy() if isinstance(y, pd.Series) else y, warn=True)
    if pd.isna(y).any():
        raise ValueError(f"Input y contains NaN: row {np.argmax(pd.isna(y))} has no label. Drop such rows.")
    if not classify:
        return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y"), None
    if y.dtype.kind == "f":
        assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    return codes, classes


def training_data(
    estimator: Any, X: Any, y: Any, groups: Any, sample_weight: Any, *, group_copies: bool = True
) -> TrainingData:
    """Check the arguments of ``fit``, and note on ``estimator`` the width and names of the input."""
    X = checked_features(X, estimator)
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
        return TrainingData(X, y, None, weights, groups, target_strata(y))
    present, y = np.unique(y, return_inverse=True)
    classes = classes[present]
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class, {classes.tolist()[0]!r}. A classifier needs rows of at least two."
        )
    check_splittable(y, classes, groups, getattr(estimator, "_LEAST_OF_A_CLASS", 2))
    return TrainingData(X, y, classes, weights, groups, y)


def prediction_input(estimator: Any, X: Any, takes_images: bool) -> Any:
    """Check rows against those that ``estimator`` was fitted on. Images may have any size."""
    X = checked_features(X, estimator)
    if takes_images != (X.ndim == 3):
        wanted = "images of shape (n, height, width)" if takes_images else "a table of shape (n, columns)"
        raise ValueError(f"X has shape {X.shape}, but this model was fitted on {wanted}. Pass the same kind.")
    names = getattr(estimator, "feature_names_in_", None)
    same_names = list(X.columns) == list(names) if hasattr(X, "columns") and names is not None else None
    if takes_images or same_names:
        return X
    if same_names is None and X.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"X has {X.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input. Pass the columns that it was fitted on."
        )
    if names is not None or hasattr(X, "columns"):
        validate_data(estimator, X, reset=False, skip_check_array=True)
    return X
