"""The plots and the HTML report."""

import base64
import io
import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.circuit.library import zz_feature_map
from qiskit_aer import AerSimulator
from qiskit_machine_learning.algorithms import QSVC
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import NotFittedError

import qiskit_autoqml as aq
from qiskit_autoqml.circuits.circuit import Circuit, Gate
from qiskit_autoqml.circuits.gates import RX, RY
from qiskit_autoqml.reporting.plots.circuit_layout import panels
from qiskit_autoqml.reporting.plots.probe import Probe

X, Y = load_iris(return_X_y=True)
QUICK = {"generations": 2, "random_state": 0}


def new_axes():
    return Figure().add_subplot()


def using(model, qubits, gates):
    row = model.chosen_
    model.front_.finalists[row] = replace(
        model.front_.finalists[row], circuit=Circuit.from_gates(qubits, gates)
    )
    return model.select(row)


CASES = {
    "qsvc": lambda: (aq.AutoQSVC(num_qubits=3, kernel="projected", **QUICK).fit(X, Y), Y),
    "paper": lambda: (aq.AutoQSVC.paper(num_qubits=2, num_layers=4, **QUICK).fit(X, Y), Y),
    "qsvr": lambda: (aq.AutoQSVR(num_qubits=3, **QUICK).fit(X, X[:, 0] * X[:, 2]), X[:, 0] * X[:, 2]),
    "eqc": lambda: (aq.EQC(**QUICK).fit(X, Y), Y),
    "eqc paper": lambda: (aq.EQC.paper("zz", **QUICK).fit(X[:, 2:], Y), Y),
    "no parameters": lambda: (using(aq.AutoQSVC(**QUICK).fit(X, Y), 1, [Gate(RX, 0, offset=1.0)]), Y),
    "no gates": lambda: (using(aq.AutoQSVC(**QUICK).fit(X, Y), 1, []), Y),
}


@pytest.mark.parametrize("case", CASES)
def test_every_plot_draws_on_the_given_axes_and_never_on_a_backend(case):
    model, y = CASES[case]()
    rows = X[:, -model.n_features_in_ :]
    expected = model.predict_proba(rows) if hasattr(model, "classes_") else model.predict(rows)[:, None]
    # With no budget, any job would raise.
    model = model.on_backend(AerSimulator(), budget=0)
    probe = Probe(model)
    np.testing.assert_allclose(probe.outputs(model.encode(rows)), expected, atol=1e-9)
    calls = [
        (aq.plot_pareto_front,),
        (aq.plot_convergence,),
        (aq.plot_circuit,),
        (aq.plot_qubit_contributions, rows),
        (aq.plot_feature_use, rows),
        (aq.plot_decision_boundary, rows, y),
        *([] if isinstance(model, aq.EQC) else [(aq.plot_kernel_matrix, rows, y)]),
    ]
    for plot, *arguments in calls:
        ax = new_axes()
        assert plot(model, *arguments, ax=ax) is ax
        assert ax.has_data()
    assert not pyplot.get_fignums()


def test_plots_show_what_the_model_uses():
    frame = pd.DataFrame(np.random.default_rng(0).normal(50, 5, (150, 2)), columns=["noise", "signal"])
    y = frame["signal"] > 50
    model = aq.AutoQSVC(reducer=None, **QUICK).fit(frame, y)
    model = using(model, 3, [Gate(RX, 0, offset=1.0), Gate(RY, 2, feature=1, scale=0.7)])
    bars = aq.plot_qubit_contributions(model, frame, ax=new_axes()).patches
    assert [bar.get_height() > 0.3 for bar in bars] == [False, False, True]
    ax = aq.plot_feature_use(model, frame, ax=new_axes())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["signal", "noise"]
    assert ax.patches[1].get_width() == 0
    ax = aq.plot_decision_boundary(model, frame, y, ax=new_axes())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("noise", "signal")
    np.testing.assert_allclose(ax.collections[0].get_paths()[0].vertices[:, 1], 50, atol=0.7)
    assert "not a test loss" in aq.plot_pareto_front(model, ax=new_axes()).get_ylabel()
    by_score = aq.plot_pareto_front(model, column="search_score", ax=new_axes())
    assert "not a test score" in by_score.get_ylabel()


@pytest.mark.parametrize("settings", [{}, {"reducer": None}, {"protocol": "paper", "num_qubits": 2}])
def test_the_pixel_map_finds_the_patch_that_holds_the_class(settings):
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    images = rng.normal(0, 0.1, (80, 8, 10))
    images[:, 1:3, 6:9] += y[:, None, None]
    model = aq.AutoQSVC(**settings, **QUICK).fit(images, y)
    use = aq.plot_feature_use(model, images, ax=new_axes()).images[1].get_array()
    assert use[1:3, 6:9].max() == 1


def test_convergence_says_when_its_gains_went_unused():
    model = aq.AutoQSVC(initial_circuits=zz_feature_map(4), families=[], generations=4, random_state=0)
    rows = model.fit(X, Y).pareto_front_.reset_index().groupby("origin")["index"].first()
    given, evolved = (
        aq.plot_convergence(model.select(rows[name]), ax=new_axes()) for name in ("given", "evolved")
    )
    assert "the choice (given) was there from the start" in given.get_legend_handles_labels()[1]
    assert evolved.get_legend() is None


def test_a_wide_table_shows_its_useful_column():
    wide = np.random.default_rng(0).normal(size=(80, 150))
    model = aq.AutoQSVC(reducer=None, num_qubits=2, **QUICK).fit(wide, wide[:, 140] > 0)
    assert aq.plot_feature_use(model, wide, ax=new_axes()).get_yticklabels()[0].get_text() == "column 140"


def test_plots_that_do_not_apply_say_why():
    with pytest.raises(NotFittedError):
        aq.plot_convergence(aq.AutoQSVC())
    with pytest.raises(ValueError, match="EQC has no kernel"):
        aq.plot_kernel_matrix(aq.EQC.paper(**QUICK).fit(X, Y), X)
    with pytest.raises(ValueError, match="needs two inputs"):
        aq.plot_decision_boundary(aq.AutoQSVC(**QUICK).fit(X[:, 3:], Y), X[:, 3:])


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_pictures_follow_their_extension(suffix, start, tmp_path):
    aq.export_picture(aq.AutoQSVC(num_qubits=8, **QUICK).fit(X, Y), path := tmp_path / f"c.{suffix}")
    assert path.read_bytes().startswith(start)


def test_a_wide_chain_is_cut_into_panels_that_show_every_gate():
    circuit = QuantumCircuit(45)
    for qubit in range(44):
        circuit.rzz(qubit + 1, qubit, qubit + 1)
    parts = panels(circuit)
    assert max(part.num_qubits for part in parts) <= 22
    assert {step.params[0] for part in parts for step in part.data} == set(range(1, 45))


def test_drawings_round_angles_and_leave_out_the_global_phase():
    circuit = QuantumCircuit(1, global_phase=(x := Parameter("x")))
    circuit.ry(0.123456789 * x, 0)
    text = aq.circuit_text(QSVC(quantum_kernel=aq.ExactKernel(feature_map=circuit)).fit(X[::10, :1], Y[::10]))
    assert "Ry(0.123*x)" in text
    assert "phase" not in text


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_complete_self_contained_and_keeps_text_as_text(tmp_path):
    labels = np.array(["$\\bad{$", "<script>x</script>", "_猫\x01"])[Y]
    frame = pd.DataFrame(X, columns=["<b>a</b>", "$x^$", "{{ 7*7 }}", "d"])
    result = aq.evaluate(aq.AutoQSVC(generations=1, reducer=None, random_state=41), frame, labels, test=0.3)
    aq.write_report(result, path := tmp_path / "r.html", frame, labels, notes=["<iframe>.png is a copy"])
    page = Page(path)
    assert not page.tags & {"script", "iframe", "link"}
    for expected in (f"{result.score:.3f}", "tuned RBF SVC", "<iframe>.png", "executions", aq.__version__):
        assert expected in page.text
    assert re.search(r"Seed\s*41", page.text)
    assert len(page.sources) == 9
    assert all(source.startswith("data:image/svg+xml;base64,") for source in page.sources)
    pictures = [ElementTree.parse(io.BytesIO(base64.b64decode(s.split(",")[1]))) for s in page.sources]
    drawn = {text for picture in pictures for text in picture.getroot().itertext()}
    assert {"$\\bad{$", "<script>x</script>", "$x^$"} <= drawn
    with pytest.raises(FileExistsError):
        aq.write_report(result, path)

    counts = [int(text.get_text()) for text in aq.plot_confusion_matrix(result, ax=new_axes()).texts]
    assert counts == pd.crosstab(result.predictions["true"], result.predictions["predicted"]).stack().tolist()


def test_a_report_without_held_out_rows_claims_no_test_score(tmp_path):
    digits = load_digits(n_class=2)
    model = aq.EQC(**QUICK).fit(digits.images[:60], digits.target[:60])
    aq.write_report(model, path := tmp_path / "r.html")
    assert "no test score" in Page(path).text
    assert "Held-out accuracy" not in Page(path).text
