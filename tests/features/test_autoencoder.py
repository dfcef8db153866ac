import pickle

import numpy as np
import pytest
import torch
from scipy.signal import correlate
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError

from qiskit_autoqml.features.autoencoder import ConvAutoencoder
from qiskit_autoqml.features.resize import resize_images

DIGITS = resize_images(load_digits().images[:64], (28, 28))


@pytest.fixture(scope="module")
def fitted():
    return ConvAutoencoder(epochs=5, random_state=0).fit(DIGITS)


def test_codes_match_a_scipy_forward_pass(fitted):
    black, white = fitted.pixel_range_
    maps = (DIGITS[:1] - black) / (white - black)
    for weights, biases in zip(fitted.weights_[:3], fitted.biases_[:3], strict=True):
        padded = np.pad(maps, ((0, 0), (1, 1), (1, 1)))
        maps = np.array([correlate(padded, w, "valid")[0] + b for w, b in zip(weights, biases, strict=True)])
        odd = maps.shape[1] % 2
        maps = np.pad(np.maximum(maps, 0), ((0, 0), (0, odd), (0, odd)))
        maps = maps.reshape(len(maps), -1, 2, maps.shape[2] // 2, 2).max(axis=(2, 4))
    np.testing.assert_allclose(fitted.transform(DIGITS)[0], maps.ravel(), atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_it_learns_more_than_the_mean_image_with_every_filter_alive(seed):
    model = ConvAutoencoder(epochs=80, batch_size=16, random_state=seed)
    codes = model.fit_transform(DIGITS)
    assert (codes.reshape(-1, 4, 16).std(axis=0).max(axis=1) > 0).all()
    assert np.mean((model.inverse_transform(codes) - DIGITS) ** 2) < 0.9 * DIGITS.var(axis=0).mean()


def test_seeded_and_no_global_state_is_touched(fitted):
    def state():
        return pickle.dumps(np.random.get_state()), torch.get_rng_state().tolist(), torch.get_num_threads()  # noqa: NPY002

    before = state()
    with torch.no_grad():
        np.testing.assert_array_equal(clone(fitted).fit_transform(DIGITS), fitted.transform(DIGITS))
    ConvAutoencoder(epochs=1).fit(DIGITS)
    assert state() == before


def test_rows_are_independent_and_state_is_plain_data(fitted):
    codes = fitted.transform(DIGITS)
    np.testing.assert_allclose(fitted.transform(DIGITS[5:6])[0], codes[5], atol=1e-5)
    saved = pickle.dumps(fitted)
    assert b"torch" not in saved
    np.testing.assert_array_equal(pickle.loads(saved).transform(DIGITS), codes)
    assert len(fitted.get_feature_names_out()) == 64


def test_the_pixel_range_is_learned(fitted):
    shifted = DIGITS * 500 - 3000
    np.testing.assert_allclose(clone(fitted).fit_transform(shifted), fitted.transform(DIGITS), atol=0.02)


def test_max_steps_bounds_training_and_progress_goes_to_standard_error(capsys):
    assert len(ConvAutoencoder(max_steps=5, verbose=True).fit(DIGITS).loss_curve_) == 3
    output = capsys.readouterr()
    assert not output.out
    assert "Autoencoder" in output.err


def test_blank_images_give_finite_codes():
    assert np.isfinite(ConvAutoencoder(epochs=2).fit_transform(np.zeros((1, 5, 9), bool))).all()


@pytest.mark.parametrize(
    ("options", "images", "message"),
    [
        ({}, np.zeros((4, 64)), r"shape \(n, height, width\)"),
        ({}, np.full((2, 8, 8), np.nan), "NaN"),
        ({"epochs": 0}, DIGITS, "epochs must be"),
        ({"learning_rate": -1}, DIGITS, "learning_rate must be"),
        ({"device": "cuda:99"}, DIGITS, "CUDA GPUs"),
    ],
)
def test_bad_input(options, images, message):
    with pytest.raises(ValueError, match=message):
        ConvAutoencoder(**options).fit(images)
    with pytest.raises(NotFittedError):
        ConvAutoencoder(**options).transform(images)


def test_colours_of_equal_luminance_are_reconstructed():
    images = np.broadcast_to(np.array([[0.9, 0.2, 0.2], [0.2, 0.55, 0.2]] * 4)[:, None, None], (8, 28, 28, 3))
    encoder = ConvAutoencoder(epochs=150, learning_rate=0.01, random_state=0).fit(images)
    assert np.abs(encoder.inverse_transform(encoder.transform(images)) - images).mean() < 0.05
    with pytest.raises(ValueError, match="fitted on colour images"):
        encoder.transform(images[..., 0])
