import numpy as np
import pytest
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_ibm_runtime.fake_provider import FakeLimaV2

from qiskit_autoqml.hardware import noisy_tile
from qiskit_autoqml.hardware.program import Cnot, Template
from qiskit_autoqml.hardware.simulation import TileSimulator, split_tiles
from qiskit_autoqml.hardware.tiling import Tiler

TRIANGLE = Template(3, (Cnot(0, 1), Cnot(1, 2), Cnot(2, 0)), (2, 0))
LINE = [[0, 1], [2, 1], [2, 3], [4, 3], [4, 5]]


def tiled(backend):
    tiler = Tiler(backend.target, None)
    circuit = tiler.join(tiles := tiler.tiles(TRIANGLE))
    return circuit, tiles, np.random.default_rng(0).uniform(0, 6, (2, circuit.num_parameters))


def aer_probabilities(backend, circuit, values, read):
    """Aer's density matrix for the whole device, with its own noise model."""
    model = NoiseModel.from_backend(backend)
    bound = circuit.assign_parameters(values).remove_final_measurements(inplace=False)
    bound.save_probabilities(read)
    result = AerSimulator(method="density_matrix", noise_model=model).run(bound).result()
    confusion = [model._local_readout_errors[qubit,].probabilities for qubit in read]
    return result.data()["probabilities"] @ np.kron(confusion[1], confusion[0])


@pytest.mark.parametrize(
    "backend",
    [FakeLimaV2(), GenericBackendV2(6, ["rz", "sx", "x", "ecr"], coupling_map=LINE, seed=1)],
    ids=["cx", "directed ecr"],
)
def test_tiles_alone_have_the_noise_that_aer_gives_the_whole_device(backend):
    circuit, tiles, values = tiled(backend)
    noise = noisy_tile.DeviceNoise(backend.target)
    for tile, piece in zip(tiles, split_tiles(circuit, values, renumber=True), strict=True):
        expected = aer_probabilities(backend, circuit, values[1], list(tile.read))
        np.testing.assert_allclose(noise.probabilities(*piece)[1], expected, atol=1e-9)


def test_wide_tiles_get_the_same_noise_through_aer(monkeypatch):
    backend = FakeLimaV2()
    circuit, tiles, values = tiled(backend)
    monkeypatch.setattr(noisy_tile, "MAX_QUBITS", 0)
    counts = TileSimulator(backend, 0).sample([(circuit, values)], 100_000)[0].data.tile0.get_int_counts(1)
    expected = aer_probabilities(backend, circuit, values[1], list(tiles[0].read))
    np.testing.assert_allclose([counts[outcome] / 100_000 for outcome in range(4)], expected, atol=0.005)
