import numpy as np
import pandas as pd
import pytest
from PIL import Image

from qiskit_autoqml.features.table_groups import table_groups
from qiskit_autoqml.readers.data import load_data
from qiskit_autoqml.readers.tables import table as table_files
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
    "german": csv(sep=";", decimal=",", date_format="%d.%m.%Y"),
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
    "single quotes": csv(quotechar="'", quoting=2),
    "spaces after commas": csv(sep="|").replace("Café, east", '"Café, east"').replace("|", ", "),
    "doubled line ends": csv().replace("\n", "\r\r\n"),
    "ctrl-z after the last label": csv().rstrip() + "\x1a",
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


@pytest.mark.parametrize(("word", "encoding"), [("Deë Féfô-Geçrütâ", "cp1252"), ("да конечно", "cp1251")])
def test_a_code_page_must_be_named(load, word, encoding):
    content = "x,y\n" + f"1.5,{word}\n2.5,b\n" * 9
    assert load(content).target[0] == load(content.encode(encoding), encoding=encoding).target[0] == word
    with pytest.raises(ValueError, match="name its encoding"):
        load(content.encode(encoding))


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
        (b"AB\x03\x04\x14\x00\x08\x08", "not a text file"),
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


def test_skipped_lines_are_noted_by_number_only(load):
    table = load("For Dr Secret only\n" + csv() + "Contact: secret@example.org, room 4\n")
    assert_clean(table)
    assert table.notes[:2] == ["Skipped above the data: line 1.", "Skipped below the data: line 33."]


def test_line_numbers_count_breaks_inside_cells(load):
    with pytest.raises(ValueError, match="'about 7' on line 4"):
        load(below_header('1.5,7,"two\nlines",2024-01-01,fern\n1.5,about 7,x,2024-01-01,fern'))


@pytest.mark.parametrize("gap", ["", ",,,,", "  ", ",".join(CLEAN)])
def test_prediction_keeps_a_row_for_each_line(load, gap):
    lines = csv().splitlines()
    table = load("\n".join([*lines[:3], gap, *lines[3:], ",,,,", "", ""]), columns=load(csv()).columns)
    assert np.flatnonzero(table.empty).tolist() == [2, ROWS + 1]
    assert table.data[table.empty].isna().all(axis=None)
    assert table.data["mass"][~table.empty].tolist() == CLEAN["mass"].tolist()


def test_prediction_keeps_a_last_row_with_only_a_name(load):
    data = load("site,x,z\nnorth,1,2\nsouth,3,4\nwest,5,6\neast,,\n", columns=["site", "x"]).data
    assert data["site"].tolist() == ["north", "south", "west", "east"]


@pytest.mark.parametrize(("first", "given"), [("1.250,5", {}), ("1.250", {"decimal": ","})])
def test_options_read_a_new_file_in_the_same_way(load, first, given):
    trained = load(f"x;z;y\n{first};-9;a\n2.500;4;b\n", missing=-9, **given)
    data = load("x,z\n8.500,-9\n", columns=trained.columns, **trained.options).data
    np.testing.assert_array_equal(data, [[8500, np.nan]])
    # This file shows its own decimal mark.
    data = load("x,z\n8.500,0.25\n", columns=trained.columns, **trained.options).data
    np.testing.assert_array_equal(data, [[8.5, 0.25]])


def test_a_workbooks_true_numbers_ignore_the_decimal_mark(tmp_path):
    pd.DataFrame({"x": [8.125, 1.375], "y": ["a", "b"]}).to_excel(tmp_path / "t.xlsx", index=False)
    assert load_table(tmp_path / "t.xlsx", decimal=",").data["x"].tolist() == [8.125, 1.375]
    texts = pd.DataFrame({"x": ["8.125", "1.375"], "z": ["0,5", "1,25"], "y": ["a", "b"]})
    texts.to_excel(tmp_path / "t.xlsx", index=False)
    assert load_table(tmp_path / "t.xlsx").data["x"].tolist() == [8125, 1375]


@pytest.mark.parametrize("numbers", [(1, 2, 3), (39, 40, 7), (5, 2)])
def test_a_header_of_sample_numbers(load, numbers):
    header = "Gene,Accession" + "".join(f",{number},call" for number in numbers)
    rows = [f"gene {k},A{k}x" + f",{k * 37 % 101},{'AP'[k % 3 > 0]}" * len(numbers) for k in range(40)]
    table = load("\n".join([header, *rows]))
    assert (len(table.data), set(table.target)) == (40, {"A", "P"})
    assert "samples are columns" in table.notes[0]


FEATURES = pd.DataFrame({"width": rng.normal(size=60).round(2), "mass": rng.integers(0, 900, 60)})
KINDS = np.array(["safe", "toxic"])[np.arange(60) % 2]


@pytest.mark.parametrize("name", ["label", "Target"])
def test_a_column_called_the_target_is_the_target(load, name):
    table = load(csv(pd.DataFrame({name: KINDS}).join(FEATURES)))
    assert (table.target.tolist(), list(table.data)) == (KINDS.tolist(), ["width", "mass"])


@pytest.mark.parametrize(
    ("name", "first", "header"),
    [("class", KINDS, True), ("Diagnosis", KINDS, True), ("x", KINDS, False), ("x", KINDS == "safe", False)],
)
def test_classes_in_the_first_column_are_not_passed_over(load, name, first, header):
    content = csv(pd.DataFrame({name: first}).join(FEATURES), header=header)
    with pytest.raises(ValueError, match=f"as in target='{name if header else 'column_1'}'"):
        load(content)
    assert load(content, -1).target.tolist() == FEATURES["mass"].tolist()


PEOPLE = np.repeat(rng.permutation(30), 4)
VISITS = pd.DataFrame({"x": rng.normal(size=120), "y": rng.integers(0, 2, 30)[PEOPLE]})


def assert_grouped(groups, by=PEOPLE):
    np.testing.assert_array_equal(pd.factorize(groups)[0], pd.factorize(by)[0])


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "id",
        "patient_id",
        "PatientID",
        "subject#",
        "Speaker",
        "name",
        "case no",
        "patient_nbr",
        "PTID",
        "USUBJID",
        "studentid",
        "mouse",
    ],
)
def test_a_repeated_id_groups_the_rows(load, name, as_text):
    content = csv(pd.DataFrame({name: [f"P{n}" for n in PEOPLE] if as_text else PEOPLE}).join(VISITS))
    for table in (load(content), load(content, drop=name)):
        assert (list(table.data), table.group_names) == (["x"], [name])
        assert_grouped(table.groups)
    assert load(content, groups=False).groups is load(content, keep=name).groups is None


def test_which_ids_group(load):
    def groups(**columns):
        return load(csv(pd.DataFrame(columns).join(VISITS))).groups

    assert groups(id=np.arange(120)) is groups(class_id=VISITS["y"]) is None
    assert_grouped(groups(visit_id=np.arange(120) % 23, row_id=np.arange(120), patient=PEOPLE))
    unknown = PEOPLE < 3
    assert_grouped(groups(id=np.where(unknown, np.nan, PEOPLE)), np.where(unknown, ~np.arange(120), PEOPLE))
    assert_grouped(load(csv(pd.DataFrame({"id": 10**6 + 7 * PEOPLE}).join(VISITS), header=False)).groups)


@pytest.mark.parametrize(("name", "prefix"), [("id", ""), ("ID", "P"), ("subject", "S0")])
def test_a_few_people_with_every_label_are_groups(load, name, prefix):
    people = np.arange(120) // 15
    table = load(csv(pd.DataFrame({name: [f"{prefix}{n}" for n in people]}).join(VISITS)))
    assert_grouped(table.groups, people)
    lessons = np.array(["art", "law", "maths", "music", "physics", "sport"])[people % 6]
    assert "subject" in load(csv(pd.DataFrame({"subject": lessons}).join(VISITS))).data


def test_the_data_carries_its_groups(load):
    data = load(csv(pd.DataFrame({"id": PEOPLE}).join(VISITS))).data
    rows = rng.permutation(120)[:70]
    for part in (
        data.iloc[rows] * 2,
        data.iloc[rows].reset_index(drop=True),
        data.iloc[rows].rename(index=str),
    ):
        assert_grouped(table_groups(part)[0], PEOPLE[rows])
    kept = load(csv(pd.DataFrame({"id": PEOPLE}).join(VISITS)), keep="id").data
    assert table_groups(load(csv()).data)[0] is table_groups(kept)[0] is None


def test_ids_that_start_with_the_person_are_grouped(load):
    def read(ids):
        return load(csv(pd.DataFrame({"name": ids}).join(VISITS)))

    table = read([f"phon_S{person}_{row}" for row, person in enumerate(PEOPLE)])
    assert_grouped(table.groups)
    assert "the start of 'name'" in table.notes[-1]
    assert read([f"{label}_{row}" for row, label in enumerate(VISITS["y"])]).groups is None
    assert read([f"S{row % 29}_{row}" for row in range(120)]).groups is None


@pytest.mark.parametrize("name", ["paid", "uric_acid", "Lipid", "pt", "bid"])
def test_a_measurement_whose_name_ends_in_id_stays(load, name):
    assert name in load(csv(pd.DataFrame({name: np.arange(120) ** 2 % 97}).join(VISITS))).data


def test_a_list_of_images_is_grouped_too_and_takes_an_encoding(tmp_path):
    for number in range(120):
        Image.new("L", (2, 2), number).save(tmp_path / f"{number}.png")
    frame = pd.DataFrame({"file": [f"{n}.png" for n in range(120)], "lesion_id": PEOPLE})
    frame.assign(label=np.array(["é", "e"])[VISITS["y"]]).to_csv(
        tmp_path / "t.csv", index=False, encoding="cp1252"
    )
    images = load_data(tmp_path / "t.csv", size=2, encoding="cp1252")
    assert (images.kind, set(images.target)) == ("images", {"é", "e"})
    assert_grouped(images.groups)


@pytest.mark.parametrize(("own", "usual"), [".,", ",."])
def test_a_column_keeps_its_own_decimal_mark_for_prediction(load, own, usual):
    rows = "".join(f"{n}{usual}5;{n}{usual}25;48{own}{n};{n % 2}\n" for n in range(12))
    table = load(f"a;b;latitude;y\n{rows}")
    new = load(f"a;b;latitude\n1{usual}500;2{usual}500;48{own}125\n", columns=table.columns, **table.options)
    assert new.data.to_numpy().tolist() == [[1.5, 2.5, 48.125]]
