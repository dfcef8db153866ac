"""The formats of published data sets: ARFF, KEEL and libsvm are read, and others refused by name."""

import io
import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from qiskit_autoqml.readers.tables.files import read_delimited
from qiskit_autoqml.readers.tables.table import Table, check_size, named

# Each format's extensions, and a pattern for its first bytes.
_OTHER_FORMATS = {
    "a MATLAB file": (".mat", rb"MATLAB \d"),
    "an HDF5 or NetCDF file": (".h5 .hdf5 .h5ad .nc", rb"\x89HDF|CDF[\x01\x02]"),
    "an R data file": (".rds .rda .rdata", rb"RD[XA]\d\n"),
    "an SPSS file": (".sav .zsav .por", rb"\$FL[23]"),
    "a Stata file": (".dta", rb"<stata_dta>"),
    "a SAS file": (".sas7bdat .xpt", rb"HEADER RECORD\*"),
    "a NumPy file": (".npy .npz", rb"\x93NUMPY"),
    "a pickle": (".pkl .pickle .joblib .pt", rb"\x80[\x02-\x05]"),
    "an Arrow (Feather) file": (".feather .arrow", rb"ARROW1"),
    "a SQLite database": (".sqlite .sqlite3 .db", rb"SQLite format"),
    "an Excel xls or xlsb workbook": (".xls .xlsb", rb"\xd0\xcf\x11\xe0"),
    "an OpenDocument or Numbers spreadsheet": (".ods .numbers", rb"PK.{28}mimetype"),
    "a Parquet file under another extension": ("", rb"PAR1\x15"),
    "a zip archive, or a workbook under another extension": (".zip", rb"PK\x03\x04"),
    "a compressed file (gzip, bzip2, xz, tar or the like)": (
        ".gz .tgz .bz2 .xz .zst .z .7z .rar .tar",
        rb"\x1f[\x8b\x9d]|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd",
    ),
    "a JSON file": (".json .jsonl .ndjson", rb'\s*(\{\s*"|\[\s*[\[{])'),
    "an XML or HTML file": (".xml .xrff .html .htm", rb"(?i)\s*<(\?xml|!doctype|html|table)"),
    "a PDF file": (".pdf", rb"%PDF-"),
    "a Matrix Market file": (".mtx", rb"%%MatrixMarket"),
    "a time series file (.ts)": (".ts .tsf", rb"(?i)(#[^\n]*\n|\s)*@problemname"),
    "a C4.5 description, whose rows are in the .data file": (".names", rb"(?!)"),
}
_LIBSVM_START = re.compile(
    r"(\s|#[^\n]*+)*+([-+\d.]+[ \t]*\n)*+[-+\w.,]+([ \t]+(qid|\d+):[-+\w.]+)+[ \t]*(#|\n|$)"
)
_ATTRIBUTE = re.compile(r"""(?im)^[ \t]*@attribute\s+(?:'(.*?)(?<!\\)'|"(.*?)"|([^\s{]+))[ \t]*(.*)""")


def refuse_other_formats(path: Path) -> None:
    with open(path, "rb") as file:
        start = file.read(4096).removeprefix(b"\xef\xbb\xbf")
    by_suffix = [name for name, (ends, _) in _OTHER_FORMATS.items() if path.suffix.lower() in ends.split()]
    by_start = [name for name, (_, first) in _OTHER_FORMATS.items() if re.match(first, start, re.DOTALL)]
    for name in by_suffix + by_start:
        remedy = "Unpack it" if "zip" in name else "Convert it"
        raise ValueError(
            f"{path} is {name}, which is not read. {remedy}: tables are read from CSV, xlsx, Parquet, ARFF, "
            "KEEL and libsvm files."
        )


def read_text_format(path: Path, text: str, separator: str | None, quote: str | None) -> Table:
    """The table in ``text``. Published files have any extension, so the content decides the format."""
    if not text or text.isspace():
        raise ValueError(f"{path} is empty.")
    if "@" in (start := text[: 2**20]) and _ATTRIBUTE.search(start):
        return _read_arff(path, text)
    if separator is None and _LIBSVM_START.match(text):
        return _read_libsvm(path, text)
    return read_delimited(path, text, separator, quote)


def _read_arff(path: Path, text: str) -> Table:
    """Weka's ARFF, and KEEL's dialect of it. The library knows neither dates nor KEEL's declarations."""
    header, *rest = re.split(r"(?im)^[ \t]*@data\b.*", text, maxsplit=1)
    attributes = {"".join(name).replace("\\", ""): kind.strip() for *name, kind in _ATTRIBUTE.findall(header)}
    if any(kind.lower().startswith("relational") for kind in attributes.values()):
        raise ValueError(f"{path} is a multi-instance ARFF file, which is not read. Save one value per cell.")
    # Comments and the header become empty lines, so that messages give the file's own line numbers.
    body = "\n" * header.count("\n") + re.sub(r"(?m)^[ \t]*%.*", "", "".join(rest))
    if not attributes or not body.strip():
        raise ValueError(f"{path} is an ARFF or KEEL file without @attribute lines, or without @data rows.")
    if re.search("['\"{]", body):
        table = _quoted_or_sparse(path, body, list(attributes.values()))
    else:
        table = read_delimited(path, re.sub(r"[ \t]%.*", "", body), "," if "," in body else " ", None)
    table.declared = named(map(_declared_kind, attributes.values()), attributes)
    for outputs in re.findall(r"(?im)^[ \t]*@outputs?\s+(.*)", header):
        table.declared |= {
            name: "target" for name in re.split(r"\s*,\s*", outputs.strip()) if name in attributes
        }
    table.missing, table.is_typed = frozenset({"", "?", "<null>"}), True
    return table


def _declared_kind(declaration: str) -> str | None:
    if order := re.match(r"(?i:date)\W+(?:(d+[-/.]M)|M+[-/.]d)", declaration):
        return "date_dmy" if order[1] else "date_mdy"
    return "text" if declaration.startswith("{") or declaration.lower().startswith("string") else None


def _quoted_or_sparse(path: Path, body: str, declarations: list[str]) -> Table:
    import arff

    lines = [number for number, line in enumerate(body.split("\n"), start=1) if line.strip()]
    check_size(path, len(lines), len(declarations), memory=24.0 * len(lines) * len(declarations))
    rows = [
        re.sub(r"""\s%[^'"]*$""", "", line).strip().rstrip(",") for line in body.split("\n") if line.strip()
    ]
    header = ["@relation r", *(f"@attribute a{k} string" for k in range(len(declarations))), "@data"]
    is_sparse = rows[0].startswith("{")
    try:
        data = arff.load([*header, *rows], return_type=arff.LOD if is_sparse else arff.DENSE)["data"]
    except arff.ArffException as error:
        raise ValueError(
            f"{path}, line {lines[error.line - len(header) - 1]} is not an ARFF row of {len(declarations)} "
            "values. Put quotes around text with spaces or commas, and remove any instance weight."
        ) from error
    if is_sparse:
        # A sparse row leaves out zeros, and a nominal attribute's first value.
        firsts = [re.match(r"""\{\s*(?:'(.*?)'|"(.*?)"|([^,}]*))""", kind) for kind in declarations]
        zeros = ["".join(first.groups("")) if first else "0" for first in firsts]
        data = [[row.get(k, zero) for k, zero in enumerate(zeros)] for row in data]
    columns = [pa.array(column, pa.string()).fill_null("?") for column in zip(*data, strict=True)]
    return Table(path, named(columns), np.array(lines), has_header=False)


def _read_libsvm(path: Path, text: str) -> Table:
    """The columns ``label``, ``qid`` if there is one, and ``feature_N`` for each index N."""
    from sklearn.datasets import load_svmlight_file

    try:
        X, y, queries = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True, query_id=True)
    except (ValueError, OverflowError) as error:
        raise ValueError(
            f"Cannot read {path} as a libsvm file: {str(error).rstrip('.')}. Each line needs one numeric "
            "label, and then index:value pairs in rising order."
        ) from error
    first = int(0 not in X.indices)
    check_size(path, len(y), X.shape[1] - first, memory=24.0 * len(y) * X.shape[1])
    features = {f"feature_{k}": values for k, values in enumerate(X.T.toarray("C")[first:], start=first)}
    columns = {"label": y} | ({"qid": queries} if len(queries) == len(y) else {}) | features
    cells = {name: pa.array(values) for name, values in columns.items()}
    return Table(
        path, cells, np.arange(1, len(y) + 1), declared={"label": "target"}, omits_zeros=True, is_typed=True
    )
