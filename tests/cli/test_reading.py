"""How the commands read files, and what they say of it."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import qiskit_autoqml as aq
from qiskit_autoqml.cli.console import Console

QUICK = "--generations 1 --qubits 2"
# For tests that need only some fitted model: library maps take a tenth of the default search's time.
SMALL = "--generations 1 --families library"


def predictions(done):
    return pd.read_csv(io.StringIO(done.out), skip_blank_lines=False)["prediction"].fillna("").tolist()


@pytest.mark.parametrize(
    ("setting", "spelt"),
    [
        (aq.Setting("num_layers"), "--layers"),
        (aq.Setting("day_first", True), "--day-first"),
        (aq.Setting("day_first", False), "--no-day-first"),
        (aq.Setting("target", "leaf kind"), "--target 'leaf kind'"),
        (aq.Setting("target", 0), "--target 0"),
        (aq.Setting("warm_start", False), "warm_start=False"),
    ],
)
def test_settings_are_spelt_as_the_commands_options(setting, spelt):
    console = Console(False, False, frozenset({"layers", "day_first", "target"}))
    assert console.spelt(ValueError(aq.Message("Column 'n_jobs': ", setting))) == f"Column 'n_jobs': {spelt}"


def test_a_column_named_like_a_setting_keeps_its_name(cli, iris):
    frame = iris.rename(columns={"sl": "num_layers"}).astype({"num_layers": object})
    frame.loc[3, "num_layers"] = "size=many"
    frame.to_csv("iris.csv", index=False)
    error = cli("fit iris.csv", 1).err
    assert "column 'num_layers' should hold numbers, but has 'size=many' on line 5" in error
    assert "--missing" in error


def test_fit_always_prints_the_target_and_the_classes(cli, iris, digits):
    counts = "3 classes: setosa (50), versicolor (50), virginica (50)."
    assert f"column 'species', has {counts}" in cli(f"fit iris.csv {SMALL} --quiet").out
    assert "column 'pw', runs from 0.1 to 2.5" in cli(f"fit iris.csv {SMALL} --target pw --quiet").out
    done = cli(f"fit scans {SMALL} --size 8 --json")
    assert done.json["classes"] == dict(zip("01", np.bincount(digits[1]).tolist(), strict=True))


def test_a_repeated_id_keeps_meaningless_labels_at_chance(cli):
    rng, people = np.random.default_rng(0), np.arange(240) // 4
    voices = pd.DataFrame(rng.normal(size=(60, 3))[people] + rng.normal(0, 0.05, (240, 3))).add_prefix("x")
    voices.assign(id=people, ill=rng.integers(0, 2, 60)[people]).to_csv("voices.csv", index=False)

    def baseline(options):
        done = cli(f"fit voices.csv {SMALL} --holdout 0.5 --json {options}")
        return done.json["held_out"]["models"]["tuned RBF SVC"]["score"], "--no-groups" in done.err

    (grouped, noted), (leaky, still_noted) = baseline(""), baseline("--no-groups")
    assert (noted, still_noted) == (True, False)
    assert grouped < 0.7 < leaky


def test_predict_reads_as_fit_did_and_keeps_every_line(cli):
    rows = [f"{k * k}.500|{k % 5 or -9}|{'trés' if k > 15 else 'peu'}\n" for k in range(31, 0, -1)]
    Path("t.csv").write_text("mass|age|größe\n" + "".join(rows), "cp1252")
    cli(f"fit t.csv {QUICK} --decimal , --encoding cp1252 --missing -9 --drop age --out m.aqml")
    Path("new.csv").write_text("mass|größe\n900.500|\n\n2.500|\n-9|\n|\n", "cp1252")
    expected = aq.load_model("m.aqml").predict(pd.DataFrame({"mass": [900500, 2500, np.nan]})).tolist()
    assert expected[:2] == ["trés", "peu"]
    assert predictions(cli("predict m.aqml new.csv")) == [expected[0], "", *expected[1:], ""]
    assert cli("predict m.aqml new.csv --json").json["predictions"][1] == {"prediction": None}
    assert predictions(cli("predict m.aqml new.csv --decimal ."))[0] == "peu"
    Path("new.csv").write_text("GRÖSSE|mass\ntrés|900.700\npeu|2.700\n|3.000\n", "utf-8")
    scored = cli("evaluate m.aqml new.csv --json").json["data"]
    assert (scored["score"], scored["rows"]) == (1, 2)


def test_evaluate_reads_only_the_models_columns(cli, iris):
    iris.assign(code=iris["species"].str[:3]).to_csv("t.csv", index=False)
    cli(f"fit t.csv {SMALL} --target species --drop code --out m.aqml")
    assert "code" not in cli("evaluate m.aqml t.csv").err
    iris.drop(columns="pl").to_csv("t.csv", index=False)
    assert "lacks 1 column that the model needs: 'pl'" in cli("evaluate m.aqml t.csv", 1).err
    iris.drop(columns="species").to_csv("t.csv", index=False)
    assert "Add a column with the labels" in cli("evaluate m.aqml t.csv", 1).err


def test_skipped_lines_reach_neither_the_model_nor_the_report(cli, iris):
    Path("t.csv").write_text(f"For Dr Secret\n{iris.to_csv(index=False)}Ask secret@example.org\n")
    done = cli(f"fit t.csv {SMALL} --out m.aqml --report r.html --json")
    with zipfile.ZipFile("m.aqml") as archive:
        saved = b"".join(map(archive.read, archive.namelist())).decode("latin-1")
    for text in (saved, Path("r.html").read_text("utf-8"), json.dumps(done.json)):
        assert "below the data: line 153" in text
        assert "secret" not in text.lower()


def test_doubtful_folders_are_settled_by_an_option(cli, digits):
    Path("scans/train").rename("scans/40X")
    Path("scans/test").rename("scans/100X")
    assert "--class-folder" in cli("fit scans", 1).err
    assert list(cli(f"fit scans {SMALL} --size 8 --class-folder 1 --json").json["classes"]) == ["0", "1"]


def fruit(colours):
    """fruit/NAME/*.png, saved as RGB."""
    rng = np.random.default_rng(0)
    for name, colour in colours.items():
        Path("fruit", name).mkdir(parents=True)
        for number in range(12):
            pixels = np.array(colour) + rng.integers(0, 40, (8, 8, 1))
            Image.fromarray(pixels.astype(np.uint8)).save(f"fruit/{name}/{number}.png")


def test_colour_is_kept_when_the_files_have_it(cli):
    # Both have the same grey level.
    fruit({"red": (196, 0, 0), "green": (0, 100, 0)})
    fit = "fit fruit --size 8 --generations 1 --out m.aqml --force --json"
    assert cli(fit).json["held_out"]["score"] == 1
    assert predictions(cli("predict m.aqml fruit")) == ["green"] * 12 + ["red"] * 12
    assert cli("evaluate m.aqml fruit --json").json["data"]["score"] == 1
    for option in ("--paper", "--no-colour"):
        cli(f"{fit} {option}")
        assert aq.load_model("m.aqml").image_size_ == (8, 8)
        assert len(predictions(cli("predict m.aqml fruit"))) == 24
    assert aq.load_data("fruit", size=8).data.shape == (24, 8, 8)


def test_grey_files_saved_as_rgb_stay_grey(cli):
    fruit({"dark": (40, 42, 40), "light": (160, 160, 163)})
    cli(f"fit fruit --size 8 {SMALL} --out m.aqml")
    assert aq.load_model("m.aqml").image_size_ == (8, 8)


def test_groups_reach_evaluate_from_python(cli):
    people = np.arange(80) // 4
    frame = pd.DataFrame({"patient": people, "x": np.random.default_rng(0).normal(size=80), "y": people % 2})
    frame.to_csv("t.csv", index=False)
    table = aq.load_table("t.csv")
    result = aq.evaluate(aq.AutoQSVC(generations=1, num_qubits=1), table.data, table.target, test=0.25)
    assert set(np.bincount(people[result.predictions.index])) == {0, 4}


def test_a_list_of_images_is_scored_on_the_column_that_it_was_fitted_on(cli, digits):
    files = sorted(Path("scans").rglob("*.png"))
    labels = np.array([int(file.parent.name) for file in files])
    frame = pd.DataFrame({"file": files, "digit": labels, "checked": 1 - labels})
    frame[::2].to_csv("train.csv", index=False)
    frame[1::2].to_csv("test.csv", index=False)
    cli(f"fit train.csv {QUICK} --size 8 --target digit --out m.aqml")
    for data in ("test.csv", "scans/test"):
        assert cli(f"evaluate m.aqml {data} --json").json["data"]["score"] > 0.8


def test_a_model_of_unnamed_columns_is_scored_on_a_named_target(cli, iris):
    X, y = iris.iloc[:, :4].to_numpy(), iris["species"]
    aq.save_model(model := aq.AutoQSVC(generations=1, num_qubits=2).fit(X, y), "m.aqml")
    iris[["species", *iris.columns[:4]]].to_csv("t.csv", index_label="id")
    assert cli("evaluate m.aqml t.csv --target species --json").json["data"]["score"] == model.score(X, y)
