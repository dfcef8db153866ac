"""The data sets of the benchmarks, by name. Those that are not bundled come from the --data folder."""

from functools import partial

import numpy as np
from sklearn import datasets

from qiskit_autoqml import load_images, load_table

TABLES = {
    "breast-cancer-wisconsin.data": None,
    "diabetes.csv": None,
    "drug200.csv": None,
    "iris.csv": None,
    "penguins.csv": "species",
    "penguins_raw.csv": "Species",
    "sonar.csv": None,
    "titanic.csv": "Survived",
}


def images(path, classes=None, **options):
    loaded = load_images(path, **options)
    kept = np.isin(loaded.target, classes) if classes else slice(None)
    return loaded.data[kept], loaded.target[kept]


def table(path, target):
    loaded = load_table(path, target)
    return loaded.data, loaded.target


def paper_sets(folder):
    """The image paper's two tasks."""
    return {
        "brain_mri": partial(images, folder / "brain_mri"),
        "covid_xray, Covid against Normal": partial(images, folder / "covid_xray", ["Covid", "Normal"]),
    }


def real_sets(folder):
    bundled = ("iris", "wine", "breast_cancer", "digits")
    sets = {name: partial(getattr(datasets, f"load_{name}"), return_X_y=True) for name in bundled}
    if folder:
        sets |= {
            name: partial(images, folder / name) for name in ("brain_mri", "covid_xray", "breastmnist.npz")
        }
        sets |= {name: partial(table, folder / "tabular" / name, target) for name, target in TABLES.items()}
    return sets
