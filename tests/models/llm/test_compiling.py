"""Tiny models of transformers as binaries, against transformers itself."""

import json
import logging
import os
import subprocess
import sys

import numpy as np
import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

import ttc  # noqa: E402
from support.language_models import byte_tokenizer, tiny_model  # noqa: E402
from support.real_ttnn import needs_ttnn  # noqa: E402
from ttc.models.llm.settings import Settings  # noqa: E402
from ttc.models.llm.tracing import sampling  # noqa: E402
from ttc.models.llm.tracing.ternary import ternary_layers  # noqa: E402
from ttc.tools.main import main  # noqa: E402

logging.getLogger("torch.__trace").propagate = True  # or pytest listens to it, and PyTorch then describes each tensor

# In two chunks, in one, and in none. The first is longer than the models' windows.
PROMPTS = ["The quick brown fox jumps over the lazy dog, twice", "Ünïcödé 漢字", "a"]
SIZES = {"users": 2, "context": 90}


def logits_of(reference, tokens):
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        return reference(torch.tensor([tokens])).logits[0].float().numpy()


def assert_likeliest(reference, prompt, made, tolerance=0.03):
    logits = logits_of(reference, prompt + made)[len(prompt) - 1 : -1]
    best = logits.max(-1)
    assert made and (best - logits[range(len(made)), made] <= tolerance * (best - logits.mean(-1))).all()


def assert_generates(model, reference, tolerance=0.03):
    """All at once, so the last takes a place that another has left. One is drawn, at next to no temperature."""
    settings = [Settings(temperature=n % 2 * 1e-3, max_tokens=4 + n, seed=0) for n in range(len(PROMPTS))]
    answers = list(map(model.prepare, PROMPTS, settings))
    for answer in answers:
        model.batch.add(answer)
    while model.batch.running or model.batch.waiting:
        model.batch.step()
    for answer in answers:
        assert_likeliest(reference, answer.prompt_tokens, answer.tokens, tolerance)
    assert not any(entry.report()["host_ops"] for entry in model.program.entries.values())


def assert_mock_accepts(path):
    for entry in ttc.load(path, "mock").entries.values():
        entry(*(np.zeros(spec.shape, spec.dtype) for spec in entry.inputs))


def saved(model, folder):
    model.save_pretrained(folder)
    byte_tokenizer().save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    folder, reference = tmp_path_factory.mktemp("models"), tiny_model("qwen3", tie_word_embeddings=True)
    binary = str(folder / "tiny.ttnn")
    assert main(["compile", saved(reference, folder / "tiny"), "-o", binary, "--users", "2", "--context", "90"]) == 0
    return binary, reference


def test_a_folder_compiles_to_one_binary(qwen):
    binary, reference = qwen
    model = ttc.llm.load(binary)
    assert_generates(model, reference)
    assert model.description.name == "tiny"
    assert model.program.report()["weight_bytes"] < 1.2 * 2 * reference.num_parameters()  # with tile padding


def test_the_command_generates_without_a_framework(qwen, tmp_path):
    binary, reference = qwen
    for name in "torch", "jax", "jaxlib", "transformers":
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}
    command = [sys.executable, "-c", "from ttc.tools.main import main; exit(main())", "generate", binary]
    flags = ["--chat", "--json", "--temperature", "0", "--max-tokens", "4"]
    said = json.loads(subprocess.check_output([*command, *flags], input=b"Hello", env=variables))
    messages = [{"role": "user", "content": "Hello"}]
    assert said["prompt_tokens"] == byte_tokenizer().apply_chat_template(messages, return_dict=False)
    assert_likeliest(reference, said["prompt_tokens"], said["tokens"])
    assert said["bytes_from_device"] == 4 * 2 * len(said["tokens"])


def test_tokens_are_drawn_from_the_nucleus_by_their_probability(qwen):
    program = ttc.load(qwen[0])
    logits = np.full((2, 288), -30, np.float32)
    tokens, weights = [0, 33, 34, 287], np.exp2([3.0, 2, 1, 0])
    logits[:, tokens] = np.log2(weights)
    program.state["logits"] = logits
    sharpness, floors = np.full(2, np.log(2), np.float32), np.float32([-99, 0])  # the second user's hides the last
    grid = [np.float32([[a, b]] * 2) for a in (np.arange(15) + 0.5) / 15 for b in (0.2, 0.5, 0.8)]
    drawn, _, likelier = map(np.array, zip(*(program.entries["sample"](sharpness, floors, each) for each in grid)))
    assert [(drawn[:, 0] == token).sum() for token in tokens] == list(3 * weights)
    assert set(drawn[:, 1]) == {0, 33, 34}
    np.testing.assert_allclose(likelier[drawn == 34], 12 / 15, rtol=0.01)


@pytest.mark.parametrize("chips", [1, 8])
def test_many_users_draw_as_each_would_alone(chips):
    torch.manual_seed(0)
    logits, settings = torch.randn(20, 1000), [torch.rand(20) + 0.5, -torch.rand(20), torch.rand(20, 2)]
    alone = [sampling.forward(logits[n, None], *(x[n, None] for x in settings), chips) for n in range(20)]
    together = tokens, drawn_logits, _ = sampling.forward(logits, *settings, chips)
    torch.testing.assert_close(together, tuple(map(torch.cat, zip(*alone))))
    assert torch.equal(logits[range(20), tokens], drawn_logits)


@needs_ttnn
def test_the_mock_accepts_each_entry(qwen):
    assert_mock_accepts(qwen[0])


@pytest.mark.parametrize(
    ("kind", "options"),
    [("mistral", {"target": "t3k", "precision": "balanced"}), ("gemma3_text", {}), ("qwen3_moe", {}), ("lfm2", {})],
)
def test_other_architectures(kind, options):
    reference = tiny_model(kind)
    model = ttc.llm.compile(reference, byte_tokenizer(), **SIZES, **options)
    assert_generates(model, reference)
    ops = model.program.report("decode")["ops"]
    assert ("ttnn.sparse_matmul" in ops) == (kind == "qwen3_moe")
    assert any("all_" in name for name in ops) == ("target" in options)


def test_a_weight_that_only_decoding_uses_can_be_named():
    model = ttc.llm.compile(
        tiny_model("qwen3", num_hidden_layers=1),
        tokenizer=byte_tokenizer(),
        users=1,
        context=32,
        weight_formats="lm_head.weight=bfloat8_b",
    )
    assert model.program.report("decode")["weights"]["lm_head.weight"] == "bfloat8_b"


def test_bitnets_weights_take_under_five_bits(tmp_path):
    quantised = {"quant_method": "bitnet", "linear_class": "autobitlinear", "quantization_mode": "online"}
    folder = saved(tiny_model("bitnet", quantization_config=quantised), tmp_path)
    model, reference = ttc.llm.compile(folder, **SIZES), transformers.AutoModelForCausalLM.from_pretrained(folder)
    assert_generates(model, reference, tolerance=0.1)  # it rounds each layer's input, which magnifies any difference
    formats = model.program.report("decode")["weights"]
    assert [kept for name, kept in formats.items() if "_proj" in name] == ["bfloat4_b"] * 14


@pytest.mark.parametrize("kind", ["BitLinear", "AutoBitLinear", "Linear"])
def test_each_kind_of_ternary_layer_keeps_its_values(kind):
    from transformers.integrations import bitnet

    signs, x = torch.randint(-1, 2, (8, 16)), torch.randn(3, 16)
    layer = getattr(torch.nn if kind == "Linear" else bitnet, kind)(16, 8, bias=False, dtype=torch.float32)
    layer.weight.data = bitnet.pack_weights(signs.clone()) if kind == "BitLinear" else signs * 0.5
    layer.weight_scale = torch.tensor([3.0])
    if kind == "Linear":
        del layer.weight_scale
    model = torch.nn.Sequential(layer, torch.nn.Linear(8, 8))
    model.get_output_embeddings = lambda: None
    with torch.compiler.set_stance("force_eager"):
        expected = model(x)
        with ternary_layers(model):
            model[0].signs.copy_(model[0].find_signs())
            torch.testing.assert_close(model(x), expected)
            assert type(model[1]) is torch.nn.Linear
    assert model[0] is layer


def test_a_model_that_needs_a_growing_cache_is_refused():
    model = tiny_model("gpt_neo", attention_types=[[["global", "local"], 1]], window_size=16, num_layers=2)
    with pytest.raises(ttc.TtcError, match="GPTNeoForCausalLM cannot be exported: with a cache of a fixed length"):
        ttc.llm.compile(model, byte_tokenizer(), **SIZES)


@pytest.mark.parametrize(
    ("config", "flags", "words"),
    [
        (None, "", "without a config.json"),
        ({"model_type": "vit"}, "", "no causal language model"),
        ({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}, "", "which ttc never runs"),
        ({"model_type": "llama", "max_position_embeddings": 64}, "--context 65", "has 64 positions"),
        ({"model_type": "llama"}, "", "tokenizer"),
        ({"model_type": "llama"}, "--emit ttir", "takes no --emit"),
    ],
)
def test_bad_folders(config, flags, words, tmp_path, capsys):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    if config:
        (tmp_path / "config.json").write_text(json.dumps(config))
    assert main(["compile", str(tmp_path), "-o", str(tmp_path / "out.ttnn"), *flags.split()]) == 1
    assert words in capsys.readouterr().err and {path.name for path in tmp_path.iterdir()} <= {"own.py", "config.json"}
