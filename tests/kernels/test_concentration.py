"""Kernels that are near the identity or flat are named, and the advice mends them."""

import re

import numpy as np
import pytest
from qiskit.circuit.library import z_feature_map, zz_feature_map
from qiskit_machine_learning.algorithms import QSVC

from qiskit_autoqml import BackendKernel, ExactKernel, kernel_diagnostics
from qiskit_autoqml.kernels.concentration import shots_needed

X = np.random.default_rng(0).uniform(0, 2, (60, 30))
y = X[:, :5].sum(axis=1) > 5
CHAIN = zz_feature_map(30, entanglement="linear")


def diagnosed(rows, C=1.0, **settings):
    model = QSVC(quantum_kernel=ExactKernel(feature_map=CHAIN, **settings), C=C).fit(rows, y)
    return kernel_diagnostics(model, rows, y)


def advised(what, warning):
    return float(re.search(rf"{what} about ([\d.e+-]*\d)", warning)[1])


@pytest.mark.parametrize("kind", ["fidelity", "overlap", "projected"])
@pytest.mark.parametrize(("scale", "finding"), [(1, "near the identity"), (1e-4, "nearly flat")])
def test_the_advised_scale_mends_the_kernel(scale, finding, kind):
    warning = diagnosed(scale * X, kind=kind)["warning"]
    assert finding in warning
    mended = diagnosed(scale * X * advised("inputs by", warning), kind=kind)
    assert "warning" not in mended
    assert 0.15 < mended["kernel_mean"] < 0.7


def test_the_advised_gamma_mends_the_projected_kernel():
    gamma = advised("gamma to", diagnosed(X, kind="projected")["warning"])
    assert diagnosed(X, kind="projected", gamma=gamma)["kernel_mean"] == pytest.approx(0.4, abs=0.05)


def test_a_flat_kernel_that_a_large_C_can_fit_is_only_too_flat_for_shots():
    rows, circuit = X[:, :2] / 100, z_feature_map(2, reps=1)
    exact = QSVC(quantum_kernel=ExactKernel(feature_map=circuit), C=1e5).fit(rows, y)
    assert "warning" not in kernel_diagnostics(exact, rows, y)
    measured = QSVC(quantum_kernel=BackendKernel(feature_map=circuit, shots=500, seed=0), C=1e5).fit(rows, y)
    assert "and there are 500" in kernel_diagnostics(measured, rows, y)["warning"]


@pytest.mark.parametrize(("kind", "method"), [("fidelity", "textbook"), ("projected", "auto")])
def test_the_shots_needed_give_half_the_spread_as_noise(kind, method):
    settings, rows = {"feature_map": zz_feature_map(2), "kind": kind}, X[:25, :2] / 40
    exact = ExactKernel(**settings).evaluate(rows)
    options = {"shots": int(shots_needed(exact, kind)), "method": method, "mitigation": False, "seed": 0}
    pairs = np.triu_indices(len(rows), 1)
    noise = (BackendKernel(**settings, **options).evaluate(rows) - exact)[pairs].std()
    assert noise / exact[pairs].std() == pytest.approx(0.5, abs=0.15)
