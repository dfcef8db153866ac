"""What every evolved estimator shares: settings, seeds, resuming, and the features in front."""

import copy
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_scalar

from qiskit_autoqml.evolution.checkpoint import Progress, load_checkpoint
from qiskit_autoqml.evolution.interrupt import DeferredInterrupt
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.features.resuming import trainings_logged_in
from qiskit_autoqml.features.table_groups import table_groups
from qiskit_autoqml.model.encoding import numbered_in_order
from qiskit_autoqml.model.fitted import FittedModel, Front
from qiskit_autoqml.model.identity import search_identity
from qiskit_autoqml.model.inputs import (
    TrainingData,
    conditioned,
    input_attributes,
    prediction_input,
    training_data,
)
from qiskit_autoqml.model.search_run import SearchRun
from qiskit_autoqml.support.deadline import Deadline
from qiskit_autoqml.support.devices import torch_device, uses_torch
from qiskit_autoqml.support.files import check_writable
from qiskit_autoqml.support.incidents import incidents_noted_in
from qiskit_autoqml.support.messages import Message, Setting
from qiskit_autoqml.support.threads import single_threaded_blas, thread_count


class EvolvedEstimator(BaseEstimator):
    """The frame of ``fit``. A subclass has the settings annotated below, and ``_search``.

    The fitted state is ``features_``, ``front_``, ``progress_`` and a few plain attributes. It holds only
    data, and goes into model files. ``model_``, which predicts, is built from it.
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
    front_: Front
    progress_: Progress
    _model: FittedModel

    # Live connections: shared by clones, and never copied or saved.
    _CONNECTIONS: ClassVar[tuple[str, ...]] = ("executor", "callback")
    # These belong to one machine or account, and are not saved either.
    _LOCAL_SETTINGS: ClassVar[tuple[str, ...]] = ("checkpoint", "device")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Evolve a circuit and train the model that uses it.

        Parameters
        ----------
        X : table of shape (n, columns), or images of shape (n, height, width) or (n, height, width, 3)
            A pandas, polars or pyarrow table may hold text, dates and missing cells. Rows may also be
            quantum states: a complex array of shape (n, 2**qubits), ``Statevector``s or ``QuantumCircuit``s.
        y : array of shape (n,), or one-hot labels of shape (n, classes)
        sample_weight : array of shape (n,), optional
            Only their ratios matter.
        groups : array of shape (n,), optional
            Rows that share a value, such as a patient's scans, stay on one side of every split. By default
            they come from ``load_table``, or from a repeating column such as ``patient_id``.

        Raises
        ------
        KeyboardInterrupt
            After Ctrl-C during the search, once the model is fitted with the best circuit so far.
        """
        started = Deadline(0)
        self._check_settings()
        # Work on a copy, so that a failed fit leaves an earlier one whole.
        work = copy.copy(self)
        work.__dict__ = {name: value for name, value in vars(self).items() if not _is_fitted_name(name)}
        with single_threaded_blas(), DeferredInterrupt() as interrupt:
            data = training_data(work, X, y, groups, sample_weight, group_copies=self.protocol != "paper")
            work.progress_ = self._starting_point(search_identity(self, data))
            data, notes = conditioned(data)
            notes += table_groups(data.X)[1] if groups is None else []
            work.__dict__.update(input_attributes(data.X, y, in_grey=self.protocol == "paper"))
            if data.classes is not None:
                work.classes_ = data.classes
            run = SearchRun(self, work.progress_, started.shifted(self.max_time or np.inf), interrupt)
            with incidents_noted_in(run.notes), trainings_logged_in(run.progress.trainings):
                work.features_, front, on_device = self._search(data, run)
            work.features_.notes[:0] = notes
            work.__dict__.update(run.attributes, notes_=work.features_.notes + run.notes)
            work._use(front, on_device)
            self.__dict__ = work.__dict__
        return self

    def encode(self, X: Any) -> np.ndarray:
        """The values of the circuit's parameters for each row, in the order of its ``parameters``.

        Quantum rows have no such values. They come back checked, and ``np.asarray`` gives their amplitudes.
        """
        return self.model_.encoding(self._checked(X))

    def select(self, index: int) -> Self:
        """A fitted copy, on the exact engine, that uses row ``index`` of ``pareto_front_``."""
        rows = len(self.pareto_front_)
        if not isinstance(index, Integral) or not -rows <= index < rows:
            raise IndexError(f"pareto_front_ has rows 0 to {rows - 1}, and {index!r} is not one of them.")
        return copy.copy(self)._use(self.front_.choose(int(index) % rows, self.n_jobs, self.device))

    def on_backend(self, backend: Any = None, shots: int = 1024, **options: Any) -> Self:
        """A fitted copy whose predictions are measured on ``backend``.

        The options, such as ``seed``, ``budget`` and ``mitigation``, are those of :class:`BackendKernel`.
        """
        other = copy.copy(self)
        other._model = self.model_.on_backend(backend, shots, **options)
        return other

    def estimate(self, X: Any) -> Any:
        """The executions, jobs and seconds that predicting ``X`` would take on the model's backend."""
        self._on_device("estimate(X)")
        return self.model_.estimate(self.encode(X))

    def record(self, *, training: bool = False) -> Any:
        """The :class:`DeviceRecord` of the latest predictions, or of the ``training`` kernel."""
        from qiskit_autoqml.kernels.backend_record import DeviceRecord

        measuring = self._on_device("record(), after predicting")
        return DeviceRecord.of(
            measuring.training_run if training else measuring.last_run, measuring.runner.journal
        )

    @property
    def provenance(self) -> str:
        """What was measured, simulated, corrected and reused for the latest predictions, and for training."""
        return self.model_.provenance

    def portable_state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The settings that make sense on another machine, and the fitted attributes, for a model file."""
        self._check_fitted()
        settings = {
            name: value
            for name, value in self.get_params(deep=False).items()
            if name not in (*self._CONNECTIONS, *self._LOCAL_SETTINGS)
            and not (name in ("scoring", "cost") and callable(value))
            and not (name == "random_state" and not isinstance(value, Integral))
        }
        return settings, {name: value for name, value in vars(self).items() if _is_fitted_name(name)}

    @classmethod
    def from_portable_state(cls, settings: dict[str, Any], state: dict[str, Any]) -> Self:
        """The inverse of :meth:`portable_state`."""
        self = cls(**settings)
        self.__dict__.update({name: value for name, value in state.items() if _is_fitted_name(name)})
        return self._use(self.front_)

    @property
    def model_(self) -> FittedModel:
        """The chosen circuit with its encoding and weights: what predicts, and is plotted and exported."""
        self._check_fitted()
        if (self._model.n_jobs, self._model.device) != (self.n_jobs, self.device):
            self._model = replace(self._model, n_jobs=self.n_jobs, device=self.device)
        return self._model

    @property
    def chosen_(self) -> int:
        """The row of ``pareto_front_`` that the model uses."""
        self._check_fitted()
        return self.front_.chosen

    @property
    def pareto_front_(self) -> pd.DataFrame:
        """One row for each circuit, from small to large. Its scores are the search's own."""
        self._check_fitted()
        table = pd.DataFrame(self.front_.table())
        return table.assign(chosen=table.index == self.chosen_)

    @property
    def history_(self) -> pd.DataFrame:
        """One row for each generation. Its scores are the search's own, not test scores."""
        self._check_fitted()
        return pd.DataFrame(self.progress_.history)

    def __sklearn_is_fitted__(self) -> bool:
        return "front_" in vars(self)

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

    def _search(self, data: TrainingData, run: SearchRun) -> tuple[FeatureExtractor, Front, Any]:
        """The features, the front with its choice, and the chosen model's ``on_device``."""
        raise NotImplementedError

    def _use(self, front: Front, on_device: Any = None) -> Self:
        model = front.model(self.features_, getattr(self, "classes_", None))
        self.front_, self.features_ = front, self.features_.reading(model.encoding.inputs)
        model = replace(model, quantum_circuit=numbered_in_order(model.quantum_circuit))
        self._model = replace(model, on_device=on_device, n_jobs=self.n_jobs, device=self.device)
        return self

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _on_device(self, call: str) -> Any:
        if self.model_.on_device is None:
            raise ValueError(f"This model runs on the exact engine. Call model.on_backend(backend).{call}.")
        return self.model_.on_device

    def _checked(self, X: Any) -> Any:
        self._check_fitted()
        return prediction_input(self, X, self.features_.image_shape is not None)

    def _answer(self, method: Callable[[np.ndarray], np.ndarray], X: Any) -> np.ndarray:
        return self.model_.in_blocks(method, self._checked(X))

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
            remedy = Message("Set ", Setting("warm_start", False), " to start again.")
            self.progress_.check_matches(identity, "The previous fit", remedy)
            known.append(copy.deepcopy(self.progress_))
        if started := [progress for progress in known if progress is not None]:
            return replace(max(started, key=lambda progress: progress.generations), identity=identity)
        if isinstance(self.random_state, Integral):
            return Progress(identity, check_scalar(int(self.random_state), "random_state", int, min_val=0))
        return Progress(identity, int(np.random.default_rng(self.random_state).integers(2**32)))


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")
