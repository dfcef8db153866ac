import bz2
import gzip
import io
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from qiskit_autoqml import load_table


@pytest.fixture
def load(tmp_path):
    def write_and_load(content, name="t.txt", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_table(tmp_path / name, **options)

    return write_and_load


HEADER = """% Leaves, by A. Person, B. Person
A line that lost its comment sign
@RELATION 'garden leaves'

@Attribute\t'leaf width'\tREAL % in cm
@attribute site{'north, wet', south, "it's dry", NA}
@attribute grade {1,2,3}
@attribute seen DATE "dd/MM/yyyy"
@ATTRIBUTE "remark" string
@attribute kind {low,high}
@DATA
"""
ROWS = {
    "dense": """1.5,'north, wet',1,01/02/2024,'a \\'b\\'',low
% A comment, between rows

?, "it's dry" ,3,"03/02/2024",?,high % at the end
0,NA,2,?,plain,low,
""",
    "sparse": """{0 1.5, 3 01/02/2024, 4 'a \\'b\\''}
{0 ?,1 "it's dry",2 3,3 03/02/2024,4 ?,5 high}
{1 NA, 2 2, 3 ?, 4 plain}
""",
}


@pytest.mark.parametrize("form", ROWS)
@pytest.mark.parametrize(("line_end", "file_end"), [("\n", ""), ("\r\n", ""), ("\r\n", "\x1a")])
def test_arff(load, form, line_end, file_end):
    table = load((HEADER + ROWS[form]).replace("\n", line_end) + file_end, "t.arff")
    expected = {
        "leaf width": [1.5, np.nan, 0],
        "site": ["north, wet", "it's dry", "NA"],
        "grade": ["1", "3", "2"],
        "seen": pd.to_datetime(["2024-02-01", "2024-02-03", None]).as_unit("us"),
        "remark": ["a 'b'", np.nan, "plain"],
    }
    pd.testing.assert_frame_equal(table.data, pd.DataFrame(expected))
    assert table.target.tolist() == ["low", "high", "low"]


KEEL = """@relation leaves
@attribute Width real[0.0, 9.0]
@attribute Grade {1, 2}
@attribute Soil {red clay, sand}
@inputs Width, Soil
@outputs Grade
@data
2.5, 1, red clay
<null>, 2, sand
"""


def test_keel(load):
    table = load(KEEL, "t.dat")
    assert (table.target_name, table.target.tolist()) == ("Grade", [1, 2])
    expected = pd.DataFrame({"Width": [2.5, np.nan], "Soil": ["red clay", "sand"]})
    pd.testing.assert_frame_equal(table.data, expected)
    pd.testing.assert_frame_equal(load(KEEL, columns=table.columns).data, expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (KEEL + "1.5, 2, sand\n1.5, 2\n", "line 11 has 2 cells"),
        (HEADER + ROWS["dense"] + "1,'south'\n", "line 17 is not an ARFF row of 6"),
        (HEADER, "without @data rows"),
        (HEADER.replace("string", "relational") + ROWS["dense"], "multi-instance"),
        (KEEL.replace("@outputs", "@outputs Soil,"), "several outputs"),
        ("1,2 1:0.5 2:1\n3 1:0.5\n", "libsvm file.*one numeric label"),
    ],
    ids=range(6),
)
def test_faults_are_named(load, content, message):
    with pytest.raises(ValueError, match=message):
        load(content)


@pytest.mark.parametrize("options", [{"zero_based": False}, {"comment": "Leaves, dried"}])
def test_libsvm(load, options):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 4)).round(3) * (rng.random((30, 4)) < 0.6), rng.choice([-1, 1], 30)
    X[0] = 0
    dump_svmlight_file(X, y, file := io.BytesIO(), **options)
    table = load(file.getvalue(), "leaves.scale")
    np.testing.assert_allclose(table.data, X)
    assert table.target.tolist() == y.tolist()
    # New rows need not mention the last feature.
    new = load("+1 2:0.5\n", columns=table.columns).data
    assert (list(new), new.sum(axis=None), new["feature_2"][0]) == (list(table.data), 0.5, 0.5)


def saved(write, *arguments):
    write(file := io.BytesIO(), *arguments)
    return file.getvalue()


OTHERS = {
    "MATLAB": saved(savemat, {"X": np.eye(2)}),
    "NumPy": saved(np.save, np.eye(2)),
    "pickle": pickle.dumps([1]),
    "Feather": saved(pd.DataFrame({"x": [1]}).to_feather),
    "Stata": saved(lambda file: pd.DataFrame({"x": [1]}).to_stata(file, version=118)),
    "gzip": gzip.compress(b"x,y\n1,2\n"),
    "bzip2": bz2.compress(b"1 1:2\n"),
    "JSON": '[\n {"x": 1, "y": 2},\n {"x": 3, "y": 4}\n]',
    "HTML": "<!DOCTYPE html>\n<p>Not found, sorry</p>",
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_formats_are_refused_by_name_whatever_the_extension(load, name):
    with pytest.raises(ValueError, match=f"is an? [^/]*{name}.*not read"):
        load(OTHERS[name], "t.csv")
