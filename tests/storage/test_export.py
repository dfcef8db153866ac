"""Exports, checked against Qiskit's importers and against the model's own predictions."""

import json
import re
import runpy
import subprocess
import sys
from dataclasses import replace
from itertools import cycle, pairwise

import numpy as np
import pandas as pd
import pytest
from qiskit import qasm3, qpy
from qiskit.circuit.library import zz_feature_map
from qiskit.quantum_info import SparsePauliOp, Statevector
from qiskit_machine_learning.algorithms import QSVC
from sklearn.datasets import load_digits, load_iris, make_classification
from sklearn.preprocessing import StandardScaler

import qiskit_autoqml as aq
from qiskit_autoqml.circuits.circuit import Circuit, Gate
from qiskit_autoqml.circuits.gates import CX, GATES, RX, RY, RYY, RZ, H

IRIS = load_iris(return_X_y=True)
HOSTILE = '"""\nraise SystemExit(7) # \\ $x$ é'
# For tests that need only some fitted model: library maps take a tenth of the default search's time.
SMALL = {"generations": 1, "families": ["library"], "random_state": 0}
pytestmark = pytest.mark.filterwarnings("ignore:.*This file holds the features")


def using(model, gates, qubits, formulas=()):
    """A fitted model with these gates in place of its evolved ones."""
    row = model.chosen_
    if isinstance(model, aq.EQC):
        model.front_.candidates[row]["circuit"] = Circuit.from_gates(model.model_.circuit.num_qubits, gates)
    else:
        model.front_.finalists[row] = replace(
            model.front_.finalists[row], circuit=Circuit.from_gates(qubits, gates, formulas)
        )
    return model.select(row)


def mixed_gates(model, qubits=3):
    """Every rotation, with offsets, on features that the model has kept."""
    rng, features = np.random.default_rng(0), model.front_.features
    return [
        Gate(
            kind,
            qubit,
            feature=rng.choice([-1, *features, *features]),
            scale=rng.random(),
            offset=rng.random(),
        )
        for kind in (RY, RZ, RX, RY)
        for qubit in range(qubits)
    ]


def entanglers(model, pairs):
    """Every two-qubit gate in turn, between layers of rotations."""
    kinds = [kind for kind, gate in enumerate(GATES) if gate.num_qubits == 2]
    feature, around = model.front_.features[0], mixed_gates(model, np.max(pairs) + 1)
    angles = [(feature, 0.4, 0.3) if GATES[kind].axes else () for kind in kinds]
    middle = [Gate(kind, *pair, *angle) for kind, angle, pair in zip(cycle(kinds), cycle(angles), pairs)]
    return [*around, *middle, *around]


def exported(model, tmp_path):
    aq.export_numpy(model, tmp_path / "predictor.py", overwrite=True)
    return runpy.run_path(str(tmp_path / "predictor.py"))


def assert_same(model, predictor, X, tolerance=1e-8):
    assert predictor["predict"](X).tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(predictor["predict_proba"](X), model.predict_proba(X), atol=tolerance)


@pytest.mark.parametrize("kernel", ["fidelity", "overlap", "projected"])
@pytest.mark.parametrize("classes", [2, 4])
def test_predictor_agrees_for_every_kernel(kernel, classes, tmp_path):
    X, y = make_classification(120, 6, n_informative=4, n_classes=classes, random_state=0)
    model = aq.AutoQSVC(generations=1, kernel=kernel, num_qubits=4, random_state=0).fit(X, y)
    model = using(model, mixed_gates(model), 3)
    assert_same(model, exported(model, tmp_path), np.random.default_rng(0).normal(0, 4, (500, 6)))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("kernel", "qubits", "needs_rows"),
    [("fidelity", 2, False), ("overlap", 3, False), ("fidelity", 7, True), ("projected", 2, True)],
)
def test_predictor_holds_training_rows_only_if_it_must_and_then_says_so(
    kernel, qubits, needs_rows, classes, tmp_path, recwarn
):
    X, y = make_classification(200, 6, n_informative=4, n_classes=classes, flip_y=0.3, random_state=0)
    model = aq.AutoQSVC(kernel=kernel, max_cluster=1, **SMALL).fit(X, y)
    model = using(model, mixed_gates(model, qubits), qubits)
    predictor, header = exported(model, tmp_path), (tmp_path / "predictor.py").read_text()[:200]
    assert_same(model, predictor, X)
    stored = np.concatenate(
        [v.real.ravel() for v in predictor["MODEL"].values() if isinstance(v, np.ndarray)]
    )
    assert np.isin(model.encode(X), stored).all(axis=1).any() == needs_rows
    count = f"features of {len(model.qsvc_.support_)} training rows"
    assert (count if needs_rows else "no training rows") in header
    assert any(count in str(warning.message) for warning in recwarn) == needs_rows


@pytest.mark.parametrize("kernel", ["fidelity", "overlap", "projected"])
@pytest.mark.parametrize(
    "pairs", [[(1, 0)] * 6, [(0, 4), (5, 2), (4, 7), (2, 5), (7, 0), (1, 4)], list(pairwise(range(8)))]
)
def test_predictor_runs_entangled_circuits(kernel, pairs, tmp_path):
    X, y = make_classification(150, 6, n_informative=4, n_classes=3, flip_y=0.3, random_state=0)
    model = aq.AutoQSVC(kernel=kernel, max_cluster=1, **SMALL).fit(X, y)
    model = using(model, entanglers(model, pairs), np.max(pairs) + 1)
    predictor = exported(model, tmp_path)
    assert_same(model, predictor, X * 1.1)
    predictor["predict"].__globals__.update(_BLOCK_VALUES=3000, _SUPPORT_AMPLITUDES=3000)
    assert_same(model, predictor, X[:30])


@pytest.mark.parametrize("kind", [aq.AutoQSVC, aq.EQC])
def test_every_circuit_of_a_default_search_exports(kind, tmp_path):
    X = np.random.default_rng(0).uniform(0, 2 * np.pi, (150, 2))
    y = aq.ExactKernel(feature_map=zz_feature_map(2)).evaluate(X, X[:1])[:, 0] > 0.2
    model = kind(generations=2, random_state=0).fit(X, y)
    models = list(map(model.select, range(len(model.pareto_front_))))
    assert any(one.model_.circuit.num_entanglers for one in models)
    for one in models:
        assert_same(one, exported(one, tmp_path), X)


def test_predictor_takes_any_one_qubit_gate_and_any_formula(tmp_path):
    model = aq.AutoQSVC(**SMALL).fit(*IRIS)
    a, b = model.front_.features[:2]
    gates = [Gate(H, 0), Gate(RZ, 0, feature=0, scale=0.7), Gate(RY, 1, feature=1, scale=1.0)]
    model = using(model, gates, 2, [f"(3.1 - x{a}) * (3.1 - x{b})", f"-atan(x{b} / 2) ** 2 + sign(x{a})"])
    assert_same(model, exported(model, tmp_path), IRIS[0])


def test_predictor_reads_raw_tables_and_keeps_text_as_data(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({HOSTILE: rng.normal(size=90), "kind": rng.choice(["a", HOSTILE, "NA", None], 90)})
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 999, 90), "D")
    y = np.where(X[HOSTILE] + (X["kind"] == "a") + (X["day"].dt.year > 2020) > 1, HOSTILE, "plain")
    X.iloc[::9, 0], X.iloc[::11, 2] = np.nan, pd.NaT
    model = aq.AutoQSVC(generations=1, max_cluster=1, reducer="pca", random_state=0).fit(X, y)
    predictor = exported(model, tmp_path)
    assert_same(model, predictor, X)
    assert "SystemExit" not in (tmp_path / "predictor.py").read_text()
    with pytest.raises(ValueError, match="lacks columns"):
        predictor["predict"](X.iloc[:, 1:])

    # As csv.DictReader gives them, in a process that can import nothing of ours.
    records = X.iloc[:, ::-1].astype(object).where(X.notna(), "").map(str).to_dict("records")
    script = (
        "import json, sys; sys.modules.update(dict.fromkeys(['qiskit_autoqml', 'qiskit', 'pandas']));"
        "import predictor; print(json.dumps(predictor.predict(json.load(sys.stdin)).tolist()))"
    )
    options = {"input": json.dumps(records), "capture_output": True, "text": True, "cwd": tmp_path}
    done = subprocess.run([sys.executable, "-c", script], check=True, **options)
    assert json.loads(done.stdout) == model.predict(X).tolist()


@pytest.mark.parametrize("reducer", ["auto", None, "cae"])
def test_predictor_takes_images_of_any_size(reducer, tmp_path):
    if reducer == "cae":
        pytest.importorskip("torch")
        reducer = aq.ConvAutoencoder(epochs=3)
    images, y = load_digits(n_class=3).images[:90] / 16, load_digits(n_class=3).target[:90]
    model = aq.AutoQSVC(generations=1, max_cluster=1, reducer=reducer, random_state=0).fit(images, y)
    predictor = exported(model, tmp_path)
    for rows in (images, np.kron(images, np.ones((3, 5)))[:, 1:], images[:, 1:, 2:]):
        assert_same(model, predictor, rows, 1e-3)


def test_predictor_for_regression_the_paper_and_eqc(tmp_path):
    X, y = IRIS
    regressor = aq.AutoQSVR(generations=1, max_cluster=1, random_state=0).fit(X[:, :3], X[:, 3])
    np.testing.assert_allclose(
        exported(regressor, tmp_path)["predict"](X[:, :3]), regressor.predict(X[:, :3])
    )
    paper = aq.AutoQSVC.paper(generations=2, num_qubits=1, random_state=0).fit(X, y)
    assert_same(paper, exported(paper, tmp_path), X)
    constant = using(paper, [Gate(RX, 0, offset=1.0)], 1)
    assert_same(constant, exported(constant, tmp_path), X)
    eqc = using(aq.EQC.paper(generations=2, random_state=0).fit(X, y), [Gate(RY, 1, offset=0.7)], 4)
    assert_same(eqc, exported(eqc, tmp_path), X * 1.1)
    eqc = using(eqc, [Gate(RYY, 3, 1, offset=0.7), Gate(CX, 2, 0)], 4)
    assert_same(eqc, exported(eqc, tmp_path), X)
    eqc = aq.EQC(generations=1, random_state=0).fit(X, y)
    assert {"wide", "deep"} <= set(eqc.pareto_front_.family)
    for row in range(len(eqc.pareto_front_)):
        assert_same(eqc.select(row), exported(eqc.select(row), tmp_path), X)


def test_predictor_refuses_what_it_cannot_hold(tmp_path):
    model = aq.AutoQSVC(max_cluster=1, **SMALL).fit(*IRIS)
    chain = [Gate(CX, *pair) for pair in pairwise(range(17))]
    gates = [Gate(RY, qubit, feature=model.front_.features[0], scale=0.1) for qubit in range(17)]
    with pytest.raises(ValueError, match=r"entangles 17.*--select"):
        exported(using(model, [*gates, *chain, *gates], 17), tmp_path)
    with pytest.raises(TypeError, match="got QSVC"):
        exported(QSVC(quantum_kernel=aq.ExactKernel(feature_map=zz_feature_map(4))).fit(*IRIS), tmp_path)
    scaled = aq.AutoQSVC(max_cluster=1, reducer=StandardScaler(), **SMALL).fit(*IRIS)
    with pytest.raises(ValueError, match="StandardScaler"):
        exported(scaled, tmp_path)
    assert not list(tmp_path.iterdir())
    cancelling = using(model, [*gates, *chain], 17)
    assert_same(cancelling, exported(cancelling, tmp_path), IRIS[0])


def test_qasm_and_qpy_keep_the_order_of_more_than_ten_parameters(tmp_path):
    X, y = make_classification(60, 30, random_state=0)
    X = pd.DataFrame(X, columns=[f"{HOSTILE}{k}" for k in range(30)])
    model = aq.AutoQSVC.paper(generations=1, random_state=0).fit(X, y)
    assert model.feature_map_.num_parameters > 10
    aq.export_qasm(model, tmp_path / "c.qasm")
    aq.export_qpy(model, tmp_path / "c.qpy")
    with open(tmp_path / "c.qpy", "rb") as file:
        (from_qpy,) = qpy.load(file)
    assert from_qpy.metadata["features"][0] == f"{HOSTILE}0"
    row = model.encode(X)[0]
    expected = Statevector(model.feature_map_.assign_parameters(row)).data
    for circuit in (from_qpy, qasm3.load(tmp_path / "c.qasm")):
        np.testing.assert_allclose(Statevector(circuit.assign_parameters(row)).data, expected, atol=1e-10)
    with pytest.raises(FileExistsError):
        aq.export_qasm(model, tmp_path / "c.qasm")


@pytest.mark.parametrize("feature_map", ["rx", "zz"])
def test_exported_eqc_gives_its_probabilities(feature_map, tmp_path):
    X, y = IRIS
    model = aq.EQC.paper(feature_map, generations=2, random_state=0).fit(X, y)
    model = using(model, [Gate(RYY, 0, 2, offset=0.9), Gate(RX, 3, offset=0.3)], 4)
    aq.export_qasm(model, tmp_path / "c.qasm")
    state = Statevector(qasm3.load(tmp_path / "c.qasm").assign_parameters(model.encode(X)[0]))
    observables = json.loads((tmp_path / "c.qasm").read_text().split("// observables:")[1])
    values = [state.expectation_value(SparsePauliOp.from_list(terms)).real for terms in observables]
    np.testing.assert_allclose(values, model.predict_proba(X[:1])[0], atol=1e-10)


@pytest.mark.parametrize("kind", [aq.AutoQSVC, aq.EQC])
def test_an_input_has_one_name_everywhere(kind, tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 14)), columns=list("abcdefghijklmn"))
    model = kind(generations=1, reducer=None, random_state=0).fit(X, X["m"] + X["d"] > 0)
    for row in (0, -1):
        one = model.select(row)
        circuit, names, values = one.model_.quantum_circuit, one.features_.names(), one.encode(X)
        assert [parameter.name for parameter in circuit.parameters] == [f"x[{k}]" for k in range(len(names))]
        assert values.shape[1] == len(names)
        aq.export_qasm(one, tmp_path / "c.qasm", overwrite=True)
        aq.export_picture(one, tmp_path / "c.tex", overwrite=True)
        qasm, latex = (tmp_path / "c.qasm").read_text(), (tmp_path / "c.tex").read_text()
        assert f"// features: {json.dumps(names)}" in qasm
        assert list(map(int, re.findall(r"input float\[64\] x_(\d+)", qasm))) == list(range(len(names)))
        for k, name in enumerate(names):
            assert np.corrcoef(values[:, k], X[name[0]])[0, 1] > 0.9
            assert f"x[{k}] = {name}" in aq.circuit_text(one)
            assert f"x_{{{k}}}" in latex
    assert latex.count(r"\begin{document}") == latex.count(r"\Qcircuit") == 1
    assert not re.search(r"\d\.\d{6}", latex)
