"""What the cases for torch-xla share. They run in processes of their own: see frontends/test_torch_xla.py."""

import copy
import os

import pytest
import torch
import torch_xla
import torch_xla.runtime as xr
from torch import nn

import ttc

os.environ["TTC_TARGET"] = "n300"
xr.set_device_type("TT")


@pytest.fixture(autouse=True)
def reports(tmp_path):
    """Gives those of the programs that were compiled since it was last called."""
    torch.manual_seed(0)
    torch.compiler.reset()
    torch_xla.set_custom_compile_options({"dump": str(tmp_path)})
    seen = set()

    def compiled():
        paths = sorted(set(tmp_path.rglob("*.ttnn")) - seen, key=os.path.getmtime)
        seen.update(paths)
        return [ttc.load(path).report() for path in paths]

    return compiled


def close(ours, theirs, tolerance=1e-2):
    torch.testing.assert_close(ours.cpu().to(theirs.dtype), theirs, rtol=tolerance, atol=tolerance)


def on_device(model):
    return copy.deepcopy(model).to("xla")


def mlp():
    return nn.Sequential(nn.Linear(64, 128), nn.GELU(), nn.Linear(128, 32))


def small_llama():
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 128, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
    return LlamaForCausalLM(LlamaConfig(vocab_size=96, num_hidden_layers=2, **sizes)).eval()


def losses(model, inputs, labels, prepare=lambda model: model):
    optimizer, forward, seen = torch.optim.AdamW(model.parameters(), 3e-3), prepare(model), []
    for _ in range(5):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(forward(inputs), labels)
        loss.backward()
        optimizer.step()
        torch_xla.sync()
        seen.append(loss.detach())
    return torch.tensor([loss.item() for loss in seen])
