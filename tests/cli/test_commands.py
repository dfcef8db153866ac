"""Every command, in process, against the Python API."""

import ast
import csv
import errno
import io
import os
import runpy
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import qiskit_autoqml as aq
from qiskit_autoqml.cli.predict import as_cell

FIT = "fit iris.csv --generations 2 --qubits 3"
# For tests that need only some fitted model: library maps take a tenth of the default search's time.
SMALL = "--generations 1 --families library"


def table(text):
    return pd.read_csv(io.StringIO(text))


def test_the_command_line_uses_only_public_names():
    for file in Path(aq.__file__).with_name("cli").glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("qiskit_autoqml."):
                assert node.module.startswith("qiskit_autoqml.cli"), file
            if isinstance(node, ast.Attribute):
                assert not node.attr.startswith("_") or node.attr.endswith("__"), (file, node.attr)


def test_fit_then_predict_matches_python(cli, iris):
    done = cli(f"{FIT} --seed 3 --out m.aqml")
    for expected in (
        "Pareto front",
        "not a test score",
        "Chosen circuit",
        "tuned RBF SVC",
        "of the 150 rows",
    ):
        assert expected in done.out
    assert "Left out column 'id'" in done.err
    assert "--keep" in done.err
    X, y = iris.iloc[:, :4], iris["species"]
    python = aq.evaluate(aq.AutoQSVC(generations=2, num_qubits=3, random_state=3), X, y, None, 3, test=0.25)
    assert f"{python.score:.3f}" in done.out

    iris[["pw", "species", "sl", "pl", "sw"]].to_csv("new.csv", sep=";", decimal=",", index=False)
    answers = table(cli("predict m.aqml new.csv --proba").out)
    assert list(answers) == ["prediction", "proba_setosa", "proba_versicolor", "proba_virginica"]
    assert answers["prediction"].tolist() == python.models[0].predict(X).tolist()
    np.testing.assert_allclose(answers.iloc[:, 1:], python.models[0].predict_proba(X), atol=1e-6)
    assert cli("predict m.aqml new.csv --json").json["predictions"][0] == {"prediction": "setosa"}

    again = cli("evaluate m.aqml iris.csv --json").json
    assert again["held_out"]["score"] == python.score
    assert (again["data"]["score"], again["data"]["rows"]) == (python.score, len(python.predictions))


def test_the_papers_front_is_printed_once_for_each_complexity(cli, iris):
    line = "fit iris.csv --paper --generations 40"
    front = pd.DataFrame(cli(f"{line} --json").json["pareto_front"])
    printed = [row.split()[0] for row in cli(line).out.split("\n\n")[1].splitlines() if row[0].isdigit()]
    assert list(map(int, printed)) == sorted(front.groupby("complexity")["search_score"].idxmax())
    assert len(printed) < len(front)


def test_a_circuit_is_folded_to_fit_a_terminal_and_not_a_pipe(cli, iris, monkeypatch):
    def drawn_width():
        out = cli("fit iris.csv --paper --generations 2 --holdout 0").out
        return max(map(len, out.split("Chosen circuit:")[1].split("\n\n")[0].splitlines()))

    monkeypatch.setenv("COLUMNS", "60")
    assert drawn_width() > 60
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert drawn_width() <= 60


def test_holdout_zero_trains_on_every_row_and_claims_no_score(cli, iris):
    done = cli(f"fit iris.csv {SMALL} --holdout 0 --out m.aqml --json").json
    assert (done["held_out"], done["rows"]["trained"]) == (None, 150)
    assert "none can test it" in cli("evaluate m.aqml iris.csv").out


def test_groups_stay_on_one_side(cli, iris):
    iris.assign(plant=np.arange(150) // 5).to_csv("iris.csv", index=False)
    cli(f"fit iris.csv {SMALL} --groups plant --out m.aqml")
    tested = aq.load_model("m.aqml").metadata_["evaluation"]["predictions"]["index"]
    assert set(np.bincount(np.array(tested) // 5)) == {0, 5}


@pytest.mark.parametrize("options", ["--paper", "--model eqc", "--model eqc --paper --feature-map zz"])
def test_other_models_save_and_predict(cli, iris, options):
    cli(f"fit iris.csv --generations 2 --class-weight setosa=2 --out m.aqml {options}")
    expected = aq.load_model("m.aqml").predict(iris.iloc[:, :4])
    assert table(cli("predict m.aqml iris.csv").out)["prediction"].tolist() == expected.tolist()


def test_a_continuous_target_is_never_classified_silently(cli, iris):
    done = cli(f"fit iris.csv {SMALL} --target pw --json --out m.aqml")
    assert (done.json["model"], done.json["held_out"]["metric"]) == ("AutoQSVR", "r2")
    assert "continuous" in done.err
    assert "regressor" in cli("predict m.aqml iris.csv --proba", 2).err
    iris.assign(price=np.arange(150) * 7 % 149).to_csv("iris.csv", index=False)
    assert "--model qsvr" in cli(f"fit iris.csv {SMALL} --model qsvc", 1).err
    iris.assign(age=np.arange(150) % 30).to_csv("iris.csv", index=False)
    assert "Say which" in cli(FIT, 2).err


def test_split_folders_are_honoured_without_leaking_copies(cli, digits):
    shutil.copy("scans/train/0/00.png", "scans/test/0/copy.png")
    done = cli("fit scans --generations 1 --size 16 --out m.aqml --json").json
    assert done["rows"]["trained"] == 40
    assert 15 <= done["rows"]["tested"] <= 20
    assert "not scored" in " ".join(done["held_out"]["notes"])

    together = table(cli("predict m.aqml scans --proba").out).set_index("file")
    model, images = aq.load_model("m.aqml"), aq.load_images("scans", size=16, labelled=False)
    assert together.index.tolist() == images.filenames.tolist()
    np.testing.assert_allclose(together.iloc[:, 1:], model.predict_proba(images.data), atol=1e-6)
    alone = table(cli(f"predict m.aqml {together.index[7]} --proba").out).set_index("file")
    assert alone.equals(together.iloc[[7]])

    Path("scans/bad.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    failed = cli("predict m.aqml scans", 1)
    assert ("bad.png" in failed.err, "--skip-unreadable" in failed.err, failed.out) == (True, True, "")
    assert len(table(cli("predict m.aqml scans --skip-unreadable").out)) == 61


def test_a_model_from_arrays_reads_files_at_its_own_size(cli, digits):
    images, y = digits
    np.savez(
        "d.npz", train_images=images[:40], train_labels=y[:40], test_images=images[40:], test_labels=y[40:]
    )
    assert cli("fit d.npz --generations 1 --out m.aqml --json").json["rows"]["trained"] == 40
    answers = table(cli("predict m.aqml scans/test --proba").out)
    rows = [int(Path(file).stem) for file in answers["file"]]
    expected = aq.load_model("m.aqml").predict_proba(images[rows] / 255)
    np.testing.assert_allclose(answers.iloc[:, 2:], expected, atol=1e-5)
    aq.save_model(aq.AutoQSVC(generations=1).fit(images, y), "bytes.aqml")
    assert "pixel values from 0 to 240" in cli("predict bytes.aqml scans", 1).err


def test_batches_are_bounded_and_add_up_to_the_folder(cli, digits):
    for number in range(20):
        Path(f"scans/test/0/notes{number}.txt").write_text("clutter")
    batches = list(aq.load_image_batches("scans", size=8, batch_size=7))
    assert [len(batch.data) for batch in batches] == [7] * 7 + [11]
    whole = aq.load_images("scans", size=8, labelled=False)
    np.testing.assert_array_equal(np.concatenate([batch.data for batch in batches]), whole.data)


@pytest.mark.parametrize("named", [True, False])
def test_models_saved_in_python_predict(cli, iris, named):
    X = iris.iloc[:, :4] if named else iris.iloc[:, :4].to_numpy()
    aq.save_model(
        model := aq.AutoQSVC(generations=1, families=["library"], random_state=0).fit(X, iris["species"]),
        "m.aqml",
    )
    iris.to_csv("new.csv", index=False)
    assert table(cli("predict m.aqml new.csv").out)["prediction"].tolist() == model.predict(X).tolist()
    assert "only if these are new" in cli("evaluate m.aqml new.csv").out


def test_csv_holds_no_formula_and_keeps_numbers(cli, iris):
    labels = {"setosa": "=1+1", "versicolor": '@SUM(A1,"x")', "virginica": "-1"}
    iris.replace(labels).to_csv("iris.csv", index=False)
    cli(f"fit iris.csv {SMALL} --out m.aqml")
    cells = {row[0] for row in csv.reader(io.StringIO(cli("predict m.aqml iris.csv").out))}
    assert cells == {"prediction", "'=1+1", '\'@SUM(A1,"x")', "-1"}
    assert [as_cell(cell) for cell in (-2.5, "-1e3", "+", "-2+3", " =A1")] == [
        -2.5,
        "-1e3",
        "+",
        "'-2+3",
        "' =A1",
    ]


def test_evaluate_in_time_order_never_tests_the_first_rows(cli, iris):
    iris.sample(frac=1, random_state=0).iloc[:120].drop_duplicates().to_csv("timed.csv", index=False)
    done = cli(f"evaluate timed.csv {SMALL} --splits 2 --time-order --json").json["held_out"]
    assert done["splits"] == 2
    assert 76 <= done["rows"] <= 80


def test_evaluate_report_and_export(cli, iris):
    done = cli("evaluate iris.csv --model eqc --generations 1 --splits 2 --scoring f1_macro --json").json[
        "held_out"
    ]
    assert (done["splits"], done["rows"], done["metric"]) == (2, 150, "f1_macro")
    score = cli(f"fit iris.csv {SMALL} --out m.aqml --json").json["held_out"]["score"]
    cli("report m.aqml")
    assert f"Held-out accuracy<b>{score:.3f}" in Path("report.html").read_text("utf-8")
    cli("export m.aqml c.qpy c.qasm c.svg p.py --select 0")
    X = iris.iloc[:, :4]
    assert (runpy.run_path("p.py")["predict"](X) == aq.load_model("m.aqml").select(0).predict(X)).all()
    assert Path("c.qasm").read_text().startswith("OPENQASM 3")


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("fit absent.csv", 1, "no file or folder"),
        ("fit iris.csv --out old.aqml", 1, "--force"),
        ("fit iris.csv --out nowhere/m.aqml", 1, "Cannot write"),
        ("fit iris.csv --report nowhere/r.html", 1, "Cannot write"),
        ("fit iris.csv --out iris.csv --force", 2, "named twice"),
        ("fit iris.csv --target specie", 1, "Did you mean 'species'"),
        ("fit iris.csv --generations 0", 2, "whole number from 1"),
        ("fit iris.csv --holdout 1", 2, "below 1"),
        ("fit iris.csv --scoring auc", 2, "roc_auc"),
        ("fit iris.csv --model eqc --kernel overlap", 2, "does not apply"),
        ("fit iris.csv --scoring f1", 2, "f1_macro"),
        ("predict iris.csv old.aqml", 2, "model comes first"),
        ("fit iris.csv --model qsvr", 1, "needs numbers"),
        ("fit iris.csv --reducer cae", 2, "for images"),
        ("fit iris.csv --class-weight rose=2", 2, "setosa"),
        ("fit iris.csv --estimate", 2, "needs --backend"),
        ("fit iris.csv --backend air", 2, "no backend's name"),
        ("predict old.aqml iris.csv", 1, "not a complete"),
        ("predict absent.aqml iris.csv", 1, "absent.aqml"),
        ("export old.aqml c.txt", 2, ".qasm"),
    ],
)
def test_mistakes_get_a_message_before_any_search(cli, iris, line, code, words):
    Path("old.aqml").write_text("precious")
    with mock.patch("qiskit_autoqml.model.search_run.run_search", side_effect=AssertionError):
        done = cli(line, code)
    assert (words in done.err, done.out, Path("old.aqml").read_text()) == (True, "", "precious")


def test_a_backend_runs_only_the_held_out_rows(cli, iris):
    quoted = cli(f"{FIT} --backend aer --estimate --json").json
    assert (quoted["backend"]["submitted"], "score" in quoted["backend"]) == (False, False)
    done = cli(f"{FIT} --backend aer --json").json
    assert done["pareto_front"] == cli(f"{FIT} --design-for aer --json").json["pareto_front"]
    assert done["backend"]["executions"] == quoted["backend"]["executions"] > 0
    assert done["backend"]["score"] == pytest.approx(done["held_out"]["score"], abs=0.1)
    refused = cli(f"{FIT} --backend aer --budget 1 --out m.aqml", 3)
    assert ("--budget" in refused.err, "Chosen circuit" in refused.out) == (True, True)
    assert "Nothing was submitted" in cli("predict m.aqml iris.csv --backend aer --estimate").out
    measured = table(cli("predict m.aqml iris.csv --backend aer --shots 4000 --proba").out)
    assert (measured["prediction"] == table(cli("predict m.aqml iris.csv").out)["prediction"]).mean() > 0.9
    search = cli(f"{FIT} --backend aer --search-on-backend --estimate --json").json["backend"]
    assert search["executions"] > 10 * done["backend"]["executions"]


def test_searching_on_a_backend_is_a_choice_and_has_a_budget(cli, iris):
    iris[::6].to_csv("iris.csv", index=False)
    line = "fit iris.csv --paper --qubits 1 --layers 1 --generations 1 --backend aer --search-on-backend"
    assert cli(f"{line} --budget 5", 3).out == ""
    assert cli(f"{line} --shots 100 --json --out m.aqml").json["backend"]["jobs"] > 3


def test_a_real_device_comes_from_the_saved_account_and_has_a_budget(cli, iris, monkeypatch, tmp_path):
    runtime = pytest.importorskip("qiskit_ibm_runtime")
    from qiskit_ibm_runtime.accounts import AccountNotFoundError
    from qiskit_ibm_runtime.fake_provider import FakeManilaV2

    from qiskit_autoqml.cli.backends import find_backend

    assert find_backend("fake_manila").name == find_backend("FakeManilaV2").name == "fake_manila"
    assert "fake_manila" in cli(f"{FIT} --backend fake_manilla", 2).err
    cli("fit iris.csv --model eqc --generations 1 --design-for fake_manila --out e.aqml")
    assert (0, 1) in aq.load_model("e.aqml").coupling_map
    monkeypatch.setattr(runtime, "QiskitRuntimeService", service := mock.Mock())
    service.return_value.backend.return_value = FakeManilaV2()
    # Only the budget takes it for a billed device; it is still a local simulator.
    monkeypatch.setattr(aq.Budget, "for_backend", lambda _, budget: aq.Budget.resolve(budget, billed=True))
    assert "budget of 120 s" in cli(f"{FIT} --backend ibm_test --shots 100000", 3).err
    service.return_value.backend.assert_called_once_with("ibm_test")
    service.side_effect = AccountNotFoundError("Unable to find account.")
    assert "save_account" in cli(f"{FIT} --backend ibm_test", 1).err


def test_a_scheduler_spreads_the_search_and_changes_nothing(cli, iris):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp", "processes": False}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        spread = cli(f"{FIT} --scheduler {cluster.scheduler_address} --json").json
        assert cluster.scheduler.n_tasks > 1
    assert spread == cli(f"{FIT} --json").json


@pytest.mark.parametrize("spare_room", [True, False])
def test_a_full_disk_loses_no_result(cli, iris, monkeypatch, tmp_path, spare_room):
    (spare := tmp_path / "spare").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(spare))
    full = OSError(errno.ENOSPC, "No space left on device")
    with mock.patch.object(os, "fsync", side_effect=[full, None if spare_room else full]):
        done = cli(f"fit iris.csv {SMALL} --out m.aqml", 1)
    assert "Held-out accuracy" in done.out
    assert "Chosen circuit" in done.out
    assert "Cannot save the model to m.aqml: No space left on device." in done.err
    assert not Path("m.aqml").exists()
    if spare_room:
        rescued = next(spare.glob("*/m.aqml"))
        assert str(rescued) in done.err
        assert "Held-out accuracy" in cli(f"evaluate {rescued}").out
        with mock.patch.object(os, "fsync", side_effect=full):
            done = cli(f"evaluate {rescued} --report r.html", 1)
        assert ("Held-out accuracy" in done.out, "r.html: No space left" in done.err) == (True, True)
    else:
        assert not list(spare.iterdir())
