"""keras-hub generates text with a compiled step. The models are tiny and random."""

import numpy as np
import pytest

import tailrace as tf

keras_hub = pytest.importorskip("keras_hub")
pytestmark = pytest.mark.filterwarnings("error::tailrace.FallbackWarning")
models, samplers = keras_hub.models, keras_hub.samplers
SIZES = {"vocabulary_size": 30, "num_layers": 2, "hidden_dim": 16, "intermediate_dim": 32}
TOKENS = np.array([[5, 9, 2, 0, 0, 0, 0, 0], [7, 1, 0, 0, 0, 0, 0, 0]], "int32")
PROMPTS = {"token_ids": TOKENS, "padding_mask": TOKENS > 0}


def randomised(model):
    rng = np.random.default_rng(0)
    for variable in model.trainable_weights:
        variable.assign(rng.normal(size=variable.shape))
    return model


def gpt2():
    return randomised(models.GPT2CausalLM(models.GPT2Backbone(num_heads=2, max_sequence_length=8, **SIZES)))


def llama():
    return randomised(
        models.LlamaCausalLM(models.LlamaBackbone(num_query_heads=4, num_key_value_heads=2, **SIZES))
    )


@pytest.mark.parametrize("make", [gpt2, llama])
def test_each_token_is_the_likeliest_after_those_before_it(make):
    model = make()
    model.compile(sampler="greedy")
    tokens = model.generate(PROMPTS, stop_token_ids=None)["token_ids"]
    assert model.generate_function.experimental_get_tracing_count() == 1
    likeliest = np.argmax(model({"token_ids": tokens, "padding_mask": np.ones_like(tokens)}), -1)
    np.testing.assert_equal(tokens[:, 1:], np.where(TOKENS[:, 1:], TOKENS[:, 1:], likeliest[:, :-1]))


@pytest.mark.parametrize(
    "sampler",
    [lambda: samplers.BeamSampler(2), lambda: samplers.TopPSampler(0.99, seed=1, temperature=9.0)],
    ids=["beam", "top_p"],
)
def test_compiled_and_eager_generation_agree(sampler):
    model, found = gpt2(), []
    for eagerly in (True, False):
        model.compile(sampler=sampler(), run_eagerly=eagerly)
        found.append([model.generate(PROMPTS, stop_token_ids=[3]) for _ in range(2)])
        assert hasattr(model.generate_function, "get_concrete_function") != eagerly
    np.testing.assert_equal(*found)


def test_a_preset_is_saved_and_loaded(tmp_path):
    backbone = gpt2().backbone
    backbone.save_to_preset(str(tmp_path))
    np.testing.assert_allclose(models.Backbone.from_preset(str(tmp_path))(PROMPTS), backbone(PROMPTS))
    assert isinstance(backbone(PROMPTS), tf.Tensor)
