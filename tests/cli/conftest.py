"""Small data sets on disk, and the command line as a function."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits, load_iris

from qiskit_autoqml.cli.main import main


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command line, split at spaces, in a fresh folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        capsys.readouterr()
        actual = main(line.split())
        out, err = capsys.readouterr()
        assert actual == code, err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in line and out else None)

    return run


@pytest.fixture
def iris(tmp_path):
    """iris.csv, with an id column."""
    data = load_iris()
    frame = load_iris(as_frame=True).data.set_axis(["sl", "sw", "pl", "pw"], axis=1)
    frame = frame.assign(species=data.target_names[data.target])
    frame.to_csv(tmp_path / "iris.csv", index_label="id")
    return frame


@pytest.fixture
def digits(tmp_path):
    """scans/{train,test}/{0,1}/*.png: 40 and 20 images."""
    data = load_digits(n_class=2)
    images, labels = (data.images[:60] * 15).astype(np.uint8), data.target[:60]
    for row, (image, label) in enumerate(zip(images, labels, strict=True)):
        folder = tmp_path / "scans" / ("train" if row < 40 else "test") / str(label)
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{row:02}.png")
    return images, labels
