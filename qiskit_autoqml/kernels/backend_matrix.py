"""From readings to a kernel matrix. This needs only plain data, so a saved record can repeat it.

A cluster is described by its ``method``, its ``width`` in qubits, the measured rows that ``left`` and
``right`` pick for each side and, if the right side was not measured, its ``simulated`` states or
Bloch vectors.
"""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from qiskit_autoqml.hardware import tomography
from qiskit_autoqml.hardware.mitigation import nearest_kernel_matrix

Cluster = dict[str, Any]
# A fitted state's own error lowers all its fidelities. From this width on, that outweighs their scatter.
_SHRUNK_QUBITS = 5


def kernel_matrix(
    recipe: dict[str, Any], readings: list[np.ndarray], *, raw: bool = False
) -> tuple[np.ndarray, float]:
    """The matrix, and the Frobenius norm of the change that made it positive semidefinite.

    With ``raw``, the recipe's corrections are left out.
    """
    kind, mitigated = recipe["kind"], recipe["mitigation"] and not raw
    corrects_bias = recipe["corrects_bias"] and not raw
    matrix = np.ones(recipe["shape"])
    for cluster, values in zip(recipe["clusters"], readings, strict=True):
        if cluster["method"] == "bloch":
            distances = _squared_distances(cluster, values, mitigated)
            if corrects_bias:
                distances = distances - _excess_distances(cluster, values.swapaxes(1, 2))
            matrix = matrix * np.exp(-recipe["gamma"] / 2 * distances)
            continue
        if cluster["method"] == "pairs":
            factor = _from_pairs(cluster, values, kind)
        elif cluster["method"] == "densities":
            factor = _from_densities(cluster, values, kind)
        else:
            factor = _from_states(cluster, values, kind, recipe["shots"], mitigated)
            if corrects_bias and cluster["width"] == 1:
                # A qubit's fidelity is 1 less a quarter of the squared distance.
                factor = factor + _excess_distances(cluster, values.swapaxes(1, 2)) * (factor - 0.5) / 2
        matrix = matrix * factor
    matrix, repair = np.clip(matrix.real, -1 if kind == "overlap" else 0, 1), 0.0
    if recipe["symmetric"]:
        matrix = (matrix + matrix.T) / 2
        np.fill_diagonal(matrix, 1)
        # Plain products of fitted states, or of distances, are positive semidefinite already.
        may_be_indefinite = any(one["method"] in ("pairs", "densities") for one in recipe["clusters"])
        if recipe["enforce_psd"] and not raw and (_removes_bias(recipe) or may_be_indefinite):
            projected = nearest_kernel_matrix(matrix)
            projected = (projected + projected.T) / 2
            np.fill_diagonal(projected, 1)
            matrix, repair = projected, float(np.linalg.norm(projected - matrix))
    return matrix, repair


def distinct_pairs(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of different rows that a left and a right row make, once, with the lower index first."""
    wanted = np.zeros((max(left.max(), right.max()) + 1,) * 2, bool)
    wanted[np.ix_(np.unique(left), np.unique(right))] = True
    first, second = np.nonzero(np.triu(wanted | wanted.T, 1))
    return first, second


def _from_pairs(cluster: Cluster, readings: np.ndarray, kind: str) -> np.ndarray:
    left, right, zeros = cluster["left"], cluster["right"], readings[..., 0]
    values = (
        zeros[:, 0] - zeros[:, 2] + 1j * (zeros[:, 1] - zeros[:, 3]) if kind == "overlap" else zeros[:, 0]
    )
    pairs = distinct_pairs(left, right)
    table = np.eye(max(left.max(), right.max()) + 1, dtype=values.dtype)
    table[pairs], table[pairs[::-1]] = values, values.conj()
    return table[np.ix_(left, right)]


def _overlaps(cluster: Cluster, vectors: np.ndarray, simulated: np.ndarray | None) -> np.ndarray:
    right = vectors[cluster["right"]] if simulated is None else simulated
    return vectors[cluster["left"]].conj() @ right.T


def _from_states(
    cluster: Cluster, readings: np.ndarray, kind: str, shots: int, mitigated: bool
) -> np.ndarray:
    """Fidelities or overlaps of fitted pure states. Unless ``mitigated``, the fitted noise is put back."""
    states = tomography.pure_states(readings, shots)
    # A factor for each measured row is 1 for a simulated one.
    exact = None if cluster["simulated"] is None else np.ones((1, 1))
    signal = (
        1.0 if mitigated else _overlaps(cluster, tomography.pure_shares(readings, states)[:, None], exact)
    )
    if kind == "overlap":
        # The ancilla's 0 half holds the phase to measure against, and its 1 half the state.
        states = states[:, states.shape[1] // 2 :] * np.exp(-1j * np.angle(states[:, :1]))
        states /= np.maximum(np.linalg.norm(states, axis=1, keepdims=True), 1e-300)
        return signal * _overlaps(cluster, states, cluster["simulated"])
    overlaps = _overlaps(cluster, states, cluster["simulated"])
    fidelities = overlaps.real**2 + overlaps.imag**2
    if not mitigated:
        return signal * fidelities + (1 - signal) / states.shape[1]
    if cluster["width"] < _SHRUNK_QUBITS:
        return fidelities
    kept = 1 - tomography.infidelities(readings, states, shots)[:, None]
    return np.minimum(fidelities / _overlaps(cluster, kept, exact), 1)


def _from_densities(cluster: Cluster, readings: np.ndarray, kind: str) -> np.ndarray:
    densities, simulated = tomography.density_matrices(readings), cluster["simulated"]
    if kind == "overlap":
        # The state is the coherence between the ancilla's 1 half and all zeros.
        return _overlaps(cluster, 2 * densities[:, densities.shape[1] // 2 :, 0], simulated)
    if simulated is not None:
        simulated = (simulated[:, :, None] * simulated[:, None].conj()).reshape(len(simulated), -1)
    return _overlaps(cluster, densities.reshape(len(densities), -1), simulated).real


def measured_bloch_vectors(readings: np.ndarray, width: int, mitigated: bool) -> np.ndarray:
    """The Bloch vectors of a cluster of ``width`` qubits, (rows, qubits, 3)."""
    vectors = tomography.bloch_vectors(readings.swapaxes(1, 2))
    if not mitigated:
        return vectors
    # A lone qubit is pure; an entangled one may be anywhere in the ball.
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1 if width > 1 else 1e-300)


def _squared_distances(cluster: Cluster, readings: np.ndarray, mitigated: bool) -> np.ndarray:
    width, simulated = cluster["width"], cluster["simulated"]
    vectors = measured_bloch_vectors(readings, width, mitigated)
    points = vectors.reshape(len(vectors), -1)
    right = points[cluster["right"]] if simulated is None else simulated.reshape(len(simulated), -1)
    return cdist(points[cluster["left"]], right, "sqeuclidean")


def _excess_distances(cluster: Cluster, zeros: np.ndarray) -> np.ndarray:
    """What shot noise adds, on average, to the squared Bloch distance between a left and a right row."""
    errors = tomography.squared_errors(zeros[:, : cluster["width"]], on_sphere=cluster["width"] == 1).sum(
        axis=1
    )
    left, right = cluster["left"][:, None], cluster["right"]
    if cluster["simulated"] is not None:
        return errors[left]
    return np.where(left == right, 0, errors[left] + errors[right])


def _removes_bias(recipe: dict[str, Any]) -> bool:
    ways = [(cluster["method"], cluster["width"]) for cluster in recipe["clusters"]]
    by_qubit = any(method == "bloch" or (method, width) == ("states", 1) for method, width in ways)
    is_shrunk = any(method == "states" and width >= _SHRUNK_QUBITS for method, width in ways)
    return (recipe["corrects_bias"] and by_qubit) or (is_shrunk and recipe["kind"] == "fidelity")


def corrections(recipe: dict[str, Any], repair: float) -> tuple[str, ...]:
    """In words, what :func:`kernel_matrix` corrects under this recipe."""
    methods = {cluster["method"] for cluster in recipe["clusters"]}
    done = {
        "mixed states (by fitting pure ones)": "states" in methods,
        "the length of Bloch vectors": "bloch" in methods and recipe["mitigation"],
        "bias from shot noise": _removes_bias(recipe),
        f"negative eigenvalues (a change of {repair:.2g} in Frobenius norm)": repair > 0,
    }
    return tuple(filter(done.get, done))
