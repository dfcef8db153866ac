import copy
import math

import pytest
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

from qiskit_autoqml.hardware.backend_kinds import is_local
from qiskit_autoqml.hardware.budget import DEFAULT_SECONDS, Budget, BudgetError, Estimate


def test_estimates_add_and_print():
    total = sum([Estimate(10_000_000, 2), Estimate(8_400_000, 2)])
    assert (total.executions, total.jobs) == (18_400_000, 4)
    assert total.qpu_seconds == pytest.approx(8 + 6440)
    assert str(total) == "18,400,000 executions in 4 jobs, about 107 min of device time"


def test_only_known_simulators_are_free():
    for backend in (None, AerSimulator(), BasicSimulator(), GenericBackendV2(2), FakeManilaV2()):
        assert is_local(backend)
        assert Budget.for_backend(backend, None).seconds == math.inf

    class FakeSimulator:
        name = "aer_simulator"

    assert not is_local(FakeSimulator())
    assert Budget.for_backend(FakeSimulator(), None).seconds == DEFAULT_SECONDS


def test_spending_adds_up_across_copies_and_the_refusal_names_a_budget_that_suffices():
    budget = Budget(10)
    copy.deepcopy(budget).open_jobs({"job": Estimate(10_000, 1)}, lambda left: [0])
    with pytest.raises(BudgetError, match=r"10,000 executions.*budget=11 "):
        budget.check(Estimate(10_000, 1))
    assert budget.spent == Estimate(10_000, 1)
    budget.seconds = 11
    assert budget.allows(Estimate(10_000, 1))
    assert Budget.for_backend(None, budget) is budget


@pytest.mark.parametrize("seconds", [-1, math.nan, "60", False])
def test_a_budget_that_would_not_limit_is_refused(seconds):
    with pytest.raises(ValueError, match="number of seconds"):
        Budget.for_backend(None, seconds)
