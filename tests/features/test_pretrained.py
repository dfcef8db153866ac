import json
import pickle

import numpy as np
import pytest
import torch
import transformers
from sklearn.base import clone

from qiskit_autoqml.features import pretrained
from qiskit_autoqml.features.pretrained import PretrainedEncoder

IMAGES = np.random.default_rng(0).random((10, 16, 16), dtype=np.float32)
TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 16, "patch_size": 4}


def save(folder, config=None, seed=0, **processor):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = transformers.AutoModel.from_config(config or transformers.Dinov2Config(**TINY)).eval()
    network.save_pretrained(folder)
    settings = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.5] * 3, "size": {"shortest_edge": 16}}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings | processor))
    return network


def hidden_states(network):
    pixels = (IMAGES[:, None] - np.array([0.4, 0.5, 0.6], np.float32)[:, None, None]) / 0.5
    return network(torch.from_numpy(pixels)).last_hidden_state.detach().numpy()


@pytest.mark.parametrize("registers", [0, 4])
def test_pooling_matches_the_network(tmp_path, registers):
    config = transformers.Dinov2WithRegistersConfig(num_register_tokens=4, **TINY) if registers else None
    tokens = hidden_states(save(tmp_path, config))
    first, mean = tokens[:, 0], tokens[:, 1 + registers :].mean(axis=1)
    for pooling, expected in (("both", np.hstack([first, mean])), ("cls", first), ("mean", mean)):
        encoder = PretrainedEncoder(tmp_path, pooling=pooling, batch_size=3)
        np.testing.assert_allclose(encoder.fit_transform(IMAGES), expected, atol=1e-5)
    np.testing.assert_allclose(encoder.fit_transform(255 * IMAGES), mean, atol=1e-5)


@pytest.mark.parametrize(
    ("processor", "prepare"),
    [
        ({}, lambda rgb: (rgb - [0.4, 0.5, 0.6]) / 0.5),
        ({"do_normalize": False}, lambda rgb: rgb),
        ({"do_normalize": False, "do_rescale": False}, lambda rgb: 255 * rgb),
        ({"do_flip_channel_order": True}, lambda rgb: rgb[..., ::-1]),
        ({"rescale_factor": 2 / 255, "rescale_offset": True, "do_normalize": False}, lambda rgb: 2 * rgb - 1),
    ],
)
def test_colours_reach_the_network_as_its_processor_says(tmp_path, processor, prepare):
    network, colours = save(tmp_path, **processor), IMAGES[:9].reshape(3, 16, 16, 3)
    pixels = torch.tensor(prepare(colours).astype(np.float32)).permute(0, 3, 1, 2)
    expected = network(pixels).last_hidden_state[:, 0].detach().numpy()
    encoder = PretrainedEncoder(tmp_path, pooling="cls")
    np.testing.assert_allclose(encoder.fit_transform(colours), expected, atol=1e-4)
    with pytest.raises(ValueError, match="fitted on colour images"):
        encoder.transform(colours[0])


def test_an_encoder_of_format_1_keeps_normalising(tmp_path):
    expected = hidden_states(save(tmp_path))[:, 0]
    encoder = PretrainedEncoder(tmp_path, pooling="cls").fit(IMAGES)
    del encoder.follows_processor_, encoder.colour_
    save(tmp_path, do_normalize=False)
    np.testing.assert_allclose(encoder.transform(IMAGES), expected, atol=1e-5)


def test_a_model_that_masks_at_random_is_refused(tmp_path):
    save(tmp_path, transformers.ViTMAEConfig(intermediate_size=8, **TINY))
    with pytest.raises(ValueError, match="masks patches at random"):
        PretrainedEncoder(tmp_path).fit(IMAGES)
    save(tmp_path, transformers.ViTMAEConfig(intermediate_size=8, mask_ratio=0.0, **TINY))
    assert PretrainedEncoder(tmp_path).fit_transform(IMAGES).shape == (10, 16)


def test_a_convolutional_model_gives_its_mean(tmp_path):
    network = save(tmp_path, transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1]))
    expected = hidden_states(network).mean(axis=(2, 3))
    np.testing.assert_allclose(PretrainedEncoder(tmp_path).fit_transform(IMAGES), expected, atol=1e-5)


def test_each_image_is_embedded_once_within_a_bounded_cache(tmp_path, monkeypatch):
    save(tmp_path)
    encoder = PretrainedEncoder(tmp_path).fit(IMAGES)
    backbone, batches = encoder._backbone(), []
    backbone.network.register_forward_hook(lambda _, __, out: batches.append(len(out.last_hidden_state)))
    some = clone(encoder).fit_transform(IMAGES[[3, 3, 7]])
    everything = encoder.transform(IMAGES)
    assert sum(batches) == len(IMAGES)
    np.testing.assert_array_equal(some, everything[[3, 3, 7]])
    monkeypatch.setattr(pretrained, "_CACHE_BYTES", 2 * everything[0].nbytes)
    np.testing.assert_allclose(encoder.transform(IMAGES), everything, atol=1e-5)
    assert len(backbone.remembered) == 2


def test_state_is_plain_data_and_the_global_generator_is_untouched(tmp_path):
    save(tmp_path)
    before = torch.get_rng_state()
    encoder = PretrainedEncoder(str(tmp_path)).fit(IMAGES)
    saved = pickle.dumps(encoder)
    assert b"torch" not in saved
    np.testing.assert_array_equal(pickle.loads(saved).transform(IMAGES), encoder.transform(IMAGES))
    assert torch.equal(before, torch.get_rng_state())


def test_changed_weights_are_refused(tmp_path):
    save(tmp_path)
    encoder = PretrainedEncoder(tmp_path).fit(IMAGES)
    save(tmp_path, seed=1)
    with pytest.raises(ValueError, match="not the one that this encoder was fitted with"):
        encoder.transform(IMAGES)


def test_pickled_weights_and_custom_code_are_refused(tmp_path):
    torch.save(save(tmp_path).state_dict(), tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(OSError, match="safetensors"):
        PretrainedEncoder(tmp_path).fit(IMAGES)
    custom = {"model_type": "custom", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (tmp_path / "config.json").write_text(json.dumps(custom))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(OSError, match="no code of its own"):
        PretrainedEncoder(tmp_path).fit(IMAGES)
    assert not (tmp_path / "ran").exists()


def test_bad_settings(tmp_path):
    save(tmp_path, transformers.BertConfig(vocab_size=8, intermediate_size=8, **TINY))
    with pytest.raises(ValueError, match="not an image model"):
        PretrainedEncoder(tmp_path).fit(IMAGES)
    with pytest.raises(ValueError, match="pooling must be"):
        PretrainedEncoder(tmp_path, pooling="max").fit(IMAGES)
