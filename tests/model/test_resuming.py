import copy
import errno
import os
import signal
import subprocess
import sys
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.moo.sms import SMSEMOA
from pymoo.operators.crossover.hux import HalfUniformCrossover
from pymoo.operators.crossover.ux import UniformCrossover
from qiskit.circuit import ParameterVector, QuantumCircuit
from sklearn.datasets import load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import qiskit_autoqml
from qiskit_autoqml import AutoQSVC, ConvAutoencoder
from qiskit_autoqml.kernel_search import front
from qiskit_autoqml.support.archive import write_archive

X, y = load_wine().data[::2, :5], load_wine().target[::2]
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
model.fit(load_wine().data[::2, :5], load_wine().target[::2])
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


@pytest.fixture
def ctrl_c():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


@pytest.mark.parametrize("name", MAKERS)
def test_ctrl_c_keeps_the_best_so_far_and_then_raises(name, ctrl_c):
    model = make(name, generations=9, callback=lambda row: row["generation"] == 2 and ctrl_c())
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert model.stop_reason_ == "interrupted"
    assert_same(model, make(name, generations=2).fit(X, y))


@pytest.mark.parametrize("name", ["AutoQSVC.paper", "EQC"])
@pytest.mark.parametrize(
    "run", [cross_validate, qiskit_autoqml.evaluate, partial(qiskit_autoqml.evaluate, test=0.3)]
)
def test_ctrl_c_ends_a_cross_validation(name, run, ctrl_c):
    seen = []
    with pytest.raises(KeyboardInterrupt):
        run(make(name, generations=9, callback=lambda row: seen.append(row) or ctrl_c()), X, y)
    assert len(seen) == 1


def test_ctrl_c_while_the_final_svm_is_solved_keeps_the_search(ctrl_c, monkeypatch):
    solve = front.solve_exactly
    monkeypatch.setattr(front, "solve_exactly", lambda *problem: ctrl_c() or solve(*problem))
    model = make("AutoQSVC.paper", generations=3)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert (model.stop_reason_, len(model.history_)) == ("generations", 3)


def test_a_second_ctrl_c_does_not_wait(ctrl_c):
    model = make("AutoQSVC.paper", callback=lambda _: ctrl_c() or ctrl_c())
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert not hasattr(model, "front_")


def test_a_failed_checkpoint_write_is_reported_and_the_search_goes_on(tmp_path, monkeypatch):
    make("AutoQSVC.paper", generations=1, checkpoint=tmp_path / "run").fit(X, y)
    saved = (tmp_path / "run").read_bytes()
    monkeypatch.setattr(os, "fsync", mock.Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    with pytest.warns(RuntimeWarning, match="checkpoint .* could not be written .No space") as warned:
        model = make("AutoQSVC.paper", generations=4, checkpoint=tmp_path / "run").fit(X, y)
    assert model.notes_ == [str(warning.message) for warning in warned]
    assert_same(model, make("AutoQSVC.paper", generations=4).fit(X, y))
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [saved]


def f_score(estimator, X, y, beta):
    return fbeta_score(y, estimator.predict(X), beta=beta, average="macro")


class FScore:
    def __init__(self, beta):
        self.beta, self.calls = beta, 0

    def __call__(self, estimator, X, y):
        self.calls += 1
        return f_score(estimator, X, y, self.beta)


@pytest.mark.parametrize(
    "scorer",
    [
        lambda beta: lambda estimator, X, y: f_score(estimator, X, y, beta),
        lambda beta: partial(f_score, beta=beta),
        lambda beta: make_scorer(lambda a, b: fbeta_score(a, b, beta=beta, average="macro")),
        FScore,
    ],
)
def test_a_checkpoint_tells_scorers_apart(scorer, tmp_path):
    settings = {"population": 4, "children": 2, "num_qubits": 2, "checkpoint": tmp_path / "run"}
    model = make("AutoQSVC.paper", generations=1, scoring=scorer(1), **settings).fit(X, y)
    assert len(model.set_params(generations=2).fit(X, y).history_) == 2
    assert len(model.set_params(generations=3, scoring=scorer(1)).fit(X, y).history_) == 3
    with pytest.raises(ValueError, match=r"different scoring\."):
        model.set_params(scoring=scorer(2)).fit(X, y)


@pytest.mark.parametrize(
    "function",
    [
        lambda power: lambda rows: rows**power,
        lambda power: (lambda rows: rows, lambda rows: -rows)[power - 1],
        lambda power: partial(np.multiply, np.full(5, power)),
    ],
)
def test_a_checkpoint_tells_the_functions_in_a_reducer_apart(function, tmp_path):
    def fit(power):
        reducer = make_pipeline(StandardScaler(), FunctionTransformer(function(power)))
        return make("AutoQSVC.paper", generations=1, reducer=reducer, checkpoint=tmp_path / "run").fit(X, y)

    assert_same(fit(1), fit(1))
    with pytest.raises(ValueError, match=r"different reducer\."):
        fit(2)


def test_a_format_1_checkpoint_with_a_scoring_function_resumes(tmp_path):
    scorer, seen = partial(f_score, beta=1), []
    model = make("AutoQSVC.paper", generations=1, population=4, children=2, scoring=scorer).fit(X, y)
    fields = {name: getattr(model.progress_, name) for name in ("seed", "history", "state")}
    identity = {key: text for key, text in model.progress_.identity.items() if "definition" not in key}
    write_archive(tmp_path / "run", "checkpoint", 1, fields | {"identity": identity})
    model.set_params(generations=2, checkpoint=tmp_path / "run", callback=seen.append).fit(X, y)
    assert [row["generation"] for row in seen] == [2]
    with pytest.raises(ValueError, match="different scoring"):
        model.set_params(scoring=partial(f_score, beta=2)).fit(X, y)


@pytest.mark.parametrize("name", ["AutoQSVC.paper", "EQC"])
def test_resuming_reuses_the_trained_autoencoder(name, tmp_path, monkeypatch):
    digits = load_digits(n_class=2)
    images, labels = digits.images[:40], digits.target[:40]
    reducer = make_pipeline(ConvAutoencoder(epochs=2), PCA(4))
    unbroken = make(name, generations=2, reducer=reducer).fit(images, labels)
    first = make(name, generations=1, reducer=reducer, checkpoint=tmp_path / "run").fit(images, labels)
    monkeypatch.setattr(ConvAutoencoder, "_train", None)
    for settings in ({}, {"checkpoint": None, "warm_start": True}):
        resumed = copy.copy(first).set_params(generations=2, **settings).fit(images, labels)
        assert np.array_equal(resumed.predict_proba(images), unbroken.predict_proba(images))


def own_map(axis):
    block = QuantumCircuit(1, name="block")
    getattr(block, axis)(ParameterVector("x", 1)[0], 0)
    circuit = QuantumCircuit(1)
    circuit.append(block.to_gate(), [0])
    return [circuit]


@pytest.mark.parametrize(
    ("name", "make_value", "arguments"),
    [
        ("algorithm", lambda size: SMSEMOA(pop_size=size), (4, 5)),
        (
            "algorithm",
            lambda kind: NSGA2(pop_size=4, crossover=kind()),
            (UniformCrossover, HalfUniformCrossover),
        ),
        ("initial_circuits", own_map, ("rx", "ry")),
        ("gates", set, (["ry", "cz", "rz"], ["ry", "cz"])),
    ],
)
def test_the_search_space_is_told_apart_and_the_model_saves(name, make_value, arguments, tmp_path):
    def fit(argument, generations):
        settings = {name: make_value(argument), "num_qubits": 1, "checkpoint": tmp_path / "run"}
        return make("AutoQSVC", generations=generations, **settings).fit(X[:60, :1], y[:60])

    fit(arguments[0], 1)
    qiskit_autoqml.save_model(model := fit(arguments[0], 2), tmp_path / "model")
    loaded = qiskit_autoqml.load_model(tmp_path / "model")
    assert np.array_equal(loaded.predict_proba(X[:, :1]), model.predict_proba(X[:, :1]))
    pd.testing.assert_frame_equal(loaded.pareto_front_, model.pareto_front_)
    with pytest.raises(ValueError, match=f"different {name}"):
        fit(arguments[1], 3)
