"""Hugging Face's ResNet-50, ViT and BERT through PyTorch: their estimates, and what each precision costs them.

python benchmarks/hugging_face.py estimates [ROW...]    # from shapes, beside the same row of flagships.py
python benchmarks/hugging_face.py accuracy [MODEL...]   # downloads the pretrained weights, and runs on TTC_DEVICE
"""

import argparse
import sys
from collections.abc import Callable, Sequence

import torch
import transformers
from flagships import FAST, VISION, measure

import ttc
from ttc.frontends.torch.exported import to_stablehlo
from ttc.models.zoo.from_transformers import try_transformers
from ttc.models.zoo.measuring import compare
from ttc.models.zoo.results import Setup

MOST_SLOWDOWN = 1.1
LEAST_PCC = {"accurate": 0.99, "balanced": 0.99, "fast": 0.97}
PRETRAINED = "microsoft/resnet-50", "google/vit-base-patch16-224", "google-bert/bert-base-uncased"
TOKENS = 128  # for the accuracy

Example = tuple[torch.nn.Module, dict[str, torch.Tensor]]


def images(batch: int) -> dict[str, torch.Tensor]:
    return {"pixel_values": torch.empty(batch, 3, 224, 224, dtype=torch.bfloat16)}


def resnet(batch: int) -> Example:
    return transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=1000)), images(batch)


def vit(batch: int) -> Example:
    return transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=1000)), images(batch)


def bert_large(batch: int) -> Example:
    sizes = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096}
    names = "input_ids", "attention_mask", "token_type_ids"
    model = transformers.BertForQuestionAnswering(transformers.BertConfig(**sizes))
    return model, {name: torch.empty(batch, 384, dtype=torch.int64) for name in names}


MODELS: dict[str, Callable[[int], Example]] = {
    "resnet50": resnet,
    "resnet50-p150": resnet,
    "vit-base": vit,
    "vit-base-p150": vit,
    "bert-large": bert_large,
}


def exported(build: Callable[[int], Example], batch: int) -> bytes:
    """The weights are never written, and so take no memory."""
    with torch.device("meta"):
        model, inputs = build(batch)
    model.eval().bfloat16().to_empty(device="cpu")
    for name, buffer in model.named_buffers():
        if not buffer.is_floating_point():
            buffer.copy_(torch.arange(buffer.numel()) if name.endswith("position_ids") else 0)
    examples = {name: torch.ones_like(x, device="cpu") for name, x in inputs.items()}
    return to_stablehlo(torch.export.export(model, (), examples), hold_weights=False).source


def estimates(names: Sequence[str]) -> bool:
    print("| Model | Target | Unit | Through PyTorch | In plain JAX | Ratio of times |\n" + "|---" * 6 + "|")
    ratios = []
    for name in names or MODELS:
        row = VISION[name]
        report = ttc.compile(exported(MODELS[name], row.batch), target=row.target, **FAST).report()
        times = report["estimated_us"], measure(row, FAST, whole=True).microseconds
        ratios.append(times[0] / times[1])
        cells = name, row.target, row.unit, *(f"{row.figure(each):.0f}" for each in times), f"{ratios[-1]:.2f}"
        print("|", " | ".join(cells), "|", flush=True)
    return max(ratios) <= MOST_SLOWDOWN


def accuracy(names: Sequence[str]) -> bool:
    print("| Model |", " | ".join(LEAST_PCC), "|\n" + "|---" * (1 + len(LEAST_PCC)) + "|")
    holds = True
    for name in names or PRETRAINED:
        cells = []
        for precision, least in LEAST_PCC.items():
            torch.compiler.reset()
            trial = try_transformers(name, Setup(length=TOKENS, options={"precision": precision}), lambda stage: None)
            pcc, _ = compare(trial.results, trial.expected)
            holds &= pcc >= least
            cells.append(f"{pcc:.4f}")
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
    return holds


def main() -> int:
    tables = {"estimates": estimates, "accuracy": accuracy}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=tables)
    parser.add_argument("names", nargs="*")
    given = parser.parse_args()
    transformers.logging.set_verbosity_error()
    with torch.no_grad():
        return int(not tables[given.table](given.names))


if __name__ == "__main__":
    sys.exit(main())
