"""Fitting the user's reducer, and cross-fitting it if it learns from the target."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags

from qiskit_autoqml.features.association import evidence, shapes, standardised, target_columns, threshold
from qiskit_autoqml.features.image_stacks import ImageEncoder
from qiskit_autoqml.support.messages import Message, Setting
from qiskit_autoqml.support.seeds import seeded_clone

# Above these correlations, two fits' outputs are the same column, or stand for the same thing.
_SAME, _ALIKE = 0.9999, 0.9
# Standard errors above chance.
_LEAST_Z = 2.0


def make_reducer(reducer: Any, for_images: bool, seed: int, device: Any) -> Any:
    """An unfitted transformer for the ``reducer`` argument, seeded unless the user has, or ``None``."""
    if isinstance(reducer, str) and reducer == "cae":
        from qiskit_autoqml.features.autoencoder import ConvAutoencoder

        if not for_images:
            cae, pca = Setting("reducer", "cae"), Setting("reducer", "pca")
            raise ValueError(
                Message(cae, " needs images of shape (n, height, width). For tables, use ", pca, ".")
            )
        return ConvAutoencoder(random_state=seed, device=device)
    if reducer is None or (isinstance(reducer, str) and reducer in ("auto", "pca")):
        return None
    if not (hasattr(reducer, "fit_transform") and hasattr(reducer, "transform")):
        choices = f" must be 'auto', 'pca', 'cae', None or a scikit-learn transformer, got {reducer!r}."
        raise ValueError(Message(Setting("reducer"), choices))
    return seeded_clone(reducer, seed)


def takes_frames(reducer: Any) -> bool:
    return isinstance(_first_step(reducer), ColumnTransformer)


def takes_images(reducer: Any) -> bool:
    return reducer is not None and get_tags(_first_step(reducer)).input_tags.three_d_array


def _first_step(reducer: Any) -> Any:
    return _first_step(reducer[0]) if isinstance(reducer, Pipeline) else reducer


def dense(reduced: Any) -> np.ndarray:
    """A reducer's output as a finite matrix."""
    # PLS and CCA return the target's scores too.
    reduced = reduced[0] if isinstance(reduced, tuple) else reduced
    values = np.asarray(reduced.toarray() if sparse.issparse(reduced) else reduced, dtype=np.float64)
    if not np.isfinite(values).all():
        raise ValueError(
            "The reducer returned NaN or infinity. End it with an imputer, such as SimpleImputer."
        )
    return values.reshape(len(values), -1)


def cross_fitted(
    reducer: Any, X: Any, y: np.ndarray, reduced: np.ndarray, make_folds: Callable[[], np.ndarray]
) -> np.ndarray:
    """``reduced``, the fitted reducer's output, with each row's values from a fit that did not see its label.

    A reducer that ignores the target is not refitted, and ``reduced`` itself comes back.
    """
    if isinstance(reducer, Pipeline) and len(reducer) > 1 and isinstance(reducer[0], ImageEncoder):
        reducer, X = reducer[1:], reducer[0].transform(X)
    last = reducer[-1] if isinstance(reducer, Pipeline) and len(reducer) == 1 else reducer
    if isinstance(last, ImageEncoder) or not _learns_from_target(reducer, X, y, reduced):
        return reduced

    folds, refits = make_folds(), []
    for test in (folds == fold for fold in np.unique(folds)):
        try:
            refit = clone(reducer).fit(_safe_indexing(X, ~test), y[~test])
            refits.append((test, standardised(dense(refit.transform(X)))))
        except ValueError:
            # The fold holds a whole class or category that the reducer needs. Its rows keep their values.
            continue
    aligned = _aligned(standardised(reduced), refits, standardised(target_columns(y)), np.prod(X.shape[1:]))
    return reduced.mean(axis=0) + aligned * reduced.std(axis=0)


def _learns_from_target(reducer: Any, X: Any, y: np.ndarray, reduced: np.ndarray) -> bool:
    # Tags do not tell: SelectKBest and pipelines say that they need no target.
    try:
        shuffled = dense(clone(reducer).fit_transform(X, np.random.default_rng(0).permutation(y)))
    except ValueError:
        return True
    return shuffled.shape != reduced.shape or not np.allclose(shuffled, reduced, atol=1e-6 * reduced.std())


def _aligned(
    whole: np.ndarray, refits: list[tuple[np.ndarray, np.ndarray]], targets: np.ndarray, candidates: int
) -> np.ndarray:
    """Each refit's outputs on its test rows, arranged like those of the fit to the ``whole`` data.

    Each output is reconstructed from the refit's outputs. That would leak if it was selected for a chance
    correlation with the target, which its reconstruction shares. Such suspect outputs are replaced by the
    refit's remaining ones, paired by how they go with the target on the refit's own rows.
    """
    reconstructions = [_reconstruction(whole, outputs, ~test) for test, outputs in refits]
    is_stable = np.ones(whole.shape[1], bool)
    for (test, _), reconstruction in zip(refits, reconstructions, strict=True):
        is_stable &= np.square(reconstruction - whole)[test].mean(axis=0) < 1 - _ALIKE**2
    strength = np.max([evidence(shape, targets) for shape in shapes(whole)], axis=0)
    is_proven = strength > threshold(candidates * targets.shape[1])
    # A stable output with no correlation of its own is not suspect: it may serve in an interaction.
    stands_out = (strength > threshold(4 * targets.shape[1])) | (evidence(whole, targets) > _LEAST_Z**2)
    is_suspect = ~is_proven & (~is_stable | stands_out) & ~is_stable.all()

    aligned, suspect = whole.copy(), np.flatnonzero(is_suspect)
    for (test, outputs), reconstruction in zip(refits, reconstructions, strict=True):
        aligned[test] = reconstruction[test] * ~is_suspect
        likeness = np.abs(outputs.T @ whole[:, ~is_suspect]).max(axis=1, initial=0) / len(whole)
        spare = outputs[:, likeness < _ALIKE]
        agreement = (whole[~test][:, suspect].T @ targets[~test]) @ (targets[~test].T @ spare[~test])
        places, sources = linear_sum_assignment(np.abs(agreement), maximize=True)
        aligned[np.ix_(test, suspect[places])] = spare[test][:, sources] * np.sign(agreement[places, sources])
    # Together, the suspect outputs must go with the target on unseen rows as they did on the seen ones.
    # Otherwise the search would select the same chance correlations again.
    seen, unseen = whole[:, suspect].T @ targets, aligned[:, suspect].T @ targets
    seen /= np.maximum(np.linalg.norm(seen, axis=1, keepdims=True), 1e-12)
    if np.vdot(seen, unseen) < _LEAST_Z * np.sqrt(len(whole) * len(suspect)):
        aligned[:, suspect] = 0
    return aligned


def _reconstruction(whole: np.ndarray, outputs: np.ndarray, train: np.ndarray) -> np.ndarray:
    """For each column of ``whole``, the same column of ``outputs``, or else their best linear fit to it."""
    is_present = (np.abs(outputs.T @ whole) / len(whole)).max(axis=0, initial=0) > _SAME
    basis, reconstruction = np.c_[outputs, np.ones(len(outputs))], whole.copy()
    reconstruction[:, ~is_present] = basis @ np.linalg.lstsq(basis[train], whole[train][:, ~is_present])[0]
    return reconstruction
