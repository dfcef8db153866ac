import numpy as np
import pytest
from qiskit.primitives import BitArray, DataBin
from qiskit.quantum_info import Operator, random_statevector

from qiskit_autoqml.hardware import tomography
from qiskit_autoqml.hardware.counts import Counts
from qiskit_autoqml.hardware.mitigation import (
    nearest_distribution,
    nearest_kernel_matrix,
    read,
    readout_inverses,
    undo_depolarising,
)


@pytest.mark.parametrize("width", [3, 10])
def test_lopsided_readout_errors_are_undone(width):
    random, shots = np.random.default_rng(0), 100_000
    flips = random.uniform(0.01, 0.08, (2, width))

    def misread(bits, columns=slice(None)):
        flipped = random.random(bits.shape) < np.where(bits, flips[1, columns], flips[0, columns])
        register = BitArray.from_bool_array(bits ^ flipped, order="little")
        return Counts.from_sampler(DataBin(tile0=register, shape=register.shape))

    prepared = np.broadcast_to(np.array([False, True])[:, None, None], (2, shots, 1))
    inverses = np.concatenate([readout_inverses(misread(prepared, [bit])) for bit in range(width)])
    truth = np.zeros((1, shots, width), bool)
    truth[0, : shots // 4, -1] = True
    data = misread(truth)
    assert read(data, "zeros", inverses) == pytest.approx(0.75, abs=0.015)
    assert read(data, "marginals", inverses)[0, 0] == pytest.approx([1] * (width - 1) + [0.75], abs=0.01)
    distribution = read(data, "distribution", inverses)[0, 0]
    assert distribution[[0, 2 ** (width - 1)]] == pytest.approx([0.75, 0.25], abs=0.015)


def test_depolarising_is_undone_and_a_lost_signal_is_reported():
    truth, idle = np.array([[0.1, 0.2, 0.7, 0.0]]), np.eye(4)[:1]
    corrected = undo_depolarising(0.6 * truth + 0.1, 0.6 * idle + 0.1, "distribution", 2)
    np.testing.assert_allclose(corrected, truth, atol=1e-12)
    with pytest.warns(RuntimeWarning, match="signal"):
        undo_depolarising(truth, np.full((1, 4), 0.25), "distribution", 2)


def test_nearest_distribution():
    values = np.array([[0.8, 0.4, -0.2], [0.2, 0.3, 0.5]])
    np.testing.assert_allclose(nearest_distribution(values), [[0.7, 0.3, 0], [0.2, 0.3, 0.5]])


def test_projection_is_right_for_repeated_eigenvalues():
    random = np.random.default_rng(0)
    labels = random.integers(4, size=16)
    blocks = (labels[:, None] == labels).astype(float)
    noise = np.triu(random.normal(0, 0.02, (16, 16)), 1)
    projected = nearest_kernel_matrix(blocks + noise + noise.T)
    assert np.linalg.eigvalsh(projected).min() > -1e-12
    np.testing.assert_allclose(np.diag(projected), 1)
    assert abs(projected - blocks).max() < 0.1
    np.testing.assert_allclose(nearest_kernel_matrix(blocks), blocks, atol=1e-12)


@pytest.mark.parametrize("width", tomography.SETTINGS)
def test_states_are_recovered_through_depolarising_noise(width):
    size = 2**width
    ghz = (np.eye(size)[0] + 1j * np.eye(size)[-1]) / np.sqrt(2)
    states = np.array([ghz, np.eye(size)[0], *(random_statevector(size, seed=s).data for s in range(10))])
    rotations = []
    for setting in tomography.bases(width):
        rotation = Operator(setting[0])
        for matrix in setting[1:]:
            rotation = rotation.expand(Operator(matrix))
        rotations.append(rotation.data)
    exact = abs(np.einsum("sab,nb->nsa", rotations, states)) ** 2
    seen = np.random.default_rng(0).multinomial(4096, 0.8 * exact + 0.2 / size) / 4096
    fidelities = abs((tomography.pure_states(seen, 4096).conj() * states).sum(axis=1)) ** 2
    assert fidelities.min() > 0.995
