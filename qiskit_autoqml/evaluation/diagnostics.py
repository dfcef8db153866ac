"""Figures that say what an evolved kernel does, and whether a classical one could do the same."""

from typing import Any

import numpy as np
from scipy.linalg import eigh
from scipy.spatial.distance import pdist, squareform
from sklearn.preprocessing import KernelCenterer

from qiskit_autoqml.circuits.circuit import FEATURE, SCALE, Circuit
from qiskit_autoqml.circuits.gates import NONE
from qiskit_autoqml.evaluation.baselines import WIDTHS
from qiskit_autoqml.kernels.concentration import concentration_warning, shots_needed
from qiskit_autoqml.model.adapters import adapted, fitted_model, sampled_rows
from qiskit_autoqml.model.kernel_model import KernelModel
from qiskit_autoqml.model.own_kernel import OwnKernelModel

_RIDGE = 1e-2


def kernel_diagnostics(model: Any, X: Any, y: Any, *, measured: bool = False) -> dict[str, Any]:
    """Describe the exact kernel of an ``AutoQSVC``, ``AutoQSVR``, ``QSVC`` or ``QSVR`` on up to 400 rows.

    With ``measured``, the kernel of a model on a backend is measured there instead, under its budget.
    A kernel class of your own is called, and a precomputed kernel takes its training matrix as ``X``.
    Figures that need a circuit, the inputs or the way of measuring are left out where those are unknown.

    Returns
    -------
    dict
        ``alignment``: the centred correlation of the kernel with the targets, from -1 to 1.
        ``kernel_mean`` and ``concentration``: the mean and variance of the off-diagonal entries; as the
        variance nears 0, ever more shots are needed to tell rows apart.
        ``shots_needed``: the shots at which an exact entry's noise is half the spread of the entries.
        ``warning``, only if the exact kernel is too near the identity or too flat for the SVM, or for the
        shots of a model on a backend: which it is, and how to scale the inputs.
        ``geometric_difference``: Huang et al.'s g from the closest RBF kernel on the same gate
        angles or, for quantum rows, on their local Pauli expectations. Near 1, that RBF kernel can learn
        whatever this one can.
        ``features_used``, ``entanglers_used``, ``qubits`` and ``gates``.
        ``provenance``, for a model on a backend: whether and how these figures were measured.
    """
    if not isinstance(fitted := fitted_model(model), KernelModel):
        raise TypeError(
            f"Kernel diagnostics need an AutoQSVC, AutoQSVR, QSVC or QSVR, got {type(model).__name__}."
        )
    on_device: Any = fitted.on_device or getattr(adapted(model), "backend_kernel", None)
    if measured and on_device is None:
        raise ValueError("measured=True needs a model on a backend. Pass model.on_backend(backend).")
    reach = fitted.svm.C * max(len(y), len(fitted.svm.rows))
    X, y = sampled_rows(model, X, y)
    encoded = fitted.encoding(X)
    K = (on_device if measured else fitted.exact_kernel).evaluate(encoded)
    ideal = y[:, None] == y if fitted.classes is not None else np.outer(y, y)
    centred, ideal = (KernelCenterer().fit_transform(matrix.astype(float)) for matrix in (K, ideal))
    alignment = np.vdot(centred, ideal) / (np.linalg.norm(centred) * np.linalg.norm(ideal) or 1.0)
    off_diagonal = K[np.triu_indices(len(K), 1)]
    return {
        "alignment": float(alignment),
        "kernel_mean": float(off_diagonal.mean()),
        "concentration": float(off_diagonal.var()),
        **_against_rbf(fitted, encoded, K),
        **_sizes(fitted),
        **_resolution(fitted, encoded, None if measured else K, reach, on_device),
    } | _provenance(on_device, measured)


def _against_rbf(fitted: KernelModel, encoded: Any, K: np.ndarray) -> dict[str, float]:
    if fitted.takes_states:
        points = fitted.encoding.features.classical(encoded)
    elif fitted.quantum_circuit.num_qubits:
        points = _angles(fitted.circuit, encoded)
    elif fitted.kernel_kind == "precomputed" or np.iscomplexobj(points := np.asarray(encoded)):
        return {}
    return {"geometric_difference": _geometric_difference(K, points)}


def _sizes(fitted: KernelModel) -> dict[str, int]:
    if not (circuit := fitted.quantum_circuit).num_qubits:
        return {}
    return {
        "features_used": len(fitted.circuit.features),
        "entanglers_used": circuit.num_nonlocal_gates(),
        "qubits": circuit.num_qubits,
        "gates": circuit.size(),
    }


def _resolution(fitted: KernelModel, encoded: Any, K: Any, reach: float, on_device: Any) -> dict[str, Any]:
    """Noise would hide how concentrated a kernel is, so these come from the exact one, if it is feasible."""
    if isinstance(fitted, OwnKernelModel):
        return {}
    try:
        K = fitted.exact_kernel.evaluate(encoded) if K is None else K
    except MemoryError:
        return {}
    warning = concentration_warning(
        fitted.exact_kernel, encoded, K, reach, on_device and on_device.runner.shots
    )
    figures = {"shots_needed": shots_needed(K, fitted.kernel_kind, fitted.gamma)}
    return figures | ({"warning": warning} if warning else {})


def _provenance(on_device: Any, measured: bool) -> dict[str, str]:
    if on_device is None:
        return {}
    exact = f"Simulated exactly, without the noise of {on_device.runner.place}. measured=True runs it there."
    return {"provenance": on_device.provenance if measured else exact}


def _angles(circuit: Circuit, encoded: np.ndarray) -> np.ndarray:
    data_gates = circuit.gates[:, FEATURE] != NONE
    # How fast the circuit turns with each column, which a fair RBF kernel must be told too.
    rates = np.sqrt(np.bincount(circuit.gates[data_gates, FEATURE], circuit.angles[data_gates, SCALE] ** 2))
    return circuit.columns(encoded)[:, : len(rates)] * rates


def _geometric_difference(K: np.ndarray, points: np.ndarray) -> float:
    """The least, over RBF widths, of ``sqrt(|| sqrt(K + r) (K_rbf + r)^-1 sqrt(K + r) ||)``."""
    distances = squareform(pdist(points, "sqeuclidean")) if points.shape[1] else np.zeros_like(K)
    ridge = _RIDGE * np.eye(len(K))
    # At small angles the fidelity kernel is the RBF kernel with gamma = 1/4.
    gammas = [0.25, 0.5, *(np.array(WIDTHS) / (distances.mean() / 2 or 1.0))]
    # LAPACK's search for only the largest eigenvalue fails where all are equal, as near the identity.
    ratios = [eigh(K + ridge, np.exp(-gamma * distances) + ridge, eigvals_only=True)[-1] for gamma in gammas]
    return float(np.sqrt(min(ratios)))
