import multiprocessing
import os
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.datasets import load_wine

from qiskit_autoqml import AutoQSVC, evaluate
from qiskit_autoqml.evolution import workers

X, y = load_wine(return_X_y=True)
SETTINGS = {"generations": 5, "random_state": 0}


@pytest.fixture(scope="module")
def alone():
    return AutoQSVC(**SETTINGS).fit(X, y)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as connected:
        yield connected


def assert_same(a, b):
    pd.testing.assert_frame_equal(a.pareto_front_, b.pareto_front_, check_exact=True)
    pd.testing.assert_frame_equal(a.history_, b.history_, check_exact=True)


def test_dask_gives_the_same_result_and_no_task_carries_the_data(client, alone, monkeypatch):
    executor, carried = client.get_executor(), []
    submit = executor.submit
    monkeypatch.setattr(executor, "submit", lambda *call: carried.append(call[2]) or submit(*call))
    assert_same(AutoQSVC(executor=executor, **SETTINGS).fit(X, y), alone)
    assert len(carried) > 20
    assert not any(carried)


def test_evaluate_spreads_its_splits(client):
    model = AutoQSVC(generations=1)
    spread = evaluate(model, X, y, splits=2, executor=client.get_executor())
    pd.testing.assert_frame_equal(spread.table, evaluate(model, X, y, splits=2).table, check_exact=True)


def test_a_killed_dask_worker_changes_nothing(client, alone):
    victim = next(iter(client.run(os.getpid).values()))

    def kill(row):
        if row["generation"] == 2:
            os.kill(victim, 9)

    assert_same(AutoQSVC(executor=client.get_executor(), callback=kill, **SETTINGS).fit(X, y), alone)


def test_a_broken_process_pool_is_reported_and_changes_nothing(alone):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        victim = pool.submit(os.getpid).result()

        def kill(row):
            if row["generation"] == 2:
                os.kill(victim, 9)

        with pytest.warns(RuntimeWarning, match="executor stopped working") as warned:
            model = AutoQSVC(executor=pool, callback=kill, **SETTINGS).fit(X, y)
    assert_same(model, alone)
    assert model.notes_ == [*(str(warning.message) for warning in warned), *alone.notes_]


def test_an_executor_that_is_shut_down_loses_no_search(alone):
    pool = ThreadPoolExecutor(1)
    with pytest.warns(RuntimeWarning, match="executor stopped working"):
        model = AutoQSVC(executor=pool, callback=lambda _: pool.shutdown(), **SETTINGS).fit(X, y)
    assert_same(model, alone)


def test_models_with_an_executor_clone_and_pickle(alone):
    with ThreadPoolExecutor(2) as pool:
        model = clone(AutoQSVC(executor=pool, **SETTINGS)).fit(X, y)
        assert model.executor is pool
        assert_same(pickle.loads(pickle.dumps(model)), alone)
    assert len(workers._received) <= workers._MOST_RECEIVED
