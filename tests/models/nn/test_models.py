import dataclasses
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from support.compare import assert_same, draw, f32

pytest.importorskip("flax")
pytest.importorskip("safetensors")

from flax import nnx
from safetensors.numpy import save_file

import ttc
from ttc import nn
from ttc.models.nn.pretrained import Pretrained

TOKENS = draw("int32", 2, 32, low=0, high=49)
SMALL = nn.Config(vocabulary=50, layers=2, heads=2, kv_heads=1, width=64, hidden=64, context=32)
LLAMA = {"model_type": "llama", "vocab_size": 50, "num_hidden_layers": 2, "num_attention_heads": 4}
LLAMA |= {"hidden_size": 32, "intermediate_size": 48}
LLAMA_3 = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0}
LLAMA_3 |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 64}
THEIRS = {
    "gpt2": {"model_type": "gpt2", "vocab_size": 50, "n_layer": 2, "n_head": 4, "n_embd": 32, "n_positions": 40},
    "llama": LLAMA | {"num_key_value_heads": 2, "head_dim": 16, "rope_parameters": LLAMA_3},
}


def random_model(kind, **changes):
    shapes = nnx.eval_shape(lambda: kind(dataclasses.replace(SMALL, **changes), rngs=nnx.Rngs(params=0)))
    named = enumerate(nn.named_parameters(shapes).items())
    return nn.with_parameters(shapes, {name: 0.2 * f32(*shape.shape, seed=seed) for seed, (name, shape) in named})


def on_tt(*values):
    return jax.device_put(values, jax.devices("tt")[0])


@pytest.mark.parametrize(("name", "shard_size"), [("gpt2", "1GB"), ("llama", "30KB")])
def test_loaded_models_agree_with_transformers(name, shard_size, tmp_path):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    theirs = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(**THEIRS[name])).eval()
    with torch.no_grad():
        for parameter in theirs.parameters():
            parameter.normal_(0, 0.3)
        expected = theirs(torch.tensor(TOKENS).long()).logits.numpy()
    theirs.save_pretrained(tmp_path, max_shard_size=shard_size)
    assert_same(jax.jit(lambda model: model(TOKENS))(nn.load_pretrained(tmp_path)), expected, 1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "bert"}, "type is 'bert'"),
        ({"rope_scaling": {"type": "yarn"}}, "does not implement rope_type = 'yarn'"),
        ({"attention_bias": True}, "does not implement attention_bias"),
        ({"hidden_size": "wide"}, "wrong type"),
        ({}, r"have nothing for blocks.0.attention.key.kernel"),
    ],
)
def test_a_model_that_cannot_be_loaded(tmp_path, changes, message):
    (tmp_path / "config.json").write_text(json.dumps(LLAMA | changes))
    save_file({"model.norm.weight": f32(32)}, tmp_path / "model.safetensors")
    with pytest.raises(ttc.TtcError, match=message):
        nn.load_pretrained(tmp_path)


def test_a_sharded_model_loads_from_the_cache_without_the_hub(tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--owner--model", "0" * 40
    (folder := repository / "snapshots" / commit).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    (folder / "config.json").write_text(json.dumps(LLAMA))
    weights = {"model.norm.weight": f32(32), "model.embed_tokens.weight": f32(8, 32)}
    shards = {name: f"model-{index}.safetensors" for index, name in enumerate(weights)}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    for name, shard in shards.items():
        save_file({name: weights[name]}, folder / shard)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    np.testing.assert_equal(dict(Pretrained("owner/model")._tensors()), weights)

    (folder / "model-1.safetensors").unlink()
    with pytest.raises(ttc.TtcError, match="cannot be had from the Hugging Face hub"):
        nn.load_pretrained("owner/model")


@pytest.mark.parametrize(("kind", "norm"), [(nn.GPT, "ttnn.layer_norm"), (nn.Llama, "ttnn.rms_norm")])
def test_decoding_with_a_cache_is_fused_and_gives_the_whole_sequences_logits(kind, norm):
    def decode(model, cache, tokens, start):
        features, cache = model.decode(tokens, cache, start)
        return model.logits(features).astype(jnp.float32), cache

    expected = jax.jit(lambda model: model(TOKENS))(random_model(kind))
    model, step = random_model(kind, dtype=jnp.bfloat16), jax.jit(decode, donate_argnums=1)
    model, cache = on_tt(model, model.empty_cache(2, 32))
    for start, end in (0, 20), (20, 21), (21, 22):
        logits, cache = step(model, cache, TOKENS[:, start:end], np.int32(start))
        assert_same(logits, expected[:, start:end], 0.06)
    features, _ = jax.jit(kind.decode)(model, TOKENS[:, :1], cache, np.int32(32))
    assert np.isnan(np.asarray(features, "float32")).all()
    with pytest.raises(ttc.TtcError, match="2 tokens from position 31 do not fit in 32"):
        model.decode(TOKENS[:, :2], cache, 31)
    ops = ttc.compile(step.lower(model, cache, TOKENS[:, :1], np.int32(0)).as_text()).report()["ops"]
    assert ops["ttnn.transformer.scaled_dot_product_attention_decode"] == 2
    assert (ops["ttnn.experimental.paged_update_cache"], ops[norm]) == (4, 5)


def test_dropout_follows_its_key_or_its_streams_and_ends_with_eval():
    model = random_model(nn.GPT, dropout=0.5, layers=1)
    with_key = jax.jit(lambda model, key: model(TOKENS, key=key))
    first, again, other = (with_key(*on_tt(model, jax.random.key(seed))) for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.allclose(first, other, atol=0.1)

    with jax.default_device(jax.devices("tt")[0]):
        layer, x = nn.Attention(model.config, rngs=nnx.Rngs(0)), f32(1, 32, 64)
        call = nnx.jit(lambda layer: layer(x))
        assert not np.array_equal(call(layer), call(layer))
        layer.eval()
        assert np.array_equal(call(layer), call(layer))


def test_sizes_that_do_not_divide():
    with pytest.raises(ttc.TtcError, match="a width of 64 cannot be split into 3 heads"):
        dataclasses.replace(SMALL, heads=3)
    with pytest.raises(ttc.TtcError, match="4 heads cannot share 3"):
        dataclasses.replace(SMALL, heads=4, kv_heads=3)


def test_a_parameter_of_another_model():
    with pytest.raises(ttc.TtcError, match="no parameter 'blocks.2.up.kernel'"):
        nn.with_parameters(random_model(nn.GPT), {"blocks.2.up.kernel": f32(64, 64)})
