import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from qiskit.circuit.library import zz_feature_map
from sklearn.datasets import load_digits, load_iris
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from qiskit_autoqml import EQC, AutoQSVC, AutoQSVR, ConvAutoencoder, load_model, save_model
from qiskit_autoqml.circuits.circuit import Circuit, Gate
from qiskit_autoqml.circuits.gates import RY, H
from qiskit_autoqml.support import archive

X, y = load_iris(return_X_y=True)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(
    ward=np.resize(["x", "y", None], 150),
    day=pd.date_range("2020-01-01", periods=150)[np.arange(150) * 7 % 150],
)
NAMES = np.array(["=a", "b", "ç"], dtype=object)[y]
IMAGES, DIGITS = load_digits().images[:60], load_digits().target[:60] % 2 == 0
QUICK = {"generations": 2, "random_state": 0}
CASES = {
    "qsvc": (AutoQSVC(class_weight={"=a": 1, "b": 2, "ç": 1}, kernel="projected", **QUICK), FRAME, NAMES),
    "paper": (AutoQSVC.paper(**QUICK), IMAGES, DIGITS),
    "qsvr": (AutoQSVR(**QUICK), X[::3, :3], X[::3, 3]),
    "eqc": (EQC(coupling_map=[(0, 1), (1, 2)], **QUICK), FRAME, NAMES),
    "eqc-paper": (EQC.paper(feature_map=zz_feature_map(4), **QUICK), X, y),
    "autoencoder": (AutoQSVC(reducer=ConvAutoencoder(epochs=2), **QUICK), IMAGES, DIGITS),
    "pipeline": (AutoQSVC(reducer=make_pipeline(StandardScaler(), SelectKBest(k=3), PCA(2)), **QUICK), X, y),
    "supervised": (EQC(reducer=LinearDiscriminantAnalysis(), **QUICK), X, y),
}
FORMAT_1 = Path(__file__).parent / "format_1"


def outputs(model, data):
    return getattr(model, "predict_proba", model.predict)(data)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, (model, data, target) in CASES.items():
        save_model(model.fit(data, target), folder / name)
    return folder


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_model_is_whole(name, saved):
    (model, data, target), loaded = CASES[name], load_model(saved / name)
    assert np.array_equal(loaded.predict(data), model.predict(data))
    assert np.array_equal(outputs(loaded.select(0), data), outputs(model.select(0), data))
    pd.testing.assert_frame_equal(loaded.pareto_front_, model.pareto_front_, check_exact=True)
    pd.testing.assert_frame_equal(loaded.history_, model.history_, check_exact=True)
    assert len(loaded.set_params(warm_start=True, generations=3).fit(data, target).history_) == 3


def test_predictions_are_identical_in_a_new_process(saved):
    script = (
        "import pickle, sys; from qiskit_autoqml import load_model\n"
        "models = [(load_model(path), data) for path, data in pickle.load(sys.stdin.buffer)]\n"
        "pickle.dump([getattr(m, 'predict_proba', m.predict)(data) for m, data in models], sys.stdout.buffer)"
    )
    request = pickle.dumps([(saved / name, data) for name, (_, data, _) in CASES.items()])
    answers = pickle.loads(
        subprocess.run([sys.executable, "-c", script], input=request, stdout=subprocess.PIPE).stdout
    )
    for answer, (model, data, _) in zip(answers, CASES.values(), strict=True):
        assert np.array_equal(answer, outputs(model, data))


@pytest.mark.parametrize("name", [name for name in CASES if name != "supervised"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_format_1_models_still_open(name):
    model, expected = (
        load_model(FORMAT_1 / f"{name}.aqml"),
        json.loads((FORMAT_1 / "outputs.json").read_text()),
    )
    np.testing.assert_allclose(outputs(model, CASES[name][1][::25]), expected[name], atol=1e-9)
    assert len(model.history_) == 2
    assert len(model.select(0).predict(CASES[name][1])) == len(CASES[name][1])
    assert len(model.set_params(warm_start=True, generations=3).fit(*CASES[name][1:]).history_) == 3


@pytest.mark.parametrize("name", ["qsvc", "paper", "eqc"])
def test_format_1_checkpoints_still_resume(name, tmp_path):
    (tmp_path / "run").write_bytes((FORMAT_1 / f"{name}.checkpoint").read_bytes())
    seen = []
    model = {"qsvc": AutoQSVC, "paper": AutoQSVC.paper, "eqc": EQC}[name]
    model(generations=3, random_state=0, checkpoint=tmp_path / "run", callback=seen.append).fit(X, y)
    assert [row["generation"] for row in seen] == [3]


def rewritten(path, target, change):
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(target, "w") as copy:
        for name in source.namelist():
            copy.writestr(name, change(name, source.read(name)))
    return target


def test_damaged_newer_and_oversized_files_are_refused(saved, tmp_path, monkeypatch):
    whole, path = (saved / "qsvc").read_bytes(), tmp_path / "model"
    for broken in (b"", whole[:100], whole[:-30], whole[:300] + bytes(50) + whole[350:], pickle.dumps(1)):
        path.write_bytes(broken)
        with pytest.raises(ValueError, match="not a complete qiskit-autoqml model file"):
            load_model(path)
    with pytest.raises(ValueError, match=r"format 3.*Upgrade"):
        load_model(
            rewritten(saved / "qsvc", path, lambda _, data: data.replace(b'"format": 2', b'"format": 3'))
        )
    with pytest.raises(ValueError, match="is a checkpoint file"):
        load_model(FORMAT_1 / "qsvc.checkpoint")
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(ValueError, match="the limit for a model file"):
        load_model(saved / "qsvc")


def test_loading_runs_no_code(saved, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    np.save(pickled := io.BytesIO(), np.array([MakesFolder()]), allow_pickle=True)
    for change in (
        lambda name, data: pickled.getvalue() if name == "0.npy" else data,
        lambda name, data: data.replace(b'"record": "Circuit"', b'"record": "os.mkdir"'),
    ):
        with pytest.raises(ValueError, match="model"):
            load_model(rewritten(saved / "qsvc", tmp_path / "model", change))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("column", "value"), [(0, 99), (1, 500), (1, -1), (2, 500), (3, 10**6)])
def test_a_circuit_that_points_outside_itself_never_reaches_compiled_code(column, value, tmp_path):
    model = AutoQSVC(**QUICK).fit(X, y)
    model.front_.finalists[model.chosen_].circuit.gates[0, column] = value
    save_model(model, tmp_path / "model")
    with pytest.raises(ValueError, match="valid model"):
        load_model(tmp_path / "model")


@pytest.mark.parametrize(
    ("gate", "formula"),
    [
        *(
            (Gate(RY, 0, feature=0, scale=1.0), text)
            for text in ("x0.real", "open('f')", "x0 +", "x0 + 9**9**9", 7)
        ),
        (Gate(RY, 0, feature=0, scale=1.0), "x999999999"),
        (Gate(RY, 0, feature=1, scale=1.0), "x0"),
        (Gate(RY, 0, feature=0, scale=np.nan), "x0"),
        (Gate(H, 0, feature=0), "x0"),
    ],
)
def test_a_bad_formula_anywhere_on_the_front_is_refused(gate, formula, saved, tmp_path):
    model = load_model(saved / "paper")
    finalists = model.front_.finalists
    finalists.append(replace(finalists[0], circuit=Circuit.from_gates(1, [gate], [formula])))
    save_model(model, tmp_path / "model")
    with pytest.raises(ValueError, match="valid model"):
        load_model(tmp_path / "model")


@pytest.mark.parametrize(("name", "words"), [("qsvc", "of 150 training rows"), ("eqc", "no training rows")])
def test_the_header_says_which_rows_a_file_holds(name, words, saved):
    with zipfile.ZipFile(saved / name) as file:
        assert words in json.loads(file.read("manifest.json"))["notice"]
        lengths = [len(np.load(io.BytesIO(file.read(member)))) for member in file.namelist()[1:]]
    assert (150 in lengths) == (name == "qsvc")


def test_nothing_is_overwritten_unasked_or_by_a_failed_save(saved, tmp_path):
    path = tmp_path / "model"
    path.write_text("precious")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        save_model(CASES["qsvc"][0], path)
    with_code = AutoQSVC(reducer=FunctionTransformer(lambda rows: rows), **QUICK).fit(X, y)
    with pytest.raises(ValueError, match="holds only data"):
        save_model(with_code, path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]


def test_settings_changed_after_fit_do_not_change_the_saved_model(tmp_path):
    for model, change in (
        (EQC.paper(zz_feature_map(4), **QUICK), {"feature_map": "rx"}),
        (AutoQSVC(**QUICK), {"kernel": "projected", "reducer": "pca"}),
    ):
        expected = model.fit(X, y).predict_proba(X)
        save_model(model.set_params(**change), tmp_path / "model", overwrite=True)
        assert np.array_equal(load_model(tmp_path / "model").predict_proba(X), expected)
