import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine

import qiskit_autoqml
from qiskit_autoqml import AutoQSVC

X, y = load_wine(return_X_y=True)
MAKERS = ["AutoQSVC", "AutoQSVC.paper", "AutoQSVR", "EQC"]


def make(name, **settings):
    kind, _, method = name.partition(".")
    estimator = getattr(qiskit_autoqml, kind)
    return (getattr(estimator, method) if method else estimator)(**{"random_state": 0, **settings})


def assert_same(a, b):
    pd.testing.assert_frame_equal(a.history_, b.history_, check_exact=True)
    pd.testing.assert_frame_equal(a.pareto_front_, b.pareto_front_, check_exact=True)
    assert np.array_equal(a.predict(X), b.predict(X))


@pytest.mark.parametrize("name", MAKERS)
def test_extending_by_checkpoint_or_warm_start_equals_an_unbroken_run(name, tmp_path):
    unbroken = make(name, generations=7).fit(X, y)
    first = make(name, generations=3, checkpoint=tmp_path / "run").fit(X, y)
    seen = []
    assert_same(
        make(name, generations=7, checkpoint=tmp_path / "run", callback=seen.append).fit(X, y), unbroken
    )
    assert_same(
        make(name, generations=7, checkpoint=tmp_path / "run", callback=seen.append).fit(X, y), unbroken
    )
    assert [row["generation"] for row in seen] == [4, 5, 6, 7]
    assert_same(first.set_params(generations=7, warm_start=True, checkpoint=None).fit(X, y), unbroken)


def test_resumes_after_kill_during_a_write(tmp_path):
    script = f"""
import os
from sklearn.datasets import load_wine
from qiskit_autoqml import AutoQSVC
from qiskit_autoqml.evolution import run
run._SECONDS_BETWEEN_CHECKPOINTS = 0
def arm(row):
    if row["generation"] == 5:
        os.fsync = lambda _: os.kill(os.getpid(), 9)
model = AutoQSVC(generations=9, random_state=0, checkpoint={str(tmp_path / "run")!r}, callback=arm)
model.fit(*load_wine(return_X_y=True))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    seen = []
    resumed = make("AutoQSVC", generations=9, checkpoint=tmp_path / "run", callback=seen.append).fit(X, y)
    assert seen[0]["generation"] == 6
    assert_same(resumed, make("AutoQSVC", generations=9).fit(X, y))


def test_an_unseeded_search_resumes_with_its_own_seed(tmp_path):
    first, second = (AutoQSVC(generations=2, checkpoint=tmp_path / "run").fit(X, y) for _ in range(2))
    assert_same(first, second)


def test_other_data_or_settings_are_refused_and_the_file_is_kept(tmp_path):
    path = tmp_path / "run"
    model = make("AutoQSVC", generations=1, checkpoint=path).fit(X, y)
    saved = path.read_bytes()
    with pytest.raises(ValueError, match="different data"):
        model.fit(X + 1e-9, y)
    with pytest.raises(ValueError, match="different kernel, random_state"):
        make("AutoQSVC", checkpoint=path, kernel="projected", random_state=1).fit(X, y)
    with pytest.raises(ValueError, match=r"previous fit.*different data"):
        model.set_params(checkpoint=None, warm_start=True).fit(X, y[::-1])
    assert path.read_bytes() == saved
    path.write_text("my notes")
    with pytest.raises(ValueError, match="not a complete qiskit-autoqml checkpoint"):
        AutoQSVC(checkpoint=path).fit(X, y)
    assert path.read_text() == "my notes"


def test_an_unwritable_checkpoint_fails_before_the_search(tmp_path):
    with pytest.raises(FileNotFoundError, match="Cannot write"):
        AutoQSVC(checkpoint=tmp_path / "absent" / "run", callback=pytest.fail).fit(X, y)


def test_ctrl_c_keeps_the_best_so_far():
    def press(row):
        if row["generation"] == 4:
            signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        model = make("AutoQSVC.paper", callback=press).fit(X, y)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert model.stop_reason_ == "interrupted"
    assert_same(model, make("AutoQSVC.paper", generations=4).fit(X, y))
