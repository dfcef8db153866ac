import pytest
from joblib import Parallel, cpu_count, delayed, parallel_config
from joblib.externals.loky import get_reusable_executor

from qiskit_autoqml.support import threads
from qiskit_autoqml.support.threads import thread_count


@pytest.mark.parametrize(("workers", "expected"), [(1, 8), (2, 1)])
def test_threads_of_a_parallel_search_do_not_each_take_every_core(monkeypatch, workers, expected):
    monkeypatch.setattr(threads, "_cores", lambda: 8)
    with parallel_config("threading"):
        assert thread_count(None) == 8
        counts = Parallel(workers)(delayed(thread_count)(n_jobs) for n_jobs in (None, 3, -2))
    assert counts == [expected, 3, 7]


def test_processes_of_a_parallel_search_share_the_cores(monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    counts = Parallel(2)(delayed(thread_count)(None) for _ in range(2))
    get_reusable_executor().shutdown()
    assert counts == [max(1, cpu_count() // 2)] * 2
