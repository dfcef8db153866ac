"""The kernel estimators' use of a backend: one budget for all clones, refitting there, and no credentials."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from qiskit_autoqml.hardware.backend_kinds import check_backend, is_local
from qiskit_autoqml.hardware.budget import Budget, BudgetError, Estimate
from qiskit_autoqml.kernel_search.front import KernelFront
from qiskit_autoqml.model.estimator import EvolvedEstimator
from qiskit_autoqml.model.kernel_model import KernelModel
from qiskit_autoqml.support.devices import uses_torch
from qiskit_autoqml.support.messages import Message, Setting

_BACKENDS = ("backend", "design_for")
# The other options of a BackendKernel have settings of their own, or would put a credential in a pickle.
_BACKEND_OPTIONS = ("method", "mitigation", "tiles", "journal", "max_executions_per_job", "sampler_options")


def _is_billed(backend: Any) -> bool:
    return not isinstance(backend, str) and not is_local(backend)


@dataclass(eq=False)
class Refit:
    """Training on a backend's ``kernel``, which waits until its result is needed."""

    original: KernelFront
    kernel: Any

    @property
    def rows(self) -> np.ndarray:
        return self.original.training_rows(self.original.chosen)

    @property
    def is_done(self) -> bool:
        return "front" in vars(self)

    @cached_property
    def front(self) -> KernelFront:
        if self.original.is_low_rank:
            # The solver asks for block after block, and each would be a job that the quote left out.
            self.kernel.measure(self.rows)
        return self.original.trained(self.original.chosen, self.kernel)


class OnDeviceEstimator(EvolvedEstimator):
    _CONNECTIONS = (*EvolvedEstimator._CONNECTIONS, *_BACKENDS)
    _LOCAL_SETTINGS = (*EvolvedEstimator._LOCAL_SETTINGS, "budget", "abandon_jobs", "backend_options")

    backend: Any
    design_for: Any
    shots: int
    budget: Any
    abandon_jobs: Any
    backend_options: dict[str, Any] | None

    front_: KernelFront
    _model: KernelModel
    _budgets: dict[tuple[bool, float | None], Budget]

    def on_backend(
        self, backend: Any = None, shots: int = 1024, *, refit: bool | None = None, **options: Any
    ) -> Self:
        """A fitted copy that measures its kernel on ``backend``. Nothing is submitted until it predicts.

        Parameters
        ----------
        backend : BackendV2
        shots : int
        refit : bool, optional
            Measure the training kernel too, and solve the SVM on it. That happens when the copy first
            predicts, is saved or gives out its stock SVM, and :meth:`estimate` includes it. By default the
            trained weights are kept, unless ``method`` is "textbook".
        **options
            Passed to :class:`BackendKernel`, for example ``budget`` or ``seed``.
        """
        if not (options.get("method") == "textbook" if refit is None else refit):
            return super().on_backend(backend, shots, **options)
        other = super().on_backend(backend, shots, **{"known_rows": None, **options})
        other._model = replace(other._model, refit=Refit(self.front_, other._model.on_device))
        return other

    def estimate_fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Estimate:
        """The most that ``fit`` can take on ``backend``, with predictions for as many rows again.

        Nothing is submitted. The quote holds for a fit with the same integer ``random_state``. If the bill
        may be far lower, the quote says why when it is printed, and has the attribute ``least_seconds``.
        """
        if self.backend is None:
            raise ValueError("Without backend=, fit runs on the exact engine and takes no device time.")
        try:
            copy.copy(self).set_params(budget=Budget(0)).fit(X, y, sample_weight, groups=groups)
        except BudgetError as refusal:
            return refusal.estimate
        return Estimate()

    def shared_budget(self) -> Budget:
        """The ``Budget`` on which all fits of this estimator and its clones draw, with what is ``spent``."""
        budget = Budget.for_backend(self.backend, self.budget)
        key = is_local(self.backend), self.budget
        return budget if budget is self.budget else self._budgets.setdefault(key, budget)

    def portable_state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        if (refit := self.model_.refit) is not None:
            self._use(refit.front, refit.kernel)
        return super().portable_state()

    @property
    def model_(self) -> KernelModel:
        """The chosen circuit with its encoding and weights: what predicts, and is plotted and exported."""
        model = cast(KernelModel, super().model_)
        if model.refit is not None and model.refit.is_done:
            self._use(model.refit.front, model.refit.kernel)
        return self._model

    def __dir__(self) -> list[str]:
        if not self.__sklearn_is_fitted__() or self.model_.refit is None:
            return super().__dir__()
        # scikit-learn reads every listed attribute to show an estimator, and these would start the refit.
        return [name for name in object.__dir__(self) if name not in ("qsvc_", "qsvr_")]

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        twin._budgets = self._budgets
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        memo[id(self._budgets)] = self._budgets
        return super().__deepcopy__(memo)

    def __getstate__(self) -> dict[str, Any]:
        # A real backend holds the account's token. Its name stays, so that a refit fails instead of
        # quietly running on the engine.
        state = super().__getstate__()
        return state | {name: str(state[name].name) for name in _BACKENDS if _is_billed(state[name])}

    def _keep_settings(self, arguments: dict[str, Any]) -> None:
        super()._keep_settings(arguments)
        self._budgets = {}

    def _answer(self, method: Callable[[np.ndarray], np.ndarray], X: Any) -> np.ndarray:
        if (refit := self.model_.refit) is not None:
            # Training should not be paid for if the predictions would then be refused.
            refit.kernel.runner.check(self.estimate(X))
        return super()._answer(method, X)

    def _check_settings(self) -> None:
        super()._check_settings()
        for name in _BACKENDS:
            if isinstance(getattr(self, name), str):
                raise ValueError(
                    f"{name} is the name {getattr(self, name)!r}; pass the backend itself. "
                    "Pickling keeps only the name of a real backend, so that no credential is stored."
                )
            check_backend(getattr(self, name), name)
        if sum([self.backend is not None, self.design_for is not None, uses_torch(self.device)]) > 1:
            names = Setting("backend"), ", ", Setting("design_for"), " and ", Setting("device")
            raise ValueError(Message(*names, " each say where the search runs. Set one of them."))
        if unknown := sorted(set(self.backend_options or {}).difference(_BACKEND_OPTIONS)):
            raise ValueError(
                f"backend_options takes {', '.join(_BACKEND_OPTIONS)}; got {', '.join(unknown)}."
            )
