import numpy as np
import pandas as pd
import pytest

from qiskit_autoqml.readers.tables import files as table_files
from qiskit_autoqml.readers.tables.load import load_table

ROWS = 30
rng = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "Größe": np.where(np.arange(ROWS) % 7 == 0, np.nan, rng.normal(0, 3, ROWS).round(2)),
        "mass": rng.integers(500, 5000, ROWS).astype(float),
        "site": rng.choice(["Café, east", "None", "l'île; west"], ROWS),
        "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, ROWS), "D"),
        "kind": rng.choice(["fern", "moss"], ROWS),
    }
)


def csv(frame=CLEAN, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def below_header(line):
    return csv().replace("\n", f"\n{line}\n", 1)


@pytest.fixture
def load(tmp_path):
    def write_and_load(content, *arguments, **options):
        (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_table(tmp_path / "t.csv", *arguments, **options)

    return write_and_load


def assert_clean(table, named=True):
    assert table.target.tolist() == CLEAN["kind"].tolist()
    data = table.data if named else table.data.set_axis(CLEAN.columns[:-1], axis=1)
    pd.testing.assert_frame_equal(data, CLEAN.iloc[:, :-1], check_dtype=False)
    assert [dtype.kind for dtype in data.dtypes] == ["f", "f", "O", "M"]


SAVED = {
    "plain": csv(),
    "tabs": csv(sep="\t"),
    "bars": csv(sep="|"),
    "german": csv(sep=";", decimal=",", date_format="%d.%m.%Y").encode("cp1252"),
    "quoted decimal commas": csv(decimal=","),
    "byte-order mark": csv().encode("utf-8-sig"),
    "utf-16": csv(sep="\t").encode("utf-16"),
    "combining accents": csv().replace("é", "e\u0301"),
    "windows lines": csv().replace("\n", "\r\n"),
    "old mac lines": csv().replace("\n", "\r"),
    "question marks": csv(na_rep="?"),
    "dashes": csv(na_rep="-"),
    "spreadsheet errors": csv(na_rep="#DIV/0!"),
    "title": "Survey, spring 2024\n\n" + csv(),
    "padded title": "Survey;;;;\nExported;2024-05-01;;;\n;;;;\n" + csv(sep=";", decimal=","),
    "empty rows": below_header(",,,,\n  \n") + ",,,,\n",
    "units": below_header("cm,g,,date,"),
    "group names": "body,,where,,\n" + csv(),
    "total and footnote": csv() + "Total,99,,,\nSource: field notes\n",
    "empty last column": csv().replace("\n", ",\n"),
    "day first": csv(date_format="%d/%m/%Y"),
    "month first": csv(date_format="%m/%d/%y"),
    "month names": csv(date_format="%d %b %Y"),
    "thousands": csv(CLEAN.assign(mass=CLEAN["mass"].map("{:,.0f}".format))),
    "unit in cells": csv(CLEAN.assign(mass=CLEAN["mass"].map("{:.0f} g".format))),
    "pandas index": CLEAN.to_csv(),
    "r row names": CLEAN.to_csv(index_label=False),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_clean_table(load, way):
    assert_clean(load(SAVED[way]))


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}, {"sep": "\t", "decimal": ","}])
def test_no_header(load, options):
    table = load(csv(header=False, **options))
    assert_clean(table, named=False)
    assert table.target_name == "column_5"


def test_workbook_and_parquet(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame([["Survey"]]).to_excel(book, sheet_name="Cover", index=False, header=False)
        CLEAN.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=2)
        book.sheets["Data"]["A1"] = "Survey"
    CLEAN.to_parquet(tmp_path / "t.parquet")
    for name in ("t.xlsx", "t.parquet"):
        assert_clean(load_table(tmp_path / name))
    with pytest.raises(ValueError, match="no sheet 'Other'"):
        load_table(tmp_path / "t.xlsx", sheet="Other")
    for name in ("t.xlsx", "t.parquet"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:900])
        with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
            load_table(tmp_path / name)


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("Deë Féfô-Geçrütâ", "utf-8"), ("Deë Féfô-Geçrütâ", "cp1252"), ("да конечно", "cp1251")],
)
def test_encodings(load, word, encoding):
    assert load(("x,y\n" + f"1.5,{word}\n2.5,b\n" * 9).encode(encoding)).target[0] == word


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("0,1,2\n" + "0.5,1.5,0\n" * 9, ["0", "1"], 9),
        ("400,402,404,kind\n" + "0.5,0.7,0.2,a\n0.1,0.3,0.2,b\n" * 9, ["400", "402", "404"], 18),
        ("400,402,404,kind\n" + "0.5,0.7,0.2,1\n" * 9, ["400", "402", "404"], 9),
        ("cap,stem,kind\n" + "x,s,p\nb,t,e\n" * 9, ["cap", "stem"], 18),
        ("x,s,p\nb,t,e\n" * 9, ["column_1", "column_2"], 18),
        ("  1.5   2.5 a\n 10.5 200.5 b\n" * 9, ["column_1", "column_2"], 18),
        ("tags,x,x,kind\n" + "a|b,1.5,2.5,p\n" * 9, ["tags", "x", "x.1"], 9),
        ("kids,site,kind\nmany,a,p\n" + "1,a,p\n2,b,q\nmany,a,p\n1,b,p\n" * 3, ["kids", "site"], 13),
    ],
)
def test_headers(load, content, names, rows):
    data = load(content).data
    assert (list(data), len(data)) == (names, rows)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no data rows"),
        (below_header("1.5,about 7,x,2024-01-01,fern"), "'mass' should hold numbers.*'about 7' on line 2"),
        ("5.1,about 3,1.4,a\n" + "4.5,3.5,1.5,b\n" * 20, "'about 3' on line 1"),
        (csv() + "1.5,70", "line 32 has 2 cells"),
        (csv() + "1,5,70,x,2024-01-01,fern", "line 32 has 6 cells"),
        (csv() + '1.5,70,x,2024-01-01,"fern\n1.5,70,x,2024-01-01,moss\n', "unclosed quote"),
        (csv() + "1.5,70,x,2024-02-31,fern", "'2024-02-31' on line 32"),
        ("d,y\n01/02/2024,a\n03/02/2024,b\n", "day_first"),
        ('x,y\n"1,234",a\n"2,500",b\n', "decimals or thousands"),
        ("x,remark\n1.5,\n2.5,\n3.5,odd\n", "mostly empty"),
        (b"PK\x03\x04\x14\x00\x08\x08", "not a text file"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_faults_are_named(load, content, message):
    with pytest.raises(ValueError, match=message):
        load(content)


def test_options_settle_what_is_ambiguous(load):
    content = 'x,d,z,y\n"1,234",01/02/2024,-999,01\n"2,500",03/02/2024,5,1\n'
    table = load(content, decimal=",", day_first=True, missing="-999")
    assert table.data["x"].tolist() == [1.234, 2.5]
    assert table.data["d"].dt.day.tolist() == [1, 3]
    assert table.data["z"].isna().tolist() == [True, False]
    assert table.target.tolist() == ["01", "1"]
    assert load(content, decimal=".", day_first=False).data["x"].tolist() == [1234, 2500]


def test_target_groups_and_missing_labels(load):
    table = load(csv(), "GRÖSSE", groups="site", drop="seen")
    labelled = CLEAN.dropna()
    assert (table.target_name, list(table.data)) == ("Größe", ["mass", "kind"])
    assert table.target.tolist() == labelled["Größe"].tolist()
    assert table.groups.tolist() == labelled["site"].tolist()
    assert "Left out 5 rows with no value in 'Größe': line 2, 9" in table.notes[0]
    with pytest.raises(ValueError, match="Did you mean 'kind'"):
        load(csv(), "kinds")


LABELS = np.repeat([0, 1, 2], 40)
NUMBERS = {
    "counter": np.arange(120),
    "per_class": np.tile(np.arange(40), 3),
    "class_blocks": 1000 * LABELS + np.tile(np.arange(40), 3),
    "name": [f"Person {n}" for n in range(120)],
    "PatientID": np.repeat(np.arange(40) * 37, 3),
    "Sample code number": rng.choice(10**6, 120, replace=False),
}
MEASURES = {
    "income": rng.choice(10**6, 120, replace=False),
    "month": np.arange(120) % 12,
    "age": np.sort(rng.integers(18, 80, 120)),
    "lipid": rng.choice(900, 120, replace=False),
    "mass index": rng.normal(25, 3, 120),
    "ward_id": np.arange(120) % 3,
}


@pytest.mark.parametrize("shuffled", [False, True])
def test_ids_are_left_out_and_measurements_stay(load, shuffled):
    frame = pd.DataFrame(MEASURES | NUMBERS | {"y": LABELS})
    content = csv(frame.sample(frac=1, random_state=0) if shuffled else frame)
    table = load(content)
    assert list(table.data) == list(MEASURES)
    assert all(f"Left out column {name!r}" in " ".join(table.notes) for name in NUMBERS)
    assert list(load(content, keep=NUMBERS).data) == [*MEASURES, *NUMBERS]


def test_prediction_matches_by_name(load):
    columns = load(csv()).columns
    other = CLEAN.assign(extra="?").iloc[:, ::-1].rename(columns=str.upper)
    for names in (columns, list(CLEAN)[:-1]):
        for rows in (slice(None), slice(0, 1), slice(3, 5)):
            table = load(csv(other[rows]), columns=names)
            assert table.target is None
            pd.testing.assert_frame_equal(
                table.data, CLEAN.iloc[rows, :-1].reset_index(drop=True), check_dtype=False
            )
    with pytest.raises(ValueError, match="lacks 1 column that the model needs: 'mass'"):
        load(csv(CLEAN.drop(columns="mass")), columns=columns)


def test_prediction_keeps_the_kinds_of_training(load):
    columns = load("code,seen,y\n" + "07,25/03/2024,a\nB2,26/03/2024,b\n" * 5).columns
    data = load("seen,code\n01/02/2024,07\n", columns=columns).data
    assert data.iloc[0].tolist() == ["07", pd.Timestamp("2024-02-01")]
    assert load("07,01/02/2024\n", columns=columns).data.equals(data)
    with pytest.raises(ValueError, match="should hold numbers"):
        load("x,z\nlow,1\n", columns={"x": "number", "z": "number"})


@pytest.mark.parametrize("target", [1, 3])
def test_prediction_without_a_header(load, target):
    frame = pd.DataFrame(
        {"id": rng.choice(10**7, ROWS), "a": rng.normal(size=ROWS), "b": rng.normal(size=ROWS)}
    )
    frame.insert(target, "y", np.arange(ROWS) % 2)
    trained = load(csv(frame, header=False), target)
    assert trained.data.shape == (ROWS, 2)
    for names in [trained.columns] + [list(trained.data)] * (target == 3):
        for absent in ([], ["y"], ["y", "id"]):
            for rows in (1, ROWS):
                data = load(csv(frame.drop(columns=absent)[:rows], header=False), columns=names).data
                pd.testing.assert_frame_equal(data, trained.data[:rows])
    with pytest.raises(ValueError, match="no header and 5 columns"):
        load("9,2,3,4,5\n", columns=trained.columns)


def test_a_gap_in_the_last_column_does_not_shift_a_row_without_a_header(load):
    columns = {"y": "target", "a": "number", "b": "number"}
    np.testing.assert_array_equal(load("1,2.5,\n", columns=columns).data, [[2.5, np.nan]])


def test_limits(load):
    with pytest.raises(ValueError, match="limit of 10,000,000 rows"):
        load(b"1,2\n" * (table_files.MAX_ROWS + 2))
    with pytest.raises(ValueError, match="limit of 100,000 columns"):
        load(b"1," * table_files.MAX_COLUMNS + b"1\n")
