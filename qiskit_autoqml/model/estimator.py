"""What every evolved estimator shares: settings, seeds, resuming, and the features in front."""

import copy
import time
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_scalar

from qiskit_autoqml.evolution.checkpoint import Progress, load_checkpoint
from qiskit_autoqml.evolution.run import Limits, Strategy, run_search
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.model.identity import search_identity
from qiskit_autoqml.model.inputs import TrainingData, prediction_input, training_data
from qiskit_autoqml.support.devices import torch_device, uses_torch
from qiskit_autoqml.support.files import check_writable
from qiskit_autoqml.support.threads import single_threaded_blas, thread_count


class EvolvedEstimator(BaseEstimator):
    """The frame of ``fit``. A subclass has the settings annotated below and three methods.

    ``_search`` sets the attributes named in ``_SAVED``, which hold only data and go into model files.
    ``_build`` derives every other fitted attribute from those, after ``fit``, ``select`` and loading.
    ``_read_features`` lists the pool's features that the chosen circuit reads.
    """

    protocol: str
    generations: int | None
    patience: int | None
    max_time: float | None
    callback: Any
    checkpoint: Any
    warm_start: bool
    n_jobs: int | None
    executor: Any
    device: Any
    verbose: bool | None
    random_state: Any

    features_: FeatureExtractor
    pareto_front_: pd.DataFrame
    chosen_: int

    _SAVED: ClassVar[tuple[str, ...]] = (
        "n_features_in_",
        "feature_names_in_",
        "image_size_",
        "pixel_range_",
        "classes_",
        "features_",
        "chosen_",
        "stop_reason_",
        "notes_",
        "_progress",
    )
    # Live connections: shared by clones, and never copied or saved.
    _CONNECTIONS: ClassVar[tuple[str, ...]] = ("executor", "callback")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Evolve a circuit and train the model that uses it.

        Parameters
        ----------
        X : DataFrame, array of shape (n, columns), or grayscale images of shape (n, height, width)
            A DataFrame may hold text, dates and missing cells.
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
        groups : array of shape (n,), optional
            Rows that share a value, such as a patient's scans, stay on one side of every split.
        """
        started = time.monotonic()
        self._check_settings()
        # Work on a copy, so that a failed fit leaves an earlier one whole.
        work = copy.copy(self)
        work._started = started
        with single_threaded_blas():
            data = training_data(work, X, y, groups, sample_weight, link_duplicates=self.protocol != "paper")
            work._progress = self._starting_point(search_identity(self, data))
            work.notes_ = []
            for stale in ("image_size_", "pixel_range_", "metadata_"):
                work.__dict__.pop(stale, None)
            if data.X.ndim == 3:
                work.image_size_ = data.X.shape[1:]
                work.pixel_range_ = float(data.X.min()), float(data.X.max())
            if data.classes is not None:
                work.classes_ = data.classes
            work._search(data, np.random.SeedSequence(work._progress.seed))
            work._build()
        del work._started
        self.__dict__ = work.__dict__
        return self

    def encode(self, X: Any) -> np.ndarray:
        """The values of the circuit's parameters for each row, in the order of its ``parameters``."""
        X = self._checked(X)
        return self.features_.transform(X, self._read_features())

    @property
    def history_(self) -> pd.DataFrame:
        """One row for each generation. Its scores are the search's own, not test scores."""
        self._check_fitted()
        return pd.DataFrame(self._progress.history)

    def __sklearn_is_fitted__(self) -> bool:
        return "chosen_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def __sklearn_clone__(self) -> Self:
        shared = {name: getattr(self, name) for name in self._CONNECTIONS}
        bare = copy.copy(self).set_params(**dict.fromkeys(shared))
        return BaseEstimator.__sklearn_clone__(bare).set_params(**shared)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        memo.update({id(shared): shared for shared in (getattr(self, name) for name in self._CONNECTIONS)})
        twin.__dict__.update(copy.deepcopy(vars(self), memo))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        # An executor is a connection to running workers, which cannot travel.
        return {**super().__getstate__(), "executor": None}

    def _keep_settings(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments under their own names, as scikit-learn requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if value is not self})

    def _search(self, data: TrainingData, seeds: np.random.SeedSequence) -> None:
        raise NotImplementedError

    def _build(self) -> None:
        raise NotImplementedError

    def _read_features(self) -> np.ndarray:
        raise NotImplementedError

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _checked(self, X: Any) -> Any:
        self._check_fitted()
        return prediction_input(self, X, self.features_.image_shape is not None)

    def _choosing(self, index: int) -> Self:
        """A shallow copy whose ``chosen_`` is row ``index`` of the front."""
        self._check_fitted()
        rows = len(self.pareto_front_)
        if not isinstance(index, Integral) or not -rows <= index < rows:
            raise IndexError(f"pareto_front_ has rows 0 to {rows - 1}, and {index!r} is not one of them.")
        other = copy.copy(self)
        other.chosen_ = int(index) % rows
        return other

    def _check_settings(self) -> None:
        if self.protocol not in ("default", "paper"):
            raise ValueError(f"protocol must be 'default' or 'paper', got {self.protocol!r}.")
        self._check_counts("generations", "patience")
        if self.max_time is not None:
            check_scalar(self.max_time, "max_time", Real, min_val=0, include_boundaries="neither")
        if self.callback is not None and not callable(self.callback):
            raise ValueError(f"callback must be a function of one argument, got {self.callback!r}.")
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise ValueError(f"executor must be a concurrent.futures.Executor, got {self.executor!r}.")
        thread_count(self.n_jobs)
        if uses_torch(self.device):
            torch_device(self.device)
        if self.checkpoint is not None:
            check_writable(self.checkpoint)

    def _check_counts(self, *names: str, least: int = 1) -> None:
        for name in names:
            if getattr(self, name) is not None:
                check_scalar(getattr(self, name), name, Integral, min_val=least)

    def _starting_point(self, identity: dict[str, str]) -> Progress:
        """The furthest of the checkpoint and the previous fit, or else a new search."""
        known = [load_checkpoint(self.checkpoint, identity)] if self.checkpoint is not None else []
        if self.warm_start and self.__sklearn_is_fitted__():
            self._progress.check_matches(identity, "The previous fit", "Set warm_start=False to start again.")
            known.append(copy.deepcopy(self._progress))
        if started := [progress for progress in known if progress is not None]:
            return max(started, key=lambda progress: progress.generations)
        if isinstance(self.random_state, Integral):
            return Progress(identity, check_scalar(int(self.random_state), "random_state", int, min_val=0))
        return Progress(identity, int(np.random.default_rng(self.random_state).integers(2**32)))

    def _evolve(self, strategy: Strategy, generations: int, patience: int | None = None) -> None:
        """Run the search. The arguments are the limits that apply unless the user has set ``generations``."""
        if self.generations is not None:
            generations, patience = self.generations, None
        deadline = None if self.max_time is None else self._started + self.max_time
        limits = Limits(generations, self.patience or patience, deadline)
        self.stop_reason_ = run_search(
            strategy,
            self._progress,
            limits,
            callback=self.callback,
            checkpoint=self.checkpoint,
            verbose=self.verbose,
        )
