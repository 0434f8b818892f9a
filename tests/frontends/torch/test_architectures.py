import copy

import pytest
import workloads

import ttc
from support.real_ttnn import HAS_TTNN, replay
from ttc.runtime.report import report

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")
from support.torch_architectures import VOCABULARY, build, first_result, in_dtype, pcc  # noqa: E402

TRANSFORMERS = ["gpt2", "llama", "phi", "qwen2", "falcon", "opt", "bert", "vit", "beit"]


@pytest.mark.parametrize("name", [*TRANSFORMERS, "whisper", "resnet", "mobilenet_v1", "efficientnet"])
@torch.no_grad()
def test_bfloat16_agrees_with_eager_float32(programs, name):
    model, inputs = build(name, **({"num_hidden_layers": 1} if name in TRANSFORMERS else {}))
    found = torch.compile(copy.deepcopy(model).bfloat16(), backend="tt")(**in_dtype(inputs, torch.bfloat16))
    assert pcc(first_result(found), first_result(model(**inputs))) >= 0.99
    (program,) = programs
    assert not report(program)["host_ops"]
    if name in TRANSFORMERS:
        assert report(program)["ops"]["ttnn.transformer.scaled_dot_product_attention"] == 1
    if HAS_TTNN:
        replay(program)


@torch.no_grad()
def test_gpt2_takes_about_as_many_ops_as_from_jax(programs):
    function, arguments = workloads.gpt2_small(layers=2)
    model, _ = build("gpt2", num_hidden_layers=2, max_position_embeddings=128)
    torch.compile(model.bfloat16(), backend="tt")(torch.randint(VOCABULARY, (1, 128)))
    from_torch, from_jax = report(programs[0]), ttc.compile(function, *arguments).report()
    assert sum(from_torch["ops"].values()) <= 1.25 * sum(from_jax["ops"].values())


def test_generate_with_a_static_cache_compiles_two_programs_and_uploads_only_tokens(programs, uploads):
    model, _ = build("llama", num_hidden_layers=1)
    prompt = torch.randint(4, VOCABULARY, (2, 5))
    mask = torch.tensor([[0, 0, 1, 1, 1], [1] * 5])
    settings = {"attention_mask": mask, "max_new_tokens": 8, "do_sample": False, "cache_implementation": "static"}
    expected, forward, sent = model.generate(prompt, **settings), torch.compile(model.forward, backend="tt"), []
    model.forward = forward
    model.register_forward_hook(lambda *_: sent.append(sum(uploads)))
    assert torch.equal(model.generate(prompt, **settings), expected)
    assert len(programs) == 2 and not any(report(program)["host_ops"] for program in programs)
    assert sent[-1] - sent[-2] < 32  # two tokens, their positions and the mask


def test_gpt2_has_eagers_gradients():
    model, inputs = build("gpt2", num_hidden_layers=1)
    gradients = [
        torch.autograd.grad(first_result(run(**inputs)).square().mean(), list(model.parameters()))
        for run in (torch.compile(model, backend="tt"), model)
    ]
    assert pcc(*(torch.cat([part.flatten() for part in side]) for side in gradients)) >= 0.999
